//! A catalog in the form in which it is compared. It holds no `Sensitive` value.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::fleet::catalog::Resource;
use thenward_wire::compiled_catalog::{CompiledCatalog, CompiledResource, Containment};

/// The only key of the object that stands for a `Sensitive` value.
const SENSITIVE_KEY: &str = "(sensitive)";
/// The parameters whose lists mean the same in any order.
const UNORDERED: [&str; 6] = ["before", "notify", "require", "subscribe", "tag", "alias"];
/// The key of the digests of `Sensitive` values. Neither it nor they leave the process.
static DIGEST_KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Resources by their names: `Type[title]`, with `@@` before an exported one.
pub(crate) type Resources = BTreeMap<String, Resource>;

pub(crate) struct Catalog {
    pub environment: String,
    pub resources: Resources,
    pub containment: Vec<Containment>,
}

impl From<CompiledCatalog> for Catalog {
    fn from(CompiledCatalog { environment, resources, edges }: CompiledCatalog) -> Self {
        Self { environment, resources: by_name(resources.into_iter().map(without_secrets)), containment: edges }
    }
}

pub(crate) fn by_name(resources: impl IntoIterator<Item = Resource>) -> Resources {
    let named = |mut resource: Resource| {
        for (_, value) in
            resource.parameters.iter_mut().flatten().filter(|(name, _)| UNORDERED.contains(&name.as_str()))
        {
            let mut items = if let Value::Array(items) = value { std::mem::take(items) } else { vec![value.take()] };
            items.sort_by_cached_key(Value::to_string);
            *value = items.into();
        }
        let sign = if resource.exported { "@@" } else { "" };
        (format!("{sign}{}[{}]", resource.kind, resource.title), resource)
    };
    resources.into_iter().map(named).collect()
}

pub(crate) fn parameters(resource: &Resource) -> &JsonObject {
    static NONE: LazyLock<JsonObject> = LazyLock::new(JsonObject::new);
    resource.parameters.as_ref().unwrap_or(&NONE)
}

/// The strings that a parameter holds, which may be one or a list.
pub(crate) fn strings<'a>(resource: &'a Resource, parameter: &str) -> Vec<&'a str> {
    match parameters(resource).get(parameter) {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
        other => Vec::from_iter(other.and_then(Value::as_str)),
    }
}

pub(crate) fn is_sensitive(value: &Value) -> bool {
    value.get(SENSITIVE_KEY).is_some()
}

fn without_secrets(compiled: CompiledResource) -> Resource {
    let CompiledResource { kind, title, exported, tags, mut parameters, sensitive_parameters } = compiled;
    for (name, value) in &mut parameters {
        if sensitive_parameters.contains(name) || holds_sensitive(value) {
            *value = json!({ SENSITIVE_KEY: DIGEST_KEY.hash_one(&*value) });
        }
    }
    Resource { kind, title, exported, tags, file: None, line: None, parameters: Some(parameters) }
}

/// Puppet lists only the parameters that are `Sensitive` as a whole. One inside a hash or a list is marked in place.
fn holds_sensitive(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_sensitive),
        Value::Object(fields) => value["__ptype"] == "Sensitive" || fields.values().any(holds_sensitive),
        _ => false,
    }
}
