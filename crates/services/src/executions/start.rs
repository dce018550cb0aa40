//! Making an execution, for a person or for a step of another.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use thenward_engine::ExecutionRow;
use thenward_model::JsonObject;
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::{count, shorten};
use thenward_model::executions::execution::{Execution, ExecutionId, ExecutionState};
use thenward_model::executions::start::{Frozen, Start, StepPreview};
use thenward_model::executions::workflow::{HIDDEN, Overlap, Work, Workflow};
use thenward_model::fleet::selector::Selector;
use thenward_store::{Inputs, NewExecution, Origin, Write};
use uuid::Uuid;

use super::Driver;
use super::orders::Scope;
use crate::{Actor, Error, Result, Services, built_in, secret};

const MAX_KEY_BYTES: usize = 255;

/// A workflow as it would be run.
pub struct Runnable {
    pub workflow: Workflow,
    pub version: u32,
    /// The selector that its starter is limited to, or else whoever saved it.
    pub limited_to: Option<String>,
    pub saver_stands: bool,
}

impl Services {
    /// A second request with the same `key` gives the first one's execution. Also answers whether it is new.
    pub async fn start_execution(
        &self,
        actor: &Actor,
        name: &str,
        mut start: Start,
        key: Option<&str>,
    ) -> Result<(Execution, bool)> {
        let who = actor.require_for(Permission::Run, name)?;
        if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(Error::Invalid(format!("An idempotency key has from 1 to {MAX_KEY_BYTES} bytes")));
        }
        let Runnable { workflow, version, limited_to, .. } = self.runnable(actor, name, &start).await?;
        let parameters = workflow.bind(&start.parameters).map_err(Error::Invalid)?;
        // This also reads the facts that the steps will need, which must not first happen under the writer lock.
        let steps = self.preview_steps(&workflow, &parameters).await?;
        self.check_frozen(actor, &start.frozen, &steps).await?;
        let miscount = match start.removes {
            Some(said) => freeze_removals(&mut start.frozen, &steps, said).err(),
            None if (name, version) == (built_in::DECOMMISSION, 0) && !start.noop => {
                return Err(Error::Invalid("Say in “removes” how many nodes this is to decommission".into()));
            }
            None => None,
        };
        let is_as_previewed = start.digest.as_ref().is_none_or(|seen| *seen == digest(&workflow));

        let services = self.acting_for(actor);
        let mut driver = Driver::begin(&services, Some(who)).await?;
        if let Some(key) = key
            && let Some(earlier) = driver.write.execution_with_key(name, key).await?
        {
            drop(driver);
            return Ok((self.execution(actor, earlier).await?, false));
        }
        if !is_as_previewed {
            return Err(Error::Conflict(format!("{name} is no longer what was previewed. Preview it again")));
        }
        if let Some(why) = miscount {
            return Err(Error::Conflict(why));
        }
        let uuid = Uuid::new_v4();
        let inputs = Inputs { mode: start.mode(), root: uuid, sealed: Vec::new() };
        let workflow = Arc::new(workflow);
        let frozen = start.frozen;
        let new = NewExecution {
            uuid,
            workflow,
            version,
            started_by: who,
            idempotency_key: key,
            parameters,
            inputs,
            frozen,
            origin: Origin { limited_to, ..Origin::default() },
            ..NewExecution::default()
        };
        let row = self.create(&mut driver.write, new).await?.map_err(Error::Conflict)?;
        let id = row.id;
        let shown = driver.write.execution(id).await?.map(|stored| stored.parameters);
        let asked = json!({ "version": version, "parameters": shown, "only": start.only, "noop": start.noop, "reverse": start.reverse });
        driver
            .write
            .audit_append("execution.started", &format!("{name} was started"), &Change::new(id, (), asked))
            .await?;
        driver.start(row).await?;
        driver.commit().await?;
        Ok((self.execution(actor, id).await?, true))
    }

    pub(crate) async fn runnable(&self, actor: &Actor, name: &str, start: &Start) -> Result<Runnable> {
        let file = self.workflow_to_run(actor, name).await?;
        let mode = start.mode();
        let saver = crate::limits::saver(&mut self.store.read(), name, file.version).await?;
        let version = file.version;
        let mut workflow = self.confined_workflow(file).await?;
        actor.own_nodes().into_iter().for_each(|own| workflow.limit(own));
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
        Ok(Runnable {
            workflow: if mode.noop { workflow.noop() } else { workflow },
            version,
            saver_stands: saver.as_ref().is_none_or(|saver| saver.stands),
            limited_to: actor.own_nodes().map(str::to_owned).or(saver.and_then(|saver| saver.rights.nodes)),
        })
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
        // Not random, so that a restored database names the same jobs, which the nodes then do not run again.
        let place = format!("child {step} {}", write.execution_children(parent.id, step).await?);
        let new = NewExecution {
            uuid: Uuid::new_v5(&parent.uuid, place.as_bytes()),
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

    async fn check_frozen(&self, actor: &Actor, frozen: &Frozen, steps: &[StepPreview]) -> Result<()> {
        let mut known = HashSet::new();
        if !frozen.is_empty() {
            known.extend(self.fleet_for(actor, &[]).await?.active().map(|row| row.node.name.clone()));
        }
        let refuse = |what: &str, name: &str| Error::Invalid(format!("“frozen” names {what}: {}", shorten(name, 253)));
        for (name, waves) in frozen {
            let step = steps.iter().find(|step| step.name == *name);
            let step = step.ok_or_else(|| refuse("a step that the workflow does not have", name))?;
            let mut seen = HashSet::new();
            let matched = step.waves.iter().flatten().map(|node| &node.name).collect::<HashSet<_>>();
            for node in waves.iter().flatten() {
                if !known.contains(node) || !seen.insert(node) {
                    return Err(refuse("a node that is unknown, or is twice in one step", node));
                }
                // Or a list would aim a named workflow's steps at any node.
                if actor.limit().is_some() && !matched.contains(node) {
                    return Err(Error::Conflict(format!("“{name}” does not match {node} now. Preview it again")));
                }
            }
        }
        Ok(())
    }
}

/// Holds the steps that remove nodes to those that were counted.
fn freeze_removals(frozen: &mut Frozen, steps: &[StepPreview], said: u32) -> Result<(), String> {
    let mut leaving = HashSet::new();
    for step in steps.iter().filter(|step| step.removes && step.is_resolved) {
        leaving.extend(frozen.entry(step.name.clone()).or_insert_with(|| step.names()).concat());
    }
    match leaving.len() == said as usize {
        true => Ok(()),
        false => Err(format!("It would remove {}, and not {said}", count(leaving.len(), "node"))),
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
