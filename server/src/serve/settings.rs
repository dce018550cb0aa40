//! Turns the config file into the settings of the services.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use reqwest::Url;
use thenward_model::core::server::Profile;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::fact_blocklist::FactBlocklist;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::fleet::selector::FactPath;
use thenward_services::{
    AbsenceSettings, AutomationSettings, BootstrapSettings, CaSettings, Directory, DnsSettings, ExecutionSettings,
    FleetSettings, MailSender, OidcProvider, Providers, ServerNames, Settings, SignInSettings, SiteCaApi, Upstream,
    secret,
};

use super::addresses::{Addresses, host_name};
use crate::automation::http_sender::GuardedHttpSender;
use crate::automation::mail_sender::SmtpSender;
use crate::ca::remote::PuppetCa;
use crate::config::Config;
use crate::fleet::upstream::UpstreamPuppetDb;
use crate::outbound::ldap::LdapDirectory;
use crate::outbound::oidc;

/// Unless the config file says otherwise, a subscription's longest wait is at least this many times its debounce.
const DEBOUNCES_IN_LONGEST_WAIT: u32 = 5;

pub fn for_services(
    config: &Config,
    addresses: &Addresses,
    providers: Providers,
    dns: Option<DnsSettings>,
) -> anyhow::Result<Settings> {
    let default = Settings::default();
    Ok(Settings {
        url: addresses.url.clone(),
        names: ServerNames {
            own: addresses.names.clone(),
            compilers: with_lower_case(&config.server.compilers),
            readers: with_lower_case(&config.server.readers),
            deactivators: with_lower_case(&config.server.deactivators),
        },
        secret_names: SecretNames::new(&config.secrets.hidden_names, &config.secrets.shown_paths)
            .map_err(|why| anyhow!("Under [secrets], {why}"))?,
        sign_in: sign_in(config, &addresses.url)?,
        ca: ca(config, &addresses.fleet_url)?,
        fleet: fleet(config)?,
        executions: ExecutionSettings {
            cap: config.server.max_runs.map(NonZeroU32::get),
            logins: config.ssh.keys().cloned().collect(),
        },
        automation: automation(config, addresses)?,
        changes: crate::changes::settings(config)?,
        watched_facts: watched_facts(config)?,
        watched_resources: config.events.resources.clone(),
        absence: absence(config),
        decommissions_terminated: config.nodes.decommission_terminated.unwrap_or(default.decommissions_terminated),
        providers,
        event_retention: config.retention.events.map_or(default.event_retention, Into::into),
        audit_retention: config.retention.audit.map(Into::into),
        dns,
    })
}

/// Describes this server to the others. The profile has a digest of the settings on which all servers must agree.
pub fn profile(config: &Config, addresses: &Addresses) -> Profile {
    let lists: [BTreeSet<&String>; 6] = [
        config.server.compilers.iter().collect(),
        config.server.readers.iter().collect(),
        config.ssh.keys().collect(),
        config.providers.keys().collect(),
        config.queues.keys().collect(),
        config.secrets.blocked_facts.iter().collect(),
    ];
    let shared_settings = serde_json::json!([lists, config.server.max_runs]);
    Profile {
        name: format!("{}:{}", host_name(), addresses.fleet.port()),
        version: env!("CARGO_PKG_VERSION").into(),
        names: addresses.names.clone(),
        fleet_port: addresses.fleet.port(),
        settings: secret::digest(&shared_settings.to_string())[..12].to_owned(),
    }
}

/// Gives each name as it was written and in lower case. A certname is in lower case, unless another CA wrote it.
fn with_lower_case(names: &[String]) -> Vec<String> {
    let spellings: BTreeSet<_> = names.iter().flat_map(|name| [name.clone(), name.to_ascii_lowercase()]).collect();
    spellings.into_iter().collect()
}

fn sign_in(config: &Config, url: &str) -> anyhow::Result<SignInSettings> {
    let default = SignInSettings::default();
    let directory = config.ldap.as_ref().map(LdapDirectory::new).transpose()?;
    let provider = config.oidc.clone().map(|oidc| oidc::Provider::new(oidc, &config.outbound, url)).transpose()?;
    Ok(SignInSettings {
        directory: directory.map(|directory| Arc::new(directory) as Arc<dyn Directory>),
        provider: provider.map(|provider| Arc::new(provider) as Arc<dyn OidcProvider>),
        recheck: config.sign_in.recheck.map_or(default.recheck, |recheck| recheck.0),
        grace: config.sign_in.grace.map_or(default.grace, |grace| grace.0),
    })
}

fn fleet(config: &Config) -> anyhow::Result<FleetSettings> {
    let default = FleetSettings::default();
    let upstream = config.puppetdb.as_ref().map(UpstreamPuppetDb::new).transpose()?;
    let follow_interval = config.puppetdb.as_ref().and_then(|puppetdb| puppetdb.interval);
    Ok(FleetSettings {
        retention: config.retention.runs.map_or(default.retention, Into::into),
        silent_after: config.nodes.silent_after.map(Into::into),
        upstream: upstream.map(|upstream| Box::new(upstream) as Box<dyn Upstream>),
        follow_interval: follow_interval.map_or(default.follow_interval, |interval| interval.0),
        is_beside_puppetdb: config.commands.beside_puppetdb == Some(true),
        fact_blocklist: fact_blocklist(config)?,
        ..default
    })
}

