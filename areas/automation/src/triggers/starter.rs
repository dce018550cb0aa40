//! Acts on one pending trigger: starts its execution, or stops the trigger if it cannot or must not start.
//!
//! Whatever needs the index, or is slow, is read before the writer lock is taken. Under the lock, everything that can
//! have changed meanwhile is checked again through the transaction.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_core::{Core, Error, Result};
use thenward_engine::burst::MAX_CHAIN_LENGTH;
use thenward_executions::{Driver, Executor, Planner, Runnable, acting, causes, restraint};
use thenward_fleet::NodeIndex;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Trigger;
use thenward_store::{Acting, Reaction, TriggerRow, Write};

use super::launch::{self, Launch};
use super::readiness::{Readiness, workflow_wait};
use super::subscriptions::Subscriptions;

/// Starts the executions of triggers and subscriptions.
pub(crate) struct Starter {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    executor: Arc<Executor>,
    planner: Arc<Planner>,
    readiness: Arc<Readiness>,
    subscriptions: Arc<Subscriptions>,
}

/// A trigger's workflow, after it has been read and checked.
enum CheckedWorkflow {
    Runnable(Box<Runnable>),
    /// The workflow cannot start, for this reason.
    Unusable(String),
}

impl Starter {
    pub fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        executor: Arc<Executor>,
        planner: Arc<Planner>,
        readiness: Arc<Readiness>,
        subscriptions: Arc<Subscriptions>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, executor, planner, readiness, subscriptions })
    }

    /// Does what is due for one trigger. The answer is when to look at it again, if the clock decides that.
    pub(super) async fn advance(&self, row: &TriggerRow) -> Result<Option<DateTime<Utc>>> {
        if row.tick_at.is_some_and(|at| at <= self.core.now()) {
            self.record_tick(&row.name).await?;
            return Ok(Some(self.core.now()));
        }
        if let Some(wait) = self.readiness.wait(row).await? {
            return Ok(wait.until);
        }
        match &row.reaction {
            Reaction::Start { workflow, trigger, .. } => self.start_workflow(row, workflow, trigger).await?,
            Reaction::Subscription { role } => self.converge_collectors(row, role.as_deref()).await?,
        }
        Ok(None)
    }

    /// Gives a trigger the event that its schedule has come round. However many times were missed, it gets one event.
    async fn record_tick(&self, name: &str) -> Result<()> {
        let mut write = self.core.write().await?;
        let now = write.now();
        let is_due = |row: &TriggerRow| row.tick_at.is_some_and(|at| at <= now);
        let Some(mut row) = write.trigger(name).await?.filter(is_due) else { return Ok(()) };
        let Reaction::Start { trigger, .. } = &row.reaction else { return Ok(()) };
        let due = NewEvent::new(EventKind::TriggerDue, format!("{name} is due by its {trigger}"));
        write.events_append(None, [due.with("trigger", name)]).await?;
        let event_id = write.last_event();
        write.causes_add(name, [event_id]).await?;
        row.pace.note(now, 0);
        row.tick_at = trigger.schedule.as_ref().and_then(|schedule| schedule.next_after(now));
        write.trigger_put(&row).await?;
        Ok(write.commit().await?)
    }

    async fn start_workflow(&self, seen: &TriggerRow, workflow: &str, trigger: &Trigger) -> Result<()> {
        let checked = self.check_workflow(workflow).await?;
        let skips = self.index.disabled_nodes().await?;

        let mut driver = self.executor.begin_as(AUTOMATION).await?;
        let Some(mut row) = confirm_ready(&mut driver.write, seen).await? else { return Ok(()) };
        if !acting::may_act(&mut driver.write, &Acting::Triggers(workflow.to_owned())).await? {
            return driver.commit().await;
        }
        if workflow_wait(&mut driver.write, &row).await?.is_some() {
            return Ok(());
        }
        if row.pace.is_looping() {
            return stop_loop(driver, row).await;
        }
        let runnable = match checked {
            CheckedWorkflow::Runnable(runnable) => *runnable,
            CheckedWorkflow::Unusable(why) => {
                return stop(driver, row, format!("The workflow cannot start. {why}")).await;
            }
        };
        match launch::start_workflow(&mut driver, &mut row, trigger, runnable, skips).await? {
            Launch::Started(_) => save(driver, &row).await,
            Launch::Refused(why) => stop(driver, row, why).await,
        }
    }

    async fn converge_collectors(&self, seen: &TriggerRow, role: Option<&str>) -> Result<()> {
        let prepared = self.subscriptions.prepare(seen, role).await?;

        let mut driver = self.executor.begin_as(AUTOMATION).await?;
        let Some(mut row) = confirm_ready(&mut driver.write, seen).await? else { return Ok(()) };
        let Some(converge) = prepared.confirm(&mut driver.write, &row).await? else { return Ok(()) };
        if row.pace.is_looping() {
            return stop_loop(driver, row).await;
        }
        converge.start(&mut driver, &mut row, self.subscriptions.pacing()).await?;
        save(driver, &row).await
    }

    async fn check_workflow(&self, name: &str) -> Result<CheckedWorkflow> {
        match self.planner.runnable_by_trigger(name).await {
            Ok(runnable) => Ok(CheckedWorkflow::Runnable(Box::new(runnable))),
            Err(Error::Problems(problems)) => {
                Ok(CheckedWorkflow::Unusable(problems.first().map(ToString::to_string).unwrap_or_default()))
            }
            Err(error) => Err(error),
        }
    }
}

