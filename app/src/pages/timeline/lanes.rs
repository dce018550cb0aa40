//! The timeline's lanes: code versions, executions, each role, and the nodes of the role that is open.

use std::fmt::Write;

use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::{CodeVersion, ExecutionSpan, Lane, NO_ROLE, NodeLane, Timeline};

use crate::pages::prelude::*;

/// A version is labelled only if the next is at least this many percent of the axis away.
const MIN_LABEL_GAP_PERCENT: f64 = 7.5;
const MAX_CODE_ROWS: usize = 4;

pub fn chart(timeline: Timeline, dragged: super::zoom::Drag) -> AnyView {
    if timeline.lanes.is_empty() && timeline.health.is_empty() {
        return empty(
            "No runs in this span",
            "Runs appear here as Puppet and Chef report them. Try a longer span or a wider selector.",
            None,
        );
    }
    let grid = Grid::of(&timeline);
    let marks = |label: String, marks: Vec<AnyView>| {
        (!marks.is_empty()).then(
            || view! { <div class="lane"><span class="quiet">{label}</span> <div class="track">{marks}</div></div> },
        )
    };
    let code = versions_by_environment(&timeline.versions, grid.axis);
    let lanes = view! {
        {code.into_iter().map(|(environment, flags)| marks(environment, flags)).collect_view()}
        {marks("Executions".into(), timeline.executions.iter().map(|span| execution(span, grid.axis)).collect())}
        {marks("Health".into(), timeline.health.iter().rev().map(|event| health(event, grid.axis)).collect())}
        {timeline.lanes.iter().map(|lane| role(lane, grid)).collect_view()}
    };
    let words = format!(
        "{} to {}, in bars of {}. Drag to zoom. ",
        exact(timeline.from),
        exact(timeline.to),
        length(chrono::TimeDelta::seconds(timeline.slot_seconds))
    );
    view! {
        {super::zoom::surface(grid.axis, dragged, lanes.into_any())}
        <footer class="pager"><span>{words} {timeline.cut.then_some("Not everything fits: narrow the selector or the span.")}</span> {run_legend()} <span class="legend"><span><i class="join" /> "joined"</span></span></footer>
    }
    .into_any()
}

/// Gives each environment a row of flags with its label, so that no environment's flags cover another's.
///
/// Production comes first, and then those with the newest versions. The last row has all that are left.
pub fn versions_by_environment(versions: &[CodeVersion], axis: Axis) -> Vec<(String, Vec<AnyView>)> {
    let mut rows = Vec::<(&str, Vec<&CodeVersion>)>::new();
    let (production, others): (Vec<_>, Vec<_>) = versions.iter().partition(|code| code.environment == "production");
    for code in production.into_iter().chain(others) {
        let is_full = rows.len() == MAX_CODE_ROWS;
        match rows.iter().position(|(environment, _)| *environment == code.environment) {
            Some(own) => rows[own].1.push(code),
            None if is_full => rows[MAX_CODE_ROWS - 1].1.push(code),
            None => rows.push((&code.environment, vec![code])),
        }
    }
    let row = |(environment, versions): (&str, Vec<&CodeVersion>)| {
        let is_mixed = versions.iter().any(|code| code.environment != environment);
        (format!("Code in {}", if is_mixed { "others" } else { environment }), flags(&versions, axis))
    };
    rows.into_iter().map(row).collect()
}

/// Renders a flag for each arrival of a code version. `versions` must be ordered newest first.
fn flags(versions: &[&CodeVersion], axis: Axis) -> Vec<AnyView> {
    let mut next = 104.0;
    let flag = |code: &&CodeVersion| {
        let CodeVersion { environment, version, arrival, first_seen_at } = code;
        let verb = if *arrival > 1 { "back again" } else { "first seen" };
        let place = axis.percent(*first_seen_at);
        let label = (std::mem::replace(&mut next, place) - place >= MIN_LABEL_GAP_PERCENT)
            .then(|| shorten(&short_version(version), 9));
        let words = format!("{} in {environment}, {verb} at {}", short_version(version), exact(*first_seen_at));
        view! { <a class="flag" href=code_path(code) draggable="false" style=format!("left:{place:.2}%") title=words.clone() aria-label=words>{label}</a> }.into_any()
    };
    let mut flags: Vec<_> = versions.iter().map(flag).collect();
    // The flags are drawn oldest first, so that no label lies under the flag before it.
    flags.reverse();
    flags
}

