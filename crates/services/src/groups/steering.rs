//! Moves each group's wanted size by its rules and its schedule, and starts the executions that reach it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_engine::scaling::{Decision, GroupStatus, Measure, Scaler};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::text::count;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::executions::workflow::{Provision, Workflow};
use thenward_model::fleet::node::Presence;
use thenward_model::machines::group::{GroupDefinition, OWN_METRICS, Sample, rounded};
use thenward_model::machines::health::Metrics;
use thenward_model::machines::machine::Phase;
use thenward_store::{GroupRow, ScalingState};
use tokio::time::Instant;

use super::event;
use crate::executions::Driver;
use crate::health::STRAIN;
use crate::machines::Plan;
use crate::{Error, Result, Services, lock};

const GLANCE: Duration = Duration::from_millis(500);
const AFTER_A_FAILURE: TimeDelta = TimeDelta::minutes(5);

/// What is kept in memory of one group.
#[derive(Default)]
struct Helm {
    scaler: Scaler,
    /// Any change to these starts its windows afresh.
    steered: Option<(GroupDefinition, ScalingState, usize)>,
    sampled_at: Option<Instant>,
}

impl Services {
    pub async fn keep_steering(&self) -> ! {
        let mut helms = HashMap::<String, Helm>::new();
        loop {
            let groups =
                self.store.read().groups().await.map_err(Error::from).inspect_err(Error::log).unwrap_or_default();
            helms.retain(|name, _| groups.iter().any(|row| row.name == *name));
            for row in groups {
                let status = self.steer(&row, helms.entry(row.name.clone()).or_default()).await.inspect_err(Error::log);
                lock(&self.sightings).groups.insert(row.name, status.unwrap_or_else(|error| error.to_string()));
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    /// The workflow that takes a group towards `wanted`, and that in words. None if there is nothing that it may do.
    pub(super) async fn change_of_size(
        &self,
        name: &str,
        group: &GroupDefinition,
        members: &[String],
        wanted: u32,
    ) -> Result<Option<(Workflow, String)>> {
        let more = wanted.saturating_sub(members.len() as u32).min(Provision::MAX_COUNT);
        let leavers = self.leavers(members, members.len().saturating_sub(wanted as usize)).await?;
        let unfinished = self.unfinished(group).await?;
        let words = match (more, leavers.len()) {
            (0, 0) if unfinished.is_empty() => return Ok(None),
            (0, 0) => format!("converges {} that a failed change left", count(unfinished.len(), "machine")),
            (0, _) => format!("loses {}", thenward_model::core::text::shorten(&leavers.join(", "), 300)),
            _ => format!("gets {}", count(more, "new machine")),
        };
        let plan = Plan::new(group.approval.then(|| format!("The group {name} {words}. Go ahead?")));
        let plan =
            if leavers.is_empty() { plan.add(group, more, &unfinished) } else { plan.remove(group, &leavers, true) };
        Ok(Some((
            self.workflow_of(&format!("scale-{name}"), plan.follow_with(self.dependants_of(group).await?)).await?,
            words,
        )))
    }

    /// Says what the group is doing, or why it is doing nothing.
    async fn steer(&self, row: &GroupRow, helm: &mut Helm) -> Result<String> {
        let GroupRow { name, definition: group, scaling } = row;
        let mut db = self.store.read();
        let now = thenward_store::now();
        let members = db.machines_alive(&group.provider, &group.role).await?;
        let size = members.len() as u32;
        let metrics = self.vitals.measures(name, &group.rules, &members);
        let steered = Some((group.clone(), scaling.clone(), members.len()));
        if helm.steered != steered {
            *helm = Helm { steered, ..Helm::default() };
        }
        if helm.sampled_at.is_none_or(|at| at.elapsed() >= group.pulse()) {
            helm.sampled_at = Some(Instant::now());
            self.sample(row, &members, Sample { at: now, size, wanted: scaling.wanted, metrics: means(&metrics) })
                .await?;
        }
        // A window counts only while the group is at rest.
        let mut scaler = std::mem::take(&mut helm.scaler);
        if crate::automation::pause(&mut db).await?.is_some() {
            return Ok("Automation is paused".into());
        }
        if let Some((wanted, cron)) = last_time_due(group, scaling.scheduled_until, now) {
            let scaling =
                ScalingState { wanted, floor: wanted, scheduled_until: now, ruled_at: None, ..scaling.clone() };
            return self.resize(row, scaling, format!("its schedule says so, at {cron}")).await;
        }
        let last = match scaling.last_execution {
            Some(id) => db.execution_row(id).await?,
            None => None,
        };
        let changed_at = last.as_ref().and_then(|last| last.finished_at).unwrap_or_default();
        let has_failed =
            last.as_ref().is_some_and(|last| last.state.has_ended() && last.state != ExecutionState::Succeeded);
        if has_failed && scaling.ruled_at.is_some_and(|at| at < changed_at) {
            return self.lapse(row, size, "the change failed").await;
        }
        match last {
            Some(last) if !last.state.has_ended() => return Ok(format!("Waits for execution #{} to end", last.id)),
            Some(last) if has_failed && scaling.saved_at < changed_at && now < changed_at + AFTER_A_FAILURE => {
                return Ok(format!(
                    "Execution #{} {}. It waits five minutes, or until the group is saved",
                    last.id, last.state
                ));
            }
            _ => {}
        }
        let is_coming =
            |row: &thenward_store::MachineRow| row.machine.role == group.role && row.machine.state < Phase::Ready;
        if db.machines_of_provider(&group.provider, false).await?.iter().any(is_coming) {
            return Ok("Waits for machines that a workflow has asked for".into());
        }
        let partition =
            crate::departures::partition(&mut db).await?.map(|_| "It will not shrink while a partition is suspected");
        if size != scaling.wanted || !self.unfinished(group).await?.is_empty() {
            let started = match partition.filter(|_| size > scaling.wanted) {
                Some(why) => Err(why),
                None => self
                    .reach_wanted(row, &members)
                    .await?
                    .ok_or("It is too large, and each of its nodes is disabled or held"),
            };
            return match started {
                Err(_) if scaling.ruled_at.is_some() => self.lapse(row, size, "it cannot shrink just now").await,
                status => Ok(status.unwrap_or_else(str::to_owned)),
            };
        }
        let verdict =
            scaler.observe(&GroupStatus { group, size, floor: scaling.floor, changed_at, metrics: &metrics }, now);
        helm.scaler = scaler;
        match (verdict, partition) {
            (Ok(Decision { wanted, .. }), Some(why)) if wanted < size => Ok(why.into()),
            (Ok(Decision { wanted, reason }), _) => {
                self.resize(row, ScalingState { wanted, ruled_at: Some(now), ..scaling.clone() }, reason).await
            }
            (Err(why), _) => Ok(why),
        }
    }

    async fn sample(
        &self,
        GroupRow { name, definition, .. }: &GroupRow,
        members: &[String],
        sample: Sample,
    ) -> Result<()> {
        if definition.rules.iter().any(|rule| OWN_METRICS.contains(&rule.metric.as_str())) {
            let fleet = self.fleet(&[]).await?;
            members
                .iter()
                .filter_map(|name| fleet.named(name))
                .for_each(|row| self.probe(&row.node, STRAIN, None, definition.pulse()));
        }
        let mut write = self.store.write().await?;
        if write.group(name).await?.is_some() {
            write.group_sample_add(name, &sample).await?;
        }
        Ok(write.commit().await?)
    }

    async fn resize(&self, row: &GroupRow, scaling: ScalingState, reason: String) -> Result<String> {
        let mut write = self.store.write().await?;
        let from = row.scaling.wanted;
        let to = scaling.wanted;
        if write.group(&row.name).await?.as_ref() == Some(row) {
            write.group_put(&GroupRow { scaling, ..row.clone() }).await?;
            let event = event("resized", &row.name, &format!("wants {to} in place of {from}: {reason}"))
                .with("from", from)
                .with("to", to);
            write.events_append(Some(AUTOMATION), (from != to).then_some(event)).await?;
        }
        write.commit().await?;
        Ok(format!("It wants {to}: {reason}"))
    }

    /// What a rule wanted is dropped, so that the rules judge afresh.
    async fn lapse(&self, row: &GroupRow, size: u32, reason: &str) -> Result<String> {
        let wanted = size.max(row.scaling.floor).clamp(row.definition.min, row.definition.max);
        self.resize(row, ScalingState { wanted, ruled_at: None, ..row.scaling.clone() }, reason.into()).await
    }

    /// Those that a failed change made, and that have never had a good run.
    async fn unfinished(&self, group: &GroupDefinition) -> Result<Vec<String>> {
        let mut names = self.store.read().machines_left_behind(&group.provider, &group.role).await?;
        let fleet = self.fleet(&[]).await?;
        let is_unfinished = |row: &std::sync::Arc<thenward_store::NodeRow>| {
            row.record.joined_at.is_none() && row.node.presence == Presence::Online && row.node.disabled.is_none()
        };
        names.retain(|name| fleet.named(name).is_some_and(is_unfinished));
        Ok(names)
    }

    async fn reach_wanted(&self, row: &GroupRow, members: &[String]) -> Result<Option<String>> {
        let GroupRow { name, definition: group, scaling } = row;
        let Some((workflow, words)) = self.change_of_size(name, group, members, scaling.wanted).await? else {
            return Ok(None);
        };
        let mut driver = Driver::begin(self, Some(AUTOMATION)).await?;
        let is_as_seen = driver.write.group(name).await?.as_ref() == Some(row)
            && driver.write.machines_alive(&group.provider, &group.role).await? == members;
        if is_as_seen {
            let why =
                event("scaling", name, &format!("has {} and wants {}, so it {words}", members.len(), scaling.wanted));
            let last_execution = Some(self.start_plan(&mut driver, workflow, format!("group:{name}"), why).await?);
            driver
                .write
                .group_put(&GroupRow { scaling: ScalingState { last_execution, ..scaling.clone() }, ..row.clone() })
                .await?;
        }
        driver.commit().await?;
        Ok(Some(format!("It {words}")))
    }

    /// Those that are offline, and then the newest. One that is disabled or held stays.
    async fn leavers(&self, members: &[String], wanted: usize) -> Result<Vec<String>> {
        let held: HashSet<_> = self.store.read().nodes_held().await?.into_iter().collect();
        let fleet = self.fleet(&[]).await?;
        let nodes = members.iter().rev().filter_map(|name| Some(&fleet.named(name)?.node));
        let mut free: Vec<_> = nodes.filter(|node| node.disabled.is_none() && !held.contains(&node.id)).collect();
        free.sort_by_key(|node| node.presence == Presence::Online);
        Ok(free.into_iter().take(wanted.min(Provision::MAX_COUNT as usize)).map(|node| node.name.clone()).collect())
    }
}

pub(super) fn means(measures: &BTreeMap<String, Measure>) -> Metrics {
    measures.iter().map(|(metric, measure)| (metric.clone(), rounded(measure.mean))).collect()
}

/// Of all the times that have come since `after`, the last one's size. It looks back a week at most.
fn last_time_due(group: &GroupDefinition, after: DateTime<Utc>, now: DateTime<Utc>) -> Option<(u32, &str)> {
    let due = group.schedule.iter().filter_map(|time| {
        let times =
            std::iter::successors(time.next_after(after.max(now - TimeDelta::weeks(1))), |last| time.next_after(*last));
        Some((times.take_while(|at| *at <= now).take(20_000).last()?, time))
    });
    due.max_by_key(|(at, _)| *at).map(|(_, time)| (time.wanted, time.cron.as_str()))
}
