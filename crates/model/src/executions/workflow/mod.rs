//! Checked workflows, which have every default filled in and are ready to run.

mod action;
mod action_table;
mod file;
mod layout;
mod parameter;
mod patch;
mod renaming;
mod reverse;
#[cfg(feature = "check")]
mod secret_by_name;
#[cfg(feature = "check")]
mod sensitive;
#[cfg(feature = "check")]
pub mod template;
mod trigger;
mod variant;
mod window;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::action::*;
pub use self::action_table::*;
pub use self::file::*;
pub use self::layout::*;
pub use self::parameter::*;
pub use self::patch::*;
pub use self::renaming::*;
#[cfg(feature = "check")]
pub use self::sensitive::literals_in;
pub use self::trigger::*;
pub use self::variant::NOT_TRIED;
pub use self::window::Window;
#[cfg(feature = "check")]
pub(crate) use self::window::zone_named;
use crate::JsonObject;

/// A checked workflow. Each execution stores its own copy, so the JSON form of this type must stay readable.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    pub name: String,
    pub description: Option<String>,
    pub overlap: Overlap,
    pub parameters: Vec<Parameter>,
    /// The steps, in the order in which the file lists them.
    pub steps: Vec<Step>,
    pub triggers: Vec<Trigger>,
    /// What is secret because of the fleet's tasks, which the file alone does not say.
    #[serde(skip_serializing_if = "Sensitive::is_empty")]
    pub sensitive: Sensitive,
}

words! {
    /// What happens when a workflow is started while it is already under way.
    #[derive(Default)]
    pub enum Overlap { #[default] Allow, Queue, Refuse }
}

/// One step of a checked workflow.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub name: String,
    /// The indices, in `Workflow::steps`, of the steps that this one waits for.
    pub after: Vec<usize>,
    pub when: When,
    pub work: Work,
}

words! {
    /// When a step runs: after the steps before it have succeeded (`success`), after one has failed (`failure`), or
    /// `always`.
    #[derive(Default)]
    pub enum When { #[default] Success, Failure, Always }
}

/// What a step does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Runs actions on the nodes that a selector matches.
    Nodes(Box<Rollout>),
    /// Waits for a person's approval.
    Approval(ApprovalPrompt),
    Wait(Duration),
    /// Runs another workflow, as an execution of its own.
    Workflow(Box<Call>),
    Http(Box<HttpCall>),
    Decommission(NodeRemoval),
    Provision(Box<Provision>),
    /// Decommissions nodes, and destroys their machines.
    Destroy(NodeRemoval),
    /// Succeeds at once, with the given reason. This stands in for a step that does not apply, so that the steps around
    /// it keep their order.
    Nothing(String),
}

/// The actions that a step runs on nodes, and the limits on how they are rolled out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    /// The selector for the step's nodes, which is resolved when the step starts.
    pub nodes: String,
    /// Narrows `nodes` to some of an earlier step's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub among: Option<EarlierNodes>,
    /// Whether the step succeeds, instead of failing, when no node matches.
    pub allow_empty: bool,
    /// Whether the step's secrets also go to nodes that only their own claims have selected.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trust_claims: bool,
    /// The actions that each node runs, in order. The step's `ready` check is the last of them.
    pub actions: Vec<Action>,
    /// The actions that each node runs when the workflow is run in reverse.
    pub stop: Vec<Action>,
    /// The actions, in words, that were left out because the workflow is run as a noop.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_tried: Vec<String>,
    /// The sizes of the waves. The last size repeats, and an empty list puts all nodes in one wave.
    pub batch: Vec<Share>,
    /// How long the nodes must stay healthy after each wave, before the next starts or the step succeeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Duration>,
    /// An attribute, such as `facts.rack`. If it is set, `batch` and `min_healthy` apply to each of its values.
    pub per: Option<String>,
    /// The order in which nodes are taken. The default is by name.
    pub order: Option<Ordering>,
    /// How many nodes may fail before the step starts no more.
    pub tolerate: Share,
    /// How many of the step's nodes must stay healthy while others are taken down.
    pub min_healthy: Option<Share>,
    /// The hours in which nodes may start.
    pub window: Option<Window>,
    pub quorum: Option<Quorum>,
    /// How many times a failed action is tried again.
    pub retries: u32,
    /// The wait before the first retry. It doubles for each further retry.
    pub backoff: Duration,
    /// The time limit for each node's whole sequence of actions.
    pub timeout: Duration,
    /// How long an offline node has to reconnect and start its job.
    pub start_within: Duration,
}

/// Some of the nodes of an earlier step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EarlierNodes {
    /// The name of the earlier step.
    pub step: String,
    /// Whether these are only the nodes that failed there. Otherwise they are all that it may have changed.
    pub only_failed: bool,
}

/// A number of nodes, given as a count or as a percentage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Share {
    Count(u32),
    Percent(u32),
}

/// The order in which a step takes its nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ordering {
    /// The attribute to sort by, such as `facts.is_primary`.
    pub by: String,
    pub descending: bool,
}

