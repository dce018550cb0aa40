//! Who listens for which events, ready for matching.

use std::sync::{Arc, Mutex};

use thenward_model::core::event::{Event, EventKind};
use thenward_model::executions::workflow::Trigger;
use thenward_model::fleet::selector::{FactPath, Selector};
use thenward_store::{Db, Reaction};

use crate::{Result, Services, lock};

/// Those of one revision.
#[derive(Default)]
pub struct Cache(Mutex<Option<(i64, Arc<Listeners>)>>);

#[derive(Default)]
pub struct Listeners {
    pub triggers: Vec<Listener>,
    pub destinations: Vec<Listener>,
    /// These would be too many to record for nobody.
    pub facts: Vec<FactPath>,
    pub resources: Vec<String>,
    pub wants_good_runs: bool,
}

pub struct Listener {
    pub name: String,
    pub wish: Trigger,
    pub selector: Option<Selector>,
}

impl Listener {
    pub fn new(name: String, wish: Trigger) -> Result<Self> {
        Ok(Self { name, selector: wish.nodes.as_deref().map(Selector::parse).transpose()?, wish })
    }
}

impl Services {
    pub(crate) async fn listeners(&self) -> Result<Arc<Listeners>> {
        let mut db = self.store.read();
        let revision = db.definitions_revision().await?;
        self.listeners_at(&mut db, revision).await
    }

    pub(crate) async fn listeners_at(&self, db: &mut Db, revision: i64) -> Result<Arc<Listeners>> {
        if let Some((_, known)) = lock(&self.listeners.0).as_ref().filter(|(cached, _)| *cached == revision) {
            return Ok(known.clone());
        }
        let mut all = Listeners::default();
        for row in db.triggers().await? {
            if let Reaction::Start { trigger, .. } = row.reaction {
                all.triggers.push(Listener::new(row.name, *trigger)?);
            }
        }
        for destination in db.destinations().await?.into_iter().map(|row| row.destination) {
            let wish = Trigger { events: destination.events, nodes: destination.nodes, ..Trigger::default() };
            all.destinations.push(Listener::new(destination.name, wish)?);
        }
        let watched = |detail: &str, always: &[String]| {
            let named = all.triggers.iter().filter_map(|listener| listener.wish.conditions.get(detail));
            named.chain(always).cloned().collect::<std::collections::BTreeSet<_>>()
        };
        let settings = &self.settings.automation;
        let facts = watched("fact", &settings.watched_facts);
        let resources = watched("resource", &settings.watched_resources);
        all.facts = facts.iter().filter_map(|path| FactPath::parse(&format!("facts.{path}"))).collect();
        all.resources = resources.into_iter().collect();
        // A destination of every event has not asked for one more for each run.
        let mut patterns = all.triggers.iter().chain(&all.destinations).flat_map(|listener| &listener.wish.events);
        all.wants_good_runs = patterns.any(|pattern| pattern != "*" && EventKind::RunSucceeded.matches(pattern));

        let all = Arc::new(all);
        *lock(&self.listeners.0) = Some((revision, all.clone()));
        Ok(all)
    }

    /// A selector is tried on the node as it is now, decommissioned or not.
    pub(super) async fn heard_by<'a>(&self, listener: &Listener, events: &'a [Event]) -> Result<Vec<&'a Event>> {
        let mut heard: Vec<_> = events.iter().filter(|event| listener.wish.fits(&event.what)).collect();
        if let Some(selector) = listener.selector.as_ref().filter(|_| !heard.is_empty()) {
            let fleet = self.fleet(selector.fact_paths()).await?;
            heard.retain(|event| event.what.node.as_ref().is_some_and(|name| fleet.matches_named(selector, name)));
        }
        Ok(heard)
    }
}
