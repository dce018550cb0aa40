//! Drives the engine inside one transaction: loads what it needs, and stores what it changes.

mod allocation;
mod children;
mod owners;
mod parking;
mod pins;
mod server_steps;
mod soak;
mod target_requests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use thenward_ca::RevocationListener;
use thenward_core::{Actor, Core, Error, Result};
use thenward_engine::{Engine, ExecutionRow, Need, Refusal, StepRow, Turn};
use thenward_fleet::NodeWriter;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::execution::{Control, ExecutionId, JobId, JobState, TurnState};
use thenward_model::fleet::node::NodeId;
use thenward_store::{ClusterMessage, Initiator, TurnId, Write};
use tokio::sync::Notify;
use tracing::Instrument;

use self::children::FollowUp;
pub(crate) use self::children::why_cannot_revive;
use self::parking::DamagedExecutions;
pub(crate) use self::parking::describe_damage;
pub use self::server_steps::delivery_status;
pub(crate) use self::server_steps::why_cannot_remove;
use crate::targets::{TargetRequest, Targets};
use crate::{AgentRegistry, Decommission, Executor, MachineSteps, StepRef};

/// What a driver may use while it holds the writer lock. The index of nodes is deliberately absent.
pub(crate) struct DriverContext {
    core: Arc<Core>,
    /// The most Puppet runs that may be under way at once.
    cap: Option<u32>,
    node_writer: Arc<NodeWriter>,
    registry: Arc<AgentRegistry>,
    decommission: Arc<dyn Decommission>,
    machine_steps: Arc<dyn MachineSteps>,
    pub damaged: DamagedExecutions,
    pub has_http_request: Notify,
}

impl DriverContext {
    pub fn new(
        core: Arc<Core>,
        cap: Option<u32>,
        node_writer: Arc<NodeWriter>,
        registry: Arc<AgentRegistry>,
        decommission: Arc<dyn Decommission>,
        machine_steps: Arc<dyn MachineSteps>,
    ) -> Self {
        let damaged = DamagedExecutions::default();
        Self { core, cap, node_writer, registry, decommission, machine_steps, damaged, has_http_request: Notify::new() }
    }
}

/// One transaction in which any number of executions move. Dropping it undoes everything.
pub struct Driver<'a> {
    pub write: Write,
    executor: &'a Executor,
    context: &'a DriverContext,
    /// The name that events are recorded under.
    who: Option<&'a str>,
    loaded: BTreeMap<ExecutionId, Loaded>,
    /// The executions whose owners were found to have the right for them.
    allowed_by_owner: BTreeSet<ExecutionId>,
    follow_ups: VecDeque<FollowUp>,
    /// The nodes that were released or queued for, so that a hold on them may now be granted.
    nodes_to_allocate: BTreeSet<NodeId>,
    /// The answers that steps have been given for their nodes, until they use them.
    targets: BTreeMap<StepRef, Targets>,
    after_commit: AfterCommit,
}

/// An engine, with its rows as they are stored, so that only changes are written.
struct Loaded {
    engine: Engine,
    stored_execution: ExecutionRow,
    stored_steps: Vec<StepRow>,
}

/// What must happen once the transaction is committed, and not before.
#[derive(Default)]
struct AfterCommit {
    /// The nodes whose agents have new orders.
    nodes_to_wake: BTreeSet<NodeId>,
    /// The names of the nodes that were decommissioned, whose connections must be closed.
    decommissioned: Vec<String>,
    has_http_request: bool,
    target_requests: Vec<TargetRequest>,
}

impl<'a> Driver<'a> {
    pub(crate) async fn begin(executor: &'a Executor, actor: &Actor, who: Option<&'a str>) -> Result<Self> {
        let context = executor.context();
        let mut write = context.core.write_for(actor).await?;
        // Parking has a transaction of its own, so that it holds even if this driver's is undone.
        if !context.damaged.is_empty() {
            context.damaged.park_all(write).await?;
            write = context.core.write_for(actor).await?;
        }
        Ok(Self {
            write,
            executor,
            context,
            who,
            loaded: BTreeMap::new(),
            allowed_by_owner: BTreeSet::new(),
            follow_ups: VecDeque::new(),
            nodes_to_allocate: BTreeSet::new(),
            targets: BTreeMap::new(),
            after_commit: AfterCommit::default(),
        })
    }

