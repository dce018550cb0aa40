//! An execution's questions to a person, and the frozen nodes that an approver agrees to.

use thenward_model::executions::execution::{Execution, StepProgress};
use thenward_model::executions::start::Frozen;
use thenward_model::executions::workflow::{ApprovalPrompt, Work, Workflow};

use crate::pages::prelude::*;

/// Renders the approvals, if any of them is waiting.
///
/// Those that have been answered keep their place, so that the next question never appears under the pointer.
pub async fn render(visit: &Visit, execution: &Execution, workflow: &Workflow) -> Result<Markup> {
    if !execution.steps.iter().any(|step| step.awaits_approval) {
        return Ok(html! {});
    }
    let frozen = visit.services.executions.execution_frozen(&visit.actor, execution.id).await?;
    let is_starter = visit.services.executions.is_starter(&visit.actor, execution.id).await?;
    let mut asked = Vec::new();
    for (step, progress) in workflow.steps.iter().zip(&execution.steps) {
        if let (Work::Approval(prompt), Some(_)) = (&step.work, progress.started_at) {
            asked.push((prompt, progress));
        }
    }
    asked.sort_by_key(|(_, progress)| progress.started_at);
    Ok(html! {
        div.card.asking.approvals data-key="approvals" data-rows {
            @for (prompt, progress) in asked {
                @if progress.awaits_approval {
                    (question(visit, execution, &progress.name, prompt, is_starter))
                } @else {
                    (answered(prompt, progress))
                }
            }
        }
        (frozen_nodes(&frozen, workflow))
    })
}

pub async fn answer_step(visit: &Visit, form: Fields) -> Result<Answer> {
    let step = form.exact("step");
    let approved = form.require("approved")?;
    visit.services.executions.answer_step(&visit.actor, form.require("id")?, step, approved, form.get("note")).await?;
    Ok(Answer::done(format!("“{step}” was {}.", if approved { "approved" } else { "refused" })))
}

fn question(visit: &Visit, execution: &Execution, step: &str, prompt: &ApprovalPrompt, is_starter: bool) -> Markup {
    let buttons = html! {
        input name="note" aria-label="Note" placeholder="A note" autocomplete="off";
        button name="approved" value="false" { "Refuse" }
        @if prompt.or_merged {
            button name="approved" value="true" { "It is merged: go on" }
        } @else if !(prompt.second_person && is_starter) {
            button.primary name="approved" value="true" { "Approve" }
        }
    };
    let form = Form::action("answer-step").about("id", execution.id).about("step", step).class("actions");
    html! {
        section.request aria-label="Approval" data-key=(step) {
            div {
                b { (prompt.message) }
                span.quiet {
                    @match (prompt.second_person, is_starter) {
                        (true, true) => "You or a token of yours started this, so someone else must approve",
                        (true, false) => { "Someone other than " (who(&execution.started_by)) " must approve" }
                        (false, _) if prompt.or_merged => "Waiting for the merge, or for approval of",
                        (false, _) => "Waiting for approval of",
                    }
                    " “" (step) "”."
                }
                @if let Some(why) = &execution.owner_pause {
                    span.quiet { (why) ", so nobody can answer until an operator takes the execution over." }
                }
            }
            @if visit.may(Permission::Approve) && execution.owner_pause.is_none() { (form.around(buttons)) }
        }
    }
}

fn answered(prompt: &ApprovalPrompt, progress: &StepProgress) -> Markup {
    html! {
        section.request data-key=(progress.name) {
            div { span { (prompt.message) } span.quiet { (progress.reason.as_deref().unwrap_or_default()) } }
            (badge(progress.state))
        }
    }
}

fn frozen_nodes(frozen: &Frozen, workflow: &Workflow) -> Markup {
    if frozen.is_empty() {
        return html! {};
    }
    let mut steps: Vec<_> = frozen.iter().collect();
    steps.sort_by_key(|(name, _)| workflow.position(name.split('/').next().unwrap_or_default()));
    html! {
        section.card data-key="frozen" {
            header { h2 { "Frozen nodes" } }
            @for (name, waves) in steps { (frozen_step(name, waves)) }
        }
    }
}

fn frozen_step(name: &str, waves: &[Vec<String>]) -> Markup {
    let nodes: usize = waves.iter().map(Vec::len).sum();
    html! {
        details.planned data-key=(name) {
            summary { b { (name) } span.quiet { " " (count(nodes, "node")) " in " (count(waves.len(), "wave")) } }
            @for (number, names) in (1..).zip(waves) {
                div.wave { span.quiet { "Wave " (number) } (some_nodes(&List::whole(names.clone()), None)) }
            }
        }
    }
}
