//! Executions. An execution is one run of a workflow, with its steps and their jobs.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::JsonObject;
use crate::core::text::count;
use crate::executions::blackout::BlackoutOverride;

identifier! {
    /// The id of an execution, which is a small number so that people can quote it. Job ids derive from the execution's
    /// UUID instead.
    ExecutionId(i64)
}

identifier! {
    /// The id of a job. It derives from the execution, step, node, action and attempt, so a job that is created twice
    /// has the same id and runs once.
    JobId(uuid::Uuid)
}

words! {
    /// The state of an execution.
    pub enum ExecutionState { Running, Paused, Succeeded, Failed, Cancelled }
}

words! {
    /// The state of one step of an execution.
    pub enum StepState { Waiting, Running, Succeeded, Failed, Skipped, Cancelled }
}

words! {
    /// The state of a job. `unknown` means that the job may have run, but its outcome could not be learned.
    pub enum JobState { Queued, Running, Succeeded, Failed, Cancelled, Unknown }
}

words! {
    /// The state of one node in one step. A node is `waiting` for its wave, `queued` behind another step, `requeued`
    /// after a person's retry, `deferred` by `min_healthy`, `blocked` by a blackout, or `capped` by the limit on
    /// concurrent Puppet runs.
    pub enum TurnState {
        /// The node's wave has not started.
        Waiting,
        /// The node's wave has started, but the execution is paused.
        Paused,
        /// The node's wave has started, but another step holds the node.
        Queued,
        /// A person has retried the node, so it goes ahead even while the step starts no other node.
        Requeued,
        /// Taking the node down would leave too few healthy nodes.
        Deferred,
        /// The node is in a blackout.
        Blocked,
        /// The step holds the node, and waits for a slot under the cap on concurrent Puppet runs.
        Capped,
        /// The step holds the node, and waits to try a failed action again.
        Retrying,
        Running,
        /// The node's job has been asked to stop.
        Stopping,
        /// The outcome of the node's job is not known. The step holds the node until a person records the outcome.
        Unknown,
        Succeeded,
        Failed,
        Cancelled,
        /// The step stopped starting nodes before it reached this one.
        NotStarted,
        /// A person has decided to continue without the node.
        Skipped,
    }
}

words! {
    /// What a person can do to an execution. `cancel` still runs the steps with `when: always`, and `abandon` does not.
    pub enum Control {
        Pause,
        Resume,
        /// Stops the execution, and then runs its steps with `when: always`.
        Cancel,
        /// Stops the execution, without running its steps with `when: always`.
        Abandon,
    }
}

words! {
    /// What a person can do about one node of a step.
    pub enum StepNodeAction { Retry, Skip }
}

words! {
    /// The outcome that a person records for a job whose state is `unknown`.
    #[cfg_attr(feature = "openapi", schema(as = JobVerdict))]
    pub enum Verdict { Succeeded, Failed }
}

/// One run of a workflow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Execution {
    pub id: ExecutionId,
    pub workflow: String,
    /// The version of the workflow that was started.
    pub version: u32,
    pub state: ExecutionState,
    /// Why the execution is in its current state.
    pub reason: Option<String>,
    /// The number of nodes that have failed, here or in a workflow that a step runs. An execution that tolerates them
    /// still succeeds, and each can be retried.
    #[serde(default)]
    pub failed_nodes: u32,
    #[serde(flatten)]
    pub mode: Mode,
    /// The parameters that the execution was started with. The values of secrets are hidden.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    /// The parameters that were filled from something that a viewer may not read.
    #[serde(skip)]
    pub restricted: Vec<String>,
    /// The execution that runs this one as one of its steps.
    pub parent: Option<ExecutionId>,
    /// Whether the execution has been cancelled, and is still stopping its jobs or cleaning up.
    pub cancelling: bool,
    pub started_by: String,
    /// The user or token for whom the execution acts. It is null for the command line and the server itself.
    #[serde(default)]
    pub owner: Option<String>,
    /// Why the execution is paused because of its owner, if it is. Whoever resumes it then owns it.
    #[serde(default)]
    pub owner_pause: Option<String>,
    /// The trigger or subscription that started the execution, if one did.
    pub trigger: Option<String>,
    /// When the execution was asked for.
    pub started_at: DateTime<Utc>,
    /// The time at which the execution is to begin, if it was scheduled for later.
    #[serde(default)]
    pub starts_at: Option<DateTime<Utc>>,
    /// Whether the execution has yet to begin at `starts_at`. Until then only its approvals run.
    #[serde(default)]
    pub is_scheduled: bool,
    #[serde(default)]
    pub blackout_override: Option<BlackoutOverride>,
    /// Who has exempted the execution from retention, if anyone has.
    #[serde(default)]
    pub kept_by: Option<String>,
    pub finished_at: Option<DateTime<Utc>>,
    pub steps: Vec<StepProgress>,
}

/// Which executions to list. A field that is not given does not restrict the list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct ExecutionQuery {
    pub workflow: Option<String>,
    #[cfg_attr(feature = "openapi", param(inline))]
    pub state: Option<ExecutionState>,
    /// An execution's `started_by`, or its `trigger`.
    pub started_by: Option<String>,
    /// Lists only the executions that started at this time or later.
    pub from: Option<DateTime<Utc>>,
    /// Lists only the executions that started before this time.
    pub to: Option<DateTime<Utc>>,
    /// Whether to list only the executions that are exempt from retention.
    pub kept: bool,
}

