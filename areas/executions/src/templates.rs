//! Finds the values for a step's templates: parameters, and the names, facts and outputs of nodes.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;
use thenward_core::{Core, Error, Result};
use thenward_engine::{ExecutionRow, Target};
use thenward_fleet::{NodeIndex, pick};
use thenward_model::JsonObject;
use thenward_model::executions::task::SENSITIVE_KEY;
use thenward_model::executions::workflow::Action;
use thenward_model::executions::workflow::template::{self, Detail, Reference};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::fleet::selector::FactPath;
use thenward_store::Db;

/// How many nodes' facts are read from the database at a time.
const FACTS_BATCH: usize = 100;

/// The value of each reference, or the reason why it has none.
pub type Values = HashMap<Reference, Result<Value, String>>;

/// What the templates of one step are filled from.
pub struct TemplateContext<'a> {
    pub core: &'a Core,
    pub execution: &'a ExecutionRow,
    pub parameters: JsonObject,
    pub is_noop: bool,
    /// The node of the job, if the templates are a job's.
    pub node: Option<Target>,
    /// A quicker source for one fact of many nodes. It is `None` inside a transaction, which must not use the index.
    pub index: Option<&'a NodeIndex>,
}

/// Lists the references that `fill` looks up, by letting it fill in nulls.
pub fn references(fill: impl FnOnce(template::Lookup<'_>) -> Result<(), String>) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut record = |reference: &Reference| {
        found.push(reference.clone());
        Ok(Value::Null)
    };
    fill(&mut record).ok();
    found
}

/// Lists the references in an action.
pub fn references_of(action: &Action) -> Vec<Reference> {
    references(|lookup| template::fill_action(&mut action.clone(), &mut |reference, _| lookup(reference)))
}

