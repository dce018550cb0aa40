//! A role's subscription converges the role's nodes whose last compile collected other exports than there are now.

mod collectors;
mod converge;

use std::collections::BTreeMap;
use std::sync::Arc;

use thenward_core::{Core, Result};
use thenward_fleet::{NodeIndex, NodeWriter};
use thenward_model::core::event::{Event, EventKind};
use thenward_model::executions::workflow::Trigger;
use thenward_model::fleet::role::Subscriptions as Mode;
use thenward_model::fleet::selector::Selector;
use thenward_model::fleet::selector_text::SelectorText;
use thenward_store::record::Record;
use thenward_store::{Db, Reaction, TriggerRow, Write};

use self::collectors::StaleCollectors;
use self::converge::PreparedConverge;
use super::readiness::Wait;

/// After one of these events, it may be possible to converge a collector that had to be left out.
const RETRY_EVENTS: [EventKind; 8] = [
    EventKind::RoleSaved,
    EventKind::NodeOnline,
    EventKind::NodeReturned,
    EventKind::NodeEnabled,
    EventKind::NodeRoleChanged,
    EventKind::JobSucceeded,
    EventKind::JobFailed,
    EventKind::JobCancelled,
];

/// The events that concern each role. The key is `None` for the nodes that have no role.
pub(crate) type EventsByRole<'a> = BTreeMap<Option<String>, Vec<&'a Event>>;

/// Finds out what subscriptions have to do. It reads the index, so it must not be used under the writer lock.
pub(crate) struct Subscriptions {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    node_writer: Arc<NodeWriter>,
    pacing: Trigger,
}

impl Subscriptions {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>, node_writer: Arc<NodeWriter>, pacing: Trigger) -> Arc<Self> {
        Arc::new(Self { core, index, node_writer, pacing })
    }

    /// The debounce, longest wait and rate that all subscriptions have.
    pub fn pacing(&self) -> &Trigger {
        &self.pacing
    }

    /// Finds the events that concern each role whose subscriptions are on.
    pub async fn events_by_role<'a>(&self, events: &'a [Event]) -> Result<EventsByRole<'a>> {
        let rules = self.node_writer.role_rules().await?;
        let mut by_role = EventsByRole::new();
        if rules.roles().values().all(|role| role.subscriptions != Some(Mode::On)) {
            return Ok(by_role);
        }
        let mut db = self.core.read();
        for event in events {
            for role in roles_concerned(&mut db, event).await? {
                if rules.subscriptions(role.as_deref()) == Mode::On {
                    by_role.entry(role).or_default().push(event);
                }
            }
        }
        Ok(by_role)
    }

    /// The wait of a subscription for a run on one of its collectors or exporters.
    pub(super) async fn wait(&self, row: &TriggerRow, role: Option<&str>) -> Result<Option<Wait>> {
        if !self.is_on(role).await? {
            return Ok(None);
        }
        let stale = StaleCollectors::read(&mut self.core.read(), row, role).await?;
        let collectors = {
            let snapshot = self.index.snapshot().await?;
            let rows = stale.names().filter_map(|name| snapshot.named(name));
            stale.classify(rows.filter(|row| row.record.deactivated_at.is_none()).map(|row| &row.node))
        };
        if collectors.ready.is_empty() {
            return Ok(collectors.wait_for_busy());
        }
        self.wait_for_exporters(row).await
    }

    /// Reads from the index what starting a converge needs, before the writer lock is taken.
    pub(super) async fn prepare<'a>(&self, row: &TriggerRow, role: Option<&'a str>) -> Result<PreparedConverge<'a>> {
        // The revision is read first, so that a role which is saved during the other reads is noticed.
        let definitions_revision = self.core.read().definitions_revision().await?;
        let mut role_nodes = None;
        if self.is_on(role).await? {
            let selector = Selector::parse(&role_selector(role).to_string())?;
            role_nodes = Some(self.index.select(selector, Vec::new()).await?);
        }
        let are_exporters_running = self.wait_for_exporters(row).await?.is_some();
        Ok(PreparedConverge { role, definitions_revision, role_nodes, are_exporters_running })
    }

    async fn is_on(&self, role: Option<&str>) -> Result<bool> {
        Ok(self.node_writer.role_rules().await?.subscriptions(role) == Mode::On)
    }

    /// Waits while every exporter is still in its run, up to the longest wait.
    ///
    /// An export exists from its compile onwards, but the thing that it stands for only once the run has ended.
    async fn wait_for_exporters(&self, row: &TriggerRow) -> Result<Option<Wait>> {
        let deadline = row.pace.burst.map(|burst| burst.first_at + self.pacing.longest_wait);
        let Some(deadline) = deadline.filter(|at| *at > self.core.now()) else { return Ok(None) };
        let exporters = self.core.read().causes_nodes(&row.name).await?;
        let snapshot = self.index.snapshot().await?;
        let is_running = |name: &str| snapshot.named(name).is_some_and(|row| is_in_mid_run(&row.record));
        if exporters.is_empty() || !exporters.iter().all(|(name, _)| is_running(name)) {
            return Ok(None);
        }
        Ok(Some(Wait { reason: "Waits for an exporter to finish its run".into(), until: Some(deadline) }))
    }
}

/// The stored trigger of a role's subscription, or a new one if the role has had no event yet.
pub(crate) async fn subscription_row(write: &mut Write, role: Option<String>) -> Result<TriggerRow> {
    let name = subscription_name(role.as_deref());
    let stored = write.trigger(&name).await?;
    Ok(stored.unwrap_or_else(|| TriggerRow::new(name, Reaction::Subscription { role }, 0)))
}

/// The name of the trigger that stores a role's subscription.
pub(super) fn subscription_name(role: Option<&str>) -> String {
    format!("role:{}", role.unwrap_or_default())
}

/// The selector for a role's nodes, or for the nodes that have no role.
pub(super) fn role_selector(role: Option<&str>) -> SelectorText {
    match role {
        Some(role) => SelectorText::equals("role", role),
        None => SelectorText::is_null("role"),
    }
}

/// The roles that collect what an event has changed, or whose untried collectors it may have made reachable.
async fn roles_concerned(db: &mut Db, event: &Event) -> Result<Vec<Option<String>>> {
    if let Some(roles) = event.what.details.get("collected_by").and_then(|roles| roles.as_array()) {
        return Ok(roles.iter().map(|role| role.as_str().map(str::to_owned)).collect());
    }
    if !RETRY_EVENTS.contains(&event.what.kind) {
        return Ok(Vec::new());
    }
    Ok(db.collector_roles_untried(event.what.node.as_deref()).await?)
}

/// Whether a node has compiled a catalog and has not yet reported the run that applies it.
fn is_in_mid_run(record: &Record) -> bool {
    let compiled_at = record.catalog.as_ref().map(|stamp| stamp.produced_at);
    record.deactivated_at.is_none() && compiled_at > record.last_run.map(|run| run.produced_at)
}
