//! Thenward's use cases. Pages, REST and the command line are three faces of these.
//!
//! Each method that acts for someone takes an [`Actor`] and authorizes first, since server
//! functions bypass middleware. Each change commits together with its event. This crate knows no HTTP.

mod accounts;
mod actor;
mod agents;
mod certificates;
mod csv;
mod error;
mod events;
mod executions;
mod following;
mod ingest;
mod nodes;
mod overview;
mod peers;
mod puppetdb;
mod retention;
mod roles;
mod sources;
mod throttle;
mod timeline;
mod workflows;

use std::sync::Arc;

use chrono::TimeDelta;
use thenward_model::node::SILENT_AFTER;
use thenward_pki::Authority;
use thenward_store::Store;

pub use self::accounts::secret;
pub use self::actor::Actor;
pub use self::agents::{AgentSession, Conductor};
pub use self::error::{Error, Result};
pub use self::following::Upstream;
pub use self::ingest::ChefSender;
pub use self::puppetdb::Parent;
pub use self::roles::RoleEdit;
pub use self::workflows::CONVERGE;

#[derive(Clone)]
pub struct Services {
    store: Store,
    authority: Arc<Authority>,
    settings: Arc<Settings>,
    index: Arc<nodes::Index>,
    links: Arc<agents::Links>,
    throttles: Arc<throttle::Throttles>,
    intake: Arc<ingest::Intake>,
    rulebooks: Arc<roles::Cache>,
    site_revocations: Arc<peers::SiteRevocations>,
    follower: Arc<following::Follower>,
}

pub struct Settings {
    /// The most Puppet runs that workflows may have under way at once.
    pub cap: Option<u32>,
    /// The names in their certificates.
    pub compilers: Vec<String>,
    pub readers: Vec<String>,
    pub retention: TimeDelta,
    pub silent_after: TimeDelta,
    pub upstream: Option<Box<dyn Upstream>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cap: None,
            compilers: Vec::new(),
            readers: Vec::new(),
            retention: TimeDelta::days(14),
            silent_after: SILENT_AFTER,
            upstream: None,
        }
    }
}

impl Services {
    pub fn new(store: Store, authority: Authority) -> Self {
        Self {
            store,
            authority: Arc::new(authority),
            index: Arc::default(),
            links: Arc::default(),
            throttles: Arc::default(),
            settings: Arc::default(),
            intake: Arc::default(),
            rulebooks: Arc::default(),
            site_revocations: Arc::default(),
            follower: Arc::default(),
        }
    }

    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings: Arc::new(settings), ..self }
    }

    /// Fails if the database does not answer.
    pub async fn check_health(&self) -> Result<()> {
        Ok(self.store.read().event_last_id().await.map(drop)?)
    }
}

/// The number in a page's cursor, and the page's size.
fn numbered_page(paging: &thenward_model::list::Paging) -> Result<(Option<i64>, u32)> {
    let cursor = paging.cursor.as_deref().filter(|cursor| !cursor.is_empty());
    Ok((cursor.map(str::parse).transpose().map_err(|_| Error::bad_cursor())?, paging.size()))
}

/// The position in a page's cursor, and the page's size.
fn sliced_page(paging: &thenward_model::list::Paging) -> Result<(usize, u32)> {
    let (start, size) = numbered_page(paging)?;
    Ok((start.unwrap_or(0).try_into().map_err(|_| Error::bad_cursor())?, size))
}

/// What these mutexes guard is whole between any two statements, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
