//! The handle on a database, and how the writer lock is taken.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{SubsecRound, Utc};
use futures_util::future::BoxFuture;
use sqlx::postgres::PgConnectOptions;
use thenward_model::core::audit::Author;
use thenward_model::core::event::EventKind;
use thenward_model::core::server::ServerId;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::database::clock::{self, Clock};
use crate::database::db::{Connection, Pool, until_disconnected};
use crate::database::interrupt::Interrupt;
use crate::database::lock_holder::LockHolder;
use crate::database::value::Row;
use crate::executions::secrets::SensitiveMemory;
use crate::{Db, Error, Result, Write};

tokio::task_local! {
    /// The server that must be on duty for the current task to take the writer lock.
    static DUTY: ServerId;
}

/// Runs `work` so that each of its writes first checks that `server` is still on duty.
///
/// A server that was frozen, and has been replaced meanwhile, therefore cannot undo its successor's work.
pub async fn while_on_duty<T>(server: ServerId, work: impl Future<Output = T>) -> T {
    DUTY.scope(server, work).await
}

/// The handle on a database. Its clones share their connections.
#[derive(Clone)]
pub struct Store {
    clock: Clock,
    lock_holder: LockHolder,
    sensitive_memory: SensitiveMemory,
    /// The current pools. They are in a channel only so that [`Self::reconnect`] can replace them for every clone.
    pools: watch::Sender<Pools>,
    /// How to connect to PostgreSQL. It is `None` on SQLite.
    pub(crate) postgres: Option<Arc<PgConnectOptions>>,
    /// The `application_name` that identifies this process's connections to PostgreSQL. It is empty on SQLite.
    pub(crate) application_name: Arc<str>,
    /// The id of the newest event that this process knows to be committed.
    last_event: watch::Sender<i64>,
    /// The highest revision that this process knows to be committed.
    revision: Arc<AtomicI64>,
    /// How many events of each kind this process has committed.
    pub(crate) event_counts: watch::Sender<BTreeMap<EventKind, u64>>,
    /// Whom the audit log names for changes that are made through this handle.
    pub(crate) author: Option<Arc<Author>>,
}

/// A store's connections.
#[derive(Clone)]
pub(crate) struct Pools {
    pub readers: Pool,
    /// The connections for long work, in the order of [`crate::Readers`].
    pub long_readers: Arc<[Pool]>,
    /// A pool of one connection, so that this process's writers queue here and not in the database.
    pub writer: Pool,
    /// Cancelling this fails every query on these pools, whether it is running or yet to come.
    pub disconnected: CancellationToken,
}

impl Pools {
    /// The connections that the work on this thread reads through.
    pub fn readers_for_thread(&self) -> &Pool {
        Interrupt::current().map_or(&self.readers, |interrupt| &self.long_readers[interrupt.readers as usize])
    }
}

impl Store {
    pub(crate) fn new(pools: Pools, postgres: Option<PgConnectOptions>) -> Self {
        Self {
            clock: Clock::system(),
            lock_holder: LockHolder::default(),
            sensitive_memory: SensitiveMemory::default(),
            pools: watch::Sender::new(pools),
            application_name: postgres
                .as_ref()
                .and_then(PgConnectOptions::get_application_name)
                .unwrap_or_default()
                .into(),
            postgres: postgres.map(Arc::new),
            last_event: watch::Sender::new(0),
            revision: Arc::default(),
            event_counts: watch::Sender::default(),
            author: None,
        }
    }

    /// Replaces the system's clock with another.
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Whether several servers can use this database, which is so only on PostgreSQL.
    pub fn can_be_shared(&self) -> bool {
        self.postgres.is_some()
    }

    /// A handle on the same database whose changes go into the audit log as the work of `author`.
    pub fn acting_for(&self, author: Option<Author>) -> Self {
        Self { author: author.map(Arc::new), ..self.clone() }
    }

    /// How many events of each kind this process has committed.
    pub fn events_committed(&self) -> BTreeMap<EventKind, u64> {
        self.event_counts.borrow().clone()
    }

    /// Reads what has been committed. A task that holds the writer lock must read through its [`Write`] instead.
    pub fn read(&self) -> Db {
        let pools = self.pools.borrow();
        self.db(Connection::Pool(pools.readers_for_thread().clone()), pools.disconnected.clone())
    }

