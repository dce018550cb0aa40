//! The background task that makes one provider's machines what the records say.
//!
//! It remembers nothing that a crash could lose. Calls to the provider stay in flight from one round to the next.

mod adoption;
mod calls;
mod reconcile;

use std::sync::Arc;
use std::time::{Duration, Instant};

use thenward_ca::Bootstrap;
use thenward_cloud::provider::{Instance, Order, Provider};
use thenward_core::tasks::{RoundErrors, Task};
use thenward_core::{Core, Result, lock};
use thenward_executions::acting::{self, Acting};
use thenward_executions::restraint;
use thenward_fleet::NodeIndex;
use thenward_model::core::text::without_os_codes;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::fleet::node::Presence;
use thenward_model::machines::machine::{Machine, Phase};
use thenward_store::MachineRow;

use self::calls::{Answer, Calls};
use super::transitions::Transition;
use super::{MachineWriter, SharedProviderStatuses};

/// How often the records are read.
const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// The time between requests for the provider's list while machines are being created or destroyed.
const ACTIVE_LIST_INTERVAL: Duration = Duration::from_secs(5);
/// The time between requests for the provider's list while no machine is changing.
const IDLE_LIST_INTERVAL: Duration = Duration::from_secs(60);
/// The wait before a machine that the provider failed to destroy is tried again.
const DESTROY_RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// A provider, with what the config file says of it.
pub(crate) struct ConfiguredProvider {
    name: String,
    client: Arc<dyn Provider>,
    /// How long a new machine may be missing from the list. None of the task's intervals is longer than this.
    settles_in: Duration,
}

impl ConfiguredProvider {
    pub fn new(name: &str, client: Arc<dyn Provider>, settles_in: Option<Duration>) -> Self {
        Self { name: name.to_owned(), client, settles_in: settles_in.unwrap_or(IDLE_LIST_INTERVAL) }
    }
}

pub(crate) struct ProviderTask {
    provider: ConfiguredProvider,
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    bootstrap: Arc<Bootstrap>,
    writer: Arc<MachineWriter>,
    statuses: SharedProviderStatuses,
    calls: Calls,
    listing: Listing,
    /// The instances in the last list whose marks are not on record. It is `None` until a list has been read.
    unrecorded: Option<Vec<Instance>>,
}

/// Where the task is with reading the provider's list of machines.
enum Listing {
    NeverRead,
    InFlight,
    AnsweredAt(Instant),
}

impl ProviderTask {
    pub fn new(
        provider: ConfiguredProvider,
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        bootstrap: Arc<Bootstrap>,
        writer: Arc<MachineWriter>,
        statuses: SharedProviderStatuses,
    ) -> Self {
        let calls = Calls::new(provider.client.clone());
        let listing = Listing::NeverRead;
        Self { provider, core, index, bootstrap, writer, statuses, calls, listing, unrecorded: None }
    }

    /// Stores what a call has answered. If that fails, a later list shows what became of the machine.
    async fn handle_answer(&mut self, answer: Answer) -> Result<()> {
        match answer {
            Answer::Listed { asked_at, result } => {
                self.listing = Listing::AnsweredAt(self.core.instant());
                {
                    let mut statuses = lock(&self.statuses);
                    let status = statuses.entry(self.provider.name.clone()).or_default();
                    status.error = result.as_ref().err().map(|error| without_os_codes(&error.to_string()));
                    if result.is_ok() {
                        status.read_at = Some(asked_at);
                    }
                }
                if let Ok(instances) = result {
                    self.reconcile(asked_at, instances).await?;
                }
            }
            Answer::Created { name, result } => {
                self.writer.apply(&name, Transition::CreateAnswered(result)).await?;
            }
            Answer::Destroyed { name, result: Ok(()) } => {
                self.writer.apply(&name, Transition::Destroyed).await?;
            }
            Answer::Destroyed { name, result: Err(failure) } => {
                let retry_at = self.core.instant() + DESTROY_RETRY_INTERVAL.min(self.provider.settles_in);
                self.calls.back_off(&name, retry_at);
                self.writer.apply(&name, Transition::DestroyFailed(failure)).await?;
            }
            Answer::LookedUp { mark, listed_at, result: Ok(true) } => self.record_gone(&mark, listed_at).await?,
            Answer::LookedUp { mark, result: Err(why), .. } => {
                tracing::warn!("The machine marked {mark} is missing from the list, and cannot be looked up: {why}");
            }
            Answer::LookedUp { result: Ok(false), .. } | Answer::SurplusHandled => {}
        }
        Ok(())
    }

    /// Advances every machine that is changing, and asks for the provider's list if that is due.
    async fn advance_all(&mut self) -> Result<()> {
        let rows = self.core.read().machines_of_provider(&self.provider.name, false).await?;
        let mut errors = RoundErrors::default();
        for row in &rows {
            errors.record(self.advance(row).await);
        }
        if self.is_list_due(&rows) {
            self.listing = Listing::InFlight;
            self.calls.list(self.core.now());
        }
        errors.into_result()
    }

