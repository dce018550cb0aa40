//! The CAs themselves: their status and expiries, and extending or importing Thenward's own.

mod import;
mod parent_crls;

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Core, Error, Result};
use thenward_fleet::NodeWriter;
use thenward_model::ca::expiry::{CaStatus, Expiry, ExpiryFilter, RemoteStatus};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_pki::Key;

pub use self::import::{CaImport, Imported};
use crate::site::SiteCa;
use crate::{Expiries, OwnCa, Revoker};

/// The use cases that concern a CA as a whole.
pub struct Authorities {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    expiries: Arc<Expiries>,
    site_ca: Arc<SiteCa>,
    revoker: Arc<Revoker>,
    node_writer: Arc<NodeWriter>,
}

impl Authorities {
    pub(crate) fn new(
        core: Arc<Core>,
        own_ca: Arc<OwnCa>,
        expiries: Arc<Expiries>,
        site_ca: Arc<SiteCa>,
        revoker: Arc<Revoker>,
        node_writer: Arc<NodeWriter>,
    ) -> Arc<Self> {
        Arc::new(Self { core, own_ca, expiries, site_ca, revoker, node_writer })
    }

    /// Describes the CAs, and counts the certificates that expire in each month.
    pub async fn ca_status(&self, actor: &Actor) -> Result<CaStatus> {
        actor.require(Permission::Read)?;
        let mut months = BTreeMap::<_, BTreeMap<_, _>>::new();
        for expiry in self.expiries.of_certificates(None).await? {
            let counts = months.entry(expiry.month().unwrap_or_default()).or_default();
            *counts.entry(expiry.renewal).or_default() += 1;
        }
        let infrastructure = self.expiries.infrastructure().await?;
        let authority = self.own_ca.authority();
        Ok(CaStatus {
            fingerprint: authority.fingerprint().to_owned(),
            is_root: authority.is_root(),
            infrastructure,
            months,
            remote: self.site_ca.status(),
        })
    }

    /// Says how the last reading of the site's CA went. The answer is `None` unless that CA's API is used.
    pub fn remote_status(&self, actor: &Actor) -> Result<Option<RemoteStatus>> {
        actor.require(Permission::Read)?;
        Ok(self.site_ca.status())
    }

    /// Lists the certificates' expiries. The soonest come first, and those whose date is not known come last.
    pub async fn expiries(&self, actor: &Actor, filter: &ExpiryFilter, paging: &Paging) -> Result<List<Expiry>> {
        actor.require(Permission::Read)?;
        let mut expiries = self.expiries.of_certificates(None).await?;
        let (start, size) = sliced_page(paging)?;
        expiries.retain(|expiry| filter.renewal.is_none_or(|renewal| expiry.renewal == renewal));
        expiries.retain(|expiry| filter.month.is_none() || expiry.month() == filter.month);
        if let Some(days) = filter.within_days {
            let horizon = self.core.now() + TimeDelta::days(days.into());
            expiries.retain(|expiry| expiry.expires_at.is_some_and(|at| at <= horizon));
        }
        Ok(List::slice(expiries, start, size))
    }

    /// Extends the CA's certificate with the same key, so that every certificate stays valid.
    ///
    /// A CA that is not its own root needs `issuer_key`.
    pub async fn extend_ca(&self, actor: &Actor, issuer_key: Option<&Key>) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let current = self.own_ca.refresh(&mut self.core.read()).await?;
        let extended = current
            .extended(issuer_key, self.core.now())
            .map_err(|error| Error::Conflict(format!("The CA cannot be extended: {error}")))?;

        let mut write = self.core.write_for(actor).await?;
        self.own_ca.save(&mut write, &extended).await?;
        let event = NewEvent::new(EventKind::CaExtended, "The CA's certificate was extended, with the same key");
        write.events_append(Some(who), [event.changing("ca", current.fingerprint(), extended.fingerprint())]).await?;
        write.commit().await?;
        self.own_ca.refresh(&mut self.core.read()).await?;
        Ok(())
    }
}
