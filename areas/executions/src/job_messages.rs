//! Keeps what a task or a plugin wrote out of reasons, which events repeat and viewers read.
//!
//! Such a message is stored as the failed job's result, and a fixed sentence stands for it in every reason. It is put
//! back only when an execution is read by someone who may read job output.

use serde_json::json;
use thenward_core::{Actor, Result};
use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{Execution, ExecutionId, JobSummary, StepNode, StepProgress};
use thenward_model::executions::protocol::{JobEnding, Outcome};
use thenward_store::{Db, StepNodeFilter};

/// The sentence that ends a reason in place of the job's message.
const WITHHELD: &str = "The job's output says why";
/// The words after which a check's reason gives the check's last answer.
const BEFORE_LAST_ANSWER: [&str; 2] = [" was not ready in time. ", " was not gone in time. "];
/// How the checks are named whose answers the agent words itself.
const CHECKS_WITHOUT_PROGRAM: [&str; 4] = ["tcp ", "service ", "http://", "https://"];

/// Moves the job's own message, if its reason has one, into its result.
pub(crate) fn withhold(outcome: &mut Outcome) {
    let Some(start) = start_of_message(outcome) else { return };
    let Some(reason) = &mut outcome.reason else { return };
    let message = reason.split_off(start);
    reason.push_str(WITHHELD);
    outcome.result = Some(JsonObject::from_iter([("_error".to_owned(), json!({ "msg": message }))]));
}

/// Puts the jobs' messages back into the reasons of an execution and of its steps, if the actor may read them.
pub(crate) async fn reveal_in_execution(db: &mut Db, actor: &Actor, execution: &mut Execution) -> Result<()> {
    if !actor.may(Permission::ReadOutput) {
        return Ok(());
    }
    for step in execution.steps.iter_mut().filter(|step| is_withheld(&step.reason)) {
        let message = message_of_step(db, execution.id, step).await?;
        if names_step(&execution.reason, step) {
            reveal(&mut execution.reason, message.as_deref());
        }
        reveal(&mut step.reason, message.as_deref());
    }
    Ok(())
}

/// Puts the messages back into the reasons of nodes and of their jobs, if the actor may read them.
pub(crate) async fn reveal_in_nodes(db: &mut Db, actor: &Actor, nodes: &mut [StepNode]) -> Result<()> {
    for node in nodes {
        let latest = reveal_in_jobs(db, actor, &mut node.jobs).await?;
        reveal(&mut node.reason, latest.as_deref());
    }
    Ok(())
}

/// Puts the messages back into the reasons of jobs, if the actor may read them. The answer is the last message.
pub(crate) async fn reveal_in_jobs(db: &mut Db, actor: &Actor, jobs: &mut [JobSummary]) -> Result<Option<String>> {
    let mut message = None;
    if actor.may(Permission::ReadOutput) {
        for job in jobs.iter_mut().filter(|job| is_withheld(&job.reason)) {
            message = message_of_job(db, job).await?;
            reveal(&mut job.reason, message.as_deref());
        }
    }
    Ok(message)
}

/// The byte of a failure's reason from which on a task or a plugin wrote it.
fn start_of_message(outcome: &Outcome) -> Option<usize> {
    let reason = outcome.reason.as_deref().filter(|_| outcome.ending == JobEnding::Failed)?;
    // Only a program that ran has a result. One that was too large is empty, so it may have lost its `_error`.
    if let Some(result) = &outcome.result {
        let has_error = result.get("_error").is_some_and(|error| !error.is_null());
        return (has_error || !gives_only_exit_code(reason)).then_some(0);
    }
    let has_program = !CHECKS_WITHOUT_PROGRAM.iter().any(|name| reason.starts_with(name));
    let ends = BEFORE_LAST_ANSWER.iter().filter_map(|words| Some(reason.find(words)? + words.len()));
    ends.min().filter(|start| has_program && outcome.report.is_none() && !gives_only_exit_code(&reason[*start..]))
}

