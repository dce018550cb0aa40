//! Finds Puppet, and asks it where its files are.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use thenward_model::executions::workflow::as_text;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::files::find_program;
use crate::options::Options;
use crate::servers::Server;

/// The settings that `puppet config print` is asked for, which are the fields of [`PuppetConfig`].
const SETTINGS: [&str; 10] = [
    "hostcert",
    "hostprivkey",
    "agent_catalog_run_lockfile",
    "agent_disabled_lockfile",
    "localcacert",
    "hostcrl",
    "ca_server",
    "ca_port",
    "use_srv_records",
    "srv_domain",
];
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// The Puppet that is installed on this machine.
pub(crate) struct Puppet {
    program: PathBuf,
    config: OnceCell<PuppetConfig>,
}

/// Where Puppet keeps its files, and which CA it uses.
///
/// Puppet has to be asked, because paths differ between Debian's packages and Puppet's own, and a site may move them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PuppetConfig {
    #[serde(rename = "localcacert")]
    pub chain: PathBuf,
    #[serde(rename = "hostcrl")]
    pub crl: PathBuf,
    ca_server: String,
    /// Puppet prints the port as a number or as text, depending on where it was set.
    ca_port: serde_json::Value,
    #[serde(default)]
    use_srv_records: serde_json::Value,
    #[serde(default)]
    srv_domain: Option<String>,
    #[serde(rename = "hostcert")]
    pub certificate: PathBuf,
    #[serde(rename = "hostprivkey")]
    pub key: PathBuf,
    agent_catalog_run_lockfile: PathBuf,
    agent_disabled_lockfile: PathBuf,
}

/// What a job needs in order to run Puppet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunSettings {
    pub program: PathBuf,
    /// With a manifest the job runs `puppet apply`, and without one `puppet agent`.
    pub manifest: Option<PathBuf>,
    pub certname: String,
    pub run_lock: PathBuf,
    pub disabled_lock: PathBuf,
}

impl PuppetConfig {
    /// Returns the arguments that make Puppet print this configuration as JSON.
    pub fn print_arguments(certname: &str) -> impl Iterator<Item = &str> {
        let command = ["config", "print", "--section", "agent", "--render-as", "json", "--certname", certname];
        command.into_iter().chain(SETTINGS)
    }

    pub fn run_settings(&self, program: PathBuf, manifest: Option<PathBuf>, certname: String) -> RunSettings {
        let run_lock = self.agent_catalog_run_lockfile.clone();
        let disabled_lock = self.agent_disabled_lockfile.clone();
        RunSettings { program, manifest, certname, run_lock, disabled_lock }
    }

    /// Returns the CA that `ca_server` and `ca_port` name. Puppet tries SRV records first, if it uses them.
    pub(crate) fn ca(&self) -> Server {
        Server::at(&self.ca_server, as_text(&self.ca_port).parse().unwrap_or_default())
    }

    /// Returns the URL of Puppet's CA, with a slash at its end.
    pub fn ca_url(&self) -> String {
        self.ca().to_string()
    }

    /// Returns the domain in which Puppet looks for SRV records, if it does.
    pub(crate) fn srv_domain(&self) -> Option<&str> {
        self.srv_domain.as_deref().filter(|_| as_text(&self.use_srv_records) == "true")
    }
}

impl Puppet {
    /// Finds Puppet, unless the options say not to use it.
    pub fn find(options: &Options) -> Option<Self> {
        if options.no_puppet || options.chef.is_some() {
            return None;
        }
        let program = options.puppet.clone().or_else(|| find_program("puppet"))?;
        Some(Self { program, config: OnceCell::new() })
    }

    /// Asks Puppet for its configuration. The first good answer is kept.
    pub async fn config(&self, certname: &str) -> anyhow::Result<&PuppetConfig> {
        let print_config = || async {
            let mut command = Command::new(&self.program);
            command.args(PuppetConfig::print_arguments(certname));
            run_for_json(command).await
        };
        let config = self.config.get_or_try_init(print_config).await;
        config.with_context(|| format!("`{} config print` failed", self.program.display()))
    }

    /// Returns the settings for runs under `certname`, which is the node's name unless it shares a certificate.
    pub async fn run_settings(&self, options: &Options, certname: String) -> anyhow::Result<RunSettings> {
        let config = self.config(&options.name).await?;
        Ok(config.run_settings(self.program.clone(), options.puppet_manifest.clone(), certname))
    }
}

/// Runs Puppet or Facter, and parses the JSON that it prints.
pub(crate) async fn run_for_json<T: serde::de::DeserializeOwned>(mut command: Command) -> anyhow::Result<T> {
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, running).await.context("It took over two minutes")??;
    // The exit status is ignored, because Facter exits with 1 when any one fact fails, and still prints the others.
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(!output.stdout.is_empty(), "{}", stderr.lines().last().unwrap_or("It printed nothing"));
    Ok(serde_json::from_str(&thenward_files::decode_lossy(&output.stdout))?)
}