    /// Starts an execution that [`Self::create`] has made.
    pub async fn start(&mut self, execution: ExecutionRow) -> Result<()> {
        let id = execution.id;
        let engine = Engine::start(execution.clone(), self.write.now()).with_cap(self.context.cap);
        self.loaded.insert(id, Loaded { engine, stored_execution: execution, stored_steps: Vec::new() });
        // The id is not blamed for a failure here, because the failure undoes the row that has it.
        self.feed(id, |_| Ok(())).instrument(tracing::info_span!("execution", %id)).await?;
        Ok(())
    }

    /// Gives an execution's engine one input, and answers its needs until it has none.
    ///
    /// The answer is `None` if the execution is parked or no longer exists, and then `input` is not called.
    pub async fn input<T>(&mut self, id: ExecutionId, input: impl FnOnce(&mut Engine) -> T) -> Result<Option<T>> {
        self.try_input(id, |engine| Ok(input(engine))).await
    }

    /// Like [`Self::input`], for an input that concerns one turn.
    pub(crate) async fn input_turn<T>(
        &mut self,
        turn: Turn,
        input: impl FnOnce(&mut Engine, Turn) -> T,
    ) -> Result<Option<T>> {
        let checked_input = |engine: &mut Engine, turn| {
            check_turns(engine, std::slice::from_ref(&turn))?;
            Ok(input(engine, turn))
        };
        self.try_input(turn.execution, |engine| checked_input(engine, turn)).await
    }

    /// Pauses, resumes, cancels or abandons an execution. A parked one can only be cancelled, and ignores the rest.
    pub async fn control(&mut self, id: ExecutionId, control: Control, who: &str) -> Result<Result<(), Refusal>> {
        if let Some(answer) = self.input(id, |engine| engine.handle_control(control, who)).await? {
            return Ok(answer);
        }
        if matches!(control, Control::Cancel | Control::Abandon) {
            self.cancel_parked(id, who).await?;
        }
        Ok(Ok(()))
    }

    /// Cancels the executions that `initiator` has under way, and gives their ids.
    pub async fn cancel_started_by(&mut self, initiator: &Initiator, who: &str) -> Result<Vec<ExecutionId>> {
        let open = self.write.executions_open_of(initiator).await?;
        for id in &open {
            self.control(*id, Control::Cancel, who).await??;
        }
        Ok(open)
    }

    /// Commits, and then starts the steps that asked for their nodes.
    pub async fn commit(self) -> Result<()> {
        let executor = self.executor;
        let who = self.who;
        let requests = self.commit_transaction().await?;
        // The caller's change is stored, so this is no error of theirs. Each such step has a timer, and asks again.
        if let Err(error) = executor.answer_requests(requests, who).await {
            error.log();
        }
        Ok(())
    }

    /// Commits, and leaves the steps that asked for their nodes to a background task.
    pub(crate) async fn commit_and_queue(self) -> Result<()> {
        let executor = self.executor;
        executor.queue_requests(self.commit_transaction().await?);
        Ok(())
    }

