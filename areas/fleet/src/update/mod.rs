//! Changes to one node, made under the writer lock.
//!
//! The [`NodeWriter`] opens a [`NodeUpdate`], whose methods are spread over this folder by subject. Whatever is slow to
//! work out is prepared before the lock is taken, as [`PreparedFacts`], a [`PreparedCatalog`] or a [`NewRun`].

mod bounds;
mod code_versions;
mod environments;
mod exports;
mod failure_cause;
mod input;
mod lifecycle;
mod new_run;
mod packages;
mod pending_updates;
mod placement;
mod prepared_catalog;
mod prepared_facts;
mod run_events;
mod runs;
mod writer;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::Result;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::fleet::node::Node;
use thenward_store::catalogs::Part;
use thenward_store::record::Record;
use thenward_store::{NodeRow, Write};

pub(crate) use self::input::{Change, Input, Route, stamp_of};
pub use self::new_run::NewRun;
pub use self::packages::PreparedPackages;
pub use self::placement::choice_in;
pub(crate) use self::prepared_catalog::PreparedCatalog;
pub use self::prepared_facts::PreparedFacts;
pub use self::writer::NodeWriter;

/// The patterns of the events that a run can cause.
const EFFECTS_OF_RUNS: [&str; 6] = ["run.*", "resource.*", "fact.*", "exports.*", "node.joined", "node.role_changed"];

/// One node, open for changes in a transaction. Changes to its record are stored by [`NodeUpdate::save`].
pub struct NodeUpdate<'a> {
    writer: &'a NodeWriter,
    pub write: &'a mut Write,
    /// The node as it was when it was opened. It does not follow changes to `record`.
    pub node: Node,
    pub record: Record,
    events: Vec<NewEvent>,
    /// Whether the node was active when it was opened.
    was_active: bool,
    /// The node's exports before this update replaced or deleted its catalog, if it has done so.
    earlier_exports: Option<Vec<Part>>,
    /// Whether this update created the node.
    is_new: bool,
    /// Whether something that decides the node's role has changed since the role was last worked out.
    needs_placing: bool,
    /// Whether the update is about the past, and so makes no events.
    is_history: bool,
}

impl<'a> NodeUpdate<'a> {
    fn new(writer: &'a NodeWriter, write: &'a mut Write, row: NodeRow) -> Self {
        let NodeRow { node, record } = row;
        Self {
            writer,
            write,
            node,
            was_active: record.deactivated_at.is_none(),
            record,
            events: Vec::new(),
            earlier_exports: None,
            is_new: false,
            needs_placing: false,
            is_history: false,
        }
    }

    /// Stores the node's record, and gives the update's events for the caller to append.
    pub async fn save(mut self) -> Result<Vec<NewEvent>> {
        self.place_if_needed().await?;
        self.write.node_save(self.node.id, &self.record).await?;
        if self.record.placement.role != self.node.role {
            self.write.collections_set_role(self.node.id, self.record.placement.role.as_deref()).await?;
        }
        if self.is_history {
            return Ok(Vec::new());
        }
        self.announce_export_changes().await?;
        self.attribute_events_to_job().await?;
        let role = self.record.placement.role;
        Ok(self.events.into_iter().map(|event| event.with("role", role.clone())).collect())
    }

    /// Adds an event about the node. Its message is the node's name followed by `predicate`.
    pub fn add_event(&mut self, kind: EventKind, predicate: &str) {
        let name = &self.node.name;
        self.events.push(NewEvent::new(kind, format!("{name} {predicate}")).on_node(name));
    }

    /// Whether something that was produced at `produced_at` is older than what is stored.
    ///
    /// A stored time that is more than a day ahead is ignored. Otherwise a compiler whose clock was once far ahead
    /// would make everything after it late.
    fn is_late(&self, produced_at: DateTime<Utc>, stored: Option<DateTime<Utc>>) -> bool {
        stored.is_some_and(|stored| produced_at < stored && stored <= self.write.now() + TimeDelta::days(1))
    }

    /// Links the effects of a run to the execution whose job holds the node, since that job caused the run.
    async fn attribute_events_to_job(&mut self) -> Result<()> {
        let is_unattributed_effect = |event: &NewEvent| {
            event.execution.is_none() && EFFECTS_OF_RUNS.iter().any(|pattern| event.kind.matches(pattern))
        };
        if self.record.agent_version.is_none() || !self.events.iter().any(is_unattributed_effect) {
            return Ok(());
        }
        let execution = self.write.execution_holding(self.node.id).await?;
        for event in &mut self.events {
            if is_unattributed_effect(event) {
                event.execution = execution;
            }
        }
        Ok(())
    }
}
