//! What a person does about one node of a step: retry it, skip it, or say how its job ended.

use thenward_model::executions::execution::{
    Execution, ExecutionId, ExecutionState, JobState, StepNode, StepNodeAction, TurnState, Verdict,
};

use crate::pages::prelude::*;

/// Renders the buttons for a job whose outcome is unknown, if the node has one.
pub fn settle_form(execution: &Execution, node: &StepNode) -> Markup {
    let unknown = node.jobs.last().filter(|job| job.state == JobState::Unknown && node.state == TurnState::Unknown);
    let Some(job) = unknown else { return html! {} };
    Form::action("settle-job").about("id", execution.id).about("job", job.id).class("actions").around(html! {
        span { "The job’s outcome is unknown. Check the node, and record the outcome:" }
        button name="verdict" value="succeeded" { "It succeeded" }
        button name="verdict" value="failed" { "It failed" }
    })
}

/// Renders the buttons that retry or skip a node, if its state allows either.
pub fn remedy_form(execution: &Execution, node: &StepNode) -> Markup {
    let can_skip = node.state.allows(StepNodeAction::Skip) && execution.state != ExecutionState::Succeeded;
    let can_retry = node.state.allows(StepNodeAction::Retry);
    let retry = format!("Retry {} alone, from the action that failed", node.node);
    let (label, question) = match (can_retry, can_skip) {
        (true, true) => ("Retry or skip", format!("{retry}, or go on without it.")),
        (true, false) => ("Retry", format!("{retry}. Clean-up steps then run again.")),
        (false, true) => ("Skip", format!("“{}” will go on without {}.", node.step, node.node)),
        (false, false) => return html! {},
    };
    let content = html! {
        (hidden("jobs", node.jobs.len()))
        input name="note" aria-label="Note" placeholder="A note" autocomplete="off";
        @if can_retry { button.primary name="remedy" value="retry" { "Retry it" } }
        @if can_skip { button name="remedy" value="skip" { "Skip it" } }
    };
    let form = Form::action("remedy-node").about("id", execution.id).about("step", &node.step);
    form.about("node", &node.node).class("actions").confirm(label, &question, content)
}

pub async fn settle_job(visit: &Visit, form: Fields) -> Result<Answer> {
    let verdict: Verdict = form.require("verdict")?;
    visit.services.executions.settle_job(&visit.actor, form.require("id")?, form.require("job")?, verdict).await?;
    Ok(Answer::done(format!("The job was recorded as {verdict}.")))
}

pub async fn remedy_node(visit: &Visit, form: Fields) -> Result<Answer> {
    let executions = &visit.services.executions;
    let id: ExecutionId = form.require("id")?;
    let step = form.exact("step");
    let node = form.exact("node");
    let remedy = form.require("remedy")?;
    // The number of the node's jobs tells the failure that was on screen from a later one.
    if let Some(shown) = form.parse::<usize>("jobs")?
        && executions.step_node(&visit.actor, id, step, node).await?.jobs.len() != shown
    {
        return Err(Failure::conflict(format!("{node} has run since this was shown, so nothing was done")));
    }
    executions.remedy_node(&visit.actor, id, (step, node), remedy, form.get("note")).await?;
    Ok(Answer::done(match remedy {
        StepNodeAction::Retry => format!("{node} is being tried again."),
        StepNodeAction::Skip => format!("{node} was skipped."),
    }))
}
