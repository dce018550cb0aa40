//! The background task that samples each group, moves its wanted size, and has the resizer reach that size.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::tasks::{RoundErrors, Task};
use thenward_core::{Core, Result, lock};
use thenward_engine::scaling::{Decision, GroupStatus, Measure, Scaler};
use thenward_executions::{acting, restraint};
use thenward_fleet::NodeIndex;
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::clock::is_ahead;
use thenward_model::core::event::EventKind;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::machines::group::{BUILT_IN_METRICS, GroupDefinition, Sample};
use thenward_model::machines::machine::Phase;
use thenward_store::{Acting, ExecutionStatus, GroupRow, ScalingState};

use super::{Members, Resizer, SharedGroupStatuses, due_size, event, rounded_means};
use crate::Probes;
use crate::probes::NODE_METRICS_PROBE;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long a group waits after an execution of its own has failed, unless a person saves the group.
const FAILURE_COOLDOWN: TimeDelta = TimeDelta::minutes(5);
const PARTITION_STATUS: &str = "The group will not shrink while a network partition is suspected";

pub(crate) struct ScalingTask {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    probes: Arc<Probes>,
    resizer: Arc<Resizer>,
    statuses: SharedGroupStatuses,
    memories: HashMap<String, GroupMemory>,
}

/// What the task keeps in memory of one group.
#[derive(Default)]
struct GroupMemory {
    /// The group and its size in the last round. Any change to either starts the rules' windows afresh.
    last_seen: Option<(GroupRow, u32)>,
    scaler: Scaler,
    sampled_at: Option<Instant>,
}

/// One group as a round finds it.
struct Observation<'a> {
    row: &'a GroupRow,
    members: Members,
    measures: BTreeMap<String, Measure>,
    now: DateTime<Utc>,
}

impl Observation<'_> {
    fn size(&self) -> u32 {
        self.members.size()
    }
}

