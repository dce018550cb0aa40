//! Runs queries on either database: [`Db`] reads, [`Write`] changes, and [`Filter`] builds conditions.
//!
//! The functions that reach sqlx return boxed futures. An unboxed future is compiled again in each crate that awaits
//! it, and so is everything that it awaits.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures_util::future::{BoxFuture, Either};
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, PgPool, Postgres, Transaction};
use thenward_model::core::event::EventKind;
use tokio_util::sync::CancellationToken;

use crate::DamagedRow;
use crate::core::cluster;
use crate::database::clock::Clock;
use crate::database::interrupt::Interrupt;
use crate::database::lock_holder::{Holding, LockHolder};
use crate::database::sqlite;
use crate::database::value::{Cells, Column, Param, Row};
use crate::executions::secrets::SensitiveMemory;
use crate::{ClusterMessage, Error, Result, Store};

/// A pool of connections to either database.
#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(Arc<sqlite::Pool>),
    Postgres(PgPool),
}

/// Runs queries that read. Outside a [`Write`], it holds no connection between queries.
pub struct Db {
    pub(crate) connection: Connection,
    /// Cancelled when contact with the database is lost, which fails every query.
    pub(crate) disconnected: CancellationToken,
    pub(crate) clock: Clock,
    pub(crate) lock_holder: LockHolder,
    pub(crate) sensitive_memory: SensitiveMemory,
}

/// What a [`Db`] sends its queries to.
pub(crate) enum Connection {
    /// Each query takes a connection from the pool, and sees what has been committed by then.
    Pool(Pool),
    /// An open transaction on SQLite.
    Sqlite(sqlite::Lease),
    /// An open transaction on PostgreSQL.
    Postgres(Transaction<'static, Postgres>),
}

/// A transaction that holds the writer lock. Dropping it without a commit rolls it back.
pub struct Write {
    pub(crate) db: Db,
    pub(crate) store: Store,
    pub(crate) now: DateTime<Utc>,
    /// The number of this transaction. Each one that commits has a higher number than the one before.
    pub(crate) revision: i64,
    pub(crate) last_event: i64,
    /// The revision at which roles, triggers or destinations had last changed when this transaction began.
    pub(crate) definitions_revision: i64,
    /// The kind of each event that this transaction has appended.
    pub(crate) appended: Vec<EventKind>,
    /// The messages to send to the other servers at the commit.
    pub(crate) messages: Vec<ClusterMessage>,
    pub(crate) _holding: Holding,
}

impl Write {
    /// The time of the transaction. It was read after the lock was taken, so times follow the order of commits.
    pub fn now(&self) -> DateTime<Utc> {
        self.now
    }

    /// The id of the newest event, including those that this transaction has appended.
    pub fn last_event(&self) -> i64 {
        self.last_event
    }

    /// Sends a message to the other servers if this transaction commits.
    pub fn broadcast(&mut self, message: ClusterMessage) {
        self.messages.push(message);
    }

    /// Commits, releases the writer lock, and wakes whatever waits for new events.
    pub fn commit(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(self.commit_and_announce())
    }

    async fn commit_and_announce(mut self) -> Result<()> {
        if !self.appended.is_empty() {
            self.execute("UPDATE writer SET last_event = $1", params![self.last_event]).await?;
            self.messages.push(ClusterMessage::Events(self.last_event));
        }
        if !self.messages.is_empty() && !self.is_sqlite() {
            let payloads = cluster::notification_payloads(&self.store.application_name, &self.messages);
            self.execute(cluster::NOTIFY, params![payloads]).await?;
        }
        match self.db.connection {
            Connection::Sqlite(transaction) => transaction.commit().await?,
            Connection::Postgres(transaction) => {
                until_disconnected(&self.db.disconnected, transaction.commit()).await?
            }
            Connection::Pool(_) => {}
        }
        self.store.event_counts.send_modify(|counts| {
            for kind in self.appended {
                *counts.entry(kind).or_default() += 1;
            }
        });
        self.store.note_revision(self.revision);
        self.store.note_event(self.last_event);
        Ok(())
    }

    /// Runs a statement, and returns the number of rows that it changed.
    pub(crate) async fn execute(&mut self, sql: impl Into<String>, params: Vec<Param>) -> Result<u64> {
        self.db.execute(sql.into(), params).await
    }

