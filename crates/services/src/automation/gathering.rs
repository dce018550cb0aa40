//! Gives new events to the triggers, subscriptions and destinations that want them.

use std::collections::HashMap;

use thenward_model::core::event::Event;
use thenward_model::core::list::MAX_LIMIT;
use thenward_model::executions::execution::ExecutionId;
use thenward_store::{Reaction, TriggerRow, Write};

use super::listeners::Listener;
use super::subscriptions;
use crate::{Result, Services};

const CURSOR: &str = "automation_cursor";
/// The most events that a restart reads again for nothing.
const MAX_SKIPPED: i64 = 20_000;

impl Services {
    /// Events that nobody wants only move `skipped_to`, which spares a write. Answers whether more are waiting.
    pub(super) async fn gather(&self, skipped_to: &mut i64) -> Result<bool> {
        let mut db = self.store.read();
        let stored = db.setting(CURSOR).await?.unwrap_or(0);
        let events = db.events_after(stored.max(*skipped_to), MAX_LIMIT).await?;
        let Some(last) = events.last().map(|event| event.id) else { return Ok(false) };

        // After the events, so that whoever began to listen before one of them is known.
        let listeners = self.listeners().await?;
        let triggers = self.audiences(&listeners.triggers, &events).await?;
        let webhooks = self.audiences(&listeners.destinations, &events).await?;
        let roles = self.subscribers_to(&events).await?;
        // Even one that a selector turned down: read again after a restart, it might match.
        let mut everyone = listeners.triggers.iter().chain(&listeners.destinations);
        let is_any_wanted = everyone.any(|listener| events.iter().any(|event| listener.wish.fits(&event.what)));
        if is_any_wanted || !roles.is_empty() || last - stored > MAX_SKIPPED {
            let mut write = self.store.write().await?;
            let done: i64 = write.setting(CURSOR).await?.unwrap_or(0);
            for (name, events) in triggers {
                let Some(row) = write.trigger(name).await? else { continue };
                note(&mut write, row, &events, done).await?;
            }
            for (role, events) in roles {
                let name = subscriptions::name(role.as_deref());
                let row = write
                    .trigger(&name)
                    .await?
                    .unwrap_or_else(|| TriggerRow::new(name, Reaction::Subscription { role }, 0));
                note(&mut write, row, &events, done).await?;
            }
            for (name, events) in webhooks {
                crate::destinations::announce(&mut write, name, &events, done).await?;
            }
            write.setting_put(CURSOR, &last.max(done)).await?;
            write.commit().await?;
            self.outbox.notify_one();
        }
        *skipped_to = last;
        Ok(events.len() == MAX_LIMIT as usize)
    }

    async fn audiences<'a>(
        &self,
        listeners: &'a [Listener],
        events: &'a [Event],
    ) -> Result<Vec<(&'a str, Vec<&'a Event>)>> {
        let mut audiences = Vec::new();
        for listener in listeners {
            audiences.push((listener.name.as_str(), self.heard_by(listener, events).await?));
        }
        audiences.retain(|(_, heard)| !heard.is_empty());
        Ok(audiences)
    }
}

/// Those up to `done` have been given out by another server.
async fn note(write: &mut Write, mut row: TriggerRow, events: &[&Event], done: i64) -> Result<()> {
    let new: Vec<_> = events.iter().filter(|event| event.id > done.max(row.since)).collect();
    let mut depths = HashMap::<Option<ExecutionId>, u32>::from([(None, 0)]);
    for event in &new {
        if let Some(execution) = event.what.execution.filter(|id| !depths.contains_key(&Some(*id))) {
            depths.insert(Some(execution), write.execution_origin(execution).await?.depth);
        }
        row.pace.note(event.at, depths[&event.what.execution]);
    }
    let ids: Vec<_> = new.iter().map(|event| event.id).collect();
    write.causes_add(&row.name, ids).await?;
    Ok(write.trigger_put(&row).await?)
}
