//! Parks an execution whose rows cannot be used, so that it does not stop the others.
//!
//! The transaction that finds the damage is undone, and the next driver parks the execution. A parked execution is
//! shown as paused, keeps its holds, and takes no input. A person can cancel it, or resume it after a repair.

use std::collections::BTreeMap;
use std::sync::Mutex;

use thenward_core::{Error, Result, lock};
use thenward_engine::{Child, JOB_REPORT_GRACE};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, JobState, StepState, TurnState};
use thenward_model::executions::protocol::JobEnding;
use thenward_store::Write;

use super::children::{Ended, FollowUp};
use super::{Driver, delivery_status};

/// The executions that were found damaged and are not yet parked, each with the cause.
#[derive(Default)]
pub(crate) struct DamagedExecutions(Mutex<BTreeMap<ExecutionId, String>>);

impl DamagedExecutions {
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// Marks an execution as damaged, if `error` is a permanent fault and not an outage.
    pub fn report(&self, id: ExecutionId, error: &Error) {
        if error.is_permanent_fault() {
            lock(&self.0).entry(id).or_insert_with(|| {
                tracing::error!(execution = %id, "{}", error.cause());
                describe_damage(error)
            });
        }
    }

    /// Marks the execution that a store error names as damaged, if it names one, and passes the error on.
    pub fn inspect(&self, error: thenward_store::Error) -> Error {
        let thenward_store::Error::UnreadableExecution { execution, .. } = error else { return error.into() };
        let error = error.into();
        self.report(execution, &error);
        error
    }

    /// Parks the marked executions and commits. If that fails, each is marked again when it is next driven.
    pub(super) async fn park_all(&self, mut write: Write) -> Result<()> {
        let damaged = std::mem::take(&mut *lock(&self.0));
        for (id, cause) in damaged {
            let reason = format!(
                "Parked, because its stored state cannot be used. {cause}. Its steps and nodes are shown as they were \
                 when it was parked. Cancelling it runs no clean-up step"
            );
            let Some(workflow) = write.execution_park(id, &reason).await? else { continue };
            tracing::error!(execution = %id, "{reason}");
            let event = NewEvent::new(EventKind::ExecutionPaused, format!("{workflow} paused. {reason}"));
            write.events_append(None, [event.in_execution(id).with("workflow", workflow)]).await?;
        }
        Ok(write.commit().await?)
    }
}

/// Says in a person's words what is damaged. The error's own text may be a parser's, and belongs in the log.
pub(crate) fn describe_damage(error: &Error) -> String {
    if let Error::Store(error) = error
        && let Some(column) = unreadable_column(error)
    {
        return format!("The stored “{column}” cannot be read, and the server’s log has the details");
    }
    "The server’s log has the details".into()
}

fn unreadable_column(error: &thenward_store::Error) -> Option<&str> {
    match error {
        thenward_store::Error::Unreadable { column, .. } => Some(column),
        thenward_store::Error::UnreadableExecution { cause, .. } => unreadable_column(cause),
        _ => None,
    }
}

impl Driver<'_> {
    /// Lets a parked execution go on, and tells it what happened while it took no input.
    ///
    /// The answer is whether the execution was parked.
    pub(crate) async fn unpark(&mut self, id: ExecutionId) -> Result<bool> {
        if !self.write.execution_unpark(id).await? {
            return Ok(false);
        }
        // Its agents need a moment to report, before their jobs count as overdue.
        self.write.turns_postpone(self.write.now() + JOB_REPORT_GRACE).await?;
        self.replay_job_results(id).await?;
        self.replay_step_results(id).await?;
        // Its turns could not take the nodes that became free, and the execution ahead of it may have ended.
        self.nodes_to_allocate.extend(self.write.nodes_queued_for(id).await?);
        let queued = self.write.execution_row(id).await?.filter(|row| row.behind.is_some());
        if let Some(row) = queued {
            let ahead = self.write.execution_newest_open(&row.workflow.name, Some(id)).await?;
            self.input(id, |engine| engine.handle_queue_moved(ahead)).await?;
        }
        Ok(true)
    }

    /// While the execution was parked, results were stored on its jobs alone. This gives them to their turns.
    async fn replay_job_results(&mut self, id: ExecutionId) -> Result<()> {
        for place in self.write.turns_holding(id).await? {
            self.wake_agent(place.node);
            let Some(mut turn) = self.turn(place).await? else { continue };
            let awaits_result = matches!(turn.state, TurnState::Running | TurnState::Stopping | TurnState::Unknown);
            let Some(job) = turn.job.as_mut().filter(|job| awaits_result && job.finished_at.is_some()) else {
                continue;
            };
            let ending = match job.state {
                JobState::Succeeded => JobEnding::Succeeded,
                JobState::Failed => JobEnding::Failed,
                JobState::Cancelled => JobEnding::Cancelled,
                JobState::Unknown => JobEnding::Unknown,
                JobState::Queued | JobState::Running => continue,
            };
            // The engine ignores a result for a job that has one.
            job.state = JobState::Running;
            let reason = job.reason.take();
            self.input_turn(turn, |engine, turn| engine.handle_finished(turn, ending, reason)).await?;
        }
        Ok(())
    }

    /// Tells the steps of the children and the HTTP requests that ended while the execution was parked.
    async fn replay_step_results(&mut self, id: ExecutionId) -> Result<()> {
        let steps = self.input(id, |engine| engine.steps().to_vec()).await?.unwrap_or_default();
        for (step, row) in steps.iter().enumerate().filter(|(_, row)| row.state == StepState::Running) {
            if let Some(child) = row.child
                && let Some(child) = self.write.execution(child).await?.filter(|child| child.state.has_ended())
            {
                let ended = Child::Is { id: child.id, state: child.state, reason: child.reason };
                self.input(id, |engine| engine.handle_child(step, ended)).await?;
            }
            if let Some(ticket) = self.input(id, |engine| engine.ticket(step)).await?.flatten()
                && let Some(status) = self.write.delivery(ticket).await?.and_then(|row| delivery_status(&row.delivery))
            {
                self.input(id, |engine| engine.handle_server_step(step, status)).await?;
            }
        }
        Ok(())
    }

    /// Ends a parked execution without its engine. Its jobs are told to stop, and no further step runs.
    pub(super) async fn cancel_parked(&mut self, id: ExecutionId, who: &str) -> Result<()> {
        let reason = format!("Cancelled by {who} while it was parked, so no clean-up step ran");
        let Some(cancel) = self.write.execution_force_cancel(id, who, &reason).await? else { return Ok(()) };
        let event = NewEvent::new(EventKind::ExecutionCancelled, format!("{} cancelled", cancel.workflow));
        self.write.events_append(self.who, [event.in_execution(id).with("workflow", &*cancel.workflow)]).await?;
        self.nodes_to_allocate.extend(cancel.released);
        self.after_commit.nodes_to_wake.extend(cancel.recalled);
        for child in cancel.children {
            self.follow_ups.push_back(FollowUp::Control {
                execution: child,
                control: Control::Cancel,
                who: who.into(),
            });
        }
        self.follow_ups.push_back(FollowUp::Ended(Ended {
            id,
            workflow: cancel.workflow,
            state: ExecutionState::Cancelled,
            reason: Some(reason),
            parent: cancel.parent,
        }));
        Ok(())
    }
}
