//! What an execution was started with, by whom, and why.

use thenward_model::core::event::Event;
use thenward_model::executions::execution::Execution;
use thenward_model::executions::start::Start;
use thenward_model::executions::workflow::{Workflow, as_text};

use crate::pages::executions::list::{began_at, starter};
use crate::pages::prelude::*;

/// A longer value is folded, and shown whole when it is opened.
const MAX_UNFOLDED_CHARS: usize = 80;

pub fn render(visit: &Visit, execution: &Execution, start: Option<&Start>, causes: &List<Event>) -> Markup {
    let started = html! { (visit.exact(execution.started_at)) span.quiet { " by " (who(starter(execution))) } };
    let values = execution.parameters.iter().map(|(name, value)| (name, as_text(value)));
    // The built-in workflow's command is shown whole, below.
    let is_left_out = |name: &str, text: &str| {
        text.is_empty()
            || (execution.version == 0 && matches!((name, text), ("command", _) | ("trust_claims", "false")))
    };
    let values: Vec<_> = values.filter(|(name, text)| !is_left_out(name, text)).collect();
    html! {
        dl.facts {
            (labelled("Workflow", workflow(visit, execution)))
            (labelled(if execution.starts_at.is_some() { "Requested" } else { "Started" }, started))
            @if let Some(at) = execution.starts_at { (labelled("Scheduled for", visit.day_and_minute(at))) }
            @if let Some(owner) = &execution.owner { (labelled("Owner", who(owner))) }
            @if let Some(began_at) = began_at(execution) {
                (labelled("Took", visit.took(Some(began_at), execution.finished_at)))
            }
            @if let Some(decision) = &execution.blackout_override {
                (labelled("Overrides blackouts", html! { (decision.reason) span.quiet { " by " (who(&decision.by)) } }))
            }
            @if causes.total > 0 { (labelled("Caused by", some_events(causes))) }
            @if let Some(parent) = execution.parent { (labelled("A step of", execution_link(parent))) }
            @if let Some(only) = start.and_then(|start| start.only.as_ref()) {
                (labelled("Only these nodes", html! { div.chips.given { (value("only", only)) } }))
            }
            @if !values.is_empty() {
                (labelled("Parameters", html! {
                    div.chips.given { @for (name, text) in &values { (value(name, &format!("{name} = {text}"))) } }
                }))
            }
            (labelled("Evidence", super::evidence::offer(visit, execution)))
        }
    }
}

/// Renders the whole text of each command. Viewers read only those that are in a workflow's file.
pub fn commands(visit: &Visit, execution: &Execution, workflow: &Workflow) -> Markup {
    let may_read = execution.version > 0 || visit.may(Permission::ReadOutput);
    html! {
        @for step in workflow.steps.iter().filter(|_| may_read) {
            @for text in step.commands() {
                div.way {
                    @if workflow.steps.len() > 1 { b { "Command of “" (step.name) "”" } }
                    pre.command tabindex="0" aria-label="Command" { (text) }
                }
            }
        }
    }
}

/// Renders the workflow's name, which links to the version that was run.
fn workflow(visit: &Visit, execution: &Execution) -> Markup {
    let Execution { workflow: name, version, .. } = execution;
    let may_open = visit.actor.require_for(Permission::ReadWithinLimit, name).is_ok();
    html! {
        @if *version == 0 {
            (name) span.quiet { " built in" }
        } @else if may_open {
            a href={ (workflow_path(name)) "/history?version=" (version) } { (name) " v" (version) }
        } @else {
            (name) " v" (version)
        }
        span.quiet { " · " a href=(link("/executions", &[("workflow", name)])) { "its executions" } }
    }
}

fn value(key: &str, text: &str) -> Markup {
    html! {
        @if text.chars().count() <= MAX_UNFOLDED_CHARS {
            code { (text) }
        } @else {
            details data-key=(key) { summary { code { (shorten(text, MAX_UNFOLDED_CHARS)) } } pre { (text) } }
        }
    }
}
