//! Finds the nodes of a step that nothing but their own word would get a secret.

use thenward_core::Result;
use thenward_fleet::{NodeIndex, Snapshot};
use thenward_model::fleet::selector::{Basis, Selector};

/// Why a node is sent no secret, unless its step has `trust_claims`.
#[derive(Debug, Clone, PartialEq)]
pub enum Doubt {
    /// The node has this role only by its own claim.
    ClaimedRole(String),
    /// The step's selector matches the node only by its own claim.
    ClaimedMatch,
    /// The step's selector does not match the node now, so nothing says why it was chosen.
    NoMatch,
}

/// Gives each of the named nodes about which there is a doubt.
pub async fn doubts<'a>(index: &NodeIndex, selector: &Selector, names: &[&'a str]) -> Result<Vec<(&'a str, Doubt)>> {
    Ok(doubts_in(&index.snapshot_with(&selector.needs()).await?, selector, names))
}

/// Like [`doubts`], in a snapshot that has the selector's facts.
pub fn doubts_in<'a>(snapshot: &Snapshot<'_>, selector: &Selector, names: &[&'a str]) -> Vec<(&'a str, Doubt)> {
    let columns: Vec<_> = selector.fact_paths().iter().map(|path| snapshot.column(path)).collect();
    let doubt_about = |name: &str| {
        let Some(row) = snapshot.named(name) else { return Some(Doubt::NoMatch) };
        let placement = &row.record.placement;
        if let Some(role) = placement.role.as_ref().filter(|_| placement.is_claimed) {
            return Some(Doubt::ClaimedRole(role.clone()));
        }
        let fact = |position: usize| columns[position].get(&row.node.id);
        match selector.basis_for(&row.node, placement, &row.record.evidence, &fact) {
            Basis::Proof | Basis::NotExcluded => None,
            Basis::Claim => Some(Doubt::ClaimedMatch),
            Basis::Unmatched => Some(Doubt::NoMatch),
        }
    };
    names.iter().filter_map(|name| Some((*name, doubt_about(name)?))).collect()
}

impl Doubt {
    /// The reason with which the node's job fails.
    pub fn refusal(&self) -> String {
        self.refusal_by("step")
    }

    /// Why the node is sent nothing by a `sender`, such as a step or a check.
    pub fn refusal_by(&self, sender: &str) -> String {
        let why = match self {
            Self::ClaimedRole(role) => format!(
                "the node has the role {role} only by its own claim. Pin the role, give the role a rule that matches \
                 node names"
            ),
            Self::ClaimedMatch => {
                "the node is selected only by its own claim. Select it by its name or its certificate".to_owned()
            }
            Self::NoMatch => "its selector does not match the node now. Change the selector".to_owned(),
        };
        format!("This {sender} uses a secret, and {why}, or give the {sender} “trust_claims: true”")
    }
}
