//! Runs one job, in a process of its own, since Puppet may restart or upgrade the agent in mid-run.

mod check;
mod converge;
mod output;
mod process;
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

pub use self::converge::Converger;
use self::output::Output;
use crate::journal::Entry;

pub const FLAG: &str = "--supervise";
const POLL: Duration = Duration::from_millis(50);

/// What this node runs jobs with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tools {
    pub converger: Option<Converger>,
    pub tasks: PathBuf,
}

/// What an action has to work with.
struct Job {
    entry: Entry,
    tools: Tools,
    output: Output,
    deadline: Instant,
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
    let mut job =
        Job { output: Output::create(&entry.output())?, entry, tools, deadline: received + order.finish_within };
    let outcome = match &order.action {
        Action::Converge(converge) => converge::run(&mut job, converge).await,
        Action::Task(call) => task::run(&mut job, call).await,
        Action::Ready(check) => check::await_pass(&mut job, check).await,
    };
    Ok(job.entry.finish(&outcome.unwrap_or_else(Outcome::from))?)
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
