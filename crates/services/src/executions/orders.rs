//! Turns a stored job into an order. Templates are filled only now, so no secret is stored with a job.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde_json::Value;
use thenward_engine::{ExecutionRow, Job, Target};
use thenward_model::JsonObject;
use thenward_model::executions::protocol::{MAX_MESSAGE_BYTES, Order};
use thenward_model::executions::workflow::as_text;
use thenward_model::executions::workflow::template::{self, Detail, Reference};
use thenward_model::fleet::role::Placement;
use thenward_store::{Db, JobPlace};

use crate::{Error, Result, Services};

type Values = HashMap<Reference, Result<Value, String>>;

/// What the templates of one step, on one node if it has any, are filled from.
pub(super) struct Scope<'a> {
    pub services: &'a Services,
    pub execution: &'a ExecutionRow,
    pub parameters: JsonObject,
    pub is_noop: bool,
    pub node: Option<Target>,
}

impl Services {
    pub(crate) async fn order(&self, job: Job, place: JobPlace, node: &str) -> Result<Order> {
        let mut db = self.store.read();
        let (inputs, started_by) = db.execution_inputs(place.execution).await?;
        let parameters = self.unseal(&inputs)?;
        let mut action = Ok(job.action.clone());
        let mut secrets = Vec::new();
        let wanted =
            references(|note| template::fill_action(&mut job.action.clone(), &mut |reference, _| note(reference)));
        if !wanted.is_empty() || !parameters.is_empty() {
            let execution =
                db.execution_row(place.execution).await?.ok_or_else(|| Error::no_such("execution", place.execution))?;
            secrets = secrets_of_step(&execution, place.step, &parameters);
            let node = Some(Target { id: place.node, name: node.to_owned() });
            let values = Scope { services: self, execution: &execution, parameters, is_noop: inputs.mode.noop, node }
                .values(&mut db, wanted)
                .await?;
            action = action.and_then(|mut action| {
                template::fill_action(&mut action, &mut |reference, _| values[reference].clone()).map(|()| action)
            });
        }
        if !secrets.is_empty()
            && let Some(Placement { role: Some(role), is_claimed: true, .. }) =
                db.node_named(node).await?.map(|row| row.record.placement)
        {
            secrets.clear();
            action = Err(format!(
                "This step uses a secret, and nothing but the node's own word gives it the role {role}. Pin it, or give the role a rule over names"
            ));
        }
        let until = |time: DateTime<Utc>| (time - thenward_store::now()).to_std().unwrap_or_default();
        if serde_json::to_vec(&action).is_ok_and(|json| json.len() > MAX_MESSAGE_BYTES / 2) {
            action =
                Err(format!("With its templates filled, the action is larger than {} MiB", MAX_MESSAGE_BYTES >> 21));
        }
        let start_within = until(job.start_by);
        let finish_within = until(job.finish_by);
        Ok(Order { job: job.id, action, secrets, execution: inputs.root, started_by, start_within, finish_within })
    }
}

/// All that the step's actions use, since a later one may print what an earlier one wrote. The node gets no others.
fn secrets_of_step(execution: &ExecutionRow, step: usize, parameters: &JsonObject) -> Vec<String> {
    let mut actions =
        execution.workflow.steps[step].rollout().map(|rollout| rollout.actions.clone()).unwrap_or_default();
    let used = references(|note| {
        actions.iter_mut().try_for_each(|action| template::fill_action(action, &mut |reference, _| note(reference)))
    });
    let is_used_secret =
        |name: &str| execution.workflow.is_secret(name) && used.contains(&Reference::Parameter(name.to_owned()));
    parameters.iter().filter(|(name, _)| is_used_secret(name)).map(|(_, value)| as_text(value)).collect()
}

/// What `fill` asks for, found by letting it run dry.
pub(super) fn references(fill: impl FnOnce(template::Lookup<'_>) -> Result<(), String>) -> Vec<Reference> {
    let mut asked = Vec::new();
    let mut note = |reference: &Reference| {
        asked.push(reference.clone());
        Ok(Value::Null)
    };
    fill(&mut note).ok();
    asked
}

impl Scope<'_> {
    pub async fn fill_object(&self, db: &mut Db, mut object: JsonObject) -> Result<Result<JsonObject, String>> {
        let wanted = references(|note| template::fill_object(&mut object.clone(), note));
        let values = self.values(db, wanted).await?;
        Ok(template::fill_object(&mut object, &mut |reference| values[reference].clone()).map(|()| object))
    }

    pub async fn values(&self, db: &mut Db, references: Vec<Reference>) -> Result<Values> {
        let mut values = Values::new();
        for reference in references {
            let value = match self.value(db, &reference).await? {
                // The task that would have given it did not run.
                Err(_) if self.is_noop => Ok("(not known in a noop)".into()),
                value => value,
            };
            values.insert(reference, value);
        }
        Ok(values)
    }

    async fn value(&self, db: &mut Db, reference: &Reference) -> Result<Result<Value, String>> {
        let (nodes, step, detail, all) = match reference {
            Reference::Parameter(name) => {
                return Ok(self.parameters.get(name).cloned().ok_or_else(|| format!("There is no parameter “{name}”")));
            }
            Reference::Node(detail) => (Vec::from_iter(self.node.clone()), 0, detail, false),
            Reference::Step { step: name, detail, all } => {
                let step = self.execution.workflow.position(name).ok_or_else(|| Error::no_such("step", name))?;
                let nodes = db.step_successes(self.execution.id, step, if *all { u32::MAX } else { 1 }).await?;
                if nodes.is_empty() && !all {
                    return Ok(Err(format!("No node succeeded in “{name}”, so it has nothing to pass on")));
                }
                (nodes, step, detail, *all)
            }
        };
        let (found, what): (HashMap<_, _>, _) = match detail {
            Detail::Name => (nodes.iter().map(|node| (node.id, node.name.as_str().into())).collect(), String::new()),
            // Reading every node's whole facts for every job would not scale, so a list holds plain values only.
            Detail::Fact(path) if all => (self.services.fact_of_all(path).await?, format!("fact {path}")),
            Detail::Fact(path) => {
                let mut found = HashMap::new();
                for node in &nodes {
                    found.extend(
                        db.facts_of(node.id).await?.read(|facts| path.pick(facts))?.map(|value| (node.id, value)),
                    );
                }
                (found, format!("fact {path}"))
            }
            Detail::Output(path) => {
                let results = db
                    .job_results(self.execution.id, step, &nodes.iter().map(|node| node.id).collect::<Vec<_>>())
                    .await?;
                (
                    results.iter().filter_map(|(node, result)| Some((*node, path.find(result)?.clone()))).collect(),
                    format!("output {path}"),
                )
            }
        };
        let value_of =
            |node: &Target| found.get(&node.id).cloned().ok_or_else(|| format!("{} has no {what}", node.name));
        Ok(nodes
            .iter()
            .map(value_of)
            .collect::<Result<Vec<_>, _>>()
            .map(|mut values| if all { values.into() } else { values.pop().unwrap_or_default() }))
    }
}
