//! A driver for tests, which keeps its rows in memory and its time in a variable.
//!
//! It builds a new engine for every input, as if the server restarted between any two.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use thenward_model::executions::blackout::NamedBlackout;
use thenward_model::executions::checker::{self, Library};
use thenward_model::executions::execution::{
    Control, ExecutionId, ExecutionState, JobId, JobState, StepNodeAction, StepState, TurnState,
};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::executions::workflow::{Overlap, Rollout, Work, Workflow};
use thenward_model::fleet::node::NodeId;
use uuid::Uuid;

use crate::*;

/// Identifies a turn by its execution, the position of its step, and its node.
pub type TurnKey = (ExecutionId, usize, NodeId);

/// A simulated fleet, with everything that the store would hold about its executions.
#[derive(Default)]
pub struct World {
    pub now: Time,
    /// How far the clock has been set back, in all.
    set_back: Duration,
    /// Each node's role, by the node's id. A node's name is its role and its id, and a selector is `role = "NAME"`.
    pub roles: Vec<String>,
    pub offline: BTreeSet<NodeId>,
    /// The nodes that a soak finds fault with.
    pub unwell: BTreeSet<NodeId>,
    pub blackouts: Vec<NamedBlackout>,
    pub executions: BTreeMap<ExecutionId, (ExecutionRow, Vec<StepRow>)>,
    pub turns: BTreeMap<TurnKey, Turn>,
    pub jobs: BTreeMap<JobId, (TurnKey, Job)>,
    /// The id of every job that was ever made, oldest first.
    pub job_order: Vec<JobId>,
    /// When each job was made and when it last changed, by [`World::steady_time`].
    pub job_times: BTreeMap<JobId, (Time, Time)>,
    /// The cap on Puppet runs.
    pub cap: Option<u32>,
    /// The workflows that steps can run.
    pub library: Library,
    /// The work that one execution has caused for another, oldest first.
    requests: VecDeque<Request>,
}

/// Work on one execution that waits until the engine of another has been stored.
enum Request {
    Start(ExecutionRow),
    Control(ExecutionId, Control),
    /// An execution has ended, so its parent and the executions that are queued behind it must be told.
    Ended(ExecutionId),
}

impl World {
    /// A fleet with one node for each of `roles`.
    pub fn with_roles(roles: &[&str]) -> Self {
        Self { roles: roles.iter().map(ToString::to_string).collect(), ..Self::default() }
    }

    /// Checks a workflow's source, and panics if it has a problem.
    #[track_caller]
    pub fn check(&self, source: &str) -> Workflow {
        let checked = checker::check(source, Some("w"), &self.library);
        assert_eq!(checked.problems, [], "{source}");
        checked.workflow
    }

    /// Starts an execution of the workflow with this source.
    #[track_caller]
    pub fn start(&mut self, source: &str) -> ExecutionId {
        self.start_checked(self.check(source))
    }

    pub fn start_checked(&mut self, workflow: Workflow) -> ExecutionId {
        let id = self.create(workflow, None, None);
        self.run_until_idle();
        id
    }

    /// Starts an execution that is to begin at a later time.
    #[track_caller]
    pub fn start_at(&mut self, source: &str, at: Time) -> ExecutionId {
        let id = self.create(self.check(source), None, Some(at));
        self.run_until_idle();
        id
    }

    pub fn set_clock_back(&mut self, time: Duration) {
        self.now -= time;
        self.set_back += time;
    }

    /// The time on a clock that nobody has set back.
    pub fn steady_time(&self) -> Time {
        self.now + self.set_back
    }

    /// Gives one input to an execution's engine, and then runs everything that follows from it.
    pub fn input<T>(&mut self, id: ExecutionId, feed: impl FnOnce(&mut Engine) -> T) -> T {
        let answer = self.feed(id, feed);
        self.run_until_idle();
        answer
    }

    pub fn remedy(&mut self, key: TurnKey, remedy: StepNodeAction) -> Result<(), Refusal> {
        let turn = self.turn(key);
        self.input(key.0, |engine| engine.handle_remedy(turn, remedy, "ops", Some("a note")))
    }

    pub fn control(&mut self, id: ExecutionId, control: Control) -> Result<(), Refusal> {
        self.input(id, |engine| engine.handle_control(control, "ops"))
    }

