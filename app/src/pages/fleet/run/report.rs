//! What one run changed, logged and spent its time on.

use std::cmp::Reverse;

use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::facts::shown;
use thenward_model::fleet::report::{LogLine, Metric, ResourceEvent, RunDetail};

use crate::pages::fleet::{code_version, execution_of_run};
use crate::pages::prelude::*;

/// The most events, and the most log lines, that a page shows.
const MAX_ROWS: usize = 1000;
const MAX_CHARS: usize = 4000;
const TIMINGS_SHOWN: usize = 12;
/// A node's own clock is mentioned if it is further than this from the time that the run is placed at.
const MAX_UNMENTIONED_SKEW_MINUTES: i64 = 5;

pub fn render(visit: &Visit, detail: &RunDetail) -> Markup {
    let whole = format!("/api/v1{}", run_path(&detail.run.node, detail.run.id));
    html! {
        (summary(visit, detail))
        @if let Some(message) = &detail.run.report.message { div.notice.bad { div { (message) } } }
        @if detail.is_redacted { p.quiet { "Values, diffs and the logs below warnings are shown only to operators." } }
        @if let Some(content) = &detail.content {
            @if !content.events.is_empty() { (changes(&content.events, &whole)) }
            div.columns { div { (log(&content.logs, &whole)) } div { (timings(&content.metrics)) } }
        } @else {
            (card(empty(
                "Only a summary arrived",
                "The agent started this run, but no full report arrived. The execution has the run’s output.",
            )))
        }
    }
}

fn summary(visit: &Visit, detail: &RunDetail) -> Markup {
    let run = &detail.run;
    let report = &run.report;
    let resources = report
        .describe_changes()
        .zip(report.resources)
        .map(|(changes, counts)| format!("{changes}, {} failed, {} skipped", counts.failed, counts.skipped));
    let is_clock_wrong = (report.started_at - run.at).num_minutes().abs() > MAX_UNMENTIONED_SKEW_MINUTES;
    card(html! {
        dl.facts {
            (labelled("Result", html! { (badge(report.state)) @if report.noop { " noop" } }))
            (labelled("Node", node_link(&run.node)))
            (labelled("Started", html! {
                (visit.exact(run.at))
                @if is_clock_wrong { span.quiet { " (the node’s clock said " (visit.exact(report.started_at)) ")" } }
            }))
            (labelled("Took", length(report.finished_at - report.started_at)))
            (labelled("Resources", or_dash(resources)))
            (labelled("Environment", or_dash(report.environment.as_deref())))
            (labelled("Code", or_dash(report.code_version.as_deref().map(code_version))))
            @if let Some(compiler) = &detail.compiler { (labelled("Compiler", compiler)) }
            @if let Some(id) = run.execution { (labelled("Execution", execution_of_run(visit, id))) }
        }
    })
}

/// Lists the resource events, with the failures first.
fn changes(events: &[ResourceEvent], whole: &str) -> Markup {
    let mut sorted: Vec<_> = events.iter().collect();
    sorted.sort_by_key(|event| event.status);
    let rows = sorted.into_iter().take(MAX_ROWS).enumerate().map(|(position, event)| change_row(position, event));
    let table = Table::new(&["Result", "Resource", "What happened"], rows).class("run-changes");
    titled_card("Changes", table.footer(cut_footer(events.len(), "events", whole)))
}

fn change_row(position: usize, event: &ResourceEvent) -> Row {
    let has_values = event.diff.is_none() && !event.old_value.is_null() && !event.new_value.is_null();
    let cells = html! {
        td { (badge(event.status)) @if event.corrective { small.cause { "drift" } } }
        td.resource {
            (resource_link(&reference(&event.resource_type, &shorten(&event.resource_title, MAX_CHARS))))
            @if let Some(property) = &event.property { small.cause { (shorten(property, 200)) } }
        }
        td.wide {
            @if let Some(message) = &event.message {
                (shorten(message, MAX_CHARS))
            } @else if has_values {
                (shown(&event.old_value)) " → " (shown(&event.new_value))
            }
            @if let Some(text) = &event.diff { (diff(&shorten(text, MAX_CHARS))) }
        }
    };
    Row::new(position, cells)
}

/// Lists the log in order. Of a long log, errors are kept first, and then warnings.
fn log(lines: &[LogLine], whole: &str) -> Markup {
    let mut kept: Vec<_> = lines.iter().enumerate().collect();
    kept.sort_by_key(|(_, line)| Reverse((line.is_error(), line.level == "warning")));
    kept.truncate(MAX_ROWS);
    kept.sort_by_key(|(position, _)| *position);
    let table = Table::new(&["Level", "Message"], kept.into_iter().map(|(position, line)| log_row(position, line)));
    let footer = cut_footer(lines.len(), "log lines", whole);
    titled_card("Log", table.footer(footer).or_empty(empty("Nothing was logged", "")))
}

fn log_row(position: usize, line: &LogLine) -> Row {
    let class = match line.level.as_str() {
        _ if line.is_error() => "badge bad",
        "warning" => "badge warning",
        _ => "quiet",
    };
    let cells = html! {
        td { span class=(class) { (shorten(&line.level, 20)) } }
        td.code.wide.lines {
            @if !["Puppet", "Chef"].contains(&line.source.as_str()) { span.cause { (shorten(&line.source, 300)) } }
            (shorten(&line.message, MAX_CHARS))
        }
    };
    Row::new(position, cells)
}

/// Says that a list was cut, if it was, and links to the whole run.
fn cut_footer(total: usize, what: &str, whole: &str) -> Markup {
    html! {
        @if total > MAX_ROWS {
            footer.pager {
                span { "The " (MAX_ROWS) " most serious of " (total) " " (what) " are shown." }
                a.button href=(whole) rel="external" { "All, as JSON" }
            }
        }
    }
}

/// Lists the parts of the run that took longest.
fn timings(metrics: &[Metric]) -> Markup {
    let seconds = |metric: &Metric| metric.value.as_f64().unwrap_or_default();
    let mut times: Vec<_> =
        metrics.iter().filter(|metric| metric.category == "time" && metric.name != "total").collect();
    times.sort_by(|one, other| seconds(other).total_cmp(&seconds(one)));
    let Some(most) = times.first().map(|metric| seconds(metric)) else { return html! {} };
    let rows = times.iter().take(TIMINGS_SHOWN).map(|metric| {
        let cells = html! {
            td { (shorten(&metric.name, 60).replace('_', " ")) }
            td.wide { (meter(seconds(metric), most)) }
            td.end { (format!("{:.2}s", seconds(metric))) }
        };
        Row::new(&metric.name, cells)
    });
    let title = if times.len() > TIMINGS_SHOWN { "The longest timings" } else { "Timings" };
    titled_card(title, Table::new(&["Part", "Share", ">Took"], rows))
}