    /// Inserts rows with `{head} VALUES (…), (…) {tail}`.
    ///
    /// The rows go in batches of a few fixed sizes, so that few enough statements arise for all to stay prepared.
    pub(crate) async fn insert_many(&mut self, head: &str, mut rows: Vec<Vec<Param>>, tail: &str) -> Result<()> {
        let width = rows.first().map_or(0, Vec::len);
        // Batches are drained from the end, which is cheap, so the rows are reversed to keep their order.
        rows.reverse();
        while let Some(size) = [32, 16, 8, 4, 2, 1].into_iter().find(|size| *size <= rows.len()) {
            let tuple = |row: usize| {
                (1..=width).map(|column| format!("${}", row * width + column)).collect::<Vec<_>>().join(", ")
            };
            let tuples: Vec<_> = (0..size).map(tuple).collect();
            let params = rows.drain(rows.len() - size..).rev().flatten().collect();
            self.execute(format!("{head} VALUES ({}) {tail}", tuples.join("), (")), params).await?;
        }
        Ok(())
    }
}

impl Deref for Write {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Write {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}

/// Binds parameters to a query for PostgreSQL.
///
/// The SQL is safe because it is only ever built from this crate's own constants. Values always go as parameters.
fn query(sql: String, params: Vec<Param>) -> Query<'static, Postgres, PgArguments> {
    params.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, param| match param {
        Param::Integer(value) => query.bind(value),
        Param::Text(value) => query.bind(value),
        Param::Bytes(value) => query.bind(value),
    })
}

impl Db {
    /// The time by the store's clock.
    pub fn now(&self) -> DateTime<Utc> {
        self.clock.now()
    }

    /// Runs a query, and converts each row with `read`.
    pub(crate) async fn all<T>(
        &mut self,
        sql: impl Into<String>,
        params: Vec<Param>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(sql.into(), params).await?.iter().map(read).collect()
    }

    /// Runs a query, and converts the rows that can be read. Damaged rows are left out.
    pub(crate) async fn all_readable<T>(
        &mut self,
        sql: impl Into<String>,
        params: Vec<Param>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.rows(sql.into(), params).await?.iter().filter_map(|row| read(row).ok()).collect())
    }

    /// Finds the rows of a table that `read` cannot convert, sorted by their column `name`.
    pub(crate) async fn damaged_rows<T>(
        &mut self,
        table: &str,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<DamagedRow>> {
        let mut damaged = Vec::new();
        for row in &self.rows(format!("SELECT * FROM {table} ORDER BY name"), Vec::new()).await? {
            if let Err(error) = read(row) {
                damaged.push(DamagedRow { name: row.get("name")?, cause: error.to_string() });
            }
        }
        Ok(damaged)
    }

    /// Runs a query, and converts its first row, if it has one.
    pub(crate) async fn optional<T>(
        &mut self,
        sql: impl Into<String>,
        params: Vec<Param>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.rows(sql.into(), params).await?.first().map(read).transpose()
    }

    /// Runs a query, and converts its first row. It is an error if there is none.
    pub(crate) async fn one<T>(
        &mut self,
        sql: impl Into<String>,
        params: Vec<Param>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<T> {
        self.optional(sql, params, read).await?.ok_or(sqlx::Error::RowNotFound.into())
    }

    /// Runs a query, and returns the column named `value` of its only row.
    pub(crate) async fn value<T: Column>(&mut self, sql: impl Into<String>, params: Vec<Param>) -> Result<T> {
        self.one(sql, params, |row| row.get("value")).await
    }

    /// Counts the rows that match a filter. `table` may carry an alias.
    pub(crate) async fn count_rows(&mut self, table: &str, filter: &Filter) -> Result<u64> {
        let sql = format!("SELECT count(*) AS value FROM {table} {}", filter.sql());
        self.value(sql, filter.params.clone()).await
    }

    /// Runs a query, and returns the integers in the column named `value` of every row, in no particular order.
    ///
    /// The database joins them into one text, which is many times faster to fetch than a row for each. A `value` may
    /// itself be several integers separated by commas, which stay next to each other.
    pub(crate) async fn integers(&mut self, select: &str, params: Vec<Param>) -> Result<Vec<i64>> {
        let sql = format!("SELECT string_agg(CAST(value AS TEXT), ',') AS value FROM ({select}) AS found");
        let list: Option<String> = self.value(sql, params).await?;
        Ok(list.unwrap_or_default().split(',').filter_map(|number| number.parse().ok()).collect())
    }

    /// The SQL for a subquery that yields the integers in `parameter`, which must be bound to a JSON array.
    pub(crate) fn integer_list_sql(&self, parameter: &str) -> String {
        if self.is_sqlite() {
            format!("(SELECT value FROM json_each({parameter}))")
        } else {
            // PostgreSQL gets an array. Its planner expects 100 rows from a JSON function, and then scans whole tables.
            format!("(SELECT unnest(translate({parameter}, '[]', '{{}}')::bigint[]))")
        }
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        matches!(self.connection, Connection::Pool(Pool::Sqlite(_)) | Connection::Sqlite(_))
    }

    fn rows(&mut self, sql: String, params: Vec<Param>) -> BoxFuture<'_, Result<Vec<Row>>> {
        Box::pin(self.fetch_rows(sql, params))
    }

    fn execute(&mut self, sql: String, params: Vec<Param>) -> BoxFuture<'_, Result<u64>> {
        Box::pin(self.count_changes(sql, params))
    }

    async fn fetch_rows(&mut self, sql: String, params: Vec<Param>) -> Result<Vec<Row>> {
        if let Connection::Pool(_) = self.connection {
            self.lock_holder.assert_not_current_task();
        }
        let read_at = self.now();
        let sqlite = |rows: Vec<_>| rows.into_iter().map(|row| Row { cells: Cells::Sqlite(row), read_at }).collect();
        let postgres =
            |rows: Vec<_>| rows.into_iter().map(|row| Row { cells: Cells::Postgres(row), read_at }).collect();
        Ok(match &mut self.connection {
            Connection::Pool(Pool::Sqlite(pool)) => sqlite(pool.read(sql, params).await?),
            Connection::Pool(Pool::Postgres(pool)) => {
                let query = query(sql, params);
                let rows = match Interrupt::current() {
                    Some(interrupt) => Either::Left(interrupt.fetch_all(pool.clone(), query)),
                    None => Either::Right(query.fetch_all(&*pool)),
                };
                postgres(until_disconnected(&self.disconnected, rows).await?)
            }
            Connection::Sqlite(transaction) => sqlite(transaction.run(&sql, &params).await?),
            Connection::Postgres(transaction) => postgres(
                until_disconnected(&self.disconnected, query(sql, params).fetch_all(&mut **transaction)).await?,
            ),
        })
    }

    async fn count_changes(&mut self, sql: String, params: Vec<Param>) -> Result<u64> {
        Ok(match &mut self.connection {
            Connection::Sqlite(transaction) => {
                transaction.run(&sql, &params).await?;
                transaction.changes()
            }
            Connection::Postgres(transaction) => {
                until_disconnected(&self.disconnected, query(sql, params).execute(&mut **transaction))
                    .await?
                    .rows_affected()
            }
            Connection::Pool(_) => unreachable!("only a Write executes, and it has a transaction"),
        })
    }
}

