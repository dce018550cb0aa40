//! What starts by itself: workflows' triggers, and roles' subscriptions.
//!
//! One cursor follows the event log. [`gathering`] gives each event to the [`listeners`] that want it, and moves the
//! cursor in the same transaction, so that no event is lost or counted twice. [`firing`] starts what is then due.

mod firing;
mod gathering;
mod graph;
mod listeners;
mod subscriptions;
mod triggers;

use std::time::Duration;

use thenward_engine::absence::AbsenceSettings;
use thenward_model::automation::trigger::{Automation, Pause};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::Trigger;
use thenward_store::{Db, Write};

pub use self::listeners::{Cache, Listeners};
pub use self::triggers::{heard_within, replace_triggers};
use crate::{Actor, Error, Result, Services};

const PAUSE: &str = "automation_paused";
/// Schedules, and what other processes write, are noticed this often.
const GLANCE: Duration = Duration::from_secs(1);
/// Lets a flood of events be read in batches.
const BREATH: Duration = Duration::from_millis(25);

pub struct AutomationSettings {
    /// The pace of every subscription.
    pub subscriptions: Trigger,
    pub patience: AbsenceSettings,
    /// Those whose changes are events, beside the ones that triggers name.
    pub watched_facts: Vec<String>,
    pub watched_resources: Vec<String>,
    pub decommissions_terminated: bool,
    /// Whether compiles are known to ask another PuppetDB for exports.
    pub is_beside_puppetdb: bool,
}

impl Default for AutomationSettings {
    fn default() -> Self {
        Self {
            subscriptions: Trigger { debounce: Duration::from_secs(3), ..Trigger::default() },
            patience: AbsenceSettings::default(),
            watched_facts: Vec::new(),
            watched_resources: Vec::new(),
            decommissions_terminated: true,
            is_beside_puppetdb: false,
        }
    }
}

impl Services {
    pub async fn automation(&self, actor: &Actor) -> Result<Automation> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        let paused = pause(&mut db).await?;
        let partition = crate::departures::partition(&mut db).await?;
        Ok(Automation { paused, partition, stopped: db.triggers_stopped().await? })
    }

    /// Events go on gathering. What is under way goes on too.
    pub async fn pause_automation(&self, actor: &Actor) -> Result<Automation> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.write_for(actor).await?;
        begin_pause(&mut write, who).await?;
        write.commit().await?;
        self.automation(actor).await
    }

    /// With `discard`, the events that have gathered start nothing.
    pub async fn resume_automation(&self, actor: &Actor, discard: bool) -> Result<Automation> {
        let who = actor.require(Permission::Operate)?;
        let mut write = self.write_for(actor).await?;
        if let Some(before) = pause(&mut write).await? {
            if discard {
                discard_gathered(&mut write).await?;
            }
            write.setting_put(PAUSE, &None::<Pause>).await?;
            let message = format!("Automation was resumed{}", if discard { ", without what had gathered" } else { "" });
            write
                .events_append(
                    Some(who),
                    [NewEvent::new(EventKind::AutomationResumed, message).changing("automation", before, ())],
                )
                .await?;
        }
        write.commit().await?;
        self.automation(actor).await
    }

    pub async fn keep_reacting(&self) -> ! {
        let mut changes = self.store.watch_events();
        let mut skipped_to = 0;
        loop {
            let round = async { Ok((self.gather(&mut skipped_to).await?, self.fire_due().await?)) };
            let rest = match round.await.inspect_err(Error::log) {
                Ok((true, _)) => Duration::ZERO,
                Ok((_, Some(due))) => (due - thenward_store::now()).to_std().unwrap_or_default().min(GLANCE),
                Ok((_, None)) => GLANCE,
                Err(_) => {
                    tokio::time::sleep(GLANCE).await;
                    continue;
                }
            };
            if tokio::time::timeout(rest, changes.changed()).await.is_ok() {
                tokio::time::sleep(BREATH.min(rest)).await;
            }
        }
    }
}

pub async fn begin_pause(write: &mut Write, who: &str) -> Result<()> {
    if pause(write).await?.is_none() {
        let pause = Pause { by: who.to_owned(), at: write.now() };
        write.setting_put(PAUSE, &pause).await?;
        let event = NewEvent::new(EventKind::AutomationPaused, "All automation was paused");
        write.events_append(Some(who), [event.changing("automation", (), pause)]).await?;
    }
    Ok(())
}

pub async fn discard_gathered(write: &mut Write) -> Result<()> {
    for mut row in write.triggers().await? {
        triggers::discard(write, &mut row).await?;
    }
    Ok(())
}

/// Why nothing destructive is done by itself just now.
pub async fn restraint(db: &mut Db) -> Result<Option<&'static str>> {
    let partition = crate::departures::partition(db).await?.map(|_| "Held while a partition is suspected");
    Ok(partition.or(pause(db).await?.map(|_| "Held while automation is paused")))
}

pub async fn pause(db: &mut Db) -> Result<Option<Pause>> {
    Ok(db.setting(PAUSE).await?.flatten())
}
