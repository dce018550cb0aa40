//! One way to run a query on either database.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, PgPool, Postgres, Transaction};
use thenward_model::core::event::EventKind;
use tokio_util::sync::CancellationToken;

use crate::core::cluster;
use crate::database::clock::Clock;
use crate::database::lock_holder::{Holding, LockHolder};
use crate::database::sqlite;
use crate::database::value::{Cells, Column, Param, Row};
use crate::{ClusterMessage, Error, Result, Store};

#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(Arc<sqlite::Pool>),
    Postgres(PgPool),
}

/// Somewhere to read from. Outside a [`Write`] it holds no connection between queries.
pub struct Db {
    pub(crate) link: Link,
    /// Cancelled when the database is out of reach, which fails every query.
    pub(crate) cut: CancellationToken,
    pub(crate) clock: Clock,
    pub(crate) lock_holder: LockHolder,
}

pub(crate) enum Link {
    Pool(Pool),
    Sqlite(sqlite::Lease),
    Postgres(Transaction<'static, Postgres>),
}

/// A transaction that holds the writer lock. Dropping it undoes it.
pub struct Write {
    pub(crate) db: Db,
    pub(crate) store: Store,
    pub(crate) now: DateTime<Utc>,
    pub(crate) revision: i64,
    pub(crate) last_event: i64,
    pub(crate) definitions_revision: i64,
    /// The type of each event that it has appended.
    pub(crate) appended: Vec<EventKind>,
    pub(crate) messages: Vec<ClusterMessage>,
    pub(crate) _holding: Holding,
}

impl Write {
    /// Read once the lock was taken, so that times follow the order of commits.
    pub fn now(&self) -> DateTime<Utc> {
        self.now
    }

    /// Of the newest event, this transaction's own included.
    pub fn last_event(&self) -> i64 {
        self.last_event
    }

    /// The other servers hear it if this commits.
    pub fn broadcast(&mut self, message: ClusterMessage) {
        self.messages.push(message);
    }

    pub async fn commit(mut self) -> Result<()> {
        if !self.appended.is_empty() {
            self.execute("UPDATE writer SET last_event = $1", params![self.last_event]).await?;
            self.messages.push(ClusterMessage::Events(self.last_event));
        }
        if !self.messages.is_empty() && !self.is_sqlite() {
            self.execute(cluster::NOTIFY, params![cluster::parts(&self.store.session, &self.messages)]).await?;
        }
        match self.db.link {
            Link::Sqlite(transaction) => transaction.commit().await?,
            Link::Postgres(transaction) => unless(&self.db.cut, transaction.commit()).await?,
            Link::Pool(_) => {}
        }
        let count = |tally: &mut std::collections::BTreeMap<_, _>| {
            self.appended.into_iter().for_each(|kind| *tally.entry(kind).or_default() += 1)
        };
        self.store.tally.send_modify(count);
        self.store.note_revision(self.revision);
        self.store.note_event(self.last_event);
        Ok(())
    }

    /// Gives the number of rows changed.
    pub(crate) async fn execute(&mut self, sql: impl Into<String>, params: Vec<Param>) -> Result<u64> {
        self.db.execute(sql.into(), params).await
    }

