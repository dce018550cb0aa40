//! Follows `notify` and `subscribe` from the resources that change, as Puppet passes events on during a run.

use std::collections::{BTreeSet, HashMap, HashSet};

use thenward_model::changes::difference::{ChangeKind, ResourceChange};
use thenward_model::fleet::catalog::Resource;

use crate::catalog::{Catalog, parameters, strings};

/// The types that do something when they are refreshed, and then send an event of their own.
const REFRESHABLE: [&str; 3] = ["Service", "Exec", "Mount"];
/// A change to only these parameters changes nothing on the node.
const METAPARAMETERS: [&str; 8] = ["alias", "before", "loglevel", "notify", "require", "schedule", "subscribe", "tag"];

/// The edges that events travel along. Each resource is given by its name in the catalog.
#[derive(Default)]
struct Graph<'a> {
    /// The resources by each reference that can name them, such as `File[/etc/motd]` for one with that `path`.
    by_reference: HashMap<String, &'a str>,
    containers: HashMap<&'a str, Vec<&'a str>>,
    contents: HashMap<&'a str, Vec<&'a str>>,
    subscribers: HashMap<&'a str, Vec<&'a str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Signal {
    /// The resource has changed, or contains one that has.
    Event,
    Refresh,
}

/// Names the services, execs and mounts that a run of `catalog` would refresh because of `changes`.
pub(crate) fn restarts(catalog: &Catalog, earlier: &Catalog, changes: &[ResourceChange]) -> Vec<String> {
    let graph = Graph::of(catalog);
    let real = changes.iter().filter(|change| change.noise.is_none());
    let mut to_visit: Vec<_> =
        real.filter_map(|change| graph.sender_of(change, catalog, earlier)).map(|name| (name, Signal::Event)).collect();
    let mut visited = HashSet::new();
    let mut restarted = BTreeSet::new();
    while let Some((name, signal)) = to_visit.pop() {
        if !visited.insert((name, signal)) {
            continue;
        }
        let mut pass_on = |edges: &HashMap<&str, Vec<_>>, signal| {
            to_visit.extend(edges.get(name).into_iter().flatten().map(|next| (*next, signal)));
        };
        if signal == Signal::Event {
            pass_on(&graph.containers, Signal::Event);
            pass_on(&graph.subscribers, Signal::Refresh);
            continue;
        }
        pass_on(&graph.contents, Signal::Refresh);
        if catalog.resources.get(name).is_some_and(restarts_on_refresh) {
            restarted.insert(name.to_owned());
            to_visit.push((name, Signal::Event));
        }
    }
    restarted.into_iter().collect()
}

impl<'a> Graph<'a> {
    fn of(catalog: &'a Catalog) -> Self {
        let mut graph = Self::default();
        let applied = || catalog.resources.iter().filter(|(_, resource)| !resource.exported);
        for (name, resource) in applied() {
            for alias in ["name", "path", "alias"].into_iter().flat_map(|parameter| strings(resource, parameter)) {
                graph.by_reference.insert(format!("{}[{alias}]", resource.kind), name);
            }
        }
        graph.by_reference.extend(applied().map(|(name, _)| (name.clone(), name.as_str())));
        for edge in &catalog.containment {
            graph.containers.entry(&edge.target).or_default().push(&edge.source);
            graph.contents.entry(&edge.source).or_default().push(&edge.target);
        }
        for (name, resource) in applied() {
            let named = |parameter| {
                let references = strings(resource, parameter).into_iter();
                Vec::from_iter(references.filter_map(|reference| graph.by_reference.get(reference).copied()))
            };
            let (notified, sources) = (named("notify"), named("subscribe"));
            graph.subscribers.entry(name).or_default().extend(notified);
            for source in sources {
                graph.subscribers.entry(source).or_default().push(name);
            }
        }
        graph
    }

    /// The resource that sends an event because of a change, if one does.
    fn sender_of(&self, change: &ResourceChange, catalog: &Catalog, earlier: &Catalog) -> Option<&'a str> {
        let resource = catalog.resources.get(&change.resource).or(earlier.resources.get(&change.resource))?;
        let only_reorders = change.parameters.iter().all(|it| METAPARAMETERS.contains(&it.name.as_str()));
        if resource.exported || (change.change == ChangeKind::Changed && only_reorders) {
            return None;
        }
        // The concat module builds one file of its fragments on the node, so a fragment that is gone changes that too.
        if resource.kind == "Concat_fragment" {
            return self.by_reference.get(&format!("Concat_file[{}]", strings(resource, "target").first()?)).copied();
        }
        // A class or a defined type does nothing by itself, and what it contains is compared anyway.
        let is_container = resource.kind == "Class" || resource.kind.contains("::");
        let name = self.by_reference.get(&change.resource).copied();
        name.filter(|name| change.change != ChangeKind::Removed && !is_container && !self.contents.contains_key(name))
    }
}

fn restarts_on_refresh(resource: &Resource) -> bool {
    let is_stopped = parameters(resource).get("ensure").is_some_and(|ensure| ensure == "stopped" || ensure == false);
    REFRESHABLE.contains(&resource.kind.as_str()) && !is_stopped
}
