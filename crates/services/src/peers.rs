//! What a client certificate is worth. TLS has already checked that our CA, or the site's, signed it.

use std::sync::Mutex;

use thenward_model::certificate::CertificateState;
use thenward_pki::{Peer, Revocations};
use thenward_store::Db;

use crate::{Actor, Error, Result, Services, lock};

#[derive(Default)]
pub struct SiteRevocations(Mutex<Revocations>);

impl Services {
    pub fn set_site_revocations(&self, revocations: Revocations) {
        *lock(&self.site_revocations.0) = revocations;
    }

    pub async fn actor_of_peer(&self, peer: Option<&Peer>) -> Result<Actor> {
        let peer = peer.ok_or_else(|| Error::Forbidden("This route needs a client certificate".into()))?;
        self.check_certificate(&mut self.store.read(), peer).await?;
        Ok(match peer.name.clone() {
            name if self.settings.compilers.contains(&name) => Actor::Compiler(name),
            name if self.settings.readers.contains(&name) => Actor::Reader(name),
            name => Actor::Node(name),
        })
    }

    pub(crate) async fn check_certificate(&self, db: &mut Db, peer: &Peer) -> Result<()> {
        let state = match self.authority.is_issuer_of(peer) {
            true => db
                .certificate_by_serial(&peer.serial)
                .await?
                .filter(|found| found.name == peer.name)
                .map(|found| found.state),
            false => match lock(&self.site_revocations.0).is_revoked(peer) {
                Some(is_revoked) => Some(if is_revoked { CertificateState::Revoked } else { CertificateState::Signed }),
                None => {
                    return Err(Error::Forbidden(format!("There is no CRL of the CA that signed for {}", peer.name)));
                }
            },
        };
        match state {
            Some(CertificateState::Signed) => Ok(()),
            Some(state) => Err(Error::Forbidden(format!("The certificate of {} is {state}", peer.name))),
            None => Err(Error::Forbidden(format!("This CA has no record of the certificate of {}", peer.name))),
        }
    }
}
