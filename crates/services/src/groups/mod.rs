//! Groups: saving them, showing them, and taking the metrics that are posted for them.

mod steering;

use chrono::TimeDelta;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::start::StepPreview;
use thenward_model::executions::workflow::Provision;
use thenward_model::machines::group::{Group, GroupDefinition, Sample};
use thenward_model::machines::health::Metrics;
use thenward_store::{GroupRow, ScalingState};

use crate::machines::Plan;
use crate::{Actor, Error, Result, Services, lock};

const MAX_GROUPS: usize = 200;
const MAX_SIZE: u32 = 5000;
const MAX_ITEMS: usize = 20;
const SAMPLES_SHOWN: i64 = 300;

impl Services {
    /// By name.
    pub async fn groups(&self, actor: &Actor) -> Result<Vec<Group>> {
        actor.require(Permission::Read)?;
        let mut all = Vec::new();
        for row in self.store.read().groups().await? {
            all.push(self.describe_group(row).await?);
        }
        Ok(all)
    }

    pub async fn group(&self, actor: &Actor, name: &str) -> Result<Group> {
        self.describe_group(self.group_row(actor, name).await?).await
    }

    /// Takes YAML or JSON.
    pub async fn put_group(&self, actor: &Actor, name: &str, source: &str) -> Result<Group> {
        let who = actor.require(Permission::Operate)?;
        let mut definition = self.read_group(name, source).await?;
        let mut write = self.write_for(actor).await?;
        let (others, earlier): (Vec<_>, Vec<_>) = write.groups().await?.into_iter().partition(|row| row.name != name);
        let has_its_machines = |row: &&GroupRow| {
            (&row.definition.role, &row.definition.provider) == (&definition.role, &definition.provider)
        };
        if let Some(rival) = others.iter().find(has_its_machines) {
            return Err(Error::Conflict(format!("The group {} already has that role from that provider", rival.name)));
        } else if others.len() >= MAX_GROUPS {
            return Err(Error::Conflict(format!("There may be at most {MAX_GROUPS} groups")));
        }
        let size = write.machines_alive(&definition.provider, &definition.role).await?.len() as u32;
        let kept = earlier.iter().find(has_its_machines);
        let floor =
            kept.filter(|row| row.definition.schedule == definition.schedule).map_or(0, |row| row.scaling.floor);
        let kept = kept.map(|row| row.scaling.clone());
        let now = write.now();
        let wanted = definition
            .wanted
            .take()
            .or(kept.as_ref().map(|it| it.wanted))
            .unwrap_or(size)
            .clamp(definition.min, definition.max);
        let scaling = ScalingState {
            wanted,
            floor: floor.min(wanted),
            scheduled_until: now,
            saved_at: now,
            ruled_at: None,
            ..kept.unwrap_or_default()
        };
        let row = GroupRow { name: name.to_owned(), definition, scaling };
        write.group_put(&row).await?;
        let saved = event("saved", name, &format!("was saved, and wants {wanted}"));
        write.events_append(Some(who), [saved.changing(name, earlier.first().map(as_saved), as_saved(&row))]).await?;
        write.commit().await?;
        self.group(actor, name).await
    }

    /// What saving it would start. Nothing changes.
    pub async fn preview_group(&self, actor: &Actor, name: &str, source: &str) -> Result<Vec<StepPreview>> {
        actor.require(Permission::Read)?;
        let definition = self.read_group(name, source).await?;
        let mut db = self.store.read();
        let members = db.machines_alive(&definition.provider, &definition.role).await?;
        let wanted =
            definition.wanted.or(db.group(name).await?.map(|row| row.scaling.wanted)).unwrap_or(members.len() as u32);
        match self.change_of_size(name, &definition, &members, wanted.clamp(definition.min, definition.max)).await? {
            Some((workflow, _)) => self.preview_steps(&workflow, &Default::default()).await,
            None => Ok(Vec::new()),
        }
    }

    /// Its machines stay.
    pub async fn delete_group(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.write_for(actor).await?;
        let row = write.group(name).await?.ok_or_else(|| Error::no_such("group", name))?;
        write.group_delete(name).await?;
        let deleted = event("deleted", name, "was deleted, and its machines stay");
        write.events_append(Some(who), [deleted.changing(name, as_saved(&row), ())]).await?;
        Ok(write.commit().await?)
    }

