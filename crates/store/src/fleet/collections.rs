//! Which exports each node's last compile asked for.

use serde_json::Value;
use thenward_model::fleet::node::NodeId;
use thenward_query::Collector;

use crate::database::db::or_update;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// One way in which a type is collected.
pub struct CollectorQuery {
    pub digest: String,
    pub condition: Value,
}

pub struct CollectorRow {
    pub node: NodeId,
    pub name: String,
    pub role: Option<String>,
    /// Whether no converge has started on it since it last fell behind.
    pub is_untried: bool,
}

impl Db {
    pub async fn collector_queries(&mut self, kind: &str) -> Result<Vec<CollectorQuery>> {
        let sql = "SELECT digest, min(condition) AS condition FROM collections WHERE type = $1 GROUP BY digest";
        self.all(sql, params![kind], |row| {
            Ok(CollectorQuery { digest: row.get("digest")?, condition: row.json("condition")? })
        })
        .await
    }

    /// Each role, with each type that it collects and each condition that it does so with.
    pub async fn collector_queries_by_role(&mut self) -> Result<Vec<(Option<String>, String, Value)>> {
        let sql = "SELECT DISTINCT n.role, c.type, c.condition FROM collections c JOIN nodes n ON n.id = c.node_id";
        self.all(sql, params![], |row| Ok((row.get("role")?, row.get("type")?, row.json("condition")?))).await
    }

    pub async fn collectors_by_role(&mut self) -> Result<Vec<(Option<String>, u64)>> {
        let sql =
            "SELECT role, count(*) AS nodes FROM nodes WHERE id IN (SELECT node_id FROM collections) GROUP BY role";
        self.all(sql, params![], |row| Ok((row.get("role")?, row.get("nodes")?))).await
    }

    /// By name.
    pub async fn collectors_behind(&mut self) -> Result<Vec<CollectorRow>> {
        let sql = "SELECT n.id, n.name, n.role, behind.lag FROM nodes n
                   JOIN (SELECT node_id, min(lag) AS lag FROM collections WHERE lag > 0 GROUP BY node_id) behind ON behind.node_id = n.id
                   ORDER BY n.name";
        let read = |row: &Row| {
            Ok(CollectorRow {
                node: row.get("id")?,
                name: row.get("name")?,
                role: row.get("role")?,
                is_untried: row.get::<i64>("lag")? == 1,
            })
        };
        self.all(sql, params![], read).await
    }

    pub async fn collector_awaits_converge(&mut self, node: NodeId) -> Result<bool> {
        self.value("SELECT count(*) AS value FROM collections WHERE node_id = $1 AND lag = 1", params![node]).await
    }

    pub async fn collections_of(&mut self, node: NodeId) -> Result<Vec<Collector>> {
        let sql = "SELECT n.name, c.type, c.condition FROM collections c JOIN nodes n ON n.id = c.node_id WHERE n.id = $1 ORDER BY c.type, c.digest";
        let read = |row: &Row| {
            Ok(Collector { node: row.get("name")?, kind: row.get("type")?, condition: row.json("condition")? })
        };
        self.all(sql, params![node], read).await
    }

    /// Each condition that a type is collected with, and the nodes that do so.
    pub async fn collections_of_type(&mut self, kind: &str) -> Result<Vec<(Value, Vec<NodeId>)>> {
        let sql = "SELECT condition, '[' || string_agg(CAST(node_id AS TEXT), ',') || ']' AS nodes FROM collections WHERE type = $1 GROUP BY condition";
        self.all(sql, params![kind], |row| Ok((row.json("condition")?, row.json("nodes")?))).await
    }

    pub async fn collection_is_open(&mut self, node: &str, digest: &str) -> Result<bool> {
        let sql = "SELECT count(*) AS value FROM collections WHERE node_id = (SELECT id FROM nodes WHERE name = $1) AND digest = $2 AND is_open = 1 AND lag = 0";
        self.value(sql, params![node, digest]).await
    }
}

impl Write {
    pub async fn collection_open(&mut self, node: NodeId, digest: &str, collector: &Collector) -> Result<()> {
        let row = params![node, digest, true, 0_i64, collector.kind, Json(&collector.condition)];
        let tail = or_update("node_id, digest", "is_open, lag");
        self.insert_many("INSERT INTO collections (node_id, digest, is_open, lag, type, condition)", vec![row], &tail)
            .await
    }

    /// Notes that this wish's answer has changed for all but the exporter. Gives their roles.
    pub async fn collections_outdate(
        &mut self,
        kind: &str,
        digest: &str,
        exporter: NodeId,
    ) -> Result<Vec<Option<String>>> {
        let those = "type = $1 AND digest = $2 AND node_id <> $3";
        let params = params![kind, digest, exporter];
        self.execute(format!("UPDATE collections SET lag = 1 WHERE {those} AND lag <> 1"), params.clone()).await?;
        let sql = format!("SELECT DISTINCT role FROM collections JOIN nodes ON id = node_id WHERE {those}");
        self.all(sql, params, |row| row.get("role")).await
    }

    pub async fn collections_note_tried(&mut self, node: NodeId) -> Result<()> {
        self.execute("UPDATE collections SET lag = 2 WHERE lag = 1 AND node_id = $1", params![node]).await.map(drop)
    }

    /// Drops those that the compile did not repeat. Answers whether any are left.
    pub async fn collections_close(&mut self, node: NodeId) -> Result<bool> {
        self.execute("DELETE FROM collections WHERE node_id = $1 AND is_open = 0", params![node]).await?;
        Ok(self.execute("UPDATE collections SET is_open = 0 WHERE node_id = $1", params![node]).await? > 0)
    }
}
