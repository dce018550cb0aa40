//! `/workflows/{name}`: the editor, and the plain form that stands in for it until it has loaded.

use thenward_model::core::list::MAX_LIMIT;
use thenward_model::executions::workflow::WorkflowFile;
use thenward_model::fleet::role::BASE;
use thenward_services::{DraftOutcome, Error, NamedWorkflow};
use thenward_ui::editor::{Catalog, Opening, Snapshot, Stored};

use super::{executions_path, history_path, manage, new_workflow_path};
use crate::fields::VERSION_FIELD;
use crate::pages::prelude::*;

/// The number of lines that the plain form shows.
const YAML_ROWS: usize = 18;

pub async fn page(visit: &Visit) -> Result<Page> {
    let workflows = &visit.services.workflows;
    let name = visit.parts.exact("name");
    let named = workflows.workflow_named(&visit.actor, name).await?;
    let may_write = workflows.may_write_workflow(&visit.actor, name).await?;
    let page = match named {
        NamedWorkflow::Saved(file) => saved_page(visit, file, may_write).await?,
        NamedWorkflow::BuiltIn(file) => built_in_page(visit, file).await?,
        NamedWorkflow::Generated => generated_page(name),
        NamedWorkflow::Deleted if !(may_write && visit.query.flag("new")) => deleted_page(name, may_write),
        NamedWorkflow::Deleted | NamedWorkflow::Unused if may_write => new_page(visit, name).await?,
        NamedWorkflow::Deleted | NamedWorkflow::Unused => return Err(Error::no_such("workflow", name).into()),
    };
    Ok(page.within("Workflows", "/workflows"))
}

async fn saved_page(visit: &Visit, file: WorkflowFile, may_write: bool) -> Result<Page> {
    let name = &file.name;
    let controls = html! {
        a.button.plain href=(history_path(name)) { "History" }
        a.button.plain href=(executions_path(name)) { "Executions" }
        a.button.plain href={ "/api/v1" (workflow_path(name)) "?format=yaml" } download={ (name) ".yaml" } { "Export" }
        @if may_write && visit.actor.limit().is_none() { (manage::rename_form(&file)) }
        @if visit.may(Permission::Write) { (manage::duplicate_form(&file)) }
        @if may_write { (manage::delete_form(&file)) }
    };
    let opening = opening(visit, name, stored(visit, &file).await?, may_write).await?;
    editor_page(visit, &opening, &format!("Version {}", file.version), controls, html! {})
}

async fn new_page(visit: &Visit, name: &str) -> Result<Page> {
    let snapshot = Snapshot { text: format!("name: {name}\nsteps:\n"), ..Snapshot::default() };
    let opening = opening(visit, name, Stored { version: 0, snapshot }, true).await?;
    editor_page(visit, &opening, "Not saved", html! {}, html! {})
}

async fn built_in_page(visit: &Visit, file: WorkflowFile) -> Result<Page> {
    let may_copy = visit.may(Permission::Write);
    let controls = html! {
        a.button.plain href=(executions_path(&file.name)) { "Executions" }
        @if may_copy { (manage::duplicate_form(&file)) }
    };
    let note = html! {
        p.quiet {
            "This workflow is built in, and cannot be changed here."
            @if may_copy { " Duplicate it to make one of your own." }
        }
    };
    let snapshot = Snapshot { text: file.source, ..Snapshot::default() };
    let opening = opening(visit, &file.name, Stored { version: 0, snapshot }, false).await?;
    editor_page(visit, &opening, "Built in", controls, note)
}

fn generated_page(name: &str) -> Page {
    let content = html! {
        div.empty {
            b { "This workflow has no file" }
            p { "Thenward generates it each time that a subscription, a scaling group or a health check acts." }
            a.button href=(executions_path(name)) { "Executions" }
        }
    };
    Page::new(name, card(content))
}

fn deleted_page(name: &str, may_write: bool) -> Page {
    let content = html! {
        div.empty {
            b { "This workflow has been deleted" }
            p { "Its versions and executions are kept, and any version can be restored from its history." }
            div.actions {
                a.button.primary href=(history_path(name)) { "History" }
                a.button href=(executions_path(name)) { "Executions" }
                @if may_write { a.button href=(new_workflow_path(name)) { "New workflow of this name" } }
            }
        }
    };
    Page::new(name, card(content))
}

