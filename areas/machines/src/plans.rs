//! The workflows that groups and healing run. They are written as a person's files are, and pass the same checker.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_core::{Actor, Error, Result};
use thenward_executions::{Driver, Planner, acting};
use thenward_fleet::{Collections, NodeWriter};
use thenward_model::JsonObject;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::NewEvent;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::start::StepPreview;
use thenward_model::executions::workflow::Workflow;
use thenward_model::fleet::role::Subscriptions;
use thenward_model::fleet::selector_text::SelectorText;
use thenward_model::machines::group::GroupDefinition;
use thenward_model::machines::machine::host_name_prefix;
use thenward_store::{Acting, Initiator, Inputs, NewExecution, Origin};
use uuid::Uuid;

use crate::machines::PLAN_DIGITS;

/// The steps of a workflow that is being built, each after the one before.
#[derive(Default)]
pub(crate) struct Plan {
    steps: JsonObject,
    last_step: Option<&'static str>,
}

/// Whether a node that fails to drain stops its machine from being destroyed.
pub(crate) enum Drain {
    MustSucceed,
    /// The node is known to be broken, so the drain is only tried.
    MayFail,
}

impl Plan {
    /// Begins a plan. If there is a `question`, a person must answer yes to it before anything else happens.
    pub fn new(question: Option<String>) -> Self {
        match question {
            Some(question) => Self::default().then("approve", json!({ "approval": question })),
            None => Self::default(),
        }
    }

    /// Appends a step, without those of its fields that are null.
    pub fn then(mut self, name: &'static str, mut step: Value) -> Self {
        step["after"] = json!(self.last_step.as_slice());
        if let Some(fields) = step.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        self.steps.insert(name.into(), step);
        self.last_step = Some(name);
        self
    }

    /// Creates `count` machines, and converges them together with the earlier machines in `unconverged`.
    pub fn add_machines(self, group: &GroupDefinition, count: u32, unconverged: &[String]) -> Self {
        // The prefix is unique to this plan, so that the converge finds these machines and no others.
        let role_prefix = host_name_prefix(&format!("{:.34}", group.role));
        let prefix = format!("{role_prefix}-{}", &Uuid::new_v4().simple().to_string()[..PLAN_DIGITS]);
        let provision = json!({
            "provision": group.provider,
            "role": group.role,
            "environment": group.environment,
            "count": count,
            "prefix": prefix,
            "within": group.within,
            "overdue": "destroy",
        });
        let mut nodes = SelectorText::matches("name", &format!("^{prefix}-"));
        if !unconverged.is_empty() {
            nodes = nodes.or(SelectorText::one_of("name", unconverged));
        }
        // A machine that is adopted after a restore has an earlier plan's prefix, and the next change converges it.
        let converge =
            json!({ "nodes": nodes.to_string(), "allow_empty": true, "do": "converge", "ready": group.ready });
        self.then("provision", provision).then("converge", converge)
    }

    /// Drains the named machines, if the group says how, and destroys them. A node that is offline is not drained.
    pub fn remove_machines(mut self, group: &GroupDefinition, names: &[String], drain: Drain) -> Self {
        let nodes = SelectorText::one_of("name", names);
        if let Some(actions) = &group.drain {
            let tolerate = match drain {
                Drain::MustSucceed => 0,
                Drain::MayFail => names.len(),
            };
            let step = json!({
                "nodes": only_online(nodes.clone()).to_string(),
                "allow_empty": true,
                "tolerate": tolerate,
                "do": actions,
            });
            self = self.then("drain", step);
        }
        self.then("destroy", json!({ "destroy": nodes.to_string(), "at_most": names.len() }))
    }

    /// Converges the nodes that the selector `dependants` matches, if there is one.
    pub fn converge_dependants(self, dependants: Option<String>) -> Self {
        let Some(nodes) = dependants else { return self };
        let step = json!({ "nodes": nodes, "allow_empty": true, "batch": 25, "tolerate": "10%", "do": "converge" });
        self.then("dependants", step)
    }
}

