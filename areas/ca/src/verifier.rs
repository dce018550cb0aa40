//! Decides whether a client's certificate is still good, and for which nodes it may stand.
//!
//! TLS has already checked that Thenward's CA, or the site's, signed the certificate.

use std::sync::Arc;

use thenward_core::{Core, Error, Result};
use thenward_fleet::CertificateChecks;
use thenward_model::ca::certificate::CertificateState::{self, Expired, Revoked, Signed};
use thenward_model::ca::enrolment::{Image, ImageUse};
use thenward_model::core::text::shorten;
use thenward_model::fleet::node::Tool;
use thenward_pki::Peer;
use thenward_pki::policy::name_matches;
use thenward_store::Db;

use crate::names::find_reserved_name;
use crate::site::SiteTrust;
use crate::{CaSettings, OwnCa};

/// Checks client certificates. It reads only through the `Db` that it is given, so it can work under the writer lock.
pub struct Verifier {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    site_trust: SiteTrust,
    has_site_api: bool,
}

/// Refuses a caller who has presented no certificate.
pub fn require_peer(peer: Option<&Peer>) -> Result<&Peer> {
    peer.ok_or_else(|| Error::Forbidden("This route needs a client certificate".into()))
}

impl Verifier {
    pub fn new(core: Arc<Core>, own_ca: Arc<OwnCa>, settings: &CaSettings) -> Arc<Self> {
        Arc::new(Self { core, own_ca, site_trust: SiteTrust::default(), has_site_api: settings.remote.is_some() })
    }

    /// Fails unless the peer may be the agent of `node`. Gives the name of its certificate, if that is a shared one.
    pub async fn check_agent(&self, db: &mut Db, peer: &Peer, node: &str) -> Result<Option<String>> {
        self.check_certificate(db, peer).await?;
        match db.image(&peer.name).await? {
            Some(image) => {
                self.check_sharing(db, &peer.name, Some(&image), node).await?;
                Ok(Some(peer.name.clone()))
            }
            None if peer.name == node => Ok(None),
            None => {
                let node = shorten(node, 253);
                Err(Error::Forbidden(format!("This certificate is for {}, not for {node}", peer.name)))
            }
        }
    }

    /// Whether a CRL of the site's CA names the peer's certificate.
    pub fn is_revoked_by_site(&self, peer: &Peer) -> bool {
        self.site_trust.is_revoked(peer) == Some(true)
    }

    /// Whether certificates from a CA that the site keeps are accepted.
    pub fn trusts_site_ca(&self) -> bool {
        self.site_trust.is_loaded()
    }

    pub(crate) fn site_trust(&self) -> &SiteTrust {
        &self.site_trust
    }

    /// Whether the peer's certificate names Thenward's own CA as its issuer.
    pub(crate) fn is_from_own_ca(&self, peer: &Peer) -> bool {
        self.own_ca.authority().is_issuer_of(peer)
    }

    /// Whether Thenward drives the site's CA through its API.
    pub(crate) fn has_site_api(&self) -> bool {
        self.has_site_api
    }

    /// Whether the store knows every certificate that is accepted. Without its API, the site's CA signs unseen.
    pub(crate) fn knows_every_certificate(&self) -> bool {
        !self.trusts_site_ca() || self.has_site_api
    }

    async fn state_at_own_ca(&self, db: &mut Db, peer: &Peer) -> Result<CertificateState> {
        match db.certificate_by_serial(&peer.serial).await? {
            // A serial that is known only from a CRL has no name.
            Some(certificate) if certificate.name == peer.name || certificate.state == Revoked => Ok(certificate.state),
            _ => Err(Error::Forbidden(format!("This CA has no record of the certificate of {}", peer.name))),
        }
    }

    async fn state_at_site_ca(&self, db: &mut Db, peer: &Peer) -> Result<CertificateState> {
        let Some(is_in_crl) = self.site_trust.is_revoked(peer) else {
            return Err(Error::Forbidden(format!(
                "There is no CRL from the CA that signed the certificate of {}",
                peer.name
            )));
        };
        if is_in_crl || self.is_revoked_by_another_server(db, peer).await? {
            Ok(Revoked)
        } else if peer.expires_at <= self.core.now() {
            Ok(Expired)
        } else {
            Ok(Signed)
        }
    }

