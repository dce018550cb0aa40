//! Reviews a selector against the nodes, for mistakes that its syntax cannot show.

use std::sync::Arc;

use serde_json::Value;
use thenward_core::{Actor, Result};
use thenward_model::core::suggest::nearest;
use thenward_model::fleet::fact_blocklist::FactBlocklist;
use thenward_model::fleet::selector::{Attribute, FactPath, Needs, Selector, Test};
use thenward_model::fleet::value::Scalar;

use super::{FactPaths, NodeIndex, Snapshot};

const MAX_WARNINGS: usize = 10;
/// Only this many of a selector's conditions are reviewed, since each takes a pass over all nodes.
const MAX_CONDITIONS: usize = 50;

/// Warns of the parts of a selector that are probably not what its writer meant.
pub struct SelectorAdvisor {
    index: Arc<NodeIndex>,
    fact_paths: Arc<FactPaths>,
    blocklist: Arc<FactBlocklist>,
}

impl SelectorAdvisor {
    pub(crate) fn new(index: Arc<NodeIndex>, fact_paths: Arc<FactPaths>, blocklist: Arc<FactBlocklist>) -> Arc<Self> {
        Arc::new(Self { index, fact_paths, blocklist })
    }

    /// Gives a sentence for each such part. Only the nodes that the actor may see are considered.
    pub async fn warnings(&self, actor: &Actor, selector: &Selector) -> Result<Vec<String>> {
        let mut warnings = self.unknown_facts(actor, selector.fact_paths()).await?;
        {
            let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
            if snapshot.active().next().is_none() {
                return Ok(warnings);
            }
            for condition in selector.conditions().into_iter().take(MAX_CONDITIONS) {
                let texts: Vec<_>;
                let values: Vec<_> = match &condition.attribute {
                    Attribute::Own(property) => {
                        texts = snapshot.active().flat_map(|row| property.each_of(&row.node)).collect();
                        texts.iter().map(|text| Scalar::Text(text)).collect()
                    }
                    Attribute::Fact(path) => snapshot.values(path).flat_map(Scalar::each_in).collect(),
                };
                let is_map = |path| values.is_empty() && snapshot.values(path).any(Value::is_object);
                match &condition.attribute {
                    Attribute::Fact(path) if is_map(path) && !matches!(condition.test, Test::IsNull) => {
                        warnings.push(format!("facts.{path} is a map, which equals no value. Name one of its keys."));
                    }
                    _ => warnings.extend(condition.warning(&values)),
                }
            }
            for test in selector.content_tests() {
                warnings.extend(self.index.warning_about(test, &snapshot).await?);
            }
        }
        warnings.dedup();
        warnings.truncate(MAX_WARNINGS);
        Ok(warnings)
    }

    /// Gives a sentence for each of the facts that is blocked, or that no node has although there are nodes.
    pub async fn unknown_facts(&self, actor: &Actor, paths: &[FactPath]) -> Result<Vec<String>> {
        let is_blocked = |path: &FactPath| self.blocklist.blocks(&path.to_string());
        let unknown: Vec<_> = {
            let snapshot = self.index.snapshot_asked_by(actor, Needs::of_facts(paths)).await?;
            let has_nodes = snapshot.active().next().is_some();
            paths
                .iter()
                .filter(|path| is_blocked(path) || (has_nodes && snapshot.values(path).next().is_none()))
                .collect()
        };
        if unknown.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.fact_paths.containing(actor, "").await?;
        let describe =
            |path| if is_blocked(path) { describe_blocked_fact(path) } else { describe_unknown_fact(path, &known) };
        Ok(unknown.into_iter().map(describe).collect())
    }
}

impl Snapshot<'_> {
    /// The facts that `selector` tests and that are a list or a dotted version on some node.
    pub fn lists_and_versions(&self, selector: &Selector) -> Vec<FactPath> {
        let mut found = Vec::new();
        for condition in selector.conditions() {
            let Attribute::Fact(path) = condition.attribute else { continue };
            let is_concerned = |value: &Value| match condition.test {
                Test::IsNull => false,
                Test::Matches(_) => value.is_array(),
                Test::OneOf(_) | Test::Compares { .. } => {
                    value.is_array() || Scalar::of(value).is_some_and(Scalar::is_version)
                }
            };
            if !found.contains(&path) && self.values(&path).any(is_concerned) {
                found.push(path);
            }
        }
        found
    }

    /// A fact's value on each active node that has it.
    fn values(&self, path: &FactPath) -> impl Iterator<Item = &Value> {
        let column = self.column(path);
        self.active().filter_map(|row| column.get(&row.node.id)).filter(|value| !value.is_null())
    }
}

fn describe_blocked_fact(path: &FactPath) -> String {
    format!("facts.{path} is blocked by blocked_facts in the config file, so no node has it.")
}

fn describe_unknown_fact(path: &FactPath, known: &[String]) -> String {
    let path = path.to_string();
    // A path stays known after the last node has lost it.
    let near_miss = nearest(&path, known.iter().map(String::as_str).filter(|known| *known != path));
    let hint = near_miss.map(|near_miss| format!(" Did you mean “facts.{near_miss}”?")).unwrap_or_default();
    format!("No node has facts.{path}.{hint}")
}
