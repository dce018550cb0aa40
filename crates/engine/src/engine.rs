//! The state machine of one execution: what it needs from its driver next, and what it has changed.

use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::{count, utc_minute};
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, StepState, TurnState};
use thenward_model::fleet::node::NodeId;

use crate::rows::{ExecutionRow, Job, StepRow, Time, Turn};
use crate::server_step::NEED_RETRY_DELAY;

/// The state machine of one execution. It is built from stored rows, and lives for one transaction.
///
/// The crate's documentation gives the order of calls. Everywhere, a `step` is a position in the workflow's steps.
#[derive(Debug)]
pub struct Engine {
    pub(crate) now: Time,
    pub(crate) execution: ExecutionRow,
    pub(crate) steps: Vec<StepRow>,
    pub(crate) changes: Changes,
    /// Whether Puppet runs are capped, so that each converge must wait for a slot.
    pub(crate) is_capped: bool,
    /// The steps whose needs the driver has put off until after its transaction.
    deferred: Vec<usize>,
    /// The execution that keeps a timed start from beginning, as the driver has said in this transaction.
    pub(crate) overlapping: Option<ExecutionId>,
}

/// What the driver must supply or do before the engine can go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The nodes that the step's selector matches, for [`Engine::handle_nodes`].
    Nodes { step: usize },
    /// The step's waiting turns that have the lowest wave, for [`Engine::handle_wave`].
    NextWave { step: usize },
    /// The step's turns in one state, for [`Engine::handle_turns`].
    Turns { step: usize, state: TurnState },
    /// The step's succeeded turns whose nodes have turned unwell since, for [`Engine::handle_unwell_nodes`].
    UnwellNodes { step: usize },
    /// An execution of the workflow that the step runs, for [`Engine::handle_child`]. This is the step's earlier child,
    /// resumed if it failed, or else a new one.
    Child { step: usize },
    /// The server must carry out the step itself, and report to [`Engine::handle_server_step`].
    ServerStep { step: usize },
    /// Another execution that the workflow's `overlap` makes this one wait for, for [`Engine::handle_overlap`].
    Overlap,
}

/// What the driver must store or pass on, apart from the execution's row and its steps' rows.
#[derive(Debug, Default)]
pub struct Changes {
    /// New and changed turns. No turn appears twice, provided that the changes are taken after each input to it.
    pub turns: Vec<Turn>,
    /// New and changed jobs, each with the position of its step and its node.
    pub jobs: Vec<(usize, NodeId, Job)>,
    pub events: Vec<NewEvent>,
    /// Controls to pass on to child executions, each with the name of the person who asked.
    pub controls: Vec<(ExecutionId, Control, String)>,
}

impl Engine {
    /// Starts an execution.
    pub fn start(execution: ExecutionRow, now: Time) -> Self {
        let steps = vec![StepRow::default(); execution.workflow.steps.len()];
        let mut engine = Self::load(execution, steps, now);
        let name = &engine.execution.workflow.name;
        match engine.scheduled_time() {
            Some(at) => engine.add_event(EventKind::ExecutionScheduled, format!("{name} begins at {}", utc_minute(at))),
            None => engine.add_event(EventKind::ExecutionStarted, format!("{name} started")),
        }
        engine
    }

    /// Continues an execution from its stored rows.
    pub fn load(execution: ExecutionRow, steps: Vec<StepRow>, now: Time) -> Self {
        Self {
            now,
            execution,
            steps,
            changes: Changes::default(),
            is_capped: false,
            deferred: Vec::new(),
            overlapping: None,
        }
    }

    /// Sets the cap on Puppet runs. If there is one, each converge waits for [`Engine::handle_slot`].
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

