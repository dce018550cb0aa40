//! Starts the execution of a trigger, and records the events that caused it, inside a caller's transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_core::Result;
use thenward_core::owners::owner_may;
use thenward_executions::{Driver, Runnable, acting};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::quoted;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Trigger;
use thenward_store::{Acting, Initiator, Inputs, NewExecution, Origin, TriggerRow};
use uuid::Uuid;

/// The size of the `nodes` parameter, at most, so that it fits into a selector. Other nodes get the next execution.
const MAX_NODES_BYTES: usize = 48 << 10;

/// A workflow with this parameter gets the environment of a push, and one execution for each environment.
const ENVIRONMENT: &str = "environment";

pub(super) enum Launch {
    Started(ExecutionId),
    /// The execution could not be created, for this reason.
    Refused(String),
}

/// Starts a trigger's workflow for as many of the gathered events as fit, and takes those events off the trigger.
///
/// `skips` has the nodes that the execution must leave alone, each with the reason. The caller stores `row`.
pub(super) async fn start_workflow(
    driver: &mut Driver<'_>,
    row: &mut TriggerRow,
    trigger: &Trigger,
    runnable: Runnable,
    skips: BTreeMap<String, String>,
) -> Result<Launch> {
    let Runnable { workflow, version, limited_to, .. } = runnable;
    let mut given = trigger.parameters.clone();
    let mut waiting_nodes = driver.write.causes_nodes(&row.name).await?;
    let mut other_branch = None;
    if workflow.parameter(ENVIRONMENT).is_some() && !given.contains_key(ENVIRONMENT) {
        let pushes = driver.write.causes_from_git(&row.name).await?;
        let environment = pushes.first().and_then(|push| push.what.details.get(ENVIRONMENT));
        other_branch = pushes.iter().find(|push| push.what.details.get(ENVIRONMENT) != environment).map(|push| push.id);
        given.extend(environment.map(|name| (ENVIRONMENT.to_owned(), name.clone())));
        waiting_nodes.retain(|(_, first_event)| other_branch.is_none_or(|push| *first_event < push));
    }
    let mut batch = Batch::that_fits(waiting_nodes);
    batch.first_left_out = batch.first_left_out.or(other_branch);
    given.insert("nodes".into(), batch.nodes.into());
    if let Some(first) = driver.write.cause_waiting_longest(&row.name).await? {
        given.insert("event_id".into(), first.id.into());
        given.insert("event".into(), first.what.kind.as_str().into());
    }
    let parameters = match workflow.bind(&given) {
        Ok(parameters) => parameters,
        Err(why) => return Ok(Launch::Refused(why)),
    };
    let owner = acting::owner_of(&mut driver.write, &Acting::Triggers(workflow.name.clone())).await?;
    if workflow.runs_commands() && !owner_may(&mut driver.write, owner, Permission::RunCommands).await? {
        return Ok(Launch::Refused(
            "The workflow runs a command, and the owner of its triggers may not run commands".into(),
        ));
    }
    let origin = Origin { skips, limited_to, owner, ..Origin::default() };
    let new = NewExecution { workflow: Arc::new(workflow), version, parameters, origin, ..NewExecution::default() };
    let before_event = batch.first_left_out.unwrap_or(i64::MAX);
    let launch = start_execution(driver, row, trigger, new, before_event).await?;
    if let Launch::Started(_) = launch {
        let handled = driver.write.causes_forget(&row.name, before_event).await?;
        if batch.first_left_out.is_none() {
            row.pace.burst = None;
        } else if let Some(burst) = &mut row.pace.burst {
            burst.events = burst.events.saturating_sub(handled);
        }
    }
    Ok(launch)
}

/// Starts `new`, caused by the trigger's events before `before_event`, and counts the start against `pacing`'s rate.
pub(super) async fn start_execution(
    driver: &mut Driver<'_>,
    row: &mut TriggerRow,
    pacing: &Trigger,
    new: NewExecution<'_>,
    before_event: i64,
) -> Result<Launch> {
    let uuid = Uuid::new_v4();
    let depth = row.pace.burst.map_or(0, |burst| burst.depth) + 1;
    let origin = Origin { initiator: Some(Initiator::Trigger(row.name.clone())), depth, ..new.origin };
    let inputs = Inputs { root: uuid, ..Inputs::default() };
    let execution = match driver.create(NewExecution { uuid, started_by: AUTOMATION, inputs, origin, ..new }).await? {
        Ok(execution) => execution,
        Err(why) => return Ok(Launch::Refused(why)),
    };
    let id = execution.id;
    driver.write.causes_assign(&row.name, before_event, id).await?;
    row.pace.count_start(pacing, driver.write.now());
    row.last_execution = Some(id);
    driver.start(execution).await?;
    Ok(Launch::Started(id))
}

/// The nodes that one execution is started for.
struct Batch {
    nodes: Vec<String>,
    /// The first event that is left for the next execution, if one is.
    first_left_out: Option<i64>,
}

impl Batch {
    /// `waiting` has each node with the id of its first event, in the order of those events.
    fn that_fits(waiting: Vec<(String, i64)>) -> Self {
        let mut nodes = Vec::new();
        let mut bytes = 0;
        for (node, first_event) in waiting {
            bytes += quoted(&node).len() + ", ".len();
            if bytes > MAX_NODES_BYTES {
                return Self { nodes, first_left_out: Some(first_event) };
            }
            nodes.push(node);
        }
        Self { nodes, first_left_out: None }
    }
}
