//! `/nodes`: the nodes that match a filter, with chosen facts as columns.

mod columns;
pub(super) mod selection;
mod table;
mod views;

use thenward_model::core::list::DEFAULT_LIMIT;
use thenward_model::fleet::inventory::{ListedNode, View};

use crate::pages::prelude::*;

pub fn add_routes(routes: &mut Routes) {
    routes.page("/nodes", page);
    routes.action("add-column", columns::add);
    routes.action("save-view", views::save);
    routes.action("delete-view", views::delete);
    routes.action("act-on-nodes", selection::preview);
}

async fn page(visit: &Visit) -> Result<Page> {
    let view = view_in(&visit.query);
    let mut refused_column = None;
    if let Some(typed) = visit.query.get("add") {
        match columns::with_added(&view, typed) {
            Ok(view) => return Ok(Page::redirect(address("/nodes", &view))),
            Err(failure) => refused_column = Some(visit.show_failure(failure)),
        }
    }
    let saved_views = visit.services.nodes.views(&visit.actor).await?;
    let workflows = selection::saved_workflows(visit).await?;
    let nodes = visit.services.nodes.nodes(&visit.actor, &view, &visit.query.paging(DEFAULT_LIMIT)).await;
    let is_valid = nodes.is_ok();
    let content = html! {
        (selector_box(visit).await)
        div.toolbar {
            (views::chips(&saved_views, &view))
            (columns::form(&view))
            @if is_valid {
                @if visit.may(Permission::Operate) { (views::forms(&saved_views, &view)) }
                a.button href=(address("/api/v1/nodes.csv", &view)) rel="external" { "CSV" }
            } @else if view.columns.is_some() || view.sort.is_some() {
                a.button href=(nodes_path(visit.query.exact("q"))) { "Reset the columns" }
            }
        }
        @if let Some(refusal) = refused_column { (refusal) }
        (visit.show(nodes, |nodes| list(visit, &view, &nodes, &workflows)))
    };
    Ok(Page::new("Nodes", content))
}

fn list(visit: &Visit, view: &View, nodes: &List<ListedNode>, workflows: &[String]) -> Markup {
    const ADVICE: &str = "Type part of a name, or a selector over name, role, trait, environment, state, presence, \
        class, resource, packages.NAME and facts.PATH.";
    html! {
        section.card.selection {
            header {
                h2 { (count(nodes.total, "node")) }
                @if nodes.total > 0 && visit.may(Permission::Run) { (selection::form(visit, view, nodes, workflows)) }
            }
            @if nodes.total > 0 {
                (table::render(visit, view, nodes))
            } @else if view.q.is_some() {
                (empty("No node matches", ADVICE))
            } @else {
                (no_nodes_yet(visit))
            }
        }
    }
}

/// Reads the filter, the columns and the order from an address or a form.
fn view_in(fields: &Fields) -> View {
    View { q: fields.owned("q"), columns: fields.owned("columns"), sort: fields.owned("sort") }
}

/// Returns the parameters that [`view_in`] reads.
fn parameters(view: &View) -> [(&'static str, &str); 3] {
    [("q", &view.q), ("columns", &view.columns), ("sort", &view.sort)]
        .map(|(name, value)| (name, value.as_deref().unwrap_or_default()))
}

fn address(path: &str, view: &View) -> String {
    link(path, &parameters(view))
}

/// Makes the view a form's subject.
fn about_view(form: Form, view: &View) -> Form {
    parameters(view).into_iter().fold(form, |form, (name, value)| form.about(name, value))
}
