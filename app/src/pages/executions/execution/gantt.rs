//! The Gantt chart of an execution: its steps on one time axis, what each waits for, and the critical path.

use chrono::{DateTime, Utc};
use thenward_model::executions::execution::{Execution, StepProgress};
use thenward_model::executions::workflow::{When, Workflow};

use super::step_address;
use crate::pages::executions::list::began_at;
use crate::pages::prelude::*;

pub fn render(visit: &Visit, execution: &Execution, workflow: &Workflow) -> Markup {
    let steps = &execution.steps;
    let latest = steps.iter().filter_map(|step| step.finished_at.or(step.started_at)).fold(visit.now, Ord::max);
    let axis =
        Axis { from: began_at(execution).unwrap_or(execution.started_at), to: execution.finished_at.unwrap_or(latest) };
    let critical = critical_path(steps, workflow);
    let chain: Vec<_> = critical.iter().rev().map(|step| steps[*step].name.as_str()).collect();
    let head = html! {
        th { "Step" } th { "State" } th { "Why" }
        th.time aria-label={ "Time, in " (visit.zone_name()) } { (axis.ticks(visit)) }
        th.end { "Took" }
    };
    let rows = running_order(workflow).into_iter().map(|step| row(visit, &steps[step], axis, critical.contains(&step)));
    html! {
        section.card.gantt data-key="steps" {
            header {
                h2 { "Steps" }
                @if chain.len() > 1 { span.quiet.clip { "Critical path: " (chain.join(" → ")) } }
            }
            (Table::with_head(head, rows))
        }
    }
}

fn row(visit: &Visit, step: &StepProgress, axis: Axis, is_critical: bool) -> Row {
    let shown = ShownStep::of(step);
    let counts: Vec<_> = tally_counts(step.nodes).map(|(state, nodes)| format!("{nodes} {}", state.label())).collect();
    let cells = html! {
        td.execution-name { a.name href=(step_address(visit, &step.name)) data-noscroll { (step.name) } }
        td { (badge(shown)) }
        td.why {
            @if let Some(reason) = &step.reason { (reason) } @else { (counts.join(", ")) }
            @if let Some(child) = step.child { " " (execution_link(child)) }
        }
        td.time {
            div.track {
                @if let Some(started_at) = step.started_at {
                    i.bar.(shown.class()).critical[is_critical] role="img"
                        style=(axis.place(started_at, step.finished_at.unwrap_or(axis.to)))
                        aria-label={ @if is_critical { "on" } @else { "off" } " the critical path" } {}
                }
            }
        }
        td.end { (visit.took(step.started_at, step.finished_at)) }
    };
    Row::new(&step.name, cells)
}

/// Returns the steps' positions, each after those that it waits for, and otherwise in the order of the file.
fn running_order(workflow: &Workflow) -> Vec<usize> {
    let mut order = Vec::new();
    let mut is_placed = vec![false; workflow.steps.len()];
    while let Some(next) = (0..workflow.steps.len())
        .find(|step| !is_placed[*step] && workflow.steps[*step].after.iter().all(|earlier| is_placed[*earlier]))
    {
        is_placed[next] = true;
        order.push(next);
    }
    order
}

/// Returns the critical path backwards: from the step that ended last or is still running, through whichever step let
/// each one start.
fn critical_path(steps: &[StepProgress], workflow: &Workflow) -> Vec<usize> {
    let has_started = |step: &usize| steps[*step].started_at.is_some();
    let end = |step: usize| steps[step].finished_at.unwrap_or(DateTime::<Utc>::MAX_UTC);
    let last = (0..steps.len()).filter(has_started).max_by_key(|step| (end(*step), steps[*step].started_at));
    let before = |later: &usize| {
        let later = &workflow.steps[*later];
        let release_time = |earlier: &usize| {
            steps[*earlier].released_at.filter(|_| later.when == When::Success).unwrap_or(end(*earlier))
        };
        later.after.iter().copied().filter(has_started).max_by_key(release_time)
    };
    std::iter::successors(last, before).collect()
}