/// Whether the text is the agent's own sentence on how a task, a command, a service's program or the bootstrap exited.
fn gives_only_exit_code(text: &str) -> bool {
    let without_number = text.trim_end_matches(|character: char| character.is_ascii_digit());
    let subject =
        without_number.strip_suffix(" exited with ").or(without_number.strip_suffix(" was killed by signal "));
    subject.is_some_and(|subject| {
        let is_task = subject.strip_prefix("The task ").is_some_and(|name| !name.contains(' '));
        let is_service = subject.starts_with('“') && subject.ends_with('”') && subject.split(' ').count() == 2;
        is_task || is_service || ["The bootstrap", "The command"].contains(&subject)
    })
}

/// The message that stands behind a step's reason: that of the node which it names, or of the workflow that it ran.
async fn message_of_step(db: &mut Db, id: ExecutionId, step: &StepProgress) -> Result<Option<String>> {
    if let Some(child) = step.child {
        let Some(called) = db.execution(child).await? else { return Ok(None) };
        let Some(failed) = called.steps.iter().find(|step| names_step(&called.reason, step)) else { return Ok(None) };
        return Box::pin(message_of_step(db, child, failed)).await;
    }
    // The reason reads `NODE: …`, perhaps after a count of the nodes that failed.
    let Some((start, _)) = step.reason.as_ref().and_then(|reason| reason.split_once(": ")) else { return Ok(None) };
    let filter = StepNodeFilter { step: Some(&step.name), node: start.rsplit(' ').next(), state: None };
    let nodes = match db.step_nodes(id, filter, (None, 1)).await {
        // The page of an execution whose rows are damaged must still open.
        Err(thenward_store::Error::Unreadable { .. }) => return Ok(None),
        other => other?.items,
    };
    match nodes.iter().flat_map(|node| &node.jobs).rfind(|job| is_withheld(&job.reason)) {
        Some(job) => message_of_job(db, job).await,
        None => Ok(None),
    }
}

/// Whether an execution's reason is the failure of this step.
fn names_step(reason: &Option<String>, step: &StepProgress) -> bool {
    reason.as_ref().is_some_and(|reason| reason.starts_with(&format!("“{}” failed", step.name)))
}

async fn message_of_job(db: &mut Db, job: &JobSummary) -> Result<Option<String>> {
    let result = db.job_result(job.id).await?.unwrap_or_default();
    Ok(message_in(&result).map(str::to_owned))
}

/// Puts the message in a job's result back into a reason. The caller has checked that the actor may read output.
pub(crate) fn reveal_from(reason: &mut Option<String>, result: &JsonObject) {
    reveal(reason, message_in(result));
}

fn message_in(result: &JsonObject) -> Option<&str> {
    result.get("_error")?["msg"].as_str()
}

fn is_withheld(reason: &Option<String>) -> bool {
    reason.as_ref().is_some_and(|reason| reason.ends_with(WITHHELD))
}

fn reveal(reason: &mut Option<String>, message: Option<&str>) {
    let start = reason.as_ref().and_then(|reason| reason.strip_suffix(WITHHELD));
    if let Some((start, message)) = start.zip(message) {
        *reason = Some(format!("{start}{message}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_program_wrote_is_withheld() {
        let with_error = json!({ "_error": { "msg": "x" } });
        for (reason, result, expected) in [
            ("no disk", with_error.clone(), WITHHELD),
            ("The task a exited with 3", with_error, WITHHELD),
            ("no disk, in a result that was too large", json!({}), WITHHELD),
            ("The task a exited with 3", json!({}), "The task a exited with 3"),
            ("“stop web” exited with 1", json!({}), "“stop web” exited with 1"),
            ("load was not ready in time. BAD", json!(null), "load was not ready in time. The job's output says why"),
            ("tcp 80 was not ready in time. No answer", json!(null), "tcp 80 was not ready in time. No answer"),
        ] {
            let mut outcome = Outcome { result: result.as_object().cloned(), ..Outcome::failed(reason) };
            withhold(&mut outcome);
            assert_eq!(outcome.reason.as_deref(), Some(expected));
        }
    }
}
