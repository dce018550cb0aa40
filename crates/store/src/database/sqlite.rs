//! A pool of SQLite connections whose statements run on the calling thread.
//!
//! sqlx passes each statement and each row between threads, which costs several times as much as most of our
//! statements. Here only work that may be slow goes to another thread: a commit, a read that has turned out to be long,
//! and the streaming of a whole table.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::Stream;
use rusqlite::types::{FromSql, Value};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::database::interrupt::{Interrupt, spawn_blocking};
use crate::database::open::{ACQUIRE_TIMEOUT, BUSY_TIMEOUT};
use crate::database::value::Param;
use crate::{Error, Result};

/// A read that takes longer than this is interrupted, and starts again on another thread.
const INLINE_READ_LIMIT: Duration = Duration::from_millis(5);
/// How many instructions SQLite runs between two checks of [`INLINE_READ_LIMIT`].
const INSTRUCTIONS_PER_TIME_CHECK: i32 = 1000;

/// A fixed number of connections.
pub struct Pool {
    idle: Mutex<Vec<Connection>>,
    /// One permit for each idle connection.
    permits: Arc<Semaphore>,
    size: u32,
}

/// A connection that is taken from a pool. Dropping the last clone rolls back any open transaction and returns it.
#[derive(Clone)]
pub struct Lease(Arc<LeasedConnection>);

struct LeasedConnection {
    connection: Mutex<Option<Connection>>,
    pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

/// A row that has been copied out of SQLite, with the names of its columns.
pub struct Row {
    names: Arc<[String]>,
    values: Vec<Value>,
}

impl Pool {
    pub fn new(connections: Vec<Connection>) -> Arc<Self> {
        let size = connections.len();
        Arc::new(Self { idle: connections.into(), permits: Semaphore::new(size).into(), size: size as u32 })
    }

    /// Runs a query on the calling thread, or on another one if it exceeds [`INLINE_READ_LIMIT`].
    ///
    /// A thread that is set aside for long work runs the query to its end, unless that work is interrupted.
    pub async fn read(self: &Arc<Self>, sql: String, params: Vec<Param>) -> Result<Vec<Row>> {
        let lease = self.lease().await?;
        if let Some(interrupt) = Interrupt::current() {
            return Ok(lease.fetch_until(&sql, &params, move || interrupt.is_due())?);
        }
        let until = Instant::now() + INLINE_READ_LIMIT;
        match lease.fetch_until(&sql, &params, move || Instant::now() > until) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
                lease.on_blocking_thread(move |connection| fetch_all(connection, &sql, &params)).await
            }
            rows => Ok(rows?),
        }
    }

    /// Begins a transaction that only reads.
    pub async fn begin_reading(self: &Arc<Self>) -> Result<Lease> {
        let lease = self.lease().await?;
        lease.run("BEGIN", &[]).await?;
        Ok(lease)
    }

    /// Begins a transaction that writes. It waits up to [`BUSY_TIMEOUT`] for any other process that is writing.
    pub async fn begin_writing(self: &Arc<Self>) -> Result<Lease> {
        let lease = self.lease().await?;
        let since = Instant::now();
        let is_busy = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        loop {
            match lease.run("BEGIN IMMEDIATE", &[]).await {
                Err(Error::Sqlite(error)) if is_busy(&error) && since.elapsed() < BUSY_TIMEOUT => {
                    tokio::time::sleep(Duration::from_millis(1)).await
                }
                Err(error) => return Err(error),
                Ok(_) => return Ok(lease),
            }
        }
    }

    /// Waits until every connection has been returned, and closes them all.
    pub async fn close(&self) {
        let _all_permits = self.permits.acquire_many(self.size).await;
        self.permits.close();
        lock(&self.idle).clear();
    }

    async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let permit = tokio::time::timeout(ACQUIRE_TIMEOUT, self.permits.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| sqlx::Error::PoolTimedOut)?.map_err(|_| sqlx::Error::PoolClosed)?;
        Ok(Lease(Arc::new(LeasedConnection {
            connection: lock(&self.idle).pop().into(),
            pool: self.clone(),
            _permit: permit,
        })))
    }
}

impl Lease {
    /// Runs one statement on the calling thread, and returns its rows.
    pub async fn run(&self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        // Yield now and then, or a long transaction would keep every other task off this thread.
        tokio::task::coop::consume_budget().await;
        Ok(self.with_connection(|connection| fetch_all(connection, sql, params))?)
    }

    /// How many rows the last statement changed.
    pub fn changes(&self) -> u64 {
        self.with_connection(|connection| connection.changes())
    }

