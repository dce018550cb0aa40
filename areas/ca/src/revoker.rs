//! Revokes certificates of Thenward's own CA, within the caller's transaction.

use std::sync::Arc;

use thenward_core::Result;
use thenward_fleet::NodeWriter;
use thenward_model::ca::certificate::CertificateState::{Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_store::{Db, Write};

use crate::Verifier;
use crate::events::state_event;
use crate::own_ca::mark_crl_changed;

/// Lets a higher area close the connections of agents whose certificates are no longer good.
#[async_trait::async_trait]
pub trait RevocationListener: Send + Sync {
    /// Checks again the agents that hold these names' certificates, or stand for these names.
    ///
    /// The change has been committed, and the caller does not hold the writer lock.
    async fn review_connections(&self, names: &[String]) -> Result<()>;

    /// The CRLs of the site's CA have changed. [`Verifier::is_revoked_by_site`] already answers from the new ones.
    fn on_site_revocations(&self);
}

/// Revokes certificates under the writer lock. After the commit, the caller has the name's connections reviewed.
pub struct Revoker {
    verifier: Arc<Verifier>,
    node_writer: Arc<NodeWriter>,
}

impl Revoker {
    pub(crate) fn new(verifier: Arc<Verifier>, node_writer: Arc<NodeWriter>) -> Arc<Self> {
        Arc::new(Self { verifier, node_writer })
    }

    /// Lists the name's valid certificates that Thenward can revoke, at its own CA or through the site CA's API.
    pub async fn revocable(&self, db: &mut Db, name: &str) -> Result<Vec<Certificate>> {
        let mut live = db.certificates_live(name).await?;
        live.retain(|certificate| {
            certificate.state == Signed && (certificate.ca == Ca::Own || self.verifier.has_site_api())
        });
        Ok(live)
    }

    /// Whether revoking what [`Self::revocable`] has listed is sure to lock the node out.
    pub fn would_bar(&self, revocable: &[Certificate]) -> bool {
        !revocable.is_empty() && self.verifier.knows_every_certificate()
    }

    /// Revokes certificates that are all of one name and from Thenward's own CA.
    ///
    /// One event is recorded, for the first certificate, and that certificate is the answer.
    pub async fn revoke_all(
        &self,
        write: &mut Write,
        mut certificates: Vec<Certificate>,
        who: &str,
    ) -> Result<Option<Certificate>> {
        for certificate in &mut certificates {
            certificate.decide(Revoked, who, write.now());
            write.certificate_save(certificate, None).await?;
        }
        let Some(first) = certificates.into_iter().next() else { return Ok(None) };
        mark_crl_changed(write).await?;
        write.events_append(Some(who), [state_event(&first, None)]).await?;
        update_node_from_certificate(&self.node_writer, write, &first.name).await?;
        Ok(Some(first))
    }
}

/// Updates the node of that name after its certificate has changed, since a certificate may carry a role.
pub(crate) async fn update_node_from_certificate(
    node_writer: &NodeWriter,
    write: &mut Write,
    name: &str,
) -> Result<()> {
    let Some(row) = write.node_named(name).await? else { return Ok(()) };
    let mut update = node_writer.edit(write, row);
    update.read_certificate().await?;
    let events = update.save().await?;
    Ok(write.events_append(None, events).await?)
}
