//! The handle on a database, and taking the writer lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{SubsecRound, Utc};
use sqlx::postgres::PgConnectOptions;
use thenward_model::core::audit::Author;
use thenward_model::core::event::EventKind;
use thenward_model::core::server::ServerId;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::database::clock::{self, Clock};
use crate::database::db::{Link, Pool, unless};
use crate::database::lock_holder::LockHolder;
use crate::database::value::Row;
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

#[derive(Clone)]
pub struct Store {
    clock: Clock,
    lock_holder: LockHolder,
    pools: watch::Sender<Pools>,
    pub(crate) postgres: Option<Arc<PgConnectOptions>>,
    /// This process's `application_name`.
    pub(crate) session: Arc<str>,
    last_event: watch::Sender<i64>,
    revision: Arc<AtomicI64>,
    /// The events that this process has committed, by type.
    pub(crate) tally: watch::Sender<BTreeMap<EventKind, u64>>,
    pub(crate) author: Option<Arc<Author>>,
    /// The server that must be on duty for a write to begin.
    duty: Option<ServerId>,
}

#[derive(Clone)]
pub(crate) struct Pools {
    pub readers: Pool,
    /// One connection, so that this server's writers queue here and not in the database.
    pub writer: Pool,
    /// Fails whatever is waiting for these, or would.
    pub cut: CancellationToken,
}

impl Store {
    pub(crate) fn new(pools: Pools, postgres: Option<PgConnectOptions>) -> Self {
        Self {
            clock: Clock::system(),
            lock_holder: LockHolder::default(),
            pools: watch::Sender::new(pools),
            session: postgres.as_ref().and_then(PgConnectOptions::get_application_name).unwrap_or_default().into(),
            postgres: postgres.map(Arc::new),
            last_event: watch::Sender::new(0),
            revision: Arc::default(),
            tally: watch::Sender::default(),
            author: None,
            duty: None,
        }
    }

    /// The same store, going by another clock than the system's.
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Whether several servers can use it.
    pub fn can_be_shared(&self) -> bool {
        self.postgres.is_some()
    }

    /// The same store, whose changes go into the audit log as the work of `author`.
    pub fn acting_for(&self, author: Option<Author>) -> Self {
        Self { author: author.map(Arc::new), ..self.clone() }
    }

    /// The same store, which writes only while `server` is on duty. One that was frozen cannot undo its successor's work.
    pub fn on_duty(&self, server: ServerId) -> Self {
        Self { duty: Some(server), ..self.clone() }
    }

    pub fn whoever_is_on_duty(&self) -> Self {
        Self { duty: None, ..self.clone() }
    }

    /// The events that this process has committed, by type.
    pub fn events_committed(&self) -> BTreeMap<EventKind, u64> {
        self.tally.borrow().clone()
    }

    pub fn read(&self) -> Db {
        let Pools { readers, cut, .. } = &*self.pools.borrow();
        self.db(Link::Pool(readers.clone()), cut.clone())
    }

    pub(crate) fn db(&self, link: Link, cut: CancellationToken) -> Db {
        Db { link, cut, clock: self.clock.clone(), lock_holder: self.lock_holder.clone() }
    }

    pub async fn write(&self) -> Result<Write> {
        self.lock_holder.assert_not_current_task();
        let Pools { writer, cut, .. } = self.pools();
        let (link, time) = match &writer {
            Pool::Sqlite(pool) => (Link::Sqlite(pool.begin_writing().await?), "NULL"),
            Pool::Postgres(pool) => (Link::Postgres(unless(&cut, pool.begin()).await?), clock::POSTGRES),
        };
        let mut db = self.db(link, cut);
        let asked_at = Utc::now();
        let lock = format!(
            "UPDATE writer SET revision = revision + 1 RETURNING revision, last_event, defined, {time} AS clock"
        );
        let read = |row: &Row| {
            Ok((row.get("revision")?, row.get("last_event")?, row.get("defined")?, row.get::<Option<_>>("clock")?))
        };
        let (revision, last_event, definitions_revision, reading) = db.one(lock, params![], read).await?;
        let now = reading
            .map_or_else(|| self.clock.now(), |reading| self.clock.synchronize(asked_at, reading))
            .trunc_subsecs(3);
        if let Some(server) = self.duty.or(DUTY.try_get().ok())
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

    /// Changes when an event is committed. On SQLite other processes' are not announced, so also look now and then.
    pub fn watch_events(&self) -> watch::Receiver<i64> {
        self.last_event.subscribe()
    }

    /// Notes a revision that has been committed, and gives the highest so far.
    pub(crate) fn note_revision(&self, revision: i64) -> i64 {
        self.revision.fetch_max(revision, Relaxed).max(revision)
    }

    pub fn note_event(&self, id: i64) {
        self.last_event.send_if_modified(|last| std::mem::replace(last, id.max(*last)) < id);
    }

    /// Fails every query, under way or to come, until [`Self::reconnect`]. One on a dead network would otherwise hang.
    pub fn cut_off(&self) {
        self.pools.borrow().cut.cancel();
    }

    pub fn reconnect(&self) {
        if let Some(options) = self.postgres.as_ref().filter(|_| self.pools.borrow().cut.is_cancelled()) {
            self.pools.send_replace(crate::database::open::postgres_pools(options));
        }
    }

    pub async fn close(&self) {
        let Pools { readers, writer, cut } = self.pools();
        for pool in [readers, writer] {
            match pool {
                Pool::Sqlite(pool) => pool.close().await,
                Pool::Postgres(pool) => cut.run_until_cancelled(pool.close()).await.unwrap_or_default(),
            }
        }
    }

    pub(crate) fn pools(&self) -> Pools {
        self.pools.borrow().clone()
    }
}
