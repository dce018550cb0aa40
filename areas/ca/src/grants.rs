//! Warns of a granted role or environment that nothing else in the fleet has, since that is probably a typing mistake.

use std::collections::BTreeSet;
use std::sync::Arc;

use thenward_core::Result;
use thenward_fleet::{NodeIndex, NodeWriter};
use thenward_model::core::suggest::did_you_mean;
use thenward_model::fleet::role::{BASE, Choice};

/// Puppet's default environment, which every site has.
const DEFAULT_ENVIRONMENT: &str = "production";

/// Reviews what tokens, images and the policy's rules grant.
pub(crate) struct GrantAdvisor {
    node_writer: Arc<NodeWriter>,
    index: Arc<NodeIndex>,
}

/// The roles and environments that a role's definition names, or that a node has.
pub(crate) struct KnownGrants {
    roles: BTreeSet<String>,
    environments: BTreeSet<String>,
}

impl GrantAdvisor {
    pub fn new(node_writer: Arc<NodeWriter>, index: Arc<NodeIndex>) -> Arc<Self> {
        Arc::new(Self { node_writer, index })
    }

    pub async fn known(&self) -> Result<KnownGrants> {
        let role_rules = self.node_writer.role_rules().await?;
        let snapshot = self.index.snapshot().await?;
        let mut roles = BTreeSet::new();
        let mut environments = BTreeSet::from([DEFAULT_ENVIRONMENT]);
        for (name, role) in role_rules.roles() {
            roles.insert(name.as_str());
            environments.extend(role.environment.iter().chain(&role.environments).map(String::as_str));
        }
        for row in snapshot.active() {
            roles.extend(row.node.role.as_deref());
            environments.extend(row.node.environment.as_deref());
        }
        roles.remove(BASE);
        Ok(KnownGrants {
            roles: roles.into_iter().map(str::to_owned).collect(),
            environments: environments.into_iter().map(str::to_owned).collect(),
        })
    }
}

impl KnownGrants {
    /// Gives a sentence for the grant's role and one for its environment, each only if it is not known.
    pub fn warnings(&self, grant: &Choice) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(role) = grant.role.as_ref().filter(|role| !self.roles.contains(*role)) {
            let warning = format!("The role “{role}” is not defined, and no node has it.");
            warnings.push(with_hint(warning, role, &self.roles));
        }
        if let Some(environment) = grant.environment.as_ref().filter(|name| !self.environments.contains(*name)) {
            let warning = format!("No role or node has the environment “{environment}”.");
            warnings.push(with_hint(warning, environment, &self.environments));
        }
        warnings
    }
}

fn with_hint(warning: String, typed: &str, known: &BTreeSet<String>) -> String {
    match did_you_mean(typed, known.iter().map(String::as_str)) {
        Some(hint) => format!("{warning} {hint}"),
        None => warning,
    }
}
