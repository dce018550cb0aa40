//! Impacts. An impact is what compiling another environment would change, node by node.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::changes::difference::ResourceChange;
use crate::core::text::{count, some_of};

words! {
    /// The state of an impact. It has `succeeded` once every node is compared, even if some do not compile.
    pub enum ImpactState { Running, Succeeded, Failed, Cancelled }
}

/// The environment and the nodes to compute an impact for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct ImpactRequest {
    pub environment: String,
    /// A selector. The default is every node.
    pub nodes: Option<String>,
    /// Whether to compile every node. By default one node is compiled for each group of nodes with the same classes.
    #[serde(default)]
    pub all: bool,
}

/// What compiling another environment would change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = CodeImpact))]
pub struct Impact {
    pub id: i64,
    pub environment: String,
    /// The selector, unless there is none or it is hidden from the reader.
    pub nodes: Option<String>,
    pub state: ImpactState,
    /// Why the impact failed, or who cancelled it.
    pub reason: Option<String>,
    /// Whether some nodes are not compiled, and get the result of a node with the same classes.
    pub is_sample: bool,
    pub counts: ImpactCounts,
    pub started_by: String,
    pub started_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    /// The nodes so far, grouped by their difference. Failures come first, and unchanged nodes last. Groups are left
    /// out when impacts are listed.
    pub groups: Vec<ImpactGroup>,
}

/// How far an impact has come, and what it has found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ImpactCounts {
    /// The number of nodes that the impact is for.
    pub nodes: u64,
    /// The number of those that have a result.
    pub done: u64,
    /// The number of nodes whose catalog would change, apart from noise.
    pub touched: u64,
    /// The number of nodes that do not compile in the environment, or lack a file in it.
    pub failing: u64,
    /// The number of nodes that do not compile in their own environment, so that nothing can be compared.
    pub not_compared: u64,
    /// The number of selected nodes that are left out, because Puppet has sent no facts for them.
    pub without_facts: u64,
    /// The number of catalogs that Puppet Server has compiled.
    pub compiles: u64,
}

/// The nodes on which an environment makes the same difference, apart from their own names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ImpactGroup {
    pub nodes: Vec<String>,
    /// The node whose values are shown. Null if the reader may not see that node, and then no value is shown.
    pub example: Option<String>,
    #[serde(flatten)]
    pub effect: Effect,
}

/// The difference that an environment makes to one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = NodeEffect))]
pub struct Effect {
    /// Why the node does not compile in the environment.
    pub error: Option<String>,
    /// Why the node does not compile in its own environment, although it does in the other.
    pub own_error: Option<String>,
    /// The resources whose `source` is a file that only the node's own environment has, so that a run would fail.
    pub missing_sources: Vec<String>,
    pub changes: Vec<ResourceChange>,
    /// How many further changes there are.
    pub omitted_changes: u64,
    /// The services, execs and mounts that the changes refresh, through `notify` and `subscribe`.
    pub restarts: Vec<String>,
    /// The nodes that collect an export which changes.
    pub collectors: Vec<String>,
}

impl ImpactCounts {
    /// Counts some nodes that have one effect.
    pub fn add(&mut self, effect: &Effect, nodes: u64) {
        self.done += nodes;
        self.touched += if effect.is_change() { nodes } else { 0 };
        self.failing += if effect.is_failure() { nodes } else { 0 };
        self.not_compared += if effect.own_error.is_some() { nodes } else { 0 };
    }

    /// Sums up the result, as in "412 of 500 nodes would change, and it fails on 3".
    pub fn describe(&self) -> String {
        let mut text = format!("{} of {} would change", self.touched, count(self.done, "node"));
        if self.failing > 0 {
            text += &format!(", and it fails on {}", self.failing);
        }
        if self.not_compared > 0 {
            text += &format!(", and {} cannot be compared", self.not_compared);
        }
        text
    }
}

impl Effect {
    /// Whether the catalog would change, apart from noise.
    pub fn is_change(&self) -> bool {
        self.real_changes() > 0
    }

    /// Whether the compile fails, or a run is sure to.
    pub fn is_failure(&self) -> bool {
        self.error.is_some() || !self.missing_sources.is_empty()
    }

    /// Sums up the effect, as in "File[/etc/nginx.conf] changes, and Service[nginx] restarts".
    pub fn describe(&self) -> String {
        if self.error.is_some() {
            return "the compile fails".into();
        }
        if !self.missing_sources.is_empty() {
            return "a run would fail, because a source is missing".into();
        }
        if self.own_error.is_some() {
            return "the new code compiles, and the current code does not".into();
        }
        let changes = match (self.real_changes(), self.changes.iter().find(|change| change.noise.is_none())) {
            (0, _) => return "no change".into(),
            (1, Some(only)) => format!("{} is {}", only.resource, only.change),
            (number, _) => count(number, "change"),
        };
        match self.restarts.len() {
            0 => changes,
            1 => format!("{changes}, and {} restarts", self.restarts[0]),
            _ => format!("{changes}, and these restart: {}", some_of(&self.restarts)),
        }
    }

    fn real_changes(&self) -> u64 {
        self.changes.iter().filter(|change| change.noise.is_none()).count() as u64 + self.omitted_changes
    }
}
