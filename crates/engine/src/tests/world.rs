//! A driver that keeps its rows in memory and its time in a variable.
//!
//! It makes a new machine for every input, as a server that restarted between any two would.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use thenward_model::executions::checker::{self, Library};
use thenward_model::executions::execution::{
    Control, ExecutionId, ExecutionState, JobId, JobState, Remedy, StepState, TurnState,
};
use thenward_model::executions::protocol::Ending;
use thenward_model::executions::workflow::{Overlap, Rollout, Work, Workflow};
use thenward_model::fleet::node::NodeId;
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
    pub cap: Option<u32>,
    pub library: Library,
    /// What one execution has asked of another.
    errands: VecDeque<Errand>,
}

enum Errand {
    Start(ExecutionRow),
    Control(ExecutionId, Control),
    Ended(ExecutionId),
}

impl World {
    pub fn with_roles(roles: &[&str]) -> Self {
        Self { roles: roles.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    #[track_caller]
    pub fn check(&self, source: &str) -> Workflow {
        let checked = checker::check(source, Some("w"), &self.library);
        assert_eq!(checked.problems, [], "{source}");
        checked.workflow
    }

    #[track_caller]
    pub fn start(&mut self, source: &str) -> ExecutionId {
        self.start_checked(self.check(source))
    }

    pub fn start_checked(&mut self, workflow: Workflow) -> ExecutionId {
        let id = self.create(workflow, None);
        self.share_out();
        id
    }

    pub fn input<T>(&mut self, id: ExecutionId, feed: impl FnOnce(&mut Engine) -> T) -> T {
        let answer = self.feed(id, feed);
        self.share_out();
        answer
    }

    pub fn remedy(&mut self, key: TurnKey, remedy: Remedy) -> Result<(), Refusal> {
        let turn = self.turn(key);
        self.input(key.0, |engine| engine.handle_remedy(turn, remedy, "ops", Some("a note")))
    }

    pub fn control(&mut self, id: ExecutionId, control: Control) -> Result<(), Refusal> {
        self.input(id, |engine| engine.handle_control(control, "ops"))
    }

    /// The turn whose latest job this is.
    pub fn turn_of(&self, job: JobId) -> Option<Turn> {
        Some(self.turn(self.jobs[&job].0)).filter(|turn| turn.job.as_ref().is_some_and(|latest| latest.id == job))
    }

    pub fn started(&mut self, job: JobId) {
        if let Some(turn) = self.turn_of(job) {
            self.input(turn.execution, |engine| engine.handle_started(turn));
        }
    }

    pub fn finished(&mut self, job: JobId, ending: Ending) {
        let reason = (ending != Ending::Succeeded).then(|| "boom".to_owned());
        if let Some(turn) = self.turn_of(job) {
            self.input(turn.execution, |engine| engine.handle_finished(turn, ending, reason));
        }
    }

    pub fn pass(&mut self, time: Duration) {
        let until = self.now + time;
        loop {
            let turns = self.turns.iter().filter_map(|(key, turn)| Some((turn.wake_at?, key.0, Some(*key))));
            let steps = self
                .executions
                .iter()
                .flat_map(|(id, (_, rows))| rows.iter().filter_map(|row| Some((row.wake_at?, *id, None))));
            let Some((at, id, key)) = turns.chain(steps).min().filter(|(at, ..)| *at <= until) else { break };
            self.now = self.now.max(at);
            let turn = key.map(|key| self.turn(key));
            self.input(id, |engine| turn.into_iter().for_each(|turn| engine.handle_wake(turn)));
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

    pub fn members(&self, id: ExecutionId, step: usize) -> Vec<Member> {
        let is_down = |node| {
            self.offline.contains(&node)
                || self.turns.values().any(|turn| turn.node.id == node && turn.state.holds_node())
        };
        let turns = self.turns.values().filter(|turn| (turn.execution, turn.step) == (id, step));
        let is_healthy = |turn: &Turn| !is_down(turn.node.id) && turn.state != TurnState::Failed;
        turns
            .map(|turn| Member { node: turn.node.id, group: turn.group.clone(), is_healthy: is_healthy(turn) })
            .collect()
    }

    pub fn slots_taken(&self) -> u32 {
        self.turns.keys().filter(|key| self.turn(**key).has_slot()).count() as u32
    }

    fn create(&mut self, workflow: Workflow, parent: Option<(ExecutionId, usize)>) -> ExecutionId {
        let id = ExecutionId(self.executions.len() as i64 + 1);
        let behind = self.open_before(id, &workflow.name).filter(|_| workflow.overlap == Overlap::Queue);
        let row = ExecutionRow {
            parent,
            behind,
            ..ExecutionRow::new(id, Uuid::from_u128(id.0 as u128), Arc::new(workflow), "starter")
        };
        self.executions.insert(id, (row.clone(), Vec::new()));
        self.errands.push_back(Errand::Start(row));
        id
    }

    fn open_before(&self, id: ExecutionId, name: &str) -> Option<ExecutionId> {
        self.executions
            .range(..id)
            .rfind(|(_, (row, _))| !row.state.has_ended() && row.workflow.name == name)
            .map(|(id, _)| *id)
    }

    fn feed<T>(&mut self, id: ExecutionId, feed: impl FnOnce(&mut Engine) -> T) -> T {
        let (execution, steps) = self.executions[&id].clone();
        let mut engine = Engine::load(execution, steps, self.now).with_cap(self.cap);
        let answer = feed(&mut engine);
        self.settle(engine);
        answer
    }

    fn settle(&mut self, mut engine: Engine) {
        let id = engine.execution().id;
        let workflow = engine.execution().workflow.clone();
        let had_ended = engine.execution().state.has_ended();
        loop {
            let need = engine.poll_need();
            self.store(id, engine.take_changes());
            match need {
                Some(Need::Nodes { step }) => {
                    engine.handle_nodes(step, Ok(self.matching(workflow.steps[step].rollout().unwrap())))
                }
                Some(Need::NextWave { step }) => {
                    let mut turns = self.turns_in(id, step, TurnState::Waiting);
                    let lowest = turns.iter().map(|turn| turn.wave).min().unwrap();
                    turns.retain(|turn| turn.wave == lowest);
                    engine.handle_wave(turns);
                }
                Some(Need::Turns { step, state }) => engine.handle_turns(self.turns_in(id, step, state)),
                Some(Need::Child { step }) => {
                    let Work::Workflow(call) = &workflow.steps[step].work else { unreachable!() };
                    let (child, state) =
                        match engine.steps()[step].child.map(|child| (child, self.execution(child).state)) {
                            None | Some((_, ExecutionState::Cancelled)) => {
                                (self.create(call.workflow.clone(), Some((id, step))), ExecutionState::Running)
                            }
                            Some((child, ExecutionState::Succeeded)) => (child, ExecutionState::Succeeded),
                            Some((child, _)) => {
                                self.errands.push_back(Errand::Control(child, Control::Resume));
                                (child, ExecutionState::Running)
                            }
                        };
                    engine.handle_child(step, Child::Is { id: child, state, reason: None });
                }
                Some(Need::ServerStep { step }) => {
                    engine.handle_server_step(step, crate::ServerStepStatus::Awaited(1, "Under way".into()))
                }
                None => break,
            }
        }
        self.errands.extend((engine.execution().state.has_ended() && !had_ended).then_some(Errand::Ended(id)));
        self.executions.insert(id, (engine.execution().clone(), engine.steps().to_vec()));
    }

    fn store(&mut self, id: ExecutionId, changes: Changes) {
        self.turns.extend(changes.turns.into_iter().map(|turn| ((id, turn.step, turn.node.id), turn)));
        self.errands.extend(changes.controls.into_iter().map(|(child, control, _)| Errand::Control(child, control)));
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

    fn share_out(&mut self) {
        loop {
            let held: BTreeSet<_> =
                self.turns.values().filter(|turn| turn.state.holds_node()).map(|turn| turn.node.id).collect();
            let in_line = self.turns.iter().find(|(key, turn)| turn.state.is_in_line() && !held.contains(&key.2));
            let capped = self
                .turns
                .iter()
                .filter(|(_, turn)| turn.state == TurnState::Capped)
                .min_by_key(|(_, turn)| turn.since);
            if let Some(errand) = self.errands.pop_front() {
                self.run(errand);
            } else if let Some((&key, _)) = in_line {
                let turn = self.turn(key);
                let members = self.members(key.0, key.1);
                self.feed(key.0, |engine| engine.handle_holds(vec![turn], &members));
            } else if let Some((&key, _)) = capped.filter(|_| self.cap.is_none_or(|cap| self.slots_taken() < cap)) {
                let turn = self.turn(key);
                self.feed(key.0, |engine| engine.handle_slot(turn));
            } else {
                return;
            }
        }
    }

    fn run(&mut self, errand: Errand) {
        match errand {
            Errand::Start(row) => self.settle(Engine::start(row, self.now).with_cap(self.cap)),
            Errand::Control(id, control) => drop(self.feed(id, |engine| engine.handle_control(control, "ops"))),
            Errand::Ended(id) => {
                let ExecutionRow { parent, state, reason, workflow, .. } = self.execution(id).clone();
                if let Some((parent, step)) = parent {
                    self.feed(parent, |engine| engine.handle_child(step, Child::Is { id, state, reason }));
                }
                let queued: Vec<_> =
                    self.executions.iter().filter(|(_, (row, _))| row.behind == Some(id)).map(|(id, _)| *id).collect();
                for queued in queued {
                    let next = self.open_before(queued, &workflow.name);
                    self.feed(queued, |engine| engine.handle_queue_moved(next));
                }
            }
        }
    }

    /// Any `per` splits the nodes into odd and even, and any `order` goes by their numbers.
    fn matching(&self, rollout: &Rollout) -> Vec<Planned> {
        let nodes = (0..).zip(&self.roles).filter(|(_, role)| rollout.nodes == format!("role = \"{role}\""));
        let candidate = |(id, role)| Candidate {
            node: Target { id: NodeId(id), name: format!("{role}{id}") },
            group: rollout.per.as_ref().map(|_| (id % 2).to_string()).unwrap_or_default(),
            rank: id.to_string(),
        };
        plan(rollout, nodes.map(candidate).collect())
    }
}
