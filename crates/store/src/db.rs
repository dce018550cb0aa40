//! One way to run a query on either database, and the writer lock.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use sqlx::{Arguments, AssertSqlSafe, PgPool, Postgres, Sqlite, SqlitePool, Transaction};
use thenward_model::audit::Author;
use tokio::sync::watch;

use crate::Result;
use crate::value::{Column, Param, Row};

#[derive(Clone)]
pub struct Store {
    pub(crate) readers: Pool,
    /// One connection, so that this server's writers queue here and not in the database.
    writer: Pool,
    last_event: watch::Sender<i64>,
    /// The events that this process has committed, by type.
    tally: watch::Sender<BTreeMap<String, u64>>,
    author: Option<Arc<Author>>,
}

#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Somewhere to read from. Outside a [`Write`] it holds no connection between queries.
pub struct Db(pub(crate) Link);

pub(crate) enum Link {
    Pool(Pool),
    Sqlite(Transaction<'static, Sqlite>),
    Postgres(Transaction<'static, Postgres>),
}

/// A transaction that holds the writer lock. Dropping it undoes it.
pub struct Write {
    db: Db,
    now: DateTime<Utc>,
    pub(crate) revision: i64,
    pub(crate) last_event: i64,
    pub(crate) definitions_revision: i64,
    pub(crate) author: Option<Arc<Author>>,
    /// The type of each event that it has appended.
    pub(crate) appended: Vec<String>,
    announcer: watch::Sender<i64>,
    tally: watch::Sender<BTreeMap<String, u64>>,
}

impl Store {
    pub(crate) fn new(readers: Pool, writer: Pool) -> Self {
        Self { readers, writer, last_event: watch::Sender::new(0), tally: watch::Sender::default(), author: None }
    }

    /// The same store, whose changes go into the audit log as the work of `author`.
    pub fn acting_for(&self, author: Option<Author>) -> Self {
        Self { author: author.map(Arc::new), ..self.clone() }
    }

    /// The events that this process has committed, by type.
    pub fn events_committed(&self) -> BTreeMap<String, u64> {
        self.tally.borrow().clone()
    }

    pub fn read(&self) -> Db {
        Db(Link::Pool(self.readers.clone()))
    }

    pub async fn write(&self) -> Result<Write> {
        let mut db = Db(match &self.writer {
            Pool::Sqlite(pool) => Link::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            Pool::Postgres(pool) => Link::Postgres(pool.begin().await?),
        });
        let lock = "UPDATE writer SET revision = revision + 1 RETURNING revision, last_event, defined";
        let read = |row: &Row| Ok((row.get("revision")?, row.get("last_event")?, row.get("defined")?));
        let (revision, last_event, definitions_revision) = db.one(lock, params![], read).await?;
        let (now, announcer) = (Utc::now().trunc_subsecs(3), self.last_event.clone());
        let (author, tally) = (self.author.clone(), self.tally.clone());
        Ok(Write {
            db,
            now,
            revision,
            last_event,
            definitions_revision,
            author,
            appended: Vec::new(),
            announcer,
            tally,
        })
    }

    /// Changes when this process commits an event. Other processes write too, so also look now and then.
    pub fn watch_events(&self) -> watch::Receiver<i64> {
        self.last_event.subscribe()
    }

    pub async fn close(&self) {
        for pool in [&self.readers, &self.writer] {
            match pool {
                Pool::Sqlite(pool) => pool.close().await,
                Pool::Postgres(pool) => pool.close().await,
            }
        }
    }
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

    pub async fn commit(self) -> Result<()> {
        match self.db.0 {
            Link::Sqlite(transaction) => transaction.commit().await?,
            Link::Postgres(transaction) => transaction.commit().await?,
            Link::Pool(_) => {}
        }
        self.tally.send_modify(|tally| self.appended.into_iter().for_each(|kind| *tally.entry(kind).or_default() += 1));
        self.announcer.send_if_modified(|last| std::mem::replace(last, self.last_event) != self.last_event);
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
macro_rules! query {
    ($database:ty, $sql:expr, $params:expr) => {{
        let mut arguments = <$database as sqlx::Database>::Arguments::default();
        for param in $params {
            match param {
                Param::Integer(value) => arguments.add(value),
                Param::Text(value) => arguments.add(value),
                Param::Bytes(value) => arguments.add(value),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        sqlx::query_with::<$database, _>(AssertSqlSafe($sql), arguments)
    }};
}

impl Db {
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
        matches!(self.0, Link::Pool(Pool::Sqlite(_)) | Link::Sqlite(_))
    }

    async fn rows(&mut self, sql: String, params: Vec<Param>) -> Result<Vec<Row>> {
        let sqlite = |rows: Vec<_>| rows.into_iter().map(Row::Sqlite).collect();
        let postgres = |rows: Vec<_>| rows.into_iter().map(Row::Postgres).collect();
        Ok(match &mut self.0 {
            Link::Pool(Pool::Sqlite(pool)) => sqlite(query!(Sqlite, sql, params).fetch_all(&*pool).await?),
            Link::Pool(Pool::Postgres(pool)) => postgres(query!(Postgres, sql, params).fetch_all(&*pool).await?),
            Link::Sqlite(open) => sqlite(query!(Sqlite, sql, params).fetch_all(&mut **open).await?),
            Link::Postgres(open) => postgres(query!(Postgres, sql, params).fetch_all(&mut **open).await?),
        })
    }

    async fn execute(&mut self, sql: String, params: Vec<Param>) -> Result<u64> {
        Ok(match &mut self.0 {
            Link::Sqlite(open) => query!(Sqlite, sql, params).execute(&mut **open).await?.rows_affected(),
            Link::Postgres(open) => query!(Postgres, sql, params).execute(&mut **open).await?.rows_affected(),
            Link::Pool(_) => unreachable!("only a Write executes, and it has a transaction"),
        })
    }
}

/// A WHERE clause built from the conditions that apply, so that each form gets its own plan.
#[derive(Default, Clone)]
pub(crate) struct Filter {
    conditions: Vec<String>,
    pub params: Vec<Param>,
}

impl Filter {
    /// Adds `condition`, with `?` standing for `value`, if there is a value.
    pub fn and(mut self, condition: &str, value: Option<impl crate::value::Bind>) -> Self {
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
