//! Every row of every table, in a form that either database takes back.

use std::collections::BTreeMap;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use crate::database::db::{Link, Pool};
use crate::database::value::Cells;
use crate::database::value::{Param, Row};
use crate::{Db, Result, Store, Write};

/// On PostgreSQL, each table that numbers its rows, with its sequence.
const SEQUENCES: &str =
    "SELECT table_name::text AS name, pg_get_serial_sequence(table_name, column_name)::regclass AS id
    FROM information_schema.columns WHERE table_schema = current_schema() AND is_identity = 'YES'";

/// The last id that each table has given out. It may be a deleted row's, which other rows still name.
pub type Counters = BTreeMap<String, i64>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<(String, Kind)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Integer,
    Text,
    Bytes,
}

pub type Rows<'a> = BoxStream<'a, Result<Vec<Param>>>;

/// The database as it was at one moment. It holds up no writer.
pub struct Snapshot(Db);

impl Store {
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let pools = self.pools();
        let link = match &pools.readers {
            Pool::Sqlite(pool) => Link::Sqlite(pool.begin_reading().await?),
            Pool::Postgres(pool) => {
                let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0";
                Link::Postgres(pool.begin_with(begin).await?)
            }
        };
        Ok(Snapshot(self.db(link, pools.cut)))
    }
}

impl Snapshot {
    /// The last migration, or 0.
    pub async fn schema(&mut self) -> Result<i64> {
        self.0.value("SELECT coalesce(max(version), 0) AS value FROM _sqlx_migrations", params![]).await
    }

    pub async fn counters(&mut self) -> Result<Counters> {
        let sql = match self.0.is_sqlite() {
            true => "SELECT name, seq FROM sqlite_sequence".into(),
            false => {
                format!("SELECT name, coalesce(pg_sequence_last_value(id), 0) AS seq FROM ({SEQUENCES}) AS numbered")
            }
        };
        let counters = self.0.all(sql, params![], |row| Ok((row.get("name")?, row.get("seq")?))).await?;
        Ok(counters.into_iter().filter(|(_, last)| *last > 0).collect())
    }

    pub async fn tables(&mut self) -> Result<Vec<Table>> {
        self.0.tables().await
    }

    /// `table` is one of [`Self::tables`].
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
        let cells = match &mut self.link {
            Link::Sqlite(open) => open.stream(sql).map_ok(Cells::Sqlite).boxed(),
            Link::Postgres(open) => {
                sqlx::query(AssertSqlSafe(sql)).fetch(&mut **open).map_ok(Cells::Postgres).err_into().boxed()
            }
            Link::Pool(_) => unreachable!("only a transaction is read whole"),
        };
        let rows = cells.map_ok(move |cells| Row { cells, read_at });
        let cells = |row: Result<Row>| {
            let row = row?;
            let cell = |(column, kind): &(String, Kind)| match kind {
                Kind::Integer => row.get(column).map(Param::Integer),
                Kind::Text => row.get(column).map(Param::Text),
                Kind::Bytes => row.get(column).map(Param::Bytes),
            };
            table.columns.iter().map(cell).collect()
        };
        rows.map(cells).boxed()
    }
    /// In the order in which they were made, so each comes after those that it refers to.
    pub async fn tables(&mut self) -> Result<Vec<Table>> {
        let sql = match self.is_sqlite() {
            true => "SELECT t.name AS relation, c.name AS field, lower(c.type) AS kind FROM sqlite_schema t, pragma_table_info(t.name) c
                     WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.rowid, c.cid",
            false => "SELECT t.relname::text AS relation, c.attname::text AS field, c.atttypid::regtype::text AS kind
                      FROM pg_class t JOIN pg_attribute c ON c.attrelid = t.oid AND c.attnum > 0 AND NOT c.attisdropped
                      WHERE t.relkind = 'r' AND t.relnamespace = current_schema()::regnamespace ORDER BY t.oid, c.attnum",
        };
        let read = |row: &Row| {
            let kind = match row.get::<String>("kind")?.as_str() {
                "text" => Kind::Text,
                "blob" | "bytea" => Kind::Bytes,
                _ => Kind::Integer,
            };
            Ok((row.get::<String>("relation")?, (row.get("field")?, kind)))
        };
        let columns = self.all(sql, params![], read).await?;
        let table = |columns: &[(String, (String, Kind))]| Table {
            name: columns[0].0.clone(),
            columns: columns.iter().map(|(_, column)| column.clone()).collect(),
        };
        Ok(columns
            .chunk_by(|one, next| one.0 == next.0)
            .map(table)
            .filter(|table| table.name != "_sqlx_migrations")
            .collect())
    }
}

impl Write {
    /// Readies a database that has only been migrated for [`Self::rows_load`], and gives its tables. None if it has been used.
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

    /// `table` is one of those that [`Self::load_begin`] gave.
    pub async fn rows_load(&mut self, table: &Table, rows: Vec<Vec<Param>>) -> Result<()> {
        let columns: Vec<_> = table.columns.iter().map(|(name, _)| name.as_str()).collect();
        self.insert_many(&format!("INSERT INTO {} ({})", table.name, columns.join(", ")), rows, "").await
    }

    /// What has been loaded into `table`.
    pub fn rows_loaded<'a>(&'a mut self, table: &'a Table) -> Rows<'a> {
        self.db.rows_of(table)
    }

    /// Commits.
    pub async fn load_end(mut self, counters: &Counters) -> Result<()> {
        let sql = match self.is_sqlite() {
            true => {
                self.execute("DELETE FROM sqlite_sequence", params![]).await?;
                "INSERT INTO sqlite_sequence (name, seq) VALUES ($1, $2)".into()
            }
            false => format!("SELECT setval(id, $2) FROM ({SEQUENCES}) AS numbered WHERE name = $1"),
        };
        for (table, last) in counters {
            self.execute(&sql, params![table, last]).await?;
        }
        // Or PostgreSQL would plan for empty tables until it next looks.
        if !self.is_sqlite() {
            for table in self.tables().await? {
                self.execute(format!("ANALYZE {}", table.name), params![]).await?;
            }
        }
        self.commit().await
    }
}
