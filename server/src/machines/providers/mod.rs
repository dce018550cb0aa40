//! Reads each `[providers.NAME]` of the config file, and makes its client.

mod hosts;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use thenward_cloud::aws::Keys;
use thenward_cloud::cloudstack::CloudStack;
use thenward_cloud::ec2::Ec2;
use thenward_cloud::openstack::OpenStack;
use thenward_cloud::program::Program;
use thenward_cloud::provider::{Provider, Secrets, Templates};
use thenward_model::JsonObject;
use thenward_model::core::name::NameKind;
use thenward_model::executions::ssh::DEFAULT_LOGIN;
use thenward_services::{ProviderSettings, Providers};

use self::hosts::{HostPool, HostPoolSettings};
use crate::config::{Config, ConfigDuration};
use crate::executions::dialer::SshDialer;

/// A domain must leave room for a new machine's own name, which has up to 47 characters.
const MAX_DOMAIN_BYTES: usize = 200;
const DEFAULT_SETTLING_TIME: Duration = Duration::from_secs(120);

/// The providers' clients by name, as far as they can be made before the services are open.
///
/// The services need each provider's settings in order to open, and a pool of hosts needs the services to check SSH
/// host keys. So the settings are read first, and the clients are finished afterwards.
pub struct PendingClients(BTreeMap<String, Client>);

enum Client {
    Ready(Arc<dyn Provider>),
    NeedsSsh(HostPoolSettings),
}

/// One provider's table. Each key is removed as it is read, and the keys that remain are the templates.
struct Table<'a> {
    keys: JsonObject,
    config: &'a Config,
}

pub fn read(config: &Config) -> anyhow::Result<(Providers, PendingClients)> {
    let mut all_settings = Providers::new();
    let mut clients = BTreeMap::new();
    for (name, keys) in &config.providers {
        NameKind::Provider.check(name)?;
        let table = Table { keys: keys.clone(), config };
        let (settings, client) = table.read().map_err(|why| anyhow!("Under [providers.{name}]: {why:#}"))?;
        all_settings.insert(name.clone(), settings);
        clients.insert(name.clone(), client);
    }
    Ok((all_settings, PendingClients(clients)))
}

impl PendingClients {
    pub fn finish(self, dialer: &Arc<SshDialer>) -> BTreeMap<String, Arc<dyn Provider>> {
        let finish = |client| match client {
            Client::Ready(client) => client,
            Client::NeedsSsh(settings) => Arc::new(HostPool::new(dialer.clone(), settings)),
        };
        self.0.into_iter().map(|(name, client)| (name, finish(client))).collect()
    }
}

impl Table<'_> {
    fn read(mut self) -> anyhow::Result<(ProviderSettings, Client)> {
        let domain = self.optional::<String>("domain")?.map(|domain| domain.trim_matches('.').to_ascii_lowercase());
        let is_domain = |domain: &String| domain.len() <= MAX_DOMAIN_BYTES && NameKind::Node.check(domain).is_ok();
        ensure!(domain.as_ref().is_none_or(is_domain), "“domain” must be a name such as example.com");
        let settles_in = self.optional::<ConfigDuration>("settles_in")?.map_or(DEFAULT_SETTLING_TIME, |time| time.0);
        let (kind, client) = match self.required::<String>("kind")?.to_ascii_lowercase().as_str() {
            "ec2" => ("ec2", self.ec2()?),
            "cloudstack" => ("cloudstack", self.cloudstack()?),
            "openstack" => ("openstack", self.openstack()?),
            "program" => ("program", self.program()?),
            "hosts" => ("hosts", self.hosts()?),
            _ => bail!("“kind” must be ec2, cloudstack, openstack, hosts or program"),
        };
        Ok((ProviderSettings { kind, domain, settles_in }, client))
    }

    fn ec2(mut self) -> anyhow::Result<Client> {
        let region = self.required("region")?;
        let endpoint = self.optional::<String>("endpoint")?;
        let keys = Keys {
            file: self.path("credentials_file")?,
            profile: self.optional("profile")?,
            standard_chain: self.optional("standard_chain")?.unwrap_or(false),
        };
        Ok(Client::Ready(Arc::new(Ec2::new(region, endpoint.as_deref(), keys, Templates::read(self.keys)?)?)))
    }

    fn cloudstack(mut self) -> anyhow::Result<Client> {
        let endpoint = self.required::<String>("endpoint")?;
        let secrets = Secrets(self.path("credentials_file")?);
        Ok(Client::Ready(Arc::new(CloudStack::new(&endpoint, secrets, Templates::read(self.keys)?)?)))
    }

    fn openstack(mut self) -> anyhow::Result<Client> {
        let endpoint = self.required::<String>("endpoint")?;
        let secrets = Secrets(self.path("credentials_file")?);
        let region = self.optional("region")?;
        Ok(Client::Ready(Arc::new(OpenStack::new(&endpoint, region, secrets, Templates::read(self.keys)?)?)))
    }

    fn program(mut self) -> anyhow::Result<Client> {
        let executable = self.path("program")?.context("it needs “program”")?;
        Ok(Client::Ready(Arc::new(Program { executable, templates: Templates::read(self.keys)? })))
    }

    fn hosts(mut self) -> anyhow::Result<Client> {
        let login = self.optional("login")?.unwrap_or(DEFAULT_LOGIN.to_owned());
        ensure!(self.config.ssh.contains_key(&login), "there is no [ssh.{login}]");
        let wipe_script = self.path("wipe")?;
        Ok(Client::NeedsSsh(HostPoolSettings { login, wipe_script, templates: Templates::read(self.keys)? }))
    }

    fn optional<T: DeserializeOwned>(&mut self, key: &str) -> anyhow::Result<Option<T>> {
        self.keys.remove(key).map(serde_json::from_value).transpose().with_context(|| format!("in “{key}”"))
    }

    fn required<T: DeserializeOwned>(&mut self, key: &str) -> anyhow::Result<T> {
        self.optional(key)?.with_context(|| format!("it needs “{key}”"))
    }

    /// Reads an optional path, which is relative to the config file's folder.
    fn path(&mut self, key: &str) -> anyhow::Result<Option<PathBuf>> {
        Ok(self.optional::<PathBuf>(key)?.map(|path| self.config.folder.join(path)))
    }
}
