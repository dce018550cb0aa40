//! Notices who has gone, and acts on that unless a partition is suspected.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_engine::absence::{AbsenceDetector, AbsentNode, Findings, FleetPresence};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::duration;
use thenward_model::departure::{MachineState, Partition};
use thenward_model::fleet::node::{NodeId, NodeState, Presence};
use thenward_store::{Db, NodeRow, Write};

use crate::ingest::Entry;
use crate::{Actor, Error, Result, Services};

const VIGIL: &str = "vigil";
/// The vigil's own again, since every page reads it.
const PARTITION: &str = "partition";
const ALIVE_AT: &str = "alive_at";
const HEARTBEAT: TimeDelta = TimeDelta::seconds(15);
/// The rest are found again in the next round.
const AT_ONCE: usize = 200;

/// What one look at the fleet calls for.
struct Review {
    before: AbsenceDetector,
    after: AbsenceDetector,
    offline: Vec<String>,
    silent: Vec<String>,
    expired: Vec<String>,
    terminated: Vec<String>,
}

impl Services {
    pub async fn keep_vigil(&self) -> ! {
        let period = (self.settings.automation.patience.grace / 10).to_std().unwrap_or_default();
        loop {
            self.look_for_absences().await.inspect_err(Error::log).ok();
            tokio::time::sleep(period.clamp(Duration::from_millis(200), Duration::from_secs(2))).await;
        }
    }

    /// Says that the nodes are really gone, so that what was held goes ahead.
    pub async fn end_partition(&self, actor: &Actor) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.write_for(actor).await?;
        let before: AbsenceDetector = write.setting(VIGIL).await?.unwrap_or_default();
        let mut after = before.clone();
        after.partition.as_ref().ok_or_else(|| Error::Conflict("No partition is suspected".into()))?;
        after.confirm_losses(write.now());
        store_vigil(&mut write, &before, &after, Some(who)).await?;
        Ok(write.commit().await?)
    }

    async fn look_for_absences(&self) -> Result<()> {
        let mut db = self.store.read();
        let grace = self.settings.automation.patience.grace;
        let is_overdue = |at: DateTime<Utc>| thenward_store::now() - at >= HEARTBEAT.min(grace / 2);
        if db.setting(ALIVE_AT).await?.is_some_and(|at| !is_overdue(at)) && self.review(&mut db).await?.is_idle() {
            return Ok(());
        }
        let mut write = self.store.write().await?;
        let review = self.review(&mut write).await?;
        let now = write.now();
        write.setting_put(ALIVE_AT, &now).await?;
        store_vigil(&mut write, &review.before, &review.after, None).await?;
        for name in &review.offline {
            self.announce(&mut write, name, |entry| entry.tell_presence(Presence::Offline)).await?;
        }
        for name in &review.silent {
            self.announce(&mut write, name, |entry| {
                entry.record.is_told_silent = true;
                entry.tell("silent", &format!("has had no run for {}", words(self.settings.silent_after)));
            })
            .await?;
        }
        for name in &review.expired {
            self.announce(&mut write, name, |entry| {
                entry.tell("expired", "has gone unheard for as long as its role allows")
            })
            .await?;
            self.decommission(&mut write, name, AUTOMATION, Some("It expired"), None).await?;
        }
        for name in &review.terminated {
            self.decommission(&mut write, name, AUTOMATION, Some("Its cloud terminated it"), None).await?;
        }
        write.commit().await?;
        self.review_agents(&review.terminated).await
    }

    async fn announce(&self, write: &mut Write, name: &str, change: impl FnOnce(&mut Entry<'_>)) -> Result<()> {
        let mut entry = Entry::open(self, write, name).await?;
        change(&mut entry);
        let events = entry.save().await?;
        Ok(write.events_append(None, events).await?)
    }

    async fn review(&self, db: &mut Db) -> Result<Review> {
        let before = db.setting::<AbsenceDetector>(VIGIL).await?.unwrap_or_default();
        let settings = &self.settings.automation;
        let alive_at = db.setting::<DateTime<Utc>>(ALIVE_AT).await?;
        let is_paused = crate::automation::pause(db).await?.is_some();
        let book = self.rulebook().await?;
        let fleet = self.fleet(&[]).await?;
        let now = thenward_store::now();

        let mut census = FleetPresence::default();
        let mut lives = HashMap::new();
        let mut after = before.clone();
        // What its cloud has stopped is no mystery.
        for row in
            fleet.active().filter(|row| row.record.machine_state.is_none_or(|state| state == MachineState::Launched))
        {
            if row.node.presence == Presence::Online {
                census.online += 1;
                continue;
            }
            let life = lives.entry(row.node.role.as_deref()).or_insert_with_key(|role| book.time_to_live(*role));
            let life = life.filter(|_| !is_paused && !self.is_server_name(&row.node.name));
            census.absent.push(absentee(row, life.and_then(|life| TimeDelta::from_std(life).ok())));
        }
        let away = alive_at
            .map(|at| now - at)
            .filter(|away| *away > settings.patience.grace + HEARTBEAT.min(settings.patience.grace));
        if let Some(away) = away.filter(|_| fleet.active().next().is_some()) {
            after.suspect(format!("Thenward was down for {}", words(away)), now);
        }
        let Findings { offline, mut silent, expired } =
            after.review(&census, &settings.patience, now, self.informed_until().min(now));

        // With its agent connected it is certainly there, and only Puppet has stopped.
        silent.extend(
            fleet
                .active()
                .filter(|row| row.node.presence == Presence::Online && fell_silent(row))
                .map(|row| row.node.id),
        );
        let named = |mut ids: Vec<NodeId>| {
            ids.truncate(AT_ONCE);
            let rows = fleet.active().take_while(|_| !ids.is_empty()).filter(|row| ids.contains(&row.node.id));
            rows.map(|row| row.node.name.clone()).collect()
        };
        let may_act = settings.decommissions_terminated && !is_paused && after.partition.is_none();
        let terminated =
            fleet.active().filter(|row| may_act && row.record.machine_state == Some(MachineState::Terminated));
        let terminated = terminated
            .map(|row| row.node.name.clone())
            .filter(|name| !self.is_server_name(name))
            .take(AT_ONCE)
            .collect();
        Ok(Review {
            offline: named(offline),
            silent: named(silent),
            expired: named(expired),
            terminated,
            before,
            after,
        })
    }
}