    /// Returns what has changed since the last call.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Advances every step as far as its counters allow, and returns what the engine needs to go further.
    ///
    /// Needs follow from the stored state and not from the last input, so a restart needs no code of its own.
    pub fn poll_need(&mut self) -> Option<Need> {
        if self.execution.state.has_ended() {
            return None;
        }
        self.update_pause();
        if self.is_start_due() {
            return Some(Need::Overlap);
        }
        loop {
            let mut moved = false;
            for step in 0..self.steps.len() {
                let progress = |row: &StepRow| (row.state, row.released_at);
                let before = progress(&self.steps[step]);
                match self.advance_step(step) {
                    Some(_) if self.deferred.contains(&step) => {
                        self.steps[step].wake_at = Some(self.now + NEED_RETRY_DELAY)
                    }
                    Some(need) => return Some(need),
                    None => {}
                }
                moved |= progress(&self.steps[step]) != before;
            }
            if !moved {
                break;
            }
        }
        self.execution.reason = self.execution_wait_reason();
        self.end_if_done();
        None
    }

    /// Adds an event about the execution to the changes.
    pub(crate) fn add_event(&mut self, kind: EventKind, message: String) {
        let event = NewEvent::new(kind, message).in_execution(self.execution.id);
        self.changes.events.push(event.with("workflow", self.execution.workflow.name.as_str()));
    }

    pub(crate) fn is_cancelling(&self) -> bool {
        self.execution.cancelled_by.is_some()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.execution.state == ExecutionState::Paused
    }

    /// Counts the jobs whose outcome is unknown, in the steps that are not being cancelled.
    pub(crate) fn unknown_jobs(&self) -> u32 {
        (0..self.steps.len())
            .filter(|step| !self.is_cancelling_step(*step))
            .map(|step| self.steps[step].tally.unknown)
            .sum()
    }

    /// Pauses or resumes the execution.
    ///
    /// It is paused while a person wants that, while a job's outcome is unknown, and after it has missed its time.
    fn update_pause(&mut self) {
        let should_pause = self.execution.paused_by.is_some() || self.unknown_jobs() > 0 || self.has_missed_start();
        let name = &self.execution.workflow.name;
        if should_pause && !self.is_paused() {
            let reason = self.execution_wait_reason().unwrap_or_default();
            self.add_event(EventKind::ExecutionPaused, format!("{name} paused. {reason}"));
        } else if !should_pause && self.is_paused() && !self.is_cancelling() {
            self.add_event(EventKind::ExecutionResumed, format!("{name} resumed"));
        }
        self.execution.state = if should_pause { ExecutionState::Paused } else { ExecutionState::Running };
    }

    /// What the execution as a whole is waiting for, in words for the user. It is `None` if it is simply running.
    fn execution_wait_reason(&self) -> Option<String> {
        let ExecutionRow { cancelled_by, paused_by, behind, workflow, .. } = &self.execution;
        let unknown = self.unknown_jobs();
        let asking = self.steps.iter().zip(&workflow.steps).find(|(row, _)| row.awaits_approval());
        if unknown > 0 {
            Some(format!("The outcome of {} is unknown", count(unknown, "job")))
        } else if let Some(who) = cancelled_by {
            Some(format!("Cancelled by {who}; stopping jobs and cleaning up"))
        } else if let Some(who) = paused_by {
            Some(format!("Paused by {who}"))
        } else if let Some(earlier) = behind {
            Some(format!("Queued behind execution #{earlier}"))
        } else if let Some((_, step)) = asking.filter(|_| !self.has_missed_start()) {
            Some(format!("“{}” waits for approval", step.name))
        } else {
            self.start_wait_reason()
        }
    }

    /// Ends the execution if all of its steps have ended.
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
        let because = reason.as_ref().filter(|_| state == ExecutionState::Failed).map(|why| format!(". {why}"));
        self.add_event(kind, format!("{} {state}{}", workflow.name, because.unwrap_or_default()));
        self.execution.state = state;
        self.execution.reason = reason;
        self.execution.paused_by = None;
        self.execution.finished_at = Some(self.now);
    }
}
