//! Announces the nodes that have gone, and decommissions those that have expired or been terminated.

use std::sync::Arc;
use std::time::Duration;

use thenward_ca::RevocationListener;
use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_engine::absence::AbsenceSettings;
use thenward_executions::blackouts::active;
use thenward_executions::{AgentRegistry, Decommission};
use thenward_fleet::{NodeUpdate, NodeWriter};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::EventKind;
use thenward_store::Write;

use super::Decommissioner;
use super::absence_review::{Absences, Review, Reviewer, describe_length};
use crate::areas::Areas;

/// The wait between rounds is a tenth of the grace period, within these bounds.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INTERVAL: Duration = Duration::from_secs(2);

/// The task that acts on absent nodes, unless a partition may be hiding them.
///
/// Each round reviews a snapshot of the index, and only then takes the writer lock to act on what still holds.
#[derive(Clone)]
pub struct AbsenceTask {
    core: Arc<Core>,
    reviewer: Reviewer,
    node_writer: Arc<NodeWriter>,
    decommissioner: Arc<Decommissioner>,
    registry: Arc<AgentRegistry>,
    interval: Duration,
}

#[async_trait::async_trait]
impl Task for AbsenceTask {
    fn name(&self) -> String {
        "absences".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let review = self.reviewer.review().await?;
        if review.needs_write() {
            self.apply(review).await?;
        }
        Ok(self.interval)
    }

    /// A longer wait could make a short failure look as if Thenward had been down.
    fn max_backoff(&self) -> Duration {
        self.interval
    }
}

impl AbsenceTask {
    pub fn new(areas: &Areas, settings: AbsenceSettings, reviewer: Reviewer) -> Self {
        let tenth_of_grace = (settings.grace / 10).to_std().unwrap_or_default();
        Self {
            core: areas.core.clone(),
            reviewer,
            node_writer: areas.node_writer.clone(),
            decommissioner: areas.decommissioner.clone(),
            registry: areas.registry.clone(),
            interval: tenth_of_grace.clamp(MIN_INTERVAL, MAX_INTERVAL),
        }
    }

    async fn apply(&self, review: Review) -> Result<()> {
        let mut write = self.core.write().await?;
        let Some(absences) = review.confirm_and_store(&mut write).await? else { return Ok(()) };
        self.act_on(&mut write, &absences).await?;
        write.commit().await?;

        // Of the decommissioned nodes, only a terminated one can still have a connection.
        let terminated: Vec<_> = absences.terminated.iter().map(|row| row.node.name.clone()).collect();
        self.registry.review_connections(&terminated).await
    }

    async fn act_on(&self, write: &mut Write, absences: &Absences) -> Result<()> {
        for row in &absences.offline {
            self.update_node(write, &row.node.name, |update| update.announce_offline()).await?;
        }
        for row in &absences.silent {
            let since_last_run = write.now() - row.node.last_run_at.unwrap_or(row.node.first_seen_at);
            let predicate = format!("has had no run for {}", describe_length(since_last_run));
            let announce = |update: &mut NodeUpdate<'_>| {
                update.record.is_told_silent = true;
                update.add_event(EventKind::NodeSilent, &predicate);
            };
            self.update_node(write, &row.node.name, announce).await?;
        }
        for row in &absences.expired {
            let name = &row.node.name;
            let now = write.now();
            if active::describe_first(write, now, std::slice::from_ref(name), None).await?.is_some() {
                continue;
            }
            let predicate = "has been out of contact for as long as its role allows";
            self.update_node(write, name, |update| update.add_event(EventKind::NodeExpired, predicate)).await?;
            self.decommissioner.decommission(write, name, AUTOMATION, Some("The node expired"), None).await?;
        }
        for row in &absences.terminated {
            let reason = Some("The node's cloud terminated it");
            self.decommissioner.decommission(write, &row.node.name, AUTOMATION, reason, None).await?;
        }
        Ok(())
    }

    /// Changes a node and appends the events. It reads the row anew, since this round may have changed it already.
    async fn update_node(&self, write: &mut Write, name: &str, change: impl FnOnce(&mut NodeUpdate<'_>)) -> Result<()> {
        let mut update = self.node_writer.open(write, name).await?;
        change(&mut update);
        let events = update.save().await?;
        Ok(write.events_append(None, events).await?)
    }
}
