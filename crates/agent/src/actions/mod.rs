//! Every action and check, done on a [`Host`]: this machine for the agent, and another for the server over SSH.

mod check;
mod chef;
mod command;
mod converge;
mod host;
mod mask;
mod output;
mod patch;
mod probe;
mod process;
mod script;
mod service;
mod system;
mod task;
mod task_output;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::executions::protocol::{JobEnding, Order, Outcome};
use thenward_model::executions::workflow::Action;
use tokio::time::Instant;
use uuid::Uuid;

use self::check::Goal;
pub use self::converge::Converger;
pub use self::host::{ChunkSender, Duplex, Files, Host, Program, ProgramResult, StopSignal, Stream};
use self::mask::Mask;
pub use self::output::Output;
pub use self::probe::probe;
pub use self::process::describe_exit;
pub use crate::disabled_lock::DisabledLockFile;

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The programs and paths with which a node runs jobs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tools {
    pub converger: Option<Converger>,
    pub disabled_lock: DisabledLockFile,
    pub tasks: crate::tasks::Sources,
    pub allows_commands: bool,
    pub patching: crate::updates::Patching,
    pub has_puppet: bool,
    pub has_systemd: bool,
    pub service_command: Option<PathBuf>,
    pub reboot_command: Option<PathBuf>,
    pub boot_id_file: PathBuf,
}

/// A job in progress, with everything that its action works with.
pub struct Job {
    host: Arc<dyn Host>,
    tools: Tools,
    output: Output,
    mask: Mask,
    deadline: Instant,
    execution: Uuid,
    started_by: String,
    /// Whether an earlier SSH connection started the job's program, which must now only be followed.
    pub is_resumed: bool,
    /// The script that `bootstrap` runs. A node that already has its agent needs none.
    pub bootstrap: Option<String>,
}

/// Why a job did not end by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    Cancelled,
    TimedOut,
    /// The job's program has gone, and left no exit status.
    Lost,
}

impl Job {
    pub fn new(host: Arc<dyn Host>, tools: Tools, output: Output, deadline: Instant) -> Self {
        Self {
            host,
            tools,
            output,
            mask: Mask::default(),
            deadline,
            execution: Uuid::nil(),
            started_by: String::new(),
            is_resumed: false,
            bootstrap: None,
        }
    }

    /// Does the order's action, and returns its outcome with secrets hidden.
    ///
    /// `None` means that a reboot is under way, which the caller judges by the boot id.
    pub async fn perform(mut self, order: Order) -> Option<Outcome> {
        self.execution = order.execution;
        self.started_by = order.started_by;
        for secret in &order.secrets {
            self.mask.add(secret);
        }
        let mut outcome = match &order.action {
            Ok(action) => self.run_action(action).await.unwrap_or_else(|stop| Some(stop.into()))?,
            Err(reason) => Outcome::failed(reason),
        };
        let report_message = outcome.report.as_mut().and_then(|report| report.message.as_mut());
        for message in outcome.reason.iter_mut().chain(report_message) {
            *message = self.mask.hide_in(message);
        }
        Some(outcome)
    }

    async fn run_action(&mut self, action: &Action) -> Result<Option<Outcome>, Stop> {
        let outcome = match action {
            Action::Converge(converge) => converge::run(self, converge).await?,
            Action::Task(call) => task::run(self, call, Duration::ZERO).await?,
            Action::Command(call) => command::run(self, call).await?,
            Action::Service { name, action } => service::control(self, name, *action).await?,
            Action::Patch(patch) => patch::run(self, patch).await?,
            Action::Reboot(when) => return system::reboot(self, *when).await,
            Action::Disable { reason, owner, lasting } => {
                system::disable(self, reason, owner.as_deref(), *lasting).await
            }
            Action::Enable { owner } => system::enable(self, owner.as_deref()).await,
            Action::Renew => system::renew(self).await?,
            Action::RefreshCrl => system::refresh_crl(self).await?,
            Action::Bootstrap => system::bootstrap(self).await?,
            Action::Pin { .. } | Action::Unpin => Outcome::failed("Only the server can pin or unpin a node"),
            Action::Ready(watch) => check::repeat_until(self, watch, Goal::Ready).await?,
            Action::Gone(watch) => check::repeat_until(self, watch, Goal::Gone).await?,
        };
        Ok(Some(outcome))
    }

    /// Returns a future that ends when the job is cancelled or reaches its deadline.
    fn stopped(&self) -> impl Future<Output = Stop> + use<> {
        let host = self.host.clone();
        let deadline = self.deadline;
        async move {
            while !host.is_cancelled() {
                if Instant::now() >= deadline {
                    return Stop::TimedOut;
                }
                tokio::time::sleep(STOP_POLL_INTERVAL).await;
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
    /// Returns the outcome of a job that was stopped while it waited. After a timeout, the reason ends in `obstacle`.
    fn while_waiting(self, obstacle: &str) -> Outcome {
        match self {
            Self::TimedOut => Outcome::failed(format!("The step's timeout ran out. {obstacle}")),
            Self::Cancelled | Self::Lost => self.into(),
        }
    }
}

impl From<Stop> for Outcome {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => Self::because(JobEnding::Cancelled, "The job was cancelled"),
            Stop::TimedOut => Self::failed("The step's timeout ran out, so the job was stopped"),
            Stop::Lost => Self::because(
                JobEnding::Unknown,
                "The job started and left no result: the node restarted, or the job's supervisor was killed",
            ),
        }
    }
}
