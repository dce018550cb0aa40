//! Thenward's use cases. Pages, REST and the command line are three faces of these.
//!
//! Each method that acts for someone takes an [`Actor`] and authorizes first, since server
//! functions bypass middleware. Each change commits together with its event. This crate knows no HTTP.

mod accounts;
mod actor;
mod agents;
mod audit;
mod automation;
mod backups;
mod built_in;
mod certificates;
mod csv;
mod departures;
mod destinations;
mod error;
mod events;
mod executions;
mod following;
mod groups;
mod health;
mod hosts;
mod ingest;
mod limits;
mod machines;
pub mod metrics;
mod nodes;
mod overview;
mod peers;
mod puppetdb;
mod retention;
mod roles;
mod search;
mod servers;
mod sources;
mod throttle;
mod timeline;
mod workflows;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use chrono::TimeDelta;
use thenward_model::ca::expiry::RemoteStatus;
use thenward_model::fleet::node::SILENT_AFTER;
use thenward_model::fleet::source::{Following, QueueStatus};
use thenward_model::machines::machine::ProviderStatus;
use thenward_pki::Key;
use thenward_store::Store;

pub use self::accounts::{Ticket, Vouched, check_rights, secret};
pub use self::actor::Actor;
pub use self::agents::{AgentSession, Conductor};
pub use self::automation::AutomationSettings;
pub use self::backups::Restored;
pub use self::certificates::{CaImport, CaSettings, Imported, RemoteCa, Sender, SiteFiles, recorded_key};
pub use self::destinations::{Courier, Letter, Receipt};
pub use self::error::{Error, Result};
pub use self::following::Upstream;
pub use self::ingest::ChefSender;
pub use self::machines::{Bootstrap, ProviderSettings};
pub use self::puppetdb::Parent;
pub use self::roles::RoleEdit;
pub use self::servers::{DnsSettings, NameService, dismiss_all};
pub use self::workflows::diff;

#[derive(Clone)]
pub struct Services {
    store: Store,
    ca: Arc<certificates::OwnCa>,
    settings: Arc<Settings>,
    index: Arc<nodes::Index>,
    exports: Arc<puppetdb::ExportCache>,
    links: Arc<agents::Links>,
    throttles: Arc<throttle::Throttles>,
    intake: Arc<ingest::Intake>,
    rulebooks: Arc<roles::Cache>,
    site_ca: Arc<certificates::SiteCa>,
    membership: Arc<servers::Membership>,
    pulse: Arc<servers::Pulse>,
    listeners: Arc<automation::Cache>,
    /// Rung when there may be something new to deliver.
    outbox: Arc<tokio::sync::Notify>,
    vitals: Arc<health::Vitals>,
    sightings: Arc<Mutex<Sightings>>,
    counters: Arc<metrics::Counters>,
}

/// What the server on duty has last seen of things outside it. The maps are by name.
#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
struct Sightings {
    host_errors: HashMap<String, String>,
    #[serde(skip)]
    host_refusals: HashMap<String, String>,
    providers: HashMap<String, ProviderStatus>,
    groups: HashMap<String, String>,
    queues: BTreeMap<String, QueueStatus>,
    following: Following,
    remote_ca: RemoteStatus,
}

pub struct Settings {
    /// Where people reach the pages.
    pub url: String,
    /// The most Puppet runs that workflows may have under way at once.
    pub cap: Option<u32>,
    /// The names in their certificates.
    pub compilers: Vec<String>,
    pub readers: Vec<String>,
    pub retention: TimeDelta,
    /// For executions too.
    pub event_retention: TimeDelta,
    /// None keeps the audit log for ever.
    pub audit_retention: Option<TimeDelta>,
    pub silent_after: TimeDelta,
    pub upstream: Option<Box<dyn Upstream>>,
    pub ca: CaSettings,
    pub automation: AutomationSettings,
    pub courier: Option<Box<dyn Courier>>,
    /// The names of the ways to sign in by SSH.
    pub logins: Vec<String>,
    pub providers: BTreeMap<String, ProviderSettings>,
    pub bootstrap: Bootstrap,
    pub dns: Option<DnsSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: "http://127.0.0.1:8150".into(),
            audit_retention: None,
            cap: None,
            compilers: Vec::new(),
            readers: Vec::new(),
            retention: TimeDelta::days(14),
            event_retention: TimeDelta::days(90),
            silent_after: SILENT_AFTER,
            upstream: None,
            ca: CaSettings::default(),
            automation: AutomationSettings::default(),
            courier: None,
            logins: Vec::new(),
            providers: BTreeMap::new(),
            bootstrap: Bootstrap::default(),
            dns: None,
        }
    }
}

impl Services {
    /// `key` and `chain` are the CA's. A database that has been used knows the chain, and takes no other key.
    pub async fn open(store: Store, key: Arc<Key>, chain: &str) -> Result<Self> {
        Ok(Self {
            ca: certificates::OwnCa::open(&store, key, chain).await?.into(),
            store,
            index: Arc::default(),
            exports: Arc::default(),
            links: Arc::default(),
            throttles: Arc::default(),
            settings: Arc::default(),
            intake: Arc::default(),
            rulebooks: Arc::default(),
            site_ca: Arc::default(),
            membership: Arc::default(),
            pulse: Arc::default(),
            listeners: Arc::default(),
            outbox: Arc::default(),

            vitals: Arc::default(),
            sightings: Arc::default(),
            counters: Arc::default(),
        })
    }

    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings: Arc::new(settings), ..self }
    }

    /// Fails if the database does not answer, or this server is being drained.
    pub async fn check_health(&self) -> Result<()> {
        if self.membership.is_draining() {
            return Err(Error::Draining);
        }
        Ok(self.store.read().event_last_id().await.map(drop)?)
    }
}

/// The number in a page's cursor, and the page's size.
fn numbered_page(paging: &thenward_model::core::list::Paging) -> Result<(Option<i64>, u32)> {
    let cursor = paging.cursor.as_deref().filter(|cursor| !cursor.is_empty());
    Ok((cursor.map(str::parse).transpose().map_err(|_| Error::bad_cursor())?, paging.size()))
}

/// The position in a page's cursor, and the page's size.
fn sliced_page(paging: &thenward_model::core::list::Paging) -> Result<(usize, u32)> {
    let (start, size) = numbered_page(paging)?;
    Ok((start.unwrap_or(0).try_into().map_err(|_| Error::bad_cursor())?, size))
}

/// What these mutexes guard is whole between any two statements, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
