//! The driver's half of choosing a step's nodes: it asks in one transaction, and uses the answer in a later one.

use std::collections::HashSet;

use thenward_core::{Error, Result};
use thenward_engine::{Engine, ExecutionRow};
use thenward_fleet::parse_selector;
use thenward_model::JsonObject;
use thenward_model::executions::execution::{ExecutionId, TurnState};
use thenward_model::executions::workflow::{Action, EarlierNodes, NodeRemoval, Rollout};
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::selector::Selector;

use super::Driver;
use crate::targets::{Attributes, TargetRequest, TargetRules, Targets, fill_selector};

/// How far a step that removes nodes has come in choosing them.
pub(super) enum RemovalTargets {
    Chosen(Vec<String>),
    /// The step has asked for them, and goes on in a later transaction.
    Requested,
    /// The step's selector cannot be used, for this reason.
    Invalid(String),
}

impl Driver<'_> {
    /// Gives an execution the answers to its steps' requests. An answer that no step needs any more is dropped.
    pub(crate) async fn give_targets(&mut self, execution: ExecutionId, answers: Vec<Targets>) -> Result<()> {
        self.targets.extend(answers.into_iter().map(|targets| ((execution, targets.step), targets)));
        self.input(execution, |_| ()).await?;
        Ok(())
    }

    /// Starts a step that runs actions if its answer is at hand, and otherwise asks for its nodes.
    pub(super) async fn choose_nodes(&mut self, engine: &mut Engine, step: usize) -> Result<()> {
        let execution = engine.execution();
        let rollout = execution.workflow.steps[step].rollout();
        let rollout = rollout.ok_or_else(|| Error::internal("Only a step on nodes has targets"))?;
        if let Some(targets) = self.targets.remove(&(execution.id, step)) {
            match targets.into_plan(&mut self.write, rollout).await? {
                Ok((planned, peers)) => {
                    engine.handle_peers(step, peers);
                    engine.handle_nodes(step, Ok(planned));
                }
                Err(why) => engine.handle_nodes(step, Err(why)),
            }
            return Ok(());
        }
        match self.rollout_request(execution, step, rollout).await? {
            Ok(request) => {
                self.after_commit.target_requests.push(request);
                engine.defer(step);
            }
            Err(why) => engine.handle_nodes(step, Err(why)),
        }
        Ok(())
    }

    /// Gives the nodes of a step that removes nodes if its answer is at hand, and otherwise asks for them.
    pub(super) async fn removal_targets(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        removal: &NodeRemoval,
    ) -> Result<RemovalTargets> {
        if let Some(targets) = self.targets.remove(&(execution.id, step)) {
            return Ok(RemovalTargets::Chosen(targets.into_names(&mut self.write).await?));
        }
        let selector = match fill_selector(&removal.nodes, &self.parameters(execution.id).await?) {
            Ok(selector) => selector,
            Err(why) => return Ok(RemovalTargets::Invalid(why)),
        };
        let rules = TargetRules { frozen: self.frozen_waves(execution, step).await?, ..TargetRules::default() };
        self.after_commit.target_requests.push(TargetRequest { execution: execution.id, step, selector, rules });
        Ok(RemovalTargets::Requested)
    }

    /// The request of a step that runs actions. The inner error is the step's reason to fail.
    async fn rollout_request(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        rollout: &Rollout,
    ) -> Result<Result<TargetRequest, String>> {
        let frozen = self.frozen_waves(execution, step).await?;
        let mut origin = self.write.execution_origin(execution.id).await?;
        let selector = if frozen.is_some() {
            // A frozen list replaces the selector, but its nodes may have left the starter's limit since the preview.
            Ok(parse_selector(origin.limited_to.as_deref())?)
        } else {
            fill_selector(&rollout.nodes, &self.parameters(execution.id).await?)
        };
        // An automatic execution skips disabled nodes, unless the step is there to enable them.
        if rollout.actions.iter().any(|action| matches!(action, Action::Enable { owner: Some(_) })) {
            origin.skips.clear();
        }
        let whole = match self.whole_selector(execution, step, rollout).await? {
            Ok(whole) => whole,
            Err(why) => return Ok(Err(why)),
        };
        let among = match &rollout.among {
            Some(among) => Some(self.earlier_nodes(execution, step, among).await?),
            None => None,
        };
        let rules = TargetRules { attributes: Attributes::of(rollout), frozen, among, skips: origin.skips, whole };
        Ok(selector.map(|selector| TargetRequest { execution: execution.id, step, selector, rules }))
    }

    /// The nodes that `step` gets from an earlier step, without those that it has from an earlier try.
    async fn earlier_nodes(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        among: &EarlierNodes,
    ) -> Result<HashSet<NodeId>> {
        let earlier = execution.workflow.position(&among.step).ok_or_else(|| Error::no_such("step", &among.step))?;
        let mut nodes = HashSet::new();
        for (node, state, is_touched) in self.write.step_turn_states(execution.id, earlier).await? {
            let is_wanted = if among.only_failed { state == TurnState::Failed } else { is_touched };
            if is_wanted {
                nodes.insert(node);
            }
        }
        for (node, ..) in self.write.step_turn_states(execution.id, step).await? {
            nodes.remove(&node);
        }
        Ok(nodes)
    }

    /// The selector that a step's `min_healthy` is counted over, if the start has narrowed the step.
    async fn whole_selector(
        &mut self,
        execution: &ExecutionRow,
        step: usize,
        rollout: &Rollout,
    ) -> Result<Result<Option<Selector>, String>> {
        if rollout.min_healthy.is_none() {
            return Ok(Ok(None));
        }
        let narrowing = self.write.execution_narrowing(execution.id).await?.unwrap_or_default();
        let Some(text) = narrowing.whole_selectors.get(&execution.workflow.steps[step].name) else {
            return Ok(Ok(None));
        };
        Ok(fill_selector(text, &self.parameters(execution.id).await?).map(Some))
    }

    async fn frozen_waves(&mut self, execution: &ExecutionRow, step: usize) -> Result<Option<Vec<Vec<String>>>> {
        Ok(self.write.execution_frozen(execution.id).await?.remove(&execution.workflow.steps[step].name))
    }

    /// An execution's parameters, the secret ones included.
    pub(super) async fn parameters(&mut self, execution: ExecutionId) -> Result<JsonObject> {
        let (inputs, _) = self.write.execution_inputs(execution).await?;
        self.context.core.unseal_json(&inputs.sealed)
    }
}
