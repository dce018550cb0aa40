//! Pausing and resuming all automation, and what a pause holds back in each area.

use std::sync::Arc;

use thenward_automation::{Triggers, begin_pause, discard_gathered, end_pause};
use thenward_core::{Actor, Core, Error, Precondition, Result, version_of};
use thenward_executions::{Executor, restraint};
use thenward_fleet::NodeWriter;
use thenward_machines::held;
use thenward_model::automation::trigger::{Automation, Pause};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::execution::Control;
use thenward_store::{Db, Write};

use crate::areas::Areas;
use crate::departures::Reviewer;

/// The use cases for the pause of all automation.
pub struct Pauses {
    core: Arc<Core>,
    triggers: Arc<Triggers>,
    executor: Arc<Executor>,
    node_writer: Arc<NodeWriter>,
    reviewer: Reviewer,
}

/// The nodes that would be decommissioned on resuming, after each of the two causes.
type Departures = [(&'static str, Vec<String>); 2];

/// What a pause holds back.
#[derive(Default)]
struct Held {
    sentences: Vec<String>,
    /// What the sentences are about. Counts of events are left out, or a busy fleet could never be resumed.
    subjects: Vec<String>,
}

impl Held {
    fn version(&self, pause: &Pause) -> String {
        version_of(&(pause, &self.subjects))
    }
}

impl Pauses {
    pub(crate) fn new(areas: &Areas, reviewer: Reviewer) -> Self {
        Self {
            core: areas.core.clone(),
            triggers: areas.automation.triggers.clone(),
            executor: areas.executions.executor.clone(),
            node_writer: areas.node_writer.clone(),
            reviewer,
        }
    }

    /// Says what keeps automation from running and, during a pause, what would happen on resuming.
    pub async fn automation(&self, actor: &Actor) -> Result<Automation> {
        let mut automation = self.triggers.automation(actor).await?;
        if let Some(pause) = &automation.paused {
            let held = self.read_held(&mut self.core.read(), &self.departures().await?).await?;
            automation.version = Some(held.version(pause));
            automation.held = held.sentences;
        }
        Ok(automation)
    }

    /// Stops anything from starting automatically. Triggers go on gathering events, and running executions go on.
    pub async fn pause_automation(&self, actor: &Actor) -> Result<Automation> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.core.write_for(actor).await?;
        begin_pause(&mut write, who).await?;
        write.commit().await?;
        self.automation(actor).await
    }

    /// Ends the pause. With `discard`, nothing that it has held back happens.
    pub async fn resume_automation(&self, actor: &Actor, discard: bool, expected: &Precondition) -> Result<Automation> {
        let who = actor.require(Permission::Operate)?;
        let departures = self.departures().await?;
        let mut driver = self.executor.begin_for(actor, who).await?;
        if *expected != Precondition::None {
            self.check_unchanged(&mut driver.write, &departures, expected).await?;
        }
        if discard && restraint::pause(&mut driver.write).await?.is_some() {
            for id in driver.write.executions_waiting_with(restraint::HELD_BY_PAUSE).await? {
                driver.control(id, Control::Cancel, who).await??;
            }
            self.keep_nodes(&mut driver.write, departures.iter().flat_map(|(_, names)| names)).await?;
            held::forget(&mut driver.write).await?;
            discard_gathered(&mut driver.write).await?;
        }
        end_pause(&mut driver.write, who, discard).await?;
        driver.commit().await?;
        self.automation(actor).await
    }

    async fn departures(&self) -> Result<Departures> {
        let held = self.reviewer.held_departures().await?;
        Ok([("its cloud terminated it", held.terminated), ("it expired", held.expired)])
    }

    /// Fails unless the pause, and what it holds back, are as `expected` says.
    async fn check_unchanged(&self, db: &mut Db, departures: &Departures, expected: &Precondition) -> Result<()> {
        let Some(pause) = restraint::pause(db).await? else {
            return Err(Error::Outdated("Automation is no longer paused".into()));
        };
        let version = self.read_held(db, departures).await?.version(&pause);
        let changed = "The actions held back by the pause have changed, so nothing was resumed. Review them again";
        expected.check("pause", "automation", Some(&version)).map_err(|_| Error::Outdated(changed.into()))
    }

    /// Finds what would happen if automation were resumed now.
    async fn read_held(&self, db: &mut Db, departures: &Departures) -> Result<Held> {
        let mut held = Held::default();
        for row in db.triggers_readable().await? {
            if let Some(burst) = row.pace.burst {
                held.sentences.push(format!("The trigger {} will act on {}", row.name, count(burst.events, "event")));
                held.subjects.push(version_of(&(&row.name, &row.reaction)));
            }
        }
        for (cause, names) in departures {
            if !names.is_empty() {
                held.sentences
                    .push(format!("Each of these nodes will be decommissioned, because {cause}: {}", some_of(names)));
                held.subjects.extend(names.iter().cloned());
            }
        }
        let mut others = held::describe(db, self.core.now()).await?;
        for id in db.executions_waiting_with(restraint::HELD_BY_PAUSE).await? {
            others.push(format!("Execution #{id} will go on to remove nodes"));
        }
        held.subjects.extend(others.iter().cloned());
        held.sentences.extend(others);
        Ok(held)
    }

    /// Forgets what the nodes' clouds have said of them, and gives each its whole time to live afresh.
    async fn keep_nodes(&self, write: &mut Write, names: impl Iterator<Item = &String>) -> Result<()> {
        let now = write.now();
        for name in names {
            let Some(row) = write.node_named(name).await? else { continue };
            let mut update = self.node_writer.edit(write, row);
            update.record.machine_state = None;
            update.record.machine_state_at = Some(now);
            update.save().await?;
        }
        Ok(())
    }
}
