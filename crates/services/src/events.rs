//! Reading the event log, and following one event's causes and effects.

mod consequences;
mod feed;
mod follower;
mod shared_event;

use std::collections::BTreeSet;
use std::sync::Arc;

use thenward_core::events::check_patterns;
use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Result};
use thenward_executions::{CAUSES_SHOWN, causes, chain_link, sees_execution};
use thenward_fleet::NodeIndex;
use thenward_model::core::event::{Chain, Event, EventFilter, Link};
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_store::{Db, EventOrder, Visibility};

use self::consequences::started_by;
use self::feed::Feeds;
pub use self::follower::Follower;
pub use self::shared_event::SharedEvent;
use crate::areas::Areas;

/// An event's chain shows at most this many of the executions that it led to.
const MAX_EFFECTS: usize = 50;

/// The use cases for the event log. A limited actor sees only the events of their own nodes and workflows.
pub struct EventLog {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    feeds: Arc<Feeds>,
}

impl EventLog {
    pub(crate) fn new(areas: &Areas) -> Self {
        let feeds = Feeds::new(areas.core.clone(), areas.fleet.index.clone());
        Self { core: areas.core.clone(), index: areas.fleet.index.clone(), feeds }
    }

    /// Lists the matching events whose ids are above `after`, oldest first.
    pub async fn events(
        &self,
        actor: &Actor,
        filter: &EventFilter,
        after: i64,
        paging: &Paging,
    ) -> Result<List<Event>> {
        let after = after.max(0);
        self.page(actor, filter, after, paging, |cursor| EventOrder::After(cursor.unwrap_or(after))).await
    }

    /// Lists the matching events, newest first.
    pub async fn newest_events(&self, actor: &Actor, filter: &EventFilter, paging: &Paging) -> Result<List<Event>> {
        self.page(actor, filter, 0, paging, EventOrder::Before).await
    }

    pub async fn last_event_id(&self, actor: &Actor) -> Result<i64> {
        actor.require(Permission::ReadWithinLimit)?;
        Ok(self.core.read().event_last_id().await?)
    }

    /// Begins to follow the matching events whose ids are above `after`.
    pub async fn follow(&self, actor: &Actor, filter: EventFilter, after: i64) -> Result<Follower> {
        Follower::open(self.feeds.clone(), actor, filter, after).await
    }

    /// Waits until there is a matching event after `after`.
    pub async fn await_event(&self, actor: &Actor, filter: &EventFilter, after: i64) -> Result<()> {
        let mut follower = self.follow(actor, filter.clone(), after).await?;
        while follower.take(|| std::future::ready(actor.clone())).await?.is_empty() {
            follower.wait().await;
        }
        Ok(())
    }

    /// Gives the next matching events without waiting, and moves `after` past all the events that were examined.
    pub async fn take_events(&self, actor: &Actor, filter: &EventFilter, after: &mut i64) -> Result<Vec<Event>> {
        let last = self.last_event_id(actor).await?;
        if last <= *after {
            return Ok(Vec::new());
        }
        let visibility = self.index.visibility(actor).await?;
        let events = self.core.read().events(filter, visibility.as_ref(), EventOrder::After(*after), MAX_LIMIT).await?;
        *after = events.last().map_or(last, |event| event.id);
        Ok(events)
    }

    /// Gives one event, with the executions that led to it and those that it led to.
    pub async fn event_chain(&self, actor: &Actor, id: i64) -> Result<Chain> {
        let visibility = self.index.visibility(actor).await?;
        let mut db = self.core.read();
        let event = db.event(id, visibility.as_ref()).await?.ok_or_else(|| Error::no_such("event", id))?;
        let effects = effects(&mut db, &event).await?;
        let causes = causes(&mut db, event.what.execution).await?;
        let mut causes = visible_links(&mut db, actor, visibility.as_ref(), causes).await?;
        let mut effects = visible_links(&mut db, actor, visibility.as_ref(), effects).await?;
        for link in causes.iter_mut().chain(&mut effects) {
            self.core.hide_in_execution(actor, &mut link.execution);
        }
        Ok(Chain { event, causes, effects })
    }

    /// Reads one page. The total counts the events after `after`, and `order` says where the page's cursor leads.
    async fn page(
        &self,
        actor: &Actor,
        filter: &EventFilter,
        after: i64,
        paging: &Paging,
        order: impl FnOnce(Option<i64>) -> EventOrder,
    ) -> Result<List<Event>> {
        let visibility = self.index.visibility(actor).await?;
        check_patterns(filter.patterns())?;
        let (cursor, size) = numbered_page(paging)?;
        let mut db = self.core.read();
        let items = db.events(filter, visibility.as_ref(), order(cursor), size + 1).await?;
        let total = db.events_count(filter, visibility.as_ref(), after).await?;
        Ok(List::page(items, size, total, |event| event.id.to_string()))
    }
}

/// Lists the executions that an event started, each followed by those that it started in turn.
async fn effects(db: &mut Db, event: &Event) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    let mut visited = BTreeSet::new();
    let direct = started_by(db, event).await?;
    // Executions are pushed in reverse, so that they are popped in order.
    let mut stack: Vec<_> = direct.into_iter().rev().map(|execution| (execution, 1)).collect();
    while links.len() < MAX_EFFECTS
        && let Some((execution, distance)) = stack.pop()
    {
        if visited.insert(execution) {
            links.extend(chain_link(db, execution, distance).await?);
            let further = db.executions_caused_by_execution(execution).await?;
            stack.extend(further.into_iter().rev().map(|next| (next, distance + 1)));
        }
    }
    Ok(links)
}

/// Leaves out the links whose executions the actor may not see, and the causes that are outside their limit.
async fn visible_links(
    db: &mut Db,
    actor: &Actor,
    visibility: Option<&Visibility>,
    links: Vec<Link>,
) -> Result<Vec<Link>> {
    let mut visible = Vec::new();
    for mut link in links {
        if sees_execution(db, actor, link.execution.id).await? {
            if visibility.is_some() {
                link.events = db.causes_as_seen(link.execution.id, visibility, CAUSES_SHOWN).await?;
            }
            visible.push(link);
        }
    }
    Ok(visible)
}
