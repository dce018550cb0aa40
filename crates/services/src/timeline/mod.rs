//! Runs, jobs, joins and code versions on one axis, counted into a few slots.

mod code;
mod export;
mod resources;

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::core::event::EventFilter;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::timeline::{Lane, NO_ROLE, NodeLane, Slot, Timeline, Window};
use thenward_store::{NodeSet, Slots};

use crate::{Actor, Error, Result, Services, nodes, sliced_page};

const SLOT_SECONDS: [i64; 19] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800];
const MAX_SLOTS: i64 = 120;
const MAX_SPAN: TimeDelta = TimeDelta::days(800);
/// About half a million runs.
const MAX_NODE_HOURS: u64 = 250_000;

const MAX_LANES: usize = 100;
const MAX_MARKS: u32 = 100;
const MEMBERS_ON_A_PAGE: u32 = 25;
/// Up to this span, a node's lane shows each run.
const CLOSE_UP: TimeDelta = TimeDelta::hours(26);
const MAX_SPANS: u32 = 5000;

impl Services {
    pub async fn timeline(&self, actor: &Actor, window: &Window) -> Result<Timeline> {
        actor.require(Permission::ReadOwn)?;
        let slots = slots(window.from, window.to)?;
        let selector = nodes::selector(window.q.as_deref())?;
        let mut lanes = BTreeMap::<String, (u64, BTreeMap<i64, Slot>)>::new();
        let mut members = Vec::new();
        let opened = window.open.as_deref().map(|role| if role == NO_ROLE { "" } else { role });
        let (among, has_whole_roles) = {
            let fleet = self.fleet_for(actor, selector.fact_paths()).await?;
            let is_matched = fleet.test(&selector);
            let mut by_role = BTreeMap::new();
            let mut matched = Vec::new();
            for row in fleet.active() {
                let role = row.node.role.as_deref().unwrap_or_default();
                let (all, nodes, lane) = by_role.entry(role).or_insert((0, 0, BTreeMap::new()));
                *all += 1;
                if !is_matched(&row) {
                    continue;
                }
                *nodes += 1;
                matched.push(row.node.id);
                if let Some(at) = row.record.joined_at.filter(|at| (slots.from..slots.to).contains(at)) {
                    slot(lane, (at.timestamp() - slots.from.timestamp()) / slots.length.num_seconds()).joins += 1;
                }
                members.extend((opened == Some(role)).then(|| row.clone()));
            }
            // The counters are by role, so only a selector that splits one needs the runs themselves.
            let splits_a_role = by_role.values().any(|(all, nodes, _)| (1..*all).contains(nodes));
            let selected = matched.len() as u64;
            let roles = by_role.len();
            let shown = by_role.into_iter().filter(|(_, (_, nodes, _))| *nodes > 0);
            lanes.extend(shown.map(|(role, (_, nodes, lane))| (role.to_owned(), (nodes, lane))));
            match !splits_a_role && selected > 1 || window.q.as_deref().is_none_or(|text| text.trim().is_empty()) {
                // The counters have other people's nodes too.
                true if actor.own_nodes().is_none() => (NodeSet::ALL, lanes.len() < roles),
                _ if selected * (slots.to - slots.from).num_hours().unsigned_abs() > MAX_NODE_HOURS => {
                    return Err(Error::Invalid(format!(
                        "A selector that splits a role may cover at most {MAX_NODE_HOURS} node-hours. Narrow it or the span"
                    )));
                }
                _ => (fleet.set_of(matched), false),
            }
        };

        let mut db = self.store.read();
        for (role, index, state, runs) in
            db.runs_by_role(slots, &among).await?.into_iter().filter(|(.., runs)| *runs > 0)
        {
            if !has_whole_roles || lanes.contains_key(&role) {
                slot(&mut lanes.entry(role).or_default().1, index).runs.insert(state, runs);
            }
        }
        let (start, size) = sliced_page(&Paging { limit: Some(MEMBERS_ON_A_PAGE), cursor: window.cursor.clone() })?;
        let bare = |row: std::sync::Arc<thenward_store::NodeRow>| {
            (
                row.node.id,
                NodeLane { node: row.node.name.clone(), joined_at: row.record.joined_at, ..NodeLane::default() },
            )
        };
        let mut members = Some(self.fill_members(slots, List::slice(members, start, size).map(bare)).await?);

        let mut versions = db.code_versions(None, (Some(slots.from), Some(slots.to)), MAX_MARKS).await?;
        let mut executions = db.execution_spans(slots, actor.limit(), MAX_MARKS + 1).await?;
        let changes =
            EventFilter { kinds: Some("check.passing,check.failing,check.flapping".into()), ..EventFilter::default() };
        let mut health = db.events_between(&changes, slots, MAX_MARKS).await?;
        let cut =
            lanes.len() > MAX_LANES || versions.len().max(executions.len()).max(health.len()) > MAX_MARKS as usize;
        let fleet = self.fleet_for(actor, selector.fact_paths()).await?;
        health.retain(|event| event.what.node.as_ref().is_some_and(|node| fleet.matches_named(&selector, node)));
        drop(fleet);
        versions.truncate(MAX_MARKS as usize);
        executions.truncate(MAX_MARKS as usize);
        let lane = |(role, (nodes, slots)): (String, (_, BTreeMap<_, _>))| Lane {
            members: members.take_if(|_| opened == Some(&role)),
            role: Some(role).filter(|role| !role.is_empty()),
            nodes,
            slots: slots.into_values().collect(),
        };
        let lanes = lanes.into_iter().take(MAX_LANES).map(lane).collect();
        Ok(Timeline {
            from: slots.from,
            to: slots.to,
            slot_seconds: slots.length.num_seconds(),
            lanes,
            versions,
            executions,
            health,
            cut,
        })
    }

