//! Each node's facts and tasks, and the history of changes to its facts.

use chrono::{DateTime, Utc};
use thenward_model::JsonObject;
use thenward_model::core::list::List;
use thenward_model::executions::task::Task;
use thenward_model::fleet::facts::{FactChange, FactChanges, Facts};
use thenward_model::fleet::node::NodeId;

use crate::database::db::{Filter, on_conflict_update};
use crate::database::packed::unreadable;
use crate::database::value::{Json, Row};
use crate::{Cursor, Db, Packed, Result, Write};

/// A node's facts from its two sources, still compressed.
#[derive(Debug, Default)]
pub struct FactDocuments {
    /// The facts that Puppet or Chef reported.
    pub reported: Option<Packed<JsonObject>>,
    /// The facts that Thenward's agent reported.
    pub agent: Option<Packed<JsonObject>>,
}

/// A document of facts that is ready to be stored.
pub struct NewFacts {
    pub packed: Packed<JsonObject>,
    /// A hash of the top-level names. Nodes with the same shape have the same set of facts.
    shape: i64,
}

impl FactDocuments {
    /// Leaves out the facts from Thenward's agent, which no compiler has seen.
    pub fn without_agent(self) -> Self {
        Self { agent: None, ..self }
    }

    /// Merges the two documents, and passes the result to `inspect`.
    ///
    /// The agent's facts fill in only what the reported ones lack, so a value does not alternate between the sources.
    pub fn read<T>(&self, inspect: impl FnOnce(&Facts<'_>) -> T) -> Result<T> {
        let json = |packed: &Option<Packed<_>>| packed.as_ref().map_or_else(|| Ok("{}".to_owned()), Packed::json);
        let reported = json(&self.reported)?;
        let agent = json(&self.agent)?;
        let reported = Facts::parse_top_level(&reported).map_err(unreadable)?;
        let agent = Facts::parse_top_level(&agent).map_err(unreadable)?;
        Ok(inspect(&reported.or(agent)))
    }
}

impl NewFacts {
    /// Compresses a document of facts. `facts` must be the result of [`Facts::parse_top_level`] on `json`.
    pub fn new(json: &str, facts: &Facts<'_>) -> Self {
        // The hash is FNV-1a, because it is stored and so must stay the same from one release to the next.
        let bytes = facts.names().flat_map(|name| name.bytes().chain([0]));
        let shape =
            bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self { packed: Packed::from_json(json), shape: shape.cast_signed() }
    }
}

impl Db {
    pub async fn facts_of(&mut self, node: NodeId) -> Result<FactDocuments> {
        let sql = "SELECT reported, agent FROM node_facts WHERE node_id = $1";
        Ok(self.optional(sql, params![node], read_documents).await?.unwrap_or_default())
    }

    pub async fn facts_of_name(&mut self, name: &str) -> Result<FactDocuments> {
        let sql = "SELECT reported, agent FROM node_facts WHERE node_id = (SELECT id FROM nodes WHERE name = $1)";
        Ok(self.optional(sql, params![name], read_documents).await?.unwrap_or_default())
    }

    pub async fn facts_of_each(&mut self, nodes: &[NodeId]) -> Result<Vec<(NodeId, FactDocuments)>> {
        let sql =
            format!("SELECT node_id, reported, agent FROM node_facts WHERE node_id IN {}", self.integer_list_sql("$1"));
        self.all(sql, params![Json(nodes)], |row| Ok((row.get("node_id")?, read_documents(row)?))).await
    }

    /// The next batch of nodes whose facts changed after `cursor`, each with the cursor to continue from.
    pub async fn facts_after(&mut self, cursor: Cursor) -> Result<Vec<(Cursor, NodeId, FactDocuments)>> {
        let sql = "SELECT node_id, changed, reported, agent FROM node_facts WHERE (changed, node_id) > ($1, $2)
                   ORDER BY changed, node_id LIMIT 200";
        let read = |row: &Row| Ok((Cursor::at_row(row, "node_id")?, row.get("node_id")?, read_documents(row)?));
        self.all(sql, params![cursor.changed, cursor.node], read).await
    }