/// Reads a trigger again under the lock. Gives `None` if it has changed, has no events, or automation is now paused.
///
/// An unchanged row has the same events, so its debounce, quorum and rate need no second look.
async fn confirm_ready(write: &mut Write, seen: &TriggerRow) -> Result<Option<TriggerRow>> {
    if restraint::pause(write).await?.is_some() {
        return Ok(None);
    }
    let row = write.trigger(&seen.name).await?;
    Ok(row.filter(|row| row == seen && row.pace.burst.is_some()))
}

async fn save(mut driver: Driver<'_>, row: &TriggerRow) -> Result<()> {
    driver.write.trigger_put(row).await?;
    driver.commit().await
}

/// Stops a trigger until a person resumes it.
async fn stop(mut driver: Driver<'_>, mut row: TriggerRow, why: String) -> Result<()> {
    let mut stopped = NewEvent::new(EventKind::TriggerStopped, format!("{} was stopped. {why}", row.name));
    stopped.execution = causing_execution(&mut driver.write, &row).await?;
    driver.write.events_append(Some(AUTOMATION), [stopped.with("trigger", row.name.as_str())]).await?;
    row.stopped = Some(why);
    save(driver, &row).await
}

/// Stops a trigger that is in a loop, and names the triggers of that loop.
async fn stop_loop(mut driver: Driver<'_>, row: TriggerRow) -> Result<()> {
    let last = causing_execution(&mut driver.write, &row).await?;
    let chain = causes(&mut driver.write, last).await?;
    let mut names: Vec<_> = chain.into_iter().filter_map(|link| link.execution.trigger).collect();
    if let Some(own) = names.iter().position(|name| *name == row.name) {
        names.truncate(own + 1);
    }
    names.reverse();
    names.push(row.name.clone());
    let cycle = names.join(" → ");
    let why =
        format!("The trigger is in a loop: {MAX_CHAIN_LENGTH} executions in a row each started the next, as {cycle}");
    stop(driver, row, why).await
}

/// The execution in which a trigger's oldest waiting event happened, if it happened in one.
async fn causing_execution(write: &mut Write, row: &TriggerRow) -> Result<Option<ExecutionId>> {
    Ok(write.cause_waiting_longest(&row.name).await?.and_then(|cause| cause.what.execution))
}
