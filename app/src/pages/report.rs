//! `/nodes/{name}/runs/{id}`: what one run changed, logged and spent its time on.

use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::report::{LogLine, Metric, ResourceEvent, RunContent, RunDetail};

use super::prelude::*;
use crate::failure::Result;

const TIMINGS_SHOWN: usize = 12;

/// Returns a run, trimmed to keep the page small, and a note of what was left out.
#[server(prefix = "/actions", endpoint = "report")]
async fn read_report(node: String, id: String) -> Result<(RunDetail, Option<String>)> {
    const MAX_LINES: usize = 1000;
    const MAX_CHARS: usize = 4000;
    let mut run =
        backend().run(&node, id.parse().map_err(|_| crate::Failure::new(404, "There is no such run"))?).await?;
    let Some(RunContent { events, logs, .. }) = &mut run.content else { return Ok((run, None)) };
    let note = (events.len().max(logs.len()) > MAX_LINES).then(|| {
        format!(
            "This run has {} events and {} log lines. Only {MAX_LINES} of each are shown; the API has them all.",
            events.len(),
            logs.len()
        )
    });
    events.sort_by_key(|event| event.status);
    events.truncate(MAX_LINES);
    logs.truncate(MAX_LINES);
    for event in events {
        [&mut event.old_value, &mut event.new_value]
            .into_iter()
            .filter(|value| !value.is_null())
            .for_each(|value| *value = thenward_model::fleet::facts::shown(value).into());
        let texts = [&mut event.message, &mut event.diff].into_iter().flatten().chain([&mut event.resource_title]);
        texts.for_each(|text| *text = shorten(text, MAX_CHARS));
        event.containment_path = None;
    }
    for line in logs {
        line.message = shorten(&line.message, MAX_CHARS);
        line.source = shorten(&line.source, 300);
        line.tags = Vec::new();
    }
    Ok((run, note))
}

#[component]
pub fn ReportPage() -> impl IntoView {
    let node = path_part("name");
    let id = path_part("id");
    let data = Resource::new(move || (node.get(), id.get()), |(node, id)| read_report(node, id));
    let beside = query::<String>("beside");
    let runs = move || match beside.get() {
        Some(other) => {
            let other = Resource::new(move || (node.get(), other.clone()), |(node, id)| read_report(node, id));
            view! { <div class="columns even beside"><div>{show(other, content)}</div><div>{show(data, content)}</div></div> }.into_any()
        }
        None => show(data, content),
    };
    let title = Signal::derive(move || {
        format!("{} on {}", if beside.read().is_some() { "Two runs" } else { "A run" }, node.get())
    });
    view! { <PageHead title within=("Nodes", "/nodes") /> {runs} }
}

fn content((RunDetail { run, compiler, content, is_redacted }, note): (RunDetail, Option<String>)) -> AnyView {
    let report = run.report;
    let counts = (report.describe_changes().zip(report.resources))
        .map(|(changes, counts)| format!("{changes}, {} failed, {} skipped", counts.failed, counts.skipped));
    let clock = ((report.started_at - run.at).num_minutes().abs() > 5)
        .then(|| format!(" (its own clock said {})", exact(report.started_at)));
    let always = [
        ("Result", view! { {badge(report.state)} {report.noop.then_some(" noop")} }.into_any()),
        ("Node", node_link(&run.node)),
        ("Started", view! { {exact(run.at)} <span class="quiet">{clock}</span> }.into_any()),
        ("Took", length(report.finished_at - report.started_at).into_any()),
        ("Resources", or_dash(counts)),
        ("Environment", or_dash(report.environment)),
        (
            "Code",
            or_dash(
                report
                    .code_version
                    .map(|version| view! { <code title=version.clone()>{short_version(&version)}</code> }),
            ),
        ),
    ];
    let sometimes =
        [compiler.map(|name| ("Compiler", name.into_any())), run.execution.map(|id| ("Execution", execution_link(id)))];
    let summary = facts(always.into_iter().chain(sometimes.into_iter().flatten()).collect());
    let cause = report.message.map(|message| view! { <div class="notice bad"><div>{message}</div></div> });
    let hidden = is_redacted.then(
        || view! { <p class="quiet">"Values, diffs and the logs below warnings are shown only to operators."</p> },
    );
    let body = match content {
        Some(RunContent { events, logs, metrics }) => view! { {changes(events)} <div class="columns"><div>{log(logs)}</div><div>{timings(metrics)}</div></div> }.into_any(),
        None => view! { <Card>{empty("Only a summary arrived", "The agent ran this, and nothing else reported it. Its output is with its execution.", None)}</Card> }.into_any(),
    };
    view! { <Card>{summary}</Card> {cause} {note.map(warning)} {hidden} {body} }.into_any()
}

fn changes(events: Vec<ResourceEvent>) -> AnyView {
    let row = |event: ResourceEvent| {
        let values = event
            .old_value
            .as_str()
            .zip(event.new_value.as_str())
            .filter(|_| event.diff.is_none())
            .map(|(old, new)| format!("{old} → {new}"));
        view! {
            <tr>
                <td>{badge(event.status)} {event.corrective.then(|| view! { <small class="cause">"drift"</small> })}</td>
                <td class="value">{resource_link(&reference(&event.resource_type, &event.resource_title))}</td>
                <td class="code">{or_dash(event.property)}</td>
                <td class="wide prose">{event.message.or(values)} {event.diff.as_deref().map(diff)}</td>
            </tr>
        }
        .into_any()
    };
    (!events.is_empty()).then(|| view! { <Card title="Changes">{table(&["Result", "Resource", "Property", "What happened"], events.into_iter().map(row).collect())}</Card> }).into_any()
}

fn log(lines: Vec<LogLine>) -> AnyView {
    let row = |line: LogLine| {
        let tone = if line.is_error() {
            "badge bad"
        } else if line.level == "warning" {
            "badge warning"
        } else {
            "quiet"
        };
        let source = (!["Puppet", "Chef"].contains(&line.source.as_str()))
            .then(|| view! { <span class="cause">{line.source}</span> });
        view! { <tr><td><span class=tone>{shorten(&line.level, 20)}</span></td><td class="code wide lines">{source} {line.message}</td></tr> }.into_any()
    };
    let body = if lines.is_empty() {
        empty("Nothing was logged", "", None)
    } else {
        table(&["Level", "Message"], lines.into_iter().map(row).collect())
    };
    view! { <Card title="Log">{body}</Card> }.into_any()
}

fn timings(metrics: Vec<Metric>) -> AnyView {
    let times = metrics.into_iter().filter(|metric| metric.category == "time" && metric.name != "total");
    let mut times: Vec<_> = times.filter_map(|metric| Some((metric.value.as_f64()?, metric.name))).collect();
    times.sort_by(|one, other| other.0.total_cmp(&one.0));
    let most = times.first().map(|(seconds, _)| *seconds);
    let row = |most, (seconds, name): (f64, String)| {
        view! { <tr><td>{shorten(&name, 60).replace('_', " ")}</td><td class="wide">{meter(seconds, most)}</td><td class="end">{format!("{seconds:.2}s")}</td></tr> }.into_any()
    };
    let rows = most.map(|most| times.into_iter().take(TIMINGS_SHOWN).map(|time| row(most, time)).collect());
    rows.map(|rows| view! { <Card title="Timings">{table(&["Part", "Share", ">Took"], rows)}</Card> }).into_any()
}
