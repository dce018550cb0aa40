//! The state of one query while it is being answered, and what every entity's search uses.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_core::Result;
use thenward_model::fleet::node::NodeId;
use thenward_query::{Answer, Query, Row};
use thenward_store::record::{Record, Stamp};
use thenward_store::{Db, NodeRow, NodeSet};

use super::export_cache::ExportCache;
use crate::NodeIndex;

/// How many nodes' facts or catalogs are read at once.
pub(super) const NODES_PER_READ: usize = 100;

/// One query being answered. A search fills `row` with each candidate in turn, and offers that to `answer`.
pub(super) struct Search<'a> {
    pub db: Db,
    pub index: &'a NodeIndex,
    pub export_cache: &'a ExportCache,
    pub query: &'a Query,
    /// The nodes that the query does not rule out by their name or state, in order of name.
    pub nodes: Vec<Arc<NodeRow>>,
    /// The same nodes as `nodes`, for a database query.
    pub node_set: NodeSet,
    pub row: Row,
    pub answer: Answer<'a>,
}

impl<'a> Search<'a> {
    pub async fn begin(db: Db, index: &'a NodeIndex, export_cache: &'a ExportCache, query: &'a Query) -> Result<Self> {
        let snapshot = index.snapshot(&[]).await?;
        let mut row = Row::for_query(query);
        let may_be_wanted = |node: &&Arc<NodeRow>| {
            describe_node(&mut row, node, None);
            node.record.is_in_puppetdb() && query.filter.may_hold(&row)
        };
        let nodes: Vec<_> = match query.filter.required("certname") {
            Some(names) => {
                let names: BTreeSet<_> = names.into_iter().filter_map(Value::as_str).collect();
                names.into_iter().filter_map(|name| snapshot.named(name)).filter(may_be_wanted).cloned().collect()
            }
            None => snapshot.all().filter(may_be_wanted).cloned().collect(),
        };
        row.clear();
        let node_set = snapshot.set_of(ids_of(&nodes));
        Ok(Self { db, index, export_cache, query, nodes, node_set, row, answer: Answer::new(query) })
    }

    /// Adds the row to the answer, if the query matches it.
    pub fn offer(&mut self) -> Result<()> {
        Ok(self.answer.offer(&self.row)?)
    }

    /// Whether the query could still match the row, going by the fields that have been set so far.
    pub fn may_hold(&self) -> bool {
        self.query.filter.may_hold(&self.row)
    }

    /// Takes the nodes that have a stamp of some kind, such as a catalog's, which the query does not rule out.
    pub fn take_nodes_with(&mut self, stamp_of: fn(&Record) -> Option<&Stamp>) -> Vec<Arc<NodeRow>> {
        let mut nodes = std::mem::take(&mut self.nodes);
        nodes.retain(|node| {
            let stamp = stamp_of(&node.record);
            describe_node(&mut self.row, node, stamp);
            stamp.is_some() && self.may_hold()
        });
        self.row.clear();
        nodes
    }
}

/// Sets the fields of a row that come from its node, and from the stamp of the node's facts or catalog.
pub(super) fn describe_node(row: &mut Row, node: &NodeRow, stamp: Option<&Stamp>) {
    row.set("certname", || node.node.name.as_str());
    row.set("node_state", || if node.record.deactivated_at.is_some() { "inactive" } else { "active" });
    if let Some(stamp) = stamp {
        row.set("environment", || stamp.environment.clone());
        row.set("producer", || stamp.producer.clone());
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