    /// Each counts for as long as its rule's window.
    pub async fn post_metrics(&self, actor: &Actor, name: &str, metrics: Metrics) -> Result<()> {
        actor.require(Permission::Operate)?;
        let rules = self.group_row(actor, name).await?.definition.rules;
        let rule_of = |metric: &str| rules.iter().find(|rule| rule.is_posted() && rule.metric == metric);
        if let Some(unknown) = metrics.keys().find(|metric| rule_of(metric).is_none()) {
            return Err(Error::Invalid(format!("No rule of {name} takes a posted “{}”", shorten(unknown, 64))));
        }
        for (rule, value) in metrics.iter().filter_map(|(metric, value)| Some((rule_of(metric)?, *value))) {
            self.post_metric(name, &rule.metric, value, rule.window.0);
        }
        Ok(())
    }

    /// Oldest first.
    pub async fn group_history(&self, actor: &Actor, name: &str, minutes: u32) -> Result<Vec<Sample>> {
        let row = self.group_row(actor, name).await?;
        let span = TimeDelta::minutes(minutes.clamp(1, 800 * 1440).into());
        Ok(self
            .store
            .read()
            .group_samples(&row.name, thenward_store::now() - span, span.num_milliseconds() / SAMPLES_SHOWN)
            .await?)
    }

    async fn group_row(&self, actor: &Actor, name: &str) -> Result<GroupRow> {
        actor.require(Permission::Read)?;
        self.store.read().group(name).await?.ok_or_else(|| Error::no_such("group", name))
    }

    async fn describe_group(&self, GroupRow { name, definition, scaling }: GroupRow) -> Result<Group> {
        let members = self.store.read().machines_alive(&definition.provider, &definition.role).await?;
        Ok(Group {
            size: members.len() as u32,
            metrics: steering::means(&self.vitals.measures(&name, &definition.rules, &members)),
            status: lock(&self.sightings).groups.get(&name).cloned().unwrap_or_default(),
            last_execution: scaling.last_execution,
            definition: GroupDefinition { wanted: Some(scaling.wanted), ..definition },
            name,
        })
    }

    async fn read_group(&self, name: &str, source: &str) -> Result<GroupDefinition> {
        NameKind::Group.check(name)?;
        let group: GroupDefinition = thenward_wire::json::convert(thenward_wire::yaml::read(source)?, "")?;
        NameKind::Provider.check(&group.provider)?;
        let grant = thenward_model::fleet::role::Choice { role: Some(group.role.clone()), environment: None };
        let checked = thenward_pki::policy::check_grant(&grant)
            .and(self.provider_settings(&group.provider))
            .and_then(|_| check(&group));
        checked.map_err(Error::Invalid)?;
        let everything = Plan::default()
            .remove(&group, &["sample".into()], true)
            .add(&group, 1, &[])
            .follow_with(group.dependants.clone());
        self.workflow_of(name, everything).await.map(|_| group)
    }
}

fn as_saved(row: &GroupRow) -> GroupDefinition {
    GroupDefinition { wanted: Some(row.scaling.wanted), ..row.definition.clone() }
}

fn check(group: &GroupDefinition) -> Result<(), String> {
    let GroupDefinition { min, max, wanted, rules, schedule, .. } = group;
    if min > max || *max > MAX_SIZE {
        return Err(format!("“min” must be no more than “max”, and that no more than {MAX_SIZE}"));
    } else if rules.len().max(schedule.len()) > MAX_ITEMS {
        return Err(format!("A group may have at most {MAX_ITEMS} rules, and as many times in its schedule"));
    } else if let Some(size) =
        wanted.iter().chain(schedule.iter().map(|it| &it.wanted)).find(|size| !(min..=max).contains(size))
    {
        return Err(format!("“wanted” must be from {min} to {max}, and not {size}"));
    } else if let Some(time) = schedule.iter().find(|time| time.next_after(thenward_store::now()).is_none()) {
        return Err(format!("“{}” is no schedule that comes round, or its zone is not known", shorten(&time.cron, 80)));
    }
    rules.iter().try_for_each(|rule| {
        let named = rule
            .metric
            .split_once(':')
            .map_or(NameKind::Metric.check(&rule.metric), |(check, _)| NameKind::Check.check(check));
        match named.map_err(|error| error.to_string())? {
            () if rule.metric.len() > 200 => Err("A metric's name may have at most 200 bytes".into()),
            () if rule.below.is_some_and(|below| below >= rule.above) => {
                Err(format!("For {}, “below” must be less than “above”", rule.metric))
            }
            () if !(1..=Provision::MAX_COUNT).contains(&rule.step) => {
                Err(format!("“step” must be from 1 to {}", Provision::MAX_COUNT))
            }
            () => Ok(()),
        }
    })
}

fn event(what: &str, name: &str, predicate: &str) -> NewEvent {
    NewEvent::of(Subject::Group, what, format!("The group {name} {predicate}")).with("group", name)
}