impl ScalingTask {
    pub fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        probes: Arc<Probes>,
        resizer: Arc<Resizer>,
        statuses: SharedGroupStatuses,
    ) -> Self {
        Self { core, index, probes, resizer, statuses, memories: HashMap::new() }
    }

    /// Does one round for a group. The answer is its status: what it is doing, or why it is doing nothing.
    async fn scale(&self, row: &GroupRow, memory: &mut GroupMemory) -> Result<String> {
        let GroupRow { name, definition, scaling, .. } = row;
        let mut db = self.core.read();
        let now = self.core.now();
        let members = Members::read(&mut db, row, now).await?;
        let measures = self.probes.measures(name, &definition.rules, &members.names);
        let group = Observation { row, members, measures, now };

        let seen = Some((row.clone(), group.size()));
        if memory.last_seen != seen {
            *memory = GroupMemory { last_seen: seen, ..GroupMemory::default() };
        }
        if memory.sampled_at.is_none_or(|at| self.core.instant() >= at + definition.sample_interval()) {
            memory.sampled_at = Some(self.core.instant());
            self.sample(&group).await?;
        }

        // A rule's window counts only while the group is at rest, so every early return discards the scaler.
        let mut scaler = std::mem::take(&mut memory.scaler);
        if restraint::pause(&mut db).await?.is_some() {
            return Ok("Automation is paused".into());
        }
        if !acting::may_act_unlocked(&self.core, &Acting::Group(name.clone())).await? {
            return Ok("The group is paused, because its owner lacks the rights that it needs".into());
        }
        if let Some(status) = self.follow_schedule(&group).await? {
            return Ok(status);
        }
        if let Some(status) = self.remove_unready(&group).await? {
            return Ok(status);
        }
        let last_change = match scaling.last_execution {
            Some(id) => db.execution_status(id).await?,
            None => None,
        };
        if let Some(last_change) = last_change
            && let Some(status) = self.follow_last_change(&group, last_change).await?
        {
            return Ok(status);
        }
        if self.has_machines_on_the_way(definition).await? {
            return Ok("Waits for machines that a workflow has asked for".into());
        }
        let is_partitioned = restraint::partition(&mut db).await?.is_some();
        if is_partitioned && group.size() > scaling.wanted {
            return self.cannot_shrink(&group, PARTITION_STATUS).await;
        }
        if group.size() != scaling.wanted || !self.resizer.unconverged(definition, &group.members).await?.is_empty() {
            return match self.resizer.start_change(row, &group.members).await? {
                Some(status) => Ok(status),
                None => {
                    self.cannot_shrink(
                        &group,
                        "The group is too large, but each of its nodes is disabled or held by an execution",
                    )
                    .await
                }
            };
        }

        let at_rest = GroupStatus {
            group: definition,
            size: group.size(),
            floor: scaling.floor,
            changed_at: last_change.map(|change| ended_at(change, now)).unwrap_or_default(),
            metrics: &group.measures,
        };
        let decision = scaler.observe(&at_rest, now);
        memory.scaler = scaler;
        match decision {
            Ok(Decision { wanted, .. }) if is_partitioned && wanted < group.size() => Ok(PARTITION_STATUS.into()),
            Ok(Decision { wanted, reason }) => {
                self.set_wanted(row, ScalingState { wanted, ruled_at: Some(now), ..scaling.clone() }, &reason).await
            }
            Err(why_not) => Ok(why_not),
        }
    }

    /// Asks the members for their own metrics if a rule uses those, and adds a sample to the group's history.
    async fn sample(&self, group: &Observation<'_>) -> Result<()> {
        let GroupRow { name, definition, scaling, .. } = group.row;
        if definition.rules.iter().any(|rule| BUILT_IN_METRICS.contains(&rule.metric.as_str())) {
            let snapshot = self.index.snapshot().await?;
            for member in group.members.names.iter().filter_map(|name| snapshot.named(name)) {
                self.probes.request(&member.node, NODE_METRICS_PROBE, None, definition.sample_interval());
            }
        }
        let metrics = rounded_means(&group.measures);
        let sample = Sample { at: group.now, size: group.size(), wanted: scaling.wanted, metrics };
        let mut write = self.core.write().await?;
        if write.group(name).await?.is_some() {
            write.group_sample_add(name, &sample).await?;
        }
        Ok(write.commit().await?)
    }

    /// Takes the wanted size from the latest time in the schedule that has come, if any has since the last was taken.
    async fn follow_schedule(&self, group: &Observation<'_>) -> Result<Option<String>> {
        let scaling = &group.row.scaling;
        let now = group.now;
        if is_ahead(scaling.scheduled_until, now) {
            let scaling = ScalingState { scheduled_until: now, saved_at: scaling.saved_at.min(now), ..scaling.clone() };
            return Ok(Some(self.set_wanted(group.row, scaling, "the clock was set back").await?));
        }
        let Some(entry) = due_size(group.row, now) else { return Ok(None) };
        let wanted = entry.wanted;
        let scaling = ScalingState { wanted, floor: wanted, scheduled_until: now, ruled_at: None, ..scaling.clone() };
        let reason = format!("its schedule says so, at {}", entry.cron);
        Ok(Some(self.set_wanted(group.row, scaling, &reason).await?))
    }

    /// Destroys the new machines that have failed `ready`, and gives a status for as long as there are any.
    async fn remove_unready(&self, group: &Observation<'_>) -> Result<Option<String>> {
        let scaling = &group.row.scaling;
        for id in scaling.last_execution.into_iter().chain(scaling.last_removal) {
            let Some(change) = self.core.read().execution_status(id).await? else { continue };
            if !change.state.has_ended() {
                return Ok(Some(format!("Waits for execution #{id} to end")));
            }
            if Some(id) == scaling.last_removal && !group.members.unready.is_empty() {
                let status = self.follow_last_change(group, change).await?;
                if status.is_some() {
                    return Ok(status);
                }
            }
        }
        if group.members.unready.is_empty() {
            return Ok(None);
        }
        self.resizer.start_change(group.row, &group.members).await
    }

    /// Gives a status if the group's last execution is still running, or has failed and so holds the group back.
    async fn follow_last_change(&self, group: &Observation<'_>, change: ExecutionStatus) -> Result<Option<String>> {
        let ExecutionStatus { id, state, .. } = change;
        if !state.has_ended() {
            return Ok(Some(format!("Waits for execution #{id} to end")));
        }
        if state == ExecutionState::Succeeded {
            return Ok(None);
        }
        let scaling = &group.row.scaling;
        let failed_at = ended_at(change, group.now);
        if scaling.ruled_at.is_some_and(|at| at < failed_at) {
            return Ok(Some(self.drop_rule_decision(group, "the change failed").await?));
        }
        let is_cooling_down = scaling.saved_at < failed_at && group.now < failed_at + FAILURE_COOLDOWN;
        if !is_cooling_down {
            return Ok(None);
        }
        let reason = self.core.read().execution(id).await?.and_then(|execution| execution.reason);
        let reason = reason.map(|reason| format!(": {}", shorten(reason.trim_end_matches('.'), 400)));
        let reason = reason.unwrap_or_default();
        Ok(Some(format!("Execution #{id} {state}{reason}. The group waits five minutes, or until it is saved")))
    }

    async fn has_machines_on_the_way(&self, group: &GroupDefinition) -> Result<bool> {
        let changing = self.core.read().machines_of_provider(&group.provider, false).await?;
        Ok(changing.iter().any(|row| row.machine.role == group.role && row.machine.state < Phase::Ready))
    }

    /// Handles a group that cannot reach its wanted size now. Only a size that a rule chose is given up.
    async fn cannot_shrink(&self, group: &Observation<'_>, status: &str) -> Result<String> {
        if group.row.scaling.ruled_at.is_some() {
            return self.drop_rule_decision(group, "it cannot shrink just now").await;
        }
        Ok(status.to_owned())
    }

    /// Makes a group want the size that it has, in place of the size that a rule chose, so that the rules judge afresh.
    async fn drop_rule_decision(&self, group: &Observation<'_>, reason: &str) -> Result<String> {
        let GroupRow { definition, scaling, .. } = group.row;
        let wanted = group.size().max(scaling.floor).clamp(definition.min, definition.max);
        self.set_wanted(group.row, ScalingState { wanted, ruled_at: None, ..scaling.clone() }, reason).await
    }

    /// Stores a group's new state, unless the group has changed since `row` was read. Gives the group's status.
    async fn set_wanted(&self, row: &GroupRow, scaling: ScalingState, reason: &str) -> Result<String> {
        let from = row.scaling.wanted;
        let to = scaling.wanted;
        let mut write = self.core.write().await?;
        if write.group(&row.name).await?.as_ref() == Some(row) {
            write.group_put(&GroupRow { scaling, ..row.clone() }).await?;
            if from != to {
                let predicate = format!("has a wanted size of {to} in place of {from}: {reason}");
                let resized = event(EventKind::GroupResized, &row.name, &predicate).with("from", from).with("to", to);
                write.events_append(Some(AUTOMATION), [resized]).await?;
            }
        }
        write.commit().await?;
        Ok(format!("The wanted size is now {to}: {reason}"))
    }
}

/// When an execution ended. A time from a clock that ran ahead counts as long ago, so that nothing waits for it.
fn ended_at(change: ExecutionStatus, now: DateTime<Utc>) -> DateTime<Utc> {
    change.finished_at.filter(|at| !is_ahead(*at, now)).unwrap_or_default()
}

#[async_trait::async_trait]
impl Task for ScalingTask {
    fn name(&self) -> String {
        "scaling".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        // Only the groups that this round reaches get their memory back. No window spans an outage of the database.
        let mut memories = std::mem::take(&mut self.memories);
        let mut errors = RoundErrors::default();
        for row in self.core.read().groups().await? {
            let mut memory = memories.remove(&row.name).unwrap_or_default();
            let result = self.scale(&row, &mut memory).await;
            let status = result.as_ref().map_or_else(ToString::to_string, String::clone);
            errors.record(result);
            lock(&self.statuses).insert(row.name.clone(), status);
            self.memories.insert(row.name, memory);
        }
        lock(&self.statuses).retain(|name, _| self.memories.contains_key(name));
        errors.into_result()?;
        Ok(POLL_INTERVAL)
    }

    fn max_backoff(&self) -> Duration {
        POLL_INTERVAL
    }
}
