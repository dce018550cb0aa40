//! `/executions/{id}`: the graph, live, and what each step waits for.

mod nodes;
mod output;

use thenward_model::execution::{Control, Execution, ExecutionId, ExecutionState, StepProgress};
use thenward_model::workflow::{Step, Workflow};

use super::prelude::*;
use crate::failure::Result;
use crate::graph;

#[derive(Clone, Serialize, Deserialize)]
pub struct ExecutionView {
    viewer: Viewer,
    execution: Execution,
    workflow: Workflow,
}

#[server(prefix = "/actions", endpoint = "execution")]
async fn read_execution(id: ExecutionId) -> Result<ExecutionView> {
    let backend = backend();
    Ok(ExecutionView {
        viewer: backend.viewer().await?,
        execution: backend.execution(id).await?,
        workflow: backend.execution_workflow(id).await?,
    })
}

#[server(prefix = "/actions", endpoint = "control-execution")]
async fn control_execution(id: ExecutionId, control: Control) -> Result<()> {
    backend().control_execution(id, control).await.map(drop)
}

#[component]
pub fn ExecutionPage() -> impl IntoView {
    let part = path_part("id");
    let id = Memo::new(move |_| part.read().parse().unwrap_or(ExecutionId(0)));
    let (step, action) = (query::<String>("step"), ServerAction::<ControlExecution>::new());
    let content = move |ExecutionView { viewer, execution, workflow }| {
        let controls = viewer.may(Permission::Operate).then(|| controls(&execution, action));
        let chosen = step.get();
        let picture = graph::picture(&workflow.steps, |position| {
            step_box(&workflow.steps[position], &execution.steps[position], chosen.as_deref())
        });
        let (summary, steps) = (summary(&execution), execution.steps.iter().map(step_row).collect());
        let Execution { id, workflow: name, state, reason, .. } = execution;
        view! {
            <PageHead title=format!("{name} #{id}") within=("Executions", "/executions")>
                <span role="status" aria-label="State">{badge(state)}</span> {controls}
            </PageHead>
            {refusal(action.value())}
            {reason.map(|reason| view! { <p class=format!("notice {}", state.class())>{reason}</p> })}
            <Card>{summary} {picture}</Card>
            <Card title="Steps">{table(&["Step", "State", "Why", ">Took"], steps)}</Card>
        }
        .into_any()
    };
    view! { {show(load(move || id.get(), read_execution), content)} <nodes::StepNodes id /> }
}

fn summary(execution: &Execution) -> AnyView {
    let Execution { workflow, version, started_by, started_at, finished_at, .. } = execution.clone();
    facts(vec![
        ("Workflow", view! { <a href=format!("/workflows/{workflow}")>{workflow.clone()}</a> <span class="quiet">{format!(" v{version}")}</span> }.into_any()),
        ("Started", view! { {exact(started_at)} <span class="quiet">{format!(" by {started_by}")}</span> }.into_any()),
        ("Took", took(Some(started_at), finished_at)),
    ])
}

fn controls(execution: &Execution, action: ServerAction<ControlExecution>) -> AnyView {
    let id = execution.id;
    let button = move |control: Control, label: &'static str, class: &'static str| {
        view! { <ActionForm action>{hidden("id", id)} {hidden("control", control)} <button class=class>{label}</button></ActionForm> }
    };
    let main = match execution.state {
        ExecutionState::Running => Some(button(Control::Pause, "Pause", "")),
        ExecutionState::Paused => Some(button(Control::Resume, "Resume", "primary")),
        ExecutionState::Failed => Some(button(Control::Resume, "Resume from the failure", "primary")),
        ExecutionState::Succeeded | ExecutionState::Cancelled => None,
    };
    let running: u32 = execution.steps.iter().map(|step| step.nodes.running).sum();
    let cancel = (!execution.state.has_ended()).then(|| {
        let question = format!("{} will be stopped, and no further step will start.", count(running, "running job"));
        view! { <Confirm label="Cancel" question>{button(Control::Cancel, "Cancel the execution", "danger")}</Confirm> }
    });
    view! { <div class="actions">{cancel} {main}</div> }.into_any()
}

/// Chooses a step, whose nodes are then the ones listed.
fn step_link(name: &str) -> String {
    here_with(&[("step", name), ("state", ""), ("job", "")])
}

fn step_box(step: &Step, progress: &StepProgress, chosen: Option<&str>) -> AnyView {
    let is_chosen = chosen == Some(&step.name);
    let nodes = progress.nodes;
    let done = (nodes.total() > 0).then(|| format!("{} of {}", nodes.succeeded, nodes.total()));
    view! {
        <a class=format!("step {}", progress.state.class()) href=step_link(if is_chosen { "" } else { &step.name }) data-noscroll aria-current=is_chosen.then_some("true")>
            <b>{mark(progress.state)} <span>{step.name.clone()}</span> <small>{done}</small></b>
            {graph::summary(step)}
            {share_bar(tally_counts(nodes))}
        </a>
    }
    .into_any()
}

fn step_row(step: &StepProgress) -> AnyView {
    let counts: Vec<_> =
        tally_counts(step.nodes).map(|(state, number)| format!("{number} {}", state.label())).collect();
    view! {
        <tr>
            <td><a class="name" href=step_link(&step.name) data-noscroll>{step.name.clone()}</a></td>
            <td>{badge(step.state)}</td>
            <td class="wide">{step.reason.clone().unwrap_or_else(|| counts.join(", "))}</td>
            <td class="end">{took(step.started_at, step.finished_at)}</td>
        </tr>
    }
    .into_any()
}
