//! The config file.

pub mod sign_in;
mod source;
pub mod web;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use ini::Ini;
use serde::{Deserialize, Deserializer};

/// A config file with every section, and a comment on each.
pub const SAMPLE: &str = include_str!("thenward.toml");
/// The limit on the config file, and on the PEM files that it names.
const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub web: web::Web,
    pub oidc: Option<web::Oidc>,
    pub ldap: Option<sign_in::Ldap>,
    pub sign_in: sign_in::SignIn,
    pub outbound: crate::outbound::proxy::Outbound,
    pub mail: Option<crate::automation::mail_sender::MailConfig>,
    pub ca: Ca,
    pub commands: Commands,
    pub nodes: Nodes,
    pub retention: Retention,
    pub site_ca: Option<SiteCa>,
    pub puppetdb: Option<PuppetDb>,
    pub puppet_server: Option<PuppetServer>,
    pub git: Git,
    pub events: Events,
    pub secrets: Secrets,
    pub subscriptions: Subscriptions,
    pub presence: Presence,
    pub queues: BTreeMap<String, Queue>,
    pub ssh: BTreeMap<String, thenward_ssh::Login>,
    /// These tables are left unparsed, since each kind of provider has its own keys.
    pub providers: BTreeMap<String, thenward_model::JsonObject>,
    pub bootstrap: Bootstrap,
    pub dns: Dns,
    /// The config file's folder, from which its relative paths start.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// The settings that flags of `thenward serve` can override.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub data: Option<PathBuf>,
    pub database_url: Option<String>,
    pub key_passphrase_file: Option<PathBuf>,
    pub listen: Option<String>,
    pub fleet_listen: Option<String>,
    pub names: Vec<String>,
    pub compilers: Vec<String>,
    pub readers: Vec<String>,
    pub deactivators: Vec<String>,
    pub max_runs: Option<std::num::NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bootstrap {
    /// The fleet listener's URL, for when machines reach it by another name or port.
    pub url: Option<String>,
    /// The agent's binary, for new machines to download.
    pub agent: Option<PathBuf>,
    pub agent_options: Vec<String>,
    pub no_puppet: bool,
    pub server: Option<String>,
    pub srv_domain: Option<String>,
    /// Any other settings of `puppet.conf`.
    pub puppet: thenward_model::JsonObject,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dns {
    /// The domain of the SRV records.
    pub srv_domain: Option<String>,
    /// The DNS server to ask for the records, in place of those in `/etc/resolv.conf`.
    pub server: Option<String>,
}

/// What counts as secret among facts and parameters.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    /// Further parts of names that make a value secret.
    pub hidden_names: Vec<String>,
    /// The paths that viewers may read, whatever their names say.
    pub shown_paths: Vec<String>,
    /// The paths of the facts that are never stored.
    pub blocked_facts: Vec<String>,
}

/// The facts and resources whose changes are events, beside those that triggers name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Events {
    pub facts: Vec<String>,
    pub resources: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscriptions {
    pub debounce: Option<ConfigDuration<1>>,
    pub longest_wait: Option<ConfigDuration>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Presence {
    pub grace: Option<ConfigDuration>,
    pub heartbeat: Option<ConfigDuration<500>>,
    pub partition_nodes: Option<u32>,
    pub partition_percent: Option<u8>,
}

/// An SQS queue that receives Auto Scaling's notices.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    pub url: String,
    pub region: Option<String>,
    pub credentials_file: Option<PathBuf>,
    pub profile: Option<String>,
    #[serde(default)]
    pub standard_chain: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nodes {
    pub silent_after: Option<ConfigDuration>,
    pub decommission_terminated: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    pub runs: Option<ConfigDuration>,
    pub events: Option<ConfigDuration>,
    pub audit: Option<ConfigDuration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Commands {
    /// Whether Puppet Server sends its commands to a PuppetDB too, if the site has said so.
    pub beside_puppetdb: Option<bool>,
}

impl Commands {
    /// Whether a refused command is answered with 503, so that no refusal of ours fails a compile beside a PuppetDB.
    pub fn hides_refusals(&self) -> bool {
        self.beside_puppetdb != Some(false)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ca {
    pub lifetime: Option<ConfigDuration>,
    /// The lifetime of a certificate whose node says that it renews by itself.
    pub renewing_lifetime: Option<ConfigDuration>,
    /// Whether `puppetserver ca sign` and `generate` may sign a request that has alternative names.
    pub allow_subject_alt_names: bool,
    /// The programs that the signing policy may ask. They are named here, so that no API can choose what this server
    /// runs.
    pub programs: BTreeMap<String, PathBuf>,
}

/// A CA that the site keeps, and a certificate from it for this server.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SiteCa {
    pub ca_file: PathBuf,
    pub crl_file: PathBuf,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// The URL of that CA's API, through which certificates are listed, signed and revoked.
    pub url: Option<String>,
    pub interval: Option<ConfigDuration>,
}

/// A PuppetDB to import from. Its files default to those of `[site_ca]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PuppetDb {
    pub url: String,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub interval: Option<ConfigDuration>,
}

/// A Puppet Server to ask about its code. Its files default to those of `[site_ca]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PuppetServer {
    pub url: String,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub max_compiles: Option<std::num::NonZeroU8>,
}

/// The host of the control repository.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Git {
    pub webhook_secret_file: Option<PathBuf>,
    pub commit_url: Option<String>,
}

