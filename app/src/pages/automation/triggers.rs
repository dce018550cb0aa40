//! `/automation`: the triggers, and any pause or partition that holds them back.

use thenward_model::automation::trigger::{Automation, TriggerState, TriggerStatus};
use thenward_model::departure::Partition;
use thenward_services::{Precondition, version_of};

use super::trigger_tabs;
use crate::pages::prelude::*;

const EXAMPLE: &str = "triggers:\n  - event: node.joined\n    nodes: role = \"web\"";

pub async fn page(visit: &Visit) -> Result<Page> {
    let automation = visit.services.pauses.automation(&visit.actor).await?;
    let triggers = visit.services.triggers.triggers(&visit.actor).await?;
    let advice = "Add a trigger in the workflow editor’s side panel, or in the workflow’s YAML:";
    let table = Table::new(
        &["Trigger", "State", "Condition", "Last execution", ">Action"],
        triggers.iter().map(|it| row(visit, it)),
    )
    .class("folding")
    .or_empty(empty_with_example("No triggers yet", advice, EXAMPLE));
    let content = html! {
        (trigger_tabs(visit))
        @if let Some(partition) = &automation.partition { (partition_card(visit, partition)) }
        (card(table))
    };
    let switch = html! { @if visit.may(Permission::Operate) { div.actions { (pause_switch(&automation)) } } };
    // A trigger gathers an event a moment after the event, and its wait ends by the clock.
    Ok(Page::new("Triggers", content).beside_heading(switch).polled())
}

pub async fn pause(visit: &Visit, _: Fields) -> Result<Answer> {
    visit.services.pauses.pause_automation(&visit.actor).await?;
    Ok(Answer::done("All automation is paused. Running executions continue."))
}

pub async fn resume(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.services.pauses.resume_automation(&visit.actor, form.flag("discard"), &shown(&form)).await?;
    Ok(resumed("Automation", &form))
}

pub async fn resume_trigger(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.text("name");
    visit.services.triggers.resume_trigger(&visit.actor, name, form.flag("discard"), &shown(&form)).await?;
    Ok(resumed(name, &form))
}

/// Ends the partition that the form showed, and no later one.
pub async fn end_partition(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.services.departures.end_partition(&visit.actor, &shown(&form)).await?;
    Ok(Answer::done("The partition is ended, and the missing nodes count as gone."))
}

/// Gives the version of what the form showed.
fn shown(form: &Fields) -> Precondition {
    Precondition::Version(form.text("version").to_owned())
}

fn resumed(subject: &str, form: &Fields) -> Answer {
    let forgotten = if form.flag("discard") { ", and the events that were held back are discarded" } else { "" };
    Answer::done(format!("{subject} is resumed{forgotten}."))
}

fn pause_switch(automation: &Automation) -> Markup {
    let Some(version) = &automation.version else {
        return Form::action("pause-automation").button("Pause all automation");
    };
    let form = Form::action("resume-automation");
    if automation.held.is_empty() {
        return form.about("version", version).button("Resume automation");
    }
    let content = html! { ul { @for sentence in &automation.held { li { (sentence) } } } (resume_buttons(version)) };
    form.confirm("Resume automation", "Acting on the events that were held back has these effects:", content)
}

fn resume_buttons(version: &str) -> Markup {
    html! {
        (hidden("version", version))
        div.actions {
            button name="discard" value="true" { "Discard them" }
            button.primary name="discard" value="false" { "Act on them" }
        }
    }
}

fn partition_card(visit: &Visit, partition: &Partition) -> Markup {
    let question = "The missing nodes will be reported as offline, and their expiry and decommissioning will resume.";
    let end = html! { (hidden("version", version_of(partition))) button.danger { "End the partition" } };
    html! {
        section.card.request.asking aria-label="Partition" data-key="partition" {
            div {
                b { (partition.reason) "." } " "
                span.quiet {
                    "It began " (visit.ago(partition.since)) ", and ends automatically when the nodes return. "
                    a href=(nodes_path(r#"presence = "offline" or state = "silent""#)) { "Show the missing nodes" }
                }
            }
            @if visit.may(Permission::Operate) {
                (Form::action("end-partition").confirm("They are really gone", question, end))
            }
        }
    }
}

fn row(visit: &Visit, trigger: &TriggerStatus) -> Row {
    let path = trigger.workflow.as_deref().map_or_else(|| "/automation/subscriptions".into(), workflow_path);
    let is_stopped = trigger.state == TriggerState::Stopped;
    let cells = html! {
        td.label { a.name href=(path) { (trigger.name) } }
        td { @if trigger.owner_pause.is_some() { span.badge.warning { "paused" } } @else { (badge(trigger.state)) } }
        td.wide.prose {
            (trigger.condition) " "
            span.cause {
                @for note in notes(visit, trigger) { (note.trim_end_matches('.')) ". " }
                @if is_stopped {
                    a href=(link("/events", &[("type", "trigger.stopped"), ("search", &trigger.name)])) { "See why" }
                }
            }
        }
        td { @if let Some(id) = trigger.last_execution { (execution_link(id)) } }
        td.end { @if is_stopped && visit.may(Permission::Operate) { (resume_form(trigger)) } }
    };
    Row::new(&trigger.name, cells)
}

fn notes(visit: &Visit, trigger: &TriggerStatus) -> impl Iterator<Item = String> {
    let notes = [
        trigger.reason.clone(),
        (trigger.pending > 0).then(|| format!("{} gathered", count(trigger.pending, "event"))),
        trigger.waits_until.map(|at| format!("Due at {}", visit.exact(at))),
        trigger.next_at.map(|at| format!("Next at {}", visit.exact(at))),
        trigger.owner.as_deref().map(|owner| format!("Owner: {}", who(owner))),
    ];
    notes.into_iter().flatten()
}

/// A trigger whose row is damaged has no version, and cannot be resumed.
fn resume_form(trigger: &TriggerStatus) -> Markup {
    let Some(version) = &trigger.version else { return html! {} };
    let form = Form::action("resume-trigger").about("name", &trigger.name);
    let gathered = count(trigger.pending, "event");
    if trigger.owner_pause.is_none() {
        return form.confirm("Resume", &format!("{gathered} gathered meanwhile."), resume_buttons(version));
    }
    let fields = html! {
        (hidden("version", version))
        @if trigger.pending > 0 {
            (checkbox(&format!("Discard the {gathered} gathered meanwhile"), "discard", false, ""))
        }
    };
    form.confirm_take_over("all the triggers of this workflow", fields)
}
