//! The workflows that groups and healing run. They are written as files are, and go through the same checker.

use std::sync::Arc;

use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::NewEvent;
use thenward_model::core::text::quoted;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::Workflow;
use thenward_model::fleet::role::Subscriptions;
use thenward_model::machines::group::GroupDefinition;
use thenward_model::machines::machine::prefix_for;
use thenward_store::{Inputs, NewExecution, Origin};
use uuid::Uuid;

use crate::executions::Driver;
use crate::{Actor, Error, Result, Services};

/// Steps, each after the one before.
#[derive(Default)]
pub struct Plan {
    steps: JsonObject,
    last: Option<&'static str>,
}

impl Plan {
    /// With `question`, a person must first say yes.
    pub fn new(question: Option<String>) -> Self {
        question
            .into_iter()
            .fold(Self::default(), |plan, question| plan.then("approve", json!({ "approval": question })))
    }

    pub fn then(mut self, name: &'static str, mut step: Value) -> Self {
        step["after"] = Vec::from_iter(self.last.replace(name)).into();
        step.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        self.steps.insert(name.into(), step);
        self
    }

    /// `unfinished` were made earlier and never converged.
    pub fn add(self, group: &GroupDefinition, count: u32, unfinished: &[String]) -> Self {
        // Of its own, so that the next step finds these machines and no others.
        let prefix =
            format!("{}-{}", prefix_for(&format!("{:.34}", group.role)), &Uuid::new_v4().simple().to_string()[..4]);
        let GroupDefinition { provider, role, environment, within, ready, .. } = group;
        let provision = json!({ "provision": provider, "role": role, "environment": environment, "count": count, "prefix": prefix, "within": within, "overdue": "destroy" });
        let others = if unfinished.is_empty() { String::new() } else { format!(" or {}", named(unfinished)) };
        let converge = json!({ "nodes": format!("name ~ {}{others}", quoted(&format!("^{prefix}-"))), "do": "converge", "ready": ready });
        self.then("provision", provision).then("converge", converge)
    }

    /// One that is offline cannot be drained. With `must_drain` false, nor need a broken one be.
    pub fn remove(self, group: &GroupDefinition, names: &[String], must_drain: bool) -> Self {
        let nodes = named(names);
        let online = format!("{nodes} and presence = \"online\"");
        let tolerate = if must_drain { 0 } else { names.len() };
        let drain = |actions| json!({ "nodes": online, "allow_empty": true, "tolerate": tolerate, "do": actions });
        let drained = group.drain.iter().fold(self, |plan, actions| plan.then("drain", drain(actions)));
        drained.then("destroy", json!({ "destroy": nodes, "at_most": names.len() }))
    }

    pub fn follow_with(self, dependants: Option<String>) -> Self {
        let converge =
            |nodes| json!({ "nodes": nodes, "allow_empty": true, "batch": 25, "tolerate": "10%", "do": "converge" });
        dependants.into_iter().fold(self, |plan, nodes| plan.then("dependants", converge(nodes)))
    }
}

fn named(names: &[String]) -> String {
    format!("name in [{}]", names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", "))
}

impl Services {
    pub(crate) async fn workflow_of(&self, name: &str, plan: Plan) -> Result<Workflow> {
        match self.sound_workflow(&Actor::CommandLine, name, &json!({ "steps": plan.steps }).to_string()).await {
            Err(Error::Problems(problems)) => {
                Err(Error::Invalid(problems.first().map(ToString::to_string).unwrap_or_default()))
            }
            checked => checked,
        }
    }

    /// Roles whose subscriptions are on follow by themselves.
    pub(crate) async fn dependants_of(&self, group: &GroupDefinition) -> Result<Option<String>> {
        if group.dependants.is_some() {
            return Ok(group.dependants.clone());
        }
        let book = self.rulebook().await?;
        let map = self.subscription_map(&Actor::CommandLine).await?;
        let roles = map
            .flows
            .iter()
            .filter(|flow| flow.from.as_ref() == Some(&group.role))
            .filter_map(|flow| flow.to.as_deref());
        let roles: Vec<_> =
            roles.filter(|role| book.subscriptions(Some(role)) == Subscriptions::Suggest).map(quoted).collect();
        Ok((!roles.is_empty()).then(|| format!("role in [{}] and presence = \"online\"", roles.join(", "))))
    }

    /// `why` is recorded as its first event.
    pub(crate) async fn start_plan(
        &self,
        driver: &mut Driver<'_>,
        workflow: Workflow,
        trigger: String,
        why: NewEvent,
    ) -> Result<ExecutionId> {
        let uuid = Uuid::new_v4();
        let origin = Origin {
            initiator: trigger.parse().ok(),
            depth: 1,
            skips: self.disabled_nodes().await?,
            ..Origin::default()
        };
        let inputs = Inputs { root: uuid, ..Inputs::default() };
        let new = NewExecution {
            uuid,
            workflow: Arc::new(workflow),
            started_by: AUTOMATION,
            inputs,
            origin,
            ..NewExecution::default()
        };
        let execution = self.create(&mut driver.write, new).await?.map_err(Error::internal)?;
        let id = execution.id;
        driver.write.events_append(Some(AUTOMATION), [why.in_execution(id)]).await?;
        driver.start(execution).await.map(|()| id)
    }
}
