//! Starts the execution that converges a role's collectors, under the writer lock.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_core::{Error, Result};
use thenward_executions::Driver;
use thenward_fleet::Selection;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::count;
use thenward_model::executions::workflow::{Action, Converge, Rollout, Share, Step, Trigger, Work, Workflow};
use thenward_model::fleet::node::Node;
use thenward_store::{NewExecution, TriggerRow, Write};

use super::collectors::{Collectors, StaleCollectors};
use super::role_selector;
use crate::triggers::launch::{Launch, start_execution};

const STEP_NAME: &str = "converge";
/// Collectors are converged in waves of this many, which spares the compilers when a whole fleet collects one thing.
const WAVE_SIZE: usize = 25;
/// This many skipped nodes get an event each. One more event counts the rest.
const MAX_SKIP_EVENTS: usize = 20;

/// What was read for a subscription before the writer lock was taken.
pub(in crate::triggers) struct PreparedConverge<'a> {
    pub(super) role: Option<&'a str>,
    pub(super) definitions_revision: i64,
    /// The role's nodes, or `None` if the role's subscriptions are no longer on.
    pub(super) role_nodes: Option<Selection>,
    pub(super) are_exporters_running: bool,
}

/// A subscription's collectors, as they are in the transaction that converges them.
pub(in crate::triggers) struct ConfirmedConverge<'a> {
    role: Option<&'a str>,
    collectors: Collectors,
}

impl<'a> PreparedConverge<'a> {
    /// Reads the collectors again through the transaction. Gives `None` if the subscription must wait after all.
    pub async fn confirm(self, write: &mut Write, row: &TriggerRow) -> Result<Option<ConfirmedConverge<'a>>> {
        // The role's subscriptions may have been switched on or off.
        if write.definitions_revision_at_start() != self.definitions_revision {
            return Ok(None);
        }
        let mut collectors = Collectors::default();
        if let Some(selection) = self.role_nodes {
            let role_nodes = selection.confirm(write).await?;
            let by_name: HashMap<_, _> =
                role_nodes.iter().map(|selected| (selected.node.name.as_str(), &selected.node)).collect();
            let stale = StaleCollectors::read(write, row, self.role).await?;
            collectors = stale.classify(stale.names().filter_map(|name| by_name.get(name).copied()));
        }
        let must_wait =
            if collectors.ready.is_empty() { !collectors.busy.is_empty() } else { self.are_exporters_running };
        Ok((!must_wait).then_some(ConfirmedConverge { role: self.role, collectors }))
    }
}

impl ConfirmedConverge<'_> {
    /// Converges the collectors that are ready, reports the unreachable ones, and clears the subscription's events.
    ///
    /// The caller stores `row`.
    pub async fn start(self, driver: &mut Driver<'_>, row: &mut TriggerRow, pacing: &Trigger) -> Result<()> {
        let Collectors { ready, unreachable, .. } = self.collectors;
        let mut execution = None;
        if !ready.is_empty() {
            let names: Vec<_> = ready.into_iter().map(|node| node.name).collect();
            let waves = names.chunks(WAVE_SIZE).map(<[String]>::to_vec).collect();
            let new = NewExecution {
                workflow: Arc::new(converge_workflow(self.role)),
                frozen: [(STEP_NAME.to_owned(), waves)].into(),
                ..NewExecution::default()
            };
            match start_execution(driver, row, pacing, new, i64::MAX).await? {
                Launch::Started(id) => execution = Some(id),
                Launch::Refused(why) => return Err(Error::internal(why)),
            }
        }
        let mut skips = skip_events(&row.name, unreachable);
        for event in &mut skips {
            event.execution = execution;
        }
        driver.write.events_append(Some(AUTOMATION), skips).await?;
        driver.write.causes_forget(&row.name, i64::MAX).await?;
        row.pace.burst = None;
        Ok(())
    }
}

fn converge_workflow(role: Option<&str>) -> Workflow {
    let rollout = Rollout {
        nodes: role_selector(role).to_string(),
        actions: vec![Action::Converge(Converge::default())],
        batch: vec![Share::Count(WAVE_SIZE as u32)],
        tolerate: Share::Percent(10),
        ..Rollout::default()
    };
    let step = Step { name: STEP_NAME.into(), work: Work::Nodes(Box::new(rollout)), ..Step::default() };
    Workflow { name: "subscription".into(), steps: vec![step], ..Workflow::default() }
}

/// The events that say which collectors were left out, the disabled ones first.
fn skip_events(subscription: &str, mut unreachable: Vec<Node>) -> Vec<NewEvent> {
    let skipped = |what: String| {
        NewEvent::new(EventKind::TriggerSkipped, format!("{subscription} skipped {what}")).with("trigger", subscription)
    };
    unreachable.sort_by_key(|node| node.disabled.is_none());
    let mut events = Vec::new();
    for node in unreachable.iter().take(MAX_SKIP_EVENTS) {
        let why = match &node.disabled {
            Some(disabled) => format!("is disabled: {disabled}"),
            None => "has no agent connected".into(),
        };
        events.push(skipped(format!("{}, which {why}", node.name)).on_node(&node.name));
    }
    if unreachable.len() > MAX_SKIP_EVENTS {
        events.push(skipped(count(unreachable.len() - MAX_SKIP_EVENTS, "more node")));
    }
    events
}
