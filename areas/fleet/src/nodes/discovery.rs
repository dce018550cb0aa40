//! Lists nodes as targets for Prometheus's HTTP service discovery.

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_core::pool::{Chunks, Lane, Sink};
use thenward_core::{Actor, Error, Result};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::{Discovery, TargetGroup};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector::Property;
use thenward_store::NodeRow;

use super::{Nodes, parse_fact_path};
use crate::{NodeIndex, parse_selector};

const NODE_EXPORTER_PORT: u16 = 9100;
const LABELLED_PROPERTIES: [Property; 5] =
    [Property::Name, Property::Role, Property::Environment, Property::State, Property::Presence];

impl Nodes {
    /// Streams a JSON array with a [`TargetGroup`] for each matching node.
    pub async fn discover(&self, actor: &Actor, asked: Discovery) -> Result<Chunks> {
        actor.require(Permission::ReadWithinLimit)?;
        let pool = self.core.pool();
        let targets = pool.run(Lane::Page, find_targets(self.index.clone(), actor.clone(), asked)).await?;
        // Prometheus asks every minute, so it must not wait behind a long export.
        pool.stream(Lane::Query, |sink| async move { write_groups(targets, sink) }).await
    }
}

/// Gives each matching node with its address. If a fact gives the address, a node that lacks the fact is left out.
async fn find_targets(index: Arc<NodeIndex>, actor: Actor, asked: Discovery) -> Result<Vec<(Arc<NodeRow>, String)>> {
    let selector = parse_selector(asked.q.as_deref())?;
    let address_fact = asked.address.as_deref().map(parse_fact_path).transpose()?;
    let port = asked.port.unwrap_or(NODE_EXPORTER_PORT);
    let snapshot = index.snapshot_asked_by(&actor, selector.needs().and_facts(address_fact.as_slice())).await?;

    let mut targets = Vec::new();
    for row in snapshot.matching(&selector) {
        let host = match &address_fact {
            Some(path) => snapshot.column(path).get(&row.node.id).map(as_text),
            None => Some(row.node.name.clone()),
        };
        let Some(host) = host else { continue };
        let is_ipv6 = host.contains(':');
        let target = if is_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        targets.push((row.clone(), target));
    }
    Ok(targets)
}

fn write_groups(targets: Vec<(Arc<NodeRow>, String)>, mut sink: Sink) -> Result<Sink> {
    sink.write(b"[")?;
    for (position, (row, target)) in targets.into_iter().enumerate() {
        if position > 0 {
            sink.write(b",")?;
        }
        let group = TargetGroup { targets: vec![target], labels: labels(&row.node) };
        sink.write(&serde_json::to_vec(&group).map_err(Error::internal)?)?;
    }
    sink.write(b"]")?;
    Ok(sink)
}

fn labels(node: &Node) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for property in LABELLED_PROPERTIES {
        if let Some(value) = property.of(node) {
            labels.insert(format!("__meta_thenward_{}", <&str>::from(property)), value.into_owned());
        }
    }
    labels
}
