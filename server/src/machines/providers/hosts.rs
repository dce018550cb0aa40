//! A provider whose machines are a fixed pool of the site's own hosts.
//!
//! Creating a machine means claiming a free host over SSH and bootstrapping it. The claim is a symbolic link on the
//! host, which holds the machine's mark.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::Deserialize;
use thenward_agent::actions::Program;
use thenward_cloud::provider::{Failure, Instance, Order, Provider, Templates};
use thenward_model::core::text::{shorten, without_os_codes};
use thenward_model::executions::ssh::Address;
use thenward_ssh::Remote;
use tokio::sync::Mutex;

use crate::config::read_text;
use crate::executions::dialer::SshDialer;

const SCRIPT: &str = include_str!("hosts.sh");
/// The script's exit code on a host that has another machine's mark.
const EXIT_CODE_TAKEN: i32 = 75;
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(1800);

/// The hosts that one role may use.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    hosts: Vec<Address>,
}

pub struct HostPoolSettings {
    /// The name of the `[ssh.NAME]` table to sign in with.
    pub login: String,
    /// A script that undoes what a role did to a host.
    pub wipe_script: Option<PathBuf>,
    pub templates: Templates<Template>,
}

pub struct HostPool {
    dialer: Arc<SshDialer>,
    settings: HostPoolSettings,
    /// When each host was last claimed or released. The one that has been idle longest is tried first, so that a bad
    /// host does not block the rest.
    used_at: Mutex<HashMap<Address, Instant>>,
}

/// How the script ended, with the last line that it printed on each stream.
struct ScriptOutput {
    exit_code: Option<i32>,
    stdout: String,
    stderr: String,
}

enum ScriptError {
    /// The host could not be reached, so the script did not start.
    Unreachable(anyhow::Error),
    /// The script may have started, and how it ended is not known.
    Interrupted(Failure),
}

impl HostPool {
    pub fn new(dialer: Arc<SshDialer>, settings: HostPoolSettings) -> Self {
        Self { dialer, settings, used_at: Mutex::default() }
    }

    async fn run_script(
        &self,
        address: &Address,
        arguments: &[&str],
        input: Vec<u8>,
    ) -> Result<ScriptOutput, ScriptError> {
        let connection = self.dialer.dial(&self.settings.login, address).await.map_err(ScriptError::Unreachable)?;
        let program = Program { input, ..Program::new("sh").with(["-c", SCRIPT, "sh"]).with(arguments) };
        let remote = Remote::new(connection.clone(), SCRIPT_TIMEOUT);
        let outcome = connection.while_open(remote.capture(program)).await.flatten();
        let (status, [stdout, stderr]) = outcome.map_err(|why| {
            ScriptError::Interrupted(Failure::Unknown(without_os_codes(&format!("{address}: {why:#}"))))
        })?;
        Ok(ScriptOutput { exit_code: status.code(), stdout: last_line(&stdout), stderr: last_line(&stderr) })
    }

    /// Reads a host's mark. A host that cannot be asked gives `None`.
    async fn inspect(&self, address: &Address) -> Option<Instance> {
        let output = self.run_script(address, &["show"], Vec::new()).await.ok()?;
        (output.exit_code == Some(0)).then(|| instance(address, output.stdout))
    }

    async fn record_use(&self, address: &Address) {
        self.used_at.lock().await.insert(address.clone(), Instant::now());
    }
}

#[async_trait::async_trait]
impl Provider for HostPool {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let mut hosts = self.settings.templates.of(&order.role).hosts.clone();
        let used_at = self.used_at.lock().await.clone();
        hosts.sort_by_key(|address| used_at.get(address).copied());
        let mut last_error = String::new();
        for address in &hosts {
            self.record_use(address).await;
            match self.run_script(address, &["claim", &order.mark], order.user_data.clone().into()).await {
                Err(ScriptError::Unreachable(why)) => last_error = without_os_codes(&format!(". {why:#}")),
                Err(ScriptError::Interrupted(failure)) => return Err(failure),
                Ok(ScriptOutput { exit_code: Some(EXIT_CODE_TAKEN), .. }) => {}
                Ok(ScriptOutput { exit_code, stderr, .. }) => {
                    let fault = (exit_code != Some(0)).then(|| format!("The bootstrap of {address} failed. {stderr}"));
                    return Ok(Instance { fault, ..instance(address, order.mark.clone()) });
                }
            }
        }
        Err(Failure::Refused(format!("None of the provider's hosts is free{last_error}")))
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let addresses: HashSet<_> = self.settings.templates.all().flat_map(|template| &template.hosts).collect();
        let inspections: Vec<_> = addresses.into_iter().map(|address| self.inspect(address)).collect();
        Ok(join_all(inspections).await.into_iter().flatten().collect())
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        let wipe = match &self.settings.wipe_script {
            Some(path) => read_text(path).map_err(|why| Failure::Refused(why.to_string()))?.replace("\r\n", "\n"),
            None => String::new(),
        };
        let address: Address = instance.id.parse().map_err(Failure::Refused)?;
        self.record_use(&address).await;
        match self.run_script(&address, &["release", &instance.mark], wipe.into()).await {
            // A dead host keeps its mark. If it comes back, a listing finds it, and it is destroyed then.
            Err(ScriptError::Unreachable(_)) => Ok(()),
            Err(ScriptError::Interrupted(failure)) => Err(failure),
            Ok(ScriptOutput { exit_code: Some(0), .. }) => Ok(()),
            Ok(ScriptOutput { stderr, .. }) => Err(Failure::Refused(format!("{address} cannot be wiped. {stderr}"))),
        }
    }

    fn sees_all(&self) -> bool {
        false
    }
}

fn last_line(text: &str) -> String {
    shorten(text.trim().lines().last().unwrap_or_default(), 300)
}

fn instance(address: &Address, mark: String) -> Instance {
    Instance { id: address.to_string(), mark, address: Some(address.host.clone()), fault: None }
}