/// Awaits `work`, but fails with [`Error::Unreachable`] as soon as `disconnected` is cancelled.
pub(crate) async fn until_disconnected<T>(
    disconnected: &CancellationToken,
    work: impl Future<Output = sqlx::Result<T>>,
) -> Result<T> {
    let outcome = disconnected.run_until_cancelled(work).await.ok_or(Error::Unreachable)?;
    Ok(outcome?)
}

/// A `WHERE` clause with its parameters.
///
/// It holds only the conditions that apply, so that the database plans each combination separately.
#[derive(Default, Clone)]
pub(crate) struct Filter {
    conditions: Vec<String>,
    pub params: Vec<Param>,
}

impl Filter {
    /// Adds `condition`, in which each `?` stands for `value`. With no value, the condition is left out.
    pub fn and(mut self, condition: &str, value: Option<impl crate::database::value::Bind>) -> Self {
        if let Some(value) = value {
            self.params.push(value.param());
            self.conditions.push(condition.replace('?', &format!("${}", self.params.len())));
        }
        self
    }

    /// Adds a condition that is complete SQL. Any placeholders in it must come from [`Self::bind`].
    pub fn and_sql(mut self, condition: String) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Adds a parameter, and returns its placeholder, such as `$3`.
    pub fn bind(&mut self, value: Param) -> String {
        self.params.push(value);
        format!("${}", self.params.len())
    }

    /// The `WHERE` clause, which is empty if there are no conditions.
    pub fn sql(&self) -> String {
        if self.conditions.is_empty() { String::new() } else { format!("WHERE {}", self.conditions.join(" AND ")) }
    }

    /// Takes the `WHERE` clause and keeps its parameters, so that another clause of the same statement can follow.
    pub fn take_sql(&mut self) -> String {
        let clause = self.sql();
        self.conditions.clear();
        clause
    }

    /// The `WHERE`, `ORDER BY` and `LIMIT` clauses for one page, with their parameters.
    ///
    /// The limit is `size + 1`, so that the caller can tell whether another page follows.
    pub fn page(mut self, order: &str, size: u32) -> (String, Vec<Param>) {
        let clause = self.sql();
        self.params.extend(params![size + 1]);
        (format!("{clause} ORDER BY {order} LIMIT ${}", self.params.len()), self.params)
    }
}

/// The SQL `ON CONFLICT (key) DO UPDATE` that overwrites `columns`, which are separated by commas.
pub(crate) fn on_conflict_update(key: &str, columns: &str) -> String {
    let assignments: Vec<_> =
        columns.split(',').map(str::trim).map(|column| format!("{column} = excluded.{column}")).collect();
    format!("ON CONFLICT ({key}) DO UPDATE SET {}", assignments.join(", "))
}
