//! Which nodes a step acts on, and in which waves.

use std::collections::HashMap;

use thenward_engine::{Candidate, ExecutionRow, Planned, Target, plan};
use thenward_model::JsonObject;
use thenward_model::executions::workflow::template::{self, Reference};
use thenward_model::executions::workflow::{Action, Rollout, as_text};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector::{Attribute, Selector};
use thenward_store::Db;

use crate::{Error, Result, Services};

impl Services {
    /// The plan for a step that is starting, or why it can have none.
    pub(super) async fn targets(
        &self,
        db: &mut Db,
        execution: &ExecutionRow,
        step: usize,
    ) -> Result<Result<Vec<Planned>, String>> {
        let step = &execution.workflow.steps[step];
        let rollout = step.rollout().ok_or_else(|| Error::internal("Only a step on nodes has targets"))?;
        let Some(waves) = db.execution_frozen(execution.id).await?.remove(&step.name) else {
            let mut planned = match selector(&rollout.nodes, &self.unseal(&db.execution_inputs(execution.id).await?.0)?)
            {
                Ok(selector) => plan(rollout, self.candidates(rollout, &self.matching(&selector).await?).await?),
                Err(why) => return Ok(Err(why)),
            };
            // Unless it is there to lift a disabling.
            if !rollout.actions.iter().any(|action| matches!(action, Action::Enable { owner: Some(_) })) {
                let mut skips = db.execution_origin(execution.id).await?.skips;
                planned.iter_mut().for_each(|planned| planned.skip = skips.remove(&planned.node.name));
            }
            return Ok(Ok(planned));
        };
        let everyone = self.candidates(rollout, &self.matching(&bounds(db, execution).await?).await?).await?;
        let mut by_name: HashMap<_, _> =
            everyone.into_iter().map(|candidate| (candidate.node.name.clone(), candidate)).collect();
        let placed = (0..).zip(waves).flat_map(|(wave, names)| names.into_iter().map(move |name| (wave, name)));
        Ok(Ok(placed
            .filter_map(|(wave, name)| {
                by_name.remove(&name).map(|Candidate { node, group, .. }| Planned { node, group, wave, skip: None })
            })
            .collect()))
    }

    pub(super) async fn matching(&self, selector: &Selector) -> Result<Vec<Node>> {
        Ok(self.fleet(selector.fact_paths()).await?.matching(selector).map(|row| row.node.clone()).collect())
    }

    pub(super) async fn candidates(&self, rollout: &Rollout, nodes: &[Node]) -> Result<Vec<Candidate>> {
        let groups = self.values(rollout.per.as_deref(), nodes).await?;
        let ranks = self.values(rollout.order.as_ref().map(|order| order.by.as_str()), nodes).await?;
        let candidate = |(node, (group, rank)): (&Node, _)| Candidate {
            node: Target { id: node.id, name: node.name.clone() },
            group,
            rank,
        };
        Ok(nodes.iter().zip(groups.into_iter().zip(ranks)).map(candidate).collect())
    }

    /// Each node's value of an attribute, which is empty where there is none.
    async fn values(&self, attribute: Option<&str>, nodes: &[Node]) -> Result<Vec<String>> {
        let attribute = attribute.and_then(Attribute::parse);
        let facts = match &attribute {
            Some(Attribute::Fact(path)) => self.fact_of_all(path).await?,
            _ => HashMap::new(),
        };
        let value = |node: &Node| match attribute.as_ref()? {
            Attribute::Own(property) => property.of(node).map(str::to_owned),
            Attribute::Fact(_) => facts.get(&node.id).map(as_text),
        };
        Ok(nodes.iter().map(|node| value(node).unwrap_or_default()).collect())
    }
}

/// What holds a frozen list, whose nodes may have left a limit since they were previewed.
pub(super) async fn bounds(db: &mut Db, execution: &ExecutionRow) -> Result<Selector> {
    crate::nodes::selector(db.execution_origin(execution.id).await?.limited_to.as_deref())
}

pub(super) fn selector(nodes: &str, parameters: &JsonObject) -> Result<Selector, String> {
    let text = template::fill_selector(nodes, &mut |reference| parameter(parameters, reference))?;
    Selector::parse(&text).map_err(|error| format!("In the selector, with its parameters: {error}"))
}

/// For where nothing but parameters can be known.
pub(super) fn parameter(parameters: &JsonObject, reference: &Reference) -> Result<serde_json::Value, String> {
    match reference {
        Reference::Parameter(name) => {
            parameters.get(name).cloned().ok_or_else(|| format!("Its nodes depend on the parameter “{name}”"))
        }
        _ => Err("It depends on an earlier step".into()),
    }
}
