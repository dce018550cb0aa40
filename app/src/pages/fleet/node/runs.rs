//! A node's runs, with each stretch of quiet ones folded into a line.

use std::collections::BTreeSet;

use thenward_model::fleet::node::NodeSummary;
use thenward_model::fleet::run::{Run, RunState};

use crate::pages::fleet::run::{LAST_GOOD, comparison_path};
use crate::pages::fleet::{code_version, execution_of_run};
use crate::pages::prelude::*;

const PAGE_SIZE: u32 = 50;
const FORM_ID: &str = "runs-to-compare";
const COLUMNS: usize = 7;

/// What the rows of one page of runs need to know.
struct Rows<'a> {
    visit: &'a Visit,
    /// The id of the first run on the page.
    first: Option<i64>,
    last_good: Option<i64>,
}

pub async fn tab(visit: &Visit, summary: &NodeSummary) -> Result<Markup> {
    let name = &summary.detail.node.name;
    let runs = visit.services.nodes.runs(&visit.actor, name, &visit.query.paging(PAGE_SIZE)).await?;
    if runs.total == 0 {
        let advice = "A run appears here when Puppet or Chef reports one, or when a workflow runs either on this node.";
        return Ok(card(empty("No runs yet", advice)));
    }
    let first = runs.items.first().map(|run| run.id);
    let layout = Rows { visit, first, last_good: summary.last_good_run.as_ref().map(|run| run.id) };
    let rebuilt_at = summary.detail.rebuilt_at;
    let (present, former) = runs.items.split_at(runs.items.partition_point(|run| Some(run.at) >= rebuilt_at));
    let mut rows = layout.of(present);
    if let Some(at) = rebuilt_at.filter(|_| !former.is_empty()) {
        let words = format!("Rebuilt at {}: the runs below are from the previous machine", visit.exact(at));
        rows.push(Row::new("rebuilt", html! { td colspan=(COLUMNS) { (words) } }).class("folded"));
    }
    rows.extend(layout.of(former));
    let head = html! {
        td.tick {}
        @for heading in ["Result", "What happened", "Code", "Execution"] { th { (heading) } }
        @for heading in ["Took", "When"] { th.end { (heading) } }
    };
    let form = Form::action("compare-runs").about("name", name).id(FORM_ID).class("actions");
    Ok(html! {
        section.card.selection {
            header {
                h2 { (count(runs.total, "run")) }
                @if runs.total > 1 { (form.around(html! { (tick_count()) button { "Compare the ticked runs" } })) }
            }
            (Table::with_head(head, rows).footer(pager(visit, &runs)))
        }
    })
}

/// Leads to the page that shows the two ticked runs side by side.
pub async fn compare(_: &Visit, form: Fields) -> Result<Answer> {
    let ticked: BTreeSet<i64> = form.all("ticked").filter_map(|id| id.parse().ok()).collect();
    match Vec::from_iter(ticked)[..] {
        [one, other] => Ok(Answer::go(comparison_path(form.exact("name"), other, &one.to_string()))),
        _ => Err(Failure::invalid("Tick exactly two runs")),
    }
}

impl Rows<'_> {
    fn of(&self, runs: &[Run]) -> Vec<Row> {
        let is_unfolded = self.visit.query.get("quiet").is_some();
        let stretches = runs.chunk_by(|one, next| !is_unfolded && self.is_quiet(one) && self.is_quiet(next));
        let row = |stretch: &[Run]| match stretch {
            [run] => self.single(run),
            _ => self.folded(stretch),
        };
        stretches.map(row).collect()
    }

    fn is_quiet(&self, run: &Run) -> bool {
        let stands_out = [self.first, self.last_good].contains(&Some(run.id));
        run.report.state == RunState::Unchanged && run.execution.is_none() && !stands_out
    }

    fn single(&self, run: &Run) -> Row {
        let report = &run.report;
        let message = report.message.as_deref().map(|message| shorten(message, 240));
        let words = message.or_else(|| report.describe_changes()).unwrap_or_else(|| "No details".into());
        let cells = html! {
            td.tick { (tick(FORM_ID, &run.id.to_string(), &format!("The run at {}", self.visit.exact(run.at)))) }
            td { (badge(report.state)) }
            td.wide.prose {
                a.number href=(run_path(&run.node, run.id)) { (words) }
                @if report.noop { span.quiet { " (noop)" } }
                @if self.last_good == Some(run.id) { span.quiet { " (the last good run)" } }
                @if self.last_good.is_some() && report.state != RunState::Unchanged {
                    " "
                    a.button href=(comparison_path(&run.node, run.id, LAST_GOOD))
                        title="Compare with the last good run before this one" { "Compare" }
                }
            }
            td { (or_dash(report.code_version.as_deref().map(code_version))) }
            td { (or_dash(run.execution.map(|id| execution_of_run(self.visit, id)))) }
            td.end { (length(report.finished_at - report.started_at)) }
            td.end { (self.visit.ago(run.at)) }
        };
        Row::new(run.id, cells)
    }

    /// Makes one row that stands for consecutive runs that changed nothing.
    fn folded(&self, stretch: &[Run]) -> Row {
        let newest = &stretch[0];
        let oldest = &stretch[stretch.len() - 1];
        let cells = html! {
            td {}
            td { (mark(RunState::Unchanged)) }
            td colspan=(COLUMNS - 3) {
                a href=(self.visit.same_page_with(&[("quiet", "shown")])) data-noscroll {
                    (count(stretch.len(), "unchanged run"))
                }
                " over " (length(newest.at - oldest.at))
            }
            td.end { (self.visit.ago(newest.at)) }
        };
        Row::new(format!("quiet {}", oldest.id), cells).class("folded")
    }
}
