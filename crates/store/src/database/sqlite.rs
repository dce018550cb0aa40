//! SQLite, called on the thread that asks.
//!
//! sqlx passes each statement and each row between threads, which costs several times what most of ours do. Here only
//! what may be slow goes to another thread: a commit, a read that has proved long, and a whole table.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::Stream;
use rusqlite::types::{FromSql, Value};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::database::open::{PATIENCE, TIME_FOR_A_CONNECTION};
use crate::database::value::Param;
use crate::{Error, Result};

/// A read that takes longer starts again on another thread.
const BRIEF: Duration = Duration::from_millis(5);
const STEPS_BETWEEN_GLANCES: i32 = 1000;

pub struct Pool {
    idle: Mutex<Vec<Connection>>,
    places: Arc<Semaphore>,
    size: u32,
}

/// One of a pool's connections, until the last copy is dropped. That undoes any open transaction.
#[derive(Clone)]
pub struct Lease(Arc<Held>);

struct Held {
    connection: Mutex<Option<Connection>>,
    pool: Arc<Pool>,
    _place: OwnedSemaphorePermit,
}

pub struct Row {
    names: Arc<[String]>,
    values: Vec<Value>,
}

impl Pool {
    pub fn new(connections: Vec<Connection>) -> Arc<Self> {
        let size = connections.len();
        Arc::new(Self { idle: connections.into(), places: Semaphore::new(size).into(), size: size as u32 })
    }

    pub async fn read(self: &Arc<Self>, sql: String, params: Vec<Param>) -> Result<Vec<Row>> {
        let lease = self.lease().await?;
        let until = Instant::now() + BRIEF;
        let tried = lease.with(|connection| {
            connection.progress_handler(STEPS_BETWEEN_GLANCES, Some(move || Instant::now() > until))?;
            let rows = all(connection, &sql, &params);
            connection.progress_handler(0, None::<fn() -> bool>).and(rows)
        });
        match tried {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
                lease.elsewhere(move |connection| all(connection, &sql, &params)).await
            }
            rows => Ok(rows?),
        }
    }

    pub async fn begin_reading(self: &Arc<Self>) -> Result<Lease> {
        let lease = self.lease().await?;
        lease.run("BEGIN", &[]).await.map(|_| lease)
    }

    /// Waits for any other process that is writing.
    pub async fn begin_writing(self: &Arc<Self>) -> Result<Lease> {
        let lease = self.lease().await?;
        let since = Instant::now();
        let is_busy = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        loop {
            match lease.run("BEGIN IMMEDIATE", &[]).await {
                Err(Error::Sqlite(error)) if is_busy(&error) && since.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(1)).await
                }
                begun => return begun.map(|_| lease),
            }
        }
    }

    /// Once every connection is back.
    pub async fn close(&self) {
        let _all = self.places.acquire_many(self.size).await;
        self.places.close();
        lock(&self.idle).clear();
    }

    async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let place = tokio::time::timeout(TIME_FOR_A_CONNECTION, self.places.clone().acquire_owned()).await;
        let place = place.map_err(|_| sqlx::Error::PoolTimedOut)?.map_err(|_| sqlx::Error::PoolClosed)?;
        Ok(Lease(Arc::new(Held { connection: lock(&self.idle).pop().into(), pool: self.clone(), _place: place })))
    }
}

impl Lease {
    pub async fn run(&self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        // Or a long transaction would keep its thread from every other task.
        tokio::task::coop::consume_budget().await;
        Ok(self.with(|connection| all(connection, sql, params))?)
    }

    /// How many rows the last statement changed.
    pub fn changes(&self) -> u64 {
        self.with(|connection| connection.changes())
    }

    pub async fn commit(self) -> Result<()> {
        self.elsewhere(|connection| all(connection, "COMMIT", &[])).await.map(drop)
    }

    /// For more rows than memory holds.
    pub fn stream(&self, sql: String) -> impl Stream<Item = Result<Row>> + use<> {
        let lease = self.clone();
        let (sender, mut receiver) = mpsc::channel(64);
        tokio::task::spawn_blocking(move || {
            let sent =
                lease.with(|connection| each(connection, &sql, &[], |row| sender.blocking_send(Ok(row)).is_ok()));
            sent.or_else(|error| sender.blocking_send(Err(error.into()))).ok();
        });
        futures_util::stream::poll_fn(move |context| receiver.poll_recv(context))
    }

    async fn elsewhere(
        self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<Vec<Row>> + Send + 'static,
    ) -> Result<Vec<Row>> {
        Ok(tokio::task::spawn_blocking(move || self.with(work)).await.map_err(|_| sqlx::Error::WorkerCrashed)??)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> T) -> T {
        work(lock(&self.0.connection).as_mut().expect("there is a connection for each place"))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Some(connection) = lock(&self.connection).take() else { return };
        if !connection.is_autocommit() {
            connection.execute_batch("ROLLBACK").ok();
        }
        lock(&self.pool.idle).push(connection);
    }
}

impl Row {
    pub fn get<T: FromSql>(&self, column: &str) -> Result<T, String> {
        let position = self.names.iter().rposition(|name| name == column).ok_or("it was not selected")?;
        T::column_result((&self.values[position]).into()).map_err(|error| error.to_string())
    }
}

fn all(connection: &Connection, sql: &str, params: &[Param]) -> rusqlite::Result<Vec<Row>> {
    let mut rows = Vec::new();
    let keep = |row| {
        rows.push(row);
        true
    };
    each(connection, sql, params, keep).map(|()| rows)
}

/// Until `take` answers false.
fn each(
    connection: &Connection,
    sql: &str,
    params: &[Param],
    mut take: impl FnMut(Row) -> bool,
) -> rusqlite::Result<()> {
    // SQLite takes `$2` for a name, and `?2` for a position.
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
        if !take(Row { names: names.clone(), values }) {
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
    async fn a_long_read_is_finished_elsewhere_and_a_dropped_transaction_is_undone() {
        let pool = Pool::new(vec![Connection::open_in_memory().unwrap()]);
        let sql = "WITH RECURSIVE up (n) AS (SELECT $2 UNION ALL SELECT n + 1 FROM up WHERE n < $1) SELECT count(*) AS n FROM up";
        assert_eq!(pool.read(sql.into(), params![500_000_i64, 1_i64]).await.unwrap()[0].get::<i64>("n"), Ok(500_000));

        pool.begin_writing().await.unwrap().run("CREATE TABLE a (b)", &[]).await.unwrap();
        assert!(pool.read("SELECT * FROM sqlite_schema".into(), Vec::new()).await.unwrap().is_empty());
    }
}
