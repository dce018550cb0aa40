//! A group keeps a number of machines of one role from one provider.
//!
//! `task` moves each group's wanted size by its rules and its schedule, and `resizer` starts the executions that reach
//! that size. `saving` has the use cases that change a group, and this file has the others.

mod members;
mod resizer;
mod saving;
mod schedule;
mod task;
mod validation;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use chrono::TimeDelta;
use thenward_core::{Actor, Core, Error, Precondition, Result, Versions, lock, version_of};
use thenward_engine::scaling::Measure;
use thenward_executions::acting::{self, OwnerStatus};
use thenward_executions::{Driver, Executor};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::checker;
use thenward_model::executions::workflow::SensitiveInputs;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::machines::group::{Group, GroupDefinition, Sample, rounded};
use thenward_model::machines::health::Metrics;
use thenward_model::machines::source;
use thenward_store::{Acting, Db, GroupRow, Initiator};

pub(crate) use self::members::Members;
pub(crate) use self::resizer::Resizer;
pub use self::saving::GroupDraft;
pub(crate) use self::schedule::due_size;
pub(crate) use self::task::ScalingTask;
use crate::plans::{Plans, describe_cancelled};
use crate::{Probes, Provisioner, task_values};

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
            groups.push(self.describe(actor, row).await?);
        }
        Ok(groups)
    }

    pub async fn group(&self, actor: &Actor, name: &str) -> Result<Group> {
        let row = self.find(actor, name).await?;
        self.describe(actor, row).await
    }

    /// Deletes a group, and cancels the change that it has under way. Its machines stay.
    pub async fn delete_group(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let known = self.core.read().sensitive_inputs().await?;
        let mut driver = self.executor.begin_for(actor, who).await?;
        remove_group(&mut driver, who, name, expected, &known).await?;
        driver.commit().await
    }

    /// Takes values for a group's posted metrics. Each value counts for as long as its rule's window.
    pub async fn post_metrics(&self, actor: &Actor, name: &str, metrics: Metrics) -> Result<()> {
        actor.require(Permission::Operate)?;
        let rules = self.find(actor, name).await?.definition.rules;
        let mut accepted = Vec::new();
        for (metric, value) in &metrics {
            let Some(rule) = rules.iter().find(|rule| rule.is_posted() && rule.metric == *metric) else {
                return Err(Error::Invalid(format!(
                    "No rule of {name} uses a posted metric named “{}”",
                    shorten(metric, 64)
                )));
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

    async fn describe(&self, actor: &Actor, mut row: GroupRow) -> Result<Group> {
        // The version is then that of what is shown, so that no guess at a secret can be tested against it.
        if let Some(names) = self.core.hidden_from(actor) {
            row = without_secrets(&row, &self.core.read().sensitive_inputs().await?, Some(names));
        }
        let now = self.core.now();
        let members = Members::read(&mut self.core.read(), &row, now).await?.names;
        let mut status = lock(&self.statuses).get(&row.name).cloned().unwrap_or_default();
        if let Some(entry) = row.definition.schedule.iter().find(|entry| entry.next_after(now).is_none()) {
            status = format!("The group's schedule “{}” is never due, and must be rewritten. {status}", entry.cron);
        }
        let OwnerStatus { owner, pause } =
            acting::status(&mut self.core.read(), &Acting::Group(row.name.clone())).await?;
        if let Some(why) = &pause {
            status = format!(
                "Paused, so the group creates and destroys no machines. {why}. Whoever saves it becomes its owner"
            );
        }
        Ok(Group {
            owner,
            owner_pause: pause,
            size: members.len() as u32,
            metrics: rounded_means(&self.probes.measures(&row.name, &row.definition.rules, &members)),
            status,
            last_execution: row.scaling.last_execution,
            definition: shown_definition(&row),
            source: source_of(&row),
            version: version(&row),
            name: row.name,
        })
    }
}

/// Deletes a group in the driver's transaction, and cancels the change that it has under way.
pub async fn remove_group(
    driver: &mut Driver<'_>,
    who: &str,
    name: &str,
    expected: &Precondition,
    known: &SensitiveInputs,
) -> Result<Change> {
    let row = driver.write.group(name).await?.ok_or_else(|| Error::no_such("group", name))?;
    expected.check("group", name, Some(&version(&row)))?;
    driver.write.group_delete(name).await?;
    let cancelled = driver.cancel_started_by(&Initiator::Group(name.to_owned()), who).await?;
    let predicate = format!("was deleted, and its machines stay{}", describe_cancelled(&cancelled));
    let change = Change::new(name, audited(&row, known), ());
    let deleted = event(EventKind::GroupDeleted, name, &predicate).with_change(&change);
    driver.write.events_append(Some(who), [deleted]).await?;
    Ok(change)
}

pub async fn group_versions(db: &mut Db) -> Result<Versions> {
    Ok(db.groups().await?.iter().map(|row| (row.name.clone(), version(row))).collect())
}

/// Gives a group's YAML. It is written anew for a group that has none stored.
fn source_of(row: &GroupRow) -> String {
    row.source.clone().unwrap_or_else(|| source::write(&row.definition))
}

/// Gives the version of what people edit in a group. Rules and schedules change the wanted size, so that is left out.
fn version(row: &GroupRow) -> String {
    version_of(&(&row.definition, &row.source))
}

/// A group's definition as people see it, with the wanted size that is stored apart from it.
fn shown_definition(row: &GroupRow) -> GroupDefinition {
    GroupDefinition { wanted: Some(row.scaling.wanted), ..row.definition.clone() }
}

/// Gives a group without its sensitive values. With `names`, the values whose names say so are hidden too.
fn without_secrets(row: &GroupRow, known: &SensitiveInputs, names: Option<&SecretNames>) -> GroupRow {
    let mut shown = row.clone();
    let actions = shown.definition.drain.iter_mut().chain(&mut shown.definition.ready);
    let texts = actions.flat_map(|actions| task_values::hide(actions, known, names)).collect();
    shown.source = row.source.as_ref().map(|source| checker::without_values(source, texts, names));
    shown
}

/// A group's definition as the audit log records it.
fn audited(row: &GroupRow, known: &SensitiveInputs) -> GroupDefinition {
    shown_definition(&without_secrets(row, known, None))
}

fn rounded_means(measures: &BTreeMap<String, Measure>) -> Metrics {
    measures.iter().map(|(metric, measure)| (metric.clone(), rounded(measure.mean))).collect()
}

fn event(kind: EventKind, name: &str, predicate: &str) -> NewEvent {
    NewEvent::new(kind, format!("The group {name} {predicate}")).with("group", name)
}