fn ca(config: &Config, fleet_url: &str) -> anyhow::Result<CaSettings> {
    let default = CaSettings::default();
    let remote = config.site_ca.as_ref().map(PuppetCa::new).transpose()?.flatten();
    let remote_interval = config.site_ca.as_ref().and_then(|site| site.interval);
    Ok(CaSettings {
        lifetime: config.ca.lifetime.map_or(default.lifetime, Into::into),
        renewing_lifetime: config.ca.renewing_lifetime.map(Into::into),
        allow_alt_names: config.ca.allow_subject_alt_names,
        programs: config.ca.programs.clone(),
        remote: remote.map(|remote| Box::new(remote) as Box<dyn SiteCaApi>),
        remote_interval: remote_interval.map_or(default.remote_interval, |interval| interval.0),
        bootstrap: bootstrap(config, fleet_url)?,
    })
}

fn bootstrap(config: &Config, fleet_url: &str) -> anyhow::Result<BootstrapSettings> {
    let url = config.bootstrap.url.as_deref().unwrap_or(fleet_url).trim_end_matches('/');
    let is_origin = |parsed: &Url| parsed.scheme() == "https" && parsed.path() == "/" && !url.contains('\'');
    let parsed =
        Url::parse(url).ok().filter(is_origin).ok_or(anyhow!("Under [bootstrap], write url as https://HOST:PORT"))?;
    let puppet = puppet_conf(config, &parsed)?;

    let mut agent_options = config.bootstrap.agent_options.clone();
    if config.bootstrap.no_puppet {
        agent_options.push("--no-puppet".into());
    }
    if let Some(domain) = &config.dns.srv_domain {
        agent_options.push(format!("--server=srv:{domain}"));
    }
    let puppet = (!config.bootstrap.no_puppet).then_some(puppet);
    Ok(BootstrapSettings { url: url.to_owned(), puppet, agent_options })
}

/// The settings for a new machine's `puppet.conf`. `fleet_url` is where that machine reaches the fleet listener.
fn puppet_conf(config: &Config, fleet_url: &Url) -> anyhow::Result<BTreeMap<String, String>> {
    let bootstrap = &config.bootstrap;
    let mut settings = BTreeMap::new();
    settings.insert("server".to_owned(), bootstrap.server.clone().unwrap_or("puppet".into()));
    if let Some(domain) = bootstrap.srv_domain.as_ref().or(config.dns.srv_domain.as_ref()) {
        settings.insert("use_srv_records".into(), "true".into());
        settings.insert("srv_domain".into(), domain.clone());
    }
    if config.site_ca.is_none() {
        settings.extend(fleet_url.host_str().map(|host| ("ca_server".into(), host.to_owned())));
        settings.extend(fleet_url.port_or_known_default().map(|port| ("ca_port".into(), port.to_string())));
    }
    settings.extend(bootstrap.puppet.iter().map(|(name, value)| (name.clone(), as_text(value))));

    let is_plain = |(name, value): (&String, &String)| {
        name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') && !value.contains(char::is_control)
    };
    ensure!(
        settings.iter().all(is_plain),
        "Under [bootstrap], the name of a Puppet setting may have only a-z and _, and its value must be one line"
    );
    Ok(settings)
}

fn automation(config: &Config, addresses: &Addresses) -> anyhow::Result<AutomationSettings> {
    let mut subscriptions = AutomationSettings::default().subscriptions;
    if let Some(debounce) = config.subscriptions.debounce {
        subscriptions.debounce = debounce.0;
    }
    subscriptions.longest_wait = match config.subscriptions.longest_wait {
        Some(longest_wait) => longest_wait.0,
        None => subscriptions.longest_wait.max(subscriptions.debounce * DEBOUNCES_IN_LONGEST_WAIT),
    };
    let mail_sender = config.mail.as_ref().map(|mail| SmtpSender::new(mail, &addresses.names[0])).transpose()?;
    Ok(AutomationSettings {
        subscriptions,
        sender: Some(Box::new(GuardedHttpSender::new(&config.outbound)?)),
        mail_sender: mail_sender.map(|sender| Box::new(sender) as Box<dyn MailSender>),
        url: addresses.url.clone(),
    })
}

fn absence(config: &Config) -> AbsenceSettings {
    let presence = &config.presence;
    let mut settings = AbsenceSettings::default();
    settings.grace = presence.grace.map_or(settings.grace, Into::into);
    settings.partition_nodes = presence.partition_nodes.map_or(settings.partition_nodes, |nodes| nodes as usize);
    settings.partition_percent = presence.partition_percent.map_or(settings.partition_percent, Into::into);
    settings
}

fn watched_facts(config: &Config) -> anyhow::Result<Vec<String>> {
    let facts = &config.events.facts;
    if let Some(path) = facts.iter().find(|path| FactPath::parse(&format!("facts.{path}")).is_none()) {
        bail!("Under [events], “{path}” is not the path of a fact, such as os.release.full");
    }
    Ok(facts.clone())
}

pub(crate) fn fact_blocklist(config: &Config) -> anyhow::Result<FactBlocklist> {
    FactBlocklist::parse(&config.secrets.blocked_facts)
        .map_err(|why| anyhow!("Under [secrets], in blocked_facts: {why}"))
}