impl TemplateContext<'_> {
    /// Fills every template in `object`. The inner error is the step's reason to fail.
    pub async fn fill_object(&self, db: &mut Db, mut object: JsonObject) -> Result<Result<JsonObject, String>> {
        let wanted = references(|lookup| template::fill_object(&mut object.clone(), lookup));
        let values = self.values(db, wanted).await?;
        let filled = template::fill_object(&mut object, &mut |reference| values[reference].clone());
        Ok(filled.map(|()| object))
    }

    /// Names the keys of `object` whose templates use something that a viewer may not read.
    pub async fn restricted_keys(&self, db: &mut Db, object: &JsonObject, names: &SecretNames) -> Result<Vec<String>> {
        let inherited = db.execution(self.execution.id).await?.map(|own| own.restricted).unwrap_or_default();
        let is_restricted = |(reference, value): (&Reference, &Result<Value, String>)| {
            let is_whole = |path: &FactPath| {
                value.as_ref().is_ok_and(|value| matches!(names.shown_fact(path, value), Some(Cow::Borrowed(_))))
            };
            match reference {
                Reference::Parameter(name) => inherited.contains(name) || !is_whole(&FactPath::top(name)),
                Reference::Node(detail) | Reference::Step { detail, .. } => match detail {
                    Detail::Name => false,
                    Detail::Fact(path) => !is_whole(path),
                    Detail::Output(_) => true,
                },
            }
        };
        let mut keys = Vec::new();
        for (key, value) in object {
            let used = references(|lookup| template::fill_value(&mut value.clone(), lookup));
            if self.values(db, used).await?.iter().any(is_restricted) {
                keys.push(key.clone());
            }
        }
        Ok(keys)
    }

    pub async fn values(&self, db: &mut Db, references: Vec<Reference>) -> Result<Values> {
        let mut values = Values::new();
        for reference in references {
            let value = match self.value(db, &reference).await? {
                // The task that would have given the value did not run.
                Err(_) if self.is_noop => Ok("(not known in a noop)".into()),
                value => value,
            };
            values.insert(reference, value);
        }
        Ok(values)
    }

    async fn value(&self, db: &mut Db, reference: &Reference) -> Result<Result<Value, String>> {
        match reference {
            Reference::Parameter(name) => {
                Ok(self.parameters.get(name).cloned().ok_or_else(|| format!("There is no parameter “{name}”")))
            }
            Reference::Node(detail) => match &self.node {
                Some(node) => self.detail_of_one(db, 0, node, detail).await,
                None => Ok(Ok(Value::Null)),
            },
            Reference::Step { step: name, detail, all } => {
                let step = self.execution.workflow.position(name).ok_or_else(|| Error::no_such("step", name))?;
                let nodes = db.step_successes(self.execution.id, step, if *all { u32::MAX } else { 1 }).await?;
                match nodes.first() {
                    _ if *all => self.detail_of_each(db, step, &nodes, detail).await,
                    Some(node) => self.detail_of_one(db, step, node, detail).await,
                    None => Ok(Err(format!("No node succeeded in “{name}”, so it has nothing to pass on"))),
                }
            }
        }
    }

    /// One node's name, whole fact, or output in `step`.
    async fn detail_of_one(
        &self,
        db: &mut Db,
        step: usize,
        node: &Target,
        detail: &Detail,
    ) -> Result<Result<Value, String>> {
        let value = match detail {
            Detail::Name => Some(node.name.as_str().into()),
            Detail::Fact(path) => db.facts_of(node.id).await?.read(|facts| path.pick(facts))?,
            Detail::Output(path) => self.outputs(db, step, &[node.id], path).await?.remove(&node.id),
        };
        Ok(value.ok_or_else(|| describe_missing(node, detail)))
    }

    /// A list with each node's name, fact, or output in `step`.
    async fn detail_of_each(
        &self,
        db: &mut Db,
        step: usize,
        nodes: &[Target],
        detail: &Detail,
    ) -> Result<Result<Value, String>> {
        let ids: Vec<_> = nodes.iter().map(|node| node.id).collect();
        let found = match detail {
            Detail::Name => nodes.iter().map(|node| (node.id, node.name.as_str().into())).collect(),
            Detail::Fact(path) => self.facts(db, &ids, path).await?,
            Detail::Output(path) => self.outputs(db, step, &ids, path).await?,
        };
        let value_of = |node: &Target| found.get(&node.id).cloned().ok_or_else(|| describe_missing(node, detail));
        Ok(nodes.iter().map(value_of).collect())
    }

    /// One fact of many nodes, with large values cut as the index cuts them.
    ///
    /// Reading every node's whole facts for every job would not scale, so a list holds plain values only.
    async fn facts(&self, db: &mut Db, nodes: &[NodeId], path: &FactPath) -> Result<HashMap<NodeId, Value>> {
        if let Some(index) = self.index {
            return index.fact_of_all(path).await;
        }
        let mut found = HashMap::new();
        for batch in nodes.chunks(FACTS_BATCH) {
            for (node, documents) in db.facts_of_each(batch).await? {
                let value = documents.read(|facts| pick(std::slice::from_ref(path), facts))?.pop().flatten();
                found.extend(value.map(|value| (node, value)));
            }
        }
        Ok(found)
    }

    async fn outputs(
        &self,
        db: &mut Db,
        step: usize,
        nodes: &[NodeId],
        path: &FactPath,
    ) -> Result<HashMap<NodeId, Value>> {
        let mut results = Vec::new();
        if path.keys()[0] == SENSITIVE_KEY {
            for (node, sealed) in db.job_sealed_outputs(self.execution.id, step, nodes).await? {
                results.push((node, JsonObject::from_iter([(SENSITIVE_KEY.into(), self.core.unseal_json(&sealed)?)])));
            }
        } else {
            results = db.job_results(self.execution.id, step, nodes).await?;
        }
        Ok(results.iter().filter_map(|(node, result)| Some((*node, path.find(result)?.clone()))).collect())
    }
}

fn describe_missing(node: &Target, detail: &Detail) -> String {
    match detail {
        Detail::Name => format!("{} has no name", node.name),
        Detail::Fact(path) => format!("{} has no fact {path}", node.name),
        Detail::Output(path) => format!("{} has no output {path}", node.name),
    }
}
