//! Reading traits. They are edited as roles are.

use std::collections::HashMap;

use thenward_core::{Actor, Error, Result};
use thenward_model::fleet::traits::TraitStatus;

use super::Roles;

impl Roles {
    /// Lists the traits in order of name. A user who is limited to some nodes sees only those nodes' traits.
    pub async fn traits(&self, actor: &Actor) -> Result<Vec<TraitStatus>> {
        let rules = self.node_writer.role_rules().await?;
        let snapshot = self.index.snapshot_for(actor).await?;
        let mut counts = HashMap::<_, u64>::new();
        for name in snapshot.active().flat_map(|row| &row.node.traits) {
            *counts.entry(name).or_default() += 1;
        }
        let mut conflicts = HashMap::<_, u64>::new();
        for name in snapshot.active().flat_map(|row| &row.record.placement.conflicting_traits) {
            *conflicts.entry(name).or_default() += 1;
        }
        let mut traits = Vec::new();
        for (name, definition) in rules.traits() {
            let nodes = counts.get(name).copied().unwrap_or(0);
            if nodes == 0 && actor.own_nodes().is_some() {
                continue;
            }
            let mut definition = definition.clone();
            if let Some(names) = self.core.hidden_from(actor) {
                names.hide_in_trait(&mut definition, rules.facts_tested_by_trait(name));
            }
            let conflicts = conflicts.get(name).copied().unwrap_or(0);
            traits.push(TraitStatus { name: name.clone(), definition, nodes, conflicts });
        }
        Ok(traits)
    }

    pub async fn find_trait(&self, actor: &Actor, name: &str) -> Result<TraitStatus> {
        let traits = self.traits(actor).await?;
        traits.into_iter().find(|it| it.name == name).ok_or_else(|| Error::no_such("trait", name))
    }
}
