//! Finds earlier catalogs, and the changes to facts that came between them.

use chrono::{DateTime, Utc};
use thenward_model::changes::history::CatalogVersion;
use thenward_model::core::list::List;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::facts::FactChanges;
use thenward_model::fleet::node::NodeId;

use crate::catalogs::Contents;
use crate::database::db::Filter;
use crate::database::value::Row;
use crate::{Db, Result};

const VERSION_COLUMNS: &str = "id, node_id, produced_at, replaced_at, environment, header";

impl Db {
    /// One page of a node's catalogs, newest first.
    pub async fn catalog_versions(
        &mut self,
        node: NodeId,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<CatalogVersion>> {
        let total = self.value("SELECT count(*) AS value FROM catalogs WHERE node_id = $1", params![node]).await?;
        let filter = Filter::default().and("node_id = ?", Some(node)).and("id < ?", before);
        let (page, params) = filter.page("id DESC", size);
        let items = self.all(format!("SELECT {VERSION_COLUMNS} FROM catalogs {page}"), params, read_version).await?;
        Ok(List::page(items, size, total, |version| version.id.to_string()))
    }

    /// A node's newest catalog whose id is at most `id`, with its contents.
    pub async fn catalog_up_to(&mut self, node: NodeId, id: i64) -> Result<Option<(CatalogVersion, Contents)>> {
        let sql = "SELECT * FROM catalogs WHERE node_id = $1 AND id <= $2 ORDER BY id DESC LIMIT 1";
        self.optional(sql, params![node, id], |row| Ok((read_version(row)?, row.unpack("contents")?))).await
    }

    /// The catalog that a node had at some time.
    pub async fn catalog_at(&mut self, node: NodeId, time: DateTime<Utc>) -> Result<Option<CatalogVersion>> {
        let sql = format!(
            "SELECT {VERSION_COLUMNS} FROM catalogs WHERE node_id = $1 AND produced_at <= $2 ORDER BY id DESC LIMIT 1"
        );
        self.optional(sql, params![node, time], read_version).await
    }

    /// The catalogs that were first compiled in an environment in a span of time, oldest first.
    pub async fn catalogs_compiled_in(
        &mut self,
        environment: &str,
        (from, to): (DateTime<Utc>, DateTime<Utc>),
    ) -> Result<Vec<(NodeId, CatalogVersion)>> {
        let sql = format!(
            "SELECT {VERSION_COLUMNS} FROM catalogs
             WHERE environment = $1 AND produced_at BETWEEN $2 AND $3 ORDER BY id"
        );
        self.all(sql, params![environment, from, to], |row| Ok((row.get("node_id")?, read_version(row)?))).await
    }

    /// The newest changes to a node's facts after `from` and up to `to`, newest first.
    pub async fn fact_changes_between(
        &mut self,
        node: NodeId,
        (from, to): (DateTime<Utc>, DateTime<Utc>),
        limit: u32,
    ) -> Result<Vec<FactChanges>> {
        let sql = "SELECT * FROM fact_changes WHERE node_id = $1 AND at > $2 AND at <= $3 ORDER BY id DESC LIMIT $4";
        let read = |row: &Row| Ok(FactChanges { at: row.get("at")?, changes: row.unpack("changes")? });
        self.all(sql, params![node, from, to, limit], read).await
    }
}

fn read_version(row: &Row) -> Result<CatalogVersion> {
    Ok(CatalogVersion {
        id: row.get("id")?,
        produced_at: row.get("produced_at")?,
        replaced_at: row.get("replaced_at")?,
        environment: row.get("environment")?,
        version: row.json::<CatalogHeader>("header")?.version,
    })
}
