//! Starts an execution for a person or a token.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use thenward_core::{Actor, Error, Result};
use thenward_engine::ExecutionRow;
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::{count, shorten};
use thenward_model::executions::execution::{Execution, ExecutionId};
use thenward_model::executions::start::{Frozen, Narrowing, Start, StepPreview};
use thenward_model::fleet::secret_names::holds_placeholder;
use thenward_store::{Inputs, NewExecution, Origin, Write};
use uuid::Uuid;

use super::Executions;
use super::calendar::record_override;
use crate::planner::{Runnable, digest};
use crate::workflows::built_in;
use crate::workflows::ownership::require_for_commands;

const MAX_KEY_BYTES: usize = 255;

impl Executions {
    /// Starts a workflow, and gives the execution together with whether it is new.
    ///
    /// A second request with the same idempotency `key` starts nothing, and gives the first one's execution.
    pub async fn start_execution(
        &self,
        actor: &Actor,
        name: &str,
        mut start: Start,
        key: Option<&str>,
    ) -> Result<(Execution, bool)> {
        let who = actor.require_for(Permission::Run, name)?;
        thenward_core::refuse_placeholders(&start.parameters)?;
        if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(Error::Invalid(format!("An idempotency key must have from 1 to {MAX_KEY_BYTES} bytes")));
        }
        let Runnable { mut workflow, version, given, narrowing, limited_to } =
            self.planner.runnable(actor, name, &start).await?;
        require_for_commands(actor, &workflow)?;
        let mut parameters = workflow.bind(&given).map_err(Error::Invalid)?;
        let steps = self.planner.preview_steps(&workflow, &parameters).await?;
        if let Some(why) = steps.iter().find_map(|step| step.refusal.clone()) {
            return Err(Error::Invalid(why));
        }
        self.check_frozen(actor, &start.frozen, &steps).await?;
        if name == built_in::DECOMMISSION && version == 0 && start.removes.is_none() && !start.noop {
            return Err(Error::Invalid(
                "Give “removes”, the number of nodes that you expect this to decommission".into(),
            ));
        }
        let miscount = start.removes.and_then(|expected| freeze_removals(&mut start.frozen, &steps, expected).err());
        if start.at.is_some() {
            for step in steps.iter().filter(|step| step.is_resolved) {
                start.frozen.entry(step.name.clone()).or_insert_with(|| step.names());
            }
        }
        let has_changed = start.digest.as_ref().is_some_and(|previewed| *previewed != digest(&workflow));
        built_in::inputs::remove_unset(&mut workflow, &mut parameters);
        // People type passwords into commands, so viewers do not read one that is in no file.
        let is_typed_command = name == built_in::COMMAND && version == 0;
        let restricted = if is_typed_command { vec!["command".to_owned()] } else { Vec::new() };

