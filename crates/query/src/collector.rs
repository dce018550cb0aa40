//! Recognises the query that Puppet Server sends when a compile collects exported resources.

use serde_json::{Value, json};
use thenward_model::core::text::shorten;

/// A manifest's `Type <<| condition |>>`, queried on behalf of a node.
#[derive(Debug, Clone, PartialEq)]
pub struct Collector {
    /// The node whose catalog is being compiled. Its own exports are left out.
    pub node: String,
    /// The type of resource that is collected.
    pub kind: String,
    /// The collector's condition in the JSON form, or null if it has none.
    pub condition: Value,
}

impl Collector {
    /// Returns the collector that a query stands for, if the query has exactly the form of [`Self::ast`].
    pub fn recognise(ast: &Value) -> Option<Self> {
        let kind = ast[1][2].as_str()?;
        let node = ast[3][1][2].as_str()?;
        let collector = Self { node: node.to_owned(), kind: kind.to_owned(), condition: ast[4].clone() };
        (collector.ast() == *ast).then_some(collector)
    }

    /// Returns the collector's query, as the PuppetDB terminus writes it.
    pub fn ast(&self) -> Value {
        let mut clauses = vec![
            json!("and"),
            json!(["=", "type", self.kind]),
            json!(["=", "exported", true]),
            json!(["not", ["=", "certname", self.node]]),
        ];
        if !self.condition.is_null() {
            clauses.push(self.condition.clone());
        }
        Value::Array(clauses)
    }

    /// Returns the condition as a manifest would write it, shortened for display.
    pub fn words(&self) -> String {
        shorten(&manifest_text(&self.condition), 500)
    }
}

/// Writes a condition in Puppet's syntax. A clause that Puppet's syntax cannot express is left as JSON.
fn manifest_text(condition: &Value) -> String {
    // A field is given by its name, or as `["parameter", NAME]`.
    let name = |field: &Value| field.as_str().or(field[1].as_str()).unwrap_or_default().to_owned();
    let part = |inner: &Value| {
        let text = manifest_text(inner);
        if inner[0] == "and" || inner[0] == "or" { format!("({text})") } else { text }
    };
    match (condition[0].as_str(), condition.as_array().map(Vec::as_slice)) {
        (Some("="), _) => format!("{} == {}", name(&condition[1]), condition[2]),
        (Some("not"), _) if condition[1][0] == "=" => format!("{} != {}", name(&condition[1][1]), condition[1][2]),
        (Some(operator @ ("and" | "or")), Some([_, parts @ ..])) => {
            parts.iter().map(part).collect::<Vec<_>>().join(&format!(" {operator} "))
        }
        (None, _) => String::new(),
        _ => condition.to_string(),
    }
}
