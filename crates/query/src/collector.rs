//! Recognises the query by which a compile collects exports.

use serde_json::{Value, json};
use thenward_model::core::text::shorten;

/// `Type <<| condition |>>`, asked for on behalf of a node.
#[derive(Debug, Clone, PartialEq)]
pub struct Collector {
    pub node: String,
    pub kind: String,
    /// In the JSON form, or null.
    pub condition: Value,
}

impl Collector {
    pub fn recognise(ast: &Value) -> Option<Self> {
        let kind = ast[1][2].as_str()?;
        let node = ast[3][1][2].as_str()?;
        let collector = Self { node: node.to_owned(), kind: kind.to_owned(), condition: ast[4].clone() };
        (collector.ast() == *ast).then_some(collector)
    }

    /// As the terminus writes it.
    pub fn ast(&self) -> Value {
        let fixed = [
            json!("and"),
            json!(["=", "type", self.kind]),
            json!(["=", "exported", true]),
            json!(["not", ["=", "certname", self.node]]),
        ];
        fixed.into_iter().chain(Some(self.condition.clone()).filter(|condition| !condition.is_null())).collect()
    }

    /// The condition, as a manifest would have it.
    pub fn words(&self) -> String {
        shorten(&words(&self.condition), 500)
    }
}

fn words(condition: &Value) -> String {
    let name = |place: &Value| place.as_str().or(place[1].as_str()).unwrap_or_default().to_owned();
    let part = |inner: &Value| {
        if inner[0] == "and" || inner[0] == "or" { format!("({})", words(inner)) } else { words(inner) }
    };
    match (condition[0].as_str(), condition.as_array().map(Vec::as_slice)) {
        (Some("="), _) => format!("{} == {}", name(&condition[1]), condition[2]),
        (Some("not"), _) if condition[1][0] == "=" => format!("{} != {}", name(&condition[1][1]), condition[1][2]),
        (Some(joint @ ("and" | "or")), Some([_, parts @ ..])) => {
            parts.iter().map(part).collect::<Vec<_>>().join(&format!(" {joint} "))
        }
        (None, _) => String::new(),
        _ => condition.to_string(),
    }
}
