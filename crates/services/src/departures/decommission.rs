//! Revokes a node's certificates, withdraws its exports and hides it, all in one transaction.

use std::sync::Arc;

use thenward_ca::Revoker;
use thenward_core::Result;
use thenward_executions::Decommission;
use thenward_fleet::NodeWriter;
use thenward_model::ca::certificate::Ca;
use thenward_model::core::audit::Change;
use thenward_model::core::event::NewEvent;
use thenward_model::departure::Tombstone;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::machines::machine::Phase;
use thenward_store::Write;

/// Decommissions nodes under the writer lock.
///
/// After committing, the caller must have the node's connection reviewed, so that its agent is disconnected.
pub struct Decommissioner {
    node_writer: Arc<NodeWriter>,
    revoker: Arc<Revoker>,
}

impl Decommissioner {
    pub fn new(node_writer: Arc<NodeWriter>, revoker: Arc<Revoker>) -> Arc<Self> {
        Arc::new(Self { node_writer, revoker })
    }
}

#[async_trait::async_trait]
impl Decommission for Decommissioner {
    async fn decommission(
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
        let mut revocable = self.revoker.revocable(write, name).await?;
        let tombstone = Tombstone {
            at: write.now(),
            by: who.to_owned(),
            reason: reason.map(str::to_owned),
            is_revoked: self.revoker.would_bar(&revocable),
        };
        if execution.is_none() {
            let change = Change::new(name, &row.node, &tombstone);
            write.audit_append("node.decommissioned", &format!("{name} was decommissioned"), &change).await?;
        }

        let mut update = self.node_writer.edit(write, row);
        update.decommission(tombstone).await?;
        let events: Vec<_> = update.save().await?.into_iter().map(|event| NewEvent { execution, ..event }).collect();
        write.events_append(Some(who), events).await?;
        write.chef_tokens_delete_for(name).await?;
        write.host_delete(name).await?;
        strand_machine(write, name).await?;

        // A certificate from the site's CA is revoked when that CA is next read.
        revocable.retain(|certificate| certificate.ca == Ca::Own);
        self.revoker.revoke_all(write, revocable, who).await?;
        Ok(())
    }
}

/// Marks the node's machine, if it has one that is ready, as running without a node.
async fn strand_machine(write: &mut Write, name: &str) -> Result<()> {
    if let Some(mut row) = write.machine(name).await?.filter(|row| row.machine.state == Phase::Ready) {
        row.machine.state = Phase::Stranded;
        row.machine.error = Some("Its node was decommissioned".into());
        write.machine_put(&row).await?;
    }
    Ok(())
}
