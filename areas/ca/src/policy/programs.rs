//! Runs a program as Puppet runs a policy autosigner: with the name as its argument, and the request on its input.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use thenward_model::ca::certificate::Certificate;
use thenward_model::ca::policy::Policy;
use thenward_model::core::text::without_os_codes;
use thenward_pki::policy::{self, Ask};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::requests::has_good_voucher;

/// This many programs may run for requests with a good voucher, and as many again for the other requests.
const MAX_CONCURRENT_RUNS: usize = 4;
/// How long a request waits for its turn to run a program.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
const RUN_TIMEOUT: Duration = Duration::from_secs(10);

/// The programs that the config file lets the policy's rules ask.
pub(crate) struct PolicyPrograms {
    paths: BTreeMap<String, PathBuf>,
    /// Requests with a good voucher have their own slots, so that a flood of others cannot hold them up.
    vouched_slots: Semaphore,
    unvouched_slots: Semaphore,
}

impl PolicyPrograms {
    pub fn new(paths: BTreeMap<String, PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            paths,
            vouched_slots: Semaphore::new(MAX_CONCURRENT_RUNS),
            unvouched_slots: Semaphore::new(MAX_CONCURRENT_RUNS),
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.paths.keys().cloned().collect()
    }

    /// Runs each program that the policy reaches for this request, and adds the answers to the request's circumstances.
    pub async fn ask_for(&self, policy: &Policy, request: &mut Certificate, pem: &[u8]) {
        let slots = if has_good_voucher(request) { &self.vouched_slots } else { &self.unvouched_slots };
        while let Err(Ask(program)) = policy::judge(policy, request) {
            let answer = match self.paths.get(program) {
                Some(path) => run(path, &request.name, pem, slots).await,
                None => Err("the config file no longer names it".into()),
            };
            if let Err(why) = &answer {
                tracing::warn!("The policy's program “{program}” gave no answer: {why}");
            }
            request.circumstances.programs.insert(program.to_owned(), answer.ok());
        }
    }
}

/// Says whether the program accepts the request, or why it gave no answer.
///
/// The program's output is discarded, since it may quote the request's password.
async fn run(program: &Path, name: &str, pem: &[u8], slots: &Semaphore) -> Result<bool, String> {
    let _slot = timeout(QUEUE_TIMEOUT, slots.acquire()).await.map_err(|_| "too many requests are waiting for it")?;
    let child = Command::new(program)
        .arg(name)
        .env_remove("THENWARD_DATABASE_URL")
        .env_remove("THENWARD_KEY_PASSPHRASE_FILE")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| without_os_codes(&format!("cannot run {}: {error}", program.display())))?;
    let mut group = ProcessGroup { leader: child };
    let exit = async {
        if let Some(mut input) = group.leader.stdin.take() {
            // The program need not read the request, so a broken pipe is no error.
            input.write_all(pem).await.ok();
        }
        group.leader.wait().await
    };
    let status = match timeout(RUN_TIMEOUT, exit).await {
        Ok(status) => status.map_err(|error| error.to_string())?,
        Err(_) => return Err(format!("it took over {} s", RUN_TIMEOUT.as_secs())),
    };
    match status.code() {
        Some(code) => Ok(code == 0),
        None => Err(format!("it ended with {status}")),
    }
}

/// A program and whatever it has started. Dropping this kills them all, unless the program has exited by itself.
struct ProcessGroup {
    leader: Child,
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.leader.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}
