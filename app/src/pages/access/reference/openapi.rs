//! Converts the OpenAPI document for the reference page. Only the features that Thenward's document uses are supported.

use std::collections::BTreeMap;

use serde_json::Value;
use thenward_model::executions::workflow::as_text;

/// The reference for one subject of the API, and the names of all subjects.
pub struct Reference {
    pub subjects: Vec<String>,
    pub shown: String,
    pub operations: Vec<Operation>,
    /// The schemas that the operations use.
    pub schemas: Vec<Schema>,
}

pub struct Operation {
    pub method: String,
    pub path: String,
    pub summary: String,
    /// Who may use the operation, in words.
    pub access: String,
    /// The operation's parameters, request body and responses.
    pub fields: Vec<Field>,
}

pub struct Schema {
    pub name: String,
    pub summary: String,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: String,
    pub kind: String,
    /// The name of the schema that `kind` refers to, if any.
    pub schema: Option<String>,
    pub description: String,
}

/// Builds the reference for `subject`, or for the first subject if that is missing or unknown.
pub fn read(document: &Value, subject: Option<String>) -> Reference {
    let subjects: Vec<_> = items(&document["tags"]).map(|tag| as_text(&tag["name"])).collect();
    let shown = subject.filter(|subject| subjects.contains(subject)).or(subjects.first().cloned()).unwrap_or_default();
    let all = entries(&document["paths"])
        .flat_map(|(path, methods)| entries(methods).map(move |(method, it)| (path, method, it)));
    let operations: Vec<_> = all.filter(|(.., it)| it["tags"][0] == shown).map(operation).collect();

    let named = |fields: &[Field]| fields.iter().filter_map(|field| field.schema.clone()).collect::<Vec<_>>();
    let mut schemas = BTreeMap::new();
    let mut wanted = operations.iter().flat_map(|it| named(&it.fields)).collect::<Vec<_>>();
    while let Some(name) = wanted.pop() {
        schemas.entry(name).or_insert_with_key(|name| {
            let schema = &document["components"]["schemas"][name];
            let fields = properties(document, schema);
            wanted.extend(named(&fields));
            let summary =
                [as_text(&schema["description"]), if fields.is_empty() { kind(schema).0 } else { String::new() }];
            Schema { name: name.clone(), summary: summary.join(" ").trim().to_owned(), fields }
        });
    }
    Reference { subjects, shown, operations, schemas: schemas.into_values().collect() }
}

fn operation((path, method, it): (&String, &String, &Value)) -> Operation {
    let parameters = items(&it["parameters"])
        .map(|it| field(format!("{} ({})", as_text(&it["name"]), as_text(&it["in"])), &it["schema"], it));
    let content = |label: &str, of: &Value| -> Vec<_> {
        entries(&of["content"])
            .map(|(media, it)| Field { description: media.clone(), ..field(label.to_owned(), &it["schema"], it) })
            .collect()
    };
    let answers =
        entries(&it["responses"]).filter(|(status, _)| *status != "default").flat_map(
            |(status, answer)| match content(status, answer) {
                none if none.is_empty() => vec![Field {
                    name: status.clone(),
                    kind: "no body".into(),
                    schema: None,
                    description: String::new(),
                }],
                some => some,
            },
        );
    let fields = parameters.chain(content("body", &it["requestBody"])).chain(answers).collect();
    let summary = as_text(&it["summary"]);
    let access = as_text(&it["x-access"]);
    Operation { method: method.to_uppercase(), path: path.clone(), summary, access, fields }
}

/// Returns a schema's properties, including those of the schemas that it is composed of.
fn properties(document: &Value, schema: &Value) -> Vec<Field> {
    if let Some(target) = schema["$ref"].as_str().and_then(|pointer| document.pointer(&pointer[1..])) {
        return properties(document, target);
    }
    let own = entries(&schema["properties"]).map(|(name, property)| field(name.clone(), property, property));
    own.chain(items(&schema["allOf"]).chain(items(&schema["oneOf"])).flat_map(|part| properties(document, part)))
        .collect()
}

fn field(name: String, schema: &Value, described: &Value) -> Field {
    let (kind, schema) = kind(schema);
    Field { name, kind, schema, description: as_text(&described["description"]).replace('\n', " ") }
}

/// Returns a schema's type in words, and the name of the schema that those words refer to, if any.
fn kind(schema: &Value) -> (String, Option<String>) {
    let of = |container: &str, inner: &Value| {
        let (words, name) = kind(inner);
        (format!("{container} of {words}"), name)
    };
    if let Some(name) = schema["$ref"].as_str().and_then(|pointer| pointer.rsplit('/').next()) {
        return match name.strip_prefix("List_") {
            Some(item) => (format!("a page of {item}"), Some(name.to_owned())),
            None => (name.to_owned(), Some(name.to_owned())),
        };
    }
    match () {
        () if schema["oneOf"].is_array() => {
            let (words, names): (Vec<_>, Vec<_>) = items(&schema["oneOf"]).rev().map(kind).unzip();
            (words.join(" or "), names.into_iter().flatten().next())
        }
        () if schema["enum"].is_array() => (items(&schema["enum"]).map(as_text).collect::<Vec<_>>().join(", "), None),
        () if schema["items"].is_object() => of("list", &schema["items"]),
        () if schema["additionalProperties"].is_object() => of("map", &schema["additionalProperties"]),
        () if schema["type"].is_array() => (items(&schema["type"]).map(as_text).collect::<Vec<_>>().join(" or "), None),
        () => (
            schema["type"]
                .as_str()
                .unwrap_or(if schema["allOf"].is_array() { "object" } else { "anything" })
                .to_owned(),
            None,
        ),
    }
}

fn items(array: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