/// Turns plans into workflows. It must not be used under the writer lock.
pub(crate) struct Plans {
    planner: Arc<Planner>,
    node_writer: Arc<NodeWriter>,
    collections: Arc<Collections>,
}

impl Plans {
    pub fn new(planner: Arc<Planner>, node_writer: Arc<NodeWriter>, collections: Arc<Collections>) -> Arc<Self> {
        Arc::new(Self { planner, node_writer, collections })
    }

    /// Checks a plan as a workflow called `name`. The error gives only the first problem, since no file has its lines.
    pub async fn check(&self, name: &str, plan: Plan) -> Result<Workflow> {
        let source = json!({ "steps": plan.steps }).to_string();
        match self.planner.sound_workflow(&Actor::CommandLine, name, &source).await {
            Err(Error::Problems(problems)) => {
                Err(Error::Invalid(problems.first().map(ToString::to_string).unwrap_or_default()))
            }
            checked => checked,
        }
    }

    pub async fn preview(&self, workflow: &Workflow) -> Result<Vec<StepPreview>> {
        self.planner.preview_steps(workflow, &JsonObject::new()).await
    }

    /// The selector for the nodes to converge after a group has changed: its own, or the roles that collect from it.
    ///
    /// Roles whose subscriptions are on are left out, because they converge by themselves.
    pub async fn dependants_of(&self, group: &GroupDefinition) -> Result<Option<String>> {
        if group.dependants.is_some() {
            return Ok(group.dependants.clone());
        }
        let rules = self.node_writer.role_rules().await?;
        let flows = self.collections.flows().await?;
        let roles: Vec<_> = flows
            .iter()
            .filter(|flow| flow.from.as_ref() == Some(&group.role))
            .filter_map(|flow| flow.to.as_deref())
            .filter(|role| rules.subscriptions(Some(role)) == Subscriptions::Suggest)
            .collect();
        Ok((!roles.is_empty()).then(|| only_online(SelectorText::one_of("role", &roles)).to_string()))
    }
}

/// An execution of a plan, with everything that had to be read before the writer lock was taken.
pub(crate) struct PreparedExecution {
    pub workflow: Workflow,
    pub initiator: Initiator,
    /// The disabled nodes, which the execution leaves alone, each with the reason.
    pub skips: BTreeMap<String, String>,
}

impl PreparedExecution {
    /// Starts the execution for the owner of `starter`, with `cause` as its first event.
    pub async fn start(self, driver: &mut Driver<'_>, starter: &Acting, cause: NewEvent) -> Result<ExecutionId> {
        let owner = acting::owner_of(&mut driver.write, starter).await?;
        let uuid = Uuid::new_v4();
        let new = NewExecution {
            uuid,
            workflow: Arc::new(self.workflow),
            started_by: AUTOMATION,
            inputs: Inputs { root: uuid, ..Inputs::default() },
            origin: Origin { initiator: Some(self.initiator), depth: 1, skips: self.skips, owner, ..Origin::default() },
            ..NewExecution::default()
        };
        let execution = driver.create(new).await?.map_err(Error::internal)?;
        let id = execution.id;
        driver.write.events_append(Some(AUTOMATION), [cause.in_execution(id)]).await?;
        driver.start(execution).await?;
        Ok(id)
    }
}

/// The words that end the event for a deleted group or check, if that had executions under way.
pub(crate) fn describe_cancelled(executions: &[ExecutionId]) -> String {
    let numbers: Vec<_> = executions.iter().map(|id| format!("#{id}")).collect();
    if numbers.is_empty() {
        return String::new();
    }
    format!(
        ". Execution {} was cancelled. A node that it had drained stays drained, and a node that it had \
         decommissioned is still destroyed",
        numbers.join(" and ")
    )
}

fn only_online(nodes: SelectorText) -> SelectorText {
    nodes.and(SelectorText::equals("presence", "online"))
}
