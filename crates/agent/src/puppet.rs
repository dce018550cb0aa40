//! Finds Puppet, and asks it where its files are.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use thenward_model::executions::workflow::as_text;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::dns;
use crate::files::find_program;
use crate::identity::Identity;
use crate::options::Options;
use crate::servers::Server;

/// The settings that `puppet config print` is asked for, which are the fields of [`PuppetConfig`].
const SETTINGS: [&str; 16] = [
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
    "server",
    "serverport",
    "server_list",
    "environment",
    "lastrunfile",
    "lastrunreport",
];
/// The service whose SRV records name the Puppet Servers.
const PUPPET_SERVICE: &str = "_x-puppet._tcp";
const DEFAULT_PORT: u16 = 8140;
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
    ca_port: Value,
    #[serde(default)]
    use_srv_records: Value,
    #[serde(default)]
    srv_domain: Option<String>,
    #[serde(rename = "hostcert")]
    pub certificate: PathBuf,
    #[serde(rename = "hostprivkey")]
    pub key: PathBuf,
    agent_catalog_run_lockfile: PathBuf,
    agent_disabled_lockfile: PathBuf,
    #[serde(default)]
    lastrunreport: Option<PathBuf>,
    #[serde(flatten)]
    code: CodeSettings,
}

/// Where Puppet gets its code.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct CodeSettings {
    server: Value,
    serverport: Value,
    /// Puppet prints this as text with commas, or as a list.
    server_list: Value,
    environment: Value,
    lastrunfile: Option<PathBuf>,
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
    /// Where Puppet keeps the report of its last run, which monitors read.
    pub last_run_report: Option<PathBuf>,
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
        let last_run_report = self.lastrunreport.clone();
        RunSettings { program, manifest, certname, run_lock, disabled_lock, last_run_report }
    }

    /// Returns the CA that `ca_server` and `ca_port` name. Puppet tries SRV records first, if it uses them.
    pub(crate) fn ca(&self) -> Server {
        Server::at(&self.ca_server, as_text(&self.ca_port).parse().unwrap_or_default())
    }

    /// Returns the URL of Puppet's CA, with a slash at its end.
    pub fn ca_url(&self) -> String {
        self.ca().to_string()
    }

    /// Returns Puppet's own certificate, with the CA that Puppet trusts.
    pub(crate) fn identity(&self) -> Identity {
        let Self { chain, certificate, key, .. } = self.clone();
        Identity { ca_file: chain, certificate, key, is_shared: false }
    }

    /// Returns the servers that Puppet would ask for a catalog, in its order.
    pub(crate) async fn servers(&self, dns_server: Option<SocketAddr>) -> Vec<Server> {
        let mut servers = Vec::new();
        if let Some(domain) = self.srv_domain()
            && let Ok(mut answer) = dns::look_up(&format!("{PUPPET_SERVICE}.{domain}"), dns_server).await
        {
            fastrand::shuffle(&mut answer.records);
            answer.records.sort_by_key(|record| record.priority);
            servers.extend(answer.records.iter().map(|record| Server::at(&record.target, record.port)));
        }
        let port = as_text(&self.code.serverport).parse().unwrap_or(DEFAULT_PORT);
        let mut entries = match &self.code.server_list {
            // Each item is a host and perhaps a port.
            Value::Array(items) => items.iter().map(|item| as_text(item).replace(", ", ":")).collect(),
            other => as_text(other).replace(',', " ").split_whitespace().map(str::to_owned).collect::<Vec<_>>(),
        };
        if entries.is_empty() {
            entries.push(as_text(&self.code.server));
        }
        for entry in entries {
            let with_port = entry.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
            let (host, port) = with_port.unwrap_or((&entry, port));
            servers.push(Server::at(host.trim_matches(['[', ']']), port));
        }
        servers
    }

    /// Returns the environment of Puppet's last run, which a classifier may have chosen, or else that of its settings.
    pub(crate) fn present_environment(&self) -> String {
        let summary = self.code.lastrunfile.as_ref().and_then(|path| thenward_files::read_text(path).ok());
        let summary = summary.unwrap_or_default();
        let converged = summary.lines().find_map(|line| line.trim().strip_prefix("converged_environment:"));
        let converged = converged.map(|name| name.trim().trim_matches(['"', '\''])).filter(|name| !name.is_empty());
        converged.map_or_else(|| as_text(&self.code.environment), str::to_owned)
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
    let output =
        tokio::time::timeout(COMMAND_TIMEOUT, running).await.context("The command took over two minutes")??;
    // The exit status is ignored, because Facter exits with 1 when any one fact fails, and still prints the others.
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(!output.stdout.is_empty(), "{}", stderr.lines().last().unwrap_or("The command printed nothing"));
    Ok(serde_json::from_str(&thenward_files::decode_lossy(&output.stdout))?)
}
