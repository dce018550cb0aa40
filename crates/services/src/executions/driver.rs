//! Drives the engine inside one transaction: loads what it needs, and stores what it changes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use thenward_engine::{Child, Engine, ExecutionRow, Need, StepRow, Turn};
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, JobState, TurnState};
use thenward_model::fleet::node::NodeId;
use thenward_store::{ClusterMessage, Write};

use crate::{Error, Result, Services};

pub struct Driver<'a> {
    services: &'a Services,
    pub write: Write,
    /// Whom the events are recorded under.
    actor: Option<&'a str>,
    machines: BTreeMap<ExecutionId, Loaded>,
    errands: VecDeque<Errand>,
    /// Nodes that were released or queued for, where a hold may now be granted.
    contested: BTreeSet<NodeId>,
    /// Nodes whose agents have new orders.
    ordered: BTreeSet<NodeId>,
    /// Nodes that have been decommissioned, whose agents must go.
    revoked: Vec<String>,
    has_done_deeds: bool,
}

/// A machine, and its rows as they are stored, so that only changes are written.
struct Loaded {
    machine: Engine,
    execution: ExecutionRow,
    steps: Vec<StepRow>,
}

/// What one execution needs done to another. They are queued, so that one machine is at work at a time.
enum Errand {
    Start(ExecutionRow),
    Control(ExecutionId, Control, String),
    Ended(ExecutionRow),
}

impl<'a> Driver<'a> {
    pub async fn begin(services: &'a Services, actor: Option<&'a str>) -> Result<Self> {
        let write = services.store.write().await?;
        Ok(Self {
            services,
            write,
            actor,
            machines: BTreeMap::new(),
            errands: VecDeque::new(),
            contested: BTreeSet::new(),
            ordered: BTreeSet::new(),
            revoked: Vec::new(),
            has_done_deeds: false,
        })
    }

    pub async fn start(&mut self, execution: ExecutionRow) -> Result<()> {
        let id = execution.id;
        let machine = Engine::start(execution.clone(), self.write.now()).with_cap(self.services.settings.cap);
        self.machines.insert(id, Loaded { machine, execution, steps: Vec::new() });
        self.input(id, |_| ()).await
    }

    /// Gives a machine one input, and lets it settle.
    pub async fn input<T>(&mut self, id: ExecutionId, feed: impl FnOnce(&mut Engine) -> T) -> Result<T> {
        let mut loaded = match self.machines.remove(&id) {
            Some(loaded) => loaded,
            None => self.load(id).await?,
        };
        let answer = feed(&mut loaded.machine);
        self.settle(&mut loaded.machine).await?;
        let execution = loaded.machine.execution();
        if execution.state.has_ended() && execution.finished_at != loaded.execution.finished_at {
            self.errands.push_back(Errand::Ended(execution.clone()));
        }
        // At once, since other executions look at it. Only this machine reads its steps.
        if has_changed(execution, &loaded.execution) {
            self.write.execution_update(execution).await?;
            loaded.execution = execution.clone();
        }
        self.machines.insert(id, loaded);
        Ok(answer)
    }

    pub fn wake_agent(&mut self, node: NodeId) {
        self.ordered.insert(node);
    }

    /// Shares out nodes and slots, commits, and only then tells the agents.
    pub async fn commit(mut self) -> Result<()> {
        self.actor = None;
        while self.run_errand().await? || self.grant_holds().await? || self.grant_slots().await? {}
        for Loaded { machine, execution, steps } in self.machines.values() {
            let changed =
                machine.steps().iter().enumerate().filter(|(position, step)| steps.get(*position) != Some(step));
            self.write.steps_put(execution, &changed.collect::<Vec<_>>()).await?;
        }
        if !self.ordered.is_empty() {
            self.write.broadcast(ClusterMessage::Orders(self.ordered.iter().copied().collect()));
        }
        self.write.commit().await?;
        self.services.links.wake(self.ordered);
        if self.has_done_deeds {
            self.services.outbox.notify_one();
            // It is stored, and the next glance at the CA would hang up on them too.
            self.services.review_agents(&self.revoked).await.inspect_err(Error::log).ok();
        }
        Ok(())
    }

