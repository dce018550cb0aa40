//! Executions: one use of a workflow, with its steps and jobs.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::JsonObject;

identifier! {
    /// Short enough to say aloud. Job ids derive from the execution's UUID instead.
    ExecutionId(i64)
}

identifier! {
    /// Derived from execution, step, node, action and attempt, so that a job made twice is one job.
    JobId(uuid::Uuid)
}

words! {
    pub enum ExecutionState { Running, Paused, Succeeded, Failed, Cancelled }
}

words! {
    pub enum StepState { Waiting, Running, Succeeded, Failed, Skipped, Cancelled }
}

words! {
    pub enum JobState { Queued, Running, Succeeded, Failed, Cancelled, Unknown }
}

words! {
    /// Where one node stands in one step.
    pub enum TurnState {
        /// Its wave has not come.
        Waiting,
        /// Its wave has come, but the execution is paused.
        Paused,
        /// Its wave has come, and another step holds the node.
        Queued,
        /// A person has asked for it again, so it goes ahead even while the step starts no other node.
        Requeued,
        /// Taking it down would leave too few healthy nodes.
        Deferred,
        /// It holds its node, and waits for a slot under the cap on Puppet runs.
        Capped,
        /// It holds its node, and waits to try a failed action again.
        Retrying,
        Running,
        /// Its job has been asked to stop.
        Stopping,
        /// Its job's outcome is not known. It keeps its hold until a person settles that.
        Unknown,
        Succeeded,
        Failed,
        Cancelled,
        NotStarted,
        /// A person has decided to go on without it.
        Skipped,
    }
}

words! {
    /// What a person may do to an execution.
    pub enum Control {
        Pause,
        Resume,
        /// Stop, and then run the steps that always run.
        Cancel,
        /// Stop, without those.
        Abandon,
    }
}

words! {
    /// What a person may do about one node of a step.
    pub enum Remedy { Retry, Skip }
}

words! {
    /// What a person found that an `unknown` job did.
    pub enum Verdict { Succeeded, Failed }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Execution {
    pub id: ExecutionId,
    pub workflow: String,
    /// The version of the workflow that was started.
    pub version: u32,
    pub state: ExecutionState,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub mode: Mode,
    /// Secret ones are hidden.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub parameters: JsonObject,
    /// The execution that this one is a step of.
    pub parent: Option<ExecutionId>,
    /// Whether it has been cancelled, and is stopping its jobs or cleaning up.
    pub cancelling: bool,
    pub started_by: String,
    /// The trigger or subscription that started it, if one did.
    pub trigger: Option<String>,
    pub started_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub steps: Vec<StepProgress>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StepProgress {
    pub name: String,
    pub state: StepState,
    /// What the step waits for, or why it did not succeed.
    pub reason: Option<String>,
    pub nodes: Tally,
    pub awaits_approval: bool,
    /// The execution of the workflow that this step runs.
    pub child: Option<ExecutionId>,
    /// When its quorum let dependants start, if that was before it ended.
    pub released_at: Option<DateTime<Utc>>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// How a workflow is run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Mode {
    /// Run only what can say what it would change.
    pub noop: bool,
    /// Run each step's `stop` actions, dependants first.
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

/// One node's part in one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StepNode {
    pub step: String,
    pub node: String,
    pub state: TurnState,
    pub reason: Option<String>,
    /// From 1.
    pub wave: u32,
    /// Whether dependants started without waiting for it.
    pub late: bool,
    /// What a person said on retrying or skipping it.
    pub note: Option<String>,
    /// The execution that holds the node, while this one is queued behind it.
    pub held_by: Option<ExecutionId>,
    /// Oldest first.
    pub jobs: Vec<JobSummary>,
}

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
    pub queued_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// What a job has printed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobOutput {
    pub text: String,
    /// The `from` that gets only what is printed after this.
    pub next: u64,
    /// Whether the job has ended, so that no more will come.
    pub complete: bool,
}

impl ExecutionState {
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
    /// An `unknown` job has not ended: its node may yet report.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

impl TurnState {
    /// Whether the node is held, so that no other step may use it.
    pub fn holds_node(self) -> bool {
        matches!(self, Self::Capped | Self::Retrying | Self::Running | Self::Stopping | Self::Unknown)
    }

    /// Whether it takes its node as soon as that is free.
    pub fn is_in_line(self) -> bool {
        matches!(self, Self::Queued | Self::Requeued)
    }

    pub fn allows(self, remedy: Remedy) -> bool {
        let is_untouched =
            matches!(self, Self::NotStarted | Self::Waiting | Self::Paused | Self::Queued | Self::Deferred);
        self == Self::Failed || (remedy == Remedy::Skip && is_untouched)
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

    /// The nodes of the current wave that have not finished.
    pub fn under_way(self) -> u32 {
        let in_line = self.paused + self.queued + self.requeued + self.deferred;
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
