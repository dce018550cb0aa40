//! The engine's state, as the store keeps it.

use std::collections::BTreeMap;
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
use crate::soak::Soak;

pub type Time = DateTime<Utc>;

/// The state of one execution, without its steps.
#[derive(Debug, Clone, PartialEq)]
pub struct ExecutionRow {
    pub id: ExecutionId,
    /// Job ids derive from this UUID, so a restored database that reuses `id` does not reuse any job id.
    pub uuid: Uuid,
    /// A copy of the checked workflow, which later edits to the workflow do not change.
    pub workflow: Arc<Workflow>,
    pub state: ExecutionState,
    /// What the execution is waiting for, or why it ended, in words for the user.
    pub reason: Option<String>,
    pub started_by: String,
    /// The execution that started this one, and the position of the step that did.
    pub parent: Option<(ExecutionId, usize)>,
    /// An earlier execution of the same workflow that must end before this one starts anything.
    pub behind: Option<ExecutionId>,
    /// Who paused the execution. An execution is also paused, with no name here, while a job's outcome is unknown.
    pub paused_by: Option<String>,
    /// Who cancelled the execution. It is set from the request on, while jobs are still being stopped.
    pub cancelled_by: Option<String>,
    /// Whether the cancel also stops the steps that always run.
    pub abandoned: bool,
    /// The later time that the execution was started for, if it was.
    pub starts_at: Option<Time>,
    /// Whether the execution has yet to begin at `starts_at`.
    pub is_scheduled: bool,
    pub finished_at: Option<Time>,
}

/// The state of one step of an execution.
#[derive(Debug, Clone, PartialEq)]
pub struct StepRow {
    pub state: StepState,
    /// What the step is waiting for, or why it ended, in words for the user.
    pub reason: Option<String>,
    /// How many of the step's turns are in each state.
    pub tally: Tally,
    /// The execution that the step started, if the step runs another workflow.
    pub child: Option<ExecutionId>,
    pub memory: Memory,
    /// When the driver must poll the execution again for this step.
    pub wake_at: Option<Time>,
    /// When the step's dependants were allowed to start, if that was before the step ended.
    pub released_at: Option<Time>,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

/// The part of a step's state that only the engine reads. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The first node that failed and why, as "node: reason". It becomes the step's reason if the step fails.
    pub(crate) first_failure: Option<String>,
    /// Why the step will fail however its remaining jobs end. It is set when a quorum misses its deadline.
    #[serde(rename = "doom")]
    pub(crate) certain_failure: Option<String>,
    /// Which turns must run again. It is set by a resume, and cleared once those turns are waiting again.
    #[serde(rename = "revival")]
    pub(crate) rerun: Option<Rerun>,
    /// The end of a wait step, the deadline of an approval or a quorum, or when to retry a postponed server step.
    pub(crate) due_at: Option<Time>,
    /// Whether the step has asked a person for approval.
    #[serde(rename = "asks")]
    pub(crate) has_requested_approval: bool,
    /// The last control that was passed on to the child execution. It is `None` until the child is running.
    #[serde(rename = "child_told")]
    pub(crate) last_child_control: Option<Control>,
    /// The id of the request that a server step is waiting for, as given in `ServerStepStatus::Awaited`.
    pub(crate) ticket: Option<i64>,
    /// For each action, by its position, the number of nodes that passed over it in a noop.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) passed_over: BTreeMap<usize, u32>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) peers: Peers,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) soak: Option<Soak>,
    /// What an event has last said of each blackout that the step has waited for, by the blackout's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) blackouts: BTreeMap<String, String>,
    /// The description of the blackout that last blocked one of the step's nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_blackout: Option<String>,
}

/// The nodes that count towards a step's `min_healthy` although the step leaves them alone, by their value of `per`.
pub type Peers = BTreeMap<String, Vec<NodeId>>;

/// Which of a step's turns run again when the step is reset.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rerun {
    /// Each failed node runs again, from the action that failed.
    Failures,
    /// Every node runs again, from the first action.
    Everything,
}

/// A node that a step acts on.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub id: NodeId,
    pub name: String,
}

/// One node's part in one step: how far the node has come through the step's actions.
#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    pub execution: ExecutionId,
    /// The position of the step in the workflow.
    pub step: usize,
    pub node: Target,
    /// The node's position in the step's order of nodes.
    pub position: u32,
    /// The node's value of the step's `per`.
    pub group: String,
    /// The wave that the node is in, counted from 0.
    pub wave: u32,
    pub state: TurnState,
    /// When `state` last changed.
    pub since: Time,
    /// Why the turn is in its state, in words for the user.
    pub reason: Option<String>,
    /// Who retried or skipped this node, with their note.
    pub note: Option<String>,
    /// The position of the current action in the step's actions.
    pub action: usize,
    /// The number of the current attempt, counted from 1. It is part of each job's id.
    pub attempt: u32,
    /// How many of the step's `retries` the turn has used.
    pub retries: u32,
    /// When the step's `timeout` runs out for this node.
    pub deadline: Option<Time>,
    /// When the driver must call `Engine::handle_wake` for this turn.
    pub wake_at: Option<Time>,
    /// The turn's latest job.
    pub job: Option<Job>,
}

/// One attempt at one action on one node.
#[derive(Debug, Clone, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub action: Action,
    pub attempt: u32,
    pub state: JobState,
    pub reason: Option<String>,
    /// Whether the job may have been sent to the node. The store sets this once the node is online. Only a job that was
    /// never offered is known not to have run.
    pub offered: bool,
    /// Whether the node should stop the job.
    pub recalled: bool,
    pub queued_at: Time,
    /// The job must not start after this time.
    pub start_by: Time,
    /// When the step's `timeout` runs out for the job's node.
    pub finish_by: Time,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

impl ExecutionRow {
    /// The row of a running execution that has no parent and is not queued.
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
            starts_at: None,
            is_scheduled: false,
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
        self.state == StepState::Running && self.memory.has_requested_approval
    }
}

impl Turn {
    /// The turn of a planned node. It starts out waiting for its wave, or skipped if the plan says so.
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

    /// Whether the turn waits for a slot, and nothing has been done on its node yet.
    pub(crate) fn is_capped_untouched(&self) -> bool {
        self.state == TurnState::Capped && self.action == 0 && self.retries == 0
    }

    /// Whether the turn occupies a slot under the cap on Puppet runs, which it does while it has an open converge.
    pub fn has_slot(&self) -> bool {
        let is_open_converge = |job: &Job| !job.state.has_ended() && matches!(job.action, Action::Converge(_));
        self.state.holds_node() && self.job.as_ref().is_some_and(|job| is_open_converge(job) && !job.awaits_own_run())
    }
}

impl Job {
    /// Whether the job runs although no agent has it, because it stands for the node's own next run.
    pub fn awaits_own_run(&self) -> bool {
        self.state == JobState::Running && !self.offered
    }
}
