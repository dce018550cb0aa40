//! The timeline's lanes: code versions, executions, health, each role, and the nodes of the role that is open.

use thenward_model::core::event::Event;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::timeline::{ExecutionSpan, JobSpan, Lane, NO_ROLE, NodeLane, RunSpan, Timeline};
use thenward_model::machines::health::Health;

use super::flags;
use crate::pages::prelude::*;

pub fn lanes(visit: &Visit, timeline: &Timeline) -> Markup {
    let grid = Grid::of(timeline);
    let axis = grid.axis;
    html! {
        @for row in flags::by_environment(&timeline.versions) { (marks(&row.label(), row.flags(visit, axis))) }
        @if !timeline.executions.is_empty() {
            (marks("Executions", html! { @for span in &timeline.executions { (execution(span, axis)) } }))
        }
        @if !timeline.health.is_empty() {
            (marks("Health", html! { @for event in timeline.health.iter().rev() { (health(visit, event, axis)) } }))
        }
        @for lane in &timeline.lanes { (role(visit, lane, grid)) }
    }
}

fn marks(label: &str, marks: Markup) -> Markup {
    html! { div.lane data-key=(label) { span.quiet title=(label) { (label) } div.track { (marks) } } }
}

fn execution(span: &ExecutionSpan, axis: Axis) -> Markup {
    let words = format!("#{} {}: {}", span.id, span.workflow, span.state.describe(span.failed_nodes));
    html! {
        a.bar.job.(execution_class(span.state, span.failed_nodes)) href={ "/executions/" (span.id) } draggable="false"
            style=(axis.place(span.from, span.to.unwrap_or(axis.to))) title=(words) aria-label=(words) {}
    }
}

fn health(visit: &Visit, event: &Event, axis: Axis) -> Markup {
    let state: Health = event.what.kind.verb().parse().unwrap_or_default();
    let words = format!("{}: {}", visit.exact(event.at), event.what.message);
    html! {
        a.mark.pinned.(state.class()) href={ "/events/" (event.id) } draggable="false"
            style=(format!("left:{:.2}%", axis.percent(event.at))) title=(words) aria-label=(words) {}
    }
}

fn role(visit: &Visit, lane: &Lane, grid: Grid) -> Markup {
    let key = lane.role.as_deref().unwrap_or(NO_ROLE);
    let name = lane.role.as_deref().unwrap_or("no role");
    let is_open = lane.members.is_some();
    html! {
        div.lane.role data-key={ "role " (key) } {
            a.name href=(visit.here_with(&[("open", if is_open { "" } else { key })])) data-noscroll title=(name)
                aria-expanded=(is_open) { (icon(icon::DOWN)) (name) " " small { (lane.nodes) } }
            (grid.histogram(visit, &lane.slots, 44))
        }
        @if let Some(members) = &lane.members {
            div.members data-key={ "members " (key) } {
                @for member in &members.items { (node(visit, member, grid)) }
                (pager(visit, members))
            }
        }
    }
}

fn node(visit: &Visit, lane: &NodeLane, grid: Grid) -> Markup {
    let axis = grid.axis;
    html! {
        div.lane data-key=(lane.node) {
            (node_link(&lane.node))
            div.layers {
                @if !lane.slots.is_empty() { (grid.histogram(visit, &lane.slots, 24)) }
                div.track {
                    @for span in &lane.jobs { (job(span, axis)) }
                    @for span in &lane.runs { (run(visit, &lane.node, span, axis)) }
                    @if let Some(at) = lane.joined_at.filter(|at| (axis.from..axis.to).contains(at)) {
                        i.join style=(format!("left:{:.2}%", axis.percent(at)))
                            title={ "joined at " (visit.exact(at)) } {}
                    }
                }
            }
        }
    }
}

fn job(span: &JobSpan, axis: Axis) -> Markup {
    let words = format!("A job of #{}: {}", span.execution, span.state.label());
    html! {
        a.bar.job.(span.state.class()) href={ "/executions/" (span.execution) } tabindex="-1" draggable="false"
            style=(axis.place(span.from, span.to.unwrap_or(axis.to))) title=(words) aria-label=(words) {}
    }
}

/// The Tab key passes over the runs that changed nothing.
fn run(visit: &Visit, node: &str, span: &RunSpan, axis: Axis) -> Markup {
    let words = format!("{} at {}, in {}", span.state.label(), visit.exact(span.from), length(span.to - span.from));
    html! {
        a.bar.run.(span.state.class()) href=(run_path(node, span.id)) draggable="false"
            tabindex=[(span.state == RunState::Unchanged).then_some(-1)]
            style=(axis.place(span.from, span.to.max(span.from))) title=(words) aria-label=(words) {}
    }
}
