//! Making an execution, for a person or for a step of another.

use std::collections::HashSet;
use std::sync::Arc;

use thenward_engine::ExecutionRow;
use thenward_model::JsonObject;
use thenward_model::access::Permission;
use thenward_model::execution::{Execution, ExecutionId, ExecutionState};
use thenward_model::selector::Selector;
use thenward_model::start::{Frozen, Start};
use thenward_model::text::shorten;
use thenward_model::workflow::{HIDDEN, Overlap, Work, Workflow};
use thenward_store::{Inputs, NewExecution, Write};
use uuid::Uuid;

use super::Driver;
use super::orders::Scope;
use crate::{Actor, Error, Result, Services, secret};

const MAX_KEY_BYTES: usize = 255;

impl Services {
    /// A second request with the same `key` gives the first one's execution. Also answers whether it is new.
    pub async fn start_execution(
        &self,
        actor: &Actor,
        name: &str,
        start: Start,
        key: Option<&str>,
    ) -> Result<(Execution, bool)> {
        let who = actor.require(Permission::Operate)?;
        if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(Error::Invalid(format!("An idempotency key has from 1 to {MAX_KEY_BYTES} bytes")));
        }
        let (workflow, version) = self.runnable(actor, name, &start).await?;
        let parameters = workflow.bind(&start.parameters).map_err(Error::Invalid)?;
        // This also reads the facts that the steps will need, which must not first happen under the writer lock.
        let steps = self.preview_steps(&workflow, &parameters).await?;
        self.check_frozen(&start.frozen, &steps.iter().map(|step| step.name.as_str()).collect()).await?;
        let is_as_previewed = start.digest.as_ref().is_none_or(|seen| *seen == digest(&workflow));

