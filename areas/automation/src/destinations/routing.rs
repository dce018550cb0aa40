//! Decides which events a destination gets. A condition does not apply to an event that lacks what it asks about.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use thenward_core::Result;
use thenward_fleet::NodeIndex;
use thenward_model::automation::destination::Destination;
use thenward_model::core::event::{Event, NewEvent};
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::selector::Selector;
use thenward_model::fleet::selector_text::SelectorText;
use thenward_store::Db;

/// A destination's conditions on events, with its selector parsed.
pub(crate) struct Route {
    pub destination: Destination,
    /// The destination's `nodes` and `roles` together, if it has either.
    selector: Option<Selector>,
}

impl Route {
    pub fn new(destination: Destination) -> Result<Self> {
        let roles = (!destination.roles.is_empty()).then(|| SelectorText::one_of("role", &destination.roles));
        let both = destination.nodes.as_deref().map(SelectorText::written).into_iter().chain(roles);
        let selector = both.reduce(SelectorText::and).map(|text| Selector::parse(&text.to_string())).transpose()?;
        Ok(Self { destination, selector })
    }

    pub fn has_type_of(&self, event: &NewEvent) -> bool {
        self.destination.events.iter().any(|pattern| event.kind.matches(pattern))
    }

    /// The events that the destination gets. The selector is tried on each node as it is now.
    pub async fn matching<'a>(&self, db: &mut Db, index: &NodeIndex, events: &'a [Event]) -> Result<Vec<&'a Event>> {
        let mut matching = Vec::new();
        for event in events.iter().filter(|event| self.has_type_of(&event.what)) {
            if self.has_workflow_of(db, event.what.execution).await? {
                matching.push(event);
            }
        }
        let Some(selector) = self.selector.as_ref().filter(|_| !matching.is_empty()) else { return Ok(matching) };
        let snapshot = index.snapshot_with(&selector.needs()).await?;
        let mut by_execution = HashMap::new();
        for event in matching.iter().filter(|event| event.what.node.is_none()) {
            if let Some(Entry::Vacant(entry)) = event.what.execution.map(|id| by_execution.entry(id)) {
                let names = nodes_of(db, *entry.key()).await?;
                entry.insert(names.is_empty() || names.iter().any(|name| snapshot.matches_named(selector, name)));
            }
        }
        matching.retain(|event| match (&event.what.node, event.what.execution) {
            (Some(name), _) => snapshot.matches_named(selector, name),
            (None, Some(execution)) => by_execution[&execution],
            (None, None) => true,
        });
        Ok(matching)
    }

    /// Whether the execution, or the outermost one that ran it, is of one of the destination's workflows.
    async fn has_workflow_of(&self, db: &mut Db, execution: Option<ExecutionId>) -> Result<bool> {
        let wanted = &self.destination.workflows;
        let Some(id) = execution.filter(|_| !wanted.is_empty()) else { return Ok(true) };
        Ok(db.execution_workflow_names(id).await?.iter().any(|name| wanted.contains(name)))
    }
}

/// The nodes that an execution has taken or was frozen to. Until its first step on nodes, it may have none.
async fn nodes_of(db: &mut Db, id: ExecutionId) -> Result<Vec<String>> {
    let mut names = db.family_node_names(id).await?;
    match db.execution_frozen(id).await {
        Ok(frozen) => names.extend(frozen.into_values().flatten().flatten()),
        // A damaged execution must not stop the events of all others.
        Err(thenward_store::Error::Unreadable { .. }) => {}
        Err(other) => return Err(other.into()),
    }
    Ok(names)
}
