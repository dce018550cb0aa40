//! Turns what a check has found into each node's health, and stores what changes.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use thenward_core::{Core, Result};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::machines::health::{CheckDefinition, Finding, Health};
use thenward_store::{CheckRow, HealthRow};

use crate::probes::NodeFinding;

/// Applies findings to the rows of a check's nodes. A finding for a node that has no row is ignored.
pub(super) async fn record_findings(
    core: &Core,
    check: &CheckRow,
    nodes: &mut BTreeMap<String, HealthRow>,
    findings: Vec<NodeFinding>,
) -> Result<()> {
    let now = core.now();
    let mut changed = Vec::new();
    let mut events = Vec::new();
    for NodeFinding { node, finding } in findings {
        let Some(row) = nodes.get_mut(&node) else { continue };
        let earlier_health = row.state.health;
        if apply_finding(row, finding, &check.definition, now) {
            changed.push(row.clone());
        }
        events.extend(change_event(row, earlier_health, &check.definition));
    }
    if changed.is_empty() {
        return Ok(());
    }
    let mut write = core.write().await?;
    if write.check(&check.name).await?.is_some() {
        write.health_put(&changed).await?;
        write.events_append(None, events).await?;
    }
    Ok(write.commit().await?)
}

/// Applies one finding to a node's row, and says whether the row must be stored.
fn apply_finding(row: &mut HealthRow, finding: Finding, check: &CheckDefinition, now: DateTime<Utc>) -> bool {
    let before = row.state.clone();
    match finding {
        Finding::Up => row.state.note(true, check, now),
        Finding::Down(_) => row.state.note(false, check, now),
        Finding::Unclear(_) => row.state.note_unclear(),
    }
    let message = match finding {
        Finding::Unclear(why) => Some(format!("The check's result is unknown. {why}")),
        Finding::Up | Finding::Down(_) if row.state.health == Health::Passing => None,
        Finding::Down(why) => Some(why),
        Finding::Up => row.message.clone(),
    };
    let is_first_finding = row.since == DateTime::UNIX_EPOCH;
    // A message's text may differ each time, so it is stored only when a message appears or disappears.
    let must_store = is_first_finding || row.state.differs_from(&before) || message.is_some() != row.message.is_some();
    if must_store {
        row.message = message;
    }
    if is_first_finding || row.state.health != before.health {
        row.since = now;
    }
    must_store
}

/// The event for a change of a node's health. A node that passes from the start gets none.
fn change_event(row: &HealthRow, earlier: Health, check: &CheckDefinition) -> Option<NewEvent> {
    let health = row.state.health;
    if health == earlier || (earlier == Health::Unknown && health == Health::Passing) {
        return None;
    }
    let kind = match health {
        Health::Passing => EventKind::CheckPassing,
        Health::Failing => EventKind::CheckFailing,
        Health::Flapping => EventKind::CheckFlapping,
        // That a check cannot be made says nothing of the node.
        Health::Unknown => return None,
    };
    // What a task or a plugin wrote is job output, which no event holds.
    let is_program = ["task", "nagios"].iter().any(|kind| check.check.get(kind).is_some());
    let why = row.message.as_ref().filter(|_| !is_program).map(|why| format!(". {why}")).unwrap_or_default();
    let event = NewEvent::new(kind, format!("{} is {health} on {}{why}", row.check, row.node));
    Some(event.on_node(&row.node).with("check", row.check.as_str()))
}
