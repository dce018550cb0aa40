//! Collections: the queries for exported resources that each node's last compile made.
//!
//! A *collector* is a node that has any. A collection is *open* from its query until that compile's catalog arrives.
//! Its column `lag` is 0 while the query would get the same answer, 1 once the answer has changed, and 2 once a
//! converge has started after that. While it is 1, the collection and its node are *untried*.

use std::collections::BTreeSet;

use serde_json::Value;
use thenward_model::fleet::node::{Node, NodeId};
use thenward_query::Collector;

use super::collection_terms::{UNKNOWN_TERM, role_from, role_text};
use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// A node whose collected resources are out of date.
pub struct CollectorRow {
    pub name: String,
    pub role: Option<String>,
}

impl Db {
    /// Each distinct combination of a role, a type that its nodes collect, and the condition that they use.
    pub async fn collector_queries_by_role(&mut self) -> Result<Vec<(Option<String>, String, Value)>> {
        let sql = "SELECT DISTINCT n.role, c.type, c.condition FROM collections c JOIN nodes n ON n.id = c.node_id
                   ORDER BY c.condition";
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
        let sql =
            "SELECT name, role FROM nodes WHERE id IN (SELECT node_id FROM collections WHERE lag > 0) ORDER BY name";
        self.all(sql, params![], |row| Ok(CollectorRow { name: row.get("name")?, role: row.get("role")? })).await
    }

    /// The names of a role's untried collectors, in order.
    pub async fn collectors_untried(&mut self, role: Option<&str>) -> Result<Vec<String>> {
        let sql = "SELECT name FROM nodes
                   WHERE id IN (SELECT node_id FROM collection_terms WHERE role = $1 AND is_untried = 1) ORDER BY name";
        self.all(sql, params![role_text(role)], |row| row.get("name")).await
    }

    /// The roles that have untried collectors. If a node is named, only that node counts.
    pub async fn collector_roles_untried(&mut self, node: Option<&str>) -> Result<Vec<Option<String>>> {
        let filter = Filter::default().and_sql("is_untried = 1".into());
        let filter = filter.and("node_id = (SELECT id FROM nodes WHERE name = ?)", node);
        let sql = format!("SELECT DISTINCT role FROM collection_terms {}", filter.sql());
        self.all(sql, filter.params, |row| Ok(role_from(row.get("role")?))).await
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
    ///
    /// Every resource that the query can find must have one of `terms`.
    pub async fn collection_open(
        &mut self,
        node: &Node,
        digest: &str,
        collector: &Collector,
        terms: &BTreeSet<i64>,
    ) -> Result<()> {
        let row = params![node.id, digest, true, 0_i64, collector.kind, Json(&collector.condition)];
        let tail = on_conflict_update("node_id, digest", "is_open, lag");
        let head = "INSERT INTO collections (node_id, digest, is_open, lag, type, condition)";
        self.insert_many(head, vec![row], &tail).await?;

        self.delete_terms(node.id, digest).await?;
        let role = role_text(node.role.as_deref());
        let rows = terms.iter().map(|term| params![node.id, digest, *term, role, false]).collect();
        self.insert_many("INSERT INTO collection_terms (node_id, digest, term, role, is_untried)", rows, "").await
    }

    /// Opens a collection that is already stored with its terms, and returns whether there was one.
    ///
    /// Most compiles repeat the queries of the one before. This changes one row for each, and not the node's.
    pub async fn collection_reopen(&mut self, node: &str, digest: &str) -> Result<bool> {
        let sql = "UPDATE collections SET is_open = 1, lag = 0
                   WHERE node_id = (SELECT id FROM nodes WHERE name = $1) AND digest = $2 AND NOT EXISTS (
                       SELECT 1 FROM collection_terms t
                       WHERE t.node_id = collections.node_id AND t.digest = $2 AND t.term = $3)
                   RETURNING node_id";
        let reopened = self.optional(sql, params![node, digest, UNKNOWN_TERM], |row| row.get::<NodeId>("node_id"));
        let Some(node) = reopened.await? else { return Ok(false) };
        let sql = "UPDATE collection_terms SET is_untried = 0 WHERE node_id = $1 AND digest = $2 AND is_untried = 1";
        self.execute(sql, params![node, digest]).await?;
        Ok(true)
    }

    /// Records that a converge has started on a node, for each of its collections that is out of date.
    pub async fn collections_mark_converge_started(&mut self, node: NodeId) -> Result<()> {
        if self.execute("UPDATE collections SET lag = 2 WHERE lag = 1 AND node_id = $1", params![node]).await? > 0 {
            self.execute("UPDATE collection_terms SET is_untried = 0 WHERE node_id = $1", params![node]).await?;
        }
        Ok(())
    }

    /// Ends a node's compile, and deletes the collections that it did not repeat. Returns whether any are left.
    pub async fn collections_close(&mut self, node: NodeId) -> Result<bool> {
        let sql = "DELETE FROM collections WHERE node_id = $1 AND is_open = 0 RETURNING digest";
        for digest in self.all(sql, params![node], |row| row.get::<String>("digest")).await? {
            self.delete_terms(node, &digest).await?;
        }
        Ok(self.execute("UPDATE collections SET is_open = 0 WHERE node_id = $1", params![node]).await? > 0)
    }

    /// Deletes all of a node's collections.
    pub async fn collections_delete(&mut self, node: NodeId) -> Result<()> {
        for table in ["collections", "collection_terms"] {
            self.execute(format!("DELETE FROM {table} WHERE node_id = $1"), params![node]).await?;
        }
        Ok(())
    }

    async fn delete_terms(&mut self, node: NodeId, digest: &str) -> Result<()> {
        self.execute("DELETE FROM collection_terms WHERE node_id = $1 AND digest = $2", params![node, digest]).await?;
        Ok(())
    }
}
