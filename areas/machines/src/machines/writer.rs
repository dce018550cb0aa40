//! Stores a change to a machine, with everything that follows from it, in one transaction.

use std::sync::Arc;

use thenward_ca::RevocationListener;
use thenward_cloud::provider::Instance;
use thenward_core::{Error, Result};
use thenward_executions::{AgentRegistry, Executor};
use thenward_model::machines::machine::Phase;
use thenward_store::MachineRow;

use super::Provisioner;
use super::transitions::Transition;

pub(crate) struct MachineWriter {
    executor: Arc<Executor>,
    provisioner: Arc<Provisioner>,
    registry: Arc<AgentRegistry>,
}

impl MachineWriter {
    pub fn new(executor: Arc<Executor>, provisioner: Arc<Provisioner>, registry: Arc<AgentRegistry>) -> Arc<Self> {
        Arc::new(Self { executor, provisioner, registry })
    }

    /// Applies a transition to a machine's record, lets the machine's step look again, and gives the new record.
    pub(super) async fn apply(&self, name: &str, transition: Transition) -> Result<MachineRow> {
        let mut driver = self.executor.begin().await?;
        let mut row = driver.write.machine(name).await?.ok_or_else(|| Error::no_such("machine", name))?;
        let was_alive = row.machine.state.is_alive();
        let (execution, step) = row.step;
        let event = transition.apply(&mut row, driver.write.now());
        // From here on the provider is never asked again, so the token need not be kept.
        if row.machine.state >= Phase::Ready {
            row.sealed.clear();
        }
        driver.write.machine_put(&row).await?;
        driver.write.events_append(None, event.map(|event| event.in_execution(execution))).await?;
        if was_alive && !row.machine.state.is_alive() {
            self.provisioner.withdraw_access(&mut driver.write, &row).await?;
        }
        driver.input(execution, |engine| engine.recheck_server_step(step)).await?;
        driver.commit().await?;
        self.registry.review_connections(&[name.to_owned()]).await?;
        Ok(row)
    }

    /// Gives the record of the machine `wanted` the name and the mark of an instance that exists already.
    ///
    /// Nothing changes if that name or mark is on record by now, or if the machine is no longer wanted.
    pub(super) async fn adopt(&self, wanted: &str, name: &str, instance: Instance) -> Result<()> {
        let mut driver = self.executor.begin().await?;
        let write = &mut driver.write;
        let is_taken = write.machine(name).await?.is_some() || write.machine_with_mark(&instance.mark).await?.is_some();
        let row = write.machine(wanted).await?.filter(|row| row.machine.state == Phase::Wanted && !is_taken);
        let Some(mut row) = row else { return Ok(()) };
        write.machine_forget(wanted).await?;
        // The token was made for the other name, and no machine has been given it.
        write.enrolment_token_revoke(row.token).await?;
        row.sealed.clear();
        row.machine.name = name.to_owned();
        row.machine.mark = instance.mark.clone();
        row.asked_at = None;
        let event = Transition::Listed(instance).apply(&mut row, write.now());
        write.machine_put(&row).await?;
        let (execution, step) = row.step;
        write.events_append(None, event.map(|event| event.in_execution(execution))).await?;
        driver.input(execution, |engine| engine.recheck_server_step(step)).await?;
        driver.commit().await?;
        Ok(())
    }
}
