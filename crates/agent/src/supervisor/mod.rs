//! Runs one job, in a process of its own, since Puppet may restart or upgrade the agent in mid-run.

mod check;
mod chef;
mod converge;
mod mask;
mod output;
mod process;
mod system;
mod task;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::protocol::{Ending, Order, Outcome};
use thenward_model::workflow::Action;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::Instant;

use self::check::Wanted;
pub use self::converge::Converger;
use self::mask::Mask;
use self::output::Output;
use crate::disabling::Switch;
use crate::journal::Entry;
use crate::renewal::Credentials;

pub const FLAG: &str = "--supervise";
const POLL: Duration = Duration::from_millis(50);

/// What this node runs jobs with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tools {
    pub converger: Option<Converger>,
    pub switch: Switch,
    pub credentials: Credentials,
    pub tasks: PathBuf,
    pub service_command: Option<PathBuf>,
    pub reboot_command: Option<PathBuf>,
    pub boot_id_file: PathBuf,
}

/// What an action has to work with.
struct Job {
    entry: Entry,
    tools: Tools,
    output: Output,
    mask: Mask,
    deadline: Instant,
    execution: uuid::Uuid,
    started_by: String,
}

/// Why a job was stopped before it ended by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Stop {
    Cancelled,
    TimedOut,
}

pub async fn spawn(entry: &Entry, order: Order, tools: &Tools) -> io::Result<Child> {
    // This very program, even if an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(crate::PROGRAM).arg(FLAG).arg(&entry.folder).current_dir("/").env_remove("THENWARD_TOKEN");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // Through a pipe, so that parameters never touch the disk.
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(&serde_json::to_vec(&(order, tools))?).await?;
    }
    Ok(child)
}

pub async fn run(folder: PathBuf) -> anyhow::Result<()> {
    rustix::process::setsid()?;
    let (order, tools): (Order, Tools) = serde_json::from_reader(io::stdin().lock())?;
    let (received, entry) = (Instant::now(), Entry { folder });
    let _alive = entry.lock()?;
    let Some(_turn) = wait_for_turn(&entry, received + order.start_within).await? else {
        return Ok(entry.decline(&Outcome::failed("An earlier job was still running, so this one did not start"))?);
    };
    if !entry.claim()? {
        return Ok(());
    }
    let Order { action, secrets, execution, started_by, finish_within, .. } = order;
    let (output, deadline) = (Output::create(&entry.output())?, received + finish_within);
    let mut job = Job { entry, tools, output, mask: Mask::default(), deadline, execution, started_by };
    secrets.iter().for_each(|secret| job.mask.add(secret));
    let Some(mut outcome) = act(&mut job, action).await.unwrap_or_else(|stop| Some(stop.into())) else { return Ok(()) };
    let messages = outcome.reason.iter_mut().chain(outcome.report.iter_mut().flat_map(|report| &mut report.message));
    messages.for_each(|message| *message = job.mask.text(message));
    Ok(job.entry.finish(&outcome)?)
}

/// No outcome means that the journal will find one.
async fn act(job: &mut Job, action: Result<Action, String>) -> Result<Option<Outcome>, Stop> {
    Ok(Some(match &action {
        Ok(Action::Converge(converge)) => converge::run(job, converge).await?,
        Ok(Action::Task(call)) => task::run(job, call).await?,
        Ok(Action::Service { name, action }) => system::service(job, name, action.into()).await?,
        Ok(Action::Reboot) => return system::reboot(job).await,
        Ok(Action::Disable { reason, owner, lasting }) => {
            system::disable(job, reason, owner.as_deref(), *lasting).await?
        }
        Ok(Action::Enable { owner }) => system::enable(job, owner.as_deref()),
        Ok(Action::Renew) => system::renew(job).await?,
        Ok(Action::RefreshCrl) => system::refresh_crl(job).await?,
        Ok(Action::Ready(watch)) => check::watch(job, watch, Wanted::Ready).await?,
        Ok(Action::Gone(watch)) => check::watch(job, watch, Wanted::Gone).await?,
        Err(why) => Outcome::failed(why),
    }))
}

/// The server sends one job at a time, but may have given up on one that is still running.
async fn wait_for_turn(entry: &Entry, start_by: Instant) -> io::Result<Option<File>> {
    let turn = File::create(entry.folder.with_file_name("turn.lock"))?;
    while turn.try_lock().is_err() {
        if Instant::now() >= start_by || entry.is_cancelled() {
            return Ok(None);
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(Some(turn))
}

impl Job {
    /// Ends when the job should stop.
    fn stopped(&self) -> impl Future<Output = Stop> + use<> {
        let (entry, deadline) = (self.entry.clone(), self.deadline);
        async move {
            while !entry.is_cancelled() {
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
            Self::Cancelled => self.into(),
        }
    }
}

impl From<Stop> for Outcome {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => Self::because(Ending::Cancelled, "Stopped by a cancel"),
            Stop::TimedOut => Self::failed("The step's timeout ran out, so the job was stopped"),
        }
    }
}
