//! Reads and writes the rows of nodes. The in-memory index of nodes follows their changes with a cursor.

use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::node::{Node, NodeId, NodeState};
use thenward_model::fleet::silence::SilenceRule;

use crate::database::db::Filter;
use crate::database::value::{Json, Row};
use crate::fleet::record::Record;
use crate::{Db, Result, Write};

/// A node as stored.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeRow {
    /// The node as the API shows it, derived when the row was read. It does not follow later changes to `record`.
    pub node: Node,
    /// The node's present state, which the row stores as JSON.
    pub record: Record,
}

/// A position in the order in which nodes, their facts or their catalogs changed. The default is the beginning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    /// The revision of the transaction that changed the row.
    pub(crate) changed: i64,
    /// The node's id, which orders the rows that one transaction changed.
    pub(crate) node: i64,
}

/// A set of nodes, given by its members or by the nodes that it lacks, whichever list is shorter.
#[derive(Debug, Clone)]
pub enum NodeSet {
    Only(Vec<NodeId>),
    Except(Vec<NodeId>),
}

impl NodeRow {
    /// Derives the node's state again. This is needed because a node falls silent without any change to its row.
    pub fn refresh_state(&mut self, silence: SilenceRule) {
        self.node.state = self.state_by(silence);
    }

    pub fn state_by(&self, silence: SilenceRule) -> NodeState {
        let silent_before = silence.informed_until - silence.silent_after(&self.record.recent_runs);
        NodeState::of(self.record.last_run.map(|run| (run.state, run.heard_at)), silent_before)
    }
}

impl Cursor {
    /// Gives the cursor at a row. `node_id_column` names the column that holds the node's id.
    pub(crate) fn at_row(row: &Row, node_id_column: &str) -> Result<Self> {
        Ok(Self { changed: row.get("changed")?, node: row.get(node_id_column)? })
    }
}

impl NodeSet {
    pub const ALL: Self = Self::Except(Vec::new());
}

impl Db {
    pub async fn node_named(&mut self, name: &str) -> Result<Option<NodeRow>> {
        self.optional("SELECT * FROM nodes WHERE name = $1", params![name], read_node).await
    }

    pub async fn nodes_with_ids(&mut self, ids: &[NodeId]) -> Result<Vec<NodeRow>> {
        let sql = format!("SELECT * FROM nodes WHERE id IN {}", self.integer_list_sql("$1"));
        self.all(sql, params![Json(ids)], read_node).await
    }

    /// The nodes that report this cloud instance id, or that have it as their name, sorted by name.
    pub async fn nodes_of_instance(&mut self, instance: &str) -> Result<Vec<NodeRow>> {
        let sql = "SELECT * FROM nodes WHERE instance = $1 OR name = $2 ORDER BY name";
        self.all(sql, params![instance, instance.to_ascii_lowercase()], read_node).await
    }

    /// The active nodes that an execution has pinned, sorted by name.
    pub async fn nodes_pinned_by(&mut self, execution: ExecutionId) -> Result<Vec<NodeRow>> {
        self.all("SELECT * FROM nodes WHERE pinned_by = $1 ORDER BY name", params![execution], read_node).await
    }

    /// The next batch of nodes that changed after `cursor`, each with the cursor to continue from.
    pub async fn nodes_changed_after(&mut self, cursor: Cursor) -> Result<Vec<(Cursor, NodeRow)>> {
        let sql =
            "SELECT * FROM nodes WHERE changed >= $1 AND (changed > $1 OR id > $2) ORDER BY changed, id LIMIT 1000";
        self.all(sql, params![cursor.changed, cursor.node], |row| Ok((Cursor::at_row(row, "id")?, read_node(row)?)))
            .await
    }

    /// Adds the condition that `column` holds the id of one of `nodes`.
    pub(crate) fn filter_by_nodes(&self, filter: Filter, column: &str, nodes: &NodeSet) -> Filter {
        match nodes {
            NodeSet::Only(ids) => filter.and(&format!("{column} IN {}", self.integer_list_sql("?")), Some(Json(ids))),
            NodeSet::Except(ids) if ids.is_empty() => filter,
            NodeSet::Except(ids) => {
                filter.and(&format!("{column} NOT IN {}", self.integer_list_sql("?")), Some(Json(ids)))
            }
        }
    }
}

impl Write {
    /// Creates a node about which nothing is known yet.
    pub async fn node_create(&mut self, name: &str) -> Result<NodeRow> {
        let sql = "INSERT INTO nodes (name, presence, presence_since, first_seen_at, changed, record)
                   VALUES ($1, 'unknown', $2, $2, $3, '{}') RETURNING *";
        let params = params![name, self.now(), self.revision];
        self.one(sql, params, read_node).await
    }

    /// Stores a node's record, and copies the fields that queries need into their own columns.
    pub async fn node_save(&mut self, node: NodeId, record: &Record) -> Result<()> {
        let sql = "UPDATE nodes SET last_run = $2, last_good_run = $3, last_report = $4, changed = $5, record = $6,
                   last_run_state = $7, role = $8, instance = $9, pinned_by = $10 WHERE id = $1";
        let last_run_state = record.last_run.map(|run| run.state);
        let last_run = record.last_run.map(|run| run.id);
        let last_good_run = record.last_good_run.map(|run| run.id);
        let last_report = record.report.as_ref().map(|report| report.id);
        let role = &record.placement.role;
        let instance = &record.instance;
        let pin = record.evidence.execution_pin.as_ref().filter(|_| record.deactivated_at.is_none());
        let params = params![
            node,
            last_run,
            last_good_run,
            last_report,
            self.revision,
            Json(record),
            last_run_state,
            role,
            instance,
            pin.map(|pin| pin.execution)
        ];
        self.execute(sql, params).await?;
        Ok(())
    }
}

fn read_node(row: &Row) -> Result<NodeRow> {
    let record: Record = row.json("record")?;
    let node = Node {
        id: row.get("id")?,
        name: row.get("name")?,
        role: record.placement.role.clone(),
        role_source: record.placement.source,
        conflict: record.placement.in_conflict().to_vec(),
        traits: record.placement.traits.clone(),
        environment: record.environment_under(&record.placement).map(str::to_owned),
        tool: record.tool,
        code_version: record.code_version.clone(),
        cause: record.trouble.as_ref().map(|trouble| trouble.cause.clone()),
        // `refresh_state` replaces this below.
        state: NodeState::New,
        presence: row.get("presence")?,
        presence_since: row.get("presence_since")?,
        first_seen_at: row.get("first_seen_at")?,
        last_run_at: record.last_run.map(|run| run.heard_at),
        agent_version: record.agent_version.clone(),
        disabled: record.disabled.clone(),
        image: record.image.clone(),
        // The compiler is the server that sent the node's data. The sender of the facts is tried first, since facts
        // are sent even if the compile fails.
        compiler: record.stamps().find_map(|stamp| stamp.producer.clone()),
        updates: record.updates.as_deref().cloned(),
    };
    let mut found = NodeRow { node, record };
    found.refresh_state(SilenceRule { informed_until: row.read_at, configured: None });
    Ok(found)
}
