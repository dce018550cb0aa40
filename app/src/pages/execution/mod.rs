//! `/executions/{id}`: the graph, live, and what each step waits for.

mod gantt;
mod nodes;
mod output;

use thenward_model::core::event::Event;
use thenward_model::executions::execution::{Control, Execution, ExecutionId, ExecutionState, StepProgress};
use thenward_model::executions::start::Frozen;
use thenward_model::executions::workflow::{ApprovalPrompt, Layout, Step, When, Work, Workflow, as_text};

use super::prelude::*;
use crate::failure::Result;
use crate::graph;

#[derive(Clone, Serialize, Deserialize)]
pub struct ExecutionView {
    viewer: Viewer,
    execution: Execution,
    workflow: Workflow,
    layout: Layout,
    causes: List<Event>,
    /// The frozen nodes, which are loaded only while a step awaits approval.
    frozen: Frozen,
}

#[server(prefix = "/actions", endpoint = "execution")]
async fn read_execution(id: ExecutionId) -> Result<ExecutionView> {
    let backend = backend();
    let execution = backend.execution(id).await?;
    let workflow = backend.execution_workflow(id).await?;
    // The saved layout is optional: the workflow may have been deleted, and in reverse its arrows would point
    // backwards.
    let layout =
        backend.workflow_layout(&workflow.name).await.ok().filter(|_| !execution.mode.reverse).unwrap_or_default();
    let is_asking = execution.steps.iter().any(|step| step.awaits_approval);
    Ok(ExecutionView {
        frozen: if is_asking { backend.execution_frozen(id).await? } else { Frozen::new() },
        viewer: backend.viewer().await?,
        execution,
        workflow,
        layout,
        causes: backend.execution_causes(id).await?,
    })
}

#[server(prefix = "/actions", endpoint = "control-execution")]
async fn control_execution(id: ExecutionId, control: Control) -> Result<()> {
    backend().control_execution(id, control).await.map(drop)
}

/// Approves or refuses an approval step.
#[server(prefix = "/actions", endpoint = "answer-step")]
async fn answer_step(id: ExecutionId, step: String, approved: bool, note: String) -> Result<()> {
    backend().answer_step(id, &step, approved, &note).await.map(drop)
}

#[component]
pub fn ExecutionPage() -> impl IntoView {
    let part = path_part("id");
    let id = Memo::new(move |_| part.read().parse().unwrap_or(ExecutionId(0)));
    let step = query::<String>("step");
    let control = ServerAction::<ControlExecution>::new();
    let answer = ServerAction::<AnswerStep>::new();
    let content = move |ExecutionView { viewer, execution, workflow, layout, causes, frozen }| {
        let may_act = viewer.may(Permission::Run);
        let controls = may_act.then(|| controls(&execution, &workflow, control));
        let chosen = step.get();
        let picture = graph::picture("The workflow’s steps", &workflow.steps, &layout, |position| {
            step_box(&workflow.steps[position], &execution.steps[position], chosen.as_deref())
        });
        let asking = workflow.steps.iter().zip(&execution.steps).filter(|(_, progress)| progress.awaits_approval);
        let questions: Vec<_> = asking
            .filter_map(|(step, _)| {
                if let Work::Approval(gate) = &step.work {
                    Some(question(execution.id, &step.name, gate, may_act.then_some(answer)))
                } else {
                    None
                }
            })
            .collect();
        let summary = summary(&execution, &causes);
        let gantt = gantt::gantt(&execution, &workflow);
        let failures_path = execution.steps.iter().find(|step| step.failed_nodes > 0).map(|step| match step.child {
            Some(child) => format!("/executions/{child}?state=failed"),
            None => here_with(&[("state", "failed"), ("step", ""), ("job", "")]),
        });
        let Execution { id, workflow: name, state, reason, mode, failed_nodes, .. } = execution;
        let reason = reason.filter(|_| questions.is_empty() || state != ExecutionState::Running);
        let to_failures = failures_path.map(|path| view! { " · " <a href=path>"Show the failed nodes"</a> });
        view! {
            <PageHead title=format!("{name} #{id}{}", mode.describe()) within=("Executions", "/executions")>
                <span role="status" aria-label="State">{execution_badge(state, failed_nodes)}</span>
                <div class="actions"><a class="button plain" href=format!("/events?execution={id}")>"Events"</a> <a class="button plain" href=format!("/api/v1/executions/{id}/results.csv") download>"Results as CSV"</a> {controls}</div>
            </PageHead>
            {refusal(control.value())} {refusal(answer.value())}
            {reason.map(|reason| view! { <p class=format!("notice {}", execution_class(state, failed_nodes))><span>{reason} {to_failures}</span></p> })}
            {questions} {frozen_nodes(&frozen, &workflow)}
            <Card>{summary} {picture}</Card>
            {gantt}
        }
        .into_any()
    };
    view! { {show(load(move || id.get(), read_execution), content)} <nodes::StepNodes id /> }
}

