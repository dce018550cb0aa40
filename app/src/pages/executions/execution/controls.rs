//! Pausing, resuming and cancelling an execution.

use thenward_model::executions::execution::{Control, Execution, ExecutionId, ExecutionState};
use thenward_model::executions::workflow::{When, Workflow};

use crate::pages::prelude::*;

pub fn render(execution: &Execution, workflow: &Workflow) -> Markup {
    let form = |control: Control| Form::action("control-execution").about("id", execution.id).about("control", control);
    let running = count(execution.steps.iter().map(|step| step.nodes.running).sum::<u32>(), "running job");
    if execution.owner_pause.is_some() {
        let question = format!("{running} will be stopped, and no further step will start, not even to clean up.");
        let resume = form(Control::Resume).about("state", execution.state);
        return html! {
            (form(Control::Cancel).confirm_danger("Cancel", &question, "Cancel the execution"))
            (resume.confirm_take_over("this execution", html! {}))
        };
    }
    if execution.cancelling {
        let question = format!("{running} of the clean-up will be stopped, and nodes may be left drained or disabled.");
        return form(Control::Abandon).confirm_danger("Abandon", &question, "Abandon the clean-up");
    }
    let afterwards = match workflow.steps.iter().any(|step| step.when == When::Always) {
        true => "only the steps that always run will start",
        false => "no further step will start",
    };
    let question = format!("{running} will be stopped, and {afterwards}.");
    let resume = |label: &str| {
        form(Control::Resume).about("state", execution.state).around(html! { button.primary { (label) } })
    };
    html! {
        @if !execution.state.has_ended() {
            (form(Control::Cancel).confirm_danger("Cancel", &question, "Cancel the execution"))
        }
        @match execution.state {
            ExecutionState::Running => (form(Control::Pause).button("Pause")),
            ExecutionState::Paused => (resume("Resume")),
            ExecutionState::Failed => (resume("Resume from the failure")),
            ExecutionState::Succeeded | ExecutionState::Cancelled => {}
        }
    }
}

pub async fn control_execution(visit: &Visit, form: Fields) -> Result<Answer> {
    let executions = &visit.services.executions;
    let id: ExecutionId = form.require("id")?;
    let control = form.require("control")?;
    // Resuming a pause must not retry failures that have happened since the page was shown.
    if let Some(shown) = form.parse::<ExecutionState>("state")? {
        let state = executions.execution(&visit.actor, id).await?.state;
        if state != shown {
            return Err(Failure::conflict(format!("The execution is now {state}, so nothing was done")));
        }
    }
    let execution = executions.control_execution(&visit.actor, id, control).await?;
    Ok(Answer::done(match control {
        Control::Pause => format!("Execution #{id} is paused."),
        Control::Resume => format!("Execution #{id} was resumed."),
        Control::Cancel if execution.cancelling => format!("Execution #{id} is being cancelled."),
        Control::Cancel => format!("Execution #{id} was cancelled."),
        Control::Abandon => format!("The clean-up of execution #{id} was abandoned."),
    }))
}
