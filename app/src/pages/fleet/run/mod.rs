//! `/nodes/{name}/runs/{id}`: one run, or two runs of a node side by side.

mod report;

use thenward_model::fleet::report::RunDetail;
use thenward_model::fleet::run::Run;

use crate::pages::code::catalog_of_run;
use crate::pages::prelude::*;

/// The value of `beside` that asks for the last good run before this one.
pub const LAST_GOOD: &str = "good";
/// The number of a node's newest runs that are offered for comparison. Its list of runs offers them all.
const RUNS_OFFERED: u32 = 100;

/// Returns the address that shows the run `id` beside another, which is given by its id or as [`LAST_GOOD`].
pub fn comparison_path(node: &str, id: i64, beside: &str) -> String {
    link(&run_path(node, id), &[("beside", beside)])
}

pub async fn page(visit: &Visit) -> Result<Page> {
    let nodes = &visit.services.nodes;
    let name = visit.parts.exact("name");
    let this = read_run(visit, name, visit.parts.exact("id")).await?;
    let good_before = nodes.good_run_before(&visit.actor, name, this.run.id).await?;
    let other = match (visit.query.get("beside"), good_before) {
        (None, _) | (Some(LAST_GOOD), None) => None,
        (Some(LAST_GOOD), Some(id)) => Some(nodes.run(&visit.actor, name, id).await?),
        (Some(id), _) => Some(read_run(visit, name, id).await?),
    };
    let mut offered = nodes.runs(&visit.actor, name, &Paging::first(RUNS_OFFERED)).await?;
    offered.items.retain(|run| run.id != this.run.id);
    let content = html! {
        @if offered.total > 1 {
            (chooser(visit, &this.run, other.as_ref().map(|other| &other.run), good_before, &offered))
        }
        @if let Some(other) = &other {
            @let (earlier, later) = if other.run.at <= this.run.at { (other, &this) } else { (&this, other) };
            div.columns.even.beside { div { (report::render(visit, earlier)) } div { (report::render(visit, later)) } }
        } @else {
            @if visit.query.get("beside").is_some() {
                (warning("No good run before this one is stored, so there is none to compare it with."))
            }
            (catalog_of_run(visit, &this.run).await?)
            (report::render(visit, &this))
        }
    };
    let node = &this.run.node;
    let title = format!("{} on {node}", if other.is_some() { "Two runs" } else { "A run" });
    Ok(Page::new(title, content).within("Nodes", "/nodes").still())
}

async fn read_run(visit: &Visit, node: &str, id: &str) -> Result<RunDetail> {
    let id = id.parse().map_err(|_| Failure::not_found("There is no such run"))?;
    Ok(visit.services.nodes.run(&visit.actor, node, id).await?)
}

/// Renders the form that puts another run beside this one.
fn chooser(visit: &Visit, this: &Run, other: Option<&Run>, good_before: Option<i64>, offered: &List<Run>) -> Markup {
    let chosen = other.map(|run| run.id);
    let is_good_chosen = good_before.is_some() && chosen == good_before;
    let unlisted = other.filter(|other| offered.items.iter().all(|run| run.id != other.id));
    let fields = html! {
        select name="beside" aria-label="The run to compare with" {
            @if good_before.is_some() {
                option value=(LAST_GOOD) selected[is_good_chosen] { "The last good run before this one" }
            }
            @for run in offered.items.iter().chain(unlisted) {
                option value=(run.id) selected[chosen == Some(run.id) && !is_good_chosen] {
                    (visit.exact(run.at)) ": " (run.report.state.label()) @if run.report.noop { " (noop)" }
                }
            }
        }
        button { "Compare" }
    };
    html! {
        div.toolbar.comparing {
            (filter_form(visit, &["beside"], fields))
            @if other.is_some() { a href=(run_path(&this.node, this.id)) { "Only this run" } }
            @if offered.next.is_some() { a href=(node_path(&this.node)) { "Choose from all " (offered.total) " runs" } }
        }
    }
}
