//! Finding Puppet, and asking it where its files are.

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

pub(crate) struct Puppet {
    program: PathBuf,
    paths: OnceCell<Paths>,
}

/// These differ between Debian's packages and Puppet's own, and a site may move them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Paths {
    #[serde(rename = "localcacert")]
    pub chain: PathBuf,
    #[serde(rename = "hostcrl")]
    pub lists: PathBuf,
    ca_server: String,
    /// A number or text, depending on where it was set.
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

/// What a supervisor needs in order to run Puppet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Runner {
    pub program: PathBuf,
    /// With one, `puppet apply`; without, `puppet agent`.
    pub manifest: Option<PathBuf>,
    pub certname: String,
    pub run_lock: PathBuf,
    pub disabled_lock: PathBuf,
}

impl Paths {
    /// The arguments that make Puppet print these.
    pub fn question(certname: &str) -> impl Iterator<Item = &str> {
        let files = ["hostcert", "hostprivkey", "agent_catalog_run_lockfile", "agent_disabled_lockfile"];
        let command = ["config", "print", "--section", "agent", "--render-as", "json", "--certname", certname];
        command.into_iter().chain(files).chain([
            "localcacert",
            "hostcrl",
            "ca_server",
            "ca_port",
            "use_srv_records",
            "srv_domain",
        ])
    }

    pub fn runner(&self, program: PathBuf, manifest: Option<PathBuf>, certname: String) -> Runner {
        let run_lock = self.agent_catalog_run_lockfile.clone();
        let disabled_lock = self.agent_disabled_lockfile.clone();
        Runner { program, manifest, certname, run_lock, disabled_lock }
    }

    /// As its settings name it. SRV records come before that.
    pub(crate) fn ca(&self) -> Server {
        Server::at(&self.ca_server, as_text(&self.ca_port).parse().unwrap_or_default())
    }

    /// With a slash at its end.
    pub fn ca_url(&self) -> String {
        self.ca().to_string()
    }

    pub(crate) fn srv_domain(&self) -> Option<&str> {
        self.srv_domain.as_deref().filter(|_| as_text(&self.use_srv_records) == "true")
    }
}

impl Puppet {
    pub fn find(options: &Options) -> Option<Self> {
        let program = options
            .puppet
            .clone()
            .or_else(|| find_program("puppet"))
            .filter(|_| !options.no_puppet && options.chef.is_none())?;
        Some(Self { program, paths: OnceCell::new() })
    }

    pub async fn paths(&self, certname: &str) -> anyhow::Result<&Paths> {
        let ask = || async {
            let mut command = Command::new(&self.program);
            command.args(Paths::question(certname));
            json_from(command).await
        };
        self.paths
            .get_or_try_init(ask)
            .await
            .with_context(|| format!("`{} config print` failed", self.program.display()))
    }

    /// `certname` is the node's name, unless it shares a certificate.
    pub async fn runner(&self, options: &Options, certname: String) -> anyhow::Result<Runner> {
        Ok(self.paths(&options.name).await?.runner(self.program.clone(), options.puppet_manifest.clone(), certname))
    }
}

/// Runs Puppet or Facter for the JSON that it prints.
pub(crate) async fn json_from<T: serde::de::DeserializeOwned>(mut command: Command) -> anyhow::Result<T> {
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output =
        tokio::time::timeout(Duration::from_secs(120), running).await.context("It took over two minutes")??;
    // Facter exits with 1 when any one fact fails, and still prints the others.
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(!output.stdout.is_empty(), "{}", complaint.lines().last().unwrap_or("It printed nothing"));
    Ok(serde_json::from_str(&thenward_files::decode_lossy(&output.stdout))?)
}
