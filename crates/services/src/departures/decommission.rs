//! Revokes a node, withdraws its exports and hides it, all at once.

use thenward_model::ca::certificate::CertificateState::Signed;
use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::core::audit::Change;
use thenward_model::core::event::NewEvent;
use thenward_model::core::rights::Permission;
use thenward_model::departure::Tombstone;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::node::NodeDetail;
use thenward_model::machines::machine::Phase;
use thenward_store::{Db, Write};

use crate::ingest::Entry;
use crate::{Actor, Error, Result, Services};

const MAX_REASON_CHARS: usize = 1000;

impl Services {
    /// Doing it again is no error.
    pub async fn decommission_node(&self, actor: &Actor, name: &str, reason: Option<&str>) -> Result<NodeDetail> {
        let who = actor.require(Permission::Run)?;
        if actor.limit().is_some_and(|rights| rights.workflows.is_some()) {
            return Err(Error::Forbidden("With access limited to workflows you may not decommission a node".into()));
        }
        let name = self.find_node(actor, name).await?.node.name;
        if self.is_server_name(&name) {
            actor.require(Permission::Administer)?;
        }
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        if reason.is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARS) {
            return Err(Error::Invalid(format!("A reason may have at most {MAX_REASON_CHARS} characters")));
        }
        let mut write = self.write_for(actor).await?;
        self.decommission(&mut write, &name, who, reason, None).await?;
        write.commit().await?;
        self.review_agents(std::slice::from_ref(&name)).await?;
        self.node(actor, &name).await
    }

    /// Once this is committed, its agent must be reviewed.
    pub(crate) async fn decommission(
        &self,
        write: &mut Write,
        name: &str,
        who: &str,
        reason: Option<&str>,
        execution: Option<ExecutionId>,
    ) -> Result<()> {
        let Some(row) = write.node_named(name).await?.filter(|row| row.record.tombstone.is_none()) else {
            return Ok(());
        };
        let mut revocable = self.revocable(write, name).await?;
        let tombstone = Tombstone {
            at: write.now(),
            by: who.to_owned(),
            reason: reason.map(str::to_owned),
            is_revoked: self.would_bar(&revocable),
        };
        if execution.is_none() {
            let change = Change::new(name, &row.node, &tombstone);
            write.audit_append("node.decommissioned", &format!("{name} was decommissioned"), &change).await?;
        }
        let mut entry = Entry::of(self, write, row);
        entry.bury(tombstone).await?;
        let events: Vec<_> = entry.save().await?.into_iter().map(|event| NewEvent { execution, ..event }).collect();
        write.events_append(Some(who), events).await?;
        write.chef_tokens_delete_for(name).await?;
        write.host_delete(name).await?;
        if let Some(mut row) = write.machine(name).await?.filter(|row| row.machine.state == Phase::Ready) {
            row.machine.state = Phase::Stranded;
            row.machine.error = Some("Its node was decommissioned".into());
            write.machine_put(&row).await?;
        }
        // Those of the site's CA go when that is next read.
        revocable.retain(|certificate| certificate.ca == Ca::Own);
        self.revoke_all(write, revocable, who).await.map(drop)
    }

    /// The site CA's certificates of decommissioned nodes, from before that.
    pub(crate) async fn outlived(&self, certificates: Vec<Certificate>) -> Result<Vec<Certificate>> {
        let fleet = self.fleet(&[]).await?;
        let is_outlived = |it: &Certificate| {
            let tombstone = fleet.named(&it.name).and_then(|row| row.record.tombstone.as_ref());
            it.state == Signed && tombstone.is_some_and(|tombstone| it.decided_at <= Some(tombstone.at))
        };
        Ok(certificates.into_iter().filter(is_outlived).collect())
    }

    pub(super) async fn revocable(&self, db: &mut Db, name: &str) -> Result<Vec<Certificate>> {
        let mut live = db.certificates_live(name).await?;
        live.retain(|it| it.state == Signed && (it.ca == Ca::Own || self.settings.ca.remote.is_some()));
        Ok(live)
    }

    pub(super) fn would_bar(&self, revocable: &[Certificate]) -> bool {
        !revocable.is_empty() && self.sees_every_certificate()
    }
}