    /// Like [`Self::read`], but it never waits behind long work. It is for code that holds a lock which others need.
    pub fn read_promptly(&self) -> Db {
        let Pools { readers, disconnected, .. } = &*self.pools.borrow();
        self.db(Connection::Pool(readers.clone()), disconnected.clone())
    }

    pub(crate) fn db(&self, connection: Connection, disconnected: CancellationToken) -> Db {
        Db {
            connection,
            disconnected,
            clock: self.clock.clone(),
            lock_holder: self.lock_holder.clone(),
            sensitive_memory: self.sensitive_memory.clone(),
        }
    }

    /// Begins a transaction and takes the writer lock, by updating the one row of the table `writer`.
    pub fn write(&self) -> BoxFuture<'_, Result<Write>> {
        Box::pin(self.take_writer_lock())
    }

    async fn take_writer_lock(&self) -> Result<Write> {
        self.lock_holder.assert_not_current_task();
        let Pools { writer, disconnected, .. } = self.pools();
        let (connection, time) = match &writer {
            Pool::Sqlite(pool) => (Connection::Sqlite(pool.begin_writing().await?), "NULL"),
            Pool::Postgres(pool) => {
                (Connection::Postgres(until_disconnected(&disconnected, pool.begin()).await?), clock::POSTGRES)
            }
        };
        let mut db = self.db(connection, disconnected);
        let asked_at = Utc::now();
        let lock = format!(
            "UPDATE writer SET revision = revision + 1 RETURNING revision, last_event, defined, {time} AS clock"
        );
        let read = |row: &Row| {
            Ok((row.get("revision")?, row.get("last_event")?, row.get("defined")?, row.get::<Option<_>>("clock")?))
        };
        let (revision, last_event, definitions_revision, reading) = db.one(lock, params![], read).await?;
        let now = match reading {
            Some(reading) => self.clock.synchronize(asked_at, reading),
            None => self.clock.now(),
        };
        // Times are stored to the millisecond.
        let now = now.trunc_subsecs(3);
        if let Ok(server) = DUTY.try_get()
            && !db
                .value::<bool>(
                    "SELECT count(*) AS value FROM servers WHERE id = $1 AND is_on_duty = 1",
                    params![server],
                )
                .await?
        {
            return Err(Error::OffDuty);
        }
        Ok(Write {
            db,
            store: self.clone(),
            now,
            revision,
            last_event,
            definitions_revision,
            appended: Vec::new(),
            messages: Vec::new(),
            _holding: self.lock_holder.mark_current_task(),
        })
    }

    /// Watches the id of the newest committed event.
    ///
    /// On SQLite, events that other processes commit are not announced, so a watcher must also poll.
    pub fn watch_events(&self) -> watch::Receiver<i64> {
        self.last_event.subscribe()
    }

    /// Records that a revision has been committed, and returns the highest one so far.
    pub(crate) fn note_revision(&self, revision: i64) -> i64 {
        self.revision.fetch_max(revision, Relaxed).max(revision)
    }

    /// Records that the events up to `id` have been committed, and wakes the watchers if that is new.
    pub fn note_event(&self, id: i64) {
        self.last_event.send_if_modified(|last| {
            let is_newer = id > *last;
            if is_newer {
                *last = id;
            }
            is_newer
        });
    }

    /// Fails every running and future query until [`Self::reconnect`]. A query on a dead network would otherwise hang.
    pub fn disconnect_database(&self) {
        self.pools.borrow().disconnected.cancel();
    }

    /// Replaces the connections to PostgreSQL after [`Self::disconnect_database`]. Otherwise it does nothing.
    pub fn reconnect(&self) {
        if let Some(options) = &self.postgres
            && self.pools.borrow().disconnected.is_cancelled()
        {
            self.pools.send_replace(crate::database::open::postgres_pools(options));
        }
    }

    /// Closes every connection, after waiting for those that are in use.
    pub async fn close(&self) {
        let Pools { readers, long_readers, writer, disconnected } = self.pools();
        for pool in long_readers.iter().chain([&readers, &writer]) {
            match pool {
                Pool::Sqlite(pool) => pool.close().await,
                Pool::Postgres(pool) => disconnected.run_until_cancelled(pool.close()).await.unwrap_or_default(),
            }
        }
    }

    pub(crate) fn pools(&self) -> Pools {
        self.pools.borrow().clone()
    }
}
