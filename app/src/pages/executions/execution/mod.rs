//! `/executions/{id}`: the graph, live, and what each step waits for.

mod approvals;
mod controls;
mod gantt;
mod nodes;
mod output;
mod remedies;
mod summary;

use thenward_model::executions::execution::{Execution, ExecutionId, ExecutionState, StepProgress};
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::{Layout, Step, Workflow};

use super::run::Choices;
use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/executions/{id}", page);
    routes.action("control-execution", controls::control_execution);
    routes.action("answer-step", approvals::answer_step);
    routes.action("settle-job", remedies::settle_job);
    routes.action("remedy-node", remedies::remedy_node);
}

async fn page(visit: &Visit) -> Result<Page> {
    let executions = &visit.services.executions;
    let id: ExecutionId = visit.parts.require("id").map_err(|_| Failure::not_found("There is no such execution"))?;
    let execution = executions.execution(&visit.actor, id).await?;
    let workflow = executions.execution_workflow(&visit.actor, id).await?;
    let causes = executions.execution_causes(&visit.actor, id).await?;
    let start = executions.execution_start(&visit.actor, id).await?;
    let layout = layout(visit, &execution).await;
    let picture = graph::picture("The workflow’s steps", &workflow.steps, &layout, |position| {
        step_box(visit, &workflow.steps[position], &execution.steps[position])
    });
    let content = html! {
        (reason(visit, &execution))
        (approvals::render(visit, &execution, &workflow).await?)
        section.card data-key="summary" { (summary::render(visit, &execution, start.as_ref(), &causes)) (picture) }
        (gantt::render(visit, &execution, &workflow))
        (visit.show(nodes::render(visit, &execution).await, |nodes| nodes))
    };
    let beside_heading = beside_heading(visit, &execution, &workflow, start.as_ref()).await;
    let title = format!("{} #{id}{}", execution.workflow, execution.mode.describe());
    let page = Page::new(title, content).within("Executions", "/executions").beside_heading(beside_heading);
    Ok(if execution.state == ExecutionState::Running { page.polled() } else { page })
}

/// Returns the saved places of the boxes. The workflow may be gone, and in reverse its arrows would point backwards.
async fn layout(visit: &Visit, execution: &Execution) -> Layout {
    if execution.mode.reverse {
        return Layout::default();
    }
    visit.services.workflows.workflow_layout(&visit.actor, &execution.workflow).await.unwrap_or_default()
}

async fn beside_heading(visit: &Visit, execution: &Execution, workflow: &Workflow, start: Option<&Start>) -> Markup {
    let id = execution.id;
    html! {
        span role="status" aria-label="State" { (execution_badge(execution.state, execution.failed_nodes)) }
        div.actions {
            a.button.plain href={ "/events?execution=" (id) } { "Events" }
            a.button.plain href={ "/api/v1/executions/" (id) "/results.csv" } download { "Results as CSV" }
            @if visit.may(Permission::Run) {
                @if let Some(address) = run_again_address(visit, execution, start).await {
                    a.button href=(address) data-key="again" { "Run again…" }
                }
                (controls::render(execution, workflow))
            }
        }
    }
}

/// Returns the run page with the choices of an execution that has ended, if its workflow can still be started.
async fn run_again_address(visit: &Visit, execution: &Execution, start: Option<&Start>) -> Option<String> {
    let start = start.filter(|_| execution.state.has_ended())?;
    let (version, parameters) = visit.services.previews.parameters(&visit.actor, &execution.workflow).await.ok()?;
    // A saved workflow and a built-in one can have had the same name.
    let is_same_workflow = (version == 0) == (execution.version == 0);
    is_same_workflow.then(|| Choices::from_start(&parameters, start).address(&execution.workflow))
}

/// Says why the execution is in its state, unless an approval's question says so.
fn reason(visit: &Visit, execution: &Execution) -> Markup {
    let is_asking =
        execution.state == ExecutionState::Running && execution.steps.iter().any(|step| step.awaits_approval);
    let Some(reason) = execution.reason.as_ref().filter(|_| !is_asking) else { return html! {} };
    let failures = execution.steps.iter().find(|step| step.failed_nodes > 0).map(|step| match step.child {
        Some(child) => format!("/executions/{child}?state=failed#nodes"),
        None => visit.here_with(&[("state", "failed"), ("step", ""), ("job", "")]) + "#nodes",
    });
    html! {
        p.notice.(execution_class(execution.state, execution.failed_nodes)) data-key="reason" {
            span {
                (reason)
                @if let Some(address) = failures { " · " a href=(address) { "Show the failed nodes" } }
            }
        }
    }
}

/// Returns the address that selects a step, so that the page lists that step's nodes.
fn step_address(visit: &Visit, name: &str) -> String {
    visit.here_with(&[("step", name), ("state", ""), ("job", "")])
}

fn step_box(visit: &Visit, step: &Step, progress: &StepProgress) -> Markup {
    let is_chosen = visit.query.get("step") == Some(&step.name);
    let shown = ShownStep::of(progress);
    let nodes = progress.nodes;
    let address = match progress.child {
        Some(child) => format!("/executions/{child}"),
        None => step_address(visit, if is_chosen { "" } else { &step.name }),
    };
    html! {
        a.step.(shown.class()) href=(address) title=[&progress.reason] data-noscroll[progress.child.is_none()]
            aria-current=[is_chosen.then_some("true")]
        {
            b {
                (mark(shown)) " " span { (step.name) } " "
                small { @if nodes.total() > 0 { (nodes.succeeded) " of " (nodes.total()) } }
            }
            (graph::summary(step))
            @if step.rollout().is_some() { (share_bar(tally_counts(nodes))) }
        }
    }
}
