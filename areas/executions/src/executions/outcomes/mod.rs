//! Groups an execution's nodes by what came of their jobs.

mod output;
mod table;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use thenward_core::csv::Csv;
use thenward_core::paging::sliced_page;
use thenward_core::pool::{Chunks, Lane};
use thenward_core::{Actor, Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::executions::execution::{ExecutionId, JobState, TurnState};
use thenward_model::executions::outcome::OutcomeGroup;
use thenward_model::executions::task::OUTPUT_KEY;
use thenward_store::{Db, EndedJob, TurnOutcome};

pub(super) use self::output::{OutputDigests, plain};
use super::Executions;
use crate::job_messages;

/// A group's output is cut at this size. The export and each job's own route have all of it.
const MAX_SHOWN_BYTES: usize = 64 << 10;
const COLUMNS: [&str; 6] = ["step", "node", "state", "exit_code", "reason", "output"];

/// Which nodes to group. A field that is `None` does not restrict them.
#[derive(Debug, Clone, Copy, Default)]
pub struct OutcomeFilter<'a> {
    /// The name of a step. For a step that runs a workflow, that workflow's steps count.
    pub step: Option<&'a str>,
    pub state: Option<TurnState>,
}

/// A step that has nodes.
struct StepOutcomes {
    name: String,
    execution: ExecutionId,
    turns: Vec<TurnOutcome>,
}

/// The nodes of a step that came to the same, with the first of them.
struct Group<'a> {
    step: &'a StepOutcomes,
    first: &'a TurnOutcome,
    nodes: Vec<&'a str>,
}

impl Executions {
    /// Lists the distinct results, by step and then with the commonest first.
    pub async fn outcomes(
        &self,
        actor: &Actor,
        id: ExecutionId,
        filter: OutcomeFilter<'_>,
        paging: &Paging,
    ) -> Result<List<OutcomeGroup>> {
        let (start, size) = sliced_page(paging)?;
        let steps = self.step_outcomes(actor, id, filter).await?;
        let mut groups = Vec::new();
        for step in &steps {
            groups.extend(self.group(step).await?);
        }
        let List { items: groups, total, next } = List::slice(groups, start, size);
        let mut items = Vec::new();
        for group in groups {
            let mut described = describe(&mut self.core.read(), &group).await?;
            described.is_cut = described.output.len() > MAX_SHOWN_BYTES;
            described.output.truncate(described.output.floor_char_boundary(MAX_SHOWN_BYTES));
            described.output.shrink_to_fit();
            items.push(described);
        }
        Ok(List { items, total, next })
    }

