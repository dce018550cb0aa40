//! Every action and check, done on a [`Host`]: this machine for the agent, and another for the server over SSH.

mod check;
mod chef;
mod converge;
mod host;
mod mask;
mod output;
mod probe;
mod process;
mod system;
mod task;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::executions::protocol::{Ending, Order, Outcome};
use thenward_model::executions::workflow::Action;
use tokio::time::Instant;

use self::check::Wanted;
pub use self::converge::Converger;
pub use self::host::{Chunks, Duplex, Ended, Host, Program, Stream};
use self::mask::Mask;
pub use self::output::Output;
pub use self::probe::probe;
pub use self::process::describe;
pub use crate::disabling::Switch;

const POLL: Duration = Duration::from_millis(50);

/// What a node runs jobs with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tools {
    pub converger: Option<Converger>,
    pub switch: Switch,
    /// On the machine that this code runs on.
    pub tasks: PathBuf,
    pub has_systemd: bool,
    pub service_command: Option<PathBuf>,
    pub reboot_command: Option<PathBuf>,
    pub boot_id_file: PathBuf,
}

/// What an action has to work with.
pub struct Job {
    host: Arc<dyn Host>,
    tools: Tools,
    output: Output,
    mask: Mask,
    deadline: Instant,
    execution: uuid::Uuid,
    started_by: String,
    /// Whether its program was started earlier, and is only to be followed.
    pub is_resumed: bool,
    /// What `bootstrap` runs. A node that has its agent needs none.
    pub bootstrap: Option<String>,
}

/// Why a job did not end by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    Cancelled,
    TimedOut,
    /// Its program has gone, and left no exit status.
    Lost,
}

impl Job {
    pub fn new(host: Arc<dyn Host>, tools: Tools, output: Output, deadline: Instant) -> Self {
        let (mask, execution, started_by) = Default::default();
        Self { host, tools, output, mask, deadline, execution, started_by, is_resumed: false, bootstrap: None }
    }

    /// No outcome means that a reboot is under way, which the caller judges by the boot id.
    pub async fn perform(mut self, Order { action, secrets, execution, started_by, .. }: Order) -> Option<Outcome> {
        self.execution = execution;
        self.started_by = started_by;
        secrets.iter().for_each(|secret| self.mask.add(secret));
        let mut outcome = self.act(action).await.unwrap_or_else(|stop| Some(stop.into()))?;
        let reported = outcome.report.iter_mut().flat_map(|report| &mut report.message);
        outcome.reason.iter_mut().chain(reported).for_each(|message| *message = self.mask.text(message));
        Some(outcome)
    }

    async fn act(&mut self, action: Result<Action, String>) -> Result<Option<Outcome>, Stop> {
        Ok(Some(match &action {
            Ok(Action::Converge(converge)) => converge::run(self, converge).await?,
            Ok(Action::Task(call)) => task::run(self, call).await?,
            Ok(Action::Service { name, action }) => system::service(self, name, action.into()).await?,
            Ok(Action::Reboot) => return system::reboot(self).await,
            Ok(Action::Disable { reason, owner, lasting }) => {
                system::disable(self, reason, owner.as_deref(), *lasting).await
            }
            Ok(Action::Enable { owner }) => system::enable(self, owner.as_deref()).await,
            Ok(Action::Renew) => system::renew(self).await?,
            Ok(Action::RefreshCrl) => system::refresh_crl(self).await?,
            Ok(Action::Bootstrap) => system::bootstrap(self).await?,
            Ok(Action::Ready(watch)) => check::watch(self, watch, Wanted::Ready).await?,
            Ok(Action::Gone(watch)) => check::watch(self, watch, Wanted::Gone).await?,
            Err(why) => Outcome::failed(why),
        }))
    }

    /// Ends when the job should stop.
    fn stopped(&self) -> impl Future<Output = Stop> + use<> {
        let host = self.host.clone();
        let deadline = self.deadline;
        async move {
            while !host.is_cancelled() {
                if Instant::now() >= deadline {
                    return Stop::TimedOut;
                }
                tokio::time::sleep(POLL).await;
            }
            Stop::Cancelled
        }
    }

    /// Does `work`, unless the job is stopped first.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            done = work => Ok(done),
            stop = self.stopped() => Err(stop),
        }
    }
}

impl Stop {
    /// Says what the job was waiting for when its time ran out.
    fn waiting_for(self, what: &str) -> Outcome {
        match self {
            Self::TimedOut => Outcome::failed(format!("The step's timeout ran out. {what}")),
            other => other.into(),
        }
    }
}

impl From<Stop> for Outcome {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => Self::because(Ending::Cancelled, "Stopped by a cancel"),
            Stop::TimedOut => Self::failed("The step's timeout ran out, so the job was stopped"),
            Stop::Lost => Self::because(
                Ending::Unknown,
                "The job started and left no result: the node restarted, or the job's supervisor was killed",
            ),
        }
    }
}
