//! What every area uses: the store and its clock, sealing, the task runner, and this server's place among the others.
//!
//! This crate knows no other area and no HTTP.

mod actor;
pub mod csv;
mod error;
pub mod events;
mod hidden;
pub mod owners;
pub mod paging;
pub mod pool;
mod precondition;
mod rate_limit;
mod refusals;
pub mod secret;
pub mod servers;
pub mod tasks;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_pki::Sealer;
use thenward_store::{Db, Store, Write};

pub use self::actor::Actor;
pub use self::error::{Error, Result};
pub use self::hidden::refuse_placeholders;
use self::pool::Pool;
pub use self::precondition::{Precondition, Versions, version_of};
pub use self::rate_limit::RateLimit;
use self::refusals::Refusals;
pub use self::refusals::{RefusalTask, network_of};
use self::servers::{Cluster, ServerNames};
use self::tasks::TaskHealth;

/// The resources that all areas share.
pub struct Core {
    store: Store,
    sealer: Sealer,
    cluster: Cluster,
    task_health: TaskHealth,
    names: ServerNames,
    refusals: Refusals,
    secret_names: SecretNames,
    pool: Pool,
}

impl Core {
    /// `sealer` encrypts the secrets that are stored. Its key comes from the CA.
    pub fn new(store: Store, sealer: Sealer, names: ServerNames, secret_names: SecretNames) -> Arc<Self> {
        let task_health = TaskHealth::default();
        let refusals = Refusals::default();
        let pool = Pool::default();
        Arc::new(Self { store, sealer, cluster: Cluster::default(), task_health, names, refusals, secret_names, pool })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Reads what has been committed. Code that holds the writer lock must read through its [`Write`] instead.
    pub fn read(&self) -> Db {
        self.store.read()
    }

    /// Takes the writer lock, for a change that no person asked for.
    pub async fn write(&self) -> Result<Write> {
        Ok(self.store.write().await?)
    }

    /// Takes the writer lock, for a change that the audit log records as the actor's.
    pub async fn write_for(&self, actor: &Actor) -> Result<Write> {
        Ok(self.store.acting_for(actor.author()).write().await?)
    }

    /// The time by the store's clock, on which all servers agree.
    pub fn now(&self) -> DateTime<Utc> {
        self.store.clock().now()
    }

    /// A monotonic reading of the store's clock, for intervals that are kept in memory.
    pub fn instant(&self) -> Instant {
        self.store.clock().instant()
    }

    /// The threads for reads whose work grows with the fleet or its history.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn task_health(&self) -> &TaskHealth {
        &self.task_health
    }

    /// The names that the config file gives to servers.
    pub fn names(&self) -> &ServerNames {
        &self.names
    }

    /// Whether the name belongs to a compiler, a reader or any Thenward server. Such a name needs an admin's decision.
    pub fn is_server_name(&self, name: &str) -> bool {
        self.names.contains(name) || self.cluster.knows_name(name)
    }

    /// Encrypts a secret, so that it can be stored.
    pub fn seal(&self, secret: Vec<u8>) -> Result<Vec<u8>> {
        self.sealer.seal(secret).ok_or_else(|| Error::internal("A secret cannot be encrypted"))
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        self.sealer.open(sealed).ok_or_else(|| Error::internal("A stored secret cannot be decrypted"))
    }

    pub fn seal_json(&self, secret: &impl Serialize) -> Result<Vec<u8>> {
        self.seal(serde_json::to_vec(secret).map_err(Error::internal)?)
    }

    pub fn unseal_json<T: DeserializeOwned>(&self, sealed: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.unseal(sealed)?).map_err(Error::internal)
    }
}

/// Locks a mutex even if it is poisoned. What the areas keep in one is consistent between any two statements.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs slow work on another thread, so that it does not hold up job results. A thread of the pool runs it itself.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if pool::is_in_pool() {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}
