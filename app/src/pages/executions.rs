//! `/executions`: the list of running and past executions.

use strum::VariantArray;
use thenward_model::executions::execution::{Execution, ExecutionState};

use super::prelude::*;
use crate::failure::Result;

#[server(prefix = "/actions", endpoint = "executions")]
async fn read_executions(
    workflow: Option<String>,
    state: Option<ExecutionState>,
    cursor: Option<String>,
) -> Result<List<Execution>> {
    backend().executions(workflow.as_deref(), state, Paging { limit: Some(50), cursor }).await
}

#[component]
pub fn ExecutionsPage() -> impl IntoView {
    let workflow = query::<String>("workflow");
    let state = query("state");
    let cursor = query("cursor");
    let data = load(
        move || (workflow.get(), state.get(), cursor.get()),
        |(workflow, state, cursor)| read_executions(workflow, state, cursor),
    );
    let content = move |executions: List<Execution>| {
        let pages = pager(&executions);
        view! { {state_tabs(state.get_untracked(), ExecutionState::VARIANTS)} <Card>{list(executions.items)} {pages}</Card> }.into_any()
    };
    let title = Signal::derive(move || {
        workflow.get().map_or("Executions".into(), |workflow| format!("Executions of {workflow}"))
    });
    view! { <PageHead title /> {show(data, content)} }
}

pub fn list(executions: Vec<Execution>) -> AnyView {
    if executions.is_empty() {
        return empty("No executions", "Open a workflow and press Run.", None);
    }
    table(&["Execution", "State", "Steps", ">Took", ">Started"], executions.into_iter().map(row).collect())
}

fn row(execution: Execution) -> AnyView {
    let asks = execution.steps.iter().any(|step| step.awaits_approval);
    view! {
        <tr>
            <td>
                <a class="name" href=format!("/executions/{}", execution.id)>
                    {execution.workflow} <span class="quiet">{format!(" #{}{}", execution.id, execution.mode.describe())}</span>
                </a>
                {execution.trigger.map(|trigger| view! { " " <span class="tag" title=trigger>"automatic"</span> })}
            </td>
            <td title=execution.reason>{execution_badge(execution.state, execution.failed_nodes)} " " {asks.then(|| view! { <span class="badge warning">"needs approval"</span> })}</td>
            <td class="wide">{share_bar(execution.steps.iter().map(|step| (ShownStep::of(step), 1)))}</td>
            <td class="end">{took(Some(execution.started_at), execution.finished_at)}</td>
            <td class="end" title=format!("by {}", execution.started_by)>{ago(execution.started_at)}</td>
        </tr>
    }
    .into_any()
}