/// A condition that lets a step's dependants start before all of its nodes have finished.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quorum {
    /// How many nodes must have succeeded.
    pub nodes: Share,
    /// How long to wait for the quorum.
    pub deadline: Option<Duration>,
    pub at_deadline: AtDeadline,
}

words! {
    /// What happens if a step misses its quorum's deadline: the step fails, or its dependants start anyway.
    #[derive(Default)]
    pub enum AtDeadline { #[default] Fail, Continue }
}

/// The question that an approval step puts to a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApprovalPrompt {
    pub message: String,
    /// Whether the approval must come from someone other than whoever started the execution.
    pub second_person: bool,
    /// Whether the step also succeeds once the pinned nodes' own environments have the changes that they are pinned to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub or_merged: bool,
    pub timeout: Option<Duration>,
}

/// A call of another workflow. It holds a copy of that workflow as it was when the calling one was checked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub workflow: Workflow,
    pub version: u32,
    pub parameters: JsonObject,
}

/// A request that the server sends to one of the destinations that admins have set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HttpCall {
    pub destination: String,
    pub method: HttpMethod,
    /// The path to append to the destination's URL.
    pub path: String,
    pub body: Option<serde_json::Value>,
    pub retries: u32,
}

words! {
    /// The method of an HTTP step's request.
    #[derive(Default)]
    pub enum HttpMethod { #[default] Post, Put, Patch, Delete, Get }
}

/// The nodes that a step decommissions or destroys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRemoval {
    /// The selector for the nodes to remove.
    pub nodes: String,
    /// A safety limit. If more nodes than this match, none is removed.
    pub at_most: u32,
}

/// The machines that a step asks a provider for. The step ends when their agents have connected.
///
/// `provider`, `role`, `environment` and `count` may hold templates that name parameters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provision {
    /// The name of a provider in the server's config file.
    pub provider: String,
    pub role: String,
    pub environment: Option<String>,
    pub count: String,
    /// Whether the role's existing machines from that provider count towards `count`.
    pub is_total: bool,
    /// The start of the machines' names. The default is derived from the role.
    pub prefix: Option<String>,
    /// How long each machine has to enrol.
    pub within: Duration,
    pub overdue: Overdue,
}

words! {
    /// What becomes of a machine that does not enrol in time.
    #[derive(Default)]
    pub enum Overdue { #[default] Keep, Destroy }
}

impl Default for Provision {
    fn default() -> Self {
        Self {
            provider: String::new(),
            role: String::new(),
            environment: None,
            count: "1".into(),
            is_total: false,
            prefix: None,
            within: Duration::from_secs(900),
            overdue: Overdue::default(),
        }
    }
}

#[cfg(feature = "check")]
impl Provision {
    pub const MAX_COUNT: u32 = 500;

    /// Fills in the templates and checks the results. Returns the filled copy, and its `count` as a number.
    pub fn filled(&self, lookup: template::Lookup<'_>) -> Result<(Self, u32), String> {
        use crate::core::name::NameKind;
        let mut filled = self.clone();
        let mut names = vec![(&mut filled.provider, NameKind::Provider), (&mut filled.role, NameKind::Role)];
        if let Some(environment) = &mut filled.environment {
            names.push((environment, NameKind::Environment));
        }
        for (name, kind) in names {
            *name = template::fill_text(name, lookup)?;
            kind.check(name).map_err(|error| error.to_string())?;
        }
        match template::fill_text(&self.count, lookup)?.parse() {
            Ok(count) if count <= Self::MAX_COUNT => Ok((filled, count)),
            _ => Err(format!("A step provisions from 0 to {} machines", Self::MAX_COUNT)),
        }
    }
}

impl Work {
    /// Whether the server carries out the step itself, without jobs on nodes.
    pub fn is_server_step(&self) -> bool {
        matches!(self, Self::Http(_) | Self::Decommission(_) | Self::Provision(_) | Self::Destroy(_))
    }
}

impl Workflow {
    /// Returns one flag for each step, which is true if `step` waits for that step, directly or through others.
    pub fn ancestors(&self, step: usize) -> Vec<bool> {
        let mut found = vec![false; self.steps.len()];
        let mut to_visit = self.steps[step].after.clone();
        while let Some(earlier) = to_visit.pop() {
            if !found[earlier] {
                found[earlier] = true;
                to_visit.extend(&self.steps[earlier].after);
            }
        }
        found
    }

    /// Returns the text of each command that the workflow runs, itself or in a workflow that it calls.
    pub fn commands(&self) -> Vec<&str> {
        self.steps.iter().flat_map(Step::commands).collect()
    }

    pub fn runs_commands(&self) -> bool {
        !self.commands().is_empty()
    }

    /// Whether any step has this kind of action, itself or in a workflow that it calls.
    pub fn has_action(&self, kind: ActionKind) -> bool {
        self.steps.iter().any(|step| match &step.work {
            Work::Nodes(rollout) => rollout.actions.iter().any(|action| action.kind() == kind),
            Work::Workflow(call) => call.workflow.has_action(kind),
            _ => false,
        })
    }

    /// Whether a `converge` on a node with no agent waits for the node's own next run, which a pin can steer.
    pub fn awaits_own_runs(&self) -> bool {
        self.has_action(ActionKind::Pin) || self.has_action(ActionKind::Unpin)
    }

    /// Returns the index of the step with this name.
    pub fn position(&self, step: &str) -> Option<usize> {
        self.steps.iter().position(|known| known.name == step)
    }
}

impl Step {
    /// Returns the step's rollout, if it is a step that runs actions on nodes.
    pub fn rollout(&self) -> Option<&Rollout> {
        if let Work::Nodes(rollout) = &self.work { Some(rollout) } else { None }
    }

    /// Returns the text of each command in the step's `do` and `stop`, or in the workflow that it calls.
    pub fn commands(&self) -> Vec<&str> {
        match &self.work {
            Work::Nodes(rollout) => rollout.actions.iter().chain(&rollout.stop).filter_map(Action::command).collect(),
            Work::Workflow(call) => call.workflow.commands(),
            _ => Vec::new(),
        }
    }
}

impl std::fmt::Display for Work {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Nodes(rollout) => {
                let actions: Vec<_> = rollout.actions.iter().map(Action::to_string).collect();
                let soak = rollout.soak.map(|length| format!(", soak {}", crate::core::text::duration(length)));
                write!(formatter, "{}{}", actions.join(" → "), soak.unwrap_or_default())
            }
            Self::Approval(gate) if gate.second_person => write!(formatter, "a second person’s approval"),
            Self::Approval(gate) if gate.or_merged => write!(formatter, "the merge, or approval"),
            Self::Approval(_) => write!(formatter, "approval"),
            Self::Wait(length) => write!(formatter, "wait {}", crate::core::text::duration(*length)),
            Self::Workflow(call) => write!(formatter, "workflow {}", call.workflow.name),
            Self::Http(call) => write!(formatter, "{} to {}", call.method, call.destination),
            Self::Decommission(_) => write!(formatter, "decommission"),
            Self::Provision(provision) => {
                let Provision { count, role, provider, .. } = &**provision;
                let up_to = if provision.is_total { "up to " } else { "" };
                write!(formatter, "provision {up_to}{count} {role} on {provider}")
            }
            Self::Destroy(_) => write!(formatter, "destroy"),
            Self::Nothing(why) => write!(formatter, "nothing. {why}"),
        }
    }
}