    /// Allocates nodes and slots, commits, and only then tells the agents. Gives the steps' requests for their nodes.
    pub(crate) async fn commit_transaction(mut self) -> Result<Vec<TargetRequest>> {
        // What follows happens to other executions, so it is not the doing of whoever opened the transaction.
        self.who = None;
        while self.run_follow_up().await? || self.grant_holds().await? || self.grant_slots().await? {}
        for Loaded { engine, stored_execution, stored_steps } in self.loaded.values() {
            let steps = engine.steps().iter().enumerate();
            let changed: Vec<_> = steps.filter(|(position, step)| stored_steps.get(*position) != Some(step)).collect();
            self.write.steps_put(stored_execution, &changed).await?;
        }
        let AfterCommit { nodes_to_wake, decommissioned, has_http_request, target_requests } = self.after_commit;
        if !nodes_to_wake.is_empty() {
            self.write.broadcast(ClusterMessage::Orders(nodes_to_wake.iter().copied().collect()));
        }
        self.write.commit().await?;

        self.context.registry.wake(nodes_to_wake);
        if has_http_request {
            self.context.has_http_request.notify_one();
        }
        // A failure here only delays the closing, which the task `agent-certificates` also does.
        if !decommissioned.is_empty()
            && let Err(error) = self.context.registry.review_connections(&decommissioned).await
        {
            error.log();
        }
        Ok(target_requests)
    }

    /// Has a node's agent read its orders again after the commit.
    pub(crate) fn wake_agent(&mut self, node: NodeId) {
        self.after_commit.nodes_to_wake.insert(node);
    }

    pub(crate) async fn turn(&mut self, place: TurnId) -> Result<Option<Turn>> {
        self.write.turn(place).await.map_err(|error| self.context.damaged.inspect(error))
    }

    /// The turn of `node` whose latest job is `job`. It is `None` if its execution is parked.
    pub(crate) async fn turn_of_job(&mut self, job: JobId, node: &str) -> Result<Option<Turn>> {
        let turn = self.write.turn_of_job(job, node).await.map_err(|error| self.context.damaged.inspect(error))?;
        let Some(turn) = turn else { return Ok(None) };
        Ok(self.owner_allows(turn.execution).await?.then_some(turn))
    }

    /// Feeds an engine. A permanent fault marks the execution as damaged, so that the next driver parks it.
    async fn try_input<T>(
        &mut self,
        id: ExecutionId,
        input: impl FnOnce(&mut Engine) -> Result<T>,
    ) -> Result<Option<T>> {
        let answer = self.feed(id, input).instrument(tracing::info_span!("execution", %id)).await;
        answer.inspect_err(|error| self.context.damaged.report(id, error))
    }

    async fn feed<T>(&mut self, id: ExecutionId, input: impl FnOnce(&mut Engine) -> Result<T>) -> Result<Option<T>> {
        let Some(mut loaded) = self.take_or_load(id).await? else { return Ok(None) };
        let answer = input(&mut loaded.engine)?;
        self.answer_needs(&mut loaded.engine).await?;
        let execution = loaded.engine.execution();
        if execution.state.has_ended() && execution.finished_at != loaded.stored_execution.finished_at {
            self.follow_ups.push_back(FollowUp::ended(execution));
        }
        // Other executions read this row, so it is stored at once. The steps' rows can wait for the commit.
        if has_changed(execution, &loaded.stored_execution) {
            self.write.execution_update(execution).await?;
            loaded.stored_execution = execution.clone();
        }
        self.loaded.insert(id, loaded);
        Ok(Some(answer))
    }

    async fn take_or_load(&mut self, id: ExecutionId) -> Result<Option<Loaded>> {
        if let Some(loaded) = self.loaded.remove(&id) {
            return Ok(Some(loaded));
        }
        let Some(execution) = self.write.execution_to_drive(id).await? else { return Ok(None) };
        if !self.owner_allows(id).await? {
            return Ok(None);
        }
        let steps = self.write.step_rows(id).await?;
        if steps.len() != execution.workflow.steps.len() {
            return Err(Error::internal("The stored steps are not those of the workflow"));
        }
        let engine = Engine::load(execution.clone(), steps.clone(), self.write.now()).with_cap(self.context.cap);
        Ok(Some(Loaded { engine, stored_execution: execution, stored_steps: steps }))
    }

