//! The config file.

mod source;
pub mod web;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Deserializer};
use thenward_model::fleet::selector::FactPath;
use thenward_services::AutomationSettings;

/// With every section, and a comment on each.
pub const SAMPLE: &str = include_str!("thenward.toml");
/// For this and for the PEM files that it names.
const MAX_FILE_BYTES: u64 = 32 << 20;
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub web: web::Web,
    pub oidc: Option<web::Oidc>,
    pub ca: Ca,
    pub commands: Commands,
    pub nodes: Nodes,
    pub retention: Retention,
    pub site_ca: Option<SiteCa>,
    pub puppetdb: Option<PuppetDb>,
    pub events: Events,
    pub subscriptions: Subscriptions,
    pub presence: Presence,
    pub queues: BTreeMap<String, Queue>,
    pub ssh: BTreeMap<String, thenward_ssh::Login>,
    /// Each kind reads its own.
    pub providers: BTreeMap<String, thenward_model::JsonObject>,
    pub bootstrap: Bootstrap,
    pub dns: Dns,
    #[serde(skip)]
    pub folder: PathBuf,
}

/// What the flags of `serve` can say too.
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
    pub max_runs: Option<std::num::NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bootstrap {
    /// The fleet listener, where machines reach it by another name or port.
    pub url: Option<String>,
    /// The binary to hand out.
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
    /// Who is asked for them, in place of those in `/etc/resolv.conf`.
    pub server: Option<String>,
}