        // A repeated request is answered before these two conflicts, since the first request may have caused them.
        let mut driver = self.executor.begin_for(actor, who).await?;
        if let Some(key) = key
            && let Some(earlier) = driver.write.execution_with_key(name, key).await?
        {
            drop(driver);
            return Ok((self.execution(actor, earlier).await?, false));
        }
        if has_changed {
            return Err(Error::Conflict(format!("{name} has changed since the preview. Preview it again")));
        }
        if let Some(why) = miscount {
            return Err(Error::Conflict(why));
        }
        let uuid = Uuid::new_v4();
        let new = NewExecution {
            uuid,
            workflow: Arc::new(workflow),
            version,
            started_by: who,
            idempotency_key: key,
            starts_at: start.at,
            parameters,
            restricted,
            inputs: Inputs { mode: start.mode(), root: uuid, sealed: Vec::new() },
            frozen: std::mem::take(&mut start.frozen),
            narrowing,
            origin: Origin { limited_to, owner: actor.as_owner(), ..Origin::default() },
            ..NewExecution::default()
        };
        let row = driver.create(new).await?.map_err(Error::Conflict)?;
        let id = row.id;
        driver.write.execution_note_starter(id).await?;
        audit_start(&mut driver.write, &row, &start).await?;
        if let Some(reason) = &start.override_blackouts {
            record_override(&mut driver.write, who, (id, name), reason).await?;
        }
        driver.start(row).await?;
        driver.commit().await?;
        Ok((self.execution(actor, id).await?, true))
    }

    /// Gives the options that would start an execution's workflow again, without its secrets.
    ///
    /// The answer is `None` if the execution's `only` is not recorded or is hidden from the actor, since the
    /// options would then cover more nodes.
    pub async fn execution_start(&self, actor: &Actor, id: ExecutionId) -> Result<Option<Start>> {
        let Execution { mut parameters, mode, .. } = self.execution(actor, id).await?;
        let narrowing = match self.core.read().execution_narrowing(id).await {
            Err(thenward_store::Error::Unreadable { .. }) => None,
            other => other?,
        };
        let Some(Narrowing { only, .. }) = narrowing else { return Ok(None) };
        if self.core.require_selector(actor, only.as_deref()).is_err() {
            return Ok(None);
        }
        parameters.retain(|_, value| !holds_placeholder(value));
        Ok(Some(Start { parameters, noop: mode.noop, reverse: mode.reverse, only, ..Start::default() }))
    }

    /// Fails unless each frozen list is for a step of the workflow, and names only nodes that the actor may aim it at.
    async fn check_frozen(&self, actor: &Actor, frozen: &Frozen, steps: &[StepPreview]) -> Result<()> {
        if frozen.is_empty() {
            return Ok(());
        }
        let snapshot = self.index.snapshot_for(actor).await?;
        let is_active = |name: &str| snapshot.named(name).is_some_and(|row| row.record.deactivated_at.is_none());
        let refuse = |what: &str, name: &str| Error::Invalid(format!("“frozen” names {what}: {}", shorten(name, 253)));
        for (name, waves) in frozen {
            let step = steps.iter().find(|step| step.name == *name);
            let step = step.ok_or_else(|| refuse("a step that the workflow does not have", name))?;
            let matched: HashSet<_> = step.waves.iter().flatten().map(|node| &node.name).collect();
            let mut seen = HashSet::new();
            for node in waves.iter().flatten() {
                if !is_active(node) || !seen.insert(node) {
                    return Err(refuse("a node that is unknown, or is twice in one step", node));
                }
                // Otherwise a user who is limited to some workflows could aim their steps at any node.
                if actor.limit().is_some() && !matched.contains(node) {
                    return Err(Error::Conflict(format!("“{name}” does not match {node} now. Preview it again")));
                }
            }
        }
        Ok(())
    }
}

/// Freezes the steps that remove nodes, and fails unless they would remove the `expected` number.
fn freeze_removals(frozen: &mut Frozen, steps: &[StepPreview], expected: u32) -> Result<(), String> {
    let mut removed = HashSet::new();
    for step in steps.iter().filter(|step| step.removes && step.is_resolved) {
        removed.extend(frozen.entry(step.name.clone()).or_insert_with(|| step.names()).concat());
    }
    if removed.len() != expected as usize {
        return Err(format!("The workflow would remove {}, and not {expected}", count(removed.len(), "node")));
    }
    Ok(())
}

async fn audit_start(write: &mut Write, row: &ExecutionRow, start: &Start) -> Result<()> {
    let id = row.id;
    // The parameters are read back from the stored execution, where the secret ones are hidden.
    let stored = write.execution(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
    let mut request = json!({
        "version": stored.version,
        "parameters": stored.parameters,
        "only": start.only,
        "noop": start.noop,
        "reverse": start.reverse,
    });
    if let Some(at) = start.at {
        request["at"] = json!(at);
    }
    if row.workflow.runs_commands() {
        request["commands"] = json!(row.workflow.commands());
    }
    let message = format!("{} was started", stored.workflow);
    Ok(write.audit_append("execution.started", &message, &Change::new(id, (), request)).await?)
}
