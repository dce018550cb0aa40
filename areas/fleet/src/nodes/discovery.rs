//! Lists nodes as targets for Prometheus's HTTP service discovery.

use std::collections::BTreeMap;

use thenward_core::{Actor, Result};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::{Discovery, TargetGroup};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector::Property;

use super::{Nodes, parse_fact_path};
use crate::parse_selector;

const NODE_EXPORTER_PORT: u16 = 9100;
const LABELLED_PROPERTIES: [Property; 5] =
    [Property::Name, Property::Role, Property::Environment, Property::State, Property::Presence];

impl Nodes {
    /// Gives a target for each matching node. If a fact gives the address, a node that lacks the fact is left out.
    pub async fn discover(&self, actor: &Actor, asked: &Discovery) -> Result<Vec<TargetGroup>> {
        actor.require(Permission::ReadWithinLimit)?;
        let selector = parse_selector(asked.q.as_deref())?;
        let address_fact = asked.address.as_deref().map(parse_fact_path).transpose()?;
        let port = asked.port.unwrap_or(NODE_EXPORTER_PORT);
        let paths = [selector.fact_paths(), address_fact.as_slice()].concat();
        let snapshot = self.index.snapshot_asked_by(actor, &paths).await?;

        let mut groups = Vec::new();
        for row in snapshot.matching(&selector) {
            let host = match &address_fact {
                Some(path) => snapshot.column(path).get(&row.node.id).map(as_text),
                None => Some(row.node.name.clone()),
            };
            let Some(host) = host else { continue };
            let is_ipv6 = host.contains(':');
            let target = if is_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
            groups.push(TargetGroup { targets: vec![target], labels: labels(&row.node) });
        }
        Ok(groups)
    }
}

fn labels(node: &Node) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for property in LABELLED_PROPERTIES {
        if let Some(value) = property.of(node) {
            labels.insert(format!("__meta_thenward_{}", <&str>::from(property)), value.to_owned());
        }
    }
    labels
}
