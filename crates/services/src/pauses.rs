//! Pausing and resuming all automation, and what a pause holds back in each area.

use std::sync::Arc;

use thenward_automation::{Triggers, begin_pause, discard_gathered, end_pause};
use thenward_core::{Actor, Core, Result};
use thenward_executions::{Executor, restraint};
use thenward_fleet::NodeWriter;
use thenward_machines::held;
use thenward_model::automation::trigger::Automation;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::execution::Control;
use thenward_store::Write;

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
        if automation.paused.is_some() {
            automation.held = self.describe_held().await?;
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
    pub async fn resume_automation(&self, actor: &Actor, discard: bool) -> Result<Automation> {
        let who = actor.require(Permission::Operate)?;
        let departures = self.reviewer.held_departures().await?;
        let mut driver = self.executor.begin_for(actor, who).await?;
        if discard && restraint::pause(&mut driver.write).await?.is_some() {
            for id in driver.write.executions_waiting_with(restraint::HELD_BY_PAUSE).await? {
                driver.control(id, Control::Cancel, who).await??;
            }
            self.keep_nodes(&mut driver.write, departures.expired.iter().chain(&departures.terminated)).await?;
            held::forget(&mut driver.write).await?;
            discard_gathered(&mut driver.write).await?;
        }
        end_pause(&mut driver.write, who, discard).await?;
        driver.commit().await?;
        self.automation(actor).await
    }

    /// Gives a sentence for each thing that would happen if automation were resumed now.
    async fn describe_held(&self) -> Result<Vec<String>> {
        let mut db = self.core.read();
        let mut held = Vec::new();
        for row in db.triggers_readable().await? {
            if let Some(burst) = row.pace.burst {
                held.push(format!("The trigger {} will act on {}", row.name, count(burst.events, "event")));
            }
        }
        let departures = self.reviewer.held_departures().await?;
        for (names, cause) in [(departures.terminated, "its cloud terminated it"), (departures.expired, "it expired")] {
            if !names.is_empty() {
                held.push(format!("Each of these will be decommissioned, because {cause}: {}", some_of(&names)));
            }
        }
        held.extend(held::describe(&mut db, self.core.now()).await?);
        for id in db.executions_waiting_with(restraint::HELD_BY_PAUSE).await? {
            held.push(format!("Execution #{id} will go on to remove nodes"));
        }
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
