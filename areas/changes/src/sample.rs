//! Chooses the nodes that are compiled in place of all.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_core::Result;
use thenward_model::fleet::selector::FactPath;
use thenward_store::NodeRow;

use crate::Dependencies;

/// So few nodes are all compiled.
const MAX_UNSAMPLED: usize = 10;

/// Gives, for each node, the position of the node that is compiled for it.
///
/// Nodes are alike if they have the same environment, role, traits, classes and family of operating system. Their
/// catalogs themselves always differ, since each holds the node's own name and addresses.
pub(crate) async fn choose(area: &Dependencies, nodes: &[Arc<NodeRow>]) -> Result<Vec<usize>> {
    let mut samples: Vec<_> = (0..nodes.len()).collect();
    if nodes.len() <= MAX_UNSAMPLED {
        return Ok(samples);
    }
    let classes = area.catalog_classes.hashes(nodes).await?;
    let families = match FactPath::parse_bare("os.family") {
        Some(path) => area.index.fact_of_all(&path).await?,
        None => HashMap::new(),
    };
    // A node that is failing may not compile for reasons of its own, so it is chosen last.
    let mut order = samples.clone();
    order.sort_by_key(|position| nodes[*position].record.trouble.is_some());
    let mut chosen = HashMap::new();
    for position in order {
        let NodeRow { node, record } = &*nodes[position];
        if let Some(classes) = classes[position] {
            let likeness = (record.own_environment(), &node.role, &node.traits, classes, families.get(&node.id));
            samples[position] = *chosen.entry(likeness).or_insert(position);
        }
    }
    Ok(samples)
}
