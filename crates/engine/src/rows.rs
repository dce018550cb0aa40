//! The engine's state, as the store keeps it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_model::execution::{ExecutionId, ExecutionState, JobId, JobState, StepState, Tally, TurnState};
use thenward_model::node::NodeId;
use thenward_model::workflow::{Action, Workflow};
use uuid::Uuid;

pub type Time = DateTime<Utc>;

#[derive(Debug, Clone, PartialEq)]
pub struct ExecutionRow {
    pub id: ExecutionId,
    /// Job ids derive from this, so a restored database that reuses `id` reuses none of them.
    pub uuid: Uuid,
    pub workflow: Arc<Workflow>,
    pub state: ExecutionState,
    pub reason: Option<String>,
    pub paused_by: Option<String>,
    pub cancelled_by: Option<String>,
    pub finished_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StepRow {
    pub state: StepState,
    pub reason: Option<String>,
    pub tally: Tally,
    /// What went wrong first, which is what the step says if it fails.
    pub first_failure: Option<String>,
    /// Set from a resume until the nodes that did not succeed are waiting again.
    pub retrying: bool,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

/// A node that a step's selector matched.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub id: NodeId,
    pub name: String,
}

/// One node's part in one step.
#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub execution: ExecutionId,
    pub step: usize,
    pub node: Target,
    pub wave: u32,
    pub state: TurnState,
    pub reason: Option<String>,
    /// A position in the step's actions.
    pub action: usize,
    /// From 1.
    pub attempt: u32,
    /// When the step's `timeout` runs out for this node.
    pub deadline: Option<Time>,
    pub wake_at: Option<Time>,
    /// The latest job.
    pub job: Option<Job>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub action: Action,
    pub attempt: u32,
    pub state: JobState,
    pub reason: Option<String>,
    /// Whether the node may have been told of it. The store sets this, once the node is online.
    /// Only a job that was never offered is known not to have run.
    pub offered: bool,
    /// Whether the node should stop it.
    pub recalled: bool,
    pub queued_at: Time,
    pub start_by: Time,
    pub finish_by: Time,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

impl ExecutionRow {
    pub fn new(id: ExecutionId, uuid: Uuid, workflow: Arc<Workflow>) -> Self {
        let state = ExecutionState::Running;
        Self { id, uuid, workflow, state, reason: None, paused_by: None, cancelled_by: None, finished_at: None }
    }
}

impl Default for StepRow {
    fn default() -> Self {
        Self {
            state: StepState::Waiting,
            reason: None,
            tally: Tally::default(),
            first_failure: None,
            retrying: false,
            started_at: None,
            finished_at: None,
        }
    }
}
