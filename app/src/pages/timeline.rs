//! `/timeline`: how did the fleet converge?

use thenward_model::run::{Lane, Run, RunState, Timeline};

use super::prelude::*;
use crate::failure::Result;

const SPANS: [(&str, &str); 5] =
    [("", "fit the last day"), ("5", "5 minutes"), ("60", "hour"), ("1440", "day"), ("10080", "week")];
const MAX_LANES: usize = 300;

#[server(prefix = "/actions", endpoint = "timeline")]
async fn read_timeline(selector: Option<String>, minutes: Option<u16>) -> Result<Timeline> {
    use chrono::{TimeDelta, Utc};
    let from = Utc::now() - TimeDelta::minutes(minutes.unwrap_or(1440).max(1).into());
    let mut timeline = backend().timeline(selector.as_deref(), from).await?;
    let runs = || timeline.lanes.iter().flat_map(|lane| &lane.runs).map(|run| &run.report);
    if minutes.is_none()
        && let Some((first, last)) = runs().map(|run| run.started_at).min().zip(runs().map(|run| run.finished_at).max())
    {
        let margin = ((last - first) / 20).max(TimeDelta::seconds(1));
        (timeline.from, timeline.to) = (first - margin, last + margin);
    }
    Ok(timeline)
}

#[component]
pub fn TimelinePage() -> impl IntoView {
    let (selector, minutes) = (query("q"), query::<u16>("minutes"));
    let data = load(move || (selector.get(), minutes.get()), |(selector, minutes)| read_timeline(selector, minutes));
    let span = move || minutes.get().map(|minutes| minutes.to_string()).unwrap_or_default();
    let content = move |timeline: Timeline| {
        let spans = tabs("minutes", &span(), SPANS.map(|(value, label)| (value.to_owned(), label.to_owned())));
        view! { {spans} <Card>{chart(timeline)}</Card> }.into_any()
    };
    view! { <PageHead title="Timeline" /> <SelectorBox>{move || hidden("minutes", span())}</SelectorBox> {show(data, content)} }
}

fn chart(Timeline { from, to, mut lanes, cut }: Timeline) -> AnyView {
    if lanes.is_empty() {
        return empty(
            "No runs in this span",
            "Runs appear here as workflows converge nodes. Try a longer span, or start a workflow.",
            None,
        );
    }
    let note = (cut || lanes.len() > MAX_LANES).then_some("Not everything fits: narrow the selector or the span.");
    lanes.truncate(MAX_LANES);
    let axis = Axis { from, to };
    let group = |lanes: &[Lane]| {
        let role = lanes[0].role.clone().unwrap_or_else(|| "no role".into());
        view! { <h3>{role}</h3> {lanes.iter().map(|one| lane(one, axis)).collect_view()} }
    };
    let legend = [RunState::Unchanged, RunState::Changed, RunState::Pending, RunState::Failed].map(badge);
    view! {
        <div class="lanes">
            <div class="lane"><span class="quiet">"UTC"</span> {axis.ticks()}</div>
            {lanes.chunk_by(|one, next| one.role == next.role).map(group).collect_view()}
        </div>
        <footer class="pager"><span>{format!("{} to {}. ", exact(from), exact(to))} {note}</span> {legend}</footer>
    }
    .into_any()
}

fn lane(lane: &Lane, axis: Axis) -> AnyView {
    let bar = |Run { report, execution, node, .. }: &Run| {
        let words = format!(
            "{node}: {} at {}, in {}",
            report.state.label(),
            exact(report.started_at),
            length(report.finished_at - report.started_at)
        );
        let path = execution.map_or_else(|| format!("/nodes/{node}"), |id| format!("/executions/{id}"));
        view! { <a class=format!("bar {}", report.state.class()) href=path style=axis.place(report.started_at, report.finished_at) title=words.clone() aria-label=words /> }
    };
    view! { <div class="lane">{node_link(&lane.node)} <div class="track">{lane.runs.iter().map(bar).collect_view()}</div></div> }.into_any()
}
