//! Starting a workflow, and seeing beforehand what that would do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::departure::Impact;
use crate::executions::execution::Mode;
use crate::executions::workflow::When;
use crate::fleet::node::Node;

/// For each step, the names of the nodes in each of its waves. A step of another workflow is `STEP/ITS_STEP`.
pub type Frozen = BTreeMap<String, Vec<Vec<String>>>;

/// Not `Debug`, since its parameters may be secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    pub noop: bool,
    pub reverse: bool,
    /// A selector: every step acts only on the nodes that match it too, and may have none.
    pub only: Option<String>,
    /// A preview's `digest`: start only if the workflow, and those that it uses, still are what was previewed.
    pub digest: Option<String>,
    /// A preview's `frozen`: run on exactly these nodes, whatever the selectors match by then.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, Vec<Vec<String>>>))]
    pub frozen: Frozen,
    /// Start only if it would decommission or destroy this many nodes, and freeze those steps.
    pub removes: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Preview {
    pub version: u32,
    pub digest: String,
    /// Each comes after those that it waits for.
    pub steps: Vec<StepPreview>,
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, Vec<Vec<String>>>))]
    pub frozen: Frozen,
    /// Of the nodes that it would decommission or destroy, if there are any.
    pub impact: Option<Impact>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StepPreview {
    pub name: String,
    pub after: Vec<String>,
    pub when: When,
    /// Whether it acts on nodes, and `waves` says which.
    pub is_resolved: bool,
    /// Whether it decommissions or destroys them.
    pub removes: bool,
    /// What it does, in words.
    pub work: String,
    /// Why it would fail, or why its nodes cannot be known yet.
    pub warning: Option<String>,
    pub waves: Vec<Vec<Node>>,
}

impl StepPreview {
    pub fn names(&self) -> Vec<Vec<String>> {
        self.waves.iter().map(|wave| wave.iter().map(|node| node.name.clone()).collect()).collect()
    }
}

impl Start {
    pub fn mode(&self) -> Mode {
        Mode { noop: self.noop, reverse: self.reverse }
    }
}
