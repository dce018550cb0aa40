//! The state of one query while it is being answered, and what every entity's search uses.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_core::pool::{self, Held, Sink};
use thenward_core::{Core, Result};
use thenward_model::fleet::node::NodeId;
use thenward_query::{Answer, Entity, NodeTest, Query, Row};
use thenward_store::record::{Record, Stamp};
use thenward_store::{Db, NodeRow, NodeSet};

use super::Reader;
use super::engine::Total;
use crate::NodeIndex;
use crate::catalogs::CatalogIndex;

/// How many nodes' facts or catalogs are read at once.
pub(super) const NODES_PER_READ: usize = 100;
/// How many rows are tried between two checks of whether the query must stop.
const ROWS_PER_CHECKPOINT: usize = 32;
/// An answer's share of the memory budget grows in steps of this size.
const HELD_STEP_BYTES: usize = 64 << 10;
/// The fields that come from the stamp of a node's facts or catalog.
const STAMP_FIELDS: [&str; 4] = ["environment", "producer", "producer_timestamp", "timestamp"];

/// One query being answered. A search fills `row` with each candidate in turn, and offers that to `answer`.
pub(super) struct Search<'a> {
    pub core: &'a Core,
    pub db: Db,
    pub index: &'a Arc<NodeIndex>,
    pub catalogs: &'a Arc<CatalogIndex>,
    pub reader: &'a Reader,
    pub query: &'a Query,
    /// The nodes that the query does not rule out by their name or state, in order of name.
    pub nodes: Vec<Arc<NodeRow>>,
    /// The same nodes as `nodes`, for a database query.
    pub node_set: NodeSet,
    pub row: Row,
    pub answer: Answer<'a>,
    total: Total,
    /// The answer's share of the memory budget.
    held: &'a mut Held,
    /// Where a streamed answer goes.
    sink: Option<&'a mut Sink>,
    rows_offered: usize,
}

/// The answer that a search fills, and what goes with it.
pub(super) struct Destination<'a> {
    pub answer: Answer<'a>,
    pub total: Total,
    pub held: &'a mut Held,
    pub sink: Option<&'a mut Sink>,
}

impl<'a> Search<'a> {
    pub async fn begin(
        core: &'a Core,
        index: &'a Arc<NodeIndex>,
        catalogs: &'a Arc<CatalogIndex>,
        reader: &'a Reader,
        query: &'a Query,
        destination: Destination<'a>,
    ) -> Result<Self> {
        let (nodes, node_set) = candidate_nodes(index, reader, query).await?;
        let Destination { answer, total, held, sink } = destination;
        let db = core.read();
        let row = Row::for_query(query);
        Ok(Self {
            core,
            db,
            index,
            catalogs,
            reader,
            query,
            nodes,
            node_set,
            row,
            answer,
            total,
            held,
            sink,
            rows_offered: 0,
        })
    }

    /// Adds the row to the answer, if the query matches it. This may block until the client has read more.
    pub fn offer(&mut self) -> Result<()> {
        self.answer.offer(&self.row)?;
        self.after_offer()
    }

    /// Like [`Self::offer`], for a row that is known to match. `row` may then be a [`Row::for_answer`].
    pub fn offer_matching(&mut self) -> Result<()> {
        self.answer.offer_matching(&self.row)?;
        self.after_offer()
    }

    /// Whether no further row can change the answer.
    pub fn is_done(&self) -> bool {
        self.total == Total::NotNeeded && self.answer.is_full()
    }

    /// Fails if the client has gone, or the deadline has passed. Offering rows checks this too.
    pub fn checkpoint(&self) -> Result<()> {
        pool::checkpoint()
    }

    /// Takes a share of the memory budget, until the result is dropped.
    pub fn hold(&self, bytes: usize) -> Result<Held> {
        self.core.pool().hold(bytes)
    }

    /// Whether the query could still match the row, going by the fields that have been set so far.
    pub fn may_hold(&self) -> bool {
        self.query.filter.may_hold(&self.row)
    }

    /// Takes the nodes that have a stamp of some kind, such as a catalog's, which the query does not rule out.
    pub fn take_nodes_with(&mut self, stamp_of: fn(&Record) -> Option<&Stamp>) -> Vec<Arc<NodeRow>> {
        let filter = &self.query.filter;
        let mut row = Row::for_filter(filter);
        let tests_stamp = STAMP_FIELDS.iter().any(|name| row.has(name));
        let mut nodes = std::mem::take(&mut self.nodes);
        nodes.retain(|node| {
            let stamp = stamp_of(&node.record);
            // A query that must stop keeps its nodes untested, and fails at its next checkpoint.
            if stamp.is_none() || !tests_stamp || pool::checkpoint().is_err() {
                return stamp.is_some();
            }
            describe_node(&mut row, node, stamp);
            filter.may_hold(&row)
        });
        nodes
    }

