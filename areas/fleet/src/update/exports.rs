//! Detects that a node's exports have changed, and marks the collections that are out of date as a result.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};
use thenward_core::Result;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::Resource;

use super::NodeUpdate;
use crate::collections::CollectorCondition;

/// The most resource types that one event names.
const MAX_TYPES_NAMED: usize = 50;

impl NodeUpdate<'_> {
    /// Remembers the node's exports for comparison. Call this before its catalog is replaced or deleted.
    pub(super) async fn remember_exports(&mut self) -> Result<()> {
        if self.earlier_exports.is_none() {
            self.earlier_exports = Some(self.write.exports_of(self.node.id).await?);
        }
        Ok(())
    }

    /// Adds an `exports.changed` event if the update has changed what others can collect from the node.
    pub(super) async fn announce_export_changes(&mut self) -> Result<()> {
        let is_active = self.record.deactivated_at.is_none();
        if self.earlier_exports.is_none() && is_active == self.was_active {
            return Ok(());
        }
        let stored = self.write.exports_of(self.node.id).await?;
        let before = collectable(self.earlier_exports.as_ref().unwrap_or(&stored), self.was_active);
        let after = collectable(&stored, is_active);
        let mut gone = self.resources_by_content(&before - &after).await?;
        let mut new = self.resources_by_content(&after - &before).await?;
        // A resource on both sides has only moved within its manifest.
        gone.retain(|content, _| new.remove(content).is_none());
        if gone.is_empty() && new.is_empty() {
            return Ok(());
        }

        let mut by_type = BTreeMap::<_, Vec<_>>::new();
        for resource in gone.values().chain(new.values()) {
            by_type.entry(resource.kind.as_str()).or_default().push(resource);
        }
        let collecting_roles = self.outdate_collections(&by_type).await?;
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

    /// Marks other nodes' collections that match a changed resource as out of date, and gives those nodes' roles.
    async fn outdate_collections(
        &mut self,
        changed_by_type: &BTreeMap<&str, Vec<&Resource>>,
    ) -> Result<BTreeSet<Option<String>>> {
        let mut roles = BTreeSet::new();
        for (kind, changed) in changed_by_type {
            for query in self.write.collector_queries(kind).await? {
                if collects_any(&query.condition, changed) {
                    roles.extend(self.write.collections_mark_stale(kind, &query.digest, self.node.id).await?);
                }
            }
        }
        Ok(roles)
    }

    /// Reads resources, keyed by all that a collector sees of them, which leaves out their file and line.
    async fn resources_by_content(&mut self, ids: HashSet<i64>) -> Result<BTreeMap<String, Resource>> {
        let mut found = BTreeMap::new();
        if ids.is_empty() {
            return Ok(found);
        }
        for (_, packed) in self.write.resources(&Vec::from_iter(ids)).await? {
            let resource = packed.unpack()?;
            let tags = BTreeSet::from_iter(&resource.tags);
            let content = json!([resource.kind, resource.title, resource.parameters, tags]).to_string();
            found.insert(content, resource);
        }
        Ok(found)
    }
}

/// The exports that others can collect. Nothing is collected from a deactivated node.
fn collectable(exports: &[i64], is_active: bool) -> HashSet<i64> {
    if is_active { exports.iter().copied().collect() } else { HashSet::new() }
}

fn collects_any(condition: &Value, resources: &[&Resource]) -> bool {
    CollectorCondition::parse(condition).is_some_and(|condition| condition.matches_any(resources))
}
