//! Which nodes a step acts on, and in which waves.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use thenward_core::Result;
use thenward_engine::{Candidate, Peers, Planned, Target, peers_of, plan};
use thenward_fleet::{NodeIndex, SelectedNode, Selection};
use thenward_model::JsonObject;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::template::{self, Reference};
use thenward_model::executions::workflow::{Rollout, as_text};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::{Attribute, FactPath, Selector};
use thenward_model::fleet::value::{SortKey, elements};
use thenward_store::Write;

/// A step's request for its nodes. It is made in one transaction, and answered outside the writer lock.
pub struct TargetRequest {
    pub execution: ExecutionId,
    pub step: usize,
    pub selector: Selector,
    pub rules: TargetRules,
}

/// What decides a step's waves, beside its selector.
#[derive(Default)]
pub struct TargetRules {
    pub attributes: Attributes,
    /// The waves that the step was frozen to when its execution started, if it was.
    pub frozen: Option<Vec<Vec<String>>>,
    /// The only nodes that the step may take, if it has them from an earlier step.
    pub among: Option<HashSet<NodeId>>,
    /// The names of the nodes that the step skips, each with the reason.
    pub skips: BTreeMap<String, String>,
    /// The selector that the step's `min_healthy` is counted over, if that is wider than its own.
    pub whole: Option<Selector>,
}

/// The answer to a [`TargetRequest`]. It may be out of date, so it can be read only through a transaction.
pub struct Targets {
    pub step: usize,
    selection: Selection,
    /// The nodes of [`TargetRules::whole`].
    whole: Option<Selection>,
    rules: TargetRules,
}

/// The attributes that a step groups its nodes by (`per`), and sorts them by (`order`).
#[derive(Default)]
pub struct Attributes {
    group: Option<Attribute>,
    rank: Option<Attribute>,
}

impl TargetRequest {
    pub async fn answer(mut self, index: &NodeIndex) -> Result<Targets> {
        let selection = index.select(self.selector, self.rules.attributes.fact_paths()).await?;
        let whole = match self.rules.whole.take() {
            Some(selector) => Some(index.select(selector, self.rules.attributes.fact_paths()).await?),
            None => None,
        };
        Ok(Targets { step: self.step, selection, whole, rules: self.rules })
    }
}

impl Targets {
    /// The waves and the peers of a step that runs actions, from the nodes as this transaction sees them.
    ///
    /// The inner error is the step's reason to fail.
    pub async fn into_plan(
        self,
        write: &mut Write,
        rollout: &Rollout,
    ) -> Result<Result<(Vec<Planned>, Peers), String>> {
        let nodes = self.selection.confirm(write).await?;
        let whole = match self.whole {
            Some(selection) => selection.confirm(write).await?,
            None => Vec::new(),
        };
        Ok(self.rules.plan(rollout, &nodes, &whole))
    }

    /// The nodes of a step that removes nodes, as this transaction sees them.
    ///
    /// A frozen list only narrows the selector. A node that has stopped matching since the preview is kept.
    pub async fn into_names(self, write: &mut Write) -> Result<Vec<String>> {
        let nodes = self.selection.confirm(write).await?;
        let mut names: Vec<_> = nodes.into_iter().map(|selected| selected.node.name).collect();
        if let Some(waves) = self.rules.frozen {
            let frozen: HashSet<_> = waves.into_iter().flatten().collect();
            names.retain(|name| frozen.contains(name));
        }
        Ok(names)
    }
}

impl TargetRules {
    /// Gives the waves of `nodes`, and their peers among `whole`. The error is the step's reason to fail.
    pub fn plan(
        mut self,
        rollout: &Rollout,
        nodes: &[SelectedNode],
        whole: &[SelectedNode],
    ) -> Result<(Vec<Planned>, Peers), String> {
        let mut candidates = self.attributes.candidates(nodes)?;
        candidates.retain(|candidate| self.among.as_ref().is_none_or(|among| among.contains(&candidate.node.id)));
        let planned = match self.frozen {
            Some(waves) => plan_frozen(waves, candidates.into_iter()),
            None => {
                let mut planned = plan(rollout, candidates);
                for entry in &mut planned {
                    entry.skip = self.skips.remove(&entry.node.name);
                }
                planned
            }
        };
        let peers = peers_of(&planned, self.attributes.candidates(whole)?);
        Ok((planned, peers))
    }
}

/// Keeps the frozen waves, without the nodes that are not among `candidates` any more.
fn plan_frozen(waves: Vec<Vec<String>>, candidates: impl Iterator<Item = Candidate>) -> Vec<Planned> {
    let mut by_name: HashMap<_, _> = candidates.map(|candidate| (candidate.node.name.clone(), candidate)).collect();
    let mut planned = Vec::new();
    for (wave, names) in (0..).zip(waves) {
        let present = names.iter().filter_map(|name| by_name.remove(name));
        planned.extend(present.map(|Candidate { node, group, .. }| Planned { node, group, wave, skip: None }));
    }
    planned
}

impl Attributes {
    pub fn of(rollout: &Rollout) -> Self {
        Self {
            group: rollout.per.as_deref().and_then(Attribute::parse),
            rank: rollout.order.as_ref().and_then(|order| Attribute::parse(&order.by)),
        }
    }

    /// The facts that a selection must carry for [`Self::candidates`].
    pub fn fact_paths(&self) -> Vec<FactPath> {
        let paths = [&self.group, &self.rank].into_iter().filter_map(|attribute| match attribute {
            Some(Attribute::Fact(path)) => Some(path.clone()),
            Some(Attribute::Own(_)) | None => None,
        });
        paths.collect()
    }

    /// Gives each node with its values of the two attributes. The error is the step's reason to fail.
    pub fn candidates(&self, nodes: &[SelectedNode]) -> Result<Vec<Candidate>, String> {
        nodes.iter().map(|selected| self.candidate(selected)).collect()
    }

    fn candidate(&self, SelectedNode { node, facts }: &SelectedNode) -> Result<Candidate, String> {
        // The facts are in the order of `fact_paths`.
        let mut facts = facts.iter();
        let mut value_of = |attribute: &Option<Attribute>| match attribute.as_ref()? {
            Attribute::Own(property) => property.of(node).map(Value::from),
            Attribute::Fact(_) => facts.next()?.clone(),
        };
        let group = match value_of(&self.group).as_ref().map(elements).unwrap_or_default() {
            [] => String::new(),
            [value] => as_text(value),
            _ => return Err(format!("“per” needs one value for each node, but {} has a list of several", node.name)),
        };
        let rank = value_of(&self.rank).as_ref().and_then(SortKey::of);
        Ok(Candidate { node: Target { id: node.id, name: node.name.clone() }, group, rank })
    }
}

/// Parses a step's selector after putting the parameters into it. The error is the step's reason to fail.
pub fn fill_selector(nodes: &str, parameters: &JsonObject) -> Result<Selector, String> {
    let text = template::fill_selector(nodes, &mut |reference| parameter_value(parameters, reference))?;
    Selector::parse(&text).map_err(|error| format!("In the selector, with its parameters: {error}"))
}

/// Looks up a template's reference in a place where only parameters can be known.
pub fn parameter_value(parameters: &JsonObject, reference: &Reference) -> Result<Value, String> {
    match reference {
        Reference::Parameter(name) => {
            parameters.get(name).cloned().ok_or_else(|| format!("This step's nodes depend on the parameter “{name}”"))
        }
        Reference::Node(_) | Reference::Step { .. } => Err("This step's nodes depend on an earlier step".into()),
    }
}