        let mut driver = Driver::begin(self, Some(who)).await?;
        if let Some(key) = key
            && let Some(earlier) = driver.write.execution_with_key(name, key).await?
        {
            drop(driver);
            return Ok((self.execution(actor, earlier).await?, false));
        }
        if !is_as_previewed {
            return Err(Error::Conflict(format!("{name} is no longer what was previewed. Preview it again")));
        }
        let uuid = Uuid::new_v4();
        let inputs = Inputs { mode: start.mode(), root: uuid, sealed: Vec::new() };
        let (workflow, frozen) = (Arc::new(workflow), start.frozen);
        let new = NewExecution {
            uuid,
            workflow,
            version,
            started_by: who,
            idempotency_key: key,
            parameters,
            inputs,
            frozen,
            ..NewExecution::default()
        };
        let row = self.create(&mut driver.write, new).await?.map_err(Error::Conflict)?;
        let id = row.id;
        driver.start(row).await?;
        driver.commit().await?;
        Ok((self.execution(actor, id).await?, true))
    }

    /// The workflow as it would be run, and its version.
    pub(crate) async fn runnable(&self, actor: &Actor, name: &str, start: &Start) -> Result<(Workflow, u32)> {
        let (file, mode) = (self.workflow_to_run(actor, name).await?, start.mode());
        let mut workflow = self.sound_workflow(actor, name, &file.source).await?;
        if let Some(only) = start.only.as_deref().filter(|only| !only.trim().is_empty()) {
            Selector::parse(only)?;
            if only.contains("{{") {
                return Err(Error::Invalid("“only” cannot hold “{{”, which starts a template".into()));
            }
            workflow.limit(only);
        }
        if mode.reverse {
            workflow = workflow.reversed();
        }
        Ok((if mode.noop { workflow.noop() } else { workflow }, file.version))
    }

    /// The execution for a step that runs another workflow, or why there can be none.
    pub(super) async fn create_child(
        &self,
        write: &mut Write,
        parent: &ExecutionRow,
        step: usize,
    ) -> Result<Result<ExecutionRow, String>> {
        let Work::Workflow(call) = &parent.workflow.steps[step].work else {
            return Err(Error::internal("Only a call has a child"));
        };
        let (inputs, _) = write.execution_inputs(parent.id).await?;
        let scope = Scope {
            services: self,
            execution: parent,
            parameters: self.unseal(&inputs)?,
            is_noop: inputs.mode.noop,
            node: None,
        };
        let parameters =
            match scope.fill_object(write, call.parameters.clone()).await?.and_then(|given| call.workflow.bind(&given))
            {
                Ok(parameters) => parameters,
                Err(why) => return Ok(Err(why)),
            };
        let prefix = format!("{}/", parent.workflow.steps[step].name);
        let frozen = write.execution_frozen(parent.id).await?.into_iter();
        let new = NewExecution {
            uuid: Uuid::new_v4(),
            workflow: Arc::new(call.workflow.clone()),
            version: call.version,
            started_by: &parent.started_by,
            parent: Some((parent.id, step)),
            origin: write.execution_origin(parent.id).await?,
            parameters,
            inputs,
            frozen: frozen.filter_map(|(name, waves)| Some((name.strip_prefix(&prefix)?.to_owned(), waves))).collect(),
            ..NewExecution::default()
        };
        self.create(write, new).await
    }

    pub(super) fn unseal(&self, inputs: &Inputs) -> Result<JsonObject> {
        let json = self
            .ca
            .sealer
            .open(&inputs.sealed)
            .ok_or_else(|| Error::internal("Stored parameters cannot be decrypted"))?;
        serde_json::from_slice(&json).map_err(Error::internal)
    }

    /// Seals the parameters, and applies the workflow's rule on overlaps.
    pub(crate) async fn create(
        &self,
        write: &mut Write,
        mut new: NewExecution<'_>,
    ) -> Result<Result<ExecutionRow, String>> {
        if new.workflow.overlap != Overlap::Allow && !new.inputs.mode.noop {
            new.behind = write.execution_open(&new.workflow.name, None).await?;
        }
        if let Some(other) = new.behind.filter(|_| new.workflow.overlap == Overlap::Refuse) {
            return Ok(Err(in_the_way(&new.workflow, other)));
        }
        let sealed = self.ca.sealer.seal(serde_json::to_vec(&new.parameters).map_err(Error::internal)?);
        new.inputs.sealed = sealed.ok_or_else(|| Error::internal("Parameters cannot be encrypted"))?;
        new.parameters
            .iter_mut()
            .filter(|(name, _)| new.workflow.is_secret(name))
            .for_each(|(_, value)| *value = HIDDEN.into());
        Ok(Ok(write.execution_create(new).await?))
    }

    async fn check_frozen(&self, frozen: &Frozen, steps: &HashSet<&str>) -> Result<()> {
        let mut known = HashSet::new();
        if !frozen.is_empty() {
            known.extend(self.fleet(&[]).await?.active().map(|row| row.node.name.clone()));
        }
        let refuse =
            |what: &str, name: &str| Err(Error::Invalid(format!("“frozen” names {what}: {}", shorten(name, 253))));
        for (step, waves) in frozen {
            let mut seen = HashSet::new();
            match waves.iter().flatten().find(|node| !known.contains(*node) || !seen.insert(*node)) {
                _ if !steps.contains(step.as_str()) => return refuse("a step that the workflow does not have", step),
                Some(node) => return refuse("a node that is unknown, or is twice in one step", node),
                None => {}
            }
        }
        Ok(())
    }
}

pub(super) fn digest(workflow: &Workflow) -> String {
    secret::digest(&serde_json::to_string(workflow).unwrap_or_default())
}

/// Bringing a failed execution back is a start too.
pub(super) async fn obstacle_to_revival(write: &mut Write, row: &ExecutionRow) -> Result<Option<String>> {
    if row.state != ExecutionState::Failed || row.workflow.overlap == Overlap::Allow {
        return Ok(None);
    }
    Ok(write.execution_open(&row.workflow.name, None).await?.map(|other| in_the_way(&row.workflow, other)))
}

fn in_the_way(workflow: &Workflow, other: ExecutionId) -> String {
    format!("{} is already under way, as execution #{other}, and does not allow overlaps", workflow.name)
}
