//! Reading the event log, and following one event's causes and effects.

use std::collections::BTreeSet;
use std::time::Duration;

use thenward_model::core::event::{self, Chain, Event, EventFilter, Link};
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::ExecutionId;
use thenward_store::{Db, EventOrder};

use crate::{Actor, Error, Result, Services, numbered_page};

const MAX_LINKS: usize = 50;
const EVENTS_IN_A_LINK: u32 = 5;

impl Services {
    /// Oldest first.
    pub async fn events(
        &self,
        actor: &Actor,
        filter: &EventFilter,
        after: i64,
        paging: &Paging,
    ) -> Result<List<Event>> {
        let after = after.max(0);
        self.event_page(actor, filter, after, paging, |cursor| EventOrder::After(cursor.unwrap_or(after))).await
    }

    pub async fn newest_events(&self, actor: &Actor, filter: &EventFilter, paging: &Paging) -> Result<List<Event>> {
        self.event_page(actor, filter, 0, paging, EventOrder::Before).await
    }

    pub async fn last_event_id(&self, actor: &Actor) -> Result<i64> {
        actor.require(Permission::ReadOwn)?;
        Ok(self.store.read().event_last_id().await?)
    }

    /// Waits until there are such events after `after`.
    pub async fn next_events(&self, actor: &Actor, filter: &EventFilter, mut after: i64) -> Result<Vec<Event>> {
        loop {
            let events = self.take_events(actor, filter, &mut after).await?;
            if !events.is_empty() {
                return Ok(events);
            }
            self.await_event(after).await;
        }
    }

    /// The next such events, if any. Moves `after` past all that it has looked at.
    pub async fn take_events(&self, actor: &Actor, filter: &EventFilter, after: &mut i64) -> Result<Vec<Event>> {
        let last = self.last_event_id(actor).await?;
        if last <= *after {
            return Ok(Vec::new());
        }
        let visibility = self.visibility(actor).await?;
        let events =
            self.store.read().events(filter, visibility.as_ref(), EventOrder::After(*after), MAX_LIMIT).await?;
        *after = events.last().map_or(last, |event| event.id);
        Ok(events)
    }

    /// Until there may be an event after `after`, which another process can have written unannounced.
    pub async fn await_event(&self, after: i64) {
        let mut changes = self.store.watch_events();
        tokio::time::timeout(Duration::from_secs(2), changes.wait_for(|last| *last > after)).await.ok();
    }

    pub async fn event_chain(&self, actor: &Actor, id: i64) -> Result<Chain> {
        let visibility = self.visibility(actor).await?;
        let mut db = self.store.read();
        let event = db.event(id, visibility.as_ref()).await?.ok_or_else(|| Error::no_such("event", id))?;
        let mut effects = Vec::new();
        let mut seen = BTreeSet::new();
        let mut open: Vec<_> =
            db.effects_of_event(id).await?.into_iter().rev().map(|execution| (execution, 1)).collect();
        while let Some((execution, distance)) = open.pop().filter(|_| effects.len() < MAX_LINKS) {
            if seen.insert(execution) {
                effects.extend(link(&mut db, execution, distance).await?);
                open.extend(
                    db.effects_of_execution(execution).await?.into_iter().rev().map(|next| (next, distance + 1)),
                );
            }
        }
        let causes = self.links_seen(actor, causes(&mut db, event.what.execution).await?).await?;
        Ok(Chain { event, causes, effects: self.links_seen(actor, effects).await? })
    }

    async fn links_seen(&self, actor: &Actor, links: Vec<Link>) -> Result<Vec<Link>> {
        let mut seen = Vec::new();
        for link in links {
            seen.extend(self.sees_execution(actor, link.execution.id).await?.then_some(link));
        }
        Ok(seen)
    }

    pub async fn execution_causes(&self, actor: &Actor, id: ExecutionId) -> Result<List<Event>> {
        self.execution(actor, id).await?;
        Ok(self.store.read().causes_of(id, EVENTS_IN_A_LINK).await?)
    }

    async fn event_page(
        &self,
        actor: &Actor,
        filter: &EventFilter,
        after: i64,
        paging: &Paging,
        order: impl FnOnce(Option<i64>) -> EventOrder,
    ) -> Result<List<Event>> {
        let visibility = self.visibility(actor).await?;
        check_patterns(filter.patterns())?;
        let mut db = self.store.read();
        let (cursor, size) = numbered_page(paging)?;
        let items = db.events(filter, visibility.as_ref(), order(cursor), size + 1).await?;
        Ok(List::page(items, size, db.events_count(filter, visibility.as_ref(), after).await?, |event| {
            event.id.to_string()
        }))
    }
}

pub fn check_patterns<'a>(mut patterns: impl Iterator<Item = &'a str>) -> Result<()> {
    let known = event::patterns();
    match patterns.find(|pattern| *pattern != "*" && known.iter().all(|known| known != pattern)) {
        Some(unknown) => Err(Error::Invalid(format!(
            "“{}” is no type of event. Write one such as node.joined, or all of a subject’s as run.*",
            shorten(unknown, 60)
        ))),
        None => Ok(()),
    }
}

/// From an execution back to whatever began it all, by the shortest way.
pub async fn causes(db: &mut Db, mut next: Option<ExecutionId>) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    while let Some(execution) = next.filter(|_| links.len() < MAX_LINKS) {
        let Some(link) = link(db, execution, links.len() as u32 + 1).await? else { break };
        next = link.execution.parent.or_else(|| link.events.items.first()?.what.execution);
        links.push(link);
    }
    Ok(links)
}

/// None once retention has taken the execution.
async fn link(db: &mut Db, id: ExecutionId, distance: u32) -> Result<Option<Link>> {
    let Some(execution) = db.execution(id).await? else { return Ok(None) };
    Ok(Some(Link { distance, execution, events: db.causes_of(id, EVENTS_IN_A_LINK).await? }))
}