fn summary(execution: &Execution, causes: &List<Event>) -> AnyView {
    let Execution { workflow, version, started_by, started_at, finished_at, parent, parameters, trigger, .. } =
        execution.clone();
    let started_by = trigger.unwrap_or(started_by);
    let named = match version {
        0 => view! { {workflow} <span class="quiet">" built in"</span> }.into_any(),
        _ => view! { <a href=format!("/workflows/{workflow}")>{workflow.clone()}</a> <span class="quiet">{format!(" v{version}")}</span> }.into_any(),
    };
    let given = parameters.iter().map(|(name, value)| view! { <code>{format!("{name} = {}", thenward_model::core::text::shorten(&as_text(value), 80))}</code> }).collect_view();
    let mut pairs = vec![
        ("Workflow", named),
        ("Started", view! { {exact(started_at)} <span class="quiet">{format!(" by {started_by}")}</span> }.into_any()),
        ("Took", took(Some(started_at), finished_at)),
    ];
    pairs.extend((causes.total > 0).then(|| ("For", super::events::some_events(causes))));
    pairs.extend(parent.map(|parent| ("A step of", execution_link(parent))));
    pairs.extend(
        (!parameters.is_empty()).then(|| ("Parameters", view! { <span class="chips">{given}</span> }.into_any())),
    );
    facts(pairs)
}

fn controls(execution: &Execution, workflow: &Workflow, action: ServerAction<ControlExecution>) -> AnyView {
    let id = execution.id;
    let button = move |control: Control, label: &'static str, class: &'static str| {
        view! { <ActionForm action>{hidden("id", id)} {hidden("control", control)} <button class=class>{label}</button></ActionForm> }
    };
    let running = count(execution.steps.iter().map(|step| step.nodes.running).sum::<u32>(), "running job");
    if execution.cancelling {
        let question = format!("{running} of the clean-up will be stopped, and nodes may be left drained or disabled.");
        return view! { <div><Confirm label="Abandon" question>{button(Control::Abandon, "Abandon the clean-up", "danger")}</Confirm></div> }.into_any();
    }
    let main = match execution.state {
        ExecutionState::Running => Some(button(Control::Pause, "Pause", "")),
        ExecutionState::Paused => Some(button(Control::Resume, "Resume", "primary")),
        ExecutionState::Failed => Some(button(Control::Resume, "Resume from the failure", "primary")),
        ExecutionState::Succeeded | ExecutionState::Cancelled => None,
    };
    let cancel = (!execution.state.has_ended()).then(|| {
        let cleans_up = workflow.steps.iter().any(|step| step.when == When::Always);
        let question = format!(
            "{running} will be stopped, and {}.",
            if cleans_up { "only the steps that always run will start" } else { "no further step will start" }
        );
        view! { <Confirm label="Cancel" question>{button(Control::Cancel, "Cancel the execution", "danger")}</Confirm> }
    });
    (cancel, main).into_any()
}

/// Renders an approval step's question, with buttons if the user may answer it.
fn question(id: ExecutionId, step: &str, gate: &ApprovalPrompt, action: Option<ServerAction<AnswerStep>>) -> AnyView {
    let fields = (hidden("id", id), hidden("step", step));
    let form = action.map(|action| {
        view! {
            <ActionForm action attr:class="actions">
                {fields}
                // A disabled first button keeps Enter in the note from deciding anything.
                <button disabled hidden />
                <input name="note" aria-label="Note" placeholder="A note" autocomplete="off" />
                <button name="approved" value="false">"Refuse"</button>
                <button name="approved" value="true" class="primary">"Approve"</button>
            </ActionForm>
        }
    });
    let who = if gate.second_person {
        "Someone other than whoever started this must approve"
    } else {
        "Waiting for approval of"
    };
    view! { <section class="card request asking" aria-label="Approval"><div><b>{gate.message.clone()}</b> <span class="quiet">{format!("{who} “{step}”.")}</span></div> {form}</section> }.into_any()
}

/// Renders the frozen nodes of each step, which are what an approver is agreeing to.
fn frozen_nodes(frozen: &Frozen, workflow: &Workflow) -> AnyView {
    let wave = |(number, names): (usize, &Vec<String>)| {
        view! { <div class="wave"><span class="quiet">{format!("Wave {}", number + 1)}</span> {some_nodes(&List::whole(names.clone()))}</div> }
    };
    let step = |(name, waves): (&String, &Vec<Vec<String>>)| {
        let size =
            format!(" {} in {}", count(waves.iter().map(Vec::len).sum::<usize>(), "node"), count(waves.len(), "wave"));
        view! { <details class="planned"><summary><b>{name.clone()}</b> <span class="quiet">{size}</span></summary> {waves.iter().enumerate().map(wave).collect_view()}</details> }
    };
    let mut steps: Vec<_> = frozen.iter().collect();
    steps.sort_by_key(|(name, _)| workflow.position(name.split('/').next().unwrap_or_default()));
    let steps: Vec<_> = steps.into_iter().map(step).collect();
    (!steps.is_empty()).then(|| view! { <Card title="Frozen nodes">{steps}</Card> }).into_any()
}

/// Returns the URL that selects a step, so that the page lists that step's nodes.
fn step_link(name: &str) -> String {
    here_with(&[("step", name), ("state", ""), ("job", "")])
}

fn step_box(step: &Step, progress: &StepProgress, chosen: Option<&str>) -> AnyView {
    let is_chosen = chosen == Some(&step.name);
    let nodes = progress.nodes;
    let done = (nodes.total() > 0).then(|| format!("{} of {}", nodes.succeeded, nodes.total()));
    let path = progress
        .child
        .map_or_else(|| step_link(if is_chosen { "" } else { &step.name }), |child| format!("/executions/{child}"));
    view! {
        <a class=format!("step {}", ShownStep::of(progress).class()) href=path title=progress.reason.clone() data-noscroll aria-current=is_chosen.then_some("true")>
            <b>{mark(ShownStep::of(progress))} <span>{step.name.clone()}</span> <small>{done}</small></b>
            {graph::summary(step)}
            {step.rollout().map(|_| share_bar(tally_counts(nodes)))}
        </a>
    }
    .into_any()
}
