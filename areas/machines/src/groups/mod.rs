//! A group keeps a number of machines of one role from one provider.
//!
//! `task` moves each group's wanted size by its rules and its schedule, and `resizer` starts the executions that reach
//! that size. This file has the use cases.

mod members;
mod resizer;
mod schedule;
mod task;
mod validation;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Actor, Core, Error, Result, lock};
use thenward_engine::scaling::Measure;
use thenward_executions::Executor;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::start::StepPreview;
use thenward_model::fleet::role::Choice;
use thenward_model::machines::group::{Group, GroupDefinition, Sample, rounded};
use thenward_model::machines::health::Metrics;
use thenward_pki::policy::check_grant;
use thenward_store::{GroupRow, Initiator, ScalingState};

pub(crate) use self::members::Members;
pub(crate) use self::resizer::Resizer;
pub(crate) use self::schedule::due_size;
pub(crate) use self::task::ScalingTask;
use crate::plans::{Drain, Plan, Plans, describe_cancelled};
use crate::{Probes, Provisioner};

const MAX_GROUPS: usize = 200;
/// A group's history is thinned out to about this many samples.
const SAMPLES_SHOWN: i64 = 300;
const MAX_HISTORY_MINUTES: u32 = 800 * 24 * 60;

/// What each group is doing, or why it is doing nothing, by the group's name.
pub(crate) type SharedGroupStatuses = Arc<Mutex<HashMap<String, String>>>;

/// The use cases for scaling groups.
pub struct Groups {
    core: Arc<Core>,
    provisioner: Arc<Provisioner>,
    probes: Arc<Probes>,
    plans: Arc<Plans>,
    resizer: Arc<Resizer>,
    executor: Arc<Executor>,
    statuses: SharedGroupStatuses,
}

impl Groups {
    pub(crate) fn new(
        core: Arc<Core>,
        provisioner: Arc<Provisioner>,
        probes: Arc<Probes>,
        plans: Arc<Plans>,
        resizer: Arc<Resizer>,
        executor: Arc<Executor>,
        statuses: SharedGroupStatuses,
    ) -> Arc<Self> {
        Arc::new(Self { core, provisioner, probes, plans, resizer, executor, statuses })
    }

    /// Lists the groups by name.
    pub async fn groups(&self, actor: &Actor) -> Result<Vec<Group>> {
        actor.require(Permission::Read)?;
        let mut groups = Vec::new();
        for row in self.core.read().groups().await? {
            groups.push(self.describe(row).await?);
        }
        Ok(groups)
    }

    pub async fn group(&self, actor: &Actor, name: &str) -> Result<Group> {
        let row = self.find(actor, name).await?;
        self.describe(row).await
    }

    /// Adds or changes a group. `source` is its definition, in YAML or JSON.
    pub async fn put_group(&self, actor: &Actor, name: &str, source: &str) -> Result<Group> {
        let who = actor.require(Permission::Operate)?;
        let definition = self.parse(name, source).await?;
        let mut write = self.core.write_for(actor).await?;
        let stored = write.groups().await?;
        let earlier = stored.iter().find(|row| row.name == name);
        let others: Vec<_> = stored.iter().filter(|row| row.name != name).collect();
        if let Some(other) = others.iter().find(|row| has_same_machines(&row.definition, &definition)) {
            return Err(Error::Conflict(format!("The group {} already has that role from that provider", other.name)));
        }
        if others.len() >= MAX_GROUPS {
            return Err(Error::Conflict(format!("There may be at most {MAX_GROUPS} groups")));
        }

        let size = write.machines_alive(&definition.provider, &definition.role).await?.len() as u32;
        let scaling = scaling_after_save(earlier, &definition, size, write.now());
        let saved = event(EventKind::GroupSaved, name, &format!("was saved, and wants {}", scaling.wanted));
        let definition = GroupDefinition { wanted: None, ..definition };
        let row = GroupRow { name: name.to_owned(), definition, scaling };
        write.group_put(&row).await?;
        let saved = saved.changing(name, earlier.map(shown_definition), shown_definition(&row));
        write.events_append(Some(who), [saved]).await?;
        write.commit().await?;
        self.group(actor, name).await
    }

    /// Gives the steps that saving a definition would start. Nothing changes.
    pub async fn preview_group(&self, actor: &Actor, name: &str, source: &str) -> Result<Vec<StepPreview>> {
        actor.require(Permission::Read)?;
        let definition = self.parse(name, source).await?;
        let mut db = self.core.read();
        let unsaved = GroupRow { name: name.to_owned(), definition, scaling: ScalingState::default() };
        let members = Members::read(&mut db, &unsaved, self.core.now()).await?;
        let definition = unsaved.definition;
        let wanted_so_far = db.group(name).await?.map(|row| row.scaling.wanted);
        let wanted = definition.wanted.or(wanted_so_far).unwrap_or(members.size());
        let wanted = wanted.clamp(definition.min, definition.max);
        match self.resizer.plan_change(name, &definition, &members, wanted).await? {
            Some(change) => self.plans.preview(&change.workflow).await,
            None => Ok(Vec::new()),
        }
    }

