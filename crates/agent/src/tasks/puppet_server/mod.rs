//! The tasks that the agent fetches from its node's Puppet Server.

mod cache;
mod client;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thenward_model::core::name::NameKind;
use thenward_model::core::text::duration;
use wildmatch::WildMatch;

use self::cache::Cache;
use self::client::{Client, Details, Failure, RemoteFile};
use super::metadata::{Metadata, ModulePath, is_file_name};
use super::{Found, check_size, split_name};
use crate::puppet::PuppetConfig;

/// How long a listed task's metadata is kept without asking again. Each request occupies one of the server's JRubies.
const METADATA_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MAX_TASKS: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PuppetServerTasks {
    /// The values of `--allow-task`.
    pub patterns: Vec<String>,
    pub puppet: PuppetConfig,
    pub dns_server: Option<SocketAddr>,
    pub cache_folder: PathBuf,
}

impl PuppetServerTasks {
    /// Whether a pattern names the task. `MODULE::*` includes the task that has its module's name.
    pub(super) fn allows(&self, name: &str) -> bool {
        let (module, own_name) = split_name(name);
        let full_name = format!("{module}::{own_name}");
        self.patterns
            .iter()
            .map(|pattern| WildMatch::new(pattern))
            .any(|pattern| pattern.matches(name) || pattern.matches(&full_name))
    }

    /// Lists the allowed tasks as the Puppet Server last described them.
    pub(super) fn cached(&self) -> Vec<(String, Metadata)> {
        let cache = self.cache();
        let allowed = cache.task_names().into_iter().filter(|name| self.allows(name));
        allowed.filter_map(|name| cache.details(&name).map(|(details, _)| (name, details.metadata))).collect()
    }

    /// Asks which tasks there are, and for the metadata of those that are new or were last described long ago.
    pub async fn refresh(&self) -> Result<(), String> {
        let cache = self.cache();
        let client = self.client().await.map_err(Failure::into_message)?;
        let mut names: BTreeSet<_> = client.task_names().await.map_err(Failure::into_message)?.into_iter().collect();
        names.retain(|name| NameKind::Task.check(name).is_ok() && self.allows(name));
        for name in names.iter().take(MAX_TASKS) {
            let lifetime = METADATA_LIFETIME.mul_f32(1.0 + fastrand::f32());
            if self.cached_details(name, &client.environment).is_some_and(|(_, age)| age < lifetime) {
                continue;
            }
            match client.details(name).await {
                Ok(details) => cache.put_details(name, &details)?,
                Err(Failure::Refused(why)) => tracing::warn!("The task {name} cannot be used: {why}"),
                Err(Failure::Unavailable(why)) => return Err(why),
            }
        }
        cache.keep_only(&names);
        Ok(())
    }

    /// Finds a task, and fetches those of its files that are not cached.
    pub(super) async fn find(&self, name: &str, max_age: Duration) -> Result<Found, String> {
        let client = self.client().await.map_err(Failure::into_message)?;
        let (details, remark) = self.current_details(&client, name, max_age).await?;
        let choice = details.metadata.choose(name, true)?;
        // Without `implementations`, the server lists the task's one program first.
        let is_entry =
            |file: &&RemoteFile| is_file_name(&file.filename) && choice.file.is_none_or(|named| named == file.filename);
        let program =
            details.files.iter().find(is_entry).ok_or(format!("The Puppet Server has no program for {name}"))?;
        let entry = Path::new(split_name(name).0).join("tasks").join(&program.filename);
        let mut wanted = BTreeMap::from([(entry.clone(), program)]);
        for file in details.files.iter().filter(|file| choice.files.iter().any(|named| named.covers(&file.filename))) {
            wanted.insert(ModulePath::parse(&file.filename)?.text.into(), file);
        }
        check_size(wanted.values().map(|file| file.size_bytes))?;

        let cache = self.cache();
        let mut files = BTreeMap::new();
        for (installed, file) in wanted {
            let path = match cache.file(&file.sha256) {
                Some(path) => path,
                None => cache.put_file(file, &client.content(file).await.map_err(Failure::into_message)?)?,
            };
            files.insert(installed, path);
        }
        Ok(Found {
            task: details.metadata.describe(name),
            input_method: choice.input_method,
            entry,
            files,
            needs_install_dir: !choice.files.is_empty(),
            is_fetched: true,
            remark,
        })
    }

    /// Gives a task's details. If no server answers, they are the cached ones, with a line that says so.
    async fn current_details(
        &self,
        client: &Client,
        name: &str,
        max_age: Duration,
    ) -> Result<(Details, Option<String>), String> {
        let cached = match self.cached_details(name, &client.environment) {
            Some((details, age)) if age < max_age => return Ok((details, None)),
            cached => cached,
        };
        match (client.details(name).await, cached) {
            (Ok(details), _) => self.cache().put_details(name, &details).map(|()| (details, None)),
            (Err(Failure::Unavailable(why)), Some((details, age))) => {
                let age = duration(Duration::from_secs(age.as_secs().next_multiple_of(3600)));
                Ok((details, Some(format!("[{why}. Using a cached copy of the task, fetched within the last {age}.]"))))
            }
            (Err(Failure::Unavailable(why)), None) => Err(format!("The task {name} cannot be fetched. {why}")),
            (Err(Failure::Refused(why)), _) => {
                self.cache().remove_details(name);
                Err(format!("The task {name} cannot be fetched. {why}"))
            }
        }
    }

    fn cached_details(&self, name: &str, environment: &str) -> Option<(Details, Duration)> {
        self.cache().details(name).filter(|(details, _)| details.environment == environment)
    }

    async fn client(&self) -> Result<Client, Failure> {
        Client::new(&self.puppet, self.dns_server).await
    }

    fn cache(&self) -> Cache<'_> {
        Cache(&self.cache_folder)
    }
}
