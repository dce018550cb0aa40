//! Counts nodes by the value of a fact or a property.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde_json::Value;
use thenward_core::{Actor, Result};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::inventory::{Distribution, ValueCount};
use thenward_model::fleet::selector::{Attribute, Selector, literal};
use thenward_model::fleet::value::{Scalar, SortKey, elements};

use super::cells::cut_for_cell;
use super::{Nodes, parse_fact_path};
use crate::parse_filter;

const MAX_VALUES_SHOWN: usize = 100;

pub(super) struct ValueCounts {
    /// Each value with the number of nodes that have it, the commonest first. A list counts under each of its elements.
    pub values: Vec<(Value, u64)>,
    /// The number of nodes that were examined.
    pub nodes: u64,
    /// The number of nodes that have no value.
    pub missing: u64,
}

impl Nodes {
    /// Counts the values of one fact, on the nodes that the filter `among` matches.
    pub async fn distribution(&self, actor: &Actor, path: &str, among: Option<&str>) -> Result<Distribution> {
        actor.require(Permission::ReadWithinLimit)?;
        let path = parse_fact_path(path)?;
        let among = parse_filter(among)?;
        let attribute = Attribute::Fact(path.clone());
        let ValueCounts { values, nodes, missing } = self.count_values(actor, &attribute, &among).await?;
        let distinct = values.len() as u64;
        let shown = values.into_iter().take(MAX_VALUES_SHOWN).map(|(value, nodes)| {
            let selector = is_nameable(&value).then(|| format!("facts.{path} = {}", literal(&value)));
            ValueCount { selector, value: cut_for_cell(&value).unwrap_or(value), nodes }
        });
        Ok(Distribution { path: path.to_string(), nodes, missing, distinct, values: shown.collect() })
    }

    pub(super) async fn count_values(
        &self,
        actor: &Actor,
        attribute: &Attribute,
        among: &Selector,
    ) -> Result<ValueCounts> {
        let mut needs = among.needs();
        if let Attribute::Fact(path) = attribute {
            needs.facts.push(path.clone());
        }
        let snapshot = self.index.snapshot_asked_by(actor, needs).await?;
        let mut tally = HashMap::<String, (Value, u64)>::new();
        let mut nodes = 0;
        let mut missing = 0;
        for row in snapshot.matching(among) {
            nodes += 1;
            let property_value;
            let value = match attribute {
                Attribute::Own(property) => {
                    let has_any = property.of(&row.node).is_some();
                    property_value = if has_any { property.each_of(&row.node).collect() } else { Value::Null };
                    &property_value
                }
                Attribute::Fact(path) => snapshot.column(path).get(&row.node.id).unwrap_or(&Value::Null),
            };
            if value.is_null() {
                missing += 1;
            } else {
                count_node(&mut tally, value);
            }
        }
        let mut values: Vec<_> = tally.into_values().collect();
        values.sort_by_cached_key(|(value, nodes)| (Reverse(*nodes), SortKey::of(value), value.to_string()));
        Ok(ValueCounts { values, nodes, missing })
    }
}

/// Counts one node under each value that it has. Values that read the same, such as `1` and `"1"`, are one value.
fn count_node(tally: &mut HashMap<String, (Value, u64)>, value: &Value) {
    let values = if elements(value).is_empty() { std::slice::from_ref(value) } else { elements(value) };
    let mut counted = HashSet::new();
    for value in values {
        let text = Scalar::of(value).map_or_else(|| value.to_string(), |scalar| scalar.text().into_owned());
        if counted.insert(text.clone()) {
            tally.entry(text).or_insert_with(|| (value.clone(), 0)).1 += 1;
        }
    }
}

/// Whether a selector can name the value, which it cannot do with a list, a map or a very long text.
pub(super) fn is_nameable(value: &Value) -> bool {
    Scalar::of(value).is_some() && cut_for_cell(value).is_none()
}
