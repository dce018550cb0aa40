//! Reads `[providers.NAME]`.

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
use thenward_services::ProviderSettings;

use self::hosts::Hosts;
use crate::config::{Config, Length};
use crate::ssh::Dialler;

/// Beside a new machine's own name, which has up to 47 characters.
const MAX_DOMAIN_BYTES: usize = 200;

pub type Providers = Vec<(String, Arc<dyn Provider>)>;

/// What is left of one, as its keys are taken.
struct Table<'a> {
    keys: JsonObject,
    config: &'a Config,
}

pub fn open(config: &Config, dialler: &Dialler) -> anyhow::Result<(BTreeMap<String, ProviderSettings>, Providers)> {
    let open = |(name, keys): (&String, &JsonObject)| {
        NameKind::Provider.check(name)?;
        let opened = Table { keys: keys.clone(), config }.open(dialler);
        let (settings, provider) = opened.map_err(|why| anyhow!("Under [providers.{name}]: {why:#}"))?;
        Ok(((name.clone(), settings), (name.clone(), provider)))
    };
    config.providers.iter().map(open).collect()
}

impl Table<'_> {
    fn open(mut self, dialler: &Dialler) -> anyhow::Result<(ProviderSettings, Arc<dyn Provider>)> {
        let domain = self.find::<String>("domain")?.map(|domain| domain.trim_matches('.').to_ascii_lowercase());
        let is_domain = |domain: &String| domain.len() <= MAX_DOMAIN_BYTES && NameKind::Node.check(domain).is_ok();
        ensure!(domain.iter().all(is_domain), "“domain” must be a name such as example.com");
        let settles_in = self.find::<Length>("settles_in")?.map_or(Duration::from_secs(120), |length| length.0);
        let (kind, provider): (_, Arc<dyn Provider>) = match self.need::<String>("kind")?.to_ascii_lowercase().as_str()
        {
            "ec2" => {
                let region = self.need("region")?;
                let endpoint = self.find::<String>("endpoint")?;
                let keys = Keys { file: self.path("credentials_file")?, profile: self.find("profile")? };
                ("ec2", Arc::new(Ec2::new(region, endpoint.as_deref(), keys, Templates::read(self.keys)?)?))
            }
            "cloudstack" => {
                let endpoint = self.need::<String>("endpoint")?;
                let secrets = Secrets(self.path("credentials_file")?);
                ("cloudstack", Arc::new(CloudStack::new(&endpoint, secrets, Templates::read(self.keys)?)?))
            }
            "openstack" => {
                let endpoint = self.need::<String>("endpoint")?;
                let secrets = Secrets(self.path("credentials_file")?);
                (
                    "openstack",
                    Arc::new(OpenStack::new(&endpoint, self.find("region")?, secrets, Templates::read(self.keys)?)?),
                )
            }
            "program" => {
                let executable = self.path("program")?.context("it needs “program”")?;
                ("program", Arc::new(Program { executable, templates: Templates::read(self.keys)? }))
            }
            "hosts" => {
                let login = self.find("login")?.unwrap_or(DEFAULT_LOGIN.to_owned());
                ensure!(self.config.ssh.contains_key(&login), "there is no [ssh.{login}]");
                ("hosts", Arc::new(Hosts::new(dialler.clone(), login, self.path("wipe")?, Templates::read(self.keys)?)))
            }
            _ => bail!("“kind” must be ec2, cloudstack, openstack, hosts or program"),
        };
        Ok((ProviderSettings { kind, domain, settles_in }, provider))
    }

    fn find<T: DeserializeOwned>(&mut self, key: &str) -> anyhow::Result<Option<T>> {
        self.keys.remove(key).map(serde_json::from_value).transpose().with_context(|| format!("in “{key}”"))
    }

    fn need<T: DeserializeOwned>(&mut self, key: &str) -> anyhow::Result<T> {
        self.find(key)?.with_context(|| format!("it needs “{key}”"))
    }

    fn path(&mut self, key: &str) -> anyhow::Result<Option<PathBuf>> {
        Ok(self.find::<PathBuf>(key)?.map(|path| self.config.folder.join(path)))
    }
}
