//! Compares a provider's list of instances with the records.
//!
//! An instance is known by the mark that it was created with. One whose mark is not on record is never destroyed,
//! and only after a restore can it be [adopted](super::adoption).

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use thenward_cloud::provider::Instance;
use thenward_core::Result;
use thenward_core::tasks::RoundErrors;
use thenward_executions::restraint;
use thenward_model::machines::machine::{Machine, Phase};
use thenward_store::MachineRow;

use super::ProviderTask;
use crate::machines::transitions::Transition;

/// What holds for every machine that one list is compared with.
struct ListContext {
    asked_at: DateTime<Utc>,
    /// Whether a machine that is missing from the list may be taken to be gone.
    may_presume_gone: bool,
}

impl ProviderTask {
    /// Updates the records from a list that was asked for at `asked_at`, and destroys surplus instances.
    pub(super) async fn reconcile(&mut self, asked_at: DateTime<Utc>, instances: Vec<Instance>) -> Result<()> {
        let mut by_mark = HashMap::<_, Vec<_>>::new();
        for instance in instances {
            by_mark.entry(instance.mark.clone()).or_default().push(instance);
        }
        let list = self.list_context(asked_at).await?;
        let rows = self.core.read().machines_of_provider(&self.provider.name, true).await?;

        let mut errors = RoundErrors::default();
        let mut surplus = Vec::new();
        for row in rows {
            let marked = by_mark.remove(&row.machine.mark).unwrap_or_default();
            let duplicates = errors.record(self.reconcile_machine(&row, marked, &list).await);
            surplus.extend(duplicates.unwrap_or_default());
        }
        let mut db = self.core.read();
        let mut unrecorded = Vec::new();
        for (mark, marked) in by_mark {
            match errors.record(db.machine_with_mark(&mark).await.map_err(Into::into)) {
                Some(Some(row)) => {
                    let leftovers = errors.record(self.reconcile_gone(&row, marked).await);
                    surplus.extend(leftovers.unwrap_or_default());
                }
                Some(None) => unrecorded.extend(marked),
                None => {}
            }
        }
        self.unrecorded = Some(unrecorded);
        for instance in surplus.into_iter().take(self.calls.free_slots()) {
            self.calls.destroy_surplus(instance);
        }
        errors.into_result()
    }

    async fn list_context(&self, asked_at: DateTime<Utc>) -> Result<ListContext> {
        let may_presume_gone = restraint::reason(&mut self.core.read()).await?.is_none();
        Ok(ListContext { asked_at, may_presume_gone })
    }

    /// Compares a machine with the instances that have its mark. Gives those that duplicate the machine's own.
    async fn reconcile_machine(
        &mut self,
        row: &MachineRow,
        mut marked: Vec<Instance>,
        list: &ListContext,
    ) -> Result<Vec<Instance>> {
        let machine = &row.machine;
        let is_being_created = machine.instance.is_none() && self.calls.is_busy_with(&machine.name);
        if is_being_created {
            return Ok(Vec::new());
        }
        let is_own = |instance: &Instance| machine.instance.as_ref().is_none_or(|id| *id == instance.id);
        let Some(position) = marked.iter().position(is_own) else {
            self.handle_absence(row, list).await?;
            return Ok(Vec::new());
        };
        let own = marked.remove(position);
        if has_news(machine, &own) {
            self.writer.apply(&machine.name, Transition::Listed(own)).await?;
        }
        Ok(marked)
    }

    /// Handles a machine that is missing from the list. If the list may be incomplete, the machine is looked up first.
    async fn handle_absence(&mut self, row: &MachineRow, list: &ListContext) -> Result<()> {
        let machine = &row.machine;
        let Some(transition) = self.explain_absence(row, list).await? else { return Ok(()) };
        if !self.provider.client.sees_all() {
            if let Some(id) = &machine.instance {
                self.calls.look_up(&machine.mark, id, list.asked_at);
                return Ok(());
            }
            // A machine without an id cannot be looked up, so its node is kept. The other transitions are safe, since
            // an instance that is listed after them is destroyed as surplus.
            if matches!(transition, Transition::Vanished) {
                return Ok(());
            }
        }
        self.writer.apply(&machine.name, transition).await?;
        Ok(())
    }

    /// Records that a lookup has found a machine gone.
    ///
    /// The absence is judged again, because the machine may have changed or a pause may have begun during the lookup.
    pub(super) async fn record_gone(&self, mark: &str, listed_at: DateTime<Utc>) -> Result<()> {
        let row = self.core.read().machine_with_mark(mark).await?;
        let Some(row) = row else { return Ok(()) };
        let list = self.list_context(listed_at).await?;
        if let Some(transition) = self.explain_absence(&row, &list).await? {
            self.writer.apply(&row.machine.name, transition).await?;
        }
        Ok(())
    }

    /// Says what it means that the provider does not have a machine, if it means anything yet.
    async fn explain_absence(&self, row: &MachineRow, list: &ListContext) -> Result<Option<Transition>> {
        let machine = &row.machine;
        let has_settled = row.asked_at.is_none_or(|at| at + self.provider.settles_in <= list.asked_at);
        if !has_settled {
            return Ok(None);
        }
        Ok(match machine.state {
            Phase::Creating => Some(Transition::NeverCreated),
            Phase::Destroying => Some(Transition::Destroyed),
            Phase::Booting | Phase::Ready | Phase::Stranded => {
                let has_vanished = list.may_presume_gone && !self.is_presumed_online(&machine.name).await?;
                has_vanished.then_some(Transition::Vanished)
            }
            Phase::Wanted | Phase::Gone => None,
        })
    }

    /// Handles the instances whose mark belongs to no machine that exists. Gives those that are to be destroyed.
    ///
    /// Such an instance was created too late, or was out of reach when its machine was destroyed.
    async fn reconcile_gone(&self, row: &MachineRow, marked: Vec<Instance>) -> Result<Vec<Instance>> {
        if row.machine.provider != self.provider.name || row.machine.state != Phase::Gone {
            return Ok(Vec::new());
        }
        if row.is_presumed_gone {
            self.writer.apply(&row.machine.name, Transition::Reappeared).await?;
            return Ok(Vec::new());
        }
        Ok(marked)
    }

    /// Whether a node is online, or still in the grace period that also covers a restart of this server.
    async fn is_presumed_online(&self, name: &str) -> Result<bool> {
        let snapshot = self.index.snapshot().await?;
        Ok(snapshot.named(name).is_some_and(|row| row.record.is_told_online))
    }
}

/// Whether the provider says anything of a machine that would change its record.
fn has_news(machine: &Machine, instance: &Instance) -> bool {
    let has_new_address = instance.address.is_some() && instance.address != machine.address;
    let has_failed_to_boot = instance.fault.is_some() && machine.state == Phase::Booting;
    machine.instance.is_none() || has_new_address || has_failed_to_boot
}
