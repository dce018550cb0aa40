//! A driver that keeps its rows in memory and its time in a variable.
//!
//! It makes a new machine for every input, as a server that restarted between any two would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use thenward_model::checker;
use thenward_model::execution::{Control, ExecutionId, JobId, JobState, StepState, TurnState};
use thenward_model::node::NodeId;
use thenward_model::protocol::Ending;
use uuid::Uuid;

use crate::*;

pub type TurnKey = (ExecutionId, usize, NodeId);

#[derive(Default)]
pub struct World {
    pub now: Time,
    /// Each node's role. A selector here is always `role = "NAME"`.
    pub roles: Vec<String>,
    pub offline: BTreeSet<NodeId>,
    pub executions: BTreeMap<ExecutionId, (ExecutionRow, Vec<StepRow>)>,
    pub turns: BTreeMap<TurnKey, Turn>,
    pub jobs: BTreeMap<JobId, (TurnKey, Job)>,
    /// Every job ever made, in order.
    pub made: Vec<JobId>,
}

impl World {
    pub fn with_roles(roles: &[&str]) -> Self {
        Self { roles: roles.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    #[track_caller]
    pub fn start(&mut self, source: &str) -> ExecutionId {
        let checked = checker::check(source, Some("w"));
        assert_eq!(checked.problems, [], "{source}");
        let id = ExecutionId(self.executions.len() as i64 + 1);
        let row = ExecutionRow::new(id, Uuid::from_u128(id.0 as u128), Arc::new(checked.workflow));
        self.settle(Machine::start(row, self.now));
        self.grant_holds();
        id
    }

    pub fn input<T>(&mut self, id: ExecutionId, feed: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.machine(id);
        let answer = feed(&mut machine);
        self.settle(machine);
        self.grant_holds();
        answer
    }

    pub fn control(&mut self, id: ExecutionId, control: Control) -> Result<(), Refusal> {
        self.input(id, |machine| machine.handle_control(control, "ops"))
    }

    /// The turn whose latest job this is.
    pub fn turn_of(&self, job: JobId) -> Option<Turn> {
        Some(self.turn(self.jobs[&job].0)).filter(|turn| turn.job.as_ref().is_some_and(|latest| latest.id == job))
    }

    pub fn started(&mut self, job: JobId) {
        if let Some(turn) = self.turn_of(job) {
            self.input(turn.execution, |machine| machine.handle_started(turn));
        }
    }

    pub fn finished(&mut self, job: JobId, ending: Ending) {
        let reason = (ending != Ending::Succeeded).then(|| "boom".to_owned());
        if let Some(turn) = self.turn_of(job) {
            self.input(turn.execution, |machine| machine.handle_finished(turn, ending, reason));
        }
    }

    pub fn pass(&mut self, time: Duration) {
        let until = self.now + time;
        while let Some((at, key)) = self.turns.iter().filter_map(|(key, turn)| Some((turn.wake_at?, *key))).min()
            && at <= until
        {
            self.now = self.now.max(at);
            let turn = self.turn(key);
            self.input(key.0, |machine| machine.handle_wake(turn));
        }
        self.now = until;
    }

    pub fn reconnect(&mut self, node: NodeId) {
        self.offline.remove(&node);
        for (_, job) in self.jobs.values_mut().filter(|(key, job)| key.2 == node && job.state == JobState::Queued) {
            job.offered = true;
        }
    }

    /// The jobs that have not ended, oldest first.
    pub fn open_jobs(&self) -> Vec<JobId> {
        self.made.iter().copied().filter(|id| !self.jobs[id].1.state.has_ended()).collect()
    }

    /// Those jobs as "NODE ACTION".
    pub fn open(&self) -> Vec<String> {
        let describe = |(key, job): &(TurnKey, Job)| format!("{} {}", self.turns[key].node.name, job.action);
        self.open_jobs().iter().map(|id| describe(&self.jobs[id])).collect()
    }

    pub fn finish_oldest(&mut self, ending: Ending) {
        let job = self.open_jobs()[0];
        self.started(job);
        self.finished(job, ending);
    }

    pub fn execution(&self, id: ExecutionId) -> &ExecutionRow {
        &self.executions[&id].0
    }

    pub fn step(&self, id: ExecutionId, step: usize) -> (StepState, &str) {
        let row = &self.executions[&id].1[step];
        (row.state, row.reason.as_deref().unwrap_or_default())
    }

    pub fn turn(&self, key: TurnKey) -> Turn {
        let turn = &self.turns[&key];
        Turn { job: turn.job.as_ref().map(|job| self.jobs[&job.id].1.clone()), ..turn.clone() }
    }

    pub fn turns_in(&self, id: ExecutionId, step: usize, state: TurnState) -> Vec<Turn> {
        let keys = self.turns.range((id, step, NodeId(0))..=(id, step, NodeId(i64::MAX)));
        keys.filter(|(_, turn)| turn.state == state).map(|(key, _)| self.turn(*key)).collect()
    }

    fn machine(&self, id: ExecutionId) -> Machine {
        let (execution, steps) = self.executions[&id].clone();
        Machine::load(execution, steps, self.now)
    }

    fn settle(&mut self, mut machine: Machine) {
        let id = machine.execution().id;
        loop {
            self.store(id, machine.take_changes());
            match machine.poll_need() {
                Some(Need::Nodes { step }) => {
                    let nodes = self.matching(&machine.execution().workflow.steps[step].nodes);
                    machine.handle_nodes(step, Ok(nodes));
                }
                Some(Need::NextWave { step }) => {
                    let mut turns = self.turns_in(id, step, TurnState::Waiting);
                    let lowest = turns.iter().map(|turn| turn.wave).min().unwrap();
                    turns.retain(|turn| turn.wave == lowest);
                    machine.handle_wave(turns);
                }
                Some(Need::Turns { step, state }) => machine.handle_turns(self.turns_in(id, step, state)),
                None => break,
            }
        }
        self.executions.insert(id, (machine.execution().clone(), machine.steps().to_vec()));
    }

    fn store(&mut self, id: ExecutionId, changes: Changes) {
        self.turns.extend(changes.turns.into_iter().map(|turn| ((id, turn.step, turn.node.id), turn)));
        for (step, node, mut job) in changes.jobs {
            match self.jobs.get(&job.id) {
                Some((_, before)) => assert!(!before.state.has_ended(), "{before:?} became {job:?}"),
                None => {
                    job.offered = !self.offline.contains(&node);
                    self.made.push(job.id);
                }
            }
            self.jobs.insert(job.id, ((id, step, node), job));
        }
    }

    fn grant_holds(&mut self) {
        loop {
            let holders = self.turns.values().filter(|turn| turn.state.holds_node());
            let held: BTreeSet<_> = holders.map(|turn| turn.node.id).collect();
            let is_next = |(key, turn): &(&TurnKey, &Turn)| turn.state == TurnState::Queued && !held.contains(&key.2);
            let Some((&key, _)) = self.turns.iter().find(is_next) else { return };
            let mut machine = self.machine(key.0);
            machine.handle_hold(self.turn(key));
            self.settle(machine);
        }
    }

    fn matching(&self, selector: &str) -> Vec<Target> {
        let nodes = (0..).zip(&self.roles).filter(|(_, role)| selector == format!("role = \"{role}\""));
        nodes.map(|(id, role)| Target { id: NodeId(id), name: format!("{role}{id}") }).collect()
    }
}
