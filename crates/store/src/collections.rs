//! Which exports each node's last compile asked for.

use serde_json::Value;
use thenward_model::node::NodeId;
use thenward_query::Collector;

use crate::db::or_update;
use crate::value::{Json, Row};
use crate::{Db, Result, Write};

impl Db {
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
        let sql = "SELECT count(*) AS value FROM collections WHERE node_id = (SELECT id FROM nodes WHERE name = $1) AND digest = $2 AND is_open = 1";
        self.value(sql, params![node, digest]).await
    }
}

impl Write {
    pub async fn collection_open(&mut self, node: NodeId, digest: &str, collector: &Collector) -> Result<()> {
        let row = params![node, digest, true, collector.kind, Json(&collector.condition)];
        let tail = or_update("node_id, digest", "is_open");
        self.insert_many("INSERT INTO collections (node_id, digest, is_open, type, condition)", vec![row], &tail).await
    }

    /// Drops those that the compile did not repeat. Answers whether any are left.
    pub async fn collections_close(&mut self, node: NodeId) -> Result<bool> {
        self.execute("DELETE FROM collections WHERE node_id = $1 AND is_open = 0", params![node]).await?;
        Ok(self.execute("UPDATE collections SET is_open = 0 WHERE node_id = $1", params![node]).await? > 0)
    }
}
