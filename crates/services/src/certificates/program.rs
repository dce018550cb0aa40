//! Runs a program as Puppet runs a policy autosigner: the name as its argument, the request on its input.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// For its turn, and again for its answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Ends whatever the program has started, unless it has exited by itself.
struct Group(Child);

/// Whether it agrees, or why it did not say. Its output is dropped, since it may quote the request's password.
pub async fn ask(program: &Path, name: &str, request: &[u8], slots: &Semaphore) -> Result<bool, String> {
    let _slot = timeout(PATIENCE, slots.acquire()).await.map_err(|_| "too many requests are waiting for it")?;
    let mut command = Command::new(program);
    command.arg(name).env_remove("THENWARD_DATABASE_URL").env_remove("THENWARD_KEY_PASSPHRASE_FILE").process_group(0);
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut group = Group(spawned.map_err(|error| format!("cannot run {}: {error}", program.display()))?);
    let running = async {
        if let Some(mut input) = group.0.stdin.take() {
            // It need not read the request.
            input.write_all(request).await.ok();
        }
        group.0.wait().await
    };
    let status = timeout(PATIENCE, running).await.map_err(|_| format!("it took over {} s", PATIENCE.as_secs()))?;
    let status = status.map_err(|error| error.to_string())?;
    status.code().map(|code| code == 0).ok_or_else(|| format!("it ended with {status}"))
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}
