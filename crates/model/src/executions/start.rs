//! The options for starting a workflow, and the preview of what a start would do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::departure::Impact;
use crate::executions::execution::Mode;
use crate::executions::workflow::When;
use crate::fleet::node::Node;

/// For each step, the names of the nodes in each of its waves. A step of a nested workflow is named `STEP/ITS_STEP`.
pub type Frozen = BTreeMap<String, Vec<Vec<String>>>;

/// The options for starting a workflow.
// This type is not `Debug`, because the parameters may be secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    /// Whether to run only the actions that can report what they would change, without changing it.
    pub noop: bool,
    /// Whether to run each step's `stop` actions, with dependants first.
    pub reverse: bool,
    /// A selector that limits every step to the nodes that also match it. A step may then have no nodes.
    pub only: Option<String>,
    /// A preview's `digest`. The execution starts only if the workflow, and those that it uses, have not changed since
    /// the preview.
    pub digest: Option<String>,
    /// A preview's `frozen`. The steps run on exactly these nodes, whatever their selectors match by then.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, Vec<Vec<String>>>))]
    pub frozen: Frozen,
    /// The number of nodes that the caller expects to be decommissioned or destroyed. The execution starts only if the
    /// number is right, and the steps that remove nodes are then fixed to those nodes.
    pub removes: Option<u32>,
    /// A later time at which to begin. The nodes are frozen now, and the approvals that come first are asked for now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<chrono::DateTime<chrono::Utc>>,
    /// An admin's reason why the execution need not wait for any blackout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub override_blackouts: Option<String>,
}

/// How a start narrowed a workflow to some nodes. It is stored with the execution.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Narrowing {
    /// The start's `only`.
    pub only: Option<String>,
    /// For each step with `min_healthy`, its selector without `only`. The minimum is counted among those nodes.
    ///
    /// The steps are named as in [`Frozen`].
    pub whole_selectors: BTreeMap<String, String>,
}

/// What starting a workflow would do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Preview {
    /// The version of the workflow that was previewed.
    pub version: u32,
    /// A digest of the workflow and of those that it uses. Pass it to a start, to be sure that none has changed.
    pub digest: String,
    /// The steps, ordered so that each comes after those that it waits for.
    pub steps: Vec<StepPreview>,
    /// For each step, the names of the nodes in each wave. Pass it to a start, to run on exactly these nodes.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, Vec<Vec<String>>>))]
    pub frozen: Frozen,
    /// The effect of removing the nodes that the workflow would decommission or destroy, if there are any.
    pub impact: Option<Impact>,
    /// A sentence for each part of a selector that is probably a mistake, such as a fact that no node has.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The environments that steps pin their nodes to, or try on them.
    #[serde(skip)]
    pub environments: std::collections::BTreeSet<String>,
}

/// What one step of a workflow would do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StepPreview {
    pub name: String,
    /// The names of the steps that this one waits for.
    pub after: Vec<String>,
    pub when: When,
    /// Whether the step acts on nodes, and `waves` lists them.
    pub is_resolved: bool,
    /// Whether the step decommissions or destroys its nodes.
    pub removes: bool,
    /// Whether the step changes its nodes, so that it waits for a blackout on them.
    #[serde(default)]
    pub changes_nodes: bool,
    /// What the step does, in words.
    pub work: String,
    /// The whole text of each command that the step runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
    /// Why the workflow cannot be started, such as a parameter that the step's task does not take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Why the step would fail, or why its nodes cannot be known yet.
    pub warning: Option<String>,
    /// What the step would not do, or not on all of its nodes: the actions that a noop leaves out, and the nodes that
    /// cannot be reached, lack a task, allow no commands, or may be sent no secret.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The step's nodes, grouped into the waves in which they would run.
    pub waves: Vec<Vec<Node>>,
}

impl Narrowing {
    /// Returns the part that concerns the workflow which `step` runs.
    pub fn within(&self, step: &str) -> Self {
        let prefix = format!("{step}/");
        let inner = self
            .whole_selectors
            .iter()
            .filter_map(|(name, selector)| Some((name.strip_prefix(&prefix)?.to_owned(), selector.clone())));
        Self { only: self.only.clone(), whole_selectors: inner.collect() }
    }
}

impl StepPreview {
    /// Returns the names of the nodes in each wave.
    pub fn names(&self) -> Vec<Vec<String>> {
        self.waves.iter().map(|wave| wave.iter().map(|node| node.name.clone()).collect()).collect()
    }
}

impl Start {
    pub fn mode(&self) -> Mode {
        Mode { noop: self.noop, reverse: self.reverse }
    }
}