    async fn load(&mut self, id: ExecutionId) -> Result<Loaded> {
        let execution = self.write.execution_row(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        let steps = self.write.step_rows(id).await?;
        let machine =
            Engine::load(execution.clone(), steps.clone(), self.write.now()).with_cap(self.services.settings.cap);
        Ok(Loaded { machine, execution, steps })
    }

    async fn settle(&mut self, machine: &mut Engine) -> Result<()> {
        let id = machine.execution().id;
        loop {
            let need = machine.poll_need();
            self.store_changes(machine).await?;
            match need {
                None => return Ok(()),
                Some(Need::Nodes { step }) => {
                    machine.handle_nodes(step, self.services.targets(&mut self.write, machine.execution(), step).await?)
                }
                Some(Need::NextWave { step }) => {
                    machine.handle_wave(counted(self.write.turns_of_next_wave(id, step).await?)?)
                }
                Some(Need::Turns { step, state }) => {
                    machine.handle_turns(counted(self.write.turns_in_state(id, step, state).await?)?)
                }
                Some(Need::ServerStep { step }) => {
                    let deed =
                        self.services.do_deed(&mut self.write, machine.execution(), step, &mut self.revoked).await?;
                    self.has_done_deeds = true;
                    machine.handle_server_step(step, deed);
                }
                Some(Need::Child { step }) => {
                    let child = self.child(machine.execution(), step, machine.steps()[step].child).await?;
                    machine.handle_child(step, child);
                }
            }
        }
    }

    async fn store_changes(&mut self, machine: &mut Engine) -> Result<()> {
        let changes = machine.take_changes();
        let leaves_node_free = |turn: &&Turn| turn.state != TurnState::Waiting && !turn.state.holds_node();
        self.contested.extend(changes.turns.iter().filter(leaves_node_free).map(|turn| turn.node.id));
        let news = changes.jobs.iter().filter(|(.., job)| job.state == JobState::Queued || job.recalled);
        self.ordered.extend(news.map(|(_, node, _)| *node));
        self.errands
            .extend(changes.controls.into_iter().map(|(child, control, who)| Errand::Control(child, control, who)));
        self.write.jobs_put(machine.execution().id, &changes.jobs).await?;
        self.write.turns_put(&changes.turns).await?;
        Ok(self.write.events_append(self.actor, changes.events).await?)
    }

    async fn child(&mut self, parent: &ExecutionRow, step: usize, earlier: Option<ExecutionId>) -> Result<Child> {
        let earlier = match earlier {
            Some(id) => self.write.execution_row(id).await?.filter(|row| row.state != ExecutionState::Cancelled),
            None => None,
        };
        let running = |id| Child::Is { id, state: ExecutionState::Running, reason: None };
        Ok(match earlier {
            Some(ExecutionRow { id, state: state @ ExecutionState::Succeeded, reason, .. }) => {
                Child::Is { id, state, reason }
            }
            Some(row) => match super::start::obstacle_to_revival(&mut self.write, &row).await? {
                Some(why) => Child::Refused(why),
                None => {
                    self.errands.push_back(Errand::Control(row.id, Control::Resume, parent.started_by.clone()));
                    running(row.id)
                }
            },
            None => match self.services.create_child(&mut self.write, parent, step).await? {
                Ok(row) => {
                    let id = row.id;
                    self.errands.push_back(Errand::Start(row));
                    running(id)
                }
                Err(why) => Child::Refused(why),
            },
        })
    }

    async fn run_errand(&mut self) -> Result<bool> {
        match self.errands.pop_front() {
            None => return Ok(false),
            Some(Errand::Start(row)) => self.start(row).await?,
            // A refusal only means that the child has gone its own way, and its end is heard all the same.
            Some(Errand::Control(id, control, who)) => {
                drop(self.input(id, |machine| machine.handle_control(control, &who)).await?)
            }
            Some(Errand::Ended(ExecutionRow { id, state, reason, parent, workflow, .. })) => {
                if let Some((parent, step)) = parent {
                    self.input(parent, |machine| machine.handle_child(step, Child::Is { id, state, reason })).await?;
                }
                for queued in self.write.executions_behind(id).await? {
                    let next = self.write.execution_open(&workflow.name, Some(queued)).await?;
                    self.input(queued, |machine| machine.handle_queue_moved(next)).await?;
                }
            }
        }
        Ok(true)
    }

    /// Each free node goes to the oldest turn in line for it. A turn takes one node only, so nothing waits in a circle.
    async fn grant_holds(&mut self) -> Result<bool> {
        if self.contested.is_empty() {
            return Ok(false);
        }
        let nodes = Vec::from_iter(std::mem::take(&mut self.contested));
        let in_line = self.write.turns_on_free_nodes(&nodes).await?;
        // One step at a time, and the rest are read again: granting these may change them.
        let Some((id, step)) = in_line.first().map(|turn| (turn.execution, turn.step)) else { return Ok(false) };
        let (turns, others): (Vec<_>, Vec<_>) =
            in_line.into_iter().partition(|turn| (turn.execution, turn.step) == (id, step));
        self.contested.extend(others.iter().map(|turn| turn.node.id));
        let needs_member_health = self.machine(id).await?.needs_member_health(step);
        let members = if needs_member_health { self.write.step_members(id, step).await? } else { Vec::new() };
        self.input(id, |machine| machine.handle_holds(turns, &members)).await?;
        Ok(true)
    }

    /// Only after the hold, so that a slot is never kept by a turn that cannot use it.
    async fn grant_slots(&mut self) -> Result<bool> {
        let turns = self.write.turns_next_for_slots(self.services.settings.cap).await?;
        let Some(id) = turns.first().map(|turn| turn.execution) else { return Ok(false) };
        let own = turns.into_iter().take_while(|turn| turn.execution == id);
        self.input(id, |machine| own.for_each(|turn| machine.handle_slot(turn))).await?;
        Ok(true)
    }

    async fn machine(&mut self, id: ExecutionId) -> Result<&Engine> {
        if !self.machines.contains_key(&id) {
            let loaded = self.load(id).await?;
            self.machines.insert(id, loaded);
        }
        Ok(&self.machines[&id].machine)
    }
}

/// Without comparing the workflow, which is large and never changes.
fn has_changed(now: &ExecutionRow, before: &ExecutionRow) -> bool {
    let standing = |row: &ExecutionRow| ExecutionRow { workflow: Default::default(), ..row.clone() };
    standing(now) != standing(before)
}

/// The machine asks only for turns that its counters say exist, and would ask for ever if they did not.
fn counted(turns: Vec<Turn>) -> Result<Vec<Turn>> {
    if turns.is_empty() { Err(Error::internal("A step's counters do not agree with its turns")) } else { Ok(turns) }
}
