//! Compares two nodes' facts, classes, resources and packages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use thenward_core::{Actor, Result};
use thenward_model::JsonObject;
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::comparison::{NodeComparison, NodeDifference};
use thenward_model::fleet::facts::for_each_leaf;
use thenward_model::fleet::package::by_name;
use thenward_model::fleet::selector::{class_name, is_class_type};
use thenward_store::NodeRow;
use thenward_store::catalogs::Section;

use super::Nodes;

const MAX_DIFFERENCES: usize = 1000;
const MAX_VALUE_CHARS: usize = 2000;
/// A long value is shown from this many characters before its first difference.
const CONTEXT_CHARS: usize = 200;
/// The value of a class or a resource that a node has.
const PRESENT: &str = "present";

/// What one node has, by name.
#[derive(Default)]
struct Side {
    facts: BTreeMap<String, Value>,
    classes: BTreeMap<String, Value>,
    /// Each resource's parameters, which are empty for an actor who may not read them.
    resources: BTreeMap<String, JsonObject>,
    packages: BTreeMap<String, Value>,
}

impl Nodes {
    /// Lists what differs between two nodes. What is hidden from the actor is not compared.
    pub async fn compare(&self, actor: &Actor, name: &str, other: &str) -> Result<NodeComparison> {
        let rows = [self.index.find_node(actor, name).await?, self.index.find_node(actor, other).await?].map(Arc::new);
        let (one, other) = (self.read_side(actor, &rows[0]).await?, self.read_side(actor, &rows[1]).await?);
        let [node, other_node] = rows.map(|row| row.node.name.clone());
        Ok(NodeComparison {
            node,
            other: other_node,
            facts: first_of(differences(&one.facts, &other.facts)),
            classes: first_of(differences(&one.classes, &other.classes)),
            resources: first_of(resource_differences(&one.resources, &other.resources)),
            packages: first_of(differences(&one.packages, &other.packages)),
        })
    }

    async fn read_side(&self, actor: &Actor, row: &Arc<NodeRow>) -> Result<Side> {
        let mut side = Side::default();
        let mut db = self.core.read();
        let mut facts = db.facts_of(row.node.id).await?.read(|facts| facts.to_object())?;
        self.core.hide_from(actor, &mut facts);
        for_each_leaf(&facts, &mut |path, value| _ = side.facts.insert(path.to_owned(), value.clone()));

        for (name, installed) in by_name(&db.packages_of(row.node.id).await?) {
            let versions: BTreeSet<_> = installed.iter().map(|package| package.version.as_str()).collect();
            side.packages.insert(name.to_owned(), Vec::from_iter(versions).join(", ").into());
        }

        let sections = [Section::Resources, Section::Exports];
        let catalogs = self.catalogs.catalogs_of(std::slice::from_ref(row), &sections).await?;
        let entries: Vec<_> = catalogs.iter().flat_map(|catalog| catalog.all_resources()).collect();
        for resource in self.catalogs.resources(&row.node.name, &entries).await? {
            if is_class_type(&resource.kind) {
                side.classes.insert(class_name(&resource.title), PRESENT.into());
            }
            let sign = if resource.exported { "@@" } else { "" };
            let name = format!("{sign}{}", reference(&resource.kind, &resource.title));
            let parameters = resource.parameters.filter(|_| actor.may(Permission::ReadOutput));
            side.resources.insert(name, parameters.unwrap_or_default());
        }
        Ok(side)
    }
}

fn first_of(all: Vec<NodeDifference>) -> List<NodeDifference> {
    List { next: None, ..List::slice(all, 0, MAX_DIFFERENCES as u32) }
}

/// Pairs the values that two maps have for each name, in order of name.
fn pairs<'a, T: 'a>(
    one: impl IntoIterator<Item = (&'a String, &'a T)>,
    other: impl IntoIterator<Item = (&'a String, &'a T)>,
) -> BTreeMap<&'a String, [Option<&'a T>; 2]> {
    let mut pairs: BTreeMap<_, _> = one.into_iter().map(|(name, value)| (name, [Some(value), None])).collect();
    for (name, value) in other {
        pairs.entry(name).or_default()[1] = Some(value);
    }
    pairs
}

fn differences<'a>(
    one: impl IntoIterator<Item = (&'a String, &'a Value)>,
    other: impl IntoIterator<Item = (&'a String, &'a Value)>,
) -> Vec<NodeDifference> {
    let differing = pairs(one, other).into_iter().filter(|(_, [one, other])| one != other);
    let describe = |(name, values): (&String, _)| {
        let [node, other] = shown_apart(values);
        NodeDifference { name: name.clone(), parameter: None, node, other }
    };
    differing.map(describe).collect()
}

fn resource_differences(
    one: &BTreeMap<String, JsonObject>,
    other: &BTreeMap<String, JsonObject>,
) -> Vec<NodeDifference> {
    let mut found = Vec::new();
    for (name, sides) in pairs(one, other) {
        if let [Some(one), Some(other)] = sides {
            let of_resource =
                |it: NodeDifference| NodeDifference { name: name.clone(), parameter: Some(it.name), ..it };
            found.extend(differences(one, other).into_iter().map(of_resource));
        } else if !name.split_once('[').is_some_and(|(kind, _)| is_class_type(kind)) {
            let [node, other] = sides.map(|side| side.map(|_| PRESENT.to_owned()));
            found.push(NodeDifference { name: name.clone(), parameter: None, node, other });
        }
    }
    found
}

/// Writes two different values as texts that differ too, however long the values are.
fn shown_apart(values: [Option<&Value>; 2]) -> [Option<String>; 2] {
    let mut texts = values.map(|value| value.map(as_text));
    // The number 1 and the text "1" differ only in JSON.
    if texts[0] == texts[1] {
        texts = values.map(|value| value.map(Value::to_string));
    }
    let [one, other] = texts.each_ref().map(|text| text.as_deref().unwrap_or_default());
    let shared_chars = one.chars().zip(other.chars()).take_while(|(one, other)| one == other).count();
    let skipped = if shared_chars < MAX_VALUE_CHARS / 2 { 0 } else { shared_chars - CONTEXT_CHARS };
    let cut = |text: String| {
        let rest = shorten(&text.chars().skip(skipped).collect::<String>(), MAX_VALUE_CHARS);
        if skipped > 0 { format!("…{rest}") } else { rest }
    };
    texts.map(|text| text.map(cut))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::shown_apart;

    #[test]
    fn values_that_differ_never_look_the_same() {
        let long = |end: &str| json!("x".repeat(5000) + end);
        for [one, other] in [[json!(1), json!("1")], [long("a"), long("b")]] {
            let [one, other] = shown_apart([Some(&one), Some(&other)]);
            assert_ne!(one, other);
        }
    }
}
