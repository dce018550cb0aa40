//! `/workflows/{name}`: the graph beside its YAML.

use std::time::Duration;

use thenward_model::workflow::Checked;

use super::prelude::*;
use crate::failure::Result;
use crate::graph;

#[derive(Clone, Serialize, Deserialize)]
pub struct WorkflowView {
    viewer: Viewer,
    name: String,
    /// 0 until the first save.
    version: u32,
    source: String,
    checked: Checked,
    /// Makes a second click on Start harmless.
    key: String,
}

#[server(prefix = "/actions", endpoint = "workflow")]
async fn read_workflow(name: String) -> Result<WorkflowView> {
    let backend = backend();
    let viewer = backend.viewer().await?;
    let (version, source) = match backend.workflow(&name).await {
        Ok(file) => (file.version, file.source),
        Err(missing) if missing.status == 404 && viewer.may(Permission::Operate) => {
            (0, format!("name: {name}\nsteps:\n  first:\n    nodes: role = \"web\"\n    do: converge\n"))
        }
        Err(other) => return Err(other),
    };
    let key = format!("page-{}", chrono::Utc::now().timestamp_micros());
    Ok(WorkflowView { checked: backend.check_workflow(&name, &source).await?, viewer, name, version, source, key })
}

#[server(prefix = "/actions", endpoint = "check-workflow")]
async fn check_workflow(name: String, source: String) -> Result<Checked> {
    backend().check_workflow(&name, &source).await
}

#[server(prefix = "/actions", endpoint = "save-workflow")]
async fn save_workflow(name: String, source: String, based_on: u32) -> Result<u32> {
    Ok(backend().save_workflow(&name, &source, based_on).await?.version)
}

#[server(prefix = "/actions", endpoint = "start-workflow")]
async fn start_workflow(name: String, key: String) -> Result<()> {
    leptos_axum::redirect(&format!("/executions/{}", backend().start_execution(&name, key).await?.id));
    Ok(())
}

#[server(prefix = "/actions", endpoint = "delete-workflow")]
async fn delete_workflow(name: String) -> Result<()> {
    backend().delete_workflow(&name).await?;
    leptos_axum::redirect("/workflows");
    Ok(())
}

#[component]
pub fn WorkflowPage() -> impl IntoView {
    let (name, save) = (path_part("name"), ServerAction::<SaveWorkflow>::new());
    let saved = Memo::new(move |last| save.value().get().and_then(Result::ok).or(last.copied().flatten()));
    // Not live: an event must never replace what someone is typing.
    show(Resource::new(move || (name.get(), saved.get()), |(name, _)| read_workflow(name)), move |file| {
        editor(file, save)
    })
}

fn editor(
    WorkflowView { viewer, name, version, source, checked, key }: WorkflowView,
    save: ServerAction<SaveWorkflow>,
) -> AnyView {
    let (start, delete) = (ServerAction::<StartWorkflow>::new(), ServerAction::<DeleteWorkflow>::new());
    let (name, stored) = (StoredValue::new(name), StoredValue::new(source.clone()));
    let (text, checked) = (RwSignal::new(source.clone()), RwSignal::new(checked));
    let is_saved = move || version > 0 && *text.read() == *stored.read_value();
    let mut recheck = debounce(Duration::from_millis(200), move |source: String| {
        leptos::task::spawn_local(async move {
            let answer = check_workflow(name.try_get_value().unwrap_or_default(), source.clone()).await;
            if let (Ok(answer), true) = (answer, text.try_get_untracked() == Some(source)) {
                checked.set(answer);
            }
        });
    });
    let controls = viewer.may(Permission::Operate).then(|| {
        view! {
            <div class="actions">
                <Confirm label="Delete" question="The workflow will be removed. Its executions are kept.">
                    <ActionForm action=delete>{hidden("name", name.get_value())} <button class="danger">"Delete it"</button></ActionForm>
                </Confirm>
                <button form="source">"Save"</button>
                <ActionForm action=start>
                    {hidden("name", name.get_value())} {hidden("key", key)}
                    <button class="primary" disabled=move || !is_saved()>{icon::PLAY.view()} "Start"</button>
                </ActionForm>
            </div>
        }
    });
    let picture = move || {
        let Checked { workflow, problems } = &*checked.read();
        graph::picture(&workflow.steps, |position| {
            let step = &workflow.steps[position];
            let is_faulty = problems.iter().any(|problem| problem.step.as_ref() == Some(&step.name));
            view! { <div class="step" class:bad=is_faulty><b>{step.name.clone()}</b> {graph::summary(step)}</div> }
                .into_any()
        })
    };
    let problems = move || {
        checked
            .read()
            .problems
            .iter()
            .map(|problem| view! { <li class="notice bad">{problem_line(problem)}</li> })
            .collect_view()
    };
    view! {
        <PageHead title=name.get_value() within=("Workflows", "/workflows")>
            <span class="quiet">{move || if is_saved() { format!("Version {version}") } else { "Not saved".into() }}</span>
            {controls}
        </PageHead>
        {refusal(save.value())} {refusal(start.value())} {refusal(delete.value())}
        <div class="columns">
            <Card>{picture}</Card>
            <ActionForm action=save attr:id="source">
                {hidden("name", name.get_value())} {hidden("based_on", version)}
                <textarea name="source" aria-label="YAML" class="yaml" spellcheck="false" wrap="off" rows="24" on:input:target=move |event| {
                    text.set(event.target().value());
                    recheck(event.target().value());
                }>{source}</textarea>
                <ul class="problems" aria-live="polite">{problems}</ul>
            </ActionForm>
        </div>
    }
    .into_any()
}
