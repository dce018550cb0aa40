//! Nodes and their facts.

use chrono::{DateTime, Utc};
use thenward_model::JsonObject;
use thenward_model::node::{Disabled, Node, NodeId, NodeState, Presence};
use thenward_model::run::RunState;
use thenward_model::task::Task;

use crate::db::or_update;
use crate::value::{Json, Row};
use crate::{Db, Packed, Result, Write};

#[derive(Debug, Clone, PartialEq)]
pub struct NodeRow {
    pub node: Node,
    pub last_run_state: Option<RunState>,
    /// Grows with every change to any node.
    pub changed: i64,
}

/// A place in the order in which facts changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FactsCursor {
    changed: i64,
    node: i64,
}

impl NodeRow {
    /// A node falls silent with no change to its row.
    pub fn refresh_state(&mut self, now: DateTime<Utc>) {
        self.node.state = NodeState::of(self.last_run_state.zip(self.node.last_run_at), now);
    }
}

impl Db {
    pub async fn node_named(&mut self, name: &str) -> Result<Option<Node>> {
        self.optional("SELECT * FROM nodes WHERE name = $1", params![name], |row| Ok(read(row)?.node)).await
    }

    pub async fn nodes_changed_since(&mut self, changed: i64) -> Result<Vec<NodeRow>> {
        self.all("SELECT * FROM nodes WHERE changed > $1", params![changed], read).await
    }

    /// Its facts and its tasks.
    pub async fn node_facts(&mut self, node: NodeId) -> Result<(JsonObject, Vec<Task>)> {
        let sql = "SELECT facts, tasks FROM node_facts WHERE node_id = $1";
        let found = self.optional(sql, params![node], |row| Ok((row.unpack("facts")?, row.json("tasks")?))).await?;
        Ok(found.unwrap_or_default())
    }

    /// Each set of tasks that some nodes have, and how many have it.
    pub async fn node_task_sets(&mut self) -> Result<Vec<(Vec<Task>, u64)>> {
        let sql = "SELECT tasks, count(*) AS nodes FROM node_facts GROUP BY tasks ORDER BY nodes DESC LIMIT 1000";
        self.all(sql, params![], |row| Ok((row.json("tasks")?, row.get("nodes")?))).await
    }

    /// Gives what `pick` takes from each of the next few nodes' facts, so that few are in memory at once.
    pub async fn node_facts_after<T>(
        &mut self,
        cursor: FactsCursor,
        pick: impl Fn(&JsonObject) -> T,
    ) -> Result<Vec<(FactsCursor, NodeId, T)>> {
        let sql = "SELECT * FROM node_facts WHERE (changed, node_id) > ($1, $2) ORDER BY changed, node_id LIMIT 200";
        let read = |row: &Row| {
            let cursor = FactsCursor { changed: row.get("changed")?, node: row.get("node_id")? };
            Ok((cursor, NodeId(cursor.node), pick(&row.unpack("facts")?)))
        };
        self.all(sql, params![cursor.changed, cursor.node], read).await
    }
}

impl Write {
    pub async fn node_create(&mut self, name: &str) -> Result<Node> {
        let sql = "INSERT INTO nodes (name, presence, presence_since, first_seen_at, changed)
                   VALUES ($1, 'unknown', $2, $2, $3) RETURNING *";
        let params = params![name, self.now(), self.revision];
        self.one(sql, params, |row| Ok(read(row)?.node)).await
    }

    /// Answers whether that is a change.
    pub async fn node_set_presence(&mut self, node: NodeId, presence: Presence) -> Result<bool> {
        let sql = "UPDATE nodes SET presence = $2, presence_since = $3, changed = $4 WHERE id = $1 AND presence <> $2";
        Ok(self.execute(sql, params![node, presence, self.now(), self.revision]).await? > 0)
    }

    pub async fn nodes_set_offline(&mut self) -> Result<()> {
        let sql = "UPDATE nodes SET presence = 'offline', presence_since = $1, changed = $2 WHERE presence = 'online'";
        self.execute(sql, params![self.now(), self.revision]).await.map(drop)
    }

    pub async fn node_describe(
        &mut self,
        node: NodeId,
        role: Option<&str>,
        agent_version: &str,
        disabled: Option<&Disabled>,
    ) -> Result<()> {
        let sql = "UPDATE nodes SET role = $2, agent_version = $3, disabled = $4, changed = $5 WHERE id = $1";
        self.execute(sql, params![node, role, agent_version, disabled.map(Json), self.revision]).await.map(drop)
    }

    pub async fn node_put_facts(&mut self, node: NodeId, facts: &Packed<JsonObject>, tasks: &[Task]) -> Result<()> {
        let row = params![node, self.revision, Json(tasks), facts];
        let tail = or_update("node_id", "changed, tasks, facts");
        self.insert_many("INSERT INTO node_facts (node_id, changed, tasks, facts)", vec![row], &tail).await
    }

    /// Answers true the first time only.
    pub async fn node_join(&mut self, node: NodeId) -> Result<bool> {
        let sql = "UPDATE nodes SET joined_at = $2 WHERE id = $1 AND joined_at IS NULL";
        Ok(self.execute(sql, params![node, self.now()]).await? > 0)
    }
}

fn read(row: &Row) -> Result<NodeRow> {
    let node = Node {
        id: row.get("id")?,
        name: row.get("name")?,
        role: row.get("role")?,
        environment: row.get("environment")?,
        state: NodeState::New,
        presence: row.get("presence")?,
        presence_since: row.get("presence_since")?,
        first_seen_at: row.get("first_seen_at")?,
        last_run_at: row.get("last_run_at")?,
        agent_version: row.get("agent_version")?,
        disabled: row.optional_json("disabled")?,
    };
    let mut row = NodeRow { node, last_run_state: row.get("last_run_state")?, changed: row.get("changed")? };
    row.refresh_state(Utc::now());
    Ok(row)
}