    /// Names the nodes that have one of these states in any step, each once.
    pub async fn nodes_in_states(&self, actor: &Actor, id: ExecutionId, states: &[TurnState]) -> Result<Vec<String>> {
        let steps = self.step_outcomes(actor, id, OutcomeFilter::default()).await?;
        let turns = steps.into_iter().flat_map(|step| step.turns).filter(|turn| states.contains(&turn.state));
        let mut names: Vec<_> = turns.map(|turn| turn.node).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Writes a row for each node of each step, with all of its output.
    pub async fn outcomes_csv(self: &Arc<Self>, actor: &Actor, id: ExecutionId) -> Result<Chunks> {
        self.authorize(actor, Permission::ReadOutput, id).await?;
        let this = self.clone();
        let actor = actor.clone();
        let export = |sink| async move {
            let mut csv = Csv::new(sink, COLUMNS)?;
            for step in &this.step_outcomes(&actor, id, OutcomeFilter::default()).await? {
                for group in this.group(step).await? {
                    let OutcomeGroup { step, state, reason, exit_code, output, nodes, .. } =
                        describe(&mut this.core.read(), &group).await?;
                    let exit_code = exit_code.map(|code| code.to_string()).unwrap_or_default();
                    let shared = [state.to_string(), exit_code, reason.unwrap_or_default(), output];
                    for node in nodes {
                        csv.row([step.clone(), node].into_iter().chain(shared.clone()))?;
                    }
                }
            }
            csv.finish()
        };
        self.core.pool().stream(Lane::Export, export).await
    }

    /// Reads the steps that the filter asks for. Those of a workflow that a step ran are named `STEP/ITS_STEP`.
    async fn step_outcomes(
        &self,
        actor: &Actor,
        id: ExecutionId,
        filter: OutcomeFilter<'_>,
    ) -> Result<Vec<StepOutcomes>> {
        self.authorize(actor, Permission::ReadOutput, id).await?;
        let (own_step, inner_step) = match filter.step.map(|path| path.split_once('/').ok_or(path)) {
            Some(Ok((own, inner))) => (Some(own), Some(inner)),
            Some(Err(own)) => (Some(own), None),
            None => (None, None),
        };
        let steps = self.stored_execution(actor, id).await?.steps;
        if let Some(name) = own_step.filter(|name| steps.iter().all(|step| step.name != *name)) {
            return Err(Error::no_such("step", name));
        }
        let mut found = Vec::new();
        for (position, step) in steps.into_iter().enumerate() {
            if own_step.is_some_and(|name| name != step.name) {
                continue;
            }
            if let Some(child) = step.child {
                let inner = Box::pin(self.step_outcomes(actor, child, OutcomeFilter { step: inner_step, ..filter }));
                let renamed =
                    |inner: StepOutcomes| StepOutcomes { name: format!("{}/{}", step.name, inner.name), ..inner };
                found.extend(inner.await?.into_iter().map(renamed));
            } else if step.nodes.total() > 0 {
                let mut turns = self.core.read().turn_outcomes(id, position).await?;
                turns.retain(|turn| filter.state.is_none_or(|state| state == turn.state));
                turns.iter_mut().for_each(keep_final_jobs);
                found.push(StepOutcomes { name: step.name, execution: id, turns });
            }
        }
        Ok(found)
    }

    async fn group<'a>(&self, step: &'a StepOutcomes) -> Result<Vec<Group<'a>>> {
        let jobs = step.turns.iter().flat_map(|turn| &turn.jobs).collect();
        let digests = self.output_digests.of(&mut self.core.read(), jobs).await?;
        let mut positions = HashMap::new();
        let mut groups: Vec<Group<'_>> = Vec::new();
        for turn in &step.turns {
            let jobs: Vec<_> = turn.jobs.iter().map(|job| (job.exit_code, digests.get(&job.id))).collect();
            let position = *positions.entry((<&str>::from(turn.state), reason_of(turn), jobs)).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Group { step, first: turn, nodes: Vec::new() });
            }
            groups[position].nodes.push(&turn.node);
        }
        groups.sort_by_key(|group| (Reverse(group.nodes.len()), group.first.state != TurnState::Failed));
        Ok(groups)
    }
}

/// Leaves a node that has finished with the last attempt at each action, and any other node with no jobs.
fn keep_final_jobs(turn: &mut TurnOutcome) {
    use TurnState::{Cancelled, Failed, Skipped, Succeeded};
    let has_finished = matches!(turn.state, Succeeded | Failed | Cancelled | Skipped);
    let last = turn.jobs.last().map(|job| job.id);
    turn.jobs.retain(|job| has_finished && (job.state == JobState::Succeeded || Some(job.id) == last));
}

/// A node that succeeded has no reason of its own, though its job may have one, such as what a noop left out.
fn reason_of(turn: &TurnOutcome) -> Option<&str> {
    turn.reason.as_deref().or_else(|| turn.jobs.last()?.reason.as_deref())
}

fn job_with_result(turn: &TurnOutcome) -> Option<&EndedJob> {
    turn.jobs.iter().rfind(|job| job.has_result)
}

/// Whether a result is an object that the program printed, and more than an error.
fn has_data(result: &JsonObject) -> bool {
    result.keys().any(|key| key != OUTPUT_KEY && key != "_error")
}

async fn describe(db: &mut Db, Group { step, first, nodes }: &Group<'_>) -> Result<OutcomeGroup> {
    let result = match job_with_result(first) {
        Some(job) => db.job_result(job.id).await?,
        None => None,
    };
    let mut reason = reason_of(first).map(str::to_owned);
    if let Some(result) = &result {
        job_messages::reveal_from(&mut reason, result);
    }
    Ok(OutcomeGroup {
        step: step.name.clone(),
        state: first.state,
        reason,
        exit_code: first.jobs.iter().rev().find_map(|job| job.exit_code),
        output: output::read(db, &first.jobs.iter().collect::<Vec<_>>()).await?.concat(),
        is_cut: false,
        result: result.filter(has_data),
        nodes: nodes.iter().map(|name| (*name).to_owned()).collect(),
        execution: step.execution,
        jobs: first.jobs.iter().map(|job| job.id).collect(),
    })
}
