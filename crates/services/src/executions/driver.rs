//! Drives the engine inside one transaction: loads what it needs, and stores what it changes.

use std::collections::{BTreeMap, BTreeSet};

use thenward_engine::{ExecutionRow, Machine, Need, StepRow, Target, Turn};
use thenward_model::execution::{ExecutionId, JobState, TurnState};
use thenward_model::node::NodeId;
use thenward_model::selector::Selector;
use thenward_store::Write;

use crate::{Error, Result, Services};

pub struct Driver<'a> {
    services: &'a Services,
    pub write: Write,
    /// Whom the events are recorded under.
    actor: Option<&'a str>,
    machines: BTreeMap<ExecutionId, Loaded>,
    /// Nodes that were released or queued for, where a hold may now be granted.
    contested: BTreeSet<NodeId>,
    /// Nodes whose agents have new orders.
    ordered: BTreeSet<NodeId>,
}

/// A machine, and its rows as they are stored, so that only changes are written.
struct Loaded {
    machine: Machine,
    stored: (ExecutionRow, Vec<StepRow>),
}

impl<'a> Driver<'a> {
    pub async fn begin(services: &'a Services, actor: Option<&'a str>) -> Result<Self> {
        let write = services.store.write().await?;
        Ok(Self {
            services,
            write,
            actor,
            machines: BTreeMap::new(),
            contested: BTreeSet::new(),
            ordered: BTreeSet::new(),
        })
    }

    pub async fn start(&mut self, execution: ExecutionRow) -> Result<()> {
        let (id, machine) = (execution.id, Machine::start(execution.clone(), self.write.now()));
        self.machines.insert(id, Loaded { machine, stored: (execution, Vec::new()) });
        self.input(id, |_| ()).await
    }

    /// Gives a machine one input, and lets it settle.
    pub async fn input<T>(&mut self, id: ExecutionId, feed: impl FnOnce(&mut Machine) -> T) -> Result<T> {
        let mut loaded = match self.machines.remove(&id) {
            Some(loaded) => loaded,
            None => self.load(id).await?,
        };
        let answer = feed(&mut loaded.machine);
        self.settle(&mut loaded.machine).await?;
        self.machines.insert(id, loaded);
        Ok(answer)
    }

    pub fn wake_agent(&mut self, node: NodeId) {
        self.ordered.insert(node);
    }

    /// Grants holds, commits, and only then tells the agents.
    pub async fn commit(mut self) -> Result<()> {
        self.actor = None;
        self.grant_holds().await?;
        for Loaded { machine, stored: (execution, steps) } in self.machines.values() {
            if machine.execution() != execution {
                self.write.execution_update(machine.execution()).await?;
            }
            let changed =
                machine.steps().iter().enumerate().filter(|(position, step)| steps.get(*position) != Some(step));
            self.write.steps_put(execution, &changed.collect::<Vec<_>>()).await?;
        }
        self.write.commit().await?;
        self.services.links.wake(self.ordered);
        Ok(())
    }

    async fn load(&mut self, id: ExecutionId) -> Result<Loaded> {
        let execution = self.write.execution_row(id).await?.ok_or_else(|| Error::no_such("execution", id))?;
        let steps = self.write.step_rows(id).await?;
        Ok(Loaded {
            machine: Machine::load(execution.clone(), steps.clone(), self.write.now()),
            stored: (execution, steps),
        })
    }

    async fn settle(&mut self, machine: &mut Machine) -> Result<()> {
        let id = machine.execution().id;
        loop {
            let need = machine.poll_need();
            self.store_changes(machine).await?;
            match need {
                None => return Ok(()),
                Some(Need::Nodes { step }) => {
                    let nodes = self.resolve(&machine.execution().workflow.steps[step].nodes).await?;
                    machine.handle_nodes(step, nodes);
                }
                Some(Need::NextWave { step }) => {
                    machine.handle_wave(counted(self.write.turns_of_next_wave(id, step).await?)?)
                }
                Some(Need::Turns { step, state }) => {
                    machine.handle_turns(counted(self.write.turns_in_state(id, step, state).await?)?)
                }
            }
        }
    }

    async fn store_changes(&mut self, machine: &mut Machine) -> Result<()> {
        let changes = machine.take_changes();
        let may_be_granted =
            |turn: &&Turn| turn.state == TurnState::Queued || (turn.job.is_some() && !turn.state.holds_node());
        self.contested.extend(changes.turns.iter().filter(may_be_granted).map(|turn| turn.node.id));
        let news = changes.jobs.iter().filter(|(.., job)| job.state == JobState::Queued || job.recalled);
        self.ordered.extend(news.map(|(_, node, _)| *node));
        self.write.jobs_put(machine.execution().id, &changes.jobs).await?;
        self.write.turns_put(&changes.turns).await?;
        Ok(self.write.events_append(self.actor, changes.events).await?)
    }

    async fn resolve(&mut self, selector: &str) -> Result<Result<Vec<Target>, String>> {
        let selector = match Selector::parse(selector) {
            Ok(selector) => selector,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let mut nodes = Vec::new();
        let Services { index, store, .. } = self.services;
        index.each(store, &selector, |node| nodes.push(Target { id: node.id, name: node.name.clone() })).await?;
        Ok(Ok(nodes))
    }

    /// Each free node goes to its oldest queued turn. A turn takes one node only, so nothing waits in a circle.
    async fn grant_holds(&mut self) -> Result<()> {
        while !self.contested.is_empty() {
            let nodes = Vec::from_iter(std::mem::take(&mut self.contested));
            let (mut taken, mut granted) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
            for turn in self.write.turns_on_free_nodes(&nodes).await? {
                if taken.insert(turn.node.id) {
                    granted.entry(turn.execution).or_default().push(turn);
                }
            }
            for (id, turns) in granted {
                self.input(id, |machine| turns.into_iter().for_each(|turn| machine.handle_hold(turn))).await?;
            }
        }
        Ok(())
    }
}

/// The machine asks only for turns that its counters say exist, and would ask for ever if they did not.
fn counted(turns: Vec<Turn>) -> Result<Vec<Turn>> {
    if turns.is_empty() { Err(Error::internal("A step's counters do not agree with its turns")) } else { Ok(turns) }
}
