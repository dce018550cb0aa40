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

pub const FLAG: &str = "--supervise";

/// All that a supervisor is given beside its order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Kit {
    pub tools: Tools,
    pub credentials: Credentials,
}

pub async fn spawn(entry: &Entry, order: Order, kit: &Kit) -> io::Result<Child> {
    // This very program, even if an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(crate::PROGRAM).arg(FLAG).arg(&entry.folder).current_dir("/").env_remove("THENWARD_TOKEN");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // Through a pipe, so that parameters never touch the disk.
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(&serde_json::to_vec(&(order, kit))?).await?;
    }
    Ok(child)
}

pub async fn run(folder: PathBuf) -> anyhow::Result<()> {
    rustix::process::setsid()?;
    let (order, Kit { tools, credentials }): (Order, _) = serde_json::from_reader(io::stdin().lock())?;
    let received = Instant::now();
    let entry = Entry { folder };
    let _alive = entry.lock()?;
    let Some(_turn) = wait_for_turn(&entry, received + order.start_within).await? else {
        return Ok(entry.decline(&Outcome::failed("An earlier job was still running, so this one did not start"))?);
    };
    if !entry.claim()? {
        return Ok(());
    }
    let host = Arc::new(Local(Some((entry.clone(), credentials))));
    let output = Output::new(File::create(entry.output())?);
    let outcome = Job::new(host, tools, output, received + order.finish_within).perform(order).await;
    // The journal judges a reboot.
    Ok(outcome.map_or(Ok(()), |outcome| entry.finish(&outcome))?)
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
