//! Converges the nodes whose last compile got other exports than there are now.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::{Event, EventKind, NewEvent};
use thenward_model::core::text::{count, quoted};
use thenward_model::executions::workflow::{Action, Converge, Rollout, Share, Step, Work, Workflow};
use thenward_model::fleet::node::{Node, Presence};
use thenward_model::fleet::role::Subscriptions;
use thenward_store::record::Record;
use thenward_store::{Db, NewExecution, Reaction, TriggerRow};

use super::firing::Wait;
use crate::executions::Driver;
use crate::{Error, Result, Services};

const STEP: &str = "converge";
/// Spares the compilers when a whole fleet collects one thing.
const WAVE: usize = 25;
const SKIPS_NAMED: usize = 20;
/// After these, a collector that had to be left out can be converged.
const RETURNS: [&str; 7] = [
    "node.online",
    "node.returned",
    "node.enabled",
    "node.role_changed",
    "job.succeeded",
    "job.failed",
    "job.cancelled",
];

/// A role's collectors that are behind, and on which no converge has started since.
#[derive(Default)]
struct Laggards {
    free: Vec<Node>,
    /// Still in an earlier run for this subscription.
    busy: Vec<Node>,
    unreachable: Vec<Node>,
}

pub fn name(role: Option<&str>) -> String {
    format!("role:{}", role.unwrap_or_default())
}

pub fn selector(role: Option<&str>) -> String {
    role.map_or("role is null".into(), |role| format!("role = {}", quoted(role)))
}

impl Services {
    /// The events that concern each role whose subscriptions are on.
    pub(super) async fn subscribers_to<'a>(
        &self,
        events: &'a [Event],
    ) -> Result<BTreeMap<Option<String>, Vec<&'a Event>>> {
        let book = self.rulebook().await?;
        let mut found = BTreeMap::<_, Vec<_>>::new();
        if book.roles().values().all(|role| role.subscriptions != Some(Subscriptions::On)) {
            return Ok(found);
        }
        let may_free_some =
            |event: &Event| event.what.kind.as_str() == "role.saved" || RETURNS.contains(&event.what.kind.as_str());
        let mut behind =
            if events.iter().any(may_free_some) { self.store.read().collectors_behind().await? } else { Vec::new() };
        behind.retain(|collector| collector.is_untried);
        for event in events {
            let mut roles: Vec<_> = match event.what.details.get("collected_by").and_then(|roles| roles.as_array()) {
                Some(roles) => roles.iter().map(|role| role.as_str().map(str::to_owned)).collect(),
                None if may_free_some(event) => {
                    let freed = behind.iter().filter(|it| event.what.node.as_ref().is_none_or(|node| *node == it.name));
                    freed.map(|collector| collector.role.clone()).collect()
                }
                None => continue,
            };
            roles.sort();
            roles.dedup();
            for role in roles.into_iter().filter(|role| book.subscriptions(role.as_deref()) == Subscriptions::On) {
                found.entry(role).or_default().push(event);
            }
        }
        Ok(found)
    }

    pub(super) async fn subscription_wait(
        &self,
        db: &mut Db,
        row: &TriggerRow,
        role: Option<&str>,
    ) -> Result<Option<Wait>> {
        let laggards = self.laggards(db, &row.name, role).await?;
        if laggards.free.is_empty() {
            return Ok(laggards
                .busy
                .first()
                .and_then(|node| Wait::for_now(format!("Waits for the run on {} to end", node.name))));
        }
        // An export is there from its compile, and what it stands for only once its run has ended.
        let until = row
            .pace
            .burst
            .map(|burst| burst.first_at + self.pace_of(row).longest_wait)
            .filter(|at| *at > thenward_store::now());
        let exporters = db.causes_nodes(&row.name).await?;
        let fleet = self.fleet(&[]).await?;
        let are_running =
            exporters.iter().all(|(node, _)| fleet.named(node).is_some_and(|row| is_in_mid_run(&row.record)));
        let reason = "Waits for an exporter to finish its run".to_owned();
        Ok((are_running && !exporters.is_empty() && until.is_some()).then_some(Wait { reason, until }))
    }

    pub(super) async fn converge_collectors(&self, driver: &mut Driver<'_>, row: &mut TriggerRow) -> Result<()> {
        let Reaction::Subscription { role } = row.reaction.clone() else {
            return Err(Error::internal("Not a subscription"));
        };
        let Laggards { free, unreachable, .. } = self.laggards(&mut driver.write, &row.name, role.as_deref()).await?;
        let mut execution = None;
        if !free.is_empty() {
            let waves = free.chunks(WAVE).map(|wave| wave.iter().map(|node| node.name.clone()).collect()).collect();
            let new = NewExecution {
                workflow: workflow(role.as_deref()),
                frozen: [(STEP.to_owned(), waves)].into(),
                ..NewExecution::default()
            };
            execution = Some(self.launch(driver, row, new, i64::MAX).await?.map_err(Error::internal)?);
        }
        let skips = skips(&row.name, &unreachable).into_iter().map(|event| NewEvent { execution, ..event });
        driver.write.events_append(Some(AUTOMATION), skips.collect::<Vec<_>>()).await?;
        driver.write.causes_forget(&row.name, i64::MAX).await?;
        row.pace.burst = None;
        Ok(())
    }

    async fn laggards(&self, db: &mut Db, name: &str, role: Option<&str>) -> Result<Laggards> {
        let mut laggards = Laggards::default();
        if self.rulebook().await?.subscriptions(role) != Subscriptions::On {
            return Ok(laggards);
        }
        let behind = db.collectors_behind().await?;
        let busy = HashSet::<_>::from_iter(db.nodes_busy_with(name).await?);
        let fleet = self.fleet(&[]).await?;
        let behind = behind
            .iter()
            .filter(|it| it.is_untried && it.role.as_deref() == role)
            .filter_map(|it| fleet.named(&it.name));
        for node in behind.filter(|row| row.record.deactivated_at.is_none()).map(|row| row.node.clone()) {
            match node.presence {
                Presence::Online if node.disabled.is_some() => laggards.unreachable.push(node),
                Presence::Online if busy.contains(&node.id) => laggards.busy.push(node),
                Presence::Online => laggards.free.push(node),
                _ => laggards.unreachable.push(node),
            }
        }
        Ok(laggards)
    }
}

