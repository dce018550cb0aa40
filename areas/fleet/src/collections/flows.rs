//! Who collects from whom, by role.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use thenward_core::Result;
use thenward_model::core::list::List;
use thenward_model::fleet::subscription::{Flow, Subscriber, SubscriptionMap};
use thenward_query::{Entity, Query};

use super::Collections;

/// The most nodes that are named as being behind, for each role.
const MAX_NAMES_SHOWN: usize = 200;
/// Where each node of a role has a condition of its own, this many conditions stand for them all.
const MAX_CONDITIONS_TRIED: usize = 50;

/// A role's name, or `None` for the nodes that have no role.
type RoleName = Option<String>;

/// The conditions with which each role collects each type.
type ConditionsByRoleAndType = BTreeMap<(RoleName, String), Vec<Value>>;

impl Collections {
    /// The flows between roles, the roles that collect, and the types that nobody collects.
    pub async fn subscription_map(&self) -> Result<SubscriptionMap> {
        let conditions = self.conditions().await?;
        let flows = self.flows_for(&conditions).await?;
        let mut uncollected = Vec::from_iter(self.catalogs.export_types().await?);
        uncollected.retain(|kind| conditions.keys().all(|(_, collected)| collected != kind));
        let is_blind = self.is_beside_puppetdb || (self.followed.is_configured() && conditions.is_empty());
        Ok(SubscriptionMap { subscribers: self.subscribers().await?, flows, uncollected, is_blind })
    }

    /// Each type of export that one role collects from another, or from itself.
    pub async fn flows(&self) -> Result<Vec<Flow>> {
        let conditions = self.conditions().await?;
        self.flows_for(&conditions).await
    }

    /// The roles that have nodes which collect, each with the active nodes that have missed a change to exports.
    pub async fn subscribers(&self) -> Result<Vec<Subscriber>> {
        let mut db = self.core.read();
        let rules = self.node_writer.role_rules().await?;
        let mut subscribers = BTreeMap::new();
        for (role, collectors) in db.collectors_by_role().await? {
            let subscriptions = rules.subscriptions(role.as_deref());
            subscribers.insert(role.clone(), Subscriber { role, subscriptions, collectors, behind: List::default() });
        }
        let behind = db.collectors_stale().await?;
        let snapshot = self.index.snapshot().await?;
        for collector in behind {
            let is_active = snapshot.named(&collector.name).is_some_and(|row| row.record.deactivated_at.is_none());
            if is_active && let Some(subscriber) = subscribers.get_mut(&collector.role) {
                subscriber.behind.sample(MAX_NAMES_SHOWN, || collector.name);
            }
        }
        Ok(subscribers.into_values().collect())
    }

    async fn conditions(&self) -> Result<ConditionsByRoleAndType> {
        let mut conditions = ConditionsByRoleAndType::new();
        for (role, kind, condition) in self.core.read().collector_queries_by_role().await? {
            conditions.entry((role, kind)).or_default().push(condition);
        }
        Ok(conditions)
    }

    async fn flows_for(&self, conditions: &ConditionsByRoleAndType) -> Result<Vec<Flow>> {
        let mut flows = Vec::new();
        // Roles that collect the same thing share one query.
        let mut counts_by_filter = HashMap::new();
        for ((to, kind), conditions) in conditions {
            let filter = collected_by_any(kind, conditions);
            let counts = match counts_by_filter.entry(filter.to_string()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.count_exporters(&filter).await?),
            };
            for (from, exporters) in counts {
                flows.push(Flow { from: from.clone(), to: to.clone(), kind: kind.clone(), exporters: *exporters });
            }
        }
        Ok(flows)
    }

    /// Counts, for each role, the nodes that have a resource which matches the filter.
    async fn count_exporters(&self, filter: &Value) -> Result<BTreeMap<RoleName, u64>> {
        let ast = json!(["extract", ["certname"], filter, ["group_by", "certname"]]);
        let mut query = Query::read(Some(Entity::Resources), Some(&ast))?;
        query.default_to_active_nodes();
        let exporters = self.engine.answer(query).await?;

        let snapshot = self.index.snapshot().await?;
        let mut counts = BTreeMap::new();
        for exporter in exporters.into_values() {
            if let Some(row) = exporter["certname"].as_str().and_then(|name| snapshot.named(name)) {
                *counts.entry(row.node.role.clone()).or_default() += 1;
            }
        }
        Ok(counts)
    }
}

/// The filter for the exports that one of these conditions collects.
fn collected_by_any(kind: &str, conditions: &[Value]) -> Value {
    let mut filter = vec![json!("and"), json!(["=", "type", kind]), json!(["=", "exported", true])];
    // A collector with no condition takes every export of its type.
    if !conditions.contains(&Value::Null) {
        let mut any_condition = vec![json!("or")];
        any_condition.extend(conditions.iter().take(MAX_CONDITIONS_TRIED).cloned());
        filter.push(any_condition.into());
    }
    filter.into()
}