/// Those whose changes are events, beside the ones that triggers name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Events {
    pub facts: Vec<String>,
    pub resources: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscriptions {
    pub debounce: Option<Length<1>>,
    pub longest_wait: Option<Length>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Presence {
    pub grace: Option<Length>,
    pub heartbeat: Option<Length<500>>,
    pub partition_nodes: Option<u32>,
    pub partition_percent: Option<u8>,
}

/// In SQS, with Auto Scaling's notices.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    pub url: String,
    pub region: Option<String>,
    pub credentials_file: Option<PathBuf>,
    pub profile: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nodes {
    pub silent_after: Option<Length>,
    pub decommission_terminated: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    pub runs: Option<Length>,
    pub events: Option<Length>,
    pub audit: Option<Length>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Commands {
    /// Refuse with 503, so that no refusal of ours fails a compile.
    pub beside_puppetdb: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ca {
    pub lifetime: Option<Length>,
    /// For nodes that say that they renew by themselves.
    pub renewing_lifetime: Option<Length>,
    /// For `puppetserver ca sign` and `generate`.
    pub allow_subject_alt_names: bool,
    /// Those that the signing policy may ask. They are named here, so that no API can choose what this server runs.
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
    /// Its API, to list, sign and revoke by.
    pub url: Option<String>,
    pub interval: Option<Length>,
}

/// One to import from. Its files are those of `site_ca` by default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PuppetDb {
    pub url: String,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub interval: Option<Length>,
}

/// Written as `30s` or `14d`.
#[derive(Clone, Copy)]
pub struct Length<const SHORTEST_MS: u64 = 1000>(pub Duration);

impl Config {
    /// With the environment laid over it. Paths are relative to the file's folder.
    pub fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        let text = path.map(read_text).transpose()?;
        let path = path.unwrap_or("thenward.toml".as_ref());
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut config: Self = source::read(path, &text.unwrap_or_default(), variables)?;
        let path = std::path::absolute(path)?;
        let resolve = |file: &mut PathBuf| *file = path.parent().unwrap_or(&path).join(&*file);
        let Self { server, web, oidc, .. } = &mut config;
        let of_oidc = oidc.iter_mut().flat_map(|oidc| [&mut oidc.client_secret_file, &mut oidc.ca_file]);
        let own = [&mut server.data, &mut server.key_passphrase_file, &mut web.cert_file, &mut web.key_file];
        own.into_iter().chain(of_oidc).flatten().for_each(resolve);
        config.ca.programs.values_mut().for_each(resolve);
        config.queues.values_mut().flat_map(|queue| &mut queue.credentials_file).for_each(resolve);
        for login in config.ssh.values_mut() {
            [&mut login.key_file, &mut login.agent_socket, &mut login.known_hosts]
                .into_iter()
                .flatten()
                .chain([&mut login.tasks])
                .for_each(resolve);
        }
        config.bootstrap.agent.iter_mut().chain([&mut config.folder]).for_each(resolve);
        if let Some(SiteCa { ca_file, crl_file, cert_file, key_file, .. }) = &mut config.site_ca {
            [ca_file, crl_file, cert_file, key_file].into_iter().for_each(resolve);
        }
        if let Some(PuppetDb { ca_file, cert_file, key_file, .. }) = &mut config.puppetdb {
            [&mut *ca_file, cert_file, key_file].into_iter().flatten().for_each(resolve);
            if let Some(site) = config.site_ca.clone() {
                ca_file.get_or_insert(site.ca_file);
                cert_file.get_or_insert(site.cert_file);
                key_file.get_or_insert(site.key_file);
            }
        }
        Ok(config)
    }

    pub fn bootstrap(&self, fleet_url: &str) -> anyhow::Result<thenward_services::Bootstrap> {
        let Bootstrap { url, agent_options, no_puppet, server, srv_domain, puppet, .. } = &self.bootstrap;
        let url = url.as_deref().unwrap_or(fleet_url).trim_end_matches('/');
        let is_origin =
            |parsed: &reqwest::Url| parsed.scheme() == "https" && parsed.path() == "/" && !url.contains('\'');
        let parsed = reqwest::Url::parse(url)
            .ok()
            .filter(is_origin)
            .ok_or(anyhow!("Under [bootstrap], write url as https://HOST:PORT"))?;
        let srv_domain = srv_domain.as_ref().or(self.dns.srv_domain.as_ref());
        let own_ca = Some(&parsed).filter(|_| self.site_ca.is_none());
        let known = [
            ("server", Some(server.clone().unwrap_or("puppet".into()))),
            ("use_srv_records", srv_domain.map(|_| "true".into())),
            ("srv_domain", srv_domain.cloned()),
            ("ca_server", own_ca.and_then(|url| url.host_str()).map(str::to_owned)),
            ("ca_port", own_ca.and_then(|url| url.port_or_known_default()).map(|port| port.to_string())),
        ];
        let mut settings: BTreeMap<_, _> =
            known.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        settings.extend(
            puppet.iter().map(|(name, value)| (name.clone(), thenward_model::executions::workflow::as_text(value))),
        );
        let is_plain = |(name, value): (&String, &String)| {
            name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') && !value.contains(char::is_control)
        };
        ensure!(
            settings.iter().all(is_plain),
            "Under [bootstrap], each setting of Puppet's has a plain name and one line"
        );
        let by_srv = self.dns.srv_domain.iter().map(|domain| format!("--server=srv:{domain}"));
        let agent_options =
            agent_options.iter().cloned().chain(no_puppet.then(|| "--no-puppet".into())).chain(by_srv).collect();
        Ok(thenward_services::Bootstrap {
            url: url.to_owned(),
            puppet: Some(settings).filter(|_| !no_puppet),
            agent_options,
        })
    }

    pub fn automation(&self) -> anyhow::Result<AutomationSettings> {
        let mut settings = AutomationSettings::default();
        let Self { subscriptions, presence, events, .. } = self;
        let pace = &mut settings.subscriptions;
        let patience = &mut settings.patience;
        pace.debounce = subscriptions.debounce.map_or(pace.debounce, |length| length.0);
        pace.longest_wait =
            subscriptions.longest_wait.map_or(pace.longest_wait.max(pace.debounce * 5), |length| length.0);
        patience.grace = presence.grace.map_or(patience.grace, Into::into);
        patience.partition_nodes = presence.partition_nodes.map_or(patience.partition_nodes, |nodes| nodes as usize);
        patience.partition_percent = presence.partition_percent.map_or(patience.partition_percent, Into::into);
        if let Some(path) = events.facts.iter().find(|path| FactPath::parse(&format!("facts.{path}")).is_none()) {
            anyhow::bail!("Under [events], “{path}” is not the path of a fact, such as os.release.full");
        }
        Ok(AutomationSettings {
            watched_facts: events.facts.clone(),
            watched_resources: events.resources.clone(),
            decommissions_terminated: self.nodes.decommission_terminated.unwrap_or(true),
            is_beside_puppetdb: self.commands.beside_puppetdb,
            ..settings
        })
    }
}

impl<'de, const SHORTEST_MS: u64> Deserialize<'de> for Length<SHORTEST_MS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).unwrap_or_default();
        text.parse().map_err(|why| serde::de::Error::custom(format!("{why}, in quotes")))
    }
}

impl<const SHORTEST_MS: u64> std::str::FromStr for Length<SHORTEST_MS> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shortest = Duration::from_millis(SHORTEST_MS);
        let length = humantime::parse_duration(text).ok().filter(|length| (shortest..=LONGEST).contains(length));
        length.map(Self).ok_or_else(|| format!("expected a length of time from \"{shortest:?}\" to \"3650d\""))
    }
}

impl From<Length> for chrono::TimeDelta {
    fn from(length: Length) -> Self {
        Self::seconds(length.0.as_secs().cast_signed())
    }
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let reading = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let size = reading.map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))?;
    ensure!(size as u64 <= MAX_FILE_BYTES, "{} is larger than {} MiB", path.display(), MAX_FILE_BYTES >> 20);
    let text = thenward_model::core::text::decode(&bytes)
        .map_err(|line| anyhow!("Cannot read {}: line {line} is not UTF-8 text. Save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