    async fn answer_needs(&mut self, engine: &mut Engine) -> Result<()> {
        let id = engine.execution().id;
        loop {
            let need = engine.poll_need();
            self.store_changes(engine).await?;
            match need {
                None => return Ok(()),
                Some(Need::Nodes { step }) => self.choose_nodes(engine, step).await?,
                Some(Need::ServerStep { step }) => self.run_server_step(engine, step).await?,
                Some(Need::Child { step }) => self.run_child(engine, step).await?,
                Some(Need::UnwellNodes { step }) => self.find_unwell_nodes(engine, step).await?,
                Some(Need::Overlap) => self.find_overlap(engine).await?,
                Some(Need::NextWave { step }) => {
                    let turns = self.write.turns_of_next_wave(id, step).await?;
                    check_turns(engine, &turns)?;
                    engine.handle_wave(turns);
                }
                Some(Need::Turns { step, state }) => {
                    let turns = self.write.turns_in_state(id, step, state).await?;
                    check_turns(engine, &turns)?;
                    engine.handle_turns(turns);
                }
            }
        }
    }

    async fn store_changes(&mut self, engine: &mut Engine) -> Result<()> {
        let id = engine.execution().id;
        let mut changes = engine.take_changes();
        let leaves_node_free = |turn: &&Turn| turn.state != TurnState::Waiting && !turn.state.holds_node();
        self.nodes_to_allocate.extend(changes.turns.iter().filter(leaves_node_free).map(|turn| turn.node.id));
        let new_orders = changes.jobs.iter().filter(|(.., job)| job.state == JobState::Queued || job.recalled);
        self.after_commit.nodes_to_wake.extend(new_orders.map(|(_, node, _)| *node));
        for (child, control, who) in changes.controls {
            self.follow_ups.push_back(FollowUp::Control { execution: child, control, who });
        }
        for (step, node, _) in changes.jobs.iter().filter(|(.., job)| pins::sets_environment(job)) {
            self.follow_ups.push_back(FollowUp::SetEnvironment(TurnId { execution: id, step: *step, node: *node }));
        }
        let unreachable = self.write.jobs_put(id, &changes.jobs).await?;
        self.follow_ups.extend(unreachable.into_iter().map(FollowUp::Unreachable));
        self.write.turns_put(&changes.turns).await?;
        if let Some(success) = changes.events.iter_mut().find(|event| event.kind == EventKind::ExecutionSucceeded) {
            self.add_tolerated_failures(engine, success).await?;
        }
        Ok(self.write.events_append(self.who, changes.events).await?)
    }

    /// Makes the event of an execution's success say how many nodes failed, here or in a workflow that it ran.
    async fn add_tolerated_failures(&mut self, engine: &Engine, success: &mut NewEvent) -> Result<()> {
        if engine.steps().iter().all(|step| step.tally.failed == 0 && step.child.is_none()) {
            return Ok(());
        }
        // The count reads the steps' rows, which would otherwise be stored only at the commit.
        for loaded in self.loaded.values().map(|loaded| &loaded.engine).chain([engine]) {
            let steps: Vec<_> = loaded.steps().iter().enumerate().collect();
            self.write.steps_put(loaded.execution(), &steps).await?;
        }
        for loaded in self.loaded.values_mut() {
            loaded.stored_steps = loaded.engine.steps().to_vec();
        }
        let ExecutionRow { id, workflow, state, .. } = engine.execution();
        if let Some(failed_nodes) = self.write.failed_node_counts(&[*id]).await?.remove(id) {
            success.message = format!("{} {}", workflow.name, state.describe(failed_nodes));
            success.details.insert("failed_nodes".into(), failed_nodes.into());
        }
        Ok(())
    }
}

/// Compares two rows of one execution without their workflow, which is large and never changes.
fn has_changed(now: &ExecutionRow, before: &ExecutionRow) -> bool {
    let without_workflow = |row: &ExecutionRow| ExecutionRow { workflow: Default::default(), ..row.clone() };
    without_workflow(now) != without_workflow(before)
}

/// Refuses turns that contradict the engine's counters. Given none where it counts some, it would ask for ever.
fn check_turns(engine: &Engine, turns: &[Turn]) -> Result<()> {
    if turns.is_empty() || !turns.iter().all(|turn| engine.accepts(turn)) {
        return Err(Error::internal("A step's counters do not agree with the stored states of its nodes"));
    }
    Ok(())
}