    /// Deletes a group, and cancels the change that it has under way. Its machines stay.
    pub async fn delete_group(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut driver = self.executor.begin_for(actor, who).await?;
        let row = driver.write.group(name).await?.ok_or_else(|| Error::no_such("group", name))?;
        driver.write.group_delete(name).await?;
        let cancelled = driver.cancel_started_by(&Initiator::Group(name.to_owned()), who).await?;
        let predicate = format!("was deleted, and its machines stay{}", describe_cancelled(&cancelled));
        let deleted = event(EventKind::GroupDeleted, name, &predicate).changing(name, shown_definition(&row), ());
        driver.write.events_append(Some(who), [deleted]).await?;
        driver.commit().await
    }

    /// Takes values for a group's posted metrics. Each value counts for as long as its rule's window.
    pub async fn post_metrics(&self, actor: &Actor, name: &str, metrics: Metrics) -> Result<()> {
        actor.require(Permission::Operate)?;
        let rules = self.find(actor, name).await?.definition.rules;
        let mut accepted = Vec::new();
        for (metric, value) in &metrics {
            let Some(rule) = rules.iter().find(|rule| rule.is_posted() && rule.metric == *metric) else {
                return Err(Error::Invalid(format!("No rule of {name} takes a posted “{}”", shorten(metric, 64))));
            };
            accepted.push((rule, *value));
        }
        for (rule, value) in accepted {
            self.probes.post_metric(name, &rule.metric, value, rule.window.0);
        }
        Ok(())
    }

    /// Gives a group's sizes and metrics over the last `minutes`, oldest first.
    pub async fn group_history(&self, actor: &Actor, name: &str, minutes: u32) -> Result<Vec<Sample>> {
        let row = self.find(actor, name).await?;
        let span = TimeDelta::minutes(minutes.clamp(1, MAX_HISTORY_MINUTES).into());
        let millis_per_sample = span.num_milliseconds() / SAMPLES_SHOWN;
        Ok(self.core.read().group_samples(&row.name, self.core.now() - span, millis_per_sample).await?)
    }

    /// Reads a group for an actor who may read it.
    async fn find(&self, actor: &Actor, name: &str) -> Result<GroupRow> {
        actor.require(Permission::Read)?;
        self.core.read().group(name).await?.ok_or_else(|| Error::no_such("group", name))
    }

    async fn describe(&self, row: GroupRow) -> Result<Group> {
        let now = self.core.now();
        let members = Members::read(&mut self.core.read(), &row, now).await?.names;
        let mut status = lock(&self.statuses).get(&row.name).cloned().unwrap_or_default();
        if let Some(entry) = row.definition.schedule.iter().find(|entry| entry.next_after(now).is_none()) {
            status = format!("Its schedule “{}” is never due, and must be rewritten. {status}", entry.cron);
        }
        Ok(Group {
            size: members.len() as u32,
            metrics: rounded_means(&self.probes.measures(&row.name, &row.definition.rules, &members)),
            status,
            last_execution: row.scaling.last_execution,
            definition: shown_definition(&row),
            name: row.name,
        })
    }

    /// Parses and checks a definition.
    async fn parse(&self, name: &str, source: &str) -> Result<GroupDefinition> {
        NameKind::Group.check(name)?;
        let group: GroupDefinition = thenward_model::yaml::read(source)?;
        NameKind::Provider.check(&group.provider)?;
        check_grant(&Choice { role: Some(group.role.clone()), environment: None }).map_err(Error::Invalid)?;
        self.provisioner.provider_settings(&group.provider).map_err(Error::Invalid)?;
        validation::check_definition(&group, self.core.now())?;
        // The workflow checker judges the rest, in a plan that has every step that the group could run.
        let every_step = Plan::default()
            .remove_machines(&group, &["sample".into()], Drain::MustSucceed)
            .add_machines(&group, 1, &[])
            .converge_dependants(group.dependants.clone());
        self.plans.check(name, every_step).await?;
        Ok(group)
    }
}

/// The state of a group that is being saved, and has `size` machines.
///
/// The earlier state carries over only if the role and the provider stay, and its floor only if the schedule does too.
fn scaling_after_save(
    earlier: Option<&GroupRow>,
    definition: &GroupDefinition,
    size: u32,
    now: DateTime<Utc>,
) -> ScalingState {
    let earlier = earlier.filter(|row| has_same_machines(&row.definition, definition));
    let floor = earlier.filter(|row| row.definition.schedule == definition.schedule).map_or(0, |row| row.scaling.floor);
    let wanted = definition.wanted.or(earlier.map(|row| row.scaling.wanted)).unwrap_or(size);
    let wanted = wanted.clamp(definition.min, definition.max);
    ScalingState {
        wanted,
        floor: floor.min(wanted),
        scheduled_until: now,
        saved_at: now,
        ruled_at: None,
        last_execution: earlier.and_then(|row| row.scaling.last_execution),
        last_removal: earlier.and_then(|row| row.scaling.last_removal),
    }
}

fn has_same_machines(one: &GroupDefinition, other: &GroupDefinition) -> bool {
    one.role == other.role && one.provider == other.provider
}

/// A group's definition as people see it, with the wanted size that is stored apart from it.
fn shown_definition(row: &GroupRow) -> GroupDefinition {
    GroupDefinition { wanted: Some(row.scaling.wanted), ..row.definition.clone() }
}

fn rounded_means(measures: &BTreeMap<String, Measure>) -> Metrics {
    measures.iter().map(|(metric, measure)| (metric.clone(), rounded(measure.mean))).collect()
}

fn event(kind: EventKind, name: &str, predicate: &str) -> NewEvent {
    NewEvent::new(kind, format!("The group {name} {predicate}")).with("group", name)
}
