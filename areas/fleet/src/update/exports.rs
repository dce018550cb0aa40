//! Detects that a node's exports have changed, and marks the collections that are out of date as a result.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use thenward_core::Result;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::Resource;
use thenward_store::catalogs::Part;

use super::NodeUpdate;
use crate::catalogs::read_resources;
use crate::collections::outdate_collections;

/// The most resource types that one event names.
const MAX_TYPES_NAMED: usize = 50;

impl NodeUpdate<'_> {
    /// Remembers the node's exports for comparison. Call this before its catalog is replaced or deleted.
    pub(super) async fn remember_exports(&mut self) -> Result<()> {
        if self.earlier_exports.is_none() {
            self.earlier_exports = Some(self.stored_exports().await?);
        }
        Ok(())
    }

    /// Adds an `exports.changed` event if the update has changed what others can collect from the node.
    pub(super) async fn announce_export_changes(&mut self) -> Result<()> {
        let is_active = self.record.deactivated_at.is_none();
        if self.earlier_exports.is_none() && is_active == self.was_active {
            return Ok(());
        }
        let stored = self.stored_exports().await?;
        let earlier = self.earlier_exports.take();
        let before = collectable(earlier.as_ref().unwrap_or(&stored), self.was_active);
        let after = collectable(&stored, is_active);
        let mut gone = self.resources_by_content(&Part::difference(before, after)).await?;
        let mut new = self.resources_by_content(&Part::difference(after, before)).await?;
        // A resource on both sides has only moved within its manifest.
        gone.retain(|content, _| new.remove(content).is_none());
        if gone.is_empty() && new.is_empty() {
            return Ok(());
        }

        let mut by_type = BTreeMap::<_, Vec<_>>::new();
        for resource in gone.values().chain(new.values()) {
            by_type.entry(resource.kind.as_str()).or_default().push(resource);
        }
        let mut collecting_roles = BTreeSet::new();
        for (kind, changed) in &by_type {
            collecting_roles.extend(outdate_collections(self.write, self.node.id, kind, changed).await?);
        }
        let types: Vec<_> = by_type.keys().take(MAX_TYPES_NAMED).map(|kind| shorten(kind, 200)).collect();
        let message = format!(
            "The exports of {} changed: {} new and {} gone, of {}",
            self.node.name,
            new.len(),
            gone.len(),
            shorten(&types.join(", "), 300)
        );
        let event = NewEvent::new(EventKind::ExportsChanged, message).on_node(&self.node.name);
        self.events.push(event.with("type", types).with("collected_by", json!(collecting_roles)));
        Ok(())
    }

    async fn stored_exports(&mut self) -> Result<Vec<Part>> {
        Ok(self.write.catalog_contents(self.node.id).await?.unwrap_or_default().exports)
    }

    /// Reads resources, keyed by all that a collector sees of them, which leaves out their file and line.
    async fn resources_by_content(&mut self, parts: &[Part]) -> Result<BTreeMap<String, Resource>> {
        let mut found = BTreeMap::new();
        for resource in read_resources(self.write, &self.node.name, parts).await? {
            let tags = BTreeSet::from_iter(&resource.tags);
            let content = json!([resource.kind, resource.title, resource.parameters, tags]).to_string();
            found.insert(content, resource);
        }
        Ok(found)
    }
}

/// The exports that others can collect. Nothing is collected from a deactivated node.
fn collectable(exports: &[Part], is_active: bool) -> &[Part] {
    if is_active { exports } else { &[] }
}
