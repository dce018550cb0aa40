//! Workflows as the checker leaves them: every default filled in, ready to run.

mod action;
mod action_table;
mod file;
mod parameter;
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
pub use self::parameter::*;
pub use self::trigger::*;
pub use self::window::Window;
#[cfg(feature = "check")]
pub(crate) use self::window::zone_named;
use crate::JsonObject;

/// An execution stores its own copy of this, so the JSON form is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    pub name: String,
    pub description: Option<String>,
    pub overlap: Overlap,
    pub parameters: Vec<Parameter>,
    /// In the file's order.
    pub steps: Vec<Step>,
    pub triggers: Vec<Trigger>,
}

words! {
    /// What happens when a workflow is started while it is already under way.
    #[derive(Default)]
    pub enum Overlap { #[default] Allow, Queue, Refuse }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub name: String,
    /// The positions, in `Workflow::steps`, of the steps that come first.
    pub after: Vec<usize>,
    pub when: When,
    pub work: Work,
}

words! {
    /// How the steps before must have ended.
    #[derive(Default)]
    pub enum When { #[default] Success, Failure, Always }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Nodes(Box<Rollout>),
    Approval(Gate),
    Wait(Duration),
    Workflow(Box<Call>),
    Http(Box<HttpCall>),
    Decommission(Removal),
    Provision(Box<Provision>),
    Destroy(Removal),
    /// Succeeds at once, for this reason. It keeps the order among the steps around it.
    Nothing(String),
}

/// Actions on nodes, and the care that is taken over them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    /// A selector, resolved when the step starts.
    pub nodes: String,
    pub allow_empty: bool,
    /// What each node does, in order. The step's readiness check is the last.
    pub actions: Vec<Action>,
    /// What each node does when the workflow is run in reverse.
    pub stop: Vec<Action>,
    /// The sizes of the waves. The last repeats, and none means all at once.
    pub batch: Vec<Share>,
    /// An attribute, such as `facts.rack`, for each value of which `batch` and `min_healthy` hold.
    pub per: Option<String>,
    pub order: Option<Ordering>,
    pub tolerate: Share,
    pub min_healthy: Option<Share>,
    pub window: Option<Window>,
    pub quorum: Option<Quorum>,
    pub retries: u32,
    /// Before the first retry. It doubles for each further one.
    pub backoff: Duration,
    /// For each node's whole sequence.
    pub timeout: Duration,
    /// How long an offline node has to come back for a job.
    pub start_within: Duration,
}

/// Some of a step's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Share {
    Count(u32),
    Percent(u32),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ordering {
    /// An attribute, such as `facts.is_primary`.
    pub by: String,
    pub descending: bool,
}

/// Lets dependants start before every node has finished.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quorum {
    pub nodes: Share,
    pub deadline: Option<Duration>,
    pub at_deadline: AtDeadline,
}

words! {
    #[derive(Default)]
    pub enum AtDeadline { #[default] Fail, Continue }
}

/// A question for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub message: String,
    /// Whoever started the execution may not answer yes.
    pub second_person: bool,
    pub timeout: Option<Duration>,
}

/// Another workflow, as it was when this one was checked.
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
    /// Follows the destination's own.
    pub path: String,
    pub body: Option<serde_json::Value>,
    pub retries: u32,
}

words! {
    #[derive(Default)]
    pub enum HttpMethod { #[default] Post, Put, Patch, Delete, Get }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// A selector.
    pub nodes: String,
    /// If more match, none is touched.
    pub at_most: u32,
}

/// New machines. The step ends when their agents have connected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provision {
    /// These four may hold templates of parameters.
    pub provider: String,
    pub role: String,
    pub environment: Option<String>,
    pub count: String,
    /// Whether the role's machines from that provider already count towards `count`.
    pub is_total: bool,
    /// How their names start. The role by default.
    pub prefix: Option<String>,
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
        let (provider, role, environment, is_total, prefix, overdue) = Default::default();
        Self {
            provider,
            role,
            environment,
            count: "1".into(),
            is_total,
            prefix,
            within: Duration::from_secs(900),
            overdue,
        }
    }
}