fn is_in_mid_run(record: &Record) -> bool {
    let compiled_at = record.catalog.as_ref().map(|stamp| stamp.produced_at);
    record.deactivated_at.is_none() && compiled_at > record.last_run.map(|run| run.produced_at)
}

fn workflow(role: Option<&str>) -> Arc<Workflow> {
    let rollout = Rollout {
        nodes: selector(role),
        actions: vec![Action::Converge(Converge::default())],
        batch: vec![Share::Count(WAVE as u32)],
        tolerate: Share::Percent(10),
        ..Rollout::default()
    };
    let step = Step { name: STEP.into(), work: Work::Nodes(Box::new(rollout)), ..Step::default() };
    Arc::new(Workflow { name: "subscription".into(), steps: vec![step], ..Workflow::default() })
}

fn skips(name: &str, unreachable: &[Node]) -> Vec<NewEvent> {
    let (disabled, away): (Vec<_>, Vec<_>) = unreachable.iter().partition(|node| node.disabled.is_some());
    let skip = |message: String| {
        NewEvent::new(EventKind::TriggerSkipped, format!("{name} skipped {message}")).with("trigger", name)
    };
    let one = |node: &&Node| {
        let why = node
            .disabled
            .as_ref()
            .map_or("has no agent connected".into(), |disabled| format!("is disabled: {disabled}"));
        skip(format!("{}, which {why}", node.name)).on_node(&node.name)
    };
    let rest = unreachable.len().checked_sub(SKIPS_NAMED).filter(|rest| *rest > 0);
    disabled
        .iter()
        .chain(&away)
        .take(SKIPS_NAMED)
        .map(one)
        .chain(rest.map(|rest| skip(count(rest, "more node"))))
        .collect()
}
