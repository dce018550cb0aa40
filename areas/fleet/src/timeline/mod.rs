//! Runs, jobs, joins and code versions on one axis of time, counted into slots.

mod code;
mod export;
mod lanes;
mod members;
mod resources;
mod slots;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_core::{Actor, Core, Result};
use thenward_model::core::event::{Event, EventFilter, EventKind};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::selector::Selector;
use thenward_model::fleet::timeline::{Lane, Timeline as TimelineData, Window};
use thenward_store::{Slots, Visibility};

use self::lanes::RoleLanes;
use self::slots::{SlotCounts, divide_into_slots};
use crate::{NodeIndex, parse_filter};

const MAX_LANES: usize = 100;
/// The most code versions, executions or changes of health that are marked on a timeline.
const MAX_MARKS: u32 = 100;
const HEALTH_EVENT_KINDS: &str = "check.passing,check.failing,check.flapping";

/// The use cases for the fleet's history.
pub struct Timeline {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
}

impl Timeline {
    pub(crate) fn new(core: Arc<Core>, index: Arc<NodeIndex>) -> Arc<Self> {
        Arc::new(Self { core, index })
    }

    /// Gives a lane of runs for each role, with the code versions, executions and changes of health in the same span.
    pub async fn timeline(&self, actor: &Actor, window: &Window) -> Result<TimelineData> {
        actor.require(Permission::ReadWithinLimit)?;
        let slots = divide_into_slots(window.from, window.to.unwrap_or_else(|| self.core.now()))?;
        let selector = parse_filter(window.q.as_deref())?;
        let mut db = self.core.read();
        let role_changes =
            EventFilter { kinds: Some(EventKind::NodeRoleChanged.to_string()), ..EventFilter::default() };
        let since_start = Slots { to: DateTime::<Utc>::MAX_UTC, ..slots };
        let roles_have_changed =
            window.q.is_some() && !db.events_between(&role_changes, since_start, 1).await?.is_empty();
        let mut lanes = {
            let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
            RoleLanes::select(&snapshot, actor, &selector, window, slots, roles_have_changed)?
        };
        lanes.count_runs(&mut db, slots).await?;
        let members =
            members::page_of_lanes(&mut db, slots, lanes.members(), window.cursor.clone(), actor.limit()).await?;

        // Each of these reads one more than is shown, if there are more.
        let mut versions = db.code_versions(None, (Some(slots.from), Some(slots.to)), MAX_MARKS).await?;
        let mut executions = db.execution_spans(slots, actor.limit(), MAX_MARKS + 1).await?;
        let health_filter = EventFilter { kinds: Some(HEALTH_EVENT_KINDS.into()), ..EventFilter::default() };
        let health = db.events_between(&health_filter, slots, MAX_MARKS).await?;
        let most_marks = versions.len().max(executions.len()).max(health.len());
        let cut = lanes.count() > MAX_LANES || most_marks > MAX_MARKS as usize;
        versions.truncate(MAX_MARKS as usize);
        executions.truncate(MAX_MARKS as usize);
        let health = self.events_on_matching_nodes(actor, &selector, health).await?;

        Ok(TimelineData { versions, executions, health, cut, ..timeline_of(slots, lanes.finish(members, MAX_LANES)) })
    }

    /// Gives the last day's runs of all the nodes that the actor may see, in one lane, with the code versions.
    pub async fn last_day(&self, actor: &Actor) -> Result<TimelineData> {
        let visibility = self.index.visibility(actor).await?;
        let slots = divide_into_slots(None, self.core.now())?;
        let mut db = self.core.read();
        let mut counts = SlotCounts::default();
        for (_, index, state, runs) in db.runs_by_role(slots, &Visibility::node_set(visibility.as_ref())).await? {
            if runs > 0 {
                counts.add_runs(index, state, runs);
            }
        }
        let versions = db.code_versions(None, (Some(slots.from), None), MAX_MARKS).await?;
        let lane = Lane { slots: counts.into_slots(), ..Lane::default() };
        Ok(TimelineData { versions, ..timeline_of(slots, vec![lane]) })
    }

    /// Keeps the events whose node the selector matches and the actor may see.
    async fn events_on_matching_nodes(
        &self,
        actor: &Actor,
        selector: &Selector,
        mut events: Vec<Event>,
    ) -> Result<Vec<Event>> {
        let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
        events.retain(|event| event.what.node.as_ref().is_some_and(|node| snapshot.matches_named(selector, node)));
        Ok(events)
    }
}

/// A timeline that has lanes, and nothing marked on it.
fn timeline_of(slots: Slots, lanes: Vec<Lane>) -> TimelineData {
    TimelineData {
        from: slots.from,
        to: slots.to,
        slot_seconds: slots.length.num_seconds(),
        lanes,
        versions: Vec::new(),
        executions: Vec::new(),
        health: Vec::new(),
        cut: false,
    }
}
