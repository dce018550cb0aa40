//! `/workflows/{name}`: the editor, and the bar above it.

use leptos::wasm_bindgen::JsCast;
use leptos::wasm_bindgen::closure::Closure;
use leptos_router::hooks::use_navigate;

use super::prelude::*;
use crate::editor::{Change, Editor, Opening};
use crate::failure::Result;

/// The largest file that can be imported, which is the size in UTF-16 of a file at the checker's limit.
const MAX_IMPORT_BYTES: f64 = 512.0 * 1024.0;

#[server(prefix = "/actions", endpoint = "workflow")]
async fn read_workflow(name: String) -> Result<Opening> {
    use crate::editor::{Catalog, Snapshot, Stored};
    let backend = backend();
    let may_edit = backend.may_write_workflow(&name).await?;
    let sees_all = backend.viewer().await?.may(Permission::Read);
    let (providers, destinations) =
        if sees_all { (backend.providers()?, backend.destinations().await?) } else { Default::default() };
    let (version, text, layout) = match backend.workflow(&name).await {
        Ok(file) => (file.version, file.source, backend.workflow_layout(&name).await?),
        Err(missing) if missing.status == 404 && may_edit => (0, format!("name: {name}\nsteps:\n"), Default::default()),
        Err(other) => return Err(other),
    };
    let others = backend
        .workflows(Paging::first(thenward_model::core::list::MAX_LIMIT))
        .await?
        .items
        .into_iter()
        .map(|other| other.name);
    let catalog = Catalog {
        roles: backend
            .roles()
            .await?
            .into_iter()
            .map(|role| role.name)
            .filter(|role| role != thenward_model::fleet::role::BASE)
            .collect(),
        tasks: backend.tasks().await?,
        workflows: others.filter(|other| *other != name).collect(),
        providers: providers.into_iter().map(|provider| provider.name).collect(),
        destinations: destinations.into_iter().map(|destination| destination.name).collect(),
    };
    let checked = backend.check_workflow(&name, &text).await?;
    Ok(Opening { name, stored: Stored { version, snapshot: Snapshot { text, layout } }, checked, catalog, may_edit })
}

/// Saves a workflow from the plain form, for a browser that runs no script.
#[server(prefix = "/actions", endpoint = "save-workflow")]
async fn save_workflow(name: String, source: String, based_on: u32) -> Result<()> {
    backend().save_workflow(&name, &source, based_on).await.map(drop)
}

#[server(prefix = "/actions", endpoint = "delete-workflow")]
async fn delete_workflow(name: String, #[server(default)] force: bool) -> Result<()> {
    backend().delete_workflow(&name, force).await?;
    leptos_axum::redirect("/workflows");
    Ok(())
}

#[component]
pub fn WorkflowPage() -> impl IntoView {
    let name = path_part("name");
    // The workflow does not update live, because an event must never replace what someone is drawing.
    show(Resource::new(move || name.get(), read_workflow), |opening| untrack(|| content(opening)))
}

fn content(opening: Opening) -> AnyView {
    let name = opening.name.clone();
    let may_edit = opening.may_edit;
    let delete = ServerAction::<DeleteWorkflow>::new();
    let editor = Editor::new(opening);
    let run_path = format!("/workflows/{name}/run");
    let navigate = use_navigate();
    let go_run = Callback::new({
        let path = run_path.clone();
        move |()| navigate(&path, Default::default())
    });
    let save_then = move |then: Option<Callback<()>>| {
        move |event: web_sys::MouseEvent| {
            event.prevent_default();
            editor.change(Change::Save(then));
        }
    };
    let is_new = move || editor.stored.read().version == 0;
    let save_status = move || {
        if editor.is_saved() { format!("Version {}", editor.stored.read().version) } else { "Not saved".into() }
    };
    let history = format!("/workflows/{name}/history");
    let export = format!("/api/v1/workflows/{name}?format=yaml");
    let file_name = format!("{name}.yaml");
    let name_field = hidden("name", &name);
    // A user who may not start the workflow can still preview it on the run page.
    let only_running =
        (!may_edit).then(|| view! { <a class="button primary" href=run_path.clone()>{icon::PLAY.view()} "Run…"</a> });
    let editing = may_edit.then(|| {
        view! {
            <label class="button plain import">"Import" <input type="file" accept=".yaml,.yml,.json" on:change:target=move |event| import(editor, &event.target()) /></label>
            <span class:absent=is_new>
                <Confirm label="Delete" question="The workflow will be removed. Its versions and executions are kept.">
                    <ActionForm action=delete attr:class="stack">{name_field} {force_box("Force it, even if others use it")} <button class="danger">"Delete it"</button></ActionForm>
                </Confirm>
            </span>
            <button form="source" on:click=save_then(None)>"Save"</button>
            <a class="button primary" href=run_path on:click=save_then(Some(go_run))>
                {icon::PLAY.view()} {move || if editor.is_saved() { "Run…" } else { "Save and run…" }}
            </a>
        }
    });
    view! {
        <PageHead title=name within=("Workflows", "/workflows")>
            <span class="quiet" role="status" aria-label="Version">{save_status}</span>
            <div class="actions">
                <a class="button plain" class:absent=is_new href=history>"History"</a>
                <a class="button plain" class:absent=is_new href=export download=file_name>"Export"</a>
                {editing} {only_running}
            </div>
        </PageHead>
        {refusal(delete.value())}
        {editor.view()}
    }
    .into_any()
}

/// Loads the chosen file into the editor. A `FileReader` honours a byte-order mark, so UTF-16 is read too.
fn import(editor: Editor, input: &web_sys::HtmlInputElement) {
    let (Some(file), Ok(reader)) = (input.files().and_then(|files| files.get(0)), web_sys::FileReader::new()) else {
        return;
    };
    input.set_value("");
    if file.size() > MAX_IMPORT_BYTES {
        return editor.show_message(Tone::Bad, "That file is too large to be a workflow");
    }
    let source = reader.clone();
    let loaded = Closure::once_into_js(move || {
        source.result().ok().and_then(|text| text.as_string()).into_iter().for_each(|text| editor.replace_text(text))
    });
    reader.set_onload(Some(loaded.unchecked_ref()));
    reader.read_as_text(&file).ok();
}
