//! Notices that a node's exports have changed, and whose collections that outdates.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::json;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::Resource;
use thenward_query::{Entity, Query, Row};

use super::Entry;
use crate::Result;
use crate::puppetdb::describe_resource;

const TYPES_NAMED: usize = 50;

impl Entry<'_> {
    /// Before its catalog is replaced.
    pub(super) async fn remember_exports(&mut self) -> Result<()> {
        if self.earlier_exports.is_none() {
            self.earlier_exports = Some(self.write.exports_of(self.node.id).await?);
        }
        Ok(())
    }

    pub(super) async fn tell_export_changes(&mut self) -> Result<()> {
        let is_active = self.record.deactivated_at.is_none();
        if self.earlier_exports.is_none() && is_active == self.was_active {
            return Ok(());
        }
        let stored = self.write.exports_of(self.node.id).await?;
        let in_force = |ids: &[i64], is_active| ids.iter().copied().filter(|_| is_active).collect::<HashSet<_>>();
        let before = in_force(self.earlier_exports.as_ref().unwrap_or(&stored), self.was_active);
        let now = in_force(&stored, is_active);
        let mut gone = self.meanings(&before - &now).await?;
        let mut new = self.meanings(&now - &before).await?;
        gone.retain(|meaning, _| new.remove(meaning).is_none());
        if gone.is_empty() && new.is_empty() {
            return Ok(());
        }

        let mut by_type = BTreeMap::<_, Vec<_>>::new();
        let mut roles = BTreeSet::new();
        gone.values()
            .chain(new.values())
            .for_each(|resource| by_type.entry(resource.kind.as_str()).or_default().push(resource));
        for (kind, changed) in &by_type {
            for wish in self.write.collector_queries(kind).await? {
                if is_collected(&wish.condition, changed) {
                    roles.extend(self.write.collections_outdate(kind, &wish.digest, self.node.id).await?);
                }
            }
        }
        let kinds: Vec<_> = by_type.keys().take(TYPES_NAMED).map(|kind| shorten(kind, 200)).collect();
        let message = format!(
            "The exports of {} changed: {} new and {} gone, of {}",
            self.node.name,
            new.len(),
            gone.len(),
            shorten(&kinds.join(", "), 300)
        );
        let event =
            NewEvent::new(EventKind::ExportsChanged, message).with("type", kinds).with("collected_by", json!(roles));
        self.events.push(event.on_node(&self.node.name));
        Ok(())
    }

    /// By all that a collector sees, so that moving a resource within its manifest changes nothing.
    async fn meanings(&mut self, ids: HashSet<i64>) -> Result<BTreeMap<String, Resource>> {
        let mut found = BTreeMap::new();
        if !ids.is_empty() {
            for (_, packed) in self.write.resources(&Vec::from_iter(ids)).await? {
                let it = packed.unpack()?;
                found.insert(json!([it.kind, it.title, it.parameters, BTreeSet::from_iter(&it.tags)]).to_string(), it);
            }
        }
        Ok(found)
    }
}

/// Whether a collector's condition takes any of these.
fn is_collected(condition: &serde_json::Value, resources: &[&Resource]) -> bool {
    Query::read(Some(Entity::Resources), Some(&json!(["extract", "type", condition]))).is_ok_and(|query| {
        let mut row = Row::for_query(&query);
        resources.iter().any(|resource| {
            describe_resource(&mut row, resource);
            query.filter.may_hold(&row)
        })
    })
}