    /// The turn that the job belongs to. It is `None` if the turn has a later job.
    pub fn turn_of(&self, job: JobId) -> Option<Turn> {
        Some(self.turn(self.jobs[&job].0)).filter(|turn| turn.job.as_ref().is_some_and(|latest| latest.id == job))
    }

    /// Reports that a job has started.
    pub fn started(&mut self, job: JobId) {
        if let Some(turn) = self.turn_of(job) {
            self.input(turn.execution, |engine| engine.handle_started(turn));
        }
    }

    /// Reports that a job has ended. Unless it succeeded, its reason is "boom".
    pub fn finished(&mut self, job: JobId, ending: JobEnding) {
        let reason = (ending != JobEnding::Succeeded).then(|| "boom".to_owned());
        if let Some(turn) = self.turn_of(job) {
            self.input(turn.execution, |engine| engine.handle_finished(turn, ending, reason));
        }
    }

    /// Moves the clock forward, and wakes each turn and step that is due on the way, in order.
    pub fn advance_time(&mut self, time: Duration) {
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
            self.input(id, |engine| {
                if let Some(turn) = turn {
                    engine.handle_wake(turn);
                }
            });
        }
        self.now = until;
    }

    /// Brings a node online, and offers it its queued jobs.
    pub fn reconnect(&mut self, node: NodeId) {
        self.offline.remove(&node);
        for (_, job) in self.jobs.values_mut().filter(|(key, job)| key.2 == node && job.state == JobState::Queued) {
            job.offered = true;
        }
    }

    /// The jobs that have not ended, oldest first.
    pub fn open_jobs(&self) -> Vec<JobId> {
        self.job_order.iter().copied().filter(|id| !self.jobs[id].1.state.has_ended()).collect()
    }

    /// Describes each job that has not ended as "NODE ACTION", oldest first.
    pub fn open_job_names(&self) -> Vec<String> {
        let describe = |(key, job): &(TurnKey, Job)| format!("{} {}", self.turns[key].node.name, job.action);
        self.open_jobs().iter().map(|id| describe(&self.jobs[id])).collect()
    }

    /// Starts and ends the oldest open job.
    pub fn finish_oldest(&mut self, ending: JobEnding) {
        let job = self.open_jobs()[0];
        self.started(job);
        self.finished(job, ending);
    }

    /// Reports success for every job that is open now.
    pub fn succeed_open_jobs(&mut self) {
        for job in self.open_jobs() {
            self.finished(job, JobEnding::Succeeded);
        }
    }

    pub fn job(&self, id: JobId) -> &Job {
        &self.jobs[&id].1
    }

    pub fn execution(&self, id: ExecutionId) -> &ExecutionRow {
        &self.executions[&id].0
    }

    /// A step's state and its reason, which is empty if it has none.
    pub fn step(&self, id: ExecutionId, step: usize) -> (StepState, &str) {
        let row = &self.executions[&id].1[step];
        (row.state, row.reason.as_deref().unwrap_or_default())
    }

    /// A turn with the current state of its latest job, as the store would load it.
    pub fn turn(&self, key: TurnKey) -> Turn {
        let turn = &self.turns[&key];
        Turn { job: turn.job.as_ref().map(|job| self.jobs[&job.id].1.clone()), ..turn.clone() }
    }

    pub fn turns_in(&self, id: ExecutionId, step: usize, state: TurnState) -> Vec<Turn> {
        let keys = self.turns.range((id, step, NodeId(0))..=(id, step, NodeId(i64::MAX)));
        keys.filter(|(_, turn)| turn.state == state).map(|(key, _)| self.turn(*key)).collect()
    }

    /// A step's nodes, with whether each is healthy.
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

    /// Adds an execution's row, and requests its start.
    fn create(&mut self, workflow: Workflow, parent: Option<(ExecutionId, usize)>, at: Option<Time>) -> ExecutionId {
        let id = ExecutionId(self.executions.len() as i64 + 1);
        let row = ExecutionRow {
            parent,
            behind: self.execution_in_way_of(&workflow).filter(|_| at.is_none()),
            starts_at: at,
            is_scheduled: at.is_some(),
            ..ExecutionRow::new(id, Uuid::from_u128(id.0 as u128), Arc::new(workflow), "starter")
        };
        self.executions.insert(id, (row.clone(), Vec::new()));
        self.requests.push_back(Request::Start(row));
        id
    }

    /// The execution that another one of a workflow must wait for, if there is one.
    fn execution_in_way_of(&self, workflow: &Workflow) -> Option<ExecutionId> {
        self.open_execution_before(ExecutionId(i64::MAX), &workflow.name).filter(|_| workflow.overlap == Overlap::Queue)
    }

    /// The newest execution of the workflow `name` that is older than `id`, has begun and has not ended.
    fn open_execution_before(&self, id: ExecutionId, name: &str) -> Option<ExecutionId> {
        self.executions
            .range(..id)
            .rfind(|(_, (row, _))| !row.state.has_ended() && !row.is_scheduled && row.workflow.name == name)
            .map(|(id, _)| *id)
    }

    /// Gives one input to an execution's engine, and answers its needs. Other executions are not touched.
    fn feed<T>(&mut self, id: ExecutionId, feed: impl FnOnce(&mut Engine) -> T) -> T {
        let (execution, steps) = self.executions[&id].clone();
        let mut engine = Engine::load(execution, steps, self.now).with_cap(self.cap);
        let answer = feed(&mut engine);
        self.answer_needs(engine);
        answer
    }

    /// Answers the engine's needs until it has none, and then stores its rows.
    fn answer_needs(&mut self, mut engine: Engine) {
        let id = engine.execution().id;
        let workflow = engine.execution().workflow.clone();
        let had_ended = engine.execution().state.has_ended();
        loop {
            let need = engine.poll_need();
            self.store(id, engine.take_changes());
            match need {
                Some(Need::Nodes { step }) => {
                    engine.handle_nodes(step, Ok(self.plan_step(workflow.steps[step].rollout().unwrap())))
                }
                Some(Need::UnwellNodes { step }) => {
                    let turns = self.turns_in(id, step, TurnState::Succeeded).into_iter();
                    let unwell = turns.filter(|turn| self.unwell.contains(&turn.node.id));
                    engine.handle_unwell_nodes(step, unwell.map(|turn| (turn, "It is down".into())).collect());
                }
                Some(Need::Overlap) => engine.handle_overlap(self.execution_in_way_of(&workflow)),
                Some(Need::NextWave { step }) => {
                    let mut turns = self.turns_in(id, step, TurnState::Waiting);
                    let lowest = turns.iter().map(|turn| turn.wave).min().unwrap();
                    turns.retain(|turn| turn.wave == lowest);
                    engine.handle_wave(turns);
                }
                Some(Need::Turns { step, state }) => engine.handle_turns(self.turns_in(id, step, state)),
                Some(Need::Child { step }) => {
                    let Work::Workflow(call) = &workflow.steps[step].work else { unreachable!() };
                    let child = self.start_child(&call.workflow, (id, step), engine.steps()[step].child);
                    engine.handle_child(step, child);
                }
                Some(Need::ServerStep { step }) => {
                    engine.handle_server_step(step, crate::ServerStepStatus::Awaited(1, "Under way".into()))
                }
                None => break,
            }
        }
        if engine.execution().state.has_ended() && !had_ended {
            self.requests.push_back(Request::Ended(id));
        }
        self.executions.insert(id, (engine.execution().clone(), engine.steps().to_vec()));
    }

    /// Resumes a step's earlier child, or creates a new one if there is none or it was cancelled.
    fn start_child(
        &mut self,
        workflow: &Workflow,
        parent: (ExecutionId, usize),
        earlier: Option<ExecutionId>,
    ) -> Child {
        let (id, state) = match earlier.map(|child| (child, self.execution(child).state)) {
            None | Some((_, ExecutionState::Cancelled)) => {
                (self.create(workflow.clone(), Some(parent), None), ExecutionState::Running)
            }
            Some((child, ExecutionState::Succeeded)) => (child, ExecutionState::Succeeded),
            Some((child, _)) => {
                self.requests.push_back(Request::Control(child, Control::Resume));
                (child, ExecutionState::Running)
            }
        };
        Child::Is { id, state, reason: None }
    }

    /// Stores an engine's changes. It panics if a job that has ended is changed.
    fn store(&mut self, id: ExecutionId, changes: Changes) {
        self.turns.extend(changes.turns.into_iter().map(|turn| ((id, turn.step, turn.node.id), turn)));
        self.requests.extend(changes.controls.into_iter().map(|(child, control, _)| Request::Control(child, control)));
        for (step, node, mut job) in changes.jobs {
            match self.jobs.get(&job.id) {
                Some((_, before)) => assert!(!before.state.has_ended(), "{before:?} became {job:?}"),
                None => {
                    job.offered = !self.offline.contains(&node);
                    self.job_order.push(job.id);
                }
            }
            let now = self.steady_time();
            self.job_times.entry(job.id).or_insert((now, now)).1 = now;
            self.jobs.insert(job.id, ((id, step, node), job));
        }
    }

    /// Handles requests, and hands out free nodes and free slots, until there is nothing left to do.
    fn run_until_idle(&mut self) {
        loop {
            let held: BTreeSet<_> =
                self.turns.values().filter(|turn| turn.state.holds_node()).map(|turn| turn.node.id).collect();
            let next_queued =
                self.turns.iter().find(|(key, turn)| turn.state.is_waiting_for_hold() && !held.contains(&key.2));
            let capped = self
                .turns
                .iter()
                .filter(|(_, turn)| turn.state == TurnState::Capped)
                .min_by_key(|(_, turn)| turn.since);
            if let Some(request) = self.requests.pop_front() {
                self.handle_request(request);
            } else if let Some((&key, _)) = next_queued {
                let members = self.members(key.0, key.1);
                self.grant(key, |engine, turn| engine.handle_holds(vec![turn], &members));
            } else if let Some((&key, _)) = capped.filter(|_| self.cap.is_none_or(|cap| self.slots_taken() < cap)) {
                self.grant(key, Engine::handle_slot);
            } else {
                return;
            }
        }
    }

    /// Gives a turn its node or its slot, unless it would start to change a node that is in a blackout.
    fn grant(&mut self, key: TurnKey, give: impl FnOnce(&mut Engine, Turn)) {
        let turn = self.turn(key);
        let selector = format!("role = \"{}\"", self.roles[key.2.0 as usize]);
        let mut active = self.blackouts.iter().filter(|it| it.blackout.is_active(self.now));
        let covering = active.find(|it| it.blackout.nodes.as_ref().is_none_or(|nodes| *nodes == selector)).cloned();
        self.feed(key.0, |engine| match covering.filter(|_| engine.would_start_change(&turn)) {
            Some(blackout) => engine.handle_blackout(vec![turn], &blackout),
            None => give(engine, turn),
        });
    }

    fn handle_request(&mut self, request: Request) {
        match request {
            Request::Start(row) => self.answer_needs(Engine::start(row, self.now).with_cap(self.cap)),
            Request::Control(id, control) => {
                // A child that has ended refuses the control, which does no harm.
                self.feed(id, |engine| engine.handle_control(control, "ops")).ok();
            }
            Request::Ended(id) => {
                let ExecutionRow { parent, state, reason, workflow, .. } = self.execution(id).clone();
                if let Some((parent, step)) = parent {
                    self.feed(parent, |engine| engine.handle_child(step, Child::Is { id, state, reason }));
                }
                let queued: Vec<_> =
                    self.executions.iter().filter(|(_, (row, _))| row.behind == Some(id)).map(|(id, _)| *id).collect();
                for queued in queued {
                    let next = self.open_execution_before(queued, &workflow.name);
                    self.feed(queued, |engine| engine.handle_queue_moved(next));
                }
            }
        }
    }

    /// Selects and plans a step's nodes. Any `per` splits them into odd and even, and any `order` sorts by their ids.
    fn plan_step(&self, rollout: &Rollout) -> Vec<Planned> {
        let nodes = (0..).zip(&self.roles).filter(|(_, role)| rollout.nodes == format!("role = \"{role}\""));
        let candidate = |(id, role)| Candidate {
            node: Target { id: NodeId(id), name: format!("{role}{id}") },
            group: rollout.per.as_ref().map(|_| (id % 2).to_string()).unwrap_or_default(),
            rank: Some(thenward_model::fleet::value::SortKey::of_text(&id.to_string())),
        };
        plan(rollout, nodes.map(candidate).collect())
    }
}
