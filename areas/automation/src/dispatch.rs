//! Gives new events to the triggers, subscriptions and destinations that want them.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_core::{Core, Result};
use thenward_fleet::NodeIndex;
use thenward_model::core::event::Event;
use thenward_model::core::list::MAX_LIMIT;
use thenward_store::{TriggerRow, Write};

use crate::destinations::{Outbox, Route, queue_webhooks};
use crate::listeners::{Listener, ListenerCache};
use crate::triggers::{EventsByRole, Subscriptions, subscription_row};

/// The setting that holds the id of the last event that has been dispatched.
const CURSOR: &str = "automation_cursor";
/// How far the stored cursor may lag behind events that nobody wants. A restart reads that many again for nothing.
const MAX_CURSOR_LAG: i64 = 20_000;

/// Follows the event log, and stores each event with whatever listens for it.
pub(crate) struct Dispatcher {
    core: Arc<Core>,
    listeners: Arc<ListenerCache>,
    index: Arc<NodeIndex>,
    subscriptions: Arc<Subscriptions>,
    outbox: Arc<Outbox>,
}

/// How far one call to [`Dispatcher::dispatch_after`] has read.
pub(crate) struct Progress {
    pub last_event: i64,
    /// Whether the batch was full, so that more events are likely to be waiting.
    pub has_more: bool,
}

/// The events of one batch that a listener wants.
struct Matches<'a> {
    listener: &'a str,
    events: Vec<&'a Event>,
}

/// Who wants which events of one batch.
struct Recipients<'a> {
    triggers: Vec<Matches<'a>>,
    destinations: Vec<Matches<'a>>,
    roles: EventsByRole<'a>,
}

impl Dispatcher {
    pub fn new(
        core: Arc<Core>,
        listeners: Arc<ListenerCache>,
        index: Arc<NodeIndex>,
        subscriptions: Arc<Subscriptions>,
        outbox: Arc<Outbox>,
    ) -> Arc<Self> {
        Arc::new(Self { core, listeners, index, subscriptions, outbox })
    }

    /// Dispatches one batch of the events that are after both `last_read` and the stored cursor.
    ///
    /// A batch that nobody wants leaves the stored cursor as it is, which spares a write.
    pub async fn dispatch_after(&self, last_read: i64) -> Result<Progress> {
        let mut db = self.core.read();
        let cursor = db.setting(CURSOR).await?.unwrap_or(0);
        let events = db.events_after(cursor.max(last_read), MAX_LIMIT).await?;
        let Some(last_event) = events.last().map(|event| event.id) else {
            return Ok(Progress { last_event: last_read, has_more: false });
        };

        // The listeners are read after the events, so that any that began to listen before an event is known.
        let revision = db.definitions_revision().await?;
        let listeners = self.listeners.at_revision(&mut db, revision).await?;
        let recipients = Recipients {
            triggers: self.find_matches(&listeners.triggers, &events).await?,
            destinations: self.find_routes(&listeners.destinations, &events).await?,
            roles: self.subscriptions.events_by_role(&events).await?,
        };
        // An event that only a selector rejected moves the cursor too. Read again after a restart, it might match.
        if listeners.may_want_any(&events) || !recipients.roles.is_empty() || last_event - cursor > MAX_CURSOR_LAG {
            let write = self.core.write().await?;
            // A trigger's name holds its position, so after an edit the name may be another trigger's.
            if write.definitions_revision_at_start() != revision {
                return Ok(Progress { last_event: last_read, has_more: true });
            }
            self.store(write, recipients, last_event).await?;
            self.outbox.notify();
        }
        Ok(Progress { last_event, has_more: events.len() == MAX_LIMIT as usize })
    }

    async fn find_matches<'a>(&self, listeners: &'a [Listener], events: &'a [Event]) -> Result<Vec<Matches<'a>>> {
        let mut found = Vec::new();
        for listener in listeners {
            let events = listener.matcher.matching(&self.index, events).await?;
            if !events.is_empty() {
                found.push(Matches { listener: &listener.name, events });
            }
        }
        Ok(found)
    }

    async fn find_routes<'a>(&self, routes: &'a [Route], events: &'a [Event]) -> Result<Vec<Matches<'a>>> {
        let mut found = Vec::new();
        for route in routes {
            let events = route.matching(&mut self.core.read(), &self.index, events).await?;
            if !events.is_empty() {
                found.push(Matches { listener: &route.destination.name, events });
            }
        }
        Ok(found)
    }

    /// Stores the events with their recipients, and moves the cursor, in one transaction.
    async fn store(&self, mut write: Write, recipients: Recipients<'_>, last_event: i64) -> Result<()> {
        // Another server may have dispatched some of the batch since it was read.
        let cursor: i64 = write.setting(CURSOR).await?.unwrap_or(0);
        for Matches { listener, events } in recipients.triggers {
            if let Some(row) = write.trigger_if_readable(listener).await? {
                add_causes(&mut write, row, &events, cursor).await?;
            }
        }
        for (role, events) in recipients.roles {
            let row = subscription_row(&mut write, role).await?;
            add_causes(&mut write, row, &events, cursor).await?;
        }
        for Matches { listener, events } in recipients.destinations {
            queue_webhooks(&mut write, listener, &events, cursor, &self.outbox.site).await?;
        }
        write.setting_put(CURSOR, &last_event.max(cursor)).await?;
        Ok(write.commit().await?)
    }
}

/// Adds the events that are after `cursor` to those that a trigger has yet to act on.
async fn add_causes(write: &mut Write, mut row: TriggerRow, events: &[&Event], cursor: i64) -> Result<()> {
    let after = cursor.max(row.since);
    let mut depths = HashMap::new();
    let mut ids = Vec::new();
    for event in events.iter().filter(|event| event.id > after) {
        let mut depth = 0;
        if let Some(execution) = event.what.execution {
            depth = match depths.get(&execution) {
                Some(known) => *known,
                None => write.execution_origin(execution).await?.depth,
            };
            depths.insert(execution, depth);
        }
        row.pace.note(event.at.min(write.now()), depth);
        ids.push(event.id);
    }
    write.causes_add(&row.name, ids).await?;
    Ok(write.trigger_put(&row).await?)
}