impl std::fmt::Display for EarlierNodes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", if self.only_failed { "failed in" } else { "touched by" }, self.step)
    }
}

impl Default for Work {
    fn default() -> Self {
        Self::Nodes(Box::default())
    }
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            nodes: String::new(),
            among: None,
            allow_empty: false,
            trust_claims: false,
            actions: Vec::new(),
            stop: Vec::new(),
            not_tried: Vec::new(),
            batch: Vec::new(),
            soak: None,
            per: None,
            order: None,
            tolerate: Share::Count(0),
            min_healthy: None,
            window: None,
            quorum: None,
            retries: 0,
            backoff: Duration::from_secs(10),
            timeout: Duration::from_secs(30 * 60),
            start_within: Duration::from_secs(60),
        }
    }
}

impl Rollout {
    /// Whether any of the step's actions changes its node, so that the step must wait for the end of a blackout.
    pub fn changes_nodes(&self) -> bool {
        self.actions.iter().any(Action::changes_node)
    }

    /// The environment that the step pins its nodes to, if it does. It may be a template.
    pub fn pinned_environment(&self) -> Option<&str> {
        self.actions.iter().find_map(|action| match action {
            Action::Pin { environment } => Some(environment.as_str()),
            _ => None,
        })
    }

    /// Divides a number of nodes into waves. Yields each node's wave, counted from 0, in the order of the nodes.
    pub fn waves(&self, nodes: u32) -> impl Iterator<Item = u32> {
        let last_batch_repeated = self.batch.last().into_iter().cycle();
        let batch_sizes = self.batch.iter().chain(last_batch_repeated).map(move |share| share.at_least(nodes));
        // The final size is reached only if `batch` is empty. It puts all nodes in one wave.
        let sizes = batch_sizes.chain([nodes]);
        let waves = (0..).zip(sizes).flat_map(|(wave, size)| std::iter::repeat_n(wave, size.max(1) as usize));
        waves.take(nodes as usize)
    }
}

impl Share {
    /// Returns this share of `nodes` as a count, rounding a percentage up.
    pub fn at_least(self, nodes: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
        }
    }

    /// Returns this share of `nodes` as a count, rounding a percentage down.
    pub fn at_most(self, nodes: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => nodes.saturating_mul(percent) / 100,
        }
    }
}

impl std::fmt::Display for Share {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(count) => write!(formatter, "{count}"),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waves_grow_and_the_last_size_repeats() {
        let waves =
            |batch: &[Share]| Rollout { batch: batch.to_vec(), ..Rollout::default() }.waves(9).collect::<Vec<_>>();
        assert_eq!(waves(&[Share::Count(1), Share::Percent(20), Share::Percent(40)]), [0, 1, 1, 2, 2, 2, 2, 3, 3]);
        assert_eq!(waves(&[]), [0; 9]);
    }
}
