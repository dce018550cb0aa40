//! Every change that a provider's task makes to a machine's record, and the event that each leads to.

use chrono::{DateTime, Utc};
use thenward_cloud::provider::{Failure, Instance};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::without_os_codes;
use thenward_model::executions::workflow::Overdue;
use thenward_model::machines::machine::{Machine, Phase};
use thenward_store::MachineRow;

/// Something that has happened to a machine.
pub(super) enum Transition {
    /// The provider is about to be asked for the machine.
    Requested,
    /// The machine's execution ended before the provider was asked.
    Abandoned,
    /// The call to create the machine has ended.
    CreateAnswered(Result<Instance, Failure>),
    /// The provider's list has the machine, and something about it is new.
    Listed(Instance),
    /// The provider may have been asked for the machine, but its list shows that it made none.
    NeverCreated,
    /// The machine's agent has connected.
    Enrolled,
    /// The machine's time to enrol has run out.
    Overdue,
    /// The provider's list no longer has the machine.
    Vanished,
    /// The provider's list has a machine that had vanished from it.
    Reappeared,
    /// The provider has destroyed the machine.
    Destroyed,
    /// The call to destroy the machine has failed.
    DestroyFailed(Failure),
}

impl Transition {
    /// Changes the record, and gives the event to append, if there is one.
    pub fn apply(self, row: &mut MachineRow, now: DateTime<Utc>) -> Option<NewEvent> {
        let state = row.machine.state;
        match self {
            Self::Requested if state == Phase::Wanted => {
                // The time to enrol starts when the provider is first asked.
                if row.asked_at.is_none() {
                    row.machine.enrol_by += now - row.machine.created_at;
                }
                row.asked_at = Some(now);
                row.machine.state = Phase::Creating;
                None
            }
            Self::Abandoned if state == Phase::Wanted => {
                Some(fail(row, "The execution ended before the machine was created".into(), Phase::Gone))
            }
            Self::NeverCreated if state == Phase::Creating => {
                row.machine.state = Phase::Wanted;
                None
            }
            Self::Enrolled if matches!(state, Phase::Creating | Phase::Booting) => {
                row.machine.state = Phase::Ready;
                row.machine.error = None;
                Some(event(EventKind::MachineReady, &row.machine, "has enrolled"))
            }
            Self::Overdue if state < Phase::Ready => Some(give_up(row)),
            // The machine has moved on since the task read its record.
            Self::Requested | Self::Abandoned | Self::NeverCreated | Self::Enrolled | Self::Overdue => None,
            Self::CreateAnswered(answer) => {
                row.asked_at = Some(now);
                record_creation(row, answer)
            }
            Self::Listed(instance) if state == Phase::Wanted && row.asked_at.is_none() => adopt(row, instance, now),
            Self::Listed(instance) => record_instance(row, instance),
            Self::Vanished => {
                row.is_presumed_gone = state != Phase::Destroying;
                Some(fail(row, "The provider no longer lists the machine".into(), Phase::Gone))
            }
            Self::Reappeared => {
                row.is_presumed_gone = false;
                let why = "The provider lists the machine again, but its node was already decommissioned";
                Some(fail(row, why.into(), Phase::Stranded))
            }
            Self::Destroyed => {
                row.machine.state = Phase::Gone;
                let has_existed = state != Phase::Gone && row.machine.instance.is_some();
                has_existed.then(|| event(EventKind::MachineDestroyed, &row.machine, "was destroyed"))
            }
            Self::DestroyFailed(failure) => {
                row.is_refused = matches!(failure, Failure::Refused(_));
                row.machine.error = Some(without_os_codes(&failure.to_string()));
                None
            }
        }
    }
}

fn record_creation(row: &mut MachineRow, answer: Result<Instance, Failure>) -> Option<NewEvent> {
    match answer {
        Ok(instance) => record_instance(row, instance),
        // The refusal may have left a broken machine behind. A later list finds it, and it is then destroyed.
        Err(Failure::Refused(why)) if row.machine.state == Phase::Creating => Some(fail(row, why, Phase::Destroying)),
        Err(failure) => {
            row.machine.error.get_or_insert(failure.to_string());
            None
        }
    }
}

/// Records a machine that this database never asked for, because the backup that it came from was made before.
fn adopt(row: &mut MachineRow, instance: Instance, now: DateTime<Utc>) -> Option<NewEvent> {
    row.is_adopted = true;
    row.asked_at = Some(now);
    row.machine.enrol_by += now - row.machine.created_at;
    // The machine may have been in service for long, so being offline now is no reason to destroy it.
    row.overdue = Overdue::Keep;
    let predicate =
        format!("was made after the backup, and is adopted from {} as {}", row.machine.provider, instance.id);
    let adopted = event(EventKind::MachineCreated, &row.machine, &predicate).with("instance", instance.id.clone());
    record_instance(row, Instance { fault: None, ..instance });
    Some(adopted)
}

/// Records what the provider says of a machine.
///
/// A fault destroys only a machine that has never enrolled. One that has may still be running, and is left to healing.
fn record_instance(row: &mut MachineRow, instance: Instance) -> Option<NewEvent> {
    let machine = &mut row.machine;
    let is_new = machine.instance.is_none();
    machine.instance = Some(instance.id.clone());
    if instance.address.is_some() {
        machine.address = instance.address;
    }
    if machine.state < Phase::Booting {
        machine.state = Phase::Booting;
        machine.error = None;
    }
    if let Some(fault) = instance.fault
        && machine.state == Phase::Booting
    {
        return Some(fail(row, fault, Phase::Destroying));
    }
    let predicate = format!("was created by {}, as {}", machine.provider, instance.id);
    is_new.then(|| event(EventKind::MachineCreated, machine, &predicate))
}

/// Keeps or destroys a machine that has not enrolled in time, as its step says.
fn give_up(row: &mut MachineRow) -> NewEvent {
    let machine = &mut row.machine;
    let is_kept = machine.state != Phase::Wanted && row.overdue == Overdue::Keep;
    let fate = if is_kept { "kept" } else { "destroyed" };
    let cause = machine.error.as_ref().map(|why| format!(". {why}")).unwrap_or_default();
    let predicate = format!("did not enrol in time, and is {fate}{cause}");
    machine.state = if is_kept { Phase::Stranded } else { Phase::Destroying };
    machine.error = Some(format!("It {predicate}"));
    event(EventKind::MachineOverdue, machine, &predicate)
}

fn fail(row: &mut MachineRow, why: String, next_state: Phase) -> NewEvent {
    let why = without_os_codes(&why);
    let failed = event(EventKind::MachineFailed, &row.machine, &format!("is lost. {why}"));
    row.machine.state = next_state;
    row.machine.error = Some(why);
    failed
}

fn event(kind: EventKind, machine: &Machine, predicate: &str) -> NewEvent {
    NewEvent::new(kind, format!("The machine {} {predicate}", machine.name))
        .on_node(&machine.name)
        .with("provider", machine.provider.as_str())
        .with("role", machine.role.as_str())
        .with("instance", machine.instance.clone())
}
