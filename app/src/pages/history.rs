//! `/workflows/{name}/history`: a workflow's versions, what each changed, and a button that restores one.

use thenward_model::executions::workflow::Version;

use super::prelude::*;
use crate::failure::Result;

#[derive(Clone, Serialize, Deserialize)]
pub struct HistoryView {
    viewer: Viewer,
    versions: List<Version>,
    shown: u32,
    diff: String,
}

#[server(prefix = "/actions", endpoint = "history")]
async fn read_history(name: String, version: Option<u32>, cursor: Option<String>) -> Result<HistoryView> {
    let backend = backend();
    let versions = backend.workflow_versions(&name, Paging { limit: Some(30), cursor }).await?;
    let shown = version.or(versions.items.first().map(|newest| newest.version)).unwrap_or(1);
    let diff = backend
        .workflow_diff(&name, shown.saturating_sub(1), &backend.workflow_version(&name, shown).await?.source)
        .await?;
    Ok(HistoryView { viewer: backend.viewer().await?, versions, shown, diff })
}

#[server(prefix = "/actions", endpoint = "restore-workflow")]
async fn restore_workflow(name: String, version: u32) -> Result<()> {
    backend().restore_workflow(&name, version).await?;
    leptos_axum::redirect(&format!("/workflows/{name}"));
    Ok(())
}

#[component]
pub fn HistoryPage() -> impl IntoView {
    let name = path_part("name");
    let version = query("version");
    let cursor = query::<String>("cursor");
    let action = ServerAction::<RestoreWorkflow>::new();
    let data = load(
        move || (name.get(), version.get(), cursor.get()),
        |(name, version, cursor)| read_history(name, version, cursor),
    );
    let content = move |HistoryView { viewer, versions, shown, diff: changes }| {
        let row = |Version { version, saved_by, saved_at }: Version| {
            let path = here_with(&[
                ("version", &version.to_string()),
                ("cursor", &cursor.get_untracked().unwrap_or_default()),
            ]);
            view! {
                <tr aria-current=(version == shown).then_some("true")>
                    <td><a class="name" href=path data-noscroll>{format!("Version {version}")}</a></td>
                    <td class="wide">{saved_by}</td>
                    <td class="end">{ago(saved_at)}</td>
                </tr>
            }
            .into_any()
        };
        let list = (
            table(&["Version", "Saved by", ">When"], versions.items.iter().cloned().map(row).collect()),
            pager(&versions),
        );
        let restore = viewer.may(Permission::Write).then(|| {
            view! { <ActionForm action>{hidden("name", name.get_untracked())} {hidden("version", shown)} <button>"Restore this version"</button></ActionForm> }
        });
        view! {
            <div class="columns narrow-first">
                <Card>{list}</Card>
                <section class="card"><header><h2>{format!("What version {shown} changed")}</h2> {restore}</header> {diff(&changes)}</section>
            </div>
        }
        .into_any()
    };
    view! {
        <PageHead title=Signal::derive(move || format!("History of {}", name.get())) within=("Workflows", "/workflows")>
            <div class="actions"><a class="button" href=move || format!("/workflows/{}", name.get())>"Open the editor"</a></div>
        </PageHead>
        {refusal(action.value())}
        {show(data, content)}
    }
}
