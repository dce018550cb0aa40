//! The jobs that change which environment the classifier gives a node: `pin`, `unpin`, and a converge that is a trial.

use thenward_core::Result;
use thenward_core::owners::owner_may;
use thenward_engine::{Engine, Job, Turn};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::executions::execution::{ExecutionId, JobState};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::executions::workflow::{Action, Converge, template};
use thenward_store::TurnId;

use super::Driver;
use crate::environments::{describe_not_allowed, other_open_pinner, why_cannot_pin};
use crate::templates::{TemplateContext, references_of};

/// Whether [`Driver::set_environment`] has something to do for a job that has changed.
pub(super) fn sets_environment(job: &Job) -> bool {
    let is_trial = matches!(&job.action, Action::Converge(converge) if converge.environment.is_some());
    job.state == JobState::Queued && (is_trial || job.action.kind().spec().is_done_by_server)
}

impl Driver<'_> {
    /// Does a turn's new `pin` or `unpin` job, or records the trial that its new `converge` job is.
    pub(super) async fn set_environment(&mut self, place: TurnId) -> Result<()> {
        let Some(turn) = self.turn(place).await? else { return Ok(()) };
        let Some(job) = turn.job.as_ref().filter(|job| sets_environment(job)) else { return Ok(()) };
        let Some(row) = self.write.node_named(&turn.node.name).await? else { return Ok(()) };
        let Some(action) = self.filled_action(&turn, job).await? else { return Ok(()) };
        let execution = Some(turn.execution);
        let mut update = self.context.node_writer.edit(&mut self.write, row);
        let outcome = match action {
            Ok(Action::Converge(Converge { environment: Some(environment), noop, .. })) => {
                update.begin_trial(job.id, &environment, noop).await?;
                None
            }
            Ok(Action::Pin { environment }) => {
                let owner = update.write.execution_origin(turn.execution).await?.owner;
                let is_allowed = update.role_allows(&environment).await?
                    || owner_may(update.write, owner, Permission::Administer).await?;
                let refusal = (NameKind::Environment.check(&environment).err().map(|error| error.to_string()))
                    .or(why_cannot_pin(update.write, &update.record, execution).await?)
                    .or((!is_allowed).then(|| describe_not_allowed(&environment)));
                if refusal.is_none() {
                    update.pin_for(turn.execution, &environment);
                }
                Some(refusal.map_or(Ok(None), Err))
            }
            Ok(Action::Unpin) => {
                let other = other_open_pinner(update.write, &update.record, execution).await?;
                if other.is_none() {
                    update.unpin_for(turn.execution);
                }
                Some(Ok(
                    other.map(|other| format!("The node's pin belongs to execution #{other}, so it was not removed"))
                ))
            }
            Err(why) if job.action.kind().spec().is_done_by_server => Some(Err(why)),
            // An agent is sent the reason why its action cannot be filled, and reports that.
            Ok(_) | Err(_) => None,
        };
        let events = update.save().await?;
        self.write.events_append(None, events).await?;
        let (ending, reason) = match outcome {
            None => return Ok(()),
            Some(Ok(remark)) => (JobEnding::Succeeded, remark),
            Some(Err(why)) => (JobEnding::Failed, Some(why)),
        };
        self.input_turn(turn, |engine, turn| engine.handle_finished(turn, ending, reason)).await?;
        Ok(())
    }

    /// Writes an event if an execution that has ended leaves nodes pinned.
    pub(super) async fn announce_pins_left(&mut self, id: ExecutionId, workflow: &str) -> Result<()> {
        let left = self.write.nodes_pinned_by(id).await?;
        if !left.is_empty() {
            let message = format!("{workflow} has ended, and leaves {} pinned", count(left.len(), "node"));
            let event = NewEvent::new(EventKind::ExecutionLeftPins, message).in_execution(id);
            self.write.events_append(None, [event.with("workflow", workflow)]).await?;
        }
        Ok(())
    }

    /// A job's action with its templates filled, or the reason why they cannot be. It is `None` if the job is parked.
    async fn filled_action(&mut self, turn: &Turn, job: &Job) -> Result<Option<Result<Action, String>>> {
        let row = self.input(turn.execution, |engine: &mut Engine| engine.execution().clone()).await?;
        let Some(execution) = row else { return Ok(None) };
        let (inputs, _) = self.write.execution_inputs(turn.execution).await?;
        let templates =
            TemplateContext { node: Some(turn.node.clone()), ..self.template_context(&execution, &inputs)? };
        let mut action = job.action.clone();
        let values = templates.values(&mut self.write, references_of(&action)).await?;
        Ok(Some(template::fill_action(&mut action, &mut |reference, _| values[reference].clone()).map(|()| action)))
    }
}
