//! What the person behind a query may read. Each subquery is held to the same.

use std::collections::HashSet;

use serde_json::Value;
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_query::{Entity, Query};
use thenward_store::FactDocuments;

use crate::NodeIndex;

/// The default is a reader of everything.
#[derive(Default)]
pub(crate) struct Reader {
    /// For a limited user, the only nodes that exist.
    nodes: Option<HashSet<NodeId>>,
    /// For someone who may not read output, the rule by which facts are hidden.
    secret_names: Option<SecretNames>,
}

impl Reader {
    pub async fn of(core: &Core, index: &NodeIndex, actor: &Actor) -> Result<Self> {
        let snapshot = index.snapshot_for(actor).await?;
        let nodes = actor.own_nodes().map(|_| snapshot.all().map(|row| row.node.id).collect());
        Ok(Self { nodes, secret_names: core.hidden_from(actor).cloned() })
    }

    pub(super) fn is_limited(&self) -> bool {
        self.nodes.is_some()
    }

    pub(super) fn sees(&self, node: NodeId) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.contains(&node))
    }

    pub(super) fn has_hidden_facts(&self) -> bool {
        self.secret_names.is_some()
    }

    /// Takes the fields that the reader may not read out of the default columns, and fails if the query names one.
    pub fn restrict(&self, query: &mut Query) -> Result<()> {
        if self.secret_names.is_none() {
            return Ok(());
        }
        query.withhold(fields_with_output(query.entity)).map_err(|field| {
            let entity = query.entity;
            Error::Forbidden(format!(
                "“{field}” of {entity} may hold secrets, so only an operator or an admin reads it"
            ))
        })
    }

    /// Passes the facts that Puppet reported to `inspect`, with a placeholder for each that is hidden from the reader.
    pub(super) fn read_facts<T>(&self, documents: FactDocuments, inspect: impl FnOnce(&Facts<'_>) -> T) -> Result<T> {
        let reported = documents.without_agent();
        let Some(names) = &self.secret_names else { return Ok(reported.read(inspect)?) };
        let mut facts = reported.read(|facts| facts.to_object())?;
        names.hide_in(&mut facts);
        let json = Value::from(facts).to_string();
        Ok(inspect(&Facts::parse_top_level(&json).map_err(Error::internal)?))
    }
}

/// The fields that hold parameters or what a run printed, and the hashes against which a guess at those could be tried.
fn fields_with_output(entity: Entity) -> &'static [&'static str] {
    match entity {
        Entity::Resources => &["parameters", "resource"],
        Entity::Catalogs => &["resources", "hash"],
        Entity::Reports => &["logs", "resource_events"],
        Entity::Events => &["old_value", "new_value", "message"],
        Entity::Nodes
        | Entity::Inventory
        | Entity::Facts
        | Entity::Factsets
        | Entity::FactNames
        | Entity::FactPaths
        | Entity::FactContents
        | Entity::Edges
        | Entity::CatalogInputs
        | Entity::CatalogInputContents
        | Entity::Environments
        | Entity::Producers
        | Entity::Packages
        | Entity::PackageInventory => &[],
    }
}