    /// Whether another server has revoked the certificate at the site's CA since this server fetched that CA's CRL.
    async fn is_revoked_by_another_server(&self, db: &mut Db, peer: &Peer) -> Result<bool> {
        if !self.core.cluster().has_peers() {
            return Ok(false);
        }
        let last = db.certificate_last_issued(&peer.name).await?;
        Ok(last.is_some_and(|last| last.state == Revoked && last.serial.as_ref() == Some(&peer.serial)))
    }

    /// Fails unless the certificate named `holder` may stand for `node`. `image` is its declaration, if it has one.
    async fn check_sharing(&self, db: &mut Db, holder: &str, image: Option<&Image>, node: &str) -> Result<()> {
        let refuse = |why: &str| {
            let node = shorten(node, 253);
            Err(Error::Forbidden(format!("The certificate {holder} may not be used for {node}: {why}")))
        };
        match image {
            Some(Image { usage: ImageUse::Enrol, .. }) => {
                return refuse("it may only be used to obtain a node's own certificate");
            }
            Some(Image { names: Some(names), .. }) if !name_matches(names, node) => {
                return refuse(&format!("it is only for {names}"));
            }
            _ => {}
        }
        let certificate_name = node.to_ascii_lowercase();
        if find_reserved_name(&self.core, db, &certificate_name, &[]).await?.is_some() {
            return refuse("that is a server's name");
        }
        let record = db.node_named(node).await?.map(|row| row.record).unwrap_or_default();
        let has_own_identity = record.image.is_none()
            && record.deactivated_at.is_none()
            && (record.facts.is_some() || record.agent_version.is_some() || record.tool == Some(Tool::Chef));
        if has_own_identity || db.certificate_last_issued(&certificate_name).await?.is_some() {
            return refuse("that node has a certificate of its own");
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl CertificateChecks for Verifier {
    /// Fails unless the peer's certificate is known, and neither revoked nor expired.
    async fn check_certificate(&self, db: &mut Db, peer: &Peer) -> Result<()> {
        let state = if self.is_from_own_ca(peer) {
            self.state_at_own_ca(db, peer).await?
        } else {
            self.state_at_site_ca(db, peer).await?
        };
        if state != Signed {
            return Err(Error::Forbidden(format!("The certificate of {} is {state}", peer.name)));
        }
        Ok(())
    }

    /// Refuses the facts of a compile that `holder`'s certificate asked for, unless that may stand for `node`.
    async fn check_compile(&self, db: &mut Db, holder: &str, node: &str) -> Result<()> {
        let image = db.image(holder).await?;
        if image.is_none() && holder.eq_ignore_ascii_case(node) {
            return Ok(());
        }
        // The sender is the compiler, which is allowed to send. What is wrong is the content.
        let forbidden_to_invalid = |error| match error {
            Error::Forbidden(why) => Error::Invalid(why),
            other => other,
        };
        self.check_not_revoked(db, holder).await.map_err(forbidden_to_invalid)?;
        self.check_sharing(db, holder, image.as_ref(), node).await.map_err(forbidden_to_invalid)
    }

    /// Fails if the name's certificate is revoked, which a compiler whose copy of the CRL is behind does not notice.
    ///
    /// The check passes where the site's CA may have signed another certificate for the name unseen.
    async fn check_not_revoked(&self, db: &mut Db, name: &str) -> Result<()> {
        let is_last_revoked = db.certificate_last_issued(name).await?.is_some_and(|last| last.state == Revoked);
        if is_last_revoked
            && self.knows_every_certificate()
            && db.certificates_live(name).await?.iter().all(|certificate| certificate.state != Signed)
        {
            return Err(Error::Forbidden(format!("The certificate of {name} is revoked")));
        }
        Ok(())
    }

    /// Whether some shared image certificate may stand for the name.
    async fn may_be_shared(&self, db: &mut Db, name: &str) -> Result<bool> {
        let covers_name = |image: &Image| image.names.as_ref().is_none_or(|names| name_matches(names, name));
        Ok(db.images().await?.values().any(|image| image.usage == ImageUse::Shared && covers_name(image)))
    }
}
