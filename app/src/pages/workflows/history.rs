//! `/workflows/{name}/history`: a workflow's versions, what each changed, and a button that restores one.

use thenward_model::executions::workflow::Version;
use thenward_services::NamedWorkflow;

use super::{executions_path, shown_version};
use crate::pages::prelude::*;

const PAGE_SIZE: u32 = 30;

pub async fn page(visit: &Visit) -> Result<Page> {
    let Visit { services, actor, .. } = visit;
    let workflows = &services.workflows;
    let name = visit.parts.exact("name");
    let versions = workflows.workflow_versions(actor, name, &visit.query.paging(PAGE_SIZE)).await?;
    let shown = visit.query.parse("version")?.or(versions.items.first().map(|newest| newest.version)).unwrap_or(1);
    let source = workflows.workflow_version(actor, name, shown).await?.source;
    let changes = workflows.workflow_diff(actor, name, shown.saturating_sub(1), &source).await?;
    let latest = match workflows.workflow_named(actor, name).await? {
        NamedWorkflow::Saved(file) => Some(file.version),
        _ => None,
    };
    let may_restore = latest != Some(shown) && workflows.may_write_workflow(actor, name).await?;

    let table = Table::paged(visit, &["Version", "Saved by", ">When"], &versions, |version| row(visit, version, shown));
    let restore = html! { @if may_restore { (restore_form(name, shown, latest)) } };
    let content = html! {
        @if latest.is_none() { (warning("This workflow has been deleted. Restoring a version brings it back.")) }
        div.columns.narrow-first {
            (card(table))
            (card_with(&format!("What version {shown} changed"), restore, html! {
                @if changes.is_empty() {
                    (empty("No changes", "The same text was saved again."))
                } @else {
                    (diff(&changes))
                }
            }))
        }
    };
    let links = html! {
        div.actions {
            a.button href=(executions_path(name)) { "Executions" }
            @if latest.is_some() { a.button href=(workflow_path(name)) { "Open the editor" } }
        }
    };
    Ok(Page::new(format!("History of {name}"), content).within("Workflows", "/workflows").beside_heading(links))
}

fn row(visit: &Visit, Version { version, saved_by, saved_at }: &Version, shown: u32) -> Row {
    let path = visit.same_page_with(&[("version", &version.to_string())]);
    let cells = html! {
        td { a.name href=(path) data-noscroll { "Version " (version) } }
        td.wide { (saved_by) }
        td.end { (visit.ago(*saved_at)) }
    };
    Row::new(version, cells).current(*version == shown)
}

fn restore_form(name: &str, version: u32, latest: Option<u32>) -> Markup {
    Form::action("restore-workflow").about("name", name).about("version", version).around(html! {
        (hidden("based_on", latest.unwrap_or(0)))
        button { "Restore this version" }
    })
}

pub async fn restore(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let version = form.require("version")?;
    let file = visit.services.workflows.restore_workflow(&visit.actor, name, version, shown_version(&form)?).await?;
    let message = format!("Version {version} of {name} is restored, as version {}", file.version);
    Ok(Answer::done(message).then_go(workflow_path(name)))
}
