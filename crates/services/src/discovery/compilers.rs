//! Describes the Puppet Servers from the facts, catalogs and reports that they have sent.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use thenward_fleet::Snapshot;
use thenward_model::core::server::Compiler;
use thenward_model::fleet::node::NodeState;
use thenward_store::NodeRow;

/// What the nodes that have been counted so far show of one compiler.
#[derive(Default)]
struct Tally {
    compiler: Compiler,
    /// For each environment, when the code version in `compiler` was compiled.
    compiled_at: BTreeMap<String, DateTime<Utc>>,
}

/// Lists by name the `configured` compilers and any other that an active node has used, without their certificates.
pub fn summarize(snapshot: &Snapshot<'_>, configured: &[String]) -> Vec<Compiler> {
    let mut tallies: BTreeMap<_, _> = configured.iter().map(|name| (name.as_str(), Tally::default())).collect();
    for row in snapshot.active() {
        count_node(&mut tallies, row);
    }
    tallies.into_iter().map(|(name, tally)| Compiler { name: name.to_owned(), ..tally.compiler }).collect()
}

fn count_node<'a>(tallies: &mut BTreeMap<&'a str, Tally>, row: &'a NodeRow) {
    let NodeRow { node, record } = row;
    for stamp in record.stamps() {
        let Some(name) = &stamp.producer else { continue };
        let compiler = &mut tallies.entry(name).or_default().compiler;
        compiler.last_contact = compiler.last_contact.max(Some(stamp.received_at));
    }
    if let Some(tally) = node.compiler.as_deref().and_then(|name| tallies.get_mut(name)) {
        tally.compiler.nodes += 1;
        tally.compiler.failing += u64::from(matches!(node.state, NodeState::Failed | NodeState::StaleCatalog));
    }
    // A compiler's code version in each environment is that of the newest catalog that it compiled there.
    let header = &record.catalog_header;
    if let Some(stamp) = &record.catalog
        && let Some(tally) = stamp.producer.as_deref().and_then(|name| tallies.get_mut(name))
        && let Some(environment) = &stamp.environment
        && let Some(version) = header.code_id.as_ref().or(header.version.as_ref())
        && tally.compiled_at.get(environment).is_none_or(|at| *at < stamp.produced_at)
    {
        tally.compiled_at.insert(environment.clone(), stamp.produced_at);
        tally.compiler.code_versions.insert(environment.clone(), version.clone());
    }
}