fn execution(ExecutionSpan { id, workflow, state, failed_nodes, from, to }: &ExecutionSpan, axis: Axis) -> AnyView {
    let words = format!("#{id} {workflow}: {}", state.describe(*failed_nodes));
    view! { <a class=format!("bar job {}", execution_class(*state, *failed_nodes)) href=format!("/executions/{id}") draggable="false" style=axis.place(*from, to.unwrap_or(axis.to)) title=words.clone() aria-label=words /> }.into_any()
}

fn health(event: &thenward_model::core::event::Event, axis: Axis) -> AnyView {
    let state = event.what.kind.verb().parse::<thenward_model::machines::health::Health>().unwrap_or_default();
    let words = format!("{}: {}", exact(event.at), event.what.message);
    view! { <a class=format!("mark pinned {}", state.class()) href=format!("/events/{}", event.id) draggable="false" style=format!("left:{:.2}%", axis.percent(event.at)) title=words.clone() aria-label=words /> }.into_any()
}

fn role(Lane { role, nodes, slots, members }: &Lane, grid: Grid) -> AnyView {
    let toggle = here_with(&[("open", if members.is_some() { "" } else { role.as_deref().unwrap_or(NO_ROLE) })]);
    let opened = members.as_ref().map(|members| view! { <div class="members">{members.items.iter().map(|lane| node(lane, grid)).collect_view()} {pager(members)}</div> });
    view! {
        <div class="lane role">
            <a class="name" href=toggle data-noscroll aria-expanded=members.is_some().to_string()>{icon::DOWN.view()} {role.clone().unwrap_or_else(|| "no role".into())} " " <small>{*nodes}</small></a>
            {grid.histogram(slots, 44)}
        </div>
        {opened}
    }
    .into_any()
}

fn node(lane: &NodeLane, grid: Grid) -> AnyView {
    // The bars are raw markup, as in a histogram. The node's name appears in it only as an encoded path segment.
    let mut bars = String::new();
    let axis = grid.axis;
    let mut bar = |class: String, href: String, style: String, words: String, is_quiet: bool| {
        let tab = if is_quiet { -1 } else { 0 };
        write!(bars, r#"<a class="bar {class}" href="{href}" style="{style}" title="{words}" aria-label="{words}" tabindex="{tab}" draggable="false"></a>"#).ok();
    };
    for job in &lane.jobs {
        let words = format!("A job of #{}: {}", job.execution, job.state.label());
        bar(
            format!("job {}", job.state.class()),
            format!("/executions/{}", job.execution),
            axis.place(job.from, job.to.unwrap_or(axis.to)),
            words,
            true,
        );
    }
    for run in &lane.runs {
        let words = format!("{} at {}, in {}", run.state.label(), exact(run.from), length(run.to - run.from));
        bar(
            format!("run {}", run.state.class()),
            run_path(&lane.node, run.id),
            axis.place(run.from, run.to.max(run.from)),
            words,
            run.state == RunState::Unchanged,
        );
    }
    if let Some(at) = lane.joined_at.filter(|at| (axis.from..axis.to).contains(at)) {
        write!(bars, r#"<i class="join" style="left:{:.2}%" title="joined at {}"></i>"#, axis.percent(at), exact(at))
            .ok();
    }
    let counted = (!lane.slots.is_empty()).then(|| grid.histogram(&lane.slots, 24));
    view! { <div class="lane">{node_link(&lane.node)} <div class="layers">{counted} <div class="track" inner_html=bars /></div></div> }.into_any()
}
