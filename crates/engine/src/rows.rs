//! The engine's state, as the store keeps it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::executions::execution::{
    Control, ExecutionId, ExecutionState, JobId, JobState, StepState, Tally, TurnState,
};
use thenward_model::executions::workflow::{Action, Workflow};
use thenward_model::fleet::node::NodeId;
use uuid::Uuid;

use crate::plan::Planned;

pub type Time = DateTime<Utc>;

#[derive(Debug, Clone, PartialEq)]
pub struct ExecutionRow {
    pub id: ExecutionId,
    /// Job ids derive from this, so a restored database that reuses `id` reuses none of them.
    pub uuid: Uuid,
    pub workflow: Arc<Workflow>,
    pub state: ExecutionState,
    pub reason: Option<String>,
    pub started_by: String,
    /// The execution, and the position of its step, that this one runs for.
    pub parent: Option<(ExecutionId, usize)>,
    /// An earlier execution of the same workflow that must end before this one starts anything.
    pub behind: Option<ExecutionId>,
    pub paused_by: Option<String>,
    pub cancelled_by: Option<String>,
    /// Whether the cancel also stops the steps that always run.
    pub abandoned: bool,
    pub finished_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StepRow {
    pub state: StepState,
    pub reason: Option<String>,
    pub tally: Tally,
    pub child: Option<ExecutionId>,
    pub memory: Memory,
    pub wake_at: Option<Time>,
    /// When dependants were let go, if that was before the step ended.
    pub released_at: Option<Time>,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

/// What only the engine reads. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// What went wrong first, which is what the step says if it fails.
    pub(crate) first_failure: Option<String>,
    /// Why the step has failed, however its remaining jobs end.
    pub(crate) doom: Option<String>,
    /// Set from a resume until the nodes concerned are waiting again.
    pub(crate) revival: Option<Revival>,
    /// The end of a wait, or the deadline of an approval or a quorum.
    pub(crate) due_at: Option<Time>,
    /// Whether it has put its question to a person.
    pub(crate) asks: bool,
    /// The last thing asked of the child, once it is under way.
    pub(crate) child_told: Option<Control>,
    /// Under which its deed is being done.
    pub(crate) ticket: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Revival {
    /// Each failed node, from the action that failed.
    Failures,
    /// Every node, from the first action.
    Everything,
}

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
    /// In the step's order.
    pub position: u32,
    /// Its value of the step's `per`.
    pub group: String,
    pub wave: u32,
    pub state: TurnState,
    /// When `state` last changed.
    pub since: Time,
    pub reason: Option<String>,
    pub note: Option<String>,
    /// A position in the step's actions.
    pub action: usize,
    /// From 1.
    pub attempt: u32,
    /// How many of the step's `retries` it has used.
    pub retries: u32,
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
    pub fn new(id: ExecutionId, uuid: Uuid, workflow: Arc<Workflow>, started_by: &str) -> Self {
        Self {
            id,
            uuid,
            workflow,
            state: ExecutionState::Running,
            reason: None,
            started_by: started_by.to_owned(),
            parent: None,
            behind: None,
            paused_by: None,
            cancelled_by: None,
            abandoned: false,
            finished_at: None,
        }
    }
}

impl Default for StepRow {
    fn default() -> Self {
        Self {
            state: StepState::Waiting,
            reason: None,
            tally: Tally::default(),
            child: None,
            memory: Memory::default(),
            wake_at: None,
            released_at: None,
            started_at: None,
            finished_at: None,
        }
    }
}

impl StepRow {
    pub fn awaits_approval(&self) -> bool {
        self.state == StepState::Running && self.memory.asks
    }
}

impl Turn {
    pub(crate) fn new(execution: ExecutionId, step: usize, position: u32, planned: Planned, now: Time) -> Self {
        let Planned { node, group, wave, skip } = planned;
        Self {
            execution,
            step,
            node,
            position,
            group,
            wave,
            state: if skip.is_some() { TurnState::Skipped } else { TurnState::Waiting },
            since: now,
            reason: skip,
            note: None,
            action: 0,
            attempt: 1,
            retries: 0,
            deadline: None,
            wake_at: None,
            job: None,
        }
    }

    /// Whether it takes a slot under the cap on Puppet runs.
    pub fn has_slot(&self) -> bool {
        self.state.holds_node()
            && self.job.as_ref().is_some_and(|job| !job.state.has_ended() && matches!(job.action, Action::Converge(_)))
    }
}
