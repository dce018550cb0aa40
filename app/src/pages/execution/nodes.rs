//! Each node's part in an execution, with its jobs.

use thenward_model::execution::{ExecutionId, JobId, JobState, JobSummary, StepNode, TurnState, Verdict};

use super::output::Output;
use crate::failure::Result;
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "step-nodes")]
async fn read_step_nodes(
    id: ExecutionId,
    step: Option<String>,
    state: Option<TurnState>,
    cursor: Option<String>,
) -> Result<(Viewer, List<StepNode>)> {
    Ok((
        backend().viewer().await?,
        backend().step_nodes(id, step.as_deref(), state, Paging { limit: Some(50), cursor }).await?,
    ))
}

#[server(prefix = "/actions", endpoint = "settle-job")]
async fn settle_job(id: ExecutionId, job: JobId, verdict: Verdict) -> Result<()> {
    backend().settle_job(id, job, verdict).await.map(drop)
}

#[component]
pub fn StepNodes(id: Memo<ExecutionId>) -> impl IntoView {
    let (step, state, cursor, job) =
        (query::<String>("step"), query("state"), query::<String>("cursor"), query::<JobId>("job"));
    let action = ServerAction::<SettleJob>::new();
    let key = move || (id.get(), step.get(), state.get(), cursor.get());
    let data = load(key, |(id, step, state, cursor)| read_step_nodes(id, step, state, cursor));
    let content = move |(viewer, nodes): (Viewer, List<StepNode>)| {
        let may_act = viewer.may(Permission::Operate).then_some((id.get_untracked(), action));
        let rows = nodes.items.iter().map(|node| row(node.clone(), job.get(), may_act));
        let list = match nodes.total {
            0 => empty("No nodes here", "A step’s nodes are listed from when it starts.", None),
            _ => (table(&["Node", "Step", "State", "Jobs"], rows.collect()), pager(&nodes)).into_any(),
        };
        let title = step.get_untracked().map_or("Nodes".to_owned(), |step| format!("Nodes of “{step}”"));
        let states =
            [TurnState::Running, TurnState::Failed, TurnState::Unknown, TurnState::Succeeded, TurnState::NotStarted];
        view! { <section class="card"><header><h2>{title}</h2> {state_tabs(state.get_untracked(), &states)}</header> {list}</section> }.into_any()
    };
    view! {
        {refusal(action.value())}
        {show(data, content)}
        {move || job.get().map(|job| view! { <Output execution=id.get() job /> })}
    }
}

fn row(node: StepNode, chosen: Option<JobId>, may_act: Option<(ExecutionId, ServerAction<SettleJob>)>) -> AnyView {
    let unknown = node
        .jobs
        .last()
        .filter(|job| job.state == JobState::Unknown && node.state == TurnState::Unknown)
        .map(|job| job.id);
    let settle = unknown.zip(may_act).map(|(job, (id, action))| {
        view! {
            <ActionForm action attr:class="actions">
                {hidden("id", id)} {hidden("job", job)}
                <span>"Look at the node, then say what happened:"</span>
                <button name="verdict" value="succeeded">"It succeeded"</button>
                <button name="verdict" value="failed">"It failed"</button>
            </ActionForm>
        }
    });
    let holder = node.held_by.map(|holder| view! { <span class="cause">"Held by " {execution_link(holder)}</span> });
    view! {
        <tr>
            <td>{node_link(&node.node)}</td>
            <td>{node.step}</td>
            <td>{badge(node.state)}</td>
            <td class="wide">
                <span class="chips">{node.jobs.into_iter().map(|job| chip(job, chosen)).collect_view()}</span>
                {node.reason.map(|reason| view! { <span class="cause">{reason}</span> })}
                {holder} {settle}
            </td>
        </tr>
    }
    .into_any()
}

fn chip(job: JobSummary, chosen: Option<JobId>) -> AnyView {
    let cursor = query::<String>("cursor").get_untracked().unwrap_or_default();
    let path = here_with(&[("job", &job.id.to_string()), ("cursor", &cursor)]);
    view! {
        <a href=path data-noscroll aria-current=(chosen == Some(job.id)).then_some("true")>
            {mark(job.state)} {job.action} <span class="quiet">{took(job.started_at, job.finished_at)}</span>
        </a>
    }
    .into_any()
}
