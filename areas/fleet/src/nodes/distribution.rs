//! Counts nodes by the value of a fact or a property.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde_json::Value;
use thenward_core::{Actor, Result};
use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::{Distribution, ValueCount};
use thenward_model::fleet::selector::{Attribute, Selector, literal};

use super::{Nodes, parse_fact_path};
use crate::parse_selector;

const MAX_VALUES_SHOWN: usize = 100;

pub(super) struct ValueCounts {
    /// Each value with the number of nodes that have it, the commonest first.
    pub values: Vec<(Value, u64)>,
    /// The number of nodes that have no value.
    pub missing: u64,
}

impl Nodes {
    /// Counts the values of one fact, on the nodes that the selector `among` matches.
    pub async fn distribution(&self, actor: &Actor, path: &str, among: Option<&str>) -> Result<Distribution> {
        actor.require(Permission::ReadWithinLimit)?;
        let path = parse_fact_path(path)?;
        let among = parse_selector(among)?;
        let ValueCounts { values, missing } = self.count_values(actor, &Attribute::Fact(path.clone()), &among).await?;
        let with_value: u64 = values.iter().map(|(_, nodes)| nodes).sum();
        let distinct = values.len() as u64;
        let shown = values.into_iter().take(MAX_VALUES_SHOWN).map(|(value, nodes)| {
            let selector = is_scalar(&value).then(|| format!("facts.{path} = {}", literal(&value)));
            ValueCount { selector, value, nodes }
        });
        Ok(Distribution {
            path: path.to_string(),
            nodes: missing + with_value,
            missing,
            distinct,
            values: shown.collect(),
        })
    }

    pub(super) async fn count_values(
        &self,
        actor: &Actor,
        attribute: &Attribute,
        among: &Selector,
    ) -> Result<ValueCounts> {
        let mut paths = among.fact_paths().to_vec();
        if let Attribute::Fact(path) = attribute {
            paths.push(path.clone());
        }
        let snapshot = self.index.snapshot_for(actor, &paths).await?;
        let mut counts = HashMap::<Value, u64>::new();
        for row in snapshot.matching(among) {
            let value = match attribute {
                Attribute::Own(property) => property.of(&row.node).into(),
                Attribute::Fact(path) => snapshot.column(path).get(&row.node.id).cloned().unwrap_or_default(),
            };
            *counts.entry(value).or_default() += 1;
        }
        let missing = counts.remove(&Value::Null).unwrap_or_default();
        let mut values: Vec<_> = counts.into_iter().collect();
        values.sort_by_cached_key(|(value, nodes)| (Reverse(*nodes), as_text(value)));
        Ok(ValueCounts { values, missing })
    }
}

/// Whether a selector can compare with the value, which it cannot do with a list or a map.
pub(super) fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}