    pub async fn commit(self) -> Result<()> {
        self.on_blocking_thread(|connection| fetch_all(connection, "COMMIT", &[])).await?;
        Ok(())
    }

    /// Streams a query's rows from another thread, for results that are too large for memory.
    pub fn stream(&self, sql: String) -> impl Stream<Item = Result<Row>> + use<> {
        let lease = self.clone();
        let (sender, mut receiver) = mpsc::channel(64);
        spawn_blocking(move || {
            let send = |row| sender.blocking_send(Ok(row)).is_ok();
            if let Err(error) = lease.with_connection(|connection| for_each_row(connection, &sql, &[], send)) {
                // This fails only if the stream has been dropped, and then nobody needs the error.
                sender.blocking_send(Err(error.into())).ok();
            }
        });
        futures_util::stream::poll_fn(move |context| receiver.poll_recv(context))
    }

    /// Runs a query on the calling thread, and interrupts it once `must_stop` says so.
    fn fetch_until(
        &self,
        sql: &str,
        params: &[Param],
        must_stop: impl FnMut() -> bool + Send + 'static,
    ) -> rusqlite::Result<Vec<Row>> {
        self.with_connection(|connection| {
            connection.progress_handler(INSTRUCTIONS_PER_TIME_CHECK, Some(must_stop))?;
            let rows = fetch_all(connection, sql, params);
            connection.progress_handler(0, None::<fn() -> bool>).and(rows)
        })
    }

    async fn on_blocking_thread(
        self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<Vec<Row>> + Send + 'static,
    ) -> Result<Vec<Row>> {
        let task = spawn_blocking(move || self.with_connection(work));
        let rows = task.await.map_err(|_| sqlx::Error::WorkerCrashed)?;
        Ok(rows?)
    }

    fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> T) -> T {
        work(lock(&self.0.connection).as_mut().expect("there is a connection for each place"))
    }
}

impl Drop for LeasedConnection {
    fn drop(&mut self) {
        let Some(connection) = lock(&self.connection).take() else { return };
        if !connection.is_autocommit() {
            connection.execute_batch("ROLLBACK").ok();
        }
        lock(&self.pool.idle).push(connection);
    }
}

impl Row {
    /// Reads a column by name. If several columns have the name, the last one counts.
    pub fn get<T: FromSql>(&self, column: &str) -> Result<T, String> {
        let position = self.names.iter().rposition(|name| name == column).ok_or("it was not selected")?;
        T::column_result((&self.values[position]).into()).map_err(|error| error.to_string())
    }
}

fn fetch_all(connection: &Connection, sql: &str, params: &[Param]) -> rusqlite::Result<Vec<Row>> {
    let mut rows = Vec::new();
    let keep = |row| {
        rows.push(row);
        true
    };
    for_each_row(connection, sql, params, keep)?;
    Ok(rows)
}

/// Runs a statement, and passes each row to `accept` until that returns false.
fn for_each_row(
    connection: &Connection,
    sql: &str,
    params: &[Param],
    mut accept: impl FnMut(Row) -> bool,
) -> rusqlite::Result<()> {
    // Queries are written with PostgreSQL's `$2`. SQLite takes that for a name, and writes a position as `?2`.
    let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
    for (position, param) in (1..=statement.parameter_count()).zip(params) {
        match param {
            Param::Integer(value) => statement.raw_bind_parameter(position, value),
            Param::Text(value) => statement.raw_bind_parameter(position, value),
            Param::Bytes(value) => statement.raw_bind_parameter(position, value),
        }?;
    }
    let names: Arc<[String]> = statement.column_names().map(str::to_owned).collect();
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        let values = (0..names.len()).map(|position| row.get(position)).collect::<Result<_, _>>()?;
        if !accept(Row { names: names.clone(), values }) {
            break;
        }
    }
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_read_finishes_on_another_thread_and_a_dropped_transaction_is_rolled_back() {
        let pool = Pool::new(vec![Connection::open_in_memory().unwrap()]);
        let sql = "WITH RECURSIVE up (n) AS (SELECT $2 UNION ALL SELECT n + 1 FROM up WHERE n < $1)
                   SELECT count(*) AS n FROM up";
        assert_eq!(pool.read(sql.into(), params![500_000_i64, 1_i64]).await.unwrap()[0].get::<i64>("n"), Ok(500_000));

        pool.begin_writing().await.unwrap().run("CREATE TABLE a (b)", &[]).await.unwrap();
        assert!(pool.read("SELECT * FROM sqlite_schema".into(), Vec::new()).await.unwrap().is_empty());
    }
}
