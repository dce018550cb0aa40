//! Which triggers and destinations listen for which events, parsed and ready for matching.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use thenward_core::{Result, lock};
use thenward_fleet::{NodeIndex, WatchList, Watchers};
use thenward_model::core::event::{Event, EventKind};
use thenward_model::executions::workflow::Trigger;
use thenward_model::fleet::selector::{FactPath, Selector};
use thenward_store::{Db, Reaction};

use crate::destinations::Route;

/// Keeps the listeners in memory until a trigger or a destination changes. It may be used under the writer lock.
pub struct ListenerCache {
    watched_facts: Vec<String>,
    watched_resources: Vec<String>,
    cached: Mutex<Option<Arc<Listeners>>>,
}

/// Everything that listens for events, as of one revision of the definitions.
pub(crate) struct Listeners {
    revision: i64,
    pub triggers: Vec<Listener>,
    pub destinations: Vec<Route>,
    watch_list: Arc<WatchList>,
}

/// A workflow's trigger, with the events that it wants.
pub(crate) struct Listener {
    pub name: String,
    pub matcher: EventMatcher,
}

/// A trigger's conditions on events, with its selector parsed.
pub(crate) struct EventMatcher {
    trigger: Trigger,
    selector: Option<Selector>,
}

impl ListenerCache {
    /// Changes to these facts and resources are recorded as events even if no trigger names them.
    pub fn new(watched_facts: Vec<String>, watched_resources: Vec<String>) -> Arc<Self> {
        Arc::new(Self { watched_facts, watched_resources, cached: Mutex::default() })
    }

    /// The listeners at a revision of the definitions. They are read from `db` unless that revision is cached.
    ///
    /// Ingest depends on the listeners, so a damaged trigger or destination is left out instead of failing the call.
    pub(crate) async fn at_revision(&self, db: &mut Db, revision: i64) -> Result<Arc<Listeners>> {
        if let Some(cached) = lock(&self.cached).as_ref().filter(|cached| cached.revision == revision) {
            return Ok(cached.clone());
        }
        for damaged in db.triggers_damaged().await?.into_iter().chain(db.destinations_damaged().await?) {
            tracing::error!(
                "{} receives no events, because its database row is damaged. {}",
                damaged.name,
                damaged.cause
            );
        }
        let mut triggers = Vec::new();
        for row in db.triggers_readable().await? {
            if let Reaction::Start { trigger, .. } = row.reaction {
                triggers.extend(Listener::if_valid(row.name, *trigger));
            }
        }
        let mut destinations = Vec::new();
        for row in db.destinations_readable().await? {
            let name = row.destination.name.clone();
            match Route::new(row.destination) {
                Ok(route) => destinations.push(route),
                Err(error) => tracing::error!("{name} receives no events, because its selector is damaged: {error}"),
            }
        }
        let watch_list = Arc::new(self.build_watch_list(&triggers, &destinations));
        let listeners = Arc::new(Listeners { revision, triggers, destinations, watch_list });
        *lock(&self.cached) = Some(listeners.clone());
        Ok(listeners)
    }

    /// Finds the events that are recorded only on request, because they are too many to record for nobody.
    fn build_watch_list(&self, triggers: &[Listener], destinations: &[Route]) -> WatchList {
        let watched = |detail: &str, configured: &[String]| {
            let named = triggers.iter().filter_map(|listener| listener.matcher.trigger.conditions.get(detail));
            named.chain(configured).cloned().collect::<BTreeSet<_>>()
        };
        let facts = watched("fact", &self.watched_facts);
        let resources = watched("resource", &self.watched_resources);
        let of_triggers = triggers.iter().flat_map(|listener| &listener.matcher.trigger.events);
        let mut patterns = of_triggers.chain(destinations.iter().flat_map(|route| &route.destination.events));
        WatchList {
            facts: facts.iter().filter_map(|path| FactPath::parse(&format!("facts.{path}"))).collect(),
            resources: resources.into_iter().collect(),
            // Listening for every event is not a request for one more event per run.
            wants_good_runs: patterns.any(|pattern| pattern != "*" && EventKind::RunSucceeded.matches(pattern)),
        }
    }
}

#[async_trait::async_trait]
impl Watchers for ListenerCache {
    async fn watch_list(&self, db: &mut Db, revision: i64) -> Result<Arc<WatchList>> {
        Ok(self.at_revision(db, revision).await?.watch_list.clone())
    }
}

impl Listeners {
    /// Whether any listener wants one of the events, leaving selectors aside.
    pub fn may_want_any(&self, events: &[Event]) -> bool {
        events.iter().any(|Event { what, .. }| {
            self.triggers.iter().any(|listener| listener.matcher.trigger.fits(what))
                || self.destinations.iter().any(|route| route.has_type_of(what))
        })
    }
}

impl Listener {
    /// Gives a listener for the trigger, or logs that its stored selector does not parse.
    fn if_valid(name: String, trigger: Trigger) -> Option<Self> {
        match EventMatcher::new(trigger) {
            Ok(matcher) => Some(Self { name, matcher }),
            Err(error) => {
                tracing::error!("{name} receives no events, because its selector is damaged: {error}");
                None
            }
        }
    }
}

impl EventMatcher {
    pub fn new(trigger: Trigger) -> Result<Self> {
        let selector = trigger.nodes.as_deref().map(Selector::parse).transpose()?;
        Ok(Self { trigger, selector })
    }

    /// The events that match. The selector is tried on each node as it is now, even if it has been decommissioned.
    pub async fn matching<'a>(&self, index: &NodeIndex, events: &'a [Event]) -> Result<Vec<&'a Event>> {
        let mut matching: Vec<_> = events.iter().filter(|event| self.trigger.fits(&event.what)).collect();
        if let Some(selector) = &self.selector
            && !matching.is_empty()
        {
            let snapshot = index.snapshot_with(&selector.needs()).await?;
            let is_selected = |name: &String| snapshot.matches_named(selector, name);
            matching.retain(|event| event.what.node.as_ref().is_some_and(is_selected));
        }
        Ok(matching)
    }
}