    /// Runs `{head} VALUES (…), (…) {tail}`, in a few sizes only so that the statements stay prepared.
    pub(crate) async fn insert_many(&mut self, head: &str, mut rows: Vec<Vec<Param>>, tail: &str) -> Result<()> {
        let width = rows.first().map_or(0, Vec::len);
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

/// SQL here is only ever made from this crate's own constants; values always travel as parameters.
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

    pub(crate) async fn all<T>(
        &mut self,
        sql: impl Into<String>,
        params: Vec<Param>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(sql.into(), params).await?.iter().map(read).collect()
    }

    pub(crate) async fn optional<T>(
        &mut self,
        sql: impl Into<String>,
        params: Vec<Param>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.rows(sql.into(), params).await?.first().map(read).transpose()
    }

    pub(crate) async fn one<T>(
        &mut self,
        sql: impl Into<String>,
        params: Vec<Param>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<T> {
        self.optional(sql, params, read).await?.ok_or(sqlx::Error::RowNotFound.into())
    }

    /// The column named `value` of the only row.
    pub(crate) async fn value<T: Column>(&mut self, sql: impl Into<String>, params: Vec<Param>) -> Result<T> {
        self.one(sql, params, |row| row.get("value")).await
    }

    /// The column named `value` of every row, in no order. They travel as one text, which is many times quicker.
    pub(crate) async fn integers(&mut self, select: &str, params: Vec<Param>) -> Result<Vec<i64>> {
        let sql = format!("SELECT string_agg(CAST(value AS TEXT), ',') AS value FROM ({select}) AS found");
        let list: Option<String> = self.value(sql, params).await?;
        Ok(list.unwrap_or_default().split(',').filter_map(|number| number.parse().ok()).collect())
    }

    /// A subquery over the integers in a parameter that holds a JSON array.
    pub(crate) fn integers_in(&self, parameter: &str) -> String {
        match self.is_sqlite() {
            true => format!("(SELECT value FROM json_each({parameter}))"),
            // As an array, since the planner takes a JSON function for 100 rows, and then scans whole tables.
            false => format!("(SELECT unnest(translate({parameter}, '[]', '{{}}')::bigint[]))"),
        }
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        matches!(self.link, Link::Pool(Pool::Sqlite(_)) | Link::Sqlite(_))
    }

    async fn rows(&mut self, sql: String, params: Vec<Param>) -> Result<Vec<Row>> {
        if let Link::Pool(_) = self.link {
            self.lock_holder.assert_not_current_task();
        }
        let read_at = self.now();
        let sqlite = |rows: Vec<_>| rows.into_iter().map(|row| Row { cells: Cells::Sqlite(row), read_at }).collect();
        let postgres =
            |rows: Vec<_>| rows.into_iter().map(|row| Row { cells: Cells::Postgres(row), read_at }).collect();
        Ok(match &mut self.link {
            Link::Pool(Pool::Sqlite(pool)) => sqlite(pool.read(sql, params).await?),
            Link::Pool(Pool::Postgres(pool)) => {
                postgres(unless(&self.cut, query(sql, params).fetch_all(&*pool)).await?)
            }
            Link::Sqlite(open) => sqlite(open.run(&sql, &params).await?),
            Link::Postgres(open) => postgres(unless(&self.cut, query(sql, params).fetch_all(&mut **open)).await?),
        })
    }

    async fn execute(&mut self, sql: String, params: Vec<Param>) -> Result<u64> {
        Ok(match &mut self.link {
            Link::Sqlite(open) => open.run(&sql, &params).await.map(|_| open.changes())?,
            Link::Postgres(open) => unless(&self.cut, query(sql, params).execute(&mut **open)).await?.rows_affected(),
            Link::Pool(_) => unreachable!("only a Write executes, and it has a transaction"),
        })
    }
}

/// Gives up on `work` once the database is out of reach.
pub(crate) async fn unless<T>(cut: &CancellationToken, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(cut.run_until_cancelled(work).await.ok_or(Error::Unreachable)??)
}

/// A WHERE clause built from the conditions that apply, so that each form gets its own plan.
#[derive(Default, Clone)]
pub(crate) struct Filter {
    conditions: Vec<String>,
    pub params: Vec<Param>,
}

impl Filter {
    /// Adds `condition`, with `?` standing for `value`, if there is a value.
    pub fn and(mut self, condition: &str, value: Option<impl crate::database::value::Bind>) -> Self {
        if let Some(value) = value {
            self.params.push(value.param());
            self.conditions.push(condition.replace('?', &format!("${}", self.params.len())));
        }
        self
    }

    /// Adds a condition that has no `?`.
    pub fn also(mut self, condition: String) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Gives the placeholder for a further value.
    pub fn bind(&mut self, value: Param) -> String {
        self.params.push(value);
        format!("${}", self.params.len())
    }

    pub fn sql(&self) -> String {
        if self.conditions.is_empty() { String::new() } else { format!("WHERE {}", self.conditions.join(" AND ")) }
    }

    /// The clause, then `order` and a limit that is one more than a page.
    pub fn page(mut self, order: &str, size: u32) -> (String, Vec<Param>) {
        let clause = self.sql();
        self.params.extend(params![size + 1]);
        (format!("{clause} ORDER BY {order} LIMIT ${}", self.params.len()), self.params)
    }
}

/// `ON CONFLICT (key) DO UPDATE` for the named columns.
pub(crate) fn or_update(key: &str, columns: &str) -> String {
    let assignments: Vec<_> =
        columns.split(',').map(str::trim).map(|column| format!("{column} = excluded.{column}")).collect();
    format!("ON CONFLICT ({key}) DO UPDATE SET {}", assignments.join(", "))
}