#[cfg(feature = "check")]
impl Provision {
    pub const MAX_COUNT: u32 = 500;

    /// With its templates filled and checked, and its count.
    pub fn filled(&self, lookup: template::Lookup<'_>) -> Result<(Self, u32), String> {
        use crate::core::name::NameKind;
        let mut filled = self.clone();
        let texts = [(&mut filled.provider, NameKind::Provider), (&mut filled.role, NameKind::Role)];
        for (text, kind) in
            texts.into_iter().chain(filled.environment.as_mut().map(|text| (text, NameKind::Environment)))
        {
            *text = template::fill_text(text, lookup)?;
            kind.check(text).map_err(|error| error.to_string())?;
        }
        let count = template::fill_text(&self.count, lookup)?.parse().ok().filter(|count| *count <= Self::MAX_COUNT);
        Ok((filled, count.ok_or(format!("A step provisions from 0 to {} machines", Self::MAX_COUNT))?))
    }
}

impl Work {
    /// Whether the server does it itself.
    pub fn is_server_step(&self) -> bool {
        matches!(self, Self::Http(_) | Self::Decommission(_) | Self::Provision(_) | Self::Destroy(_))
    }
}

impl Workflow {
    /// For each step, whether it comes before `step`, however indirectly.
    pub fn ancestors(&self, step: usize) -> Vec<bool> {
        let mut found = vec![false; self.steps.len()];
        let mut open = self.steps[step].after.clone();
        while let Some(earlier) = open.pop() {
            if !std::mem::replace(&mut found[earlier], true) {
                open.extend(&self.steps[earlier].after);
            }
        }
        found
    }

    pub fn position(&self, step: &str) -> Option<usize> {
        self.steps.iter().position(|known| known.name == step)
    }
}

impl Step {
    pub fn rollout(&self) -> Option<&Rollout> {
        if let Work::Nodes(rollout) = &self.work { Some(rollout) } else { None }
    }
}

impl std::fmt::Display for Work {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Nodes(rollout) => {
                write!(formatter, "{}", rollout.actions.iter().map(Action::to_string).collect::<Vec<_>>().join(" → "))
            }
            Self::Approval(gate) if gate.second_person => write!(formatter, "a second person’s approval"),
            Self::Approval(_) => write!(formatter, "approval"),
            Self::Wait(length) => write!(formatter, "wait {}", crate::core::text::duration(*length)),
            Self::Workflow(call) => write!(formatter, "workflow {}", call.workflow.name),
            Self::Http(call) => write!(formatter, "{} to {}", call.method, call.destination),
            Self::Decommission(_) => write!(formatter, "decommission"),
            Self::Provision(it) => {
                write!(
                    formatter,
                    "provision {}{} {} on {}",
                    if it.is_total { "up to " } else { "" },
                    it.count,
                    it.role,
                    it.provider
                )
            }
            Self::Destroy(_) => write!(formatter, "destroy"),
            Self::Nothing(why) => write!(formatter, "nothing. {why}"),
        }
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
            allow_empty: false,
            actions: Vec::new(),
            stop: Vec::new(),
            batch: Vec::new(),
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
    /// The wave of each of `nodes` nodes that are taken in order.
    pub fn waves(&self, nodes: u32) -> impl Iterator<Item = u32> {
        let sizes =
            self.batch.iter().chain(self.batch.last().into_iter().cycle()).map(move |share| share.at_least(nodes));
        let waves =
            (0..).zip(sizes.chain([nodes])).flat_map(|(wave, size)| std::iter::repeat_n(wave, size.max(1) as usize));
        waves.take(nodes as usize)
    }
}

impl Share {
    /// A percentage rounds up.
    pub fn at_least(self, nodes: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
        }
    }

    /// A percentage rounds down.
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