impl Review {
    fn is_idle(&self) -> bool {
        self.before == self.after
            && [&self.offline, &self.silent, &self.expired, &self.terminated].iter().all(|names| names.is_empty())
    }
}

pub async fn partition(db: &mut Db) -> Result<Option<Partition>> {
    Ok(db.setting(PARTITION).await?.flatten())
}

async fn store_vigil(
    write: &mut Write,
    before: &AbsenceDetector,
    after: &AbsenceDetector,
    who: Option<&str>,
) -> Result<()> {
    if before == after {
        return Ok(());
    }
    write.setting_put(VIGIL, after).await?;
    write.setting_put(PARTITION, &after.partition).await?;
    let (what, message) = match (&before.partition, &after.partition) {
        (None, Some(new)) => ("suspected", format!("A partition is suspected. {}", new.reason)),
        (Some(_), None) if who.is_some() => ("ended", "The missing nodes were confirmed to be gone".into()),
        (Some(_), None) => ("ended", "A partition is no longer suspected".into()),
        _ => return Ok(()),
    };
    Ok(write
        .events_append(
            who,
            [NewEvent::of(Subject::Partition, what, message).changing(
                "partition",
                &before.partition,
                &after.partition,
            )],
        )
        .await?)
}

fn absentee(row: &NodeRow, time_to_live: Option<TimeDelta>) -> AbsentNode {
    let NodeRow { node, record } = row;
    let left_at = (node.presence == Presence::Offline).then_some(node.presence_since);
    let contacts = record.stamps().map(|stamp| stamp.received_at).chain(node.last_run_at).chain(left_at);
    let fresh_starts = record.rebuilt_at.into_iter().chain(record.machine_state_at);
    AbsentNode {
        node: node.id,
        last_contact: contacts.chain(fresh_starts).max().unwrap_or(node.first_seen_at),
        left_at: left_at.filter(|_| record.is_told_online),
        fell_silent: fell_silent(row),
        time_to_live,
    }
}

fn fell_silent(row: &NodeRow) -> bool {
    row.node.state == NodeState::Silent && !row.record.is_told_silent
}

fn words(length: TimeDelta) -> String {
    duration(length.to_std().unwrap_or_default())
}
