//! Takes newer CRLs of the CAs above Thenward's own, which it serves but cannot sign.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use thenward_core::{Actor, Error, Result, run_blocking};
use thenward_model::ca::expiry::ParentCrlUpdate;
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_pki::Authority;

use super::Authorities;

impl Authorities {
    /// Replaces each parent CA's CRL with the newest in `pem`. Offering the same CRLs again changes nothing.
    ///
    /// The actor must be an admin or a compiler.
    pub async fn update_parent_crls(&self, actor: &Actor, pem: String) -> Result<ParentCrlUpdate> {
        self.require_parent_crl_access(actor)?;
        // The CA is read under the lock, so that an extension or another CRL that arrives meanwhile is not lost.
        let mut write = self.core.write_for(actor).await?;
        let current = self.own_ca.refresh(&mut write).await?;
        let before = crl_expiries(&current)?;
        let now = write.now();
        let (authority, updated) = run_blocking(move || current.with_parent_crls(&pem, now))
            .await?
            .map_err(|error| Error::Invalid(format!("No CRL was replaced: {error}")))?;
        let update = ParentCrlUpdate { updated };
        if update.updated.is_empty() {
            return Ok(update);
        }

        self.own_ca.save(&mut write, &authority).await?;
        let change = Change::new("ca", before, crl_expiries(&authority)?);
        write.audit_append("ca.parent_crl_updated", &update.to_string(), &change).await?;
        write.commit().await?;
        self.own_ca.refresh(&mut self.core.read()).await?;
        Ok(update)
    }

    /// Fails unless the actor may call [`Self::update_parent_crls`]. A caller can ask this before it reads a body.
    pub fn require_parent_crl_access(&self, actor: &Actor) -> Result<()> {
        let permission = if actor.account().is_some() { Permission::Administer } else { Permission::Sign };
        actor.require(permission)?;
        Ok(())
    }
}

/// Says when each parent's CRL expires, by the parent's name.
fn crl_expiries(authority: &Authority) -> Result<BTreeMap<String, Option<DateTime<Utc>>>> {
    let deadlines = thenward_pki::deadlines("", authority.upper_lists()).map_err(Error::internal)?;
    Ok(deadlines.into_iter().map(|deadline| (deadline.name, deadline.at)).collect())
}