    async fn advance(&mut self, row: &MachineRow) -> Result<()> {
        let machine = &row.machine;
        let name = &machine.name;
        let may_call = !self.calls.is_busy_with(name) && self.calls.free_slots() > 0;
        let is_overdue = row.asked_at.is_some() && machine.enrol_by <= self.core.now();
        match machine.state {
            Phase::Creating | Phase::Booting if self.is_online(name).await? => {
                self.writer.apply(name, Transition::Enrolled).await?;
            }
            _ if self.is_held_by_restore(row).await? => {}
            Phase::Wanted | Phase::Creating | Phase::Booting if self.is_held_for_owner(machine).await? => {}
            Phase::Wanted | Phase::Creating | Phase::Booting if is_overdue => {
                self.writer.apply(name, Transition::Overdue).await?;
            }
            Phase::Wanted if may_call => self.create(machine).await?,
            // A machine with no instance waits for a list, which shows whether the provider made one.
            Phase::Destroying if may_call && let Some(id) = machine.instance.clone() => {
                let instance =
                    Instance { id, mark: machine.mark.clone(), address: machine.address.clone(), fault: None };
                self.calls.destroy(name, instance);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether a machine waits for a person after a restore. It may have enrolled, or been kept, since the backup.
    async fn is_held_by_restore(&self, row: &MachineRow) -> Result<bool> {
        let mut db = self.core.read();
        if !restraint::is_paused_by_restore(&mut db).await? {
            return Ok(false);
        }
        let (execution, _) = row.step;
        Ok(db.execution_status(execution).await?.is_none_or(|status| status.state != ExecutionState::Running))
    }

    /// Whether a new machine's execution is paused for its owner. The machine is then neither made nor given up.
    async fn is_held_for_owner(&self, machine: &Machine) -> Result<bool> {
        let status = self.core.read().execution_status(machine.execution).await?;
        let is_open = status.is_some_and(|status| !status.state.has_ended());
        Ok(is_open && !acting::may_act_unlocked(&self.core, &Acting::Execution(machine.execution)).await?)
    }

    /// Asks the provider for a machine. The request is on record before the provider hears of it.
    async fn create(&mut self, machine: &Machine) -> Result<()> {
        let execution = self.core.read().execution_status(machine.execution).await?;
        let transition = match execution.map(|status| status.state) {
            Some(ExecutionState::Paused) => return Ok(()),
            Some(ExecutionState::Running) => Transition::Requested,
            _ => Transition::Abandoned,
        };
        if matches!(transition, Transition::Requested) && !self.adopt_or_allow(machine).await? {
            return Ok(());
        }
        let row = self.writer.apply(&machine.name, transition).await?;
        if row.machine.state != Phase::Creating {
            return Ok(());
        }
        let token = self.core.unseal(&row.sealed)?;
        let token = String::from_utf8_lossy(&token);
        // The machine does not converge as it boots, because the steps after this one converge it in their order.
        let converges = false;
        let user_data = self.bootstrap.user_data(&token, Some(&machine.name), row.environment.as_deref(), converges)?;
        let Machine { mark, name, role, .. } = row.machine;
        self.calls.create(Order { mark, name, role, user_data });
        Ok(())
    }

    fn is_list_due(&self, changing: &[MachineRow]) -> bool {
        let answered_at = match self.listing {
            Listing::NeverRead => return true,
            Listing::InFlight => return false,
            Listing::AnsweredAt(at) => at,
        };
        let awaits_list =
            |row: &MachineRow| row.machine.state != Phase::Stranded && !self.calls.is_busy_with(&row.machine.name);
        let interval = if changing.iter().any(awaits_list) { ACTIVE_LIST_INTERVAL } else { IDLE_LIST_INTERVAL };
        self.core.instant() >= answered_at + interval.min(self.provider.settles_in)
    }

    async fn is_online(&self, name: &str) -> Result<bool> {
        let snapshot = self.index.snapshot().await?;
        Ok(snapshot.named(name).is_some_and(|row| row.node.presence == Presence::Online))
    }
}

#[async_trait::async_trait]
impl Task for ProviderTask {
    fn name(&self) -> String {
        format!("provider:{}", self.provider.name)
    }

    async fn run(&mut self) -> Result<Duration> {
        let mut errors = RoundErrors::default();
        self.calls.end_backoffs(self.core.instant());
        while let Some(answer) = self.calls.next_answer() {
            errors.record(self.handle_answer(answer).await);
        }
        errors.record(self.advance_all().await);
        errors.into_result()?;
        Ok(POLL_INTERVAL)
    }

    async fn wake_up(&mut self) {
        self.calls.wait_for_answer().await;
    }
}
