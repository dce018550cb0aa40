//! The Puppet Server on this machine, through its own commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;

use crate::ca::connections::SiteCaFiles;
use crate::config::read_text;

const VENDOR_PROGRAMS: &str = "/opt/puppetlabs/bin";
/// Where Debian's packages, and those of Puppet and OpenVox, put Ruby's files.
const RUBY_FOLDERS: [&str; 2] = ["/usr/lib/ruby/vendor_ruby", "/opt/puppetlabs/puppet/lib/ruby/vendor_ruby"];
const SETTING_NAMES: &str = "certname config confdir route_file hostcert hostprivkey localcacert certdir privatekeydir \
    cacert cacrl signeddir serverport reports reporturl storeconfigs node_terminus external_nodes";
/// How many lines of a failed command's output an error has.
const QUOTED_LINES: usize = 8;

pub struct PuppetServer {
    puppet: PathBuf,
    pub settings: Settings,
}

/// Puppet's settings, as its server sees them.
#[derive(Deserialize)]
pub struct Settings {
    pub certname: String,
    pub config: PathBuf,
    pub confdir: PathBuf,
    pub route_file: PathBuf,
    pub hostcert: PathBuf,
    pub hostprivkey: PathBuf,
    pub localcacert: PathBuf,
    certdir: PathBuf,
    privatekeydir: PathBuf,
    cacert: PathBuf,
    cacrl: PathBuf,
    signeddir: PathBuf,
    serverport: u16,
    pub reports: String,
    pub reporturl: String,
    pub storeconfigs: bool,
    pub node_terminus: String,
    pub external_nodes: String,
}

impl PuppetServer {
    /// Reads Puppet's settings, and fails unless Puppet Server is running here.
    pub fn find(puppet: Option<PathBuf>) -> anyhow::Result<Self> {
        let puppet = puppet.unwrap_or_else(|| program("puppet"));
        let mut print = Command::new(&puppet);
        print.args(["config", "print", "--section=server", "--render-as=json"]).args(SETTING_NAMES.split_whitespace());
        let settings = serde_json::from_slice(&run(&mut print)?.stdout).context("Puppet's settings cannot be read")?;
        run(Command::new("systemctl").args(["is-active", "puppetserver"]))
            .context("The service puppetserver is not running on this machine")?;
        Ok(Self { puppet, settings })
    }

    pub fn is_classified_by_thenward(&self) -> bool {
        self.settings.node_terminus != "plain" && self.settings.external_nodes.contains(" enc --server")
    }

    pub fn check_terminus(&self) -> anyhow::Result<()> {
        ensure!(
            RUBY_FOLDERS.iter().any(|folder| Path::new(folder).join("puppet/reports/puppetdb.rb").exists()),
            "Install PuppetDB's terminus first. The package is puppet-terminus-puppetdb on Debian, puppetdb-termini \
             from Puppet, and openvoxdb-termini from OpenVox"
        );
        Ok(())
    }

    /// Gives the text of an INI file with one setting changed. Puppet edits a copy, and keeps its comments.
    pub fn with_setting(&self, text: &str, section: &str, name: &str, value: &str) -> anyhow::Result<String> {
        let copy = tempfile::NamedTempFile::new()?;
        std::fs::write(&copy, text)?;
        let mut set = Command::new(&self.puppet);
        run(set.args(["config", "set", name, value, "--section", section, "--config"]).arg(copy.path()))?;
        read_text(copy.path())
    }

    /// Fails unless [`Self::certify`] can get a certificate and its key for the name.
    pub fn check_can_certify(&self, name: &str) -> anyhow::Result<()> {
        let Settings { cacert, certname, signeddir, .. } = &self.settings;
        ensure!(cacert.exists(), "This Puppet Server is not the CA. Run this on the CA first, and then here");
        let is_taken = signeddir.join(format!("{name}.pem")).exists() && !self.files_of(name).1.exists();
        ensure!(
            !is_taken && name != certname,
            "A node has the certificate for {name}. Give --name with another DNS name of Thenward's machine"
        );
        Ok(())
    }

    /// Has the CA make a certificate for the name, unless an earlier run has.
    pub fn certify(&self, name: &str) -> anyhow::Result<SiteCaFiles> {
        let Settings { cacert, cacrl, certname, serverport, .. } = &self.settings;
        let (certificate, key) = self.files_of(name);
        if !certificate.exists() {
            run(Command::new(program("puppetserver")).args(["ca", "generate", "--certname", name]))?;
        }
        Ok(SiteCaFiles {
            url: format!("https://{certname}:{serverport}"),
            chain: read_text(cacert)?,
            crl: read_text(cacrl)?,
            certificate: read_text(&certificate)?,
            key: read_text(&key)?,
        })
    }

    pub fn restart(&self) -> anyhow::Result<()> {
        run(Command::new("systemctl").args(["restart", "puppetserver"])).map(drop)
    }

    /// Asks this Puppet Server for this machine's catalog, applies none of it, and reports.
    pub fn run_noop(&self) -> anyhow::Result<()> {
        let mut agent = Command::new(&self.puppet);
        agent.args(["agent", "--test", "--noop", "--report", "--tags=thenward_connect", "--waitforlock=5"]);
        agent.args(["--no-use_srv_records", "--server_list=", "--color=false", "--server", &self.settings.certname]);
        run(&mut agent).map(drop)
    }

    fn files_of(&self, name: &str) -> (PathBuf, PathBuf) {
        let file = format!("{name}.pem");
        (self.settings.certdir.join(&file), self.settings.privatekeydir.join(file))
    }
}

fn program(name: &str) -> PathBuf {
    Some(Path::new(VENDOR_PROGRAMS).join(name)).filter(|path| path.exists()).unwrap_or_else(|| name.into())
}

/// Runs a command, and fails with the end of its output unless it succeeds.
fn run(command: &mut Command) -> anyhow::Result<Output> {
    let program = command.get_program().display().to_string();
    let output = command.env_remove("THENWARD_TOKEN").stdin(Stdio::null()).output();
    let output = output.map_err(|error| anyhow!("Cannot run {program}: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        let lines: Vec<_> = said.lines().collect();
        let action = command.get_args().next().unwrap_or_default().display();
        bail!("`{program} {action}` failed:\n{}", lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n"));
    }
    Ok(output)
}
