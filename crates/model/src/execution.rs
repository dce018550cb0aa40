//! Executions: one use of a workflow, with its steps and jobs.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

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
        Running,
        /// Its job has been asked to stop.
        Stopping,
        /// Its job's outcome is not known. It keeps its hold until a person settles that.
        Unknown,
        Succeeded,
        Failed,
        Cancelled,
        NotStarted,
    }
}

words! {
    /// What a person may do to an execution.
    pub enum Control { Pause, Resume, Cancel }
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
    pub started_by: String,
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
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// How many of a step's nodes are in each state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Tally {
    pub waiting: u32,
    pub paused: u32,
    pub queued: u32,
    pub running: u32,
    pub stopping: u32,
    pub unknown: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub not_started: u32,
}

/// One node's part in one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StepNode {
    pub step: String,
    pub node: String,
    pub state: TurnState,
    pub reason: Option<String>,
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
        matches!(self, Self::Running | Self::Stopping | Self::Unknown)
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
        self.paused + self.queued + self.running + self.stopping + self.unknown
    }

    pub fn total(self) -> u32 {
        self.waiting + self.under_way() + self.succeeded + self.failed + self.cancelled + self.not_started
    }
}
