//! Imports from an existing PuppetDB and keeps up with it. Nothing but queries is ever sent to that PuppetDB.

mod comparison;
mod cut_over;
mod import;
mod task;

use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use serde_json::Value;
use thenward_core::{Core, Error, Result, lock};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::fleet::source::Following;

pub(crate) use self::cut_over::CutOver;
pub(crate) use self::import::Importer;
pub(crate) use self::task::ImportTask;

const STATUS_SETTING: &str = "following";

/// A client for the PuppetDB that is followed.
#[async_trait::async_trait]
pub trait Upstream: Send + Sync {
    /// The PuppetDB's address, with no password in it.
    fn url(&self) -> String;

    /// Gives the rows for a query whose `ast` starts with `from`. The error is for people to read.
    async fn query(&self, ast: Value) -> Result<Vec<Value>, String>;
}

/// The PuppetDB that this server follows, if there is one, and how far the import from it has got.
pub(crate) struct FollowedPuppetDb {
    core: Arc<Core>,
    upstream: Option<Box<dyn Upstream>>,
    /// The server on duty updates the status, and shares it with the others.
    status: Arc<Mutex<Following>>,
}

impl FollowedPuppetDb {
    pub fn new(core: Arc<Core>, upstream: Option<Box<dyn Upstream>>) -> Arc<Self> {
        let status = core.cluster().shared_status("following");
        Arc::new(Self { core, upstream, status })
    }

    pub fn is_configured(&self) -> bool {
        self.upstream.is_some()
    }

    pub fn url(&self) -> Option<String> {
        self.upstream.as_ref().map(|upstream| upstream.url())
    }

    pub fn status(&self) -> Following {
        lock(&self.status).clone()
    }

    /// Reads how far the import had got when it last ran. What was stored for another address is ignored.
    pub async fn load_status(&self) -> Result<()> {
        let Some(url) = self.url() else { return Ok(()) };
        let stored: Option<Following> = self.core.read().setting(STATUS_SETTING).await?;
        *lock(&self.status) = match stored {
            Some(stored) if stored.url == url => stored,
            _ => Following { url, ..Following::default() },
        };
        Ok(())
    }

    /// The time up to which we would have heard of any run. Nodes must not count as silent because PuppetDB is down.
    pub fn informed_until(&self) -> DateTime<Utc> {
        let status = lock(&self.status);
        match status.synced_at {
            Some(synced_at) => synced_at,
            None if status.error.is_some() => DateTime::UNIX_EPOCH,
            None => self.core.now(),
        }
    }

    async fn query(&self, ast: Value) -> Result<Vec<Value>> {
        let Some(upstream) = &self.upstream else {
            let message = "This server follows no PuppetDB. Name one under [puppetdb] in its config file";
            return Err(Error::Conflict(message.into()));
        };
        upstream.query(ast).await.map_err(Error::Upstream)
    }

    /// Changes the status in memory, where pages show a round's progress.
    fn update_status(&self, change: impl FnOnce(&mut Following)) {
        change(&mut lock(&self.status));
    }

    /// Stores how a round of importing ended, with an event when the PuppetDB is lost or regained.
    async fn record_round(&self, began_at: DateTime<Utc>, error: Option<String>) -> Result<()> {
        let was_failing = {
            let mut status = lock(&self.status);
            if error.is_none() {
                status.synced_at = Some(began_at);
            }
            std::mem::replace(&mut status.error, error.clone()).is_some()
        };
        let event = match error {
            Some(error) if !was_failing => {
                Some(NewEvent::new(EventKind::SourceLost, format!("PuppetDB cannot be followed. {error}")))
            }
            None if was_failing => Some(NewEvent::new(EventKind::SourceRegained, "PuppetDB is being followed again")),
            _ => None,
        };
        let mut write = self.core.write().await?;
        write.setting_put(STATUS_SETTING, &self.status()).await?;
        write.events_append(None, event).await?;
        Ok(write.commit().await?)
    }
}
