//! Reads on a thread that is set aside for long work. They use connections of their own, and can be interrupted.

use std::cell::RefCell;
use std::time::Instant;

use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{ConnectOptions, Connection, PgPool, Postgres};
use tokio_util::sync::CancellationToken;

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// A set of connections for long work. None of them is used by commands, jobs or the health check.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Readers {
    Compiles,
    Pages,
    Slow,
    Exports,
}

/// When the statements of one piece of long work must stop, and which connections they use.
#[derive(Clone)]
pub struct Interrupt {
    pub cancelled: CancellationToken,
    pub deadline: Instant,
    pub readers: Readers,
}

impl Interrupt {
    /// Runs `work`, and applies this to each read that it makes on this thread. `work` must not unwind.
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(self));
        let outcome = work();
        CURRENT.set(None);
        outcome
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.cancelled.is_cancelled() || Instant::now() >= self.deadline
    }

    /// Runs a query on PostgreSQL, in a task that outlives the caller so that it can cancel the statement.
    pub(crate) async fn fetch_all(
        self,
        pool: PgPool,
        query: Query<'static, Postgres, PgArguments>,
    ) -> sqlx::Result<Vec<PgRow>> {
        let abandoned = self.cancelled.child_token();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        tokio::spawn(fetch_until(abandoned, pool, query)).await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }
}

async fn fetch_until(
    abandoned: CancellationToken,
    pool: PgPool,
    query: Query<'static, Postgres, PgArguments>,
) -> sqlx::Result<Vec<PgRow>> {
    let interrupted = || sqlx::Error::Io(std::io::ErrorKind::Interrupted.into());
    let identify = async {
        let mut connection = pool.acquire().await?;
        let backend: i32 = sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(&mut *connection).await?;
        Ok::<_, sqlx::Error>((connection, backend))
    };
    let (mut connection, backend) = abandoned.run_until_cancelled(identify).await.ok_or_else(interrupted)??;
    if let Some(rows) = abandoned.run_until_cancelled(query.fetch_all(&mut *connection)).await {
        return rows;
    }
    // The connection is not used again, since the cancellation could reach a later statement.
    connection.close_on_drop();
    let mut canceller = pool.connect_options().connect().await?;
    sqlx::query("SELECT pg_cancel_backend($1)").bind(backend).execute(&mut canceller).await?;
    canceller.close().await?;
    Err(interrupted())
}

/// Runs `work` on one of the runtime's blocking threads.
///
/// A new thread inherits the priority of the thread that starts it, so long work leaves the start to an async worker.
pub(crate) fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    if Interrupt::current().is_none() {
        return tokio::task::spawn_blocking(work);
    }
    tokio::spawn(async { tokio::task::spawn_blocking(work).await.expect("the work does not panic") })
}