    fn after_offer(&mut self) -> Result<()> {
        if let Some(sink) = &mut self.sink
            && let Some(text) = self.answer.unsent()
        {
            sink.write(text)?;
            text.clear();
        }
        let bytes = self.answer.bytes();
        if bytes > self.held.bytes() {
            self.held.resize(bytes.next_multiple_of(HELD_STEP_BYTES))?;
        }
        self.rows_offered += 1;
        if self.rows_offered.is_multiple_of(ROWS_PER_CHECKPOINT) { self.checkpoint() } else { Ok(()) }
    }
}

/// Finds the reader's nodes that a query does not rule out by their name or state.
async fn candidate_nodes(
    index: &Arc<NodeIndex>,
    reader: &Reader,
    query: &Query,
) -> Result<(Vec<Arc<NodeRow>>, NodeSet)> {
    let few_names = query.filter.required("certname").filter(|names| names.len() <= NODES_PER_READ);
    let names = few_names.map(|names| names.into_iter().filter_map(Value::as_str).map(str::to_owned).collect());
    // A list of the other nodes would let in a node that is created meanwhile.
    let is_whole_fleet = names.is_none() && !reader.is_limited();
    // Our agent and Chef list packages too.
    let takes_any_node = matches!(query.entity, Entity::Packages | Entity::PackageInventory);
    let listed = pool::at_normal_priority(list_nodes(index.clone(), names)).await?;

    let mut test = NodeTest::new(&query.filter);
    let mut nodes = Vec::with_capacity(listed.len());
    let mut others = Vec::new();
    for (position, row) in listed.into_iter().enumerate() {
        if position.is_multiple_of(ROWS_PER_CHECKPOINT) {
            pool::checkpoint()?;
        }
        let is_known = (takes_any_node || row.record.is_in_puppetdb()) && reader.sees(row.node.id);
        if is_known && test.may_hold(&row.node.name, row.record.deactivated_at.is_none()) {
            nodes.push(row);
        } else {
            others.push(row.node.id);
        }
    }
    let lists_others = is_whole_fleet && others.len() < nodes.len();
    let node_set = if lists_others { NodeSet::Except(others) } else { NodeSet::Only(ids_of(&nodes)) };
    Ok((nodes, node_set))
}

/// Lists the named nodes, or else all, in order of name.
async fn list_nodes(index: Arc<NodeIndex>, names: Option<BTreeSet<String>>) -> Result<Vec<Arc<NodeRow>>> {
    let snapshot = index.snapshot().await?;
    Ok(match names {
        Some(names) => names.iter().filter_map(|name| snapshot.named(name)).cloned().collect(),
        None => snapshot.all().cloned().collect(),
    })
}

/// Sets the fields of a row that come from its node, and from the stamp of the node's facts or catalog.
pub(super) fn describe_node(row: &mut Row, node: &NodeRow, stamp: Option<&Stamp>) {
    row.set_text("certname", &node.node.name);
    row.set_text("node_state", NodeTest::state(node.record.deactivated_at.is_none()));
    if let Some(stamp) = stamp {
        row.set_optional_text("environment", stamp.environment.as_deref());
        row.set_optional_text("producer", stamp.producer.as_deref());
        row.set_time("producer_timestamp", Some(stamp.produced_at));
        row.set_time("timestamp", Some(stamp.received_at));
    }
}

pub(super) fn ids_of(nodes: &[Arc<NodeRow>]) -> Vec<NodeId> {
    nodes.iter().map(|row| row.node.id).collect()
}

pub(super) fn by_id(nodes: &[Arc<NodeRow>]) -> HashMap<NodeId, &NodeRow> {
    nodes.iter().map(|row| (row.node.id, &**row)).collect()
}

/// Wraps a list inside a row as PuppetDB does, with the address of the list's own route. An empty list is null.
pub(super) fn nested_list(route: &str, data: Vec<Value>) -> Value {
    let data = if data.is_empty() { Value::Null } else { Value::Array(data) };
    json!({ "href": href(route), "data": data })
}

/// The path of a route of the query API.
pub(super) fn href(route: &str) -> String {
    format!("/pdb/query/v4/{route}")
}