    /// One node for each distinct set of fact names, commonest first, with the hashes of its two documents' names.
    pub async fn fact_shapes(&mut self) -> Result<Vec<([i64; 2], NodeId)>> {
        let sql = "SELECT shape, agent_shape, max(node_id) AS node_id FROM node_facts
                   GROUP BY shape, agent_shape ORDER BY count(*) DESC";
        self.all(sql, params![], |row| Ok(([row.get("shape")?, row.get("agent_shape")?], row.get("node_id")?))).await
    }

    /// One page of the changes to a node's facts, newest first.
    pub async fn fact_changes(
        &mut self,
        node: NodeId,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<FactChanges>> {
        let total = self.value("SELECT count(*) AS value FROM fact_changes WHERE node_id = $1", params![node]).await?;
        let (page, params) =
            Filter::default().and("node_id = ?", Some(node)).and("id < ?", before).page("id DESC", size);
        let read = |row: &Row| {
            Ok((row.get::<i64>("id")?, FactChanges { at: row.get("at")?, changes: row.unpack("changes")? }))
        };
        let items = self.all(format!("SELECT * FROM fact_changes {page}"), params, read).await?;
        Ok(List::page(items, size, total, |(id, _)| id.to_string()).map(|(_, changes)| changes))
    }

    /// The tasks that a node's agent offers.
    pub async fn tasks_of(&mut self, node: NodeId) -> Result<Vec<Task>> {
        let sql = "SELECT tasks FROM node_facts WHERE node_id = $1 AND tasks IS NOT NULL";
        Ok(self.optional(sql, params![node], |row| row.json("tasks")).await?.unwrap_or_default())
    }

    /// The distinct sets of tasks that these nodes offer, each with its number of nodes, commonest first.
    pub async fn task_sets(&mut self, among: &crate::NodeSet) -> Result<Vec<(Vec<Task>, u64)>> {
        let filter = Filter::default().and_sql("tasks IS NOT NULL".into());
        let filter = self.filter_by_nodes(filter, "node_id", among);
        let sql = format!(
            "SELECT tasks, count(*) AS nodes FROM node_facts {} GROUP BY tasks ORDER BY nodes DESC LIMIT 1000",
            filter.sql()
        );
        self.all_readable(sql, filter.params, |row| Ok((row.json("tasks")?, row.get("nodes")?))).await
    }
}

impl Write {
    /// Replaces the facts that Puppet or Chef reported for a node.
    pub async fn facts_put_reported(&mut self, node: NodeId, facts: &NewFacts) -> Result<()> {
        let row = params![node, self.revision, facts.shape, facts.packed];
        let columns = "changed, shape, reported";
        let head = format!("INSERT INTO node_facts (node_id, {columns})");
        self.insert_many(&head, vec![row], &on_conflict_update("node_id", columns)).await
    }

    /// Replaces the facts and the tasks that a node's agent reported.
    pub async fn facts_put_agent(&mut self, node: NodeId, facts: &NewFacts, tasks: &[Task]) -> Result<()> {
        self.note_tasks(node, tasks).await?;
        let row = params![node, self.revision, facts.shape, facts.packed, Json(tasks)];
        let columns = "changed, agent_shape, agent, tasks";
        let head = format!("INSERT INTO node_facts (node_id, {columns})");
        self.insert_many(&head, vec![row], &on_conflict_update("node_id", columns)).await
    }

    pub async fn fact_changes_add(
        &mut self,
        node: NodeId,
        at: DateTime<Utc>,
        changes: &Packed<Vec<FactChange>>,
    ) -> Result<()> {
        self.insert_many("INSERT INTO fact_changes (node_id, at, changes)", vec![params![node, at, changes]], "").await
    }
}

fn read_documents(row: &Row) -> Result<FactDocuments> {
    Ok(FactDocuments { reported: row.get("reported")?, agent: row.get("agent")? })
}