/// The progress of one step of an execution.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StepProgress {
    pub name: String,
    pub state: StepState,
    /// What the step waits for, or why it did not succeed.
    pub reason: Option<String>,
    pub nodes: Tally,
    /// The number of nodes that have failed in the step, or in the workflow that it runs.
    #[serde(default)]
    pub failed_nodes: u32,
    pub awaits_approval: bool,
    /// The execution of the workflow that this step runs.
    pub child: Option<ExecutionId>,
    /// When the step's quorum let its dependants start, if that was before the step ended.
    pub released_at: Option<DateTime<Utc>>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// How a workflow is run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Mode {
    /// Whether to run only the actions that can report what they would change, without changing it.
    pub noop: bool,
    /// Whether to run each step's `stop` actions, with dependants first.
    pub reverse: bool,
}

/// How many of a step's nodes are in each state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Tally {
    pub waiting: u32,
    pub paused: u32,
    pub queued: u32,
    pub requeued: u32,
    pub deferred: u32,
    pub blocked: u32,
    pub capped: u32,
    pub retrying: u32,
    pub running: u32,
    pub stopping: u32,
    pub unknown: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub not_started: u32,
    pub skipped: u32,
}

/// The progress of one node in one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StepNode {
    pub step: String,
    pub node: String,
    pub state: TurnState,
    /// Why the node is in its current state.
    pub reason: Option<String>,
    /// The number of the node's wave, starting at 1.
    pub wave: u32,
    /// Whether the step's dependants started without waiting for this node.
    pub late: bool,
    /// The note that a person left when retrying or skipping the node.
    pub note: Option<String>,
    /// The execution that holds the node, while this one is queued behind it.
    pub held_by: Option<ExecutionId>,
    /// The node's jobs in this step, oldest first.
    pub jobs: Vec<JobSummary>,
}

/// A job, which is one attempt at one action on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobSummary {
    pub id: JobId,
    pub step: String,
    pub node: String,
    /// The action in words, such as `converge` or `task drain`.
    pub action: String,
    pub attempt: u32,
    pub state: JobState,
    pub reason: Option<String>,
    /// Whether a noop passed over the action, because it could not say what it would change.
    #[serde(default)]
    pub not_tried: bool,
    pub queued_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// The text that a job has printed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobOutput {
    pub text: String,
    /// The `from` with which to ask for only the output that follows this text.
    pub next: u64,
    /// Whether the job has ended, so that no more output will come.
    pub complete: bool,
}

impl Mode {
    /// The words that follow a workflow's name for this mode. They start with a space, unless there are none.
    pub fn describe(self) -> String {
        let words = [(self.reverse, " in reverse"), (self.noop, " (noop)")];
        words.into_iter().filter_map(|(applies, words)| applies.then_some(words)).collect()
    }
}

impl ExecutionState {
    /// Writes the state for a list or a message. A success says how many nodes failed in it.
    pub fn describe(self, failed_nodes: u32) -> String {
        match self {
            Self::Succeeded if failed_nodes > 0 => format!("succeeded, but {} failed", count(failed_nodes, "node")),
            _ => self.to_string(),
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

impl StepState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

impl JobState {
    /// Whether the job has ended. An `unknown` job has not, because its node may still report the outcome.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

impl TurnState {
    /// Whether the step holds the node, so that no other step may use it.
    pub fn holds_node(self) -> bool {
        matches!(self, Self::Capped | Self::Retrying | Self::Running | Self::Stopping | Self::Unknown)
    }

    /// Whether the step is waiting to take the node as soon as the node is free.
    pub fn is_waiting_for_hold(self) -> bool {
        matches!(self, Self::Queued | Self::Requeued)
    }

    /// Whether a person may apply `remedy` to a node in this state.
    pub fn allows(self, remedy: StepNodeAction) -> bool {
        let is_untouched = matches!(
            self,
            Self::NotStarted | Self::Waiting | Self::Paused | Self::Queued | Self::Deferred | Self::Blocked
        );
        self == Self::Failed || (remedy == StepNodeAction::Skip && is_untouched)
    }
}

impl Tally {
    pub fn get(mut self, state: TurnState) -> u32 {
        *self.get_mut(state)
    }

    pub fn get_mut(&mut self, state: TurnState) -> &mut u32 {
        match state {
            TurnState::Waiting => &mut self.waiting,
            TurnState::Paused => &mut self.paused,
            TurnState::Queued => &mut self.queued,
            TurnState::Requeued => &mut self.requeued,
            TurnState::Deferred => &mut self.deferred,
            TurnState::Blocked => &mut self.blocked,
            TurnState::Capped => &mut self.capped,
            TurnState::Retrying => &mut self.retrying,
            TurnState::Skipped => &mut self.skipped,
            TurnState::Running => &mut self.running,
            TurnState::Stopping => &mut self.stopping,
            TurnState::Unknown => &mut self.unknown,
            TurnState::Succeeded => &mut self.succeeded,
            TurnState::Failed => &mut self.failed,
            TurnState::Cancelled => &mut self.cancelled,
            TurnState::NotStarted => &mut self.not_started,
        }
    }

    /// Returns the number of nodes in the current wave that have not finished.
    pub fn under_way(self) -> u32 {
        let in_line = self.paused + self.queued + self.requeued + self.deferred + self.blocked;
        in_line + self.capped + self.retrying + self.running + self.stopping + self.unknown
    }

    pub fn total(self) -> u32 {
        self.waiting
            + self.under_way()
            + self.succeeded
            + self.failed
            + self.cancelled
            + self.not_started
            + self.skipped
    }
}
