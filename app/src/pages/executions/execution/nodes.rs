//! The table of an execution's nodes, with each node's state and jobs.

use thenward_model::executions::execution::{
    Execution, ExecutionState, JobId, JobState, JobSummary, StepNode, TurnState,
};

use super::{output, remedies};
use crate::pages::prelude::*;

const PAGE_SIZE: u32 = 50;
const HEADINGS: [&str; 6] = ["Node", "Step", "Wave", "State", "Jobs", ">Action"];
const STATE_TABS: [TurnState; 5] =
    [TurnState::Running, TurnState::Failed, TurnState::Unknown, TurnState::Succeeded, TurnState::NotStarted];

/// Renders the nodes that the address asks for. The chosen job's output follows its node's row, or else the table.
pub async fn render(visit: &Visit, execution: &Execution) -> Result<Markup> {
    let step = visit.query.get("step");
    let state = visit.query.parse("state")?;
    let chosen: Option<JobId> = visit.query.parse("job")?;
    let paging = visit.query.paging(PAGE_SIZE);
    let nodes = visit.services.executions.step_nodes(&visit.actor, execution.id, step, state, &paging).await?;
    let mut output = match chosen {
        Some(job) => Some(visit.show(output::render(visit, execution.id, job).await, |output| output)),
        None => None,
    };
    let mut rows = Vec::new();
    for node in &nodes.items {
        rows.push(row(visit, execution, node, chosen));
        if let Some(output) = output.take_if(|_| node.jobs.iter().any(|job| Some(job.id) == chosen)) {
            rows.push(Row::new("output", html! { td colspan=(HEADINGS.len()) { (output) } }).class("with-output"));
        }
    }
    let when_empty = match state {
        Some(state) => empty("No nodes here", &format!("No node has the state “{}”.", state.label())),
        None => empty("No nodes here", "A step’s nodes are listed from when it starts."),
    };
    Ok(html! {
        section.card.step-nodes #nodes {
            header {
                h2 { "Nodes" @if let Some(step) = step { " of “" (shorten(step, 100)) "”" } }
                (state_tabs(visit, state, &STATE_TABS))
            }
            (Table::new(&HEADINGS, rows).or_empty(when_empty).footer(pager(visit, &nodes)))
        }
        @if let Some(output) = output { (output) }
    })
}

fn row(visit: &Visit, execution: &Execution, node: &StepNode, chosen: Option<JobId>) -> Row {
    let may_act = visit.may(Permission::Run) && execution.state != ExecutionState::Cancelled;
    let mut successes = node.jobs.iter().rev().filter(|job| job.state == JobState::Succeeded);
    let remark = node.reason.as_ref().or_else(|| successes.find_map(|job| job.reason.as_ref()));
    let cells = html! {
        td.execution-name { (node_link(&node.node)) }
        td.execution-name { (node.step) }
        td { (node.wave) }
        td {
            (badge(node.state))
            @if node.late { " " span.badge.warning title="Dependants did not wait for it" { "late" } }
        }
        td.wide {
            span.chips { @for job in &node.jobs { (chip(visit, job, chosen == Some(job.id))) } }
            @for words in remark.into_iter().chain(&node.note) { span.cause { (words) } }
            @if let Some(holder) = node.held_by { span.cause { "Held by " (execution_link(holder)) } }
            @if may_act { (remedies::settle_form(execution, node)) }
        }
        td.end { @if may_act { (remedies::remedy_form(execution, node)) } }
    };
    Row::new(format!("{}/{}", node.step, node.node), cells)
}

fn chip(visit: &Visit, job: &JobSummary, is_chosen: bool) -> Markup {
    let content = html! {
        @if job.not_tried { (mark(TurnState::Skipped)) } @else { (mark(job.state)) }
        " " (job.action) " " span.quiet { (visit.took(job.started_at, job.finished_at)) }
    };
    html! {
        @if visit.may(Permission::ReadOutput) {
            a href=(visit.same_page_with(&[("job", &job.id.to_string())])) data-noscroll data-key=(job.id)
                aria-current=[is_chosen.then_some("true")] { (content) }
        } @else {
            span { (content) }
        }
    }
}
