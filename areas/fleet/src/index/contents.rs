//! Answers a selector's tests of classes, resources and packages.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_core::Result;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::package::{by_name, scheme_of};
use thenward_model::fleet::selector::{Content, ContentTest};
use thenward_store::{Db, NodeRow};

use super::NodeIndex;
use crate::catalogs::{passing_entries, read_blocks};
use crate::packages::NodeIds;

/// The nodes for which each test holds, by the test's identity.
pub(super) type Holders = HashMap<String, NodeIds>;

impl NodeIndex {
    /// Answers the tests for these nodes, from memory.
    pub(super) async fn holders_of(&self, tests: &[ContentTest], nodes: &[Arc<NodeRow>]) -> Result<Holders> {
        let mut holders = Holders::new();
        for test in tests {
            let passing = match &test.content {
                Content::Package(name) => self.packages.current().await?.nodes_passing(name, test),
                Content::Class | Content::Resource => self.catalogs.nodes_passing(nodes, test).await?,
            };
            holders.insert(test.identity(), passing);
        }
        Ok(holders)
    }
}

/// Says whether each test holds for one node. It reads only from the database, so a transaction can call it.
pub(super) async fn answers_for(db: &mut Db, node: NodeId, tests: &[ContentTest]) -> Result<Vec<bool>> {
    let is_of_package = |test: &ContentTest| matches!(test.content, Content::Package(_));
    let packages = if tests.iter().any(is_of_package) { db.packages_of(node).await? } else { Vec::new() };
    let blocks = if tests.iter().all(is_of_package) { Vec::new() } else { read_blocks(db, node).await? };
    let packages = by_name(&packages);
    let holds = |test: &ContentTest| match &test.content {
        Content::Package(name) => {
            let mut versions = packages.get(name.as_str()).into_iter().flatten();
            versions.any(|package| test.accepts_version(&package.version, scheme_of(&package.provider)))
        }
        Content::Class | Content::Resource => {
            blocks.iter().any(|(block, entries)| !(passing_entries(block, test) & *entries).is_empty())
        }
    };
    Ok(tests.iter().map(holds).collect())
}
