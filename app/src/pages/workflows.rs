//! `/workflows`: the saved workflows, and a way to start a new one.

use thenward_model::executions::workflow::WorkflowSummary;

use super::prelude::*;
use crate::failure::Result;

#[server(prefix = "/actions", endpoint = "workflows")]
async fn read_workflows(cursor: Option<String>) -> Result<(Viewer, List<WorkflowSummary>)> {
    Ok((backend().viewer().await?, backend().workflows(Paging::at(cursor)).await?))
}

/// Validates a new workflow's name and redirects to the editor. Nothing is stored until the workflow's first save.
#[server(prefix = "/actions", endpoint = "name-workflow")]
async fn name_workflow(name: String) -> Result<()> {
    let name = name.trim();
    thenward_model::core::name::NameKind::Workflow
        .check(name)
        .map_err(|error| crate::Failure::new(400, error.to_string()))?;
    leptos_axum::redirect(&format!("/workflows/{name}"));
    Ok(())
}

#[component]
pub fn WorkflowsPage() -> impl IntoView {
    let cursor = query("cursor");
    let action = ServerAction::<NameWorkflow>::new();
    let content = move |(viewer, workflows): (Viewer, List<WorkflowSummary>)| {
        let new = viewer.may(Permission::Write).then(|| {
            view! {
                <ActionForm action attr:class="actions">
                    <input name="name" aria-label="Name of a new workflow" placeholder="web-stack" required />
                    <button class="primary">"New workflow"</button>
                </ActionForm>
            }
        });
        let list = match workflows.total {
            0 => empty(
                "No workflows yet",
                "A workflow says which nodes do what, and after what. Name one above to start.",
                None,
            ),
            _ => {
                let headings = ["Workflow", ">Steps", "Last execution", "Saved"];
                (table(&headings, workflows.items.iter().cloned().map(row).collect()), pager(&workflows)).into_any()
            }
        };
        view! { <PageHead title="Workflows">{new}</PageHead> {refusal(action.value())} <Card>{list}</Card> }.into_any()
    };
    show(load(move || cursor.get(), read_workflows), content)
}

fn row(workflow: WorkflowSummary) -> AnyView {
    let last = workflow.last_execution.zip(workflow.last_state).map(|(id, state)| {
        let mode = view! { <span class="quiet">{workflow.last_mode.describe()}</span> };
        view! { {execution_badge(state, workflow.last_failed_nodes)} " " {execution_link(id)} {mode} }
    });
    view! {
        <tr>
            <td class="wide">
                <a class="name" href=format!("/workflows/{}", workflow.name)>{workflow.name.clone()}</a>
                <span class="cause">{workflow.description}</span>
            </td>
            <td class="end">{workflow.steps}</td>
            <td>{or_dash(last)}</td>
            <td>{ago(workflow.saved_at)} <span class="quiet">{format!(" by {} · v{}", workflow.saved_by, workflow.version)}</span></td>
        </tr>
    }
    .into_any()
}
