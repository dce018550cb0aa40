//! `/executions/{id}`: the graph, live, and what each step waits for.

mod approvals;
mod blackouts;
mod controls;
mod evidence;
mod gantt;
mod nodes;
mod outcomes;
mod output;
mod remedies;
mod resources;
mod result_table;
mod summary;

use thenward_model::executions::execution::{Execution, ExecutionId, ExecutionState, StepProgress, TurnState};
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::{ActionKind, Layout, Step, Workflow};
use thenward_services::{Error, SaveOptions};

use super::run::{Choices, now};
use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/executions/{id}", page);
    routes.action("control-execution", controls::control_execution);
    routes.action("answer-step", approvals::answer_step);
    routes.action("settle-job", remedies::settle_job);
    routes.action("save-execution", save_as_workflow);
    routes.action("override-blackouts", blackouts::override_blackouts);
    routes.action("keep-execution", evidence::keep);
    routes.action("release-execution", evidence::release);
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
    // An execution from Run now has one step, so its results take the place of its graph and its chart.
    let is_ad_hoc = is_ad_hoc(&execution);
    let results = match visit.may(Permission::ReadOutput) {
        true => visit.show(outcomes::render(visit, &execution).await, |card| card),
        false => html! {},
    };
    let content = html! {
        (reason(visit, &execution))
        (blackouts::render(visit, &execution))
        (approvals::render(visit, &execution, &workflow).await?)
        section.card data-key="summary" {
            (summary::render(visit, &execution, start.as_ref(), &causes))
            @if !is_ad_hoc { (picture) }
            (summary::commands(visit, &execution, &workflow))
        }
        @if is_ad_hoc { (results) } @else { (gantt::render(visit, &execution, &workflow)) }
        @if workflow.has_action(ActionKind::Converge) {
            (visit.show(resources::render(visit, &execution).await, |card| card))
        }
        @if workflow.has_action(ActionKind::Patch) {
            (visit.show(evidence::packages(visit, &execution).await, |card| card))
        }
        (visit.show(nodes::render(visit, &execution).await, |nodes| nodes))
        @if !is_ad_hoc { (results) }
    };
    let beside_heading = beside_heading(visit, &execution, &workflow, start.as_ref()).await;
    let title = format!("{} #{id}{}", execution.workflow, execution.mode.describe());
    let page = Page::new(title, content).within("Executions", "/executions").beside_heading(beside_heading);
    Ok(if execution.state == ExecutionState::Running { page.polled() } else { page })
}

fn is_ad_hoc(execution: &Execution) -> bool {
    execution.version == 0 && now::needs_selector(&execution.workflow)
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
        span role="status" aria-label="State" { (state_of_execution(execution)) }
        div.actions {
            a.button.plain href={ "/events?execution=" (id) } { "Events" }
            // Run now has its own export, which has the output too.
            @if !is_ad_hoc(execution) || !visit.may(Permission::ReadOutput) {
                a.button.plain href={ "/api/v1/executions/" (id) "/results.csv" } download { "Results as CSV" }
            }
            @if visit.may(Permission::Run) {
                @if let Some(choices) = choices_to_repeat(visit, execution, start).await {
                    @if execution.version == 0 && now::has_tab(&execution.workflow) && visit.may(Permission::Write) {
                        (save_form(id))
                    }
                    a.button href=(choices.address(&execution.workflow)) data-key="again" { "Run again…" }
                    (run_on_failed_link(visit, execution, choices).await)
                }
                // After Run now has failed, the way on is through a preview.
                @if !(is_ad_hoc(execution) && execution.state.has_ended()) { (controls::render(execution, workflow)) }
            }
        }
    }
}

/// Returns the choices of an execution that has ended, if its workflow can still be started.
async fn choices_to_repeat(visit: &Visit, execution: &Execution, start: Option<&Start>) -> Option<Choices> {
    let start = start.filter(|_| execution.state.has_ended())?;
    let previews = &visit.services.previews;
    let (version, parameters) = previews.parameters(&visit.actor, &execution.workflow, &start.parameters).await.ok()?;
    // A saved workflow and a built-in one can have had the same name.
    let is_same_workflow = (version == 0) == (execution.version == 0);
    is_same_workflow.then(|| Choices::from_start(&parameters, start))
}

/// Links to the preview of the same choices on only the nodes that failed, or that a failure kept from starting.
async fn run_on_failed_link(visit: &Visit, execution: &Execution, mut choices: Choices) -> Markup {
    if execution.failed_nodes == 0 {
        return html! {};
    }
    let states = [TurnState::Failed, TurnState::NotStarted];
    let names =
        visit.services.executions.nodes_in_states(&visit.actor, execution.id, &states).await.unwrap_or_default();
    choices.only = Some(selector_of(&names));
    let address = choices.address(&execution.workflow);
    let which = if names.len() > execution.failed_nodes as usize { "failed or did not start" } else { "failed" };
    html! {
        @if !names.is_empty() && address.len() <= MAX_ADDRESS_BYTES {
            a.button href=(address) data-key="again on failed" { "Run again on " (names.len()) " that " (which) "…" }
        }
    }
}

fn save_form(id: ExecutionId) -> Markup {
    let content = html! { (Input::text("Name", "name").required()) button.primary { "Save" } };
    let question = "The workflow does the same on the same selector. A secret becomes one of its parameters.";
    Form::simple("save-execution").about("id", id).confirm("Save as a workflow", question, content)
}

async fn save_as_workflow(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Write)?;
    let name = form.text("name");
    let source = visit.services.executions.execution_as_workflow(&visit.actor, form.require("id")?).await?;
    match visit.services.workflows.save_workflow(&visit.actor, name, &source, &SaveOptions::over(0)).await {
        Err(Error::Outdated(_)) => Err(Failure::conflict(format!("There is a workflow named {name} already"))),
        Err(other) => Err(other.into()),
        Ok(_) => Ok(Answer::done(format!("{name} was saved.")).then_go(workflow_path(name))),
    }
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
