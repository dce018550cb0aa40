//! The Gantt chart of an execution: its steps on one time axis, what each waits for, and the critical path.

use chrono::{DateTime, Utc};
use thenward_model::executions::execution::{Execution, StepProgress};
use thenward_model::executions::workflow::{When, Workflow};

use crate::live::Live;
use crate::pages::prelude::*;

pub fn gantt(execution: &Execution, workflow: &Workflow) -> AnyView {
    let now = Live::get().now;
    let latest = execution
        .steps
        .iter()
        .filter_map(|step| step.finished_at.or(step.started_at))
        .max()
        .unwrap_or(execution.started_at);
    let from = execution.started_at;
    let finished_at = execution.finished_at;
    let axis = move || Axis { from, to: finished_at.unwrap_or_else(|| now.get().max(latest)) };
    let critical = critical_path(&execution.steps, workflow);
    let row = |(position, step): (usize, &StepProgress)| {
        let counts: Vec<_> =
            tally_counts(step.nodes).map(|(state, number)| format!("{number} {}", state.label())).collect();
        let is_critical = critical.contains(&position);
        let finished_at = step.finished_at;
        let bar = step.started_at.map(|started_at| {
            let place = move || axis().place(started_at, finished_at.unwrap_or(axis().to));
            view! { <i class=format!("bar {}", ShownStep::of(step).class()) class:critical=is_critical style=place role="img" aria-label={if is_critical { "on the critical path" } else { "off the critical path" }} /> }
        });
        view! {
            <tr>
                <td><a class="name" href=super::step_link(&step.name) data-noscroll>{step.name.clone()}</a></td>
                <td>{badge(ShownStep::of(step))}</td>
                <td class="why">{step.reason.clone().unwrap_or_else(|| counts.join(", "))} " " {step.child.map(execution_link)}</td>
                <td class="time"><div class="track">{bar}</div></td>
                <td class="end">{took(step.started_at, step.finished_at)}</td>
            </tr>
        }
    };
    let chain: Vec<_> = critical.iter().rev().map(|step| execution.steps[*step].name.as_str()).collect();
    view! {
        <section class="card gantt">
            <header><h2>"Steps"</h2> <span class="quiet clip">{(chain.len() > 1).then(|| format!("Critical path: {}", chain.join(" → ")))}</span></header>
            <div class="scroll" tabindex="0">
                <table>
                    <thead><tr><th>"Step"</th><th>"State"</th><th>"Why"</th><th class="time" aria-label="Time, in UTC">{move || axis().ticks()}</th><th class="end">"Took"</th></tr></thead>
                    <tbody>{execution.steps.iter().enumerate().map(row).collect_view()}</tbody>
                </table>
            </div>
        </section>
    }
    .into_any()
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
