//! Reads and loads every row of every table, for backups. A dump from either database can be loaded into either.

use std::collections::BTreeMap;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use crate::database::db::{Connection, Pool};
use crate::database::value::Cells;
use crate::database::value::{Param, Row};
use crate::{Db, Result, Store, Write};

/// A query for PostgreSQL that lists each table with generated ids, and the sequence that generates them.
const SEQUENCES: &str =
    "SELECT table_name::text AS name, pg_get_serial_sequence(table_name, column_name)::regclass AS id
    FROM information_schema.columns WHERE table_schema = current_schema() AND is_identity = 'YES'";

/// The last id that each table has generated. It may belong to a deleted row that other rows still refer to.
pub type Counters = BTreeMap<String, i64>;

/// A table's name, and the name and type of each of its columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<(String, Kind)>,
}

/// The type of a column.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Integer,
    Text,
    Bytes,
}

/// A stream of a table's rows, each with its values in the order of [`Table::columns`].
pub type Rows<'a> = BoxStream<'a, Result<Vec<Param>>>;

/// A read-only view of the database as it was at one moment. It does not block writers.
pub struct Snapshot(Db);

impl Store {
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let pools = self.pools();
        let connection = match pools.readers_for_thread() {
            Pool::Sqlite(pool) => Connection::Sqlite(pool.begin_reading().await?),
            Pool::Postgres(pool) => {
                let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
                             SET LOCAL idle_in_transaction_session_timeout = 0";
                Connection::Postgres(pool.begin_with(begin).await?)
            }
        };
        Ok(Snapshot(self.db(connection, pools.disconnected)))
    }
}

impl Snapshot {
    /// The version of the last migration that was applied, or 0.
    pub async fn schema(&mut self) -> Result<i64> {
        self.0.value("SELECT coalesce(max(version), 0) AS value FROM _sqlx_migrations", params![]).await
    }

    /// The last id that each table has generated. Tables that have generated none are left out.
    pub async fn counters(&mut self) -> Result<Counters> {
        let sql = if self.0.is_sqlite() {
            "SELECT name, seq FROM sqlite_sequence".into()
        } else {
            format!("SELECT name, coalesce(pg_sequence_last_value(id), 0) AS seq FROM ({SEQUENCES}) AS numbered")
        };
        let counters = self.0.all(sql, params![], |row| Ok((row.get("name")?, row.get("seq")?))).await?;
        Ok(counters.into_iter().filter(|(_, last)| *last > 0).collect())
    }

    pub async fn tables(&mut self) -> Result<Vec<Table>> {
        self.0.tables().await
    }

    /// Streams the rows of `table`, which must be one of [`Self::tables`].
    pub fn rows<'a>(&'a mut self, table: &'a Table) -> Rows<'a> {
        self.0.rows_of(table)
    }

    pub async fn count(&mut self, table: &Table) -> Result<u64> {
        self.0.value(format!("SELECT count(*) AS value FROM {}", table.name), params![]).await
    }
}

impl Db {
    fn rows_of<'a>(&'a mut self, table: &'a Table) -> Rows<'a> {
        let sql = format!("SELECT * FROM {}", table.name);
        let read_at = self.now();
        let cells = match &mut self.connection {
            Connection::Sqlite(transaction) => transaction.stream(sql).map_ok(Cells::Sqlite).boxed(),
            Connection::Postgres(transaction) => {
                sqlx::query(AssertSqlSafe(sql)).fetch(&mut **transaction).map_ok(Cells::Postgres).err_into().boxed()
            }
            Connection::Pool(_) => unreachable!("only a transaction is read whole"),
        };
        let rows = cells.map_ok(move |cells| Row { cells, read_at });
        let values_of = |row: Result<Row>| {
            let row = row?;
            let cell = |(column, kind): &(String, Kind)| match kind {
                Kind::Integer => row.get(column).map(Param::Integer),
                Kind::Text => row.get(column).map(Param::Text),
                Kind::Bytes => row.get(column).map(Param::Bytes),
            };
            table.columns.iter().map(cell).collect()
        };
        rows.map(values_of).boxed()
    }

    /// Every table except that of the migrations, in the order of creation, so each follows those that it refers to.
    pub async fn tables(&mut self) -> Result<Vec<Table>> {
        let sql = if self.is_sqlite() {
            "SELECT t.name AS relation, c.name AS field, lower(c.type) AS kind
             FROM sqlite_schema t, pragma_table_info(t.name) c
             WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.rowid, c.cid"
        } else {
            "SELECT t.relname::text AS relation, c.attname::text AS field, c.atttypid::regtype::text AS kind
             FROM pg_class t JOIN pg_attribute c ON c.attrelid = t.oid AND c.attnum > 0 AND NOT c.attisdropped
             WHERE t.relkind = 'r' AND t.relnamespace = current_schema()::regnamespace ORDER BY t.oid, c.attnum"
        };
        let read = |row: &Row| {
            let kind = match row.get::<String>("kind")?.as_str() {
                "text" => Kind::Text,
                "blob" | "bytea" => Kind::Bytes,
                _ => Kind::Integer,
            };
            Ok((row.get::<String>("relation")?, (row.get("field")?, kind)))
        };
        let mut tables: Vec<Table> = Vec::new();
        for (name, column) in self.all(sql, params![], read).await? {
            match tables.last_mut() {
                Some(table) if table.name == name => table.columns.push(column),
                _ => tables.push(Table { name, columns: vec![column] }),
            }
        }
        tables.retain(|table| table.name != "_sqlx_migrations");
        Ok(tables)
    }
}

impl Write {
    /// Prepares a freshly migrated database for [`Self::rows_load`], and returns its tables.
    ///
    /// The answer is `None` if the database has ever been written to.
    pub async fn load_begin(&mut self) -> Result<Option<Vec<Table>>> {
        if self.revision > 1 {
            return Ok(None);
        }
        if !self.is_sqlite() {
            self.execute("SET LOCAL idle_in_transaction_session_timeout = 0", params![]).await?;
        }
        self.execute("DELETE FROM writer", params![]).await?;
        self.tables().await.map(Some)
    }

    /// Inserts rows into `table`, which must be one of those that [`Self::load_begin`] returned.
    pub async fn rows_load(&mut self, table: &Table, rows: Vec<Vec<Param>>) -> Result<()> {
        let columns: Vec<_> = table.columns.iter().map(|(name, _)| name.as_str()).collect();
        self.insert_many(&format!("INSERT INTO {} ({})", table.name, columns.join(", ")), rows, "").await
    }

    /// Streams the rows that have been loaded into `table` so far.
    pub fn rows_loaded<'a>(&'a mut self, table: &'a Table) -> Rows<'a> {
        self.db.rows_of(table)
    }

    /// Restores the tables' id counters, and commits the load.
    pub async fn load_end(mut self, counters: &Counters) -> Result<()> {
        let sql = if self.is_sqlite() {
            self.execute("DELETE FROM sqlite_sequence", params![]).await?;
            "INSERT INTO sqlite_sequence (name, seq) VALUES ($1, $2)".into()
        } else {
            format!("SELECT setval(id, $2) FROM ({SEQUENCES}) AS numbered WHERE name = $1")
        };
        for (table, last) in counters {
            self.execute(&sql, params![table, last]).await?;
        }
        // Without this, PostgreSQL would plan queries for empty tables until it next gathers statistics.
        if !self.is_sqlite() {
            for table in self.tables().await? {
                self.execute(format!("ANALYZE {}", table.name), params![]).await?;
            }
        }
        self.commit().await
    }
}
