//! Says what a trigger that has gathered events is waiting for.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_core::{Core, Result};
use thenward_engine::burst::Delay;
use thenward_executions::restraint;
use thenward_fleet::NodeIndex;
use thenward_model::core::event::EventKind;
use thenward_model::core::text::duration;
use thenward_model::executions::workflow::Trigger;
use thenward_store::{Db, Reaction, TriggerRow};

use super::quorum::Quorum;
use super::subscriptions::Subscriptions;

/// The events that say a node is gone. They cannot be trusted while a partition is suspected.
const ABSENCE_EVENTS: [EventKind; 4] =
    [EventKind::NodeOffline, EventKind::NodeSilent, EventKind::NodeExpired, EventKind::MachineTerminated];

/// Why a trigger that has gathered events does not start yet.
pub(super) struct Wait {
    pub reason: String,
    /// When the wait ends, if it ends by the clock.
    pub until: Option<DateTime<Utc>>,
}

impl Wait {
    pub fn indefinitely(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), until: None }
    }
}

/// Judges whether triggers may start. It reads the index, so it must not be used under the writer lock.
pub(crate) struct Readiness {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    subscriptions: Arc<Subscriptions>,
}

impl Readiness {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>, subscriptions: Arc<Subscriptions>) -> Arc<Self> {
        Arc::new(Self { core, index, subscriptions })
    }

    /// Gives the first thing that holds a trigger back, or `None` if it may start now.
    pub(super) async fn wait(&self, row: &TriggerRow) -> Result<Option<Wait>> {
        if let Some(why) = &row.stopped {
            return Ok(Some(Wait::indefinitely(why)));
        }
        let mut db = self.core.read();
        if restraint::pause(&mut db).await?.is_some() {
            return Ok(Some(Wait::indefinitely("Automation is paused")));
        }
        let trigger = match &row.reaction {
            Reaction::Start { trigger, .. } => trigger,
            Reaction::Subscription { .. } => self.subscriptions.pacing(),
        };
        if let Some(wait) = self.pacing_wait(&mut db, row, trigger).await? {
            return Ok(Some(wait));
        }
        match &row.reaction {
            Reaction::Start { .. } => workflow_wait(&mut db, row).await,
            Reaction::Subscription { role } => self.subscriptions.wait(row, role.as_deref()).await,
        }
    }

    /// The wait for a trigger's debounce, quorum or rate.
    async fn pacing_wait(&self, db: &mut Db, row: &TriggerRow, trigger: &Trigger) -> Result<Option<Wait>> {
        let mut arrived = 0;
        let mut needed = 0;
        if let Some(quorum) = Quorum::of(&self.index, trigger).await? {
            let causes = db.causes_nodes(&row.name).await?;
            arrived = quorum.count_arrived(causes.iter().map(|(node, _)| node));
            needed = quorum.needed;
        }
        let due = row.pace.due(trigger, arrived >= needed);
        let Some((until, delay)) = due.filter(|(at, _)| *at > self.core.now()) else { return Ok(None) };
        let reason = match delay {
            Delay::Debounce => format!("Waits for {} with no new event", duration(trigger.debounce)),
            Delay::Quorum => format!("Waits for {needed} nodes or its deadline, with {arrived} so far"),
            Delay::Rate => format!("The trigger has reached its rate limit of {}", trigger.rate),
        };
        Ok(Some(Wait { reason, until: Some(until) }))
    }
}

/// The wait of a workflow's trigger for a partition, or for an execution that it must not overlap.
///
/// This reads only `db`, so it can be repeated under the writer lock.
pub(super) async fn workflow_wait(db: &mut Db, row: &TriggerRow) -> Result<Option<Wait>> {
    let Reaction::Start { workflow, trigger, refuses_overlap } = &row.reaction else { return Ok(None) };
    let listens_for_absence = ABSENCE_EVENTS.into_iter().any(|kind| trigger.listens_for(kind));
    if listens_for_absence && restraint::partition(db).await?.is_some() {
        return Ok(Some(Wait::indefinitely("A network partition is suspected")));
    }
    let overlapping = if *refuses_overlap {
        db.execution_newest_open(workflow, None).await?
    } else if let Some(last) = row.last_execution {
        db.execution_status(last).await?.filter(|status| !status.state.has_ended()).map(|status| status.id)
    } else {
        None
    };
    Ok(overlapping.map(|id| Wait::indefinitely(format!("Waits for execution #{id} to end"))))
}
