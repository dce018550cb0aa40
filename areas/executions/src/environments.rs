//! The rules for running a node in another environment, which the driver applies and a preview predicts.

use thenward_core::Result;
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::run::Report;
use thenward_store::Db;
use thenward_store::record::Record;

/// Why nobody's execution could pin a node, if none could. `execution` is the one that asks, if it exists yet.
pub(crate) async fn why_cannot_pin(
    db: &mut Db,
    record: &Record,
    execution: Option<ExecutionId>,
) -> Result<Option<String>> {
    if record.tool == Some(Tool::Chef) {
        return Ok(Some("Chef does not use a node classifier, so a pin would do nothing".into()));
    }
    if let Some(environment) = &record.evidence.pin.environment {
        return Ok(Some(format!("An admin has pinned the node to {environment}")));
    }
    let other = other_open_pinner(db, record, execution).await?;
    Ok(other.map(|other| format!("Execution #{other} has pinned the node, and is still under way")))
}

/// The execution that has pinned the node, if that is still under way and is not `execution`.
pub(crate) async fn other_open_pinner(
    db: &mut Db,
    record: &Record,
    execution: Option<ExecutionId>,
) -> Result<Option<ExecutionId>> {
    let pinner = record.evidence.execution_pin.as_ref().map(|pin| pin.execution);
    let Some(other) = pinner.filter(|pinner| Some(*pinner) != execution) else { return Ok(None) };
    Ok(db.execution(other).await?.filter(|other| !other.state.has_ended()).map(|other| other.id))
}

pub(crate) fn describe_not_allowed(environment: &str) -> String {
    format!(
        "The node’s role does not allow {environment}. An admin can add a pattern to the role’s “trial_environments”"
    )
}

/// Says why a job's trial has failed, if the classifier would not give its environment.
pub(crate) fn why_trial_was_refused(record: &Record, job: JobId) -> Option<String> {
    let trial = record.trial.as_ref().filter(|trial| trial.job == job && !trial.is_allowed)?;
    record.placement.environment.as_ref().map(|_| describe_not_allowed(&trial.environment))
}

/// Why a good run does not count for an execution that has pinned its node, if it ran elsewhere.
pub(crate) fn why_pin_was_missed(record: &Record, execution: ExecutionId, report: &Report) -> Option<String> {
    let pinned = &record.evidence.execution_pin.as_ref().filter(|pin| pin.execution == execution)?.environment;
    let used = report.environment.as_ref().filter(|used| *used != pinned)?;
    Some(format!("Puppet ran in {used}, and not in {pinned}. A pin holds only if Thenward is the node’s classifier"))
}
