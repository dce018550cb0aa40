//! Collections: the queries for exported resources that each node's last compile made.
//!
//! A *collector* is a node that has any. A collection is *open* from its query until that compile's catalog arrives.
//! Its column `lag` is 0 while the query would get the same answer, 1 once the answer has changed, and 2 once a
//! converge has started after that.

use serde_json::Value;
use thenward_model::fleet::node::NodeId;
use thenward_query::Collector;

use crate::database::db::on_conflict_update;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// One of the queries with which nodes collect a type of resource.
pub struct CollectorQuery {
    /// A hash that identifies the query.
    pub digest: String,
    pub condition: Value,
}

/// A node whose collected resources are out of date.
pub struct CollectorRow {
    pub node: NodeId,
    pub name: String,
    pub role: Option<String>,
    /// Whether no converge has started on the node since it last fell out of date.
    pub is_untried: bool,
}

impl Db {
    /// The distinct queries with which nodes collect this type.
    pub async fn collector_queries(&mut self, kind: &str) -> Result<Vec<CollectorQuery>> {
        let sql = "SELECT digest, min(condition) AS condition FROM collections WHERE type = $1 GROUP BY digest";
        let read = |row: &Row| Ok(CollectorQuery { digest: row.get("digest")?, condition: row.json("condition")? });
        self.all(sql, params![kind], read).await
    }

    /// Each distinct combination of a role, a type that its nodes collect, and the condition that they use.
    pub async fn collector_queries_by_role(&mut self) -> Result<Vec<(Option<String>, String, Value)>> {
        let sql = "SELECT DISTINCT n.role, c.type, c.condition FROM collections c JOIN nodes n ON n.id = c.node_id";
        self.all(sql, params![], |row| Ok((row.get("role")?, row.get("type")?, row.json("condition")?))).await
    }

    /// How many nodes of each role collect anything.
    pub async fn collectors_by_role(&mut self) -> Result<Vec<(Option<String>, u64)>> {
        let sql =
            "SELECT role, count(*) AS nodes FROM nodes WHERE id IN (SELECT node_id FROM collections) GROUP BY role";
        self.all(sql, params![], |row| Ok((row.get("role")?, row.get("nodes")?))).await
    }

    /// The nodes whose collected resources are out of date, sorted by name.
    pub async fn collectors_stale(&mut self) -> Result<Vec<CollectorRow>> {
        let sql = "SELECT n.id, n.name, n.role, behind.lag FROM nodes n
                   JOIN (SELECT node_id, min(lag) AS lag FROM collections WHERE lag > 0 GROUP BY node_id) behind
                   ON behind.node_id = n.id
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

    /// Whether a node's collected resources are out of date, and no converge has started on it since.
    pub async fn collector_awaits_converge(&mut self, node: NodeId) -> Result<bool> {
        self.value("SELECT count(*) AS value FROM collections WHERE node_id = $1 AND lag = 1", params![node]).await
    }

    /// The queries that a node's last compile made.
    pub async fn collections_of(&mut self, node: NodeId) -> Result<Vec<Collector>> {
        let sql = "SELECT n.name, c.type, c.condition FROM collections c JOIN nodes n ON n.id = c.node_id
                   WHERE n.id = $1 ORDER BY c.type, c.digest";
        let read = |row: &Row| {
            Ok(Collector { node: row.get("name")?, kind: row.get("type")?, condition: row.json("condition")? })
        };
        self.all(sql, params![node], read).await
    }

    /// Each condition with which a type is collected, and the nodes that use it.
    pub async fn collections_of_type(&mut self, kind: &str) -> Result<Vec<(Value, Vec<NodeId>)>> {
        let sql = "SELECT condition, '[' || string_agg(CAST(node_id AS TEXT), ',') || ']' AS nodes
                   FROM collections WHERE type = $1 GROUP BY condition";
        self.all(sql, params![kind], |row| Ok((row.json("condition")?, row.json("nodes")?))).await
    }

    /// Whether the node's current compile has already made this query, and the answer has not changed since.
    pub async fn collection_is_open(&mut self, node: &str, digest: &str) -> Result<bool> {
        let sql = "SELECT count(*) AS value FROM collections
                   WHERE node_id = (SELECT id FROM nodes WHERE name = $1)
                   AND digest = $2 AND is_open = 1 AND lag = 0";
        self.value(sql, params![node, digest]).await
    }
}

impl Write {
    /// Records that a node's compile has made a query, whose answer is therefore up to date.
    pub async fn collection_open(&mut self, node: NodeId, digest: &str, collector: &Collector) -> Result<()> {
        let row = params![node, digest, true, 0_i64, collector.kind, Json(&collector.condition)];
        let tail = on_conflict_update("node_id, digest", "is_open, lag");
        let head = "INSERT INTO collections (node_id, digest, is_open, lag, type, condition)";
        self.insert_many(head, vec![row], &tail).await
    }

    /// Marks a query's answer as changed, for every node that made it except the exporter. Returns those nodes' roles.
    pub async fn collections_mark_stale(
        &mut self,
        kind: &str,
        digest: &str,
        exporter: NodeId,
    ) -> Result<Vec<Option<String>>> {
        let affected = "type = $1 AND digest = $2 AND node_id <> $3";
        let params = params![kind, digest, exporter];
        self.execute(format!("UPDATE collections SET lag = 1 WHERE {affected} AND lag <> 1"), params.clone()).await?;
        let sql = format!("SELECT DISTINCT role FROM collections JOIN nodes ON id = node_id WHERE {affected}");
        self.all(sql, params, |row| row.get("role")).await
    }

    /// Records that a converge has started on a node, for each of its collections that is out of date.
    pub async fn collections_mark_converge_started(&mut self, node: NodeId) -> Result<()> {
        self.execute("UPDATE collections SET lag = 2 WHERE lag = 1 AND node_id = $1", params![node]).await?;
        Ok(())
    }

    /// Ends a node's compile, and deletes the collections that it did not repeat. Returns whether any are left.
    pub async fn collections_close(&mut self, node: NodeId) -> Result<bool> {
        self.execute("DELETE FROM collections WHERE node_id = $1 AND is_open = 0", params![node]).await?;
        Ok(self.execute("UPDATE collections SET is_open = 0 WHERE node_id = $1", params![node]).await? > 0)
    }
}
