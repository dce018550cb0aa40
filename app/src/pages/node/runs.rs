//! A node's runs, with each stretch of quiet ones folded into a line.

use chrono::{DateTime, Utc};
use thenward_model::fleet::run::{Run, RunState};

use crate::pages::prelude::*;

pub fn list(runs: List<Run>, last_good: Option<i64>, rebuilt_at: Option<DateTime<Utc>>) -> AnyView {
    if runs.total == 0 {
        return view! { <Card>{empty("No runs yet", "A run appears here when Puppet or Chef reports one, or when a workflow converges this node.", None)}</Card> }.into_any();
    }
    let newest = runs.items.first().map(|run| run.id);
    let is_unfolded = query::<String>("quiet").get_untracked().is_some();
    let is_quiet = |run: &Run| {
        run.report.state == RunState::Unchanged
            && run.execution.is_none()
            && Some(run.id) != newest
            && Some(run.id) != last_good
    };
    let to_compare = last_good.filter(|_| last_good != newest).or(runs.items.get(1).map(|run| run.id));
    let rows = |runs: &[Run]| {
        let stretches = runs.chunk_by(|one, next| !is_unfolded && is_quiet(one) && is_quiet(next));
        let line = |stretch: &[Run]| match stretch {
            [run] if Some(run.id) == newest => row(run, false, to_compare),
            [run] => row(run, Some(run.id) == last_good, None),
            _ => folded(stretch),
        };
        stretches.map(line).collect::<Vec<_>>()
    };
    let (present, former) = runs.items.split_at(runs.items.partition_point(|run| Some(run.at) >= rebuilt_at));
    let rebuild = rebuilt_at.filter(|_| !former.is_empty()).map(|at| {
        view! { <tr class="folded"><td colspan="6">{format!("Rebuilt at {}: what is below was another machine", exact(at))}</td></tr> }.into_any()
    });
    let rows = rows(present).into_iter().chain(rebuild).chain(rows(former)).collect();
    let pager = pager(&runs);
    view! { <Card>{table(&["Result", "What happened", "Code", "Execution", ">Took", ">When"], rows)} {pager}</Card> }
        .into_any()
}

fn row(Run { id, node, at, report, execution }: &Run, is_last_good: bool, to_compare: Option<i64>) -> AnyView {
    let compare = to_compare.map(
        |other| view! { " " <a class="button" href=format!("{}?beside={other}", run_path(node, *id))>"Compare"</a> },
    );
    let words = report
        .message
        .as_deref()
        .map(|message| shorten(message, 240))
        .or_else(|| report.describe_changes())
        .unwrap_or_else(|| "No details".into());
    let notes = [(report.noop, " (noop)"), (is_last_good, " (the last good run)")]
        .map(|(applies, note)| applies.then_some(note));
    view! {
        <tr>
            <td>{badge(report.state)}</td>
            <td class="wide prose"><a class="number" href=run_path(node, *id)>{words}</a> <span class="quiet">{notes}</span> {compare}</td>
            <td class="code">{or_dash(report.code_version.as_deref().map(short_version))}</td>
            <td>{or_dash(execution.map(execution_link))}</td>
            <td class="end">{length(report.finished_at - report.started_at)}</td>
            <td class="end">{ago(*at)}</td>
        </tr>
    }
    .into_any()
}

/// Renders one row that stands for consecutive runs that changed nothing.
fn folded(stretch: &[Run]) -> AnyView {
    let newest = stretch[0].at;
    let oldest = stretch[stretch.len() - 1].at;
    let cursor = query::<String>("cursor").get_untracked().unwrap_or_default();
    view! {
        <tr class="folded">
            <td>{mark(RunState::Unchanged)}</td>
            <td colspan="4"><a href=here_with(&[("quiet", "shown"), ("cursor", &cursor)]) data-noscroll>{count(stretch.len(), "quiet run")}</a> {format!(" over {}", length(newest - oldest))}</td>
            <td class="end">{ago(newest)}</td>
        </tr>
    }
    .into_any()
}
