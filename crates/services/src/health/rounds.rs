//! Makes each check at its interval, stores what changes, and heals one of its nodes at a time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde_json::json;
use thenward_engine::healing::{Circumstances, HealingDecision};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::text::{count, quoted};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::selector::Selector;
use thenward_model::machines::group::GroupDefinition;
use thenward_model::machines::health::{Finding, Healing, Health, Rung};
use thenward_model::machines::machine::{Machine, Phase};
use thenward_store::{CheckRow, Db, GroupRow, HealthRow, MachineRow};
use tokio::time::Instant;

use super::action_of;
use crate::executions::Driver;
use crate::machines::Plan;
use crate::{Error, Result, Services};

const GLANCE: Duration = Duration::from_millis(500);

/// One check's nodes, as they are stored, with their latest answers.
struct Ward {
    rows: BTreeMap<String, HealthRow>,
    due_at: Instant,
}

impl Services {
    pub async fn keep_checking(&self) -> ! {
        let mut wards = HashMap::new();
        let mut revision = 0;
        loop {
            if self.do_rounds(&mut wards, &mut revision).await.inspect_err(Error::log).is_err() {
                wards.clear();
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    async fn do_rounds(&self, wards: &mut HashMap<String, Ward>, revision: &mut i64) -> Result<()> {
        let mut db = self.store.read();
        let mut findings = self.vitals.take_findings();
        let current = db.definitions_revision().await?;
        if std::mem::replace(revision, current) != current {
            wards.clear();
        }
        for check in db.checks().await? {
            let mut ward = match wards.remove(&check.name) {
                Some(ward) => ward,
                None => {
                    let rows = db.health(Some(&check.name), None).await?.into_iter().map(|row| (row.node.clone(), row));
                    Ward { rows: rows.collect(), due_at: Instant::now() }
                }
            };
            let mut findings = findings.remove(&check.name).unwrap_or_default();
            if ward.due_at <= Instant::now() {
                ward.due_at = Instant::now() + check.definition.interval.0;
                findings.extend(self.visit(&check, &mut ward).await?);
            }
            if !findings.is_empty() {
                self.take_in_findings(&check, &mut ward, findings).await?;
                self.heal(&check, &mut ward).await?;
            }
            wards.insert(check.name, ward);
        }
        Ok(())
    }

    /// Sends the probes, and gives the findings that need none.
    async fn visit(&self, check: &CheckRow, ward: &mut Ward) -> Result<Vec<(String, Finding)>> {
        let selector = Selector::parse(&check.definition.nodes)?;
        let mut db = self.store.read();
        let held: HashSet<_> = db.nodes_held().await?.into_iter().collect();
        let coming: HashSet<_> = db.machines_of_open_executions().await?.into_iter().collect();
        let mut former = std::mem::take(&mut ward.rows);
        let mut findings = Vec::new();
        let fleet = self.fleet(selector.fact_paths()).await?;
        for row in fleet.matching(&selector).filter(|row| row.node.presence != Presence::Unknown) {
            let node = &row.node;
            let name = &row.node.name;
            let fresh = || HealthRow { check: check.name.clone(), node: name.clone(), ..HealthRow::default() };
            let known = ward.rows.entry(name.clone()).or_insert(former.remove(name).unwrap_or_else(fresh));
            match node.presence {
                // A workflow may well have stopped the service, or not yet started it.
                _ if held.contains(&node.id) || coming.contains(name) => known.state.forget_answers(),
                Presence::Online => {
                    known.state.note_reachable();
                    self.probe(node, &check.name, Some(&check.probe), check.definition.interval.0);
                }
                // Only after the grace period, and not while a partition hides it.
                _ if !row.record.is_told_online => findings.push((name.clone(), Finding::Down("It is offline".into()))),
                _ => known.state.forget_answers(),
            }
        }
        drop(fleet);
        if !former.is_empty() {
            let mut write = self.store.write().await?;
            for node in former.keys() {
                write.health_delete(&check.name, node).await?;
            }
            write.commit().await?;
        }
        Ok(findings)
    }

    async fn take_in_findings(
        &self,
        check: &CheckRow,
        ward: &mut Ward,
        findings: Vec<(String, Finding)>,
    ) -> Result<()> {
        let now = thenward_store::now();
        let mut changed = Vec::new();
        let mut events = Vec::new();
        for (node, finding) in findings {
            let Some(row) = ward.rows.get_mut(&node) else { continue };
            let before = row.clone();
            if let Finding::Up | Finding::Down(_) = finding {
                row.state.note(finding == Finding::Up, &check.definition, now);
            }
            let health = row.state.health;
            let was = before.state.health;
            let message = match finding {
                Finding::Unclear(why) => Some(format!("The check cannot tell. {why}")),
                Finding::Down(why) if health != Health::Passing => Some(why),
                _ if health == Health::Passing => None,
                _ => row.message.clone(),
            };
            let is_first = row.since == chrono::DateTime::UNIX_EPOCH;
            // A message may differ each time, so only one that comes or goes is stored.
            if is_first || row.state.differs_from(&before.state) || message.is_some() != row.message.is_some() {
                row.message = message;
                row.since = if is_first || health != was { now } else { row.since };
                changed.push(row.clone());
            }
            if health != was && (was, health) != (Health::Unknown, Health::Passing) {
                let why = row.message.as_ref().map(|why| format!(". {why}")).unwrap_or_default();
                let event = NewEvent::of(Subject::Check, health, format!("{} is {health} on {node}{why}", check.name));
                events.push(event.on_node(&node).with("check", &*check.name));
            }
        }
        if !changed.is_empty() {
            let mut write = self.store.write().await?;
            if write.check(&check.name).await?.is_some() {
                write.health_put(&changed).await?;
                write.events_append(None, events).await?;
            }
            write.commit().await?;
        }
        Ok(())
    }

    async fn heal(&self, check: &CheckRow, ward: &mut Ward) -> Result<()> {
        let mut db = self.store.read();
        let definition = &check.definition;
        let Some(heal) = definition.heal.as_ref().filter(|_| !check.healing.is_stopped) else { return Ok(()) };
        let sick: Vec<_> = ward.rows.values_mut().filter(|row| row.state.needs_healing(definition)).collect();
        if sick.is_empty()
            || is_open(&mut db, check.last_execution).await?
            || crate::automation::restraint(&mut db).await?.is_some()
        {
            return Ok(());
        }
        let groups = db.groups().await?;
        for row in sick {
            let Some(node) = db.node_named(&row.node).await?.map(|row| row.node) else { continue };
            let machine = db.machine(&node.name).await?.filter(|row| row.machine.state == Phase::Ready);
            let has_it = |group: &&GroupRow| {
                machine.as_ref().is_some_and(|it| {
                    (&it.machine.role, &it.machine.provider) == (&group.definition.role, &group.definition.provider)
                })
            };
            let group = groups.iter().find(has_it);
            let is_busy = db.holder_of(node.id).await?.is_some()
                || is_open(&mut db, group.and_then(|it| it.scaling.last_execution)).await?;
            let how = Circumstances {
                is_reachable: node.presence == Presence::Online,
                is_replaceable: machine.is_some(),
                must_wait: is_busy || node.disabled.is_some(),
            };
            let mut next = check.clone();
            let mut state = row.clone();
            let Some(treatment) = next.healing.decide(&mut state.state, definition, thenward_store::now(), how) else {
                continue;
            };
            let workflow = match &treatment {
                HealingDecision::Try(rung) => Some(
                    self.workflow_of(
                        &format!("heal-{}", check.name),
                        self.cure(check, heal, rung, (&node.name, machine), group).await?,
                    )
                    .await?,
                ),
                _ => None,
            };
            let mut driver = Driver::begin(self, Some(AUTOMATION)).await?;
            if driver.write.check(&check.name).await?.as_ref() != Some(check)
                || (group.is_some() && driver.write.groups().await? != groups)
            {
                return Ok(());
            }
            let event = announcement(&treatment, &check.name, &node.name, heal);
            match workflow {
                Some(workflow) => {
                    next.last_execution =
                        Some(self.start_plan(&mut driver, workflow, format!("check:{}", check.name), event).await?)
                }
                None => driver.write.events_append(Some(AUTOMATION), [event]).await?,
            }
            // Or the group would make up for the machine that goes, too.
            if let Some(mut group) = group.cloned().filter(|_| treatment == HealingDecision::Try(Rung::Replace)) {
                group.scaling.last_execution = next.last_execution;
                group.scaling.ruled_at = None;
                driver.write.group_put(&group).await?;
            }
            driver.write.check_put(&next).await?;
            driver.write.health_put(std::slice::from_ref(&state)).await?;
            driver.commit().await?;
            *row = state;
            break;
        }
        Ok(())
    }

    async fn cure(
        &self,
        check: &CheckRow,
        heal: &Healing,
        rung: &Rung,
        (node, machine): (&str, Option<MachineRow>),
        group: Option<&GroupRow>,
    ) -> Result<Plan> {
        let plan = Plan::new(heal.approval.then(|| format!("{} is failing on {node}. Try “{rung}”?", check.name)));
        let mut ready = check.definition.check.clone();
        ready["within"] = heal.within.to_string().into();
        let Some(MachineRow { machine: Machine { role, provider, .. }, environment, .. }) =
            machine.filter(|_| *rung == Rung::Replace)
        else {
            return Ok(plan.then(
                "heal",
                json!({ "nodes": format!("name = {}", quoted(node)), "do": action_of(rung), "ready": ready }),
            ));
        };
        let alone = GroupDefinition { role, provider, ..GroupDefinition::default() };
        let is_alone = group.is_none();
        let group = group.map_or(alone, |group| group.definition.clone());
        let old = [node.to_owned()];
        let group = GroupDefinition { ready: Some(ready), environment: environment.or(group.environment), ..group };
        // A group must not pass its maximum, and makes up for a new one that fails. One that is alone is kept until then.
        let plan = match is_alone {
            true => plan.add(&group, 1, &[]).remove(&group, &old, false),
            false => plan.remove(&group, &old, false).add(&group, 1, &[]),
        };
        Ok(plan.follow_with(self.dependants_of(&group).await?))
    }
}

fn announcement(treatment: &HealingDecision, check: &str, node: &str, heal: &Healing) -> NewEvent {
    let (what, words) = match treatment {
        HealingDecision::Try(rung) => ("started", format!("so healing tries “{rung}”")),
        HealingDecision::GiveUp => ("abandoned", "and healing has nothing left to try".into()),
        HealingDecision::OutOfBudget => {
            ("stopped", format!("and healing has stopped, after {} in {}", count(heal.budget, "attempt"), heal.period))
        }
    };
    NewEvent::of(Subject::Healing, what, format!("{check} is failing on {node}, {words}"))
        .on_node(node)
        .with("check", check)
}

async fn is_open(db: &mut Db, execution: Option<ExecutionId>) -> Result<bool> {
    let Some(id) = execution else { return Ok(false) };
    Ok(db.execution_row(id).await?.is_some_and(|row| !row.state.has_ended()))
}