    /// The last day in one lane, with the code versions.
    pub(crate) async fn last_day(&self, among: &NodeSet) -> Result<Timeline> {
        let slots = slots(None, None)?;
        let mut lane = BTreeMap::new();
        let mut db = self.store.read();
        for (_, index, state, runs) in db.runs_by_role(slots, among).await?.into_iter().filter(|(.., runs)| *runs > 0) {
            *slot(&mut lane, index).runs.entry(state).or_default() += runs;
        }
        let versions = db.code_versions(None, (Some(slots.from), None), MAX_MARKS).await?;
        let lanes = vec![Lane { slots: lane.into_values().collect(), ..Lane::default() }];
        Ok(Timeline {
            from: slots.from,
            to: slots.to,
            slot_seconds: slots.length.num_seconds(),
            lanes,
            versions,
            executions: Vec::new(),
            health: Vec::new(),
            cut: false,
        })
    }

    async fn fill_members(&self, slots: Slots, mut members: List<(NodeId, NodeLane)>) -> Result<List<NodeLane>> {
        let ids = members.items.iter().map(|(id, _)| *id).collect::<Vec<_>>();
        let mut db = self.store.read();
        if !ids.is_empty() {
            let mut counts = Vec::new();
            let mut runs = Vec::new();
            let jobs = db.job_spans(slots, &ids, MAX_SPANS).await?;
            match slots.to - slots.from <= CLOSE_UP {
                true => runs = db.run_spans(slots, &ids, MAX_SPANS).await?,
                false => counts = db.runs_by_node(slots, &ids).await?,
            }
            for (id, lane) in &mut members.items {
                let mut filled = BTreeMap::new();
                for (_, index, state, runs) in counts.iter().filter(|(node, ..)| node == id) {
                    slot(&mut filled, *index).runs.insert(*state, *runs);
                }
                lane.slots = filled.into_values().collect();
                lane.runs = runs.iter().filter(|(node, _)| node == id).map(|(_, run)| run.clone()).collect();
                lane.jobs = jobs.iter().filter(|(node, _)| node == id).map(|(_, job)| job.clone()).collect();
            }
        }
        Ok(members.map(|(_, lane)| lane))
    }
}

fn slot(lane: &mut BTreeMap<i64, Slot>, index: i64) -> &mut Slot {
    lane.entry(index).or_insert_with(|| Slot { index, ..Slot::default() })
}

fn slots(from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> Result<Slots> {
    let to = to.unwrap_or_else(thenward_store::now);
    let from = from
        .or(to.checked_sub_signed(TimeDelta::days(1)))
        .filter(|from| *from < to && to - *from <= MAX_SPAN && from.timestamp() >= 0);
    let refusal = || {
        Error::Invalid(format!("“from” must be before “to”, by at most {} days, and after 1970", MAX_SPAN.num_days()))
    };
    let from = from.ok_or_else(refusal)?.timestamp();
    let to = (to.timestamp_millis() + 999) / 1000;
    let length = SLOT_SECONDS.into_iter().find(|length| (to - from) / length <= MAX_SLOTS).ok_or_else(refusal)?;
    let at = |seconds: i64| DateTime::from_timestamp(seconds - seconds % length, 0).ok_or_else(refusal);
    Ok(Slots { from: at(from)?, to: at(to + length - 1)?, length: TimeDelta::seconds(length) })
}
