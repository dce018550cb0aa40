//! Runs one job, in a process of its own, since Puppet may restart or upgrade the agent in mid-run.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::executions::protocol::{Order, Outcome};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::Instant;

use crate::actions::{Job, Output, Tools};
use crate::journal::Entry;
use crate::local::Local;
use crate::renewal::Credentials;

/// The first argument of a process that is a supervisor. The second is its job's folder in the journal.
pub const FLAG: &str = "--supervise";
const RUN_LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);
const STORE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Everything that a supervisor is given besides its order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobSettings {
    pub tools: Tools,
    pub credentials: Credentials,
}

/// Starts a supervisor for `order`.
pub async fn spawn(entry: &Entry, order: Order, settings: &JobSettings) -> io::Result<Child> {
    // This path runs the same program as the agent, even if an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(crate::PROGRAM).arg(FLAG).arg(&entry.folder).current_dir("/").env_remove("THENWARD_TOKEN");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // The order goes through a pipe, so that its parameters never touch the disk.
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(&serde_json::to_vec(&(order, settings))?).await?;
    }
    Ok(child)
}

/// Runs as a supervisor: reads the order from standard input, does it once, and stores the outcome in `folder`.
pub async fn run(folder: PathBuf) -> anyhow::Result<()> {
    rustix::process::setsid()?;
    let (order, settings): (Order, JobSettings) = serde_json::from_reader(io::stdin().lock())?;
    let received_at = Instant::now();
    let entry = Entry { folder };
    let _supervisor_lock = entry.lock()?;
    let Some(_run_lock) = wait_for_run_lock(&entry, received_at + order.start_within).await? else {
        return Ok(entry.decline(&Outcome::failed("An earlier job was still running, so this one did not start"))?);
    };
    if !entry.claim()? {
        return Ok(());
    }
    let outcome = match File::create(entry.output_path()) {
        Ok(file) => {
            let host = Arc::new(Local::for_job(entry.clone(), settings.credentials));
            Job::new(host, settings.tools, Output::new(file), received_at + order.finish_within).perform(order).await
        }
        Err(error) => Some(cannot_record(&entry, &error)),
    };
    // A reboot has no outcome yet. The journal works that out from the boot id.
    if let Some(outcome) = outcome {
        // Only this process knows the outcome, so it lives on, and keeps its lock, until the disk has room for it.
        while entry.finish(&outcome).is_err() && entry.folder.exists() {
            tokio::time::sleep(STORE_RETRY_INTERVAL).await;
        }
    }
    Ok(())
}

/// The outcome of a job that was not started because its entry in the journal cannot be written.
pub fn cannot_record(entry: &Entry, error: &io::Error) -> Outcome {
    let journal = entry.folder.parent().unwrap_or(&entry.folder).display();
    Outcome::failed(format!("The job did not start, because the agent cannot write to {journal}: {error}"))
}

/// Takes the lock that lets one job run at a time. Returns `None` if `start_by` passes or the job is cancelled first.
///
/// The server sends one job at a time, but it may have given up on one that is still running.
async fn wait_for_run_lock(entry: &Entry, start_by: Instant) -> io::Result<Option<File>> {
    let lock = File::create(entry.folder.with_file_name("turn.lock"))?;
    while lock.try_lock().is_err() {
        if Instant::now() >= start_by || entry.is_cancelled() {
            return Ok(None);
        }
        tokio::time::sleep(RUN_LOCK_POLL_INTERVAL).await;
    }
    Ok(Some(lock))
}