/// Renders the page around the editor, which takes over the elements whose ids start with `editor`.
fn editor_page(visit: &Visit, opening: &Opening, status: &str, controls: Markup, note: Markup) -> Result<Page> {
    let Opening { name, stored, checked, may_edit, .. } = opening;
    let steps = &checked.workflow.steps;
    let heading = html! {
        span #editor-status .quiet role="status" aria-label="Version" { (status) }
        div.actions data-key="workflow-actions" {
            (controls)
            span #editor-buttons .actions {
                @if *may_edit { button form="source" { "Save" } }
                // A user who may not start the workflow can still preview it on the run page.
                @if stored.version > 0 || !may_edit {
                    a.button.primary href=(preview_path(name, "")) { (icon(icon::PLAY)) "Run…" }
                }
            }
        }
    };
    let step_box = |position: usize| {
        html! { div.step { b { span { (steps[position].name) } } (graph::summary(&steps[position])) } }
    };
    let content = html! {
        (note)
        @if !visit.site.assets.has_bundle {
            (warning("This server was built without the graph editor, so a workflow is edited as YAML only."))
        }
        div #editor data-opening=(serde_json::to_string(opening).map_err(Error::internal)?) {
            @if !steps.is_empty() { (card(graph::picture("Graph", steps, &stored.snapshot.layout, step_box))) }
            (card(plain_source(opening)))
        }
    };
    Ok(Page::new(name, content).beside_heading(heading).with_editor())
}

fn plain_source(Opening { name, stored, checked, may_edit, .. }: &Opening) -> Markup {
    let text = &stored.snapshot.text;
    if !may_edit {
        return html! { pre.command tabindex="0" { (text) } };
    }
    let is_saved = stored.version > 0;
    let form = Form::edit("save-workflow", is_saved.then(|| stored.version.to_string()));
    form.about("name", name).id("source").class("stack").around(html! {
        (Input::area("YAML", "source", YAML_ROWS).value(text))
        @for problem in checked.problems.iter().filter(|_| is_saved) {
            p.notice.bad { "Line " (problem.line) ": " (problem) }
        }
        @for doubt in &checked.warnings { (warning(html! { "Line " (doubt.line) ": " (doubt) })) }
    })
}

pub async fn stored(visit: &Visit, file: &WorkflowFile) -> Result<Stored> {
    let layout = visit.services.workflows.workflow_layout(&visit.actor, &file.name).await?;
    Ok(Stored { version: file.version, snapshot: Snapshot { text: file.source.clone(), layout } })
}

async fn opening(visit: &Visit, name: &str, stored: Stored, may_edit: bool) -> Result<Opening> {
    Ok(Opening {
        name: name.to_owned(),
        user: visit.actor.require(Permission::ReadWithinLimit)?.to_owned(),
        checked: visit.services.workflows.check_workflow(&visit.actor, Some(name), &stored.snapshot.text).await?,
        catalog: catalog(visit, name).await?,
        stored,
        may_edit,
    })
}

async fn catalog(visit: &Visit, name: &str) -> Result<Catalog> {
    let Visit { services, actor, .. } = visit;
    let roles = services.roles.roles(actor).await?;
    let workflows = services.workflows.workflows(actor, &Paging::first(MAX_LIMIT)).await?.items;
    let mut catalog = Catalog {
        roles: roles.into_iter().map(|role| role.name).filter(|role| role != BASE).collect(),
        tasks: services.nodes.tasks(actor).await?,
        workflows: workflows.into_iter().map(|other| other.name).filter(|other| other != name).collect(),
        events: thenward_model::core::event::patterns(),
        ..Catalog::default()
    };
    if visit.may(Permission::Read) {
        let destinations = services.destinations.destinations(actor).await?;
        catalog.destinations = destinations.into_iter().map(|destination| destination.name).collect();
        catalog.providers = services.machines.providers(actor)?.into_iter().map(|provider| provider.name).collect();
    }
    Ok(catalog)
}

/// Saves a workflow from the plain form.
pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let based_on = form.parse(VERSION_FIELD)?.unwrap_or(0);
    let why =
        match visit.services.workflows.save_draft(&visit.actor, name, form.exact("source"), based_on, None).await? {
            DraftOutcome::Saved { file, merged_with } => {
                let merged = merged_with.map(|who| format!(", together with the changes that {who} saved meanwhile"));
                return Ok(Answer::done(format!("Saved as version {}{}", file.version, merged.unwrap_or_default())));
            }
            DraftOutcome::Overlaps(theirs) => {
                format!("{} has saved version {} of {name}, so yours was not saved", theirs.saved_by, theirs.version)
            }
            DraftOutcome::Gone => format!("{name} has been deleted or renamed, so yours was not saved"),
        };
    Err(Error::Outdated(why).into())
}
