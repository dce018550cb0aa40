//! Says that an execution waits for a blackout, and lets an admin override that.

use thenward_model::executions::execution::{Execution, ExecutionId, StepProgress, StepState};

use crate::pages::prelude::*;

pub fn render(visit: &Visit, execution: &Execution) -> Markup {
    // A step that removes nodes has no turns, so only its reason shows that it waits.
    let waits = |step: &&StepProgress| {
        let names_blackout = step.reason.as_ref().is_some_and(|why| why.starts_with("Waits for the blackout"));
        step.nodes.blocked > 0 || (step.state == StepState::Running && names_blackout)
    };
    let Some(step) = execution.steps.iter().find(waits) else { return html! {} };
    let question = "This execution will change its nodes despite any blackout. Your reason goes in the audit log.";
    let fields = html! { (Input::text("Reason", "reason").required()) button.danger { "Override and go ahead" } };
    html! {
        div.notice.warning data-key="blackout" {
            div { "“" (step.name) "”: " (step.reason.as_deref().unwrap_or_default()) "." }
            @if visit.may(Permission::Administer) {
                (Form::action("override-blackouts").about("id", execution.id).confirm("Override", question, fields))
            }
        }
    }
}

pub async fn override_blackouts(visit: &Visit, form: Fields) -> Result<Answer> {
    let id: ExecutionId = form.require("id")?;
    visit.services.executions.override_blackouts(&visit.actor, id, form.text("reason")).await?;
    Ok(Answer::done(format!("Execution #{id} no longer waits for blackouts.")))
}
