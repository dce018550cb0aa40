//! The table of an execution's nodes, with each node's state and jobs.

use thenward_model::executions::execution::{
    ExecutionId, ExecutionState, JobId, JobState, JobSummary, StepNode, StepNodeAction, TurnState, Verdict,
};

use super::output::Output;
use crate::failure::Result;
use crate::pages::prelude::*;

/// Returns the execution's state if the user may act on it, and a page of its nodes.
#[server(prefix = "/actions", endpoint = "step-nodes")]
async fn read_step_nodes(
    id: ExecutionId,
    step: Option<String>,
    state: Option<TurnState>,
    cursor: Option<String>,
) -> Result<(Option<ExecutionState>, List<StepNode>)> {
    let execution_state = backend().execution(id).await?.state;
    let may_act = backend().viewer().await?.may(Permission::Run) && execution_state != ExecutionState::Cancelled;
    Ok((
        may_act.then_some(execution_state),
        backend().step_nodes(id, step.as_deref(), state, Paging { limit: Some(50), cursor }).await?,
    ))
}

/// Records an operator's verdict on a job whose outcome is unknown.
#[server(prefix = "/actions", endpoint = "settle-job")]
async fn settle_job(id: ExecutionId, job: JobId, verdict: Verdict) -> Result<()> {
    backend().settle_job(id, job, verdict).await.map(drop)
}

/// Retries or skips one node of a step.
#[server(prefix = "/actions", endpoint = "remedy-node")]
async fn remedy_node(id: ExecutionId, step: String, node: String, remedy: StepNodeAction, note: String) -> Result<()> {
    backend().remedy_node(id, (&step, &node), remedy, &note).await.map(drop)
}

/// The actions that an operator can take from a row.
#[derive(Clone, Copy)]
struct RowActions {
    id: ExecutionId,
    execution_state: ExecutionState,
    settle: ServerAction<SettleJob>,
    remedy: ServerAction<RemedyNode>,
}

/// The nodes of an execution, filtered by the URL, and the output of the selected job.
#[component]
pub fn StepNodes(id: Memo<ExecutionId>) -> impl IntoView {
    let step = query::<String>("step");
    let state = query("state");
    let cursor = query::<String>("cursor");
    let job = query::<JobId>("job");
    let settle = ServerAction::<SettleJob>::new();
    let remedy = ServerAction::<RemedyNode>::new();
    let key = move || (id.get(), step.get(), state.get(), cursor.get());
    let data = load(key, |(id, step, state, cursor)| read_step_nodes(id, step, state, cursor));
    let content = move |(execution_state, nodes): (Option<ExecutionState>, List<StepNode>)| {
        let may_act = execution_state.map(|execution_state| RowActions {
            id: id.get_untracked(),
            execution_state,
            settle,
            remedy,
        });
        let rows = nodes.items.iter().map(|node| row(node.clone(), job.get(), may_act));
        let list = match nodes.total {
            0 => empty("No nodes here", "A step’s nodes are listed from when it starts.", None),
            _ => {
                (table(&["Node", "Step", "Wave", "State", "Jobs", ">Action"], rows.collect()), pager(&nodes)).into_any()
            }
        };
        let title = step.get_untracked().map_or("Nodes".to_owned(), |step| format!("Nodes of “{step}”"));
        let states =
            [TurnState::Running, TurnState::Failed, TurnState::Unknown, TurnState::Succeeded, TurnState::NotStarted];
        view! { <section class="card"><header><h2>{title}</h2> {state_tabs(state.get_untracked(), &states)}</header> {list}</section> }.into_any()
    };
    view! {
        {refusal(settle.value())} {refusal(remedy.value())}
        {show(data, content)}
        {move || job.get().map(|job| view! { <Output execution=id.get() job /> })}
    }
}

fn row(node: StepNode, chosen: Option<JobId>, may_act: Option<RowActions>) -> AnyView {
    let unknown = node
        .jobs
        .last()
        .filter(|job| job.state == JobState::Unknown && node.state == TurnState::Unknown)
        .map(|job| job.id);
    let settle = unknown.zip(may_act).map(|(job, RowActions { id, settle: action, .. })| {
        view! {
            <ActionForm action attr:class="actions">
                {hidden("id", id)} {hidden("job", job)}
                <span>"Look at the node, then say what happened:"</span>
                <button name="verdict" value="succeeded">"It succeeded"</button>
                <button name="verdict" value="failed">"It failed"</button>
            </ActionForm>
        }
    });
    let remedies =
        may_act.filter(|_| node.state.allows(StepNodeAction::Skip)).map(|row_actions| remedies(&node, row_actions));
    let remark = node.reason.or_else(|| {
        node.jobs.iter().rev().filter(|job| job.state == JobState::Succeeded).find_map(|job| job.reason.clone())
    });
    let holder = node.held_by.map(|holder| view! { <span class="cause">"Held by " {execution_link(holder)}</span> });
    view! {
        <tr>
            <td>{node_link(&node.node)}</td>
            <td>{node.step}</td>
            <td>{node.wave}</td>
            <td>{badge(node.state)} " " {node.late.then(|| view! { <span class="badge warning" title="Dependants did not wait for it">"late"</span> })}</td>
            <td class="wide">
                <span class="chips">{node.jobs.into_iter().map(|job| chip(job, chosen)).collect_view()}</span>
                {remark.into_iter().chain(node.note).map(|words| view! { <span class="cause">{words}</span> }).collect_view()}
                {holder} {settle}
            </td>
            <td class="end">{remedies}</td>
        </tr>
    }
    .into_any()
}

fn remedies(node: &StepNode, RowActions { id, execution_state, remedy: action, .. }: RowActions) -> AnyView {
    let can_skip = execution_state != ExecutionState::Succeeded;
    let can_retry = node.state.allows(StepNodeAction::Retry);
    let fields = (hidden("id", id), hidden("step", &node.step), hidden("node", &node.node));
    let (label, question) = match (can_retry, can_skip) {
        (true, true) => {
            ("Retry or skip", format!("Retry {} alone, from the action that failed, or go on without it.", node.node))
        }
        (true, false) => {
            ("Retry", format!("Retry {} alone, from the action that failed. Clean-up steps then run again.", node.node))
        }
        (false, _) => ("Skip", format!("“{}” will go on without {}.", node.step, node.node)),
    };
    view! {
        <Confirm label question>
            <ActionForm action attr:class="actions">
                {fields}
                <button disabled hidden />
                <input name="note" aria-label="Note" placeholder="A note" autocomplete="off" />
                {can_retry.then(|| view! { <button name="remedy" value="retry" class="primary">"Retry it"</button> })}
                {can_skip.then(|| view! { <button name="remedy" value="skip">"Skip it"</button> })}
            </ActionForm>
        </Confirm>
    }
    .into_any()
}

fn chip(job: JobSummary, chosen: Option<JobId>) -> AnyView {
    let cursor = query::<String>("cursor").get_untracked().unwrap_or_default();
    let path = here_with(&[("job", &job.id.to_string()), ("cursor", &cursor)]);
    let mark = if job.not_tried { mark(TurnState::Skipped) } else { mark(job.state) };
    view! {
        <a href=path data-noscroll aria-current=(chosen == Some(job.id)).then_some("true")>
            {mark} {job.action} <span class="quiet">{took(job.started_at, job.finished_at)}</span>
        </a>
    }
    .into_any()
}