/// A length of time, written as `30s` or `14d`.
#[derive(Clone, Copy)]
pub struct ConfigDuration<const MIN_MILLISECONDS: u64 = 1000>(pub Duration);

impl Config {
    /// Reads the config file, and overrides it with `variables`. With no path, only those are read.
    pub fn read(path: Option<&Path>, variables: BTreeMap<String, String>) -> anyhow::Result<Self> {
        let text = path.map(read_text).transpose()?;
        let path = path.unwrap_or("thenward.toml".as_ref());
        let mut config: Self = source::read(path, &text.unwrap_or_default(), variables.into_iter())?;
        let path = std::path::absolute(path)?;
        config.folder = path.parent().unwrap_or(&path).to_owned();
        config.resolve_paths();
        config.default_to_site_files();
        Ok(config)
    }

    /// Gives the clients of PuppetDB and Puppet Server the files of `[site_ca]`, where they name none.
    pub fn default_to_site_files(&mut self) {
        if let (Some(puppetdb), Some(site)) = (&mut self.puppetdb, &self.site_ca) {
            puppetdb.ca_file.get_or_insert_with(|| site.ca_file.clone());
            puppetdb.cert_file.get_or_insert_with(|| site.cert_file.clone());
            puppetdb.key_file.get_or_insert_with(|| site.key_file.clone());
        }
        if let (Some(server), Some(site)) = (&mut self.puppet_server, &self.site_ca) {
            server.ca_file.get_or_insert_with(|| site.ca_file.clone());
            server.cert_file.get_or_insert_with(|| site.cert_file.clone());
            server.key_file.get_or_insert_with(|| site.key_file.clone());
        }
    }

    /// Makes each relative path start from the config file's folder.
    fn resolve_paths(&mut self) {
        let mut paths: Vec<&mut PathBuf> = Vec::new();
        paths.extend(&mut self.server.data);
        paths.extend(&mut self.server.key_passphrase_file);
        paths.extend(&mut self.web.cert_file);
        paths.extend(&mut self.web.key_file);
        paths.extend(&mut self.bootstrap.agent);
        paths.extend(&mut self.git.webhook_secret_file);
        paths.extend(self.ca.programs.values_mut());
        if let Some(oidc) = &mut self.oidc {
            paths.extend(&mut oidc.client_secret_file);
            paths.extend(&mut oidc.ca_file);
        }
        if let Some(mail) = &mut self.mail {
            paths.extend(&mut mail.password_file);
            paths.extend(&mut mail.ca_file);
        }
        if let Some(ldap) = &mut self.ldap {
            paths.extend(&mut ldap.bind_password_file);
            paths.extend(&mut ldap.ca_file);
        }
        for queue in self.queues.values_mut() {
            paths.extend(&mut queue.credentials_file);
        }
        for login in self.ssh.values_mut() {
            paths.extend([&mut login.key_file, &mut login.agent_socket, &mut login.known_hosts].into_iter().flatten());
            paths.push(&mut login.tasks);
            paths.extend(&mut login.modulepath);
        }
        if let Some(SiteCa { ca_file, crl_file, cert_file, key_file, .. }) = &mut self.site_ca {
            paths.extend([ca_file, crl_file, cert_file, key_file]);
        }
        if let Some(PuppetDb { ca_file, cert_file, key_file, .. }) = &mut self.puppetdb {
            paths.extend([ca_file, cert_file, key_file].into_iter().flatten());
        }
        if let Some(PuppetServer { ca_file, cert_file, key_file, .. }) = &mut self.puppet_server {
            paths.extend([ca_file, cert_file, key_file].into_iter().flatten());
        }
        for path in paths {
            *path = self.folder.join(&*path);
        }
    }
}

impl<'de, const MIN_MILLISECONDS: u64> Deserialize<'de> for ConfigDuration<MIN_MILLISECONDS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).unwrap_or_default();
        text.parse().map_err(|why| serde::de::Error::custom(format!("{why}, in quotes")))
    }
}

impl<const MIN_MILLISECONDS: u64> std::str::FromStr for ConfigDuration<MIN_MILLISECONDS> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let min = Duration::from_millis(MIN_MILLISECONDS);
        let length = humantime::parse_duration(text).ok().filter(|length| (min..=MAX_DURATION).contains(length));
        length.map(Self).ok_or_else(|| format!("expected a length of time from \"{min:?}\" to \"3650d\""))
    }
}

impl From<ConfigDuration> for chrono::TimeDelta {
    fn from(length: ConfigDuration) -> Self {
        Self::seconds(length.0.as_secs().cast_signed())
    }
}

/// Reads a text file of limited size, with errors that name the file.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let reading = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let size = reading.map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))?;
    ensure!(size as u64 <= MAX_FILE_BYTES, "{} is larger than {} MiB", path.display(), MAX_FILE_BYTES >> 20);
    let text = thenward_files::decode(&bytes).map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))?;
    Ok(text.into_owned())
}

/// Reads `puppet.conf` or `puppetdb.conf`, whose lines may be indented.
pub fn read_puppet_ini(path: &Path) -> anyhow::Result<Ini> {
    let lines: Vec<_> = read_text(path)?.lines().map(|line| line.trim().to_owned()).collect();
    Ini::load_from_str_noescape(&lines.join("\n")).map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))
}
