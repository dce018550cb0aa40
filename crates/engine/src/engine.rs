//! One execution: what it needs next, and what it has changed.

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::count;
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, StepState, TurnState};
use thenward_model::fleet::node::NodeId;

use crate::rows::{ExecutionRow, Job, StepRow, Time, Turn};
use crate::server_step::ASK_AGAIN;

#[derive(Debug)]
pub struct Engine {
    pub(crate) now: Time,
    pub(crate) execution: ExecutionRow,
    pub(crate) steps: Vec<StepRow>,
    pub(crate) changes: Changes,
    /// Whether a converge must wait for a slot.
    pub(crate) is_capped: bool,
    /// The steps whose need the driver has put off until after its transaction.
    deferred: Vec<usize>,
}

/// Rows that the machine must see before it can go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The nodes that the step's selector matches, for [`Engine::handle_nodes`].
    Nodes { step: usize },
    /// The step's waiting turns that have the lowest wave, for [`Engine::handle_wave`].
    NextWave { step: usize },
    /// The step's turns in one state, for [`Engine::handle_turns`].
    Turns { step: usize, state: TurnState },
    /// An execution of the workflow that the step runs, for [`Engine::handle_child`]: its earlier child, resumed
    /// if that failed, or else a new one.
    Child { step: usize },
    /// That the server do what the step says, for [`Engine::handle_server_step`].
    ServerStep { step: usize },
}

/// What to store, beside the machine's own rows.
#[derive(Debug, Default)]
pub struct Changes {
    /// No turn is here twice, provided that the changes are taken after each input to it.
    pub turns: Vec<Turn>,
    /// New and changed jobs, each with the position of its step and its node.
    pub jobs: Vec<(usize, NodeId, Job)>,
    pub events: Vec<NewEvent>,
    /// To be passed to child executions, each in a person's name.
    pub controls: Vec<(ExecutionId, Control, String)>,
}

impl Engine {
    /// Starts an execution.
    pub fn start(execution: ExecutionRow, now: Time) -> Self {
        let steps = vec![StepRow::default(); execution.workflow.steps.len()];
        let mut engine = Self::load(execution, steps, now);
        engine.record(EventKind::ExecutionStarted, format!("{} started", engine.execution.workflow.name));
        engine
    }

    pub fn load(execution: ExecutionRow, steps: Vec<StepRow>, now: Time) -> Self {
        Self { now, execution, steps, changes: Changes::default(), is_capped: false, deferred: Vec::new() }
    }

    /// With a cap on Puppet runs, each converge waits for [`Engine::handle_slot`].
    pub fn with_cap(self, cap: Option<u32>) -> Self {
        Self { is_capped: cap.is_some(), ..self }
    }

    pub fn execution(&self) -> &ExecutionRow {
        &self.execution
    }

    pub fn steps(&self) -> &[StepRow] {
        &self.steps
    }

    /// Says that the step's need cannot be answered in this transaction, so that the other steps go on.
    ///
    /// The step gets a `wake_at`. If the server stops before it has the answer, the step asks again then.
    pub fn defer(&mut self, step: usize) {
        self.deferred.push(step);
    }

    /// Whether a stored turn agrees with this execution's workflow and counters. Only such a turn may be handed in.
    pub fn accepts(&self, turn: &Turn) -> bool {
        let rollout = self.execution.workflow.steps.get(turn.step).and_then(|step| step.rollout());
        rollout.is_some_and(|rollout| turn.action < rollout.actions.len())
            && self.steps[turn.step].tally.get(turn.state) > 0
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Moves on as far as the counters allow, and says what it must see to go further.
    ///
    /// Needs follow from the state and not from what happened last, so a restart has no path of its own.
    pub fn poll_need(&mut self) -> Option<Need> {
        if self.execution.state.has_ended() {
            return None;
        }
        self.update_pause();
        loop {
            let mut moved = false;
            for step in 0..self.steps.len() {
                let standing = |row: &StepRow| (row.state, row.released_at);
                let before = standing(&self.steps[step]);
                match self.advance_step(step) {
                    Some(_) if self.deferred.contains(&step) => self.steps[step].wake_at = Some(self.now + ASK_AGAIN),
                    Some(need) => return Some(need),
                    None => {}
                }
                moved |= standing(&self.steps[step]) != before;
            }
            if !moved {
                break;
            }
        }
        self.execution.reason = self.hindrance_of_all();
        self.end_if_done();
        None
    }

    pub(crate) fn record(&mut self, kind: EventKind, message: String) {
        let event = NewEvent::new(kind, message).in_execution(self.execution.id);
        self.changes.events.push(event.with("workflow", self.execution.workflow.name.as_str()));
    }

    pub(crate) fn is_cancelling(&self) -> bool {
        self.execution.cancelled_by.is_some()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.execution.state == ExecutionState::Paused
    }

    pub(crate) fn unknown_jobs(&self) -> u32 {
        (0..self.steps.len()).filter(|step| !self.is_called_off(*step)).map(|step| self.steps[step].tally.unknown).sum()
    }

    /// An execution is paused while a person wants that, and while any job's outcome is unknown.
    fn update_pause(&mut self) {
        let is_paused = self.execution.paused_by.is_some() || self.unknown_jobs() > 0;
        let name = &self.execution.workflow.name;
        match (self.is_paused(), is_paused) {
            (false, true) => self.record(
                EventKind::ExecutionPaused,
                format!("{name} paused. {}", self.hindrance_of_all().unwrap_or_default()),
            ),
            (true, false) if !self.is_cancelling() => {
                self.record(EventKind::ExecutionResumed, format!("{name} resumed"))
            }
            _ => {}
        }
        self.execution.state = if is_paused { ExecutionState::Paused } else { ExecutionState::Running };
    }

    fn hindrance_of_all(&self) -> Option<String> {
        let ExecutionRow { cancelled_by, paused_by, behind, workflow, .. } = &self.execution;
        let mut steps = self.steps.iter().zip(&workflow.steps);
        let asking = steps.find(|(row, _)| row.awaits_approval());
        Some(match (self.unknown_jobs(), cancelled_by, paused_by, behind) {
            (unknown @ 1.., ..) => format!("The outcome of {} is unknown", count(unknown, "job")),
            (_, Some(who), ..) => format!("Cancelled by {who}; stopping jobs and cleaning up"),
            (_, _, Some(who), _) => format!("Paused by {who}"),
            (.., Some(earlier)) => format!("Queued behind execution #{earlier}"),
            _ => format!("“{}” waits for approval", asking?.1.name),
        })
    }

    fn end_if_done(&mut self) {
        if !self.steps.iter().all(|step| step.state.has_ended()) {
            return;
        }
        let workflow = &self.execution.workflow;
        let failed = self.steps.iter().zip(&workflow.steps).find(|(row, _)| row.state == StepState::Failed);
        let (state, kind, reason) = match (&self.execution.cancelled_by, failed) {
            (Some(who), _) => {
                (ExecutionState::Cancelled, EventKind::ExecutionCancelled, Some(format!("Cancelled by {who}")))
            }
            (None, Some((row, step))) => {
                let why = row.reason.as_deref().unwrap_or_default();
                (ExecutionState::Failed, EventKind::ExecutionFailed, Some(format!("“{}” failed. {why}", step.name)))
            }
            (None, None) => (ExecutionState::Succeeded, EventKind::ExecutionSucceeded, None),
        };
        self.record(kind, format!("{} {state}", workflow.name));
        self.execution.state = state;
        self.execution.reason = reason;
        self.execution.paused_by = None;
        self.execution.finished_at = Some(self.now);
    }
}
