//! `/reference`: the API reference, rendered from the OpenAPI document.

#[cfg(feature = "ssr")]
mod openapi;

use super::prelude::*;
use crate::failure::Result;

/// The reference for one subject of the API, and the names of all subjects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reference {
    subjects: Vec<String>,
    shown: String,
    operations: Vec<Operation>,
    /// The schemas that the operations use.
    schemas: Vec<Schema>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Operation {
    method: String,
    path: String,
    summary: String,
    /// The operation's parameters, request body and responses.
    fields: Vec<Field>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Schema {
    name: String,
    summary: String,
    fields: Vec<Field>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Field {
    name: String,
    kind: String,
    /// The name of the schema that `kind` refers to, if any.
    schema: Option<String>,
    description: String,
}

#[server(prefix = "/actions", endpoint = "reference")]
async fn read_reference(subject: Option<String>) -> Result<Reference> {
    backend().viewer().await?;
    Ok(openapi::read(backend().openapi(), subject))
}

#[component]
pub fn ReferencePage() -> impl IntoView {
    let subject = query::<String>("subject");
    let content = |Reference { subjects, shown, operations, schemas }| {
        let operation = |Operation { method, path, summary, fields }| {
            view! { <details><summary><b class="tag">{method}</b> <code>{path}</code> <span class="quiet">{with_code(&summary)}</span></summary> {field_table(fields)}</details> }
        };
        let schema = |Schema { name, summary, fields }| {
            view! { <section id=name.clone()><h3>{name.clone()}</h3> <p class="quiet">{with_code(&summary)}</p> {field_table(fields)}</section> }
        };
        view! {
            {tabs("subject", &shown, subjects.into_iter().map(|subject| (subject.clone(), subject)))}
            <Card title="Routes"><div class="reference">{operations.into_iter().map(operation).collect_view()}</div></Card>
            <Card title="Objects"><div class="reference">{schemas.into_iter().map(schema).collect_view()}</div></Card>
        }
        .into_any()
    };
    view! {
        <PageHead title="API reference"><div class="actions"><a class="button" href="/api/v1/openapi.json" rel="external">"openapi.json"</a></div></PageHead>
        <p class="quiet">{with_code("Send a token as `Authorization: Bearer TOKEN`. Lists take `limit` and `cursor`. A refusal is a problem document, as in RFC 9457.")}</p>
        {show(Resource::new(move || subject.get(), read_reference), content)}
    }
}

fn field_table(fields: Vec<Field>) -> Option<AnyView> {
    let row = |Field { name, kind, schema, description }| {
        let kind = match schema {
            Some(schema) => view! { <a href=format!("#{schema}") rel="external">{kind}</a> }.into_any(),
            None => kind.into_any(),
        };
        view! { <tr><td class="code">{name}</td> <td class="prose">{kind}</td> <td class="wide prose">{with_code(&description)}</td></tr> }.into_any()
    };
    (!fields.is_empty()).then(|| table(&["Name", "Type", "Meaning"], fields.into_iter().map(row).collect()))
}

/// Renders text, with the parts between backticks as code.
fn with_code(text: &str) -> AnyView {
    let part = |(position, part): (usize, &str)| match position % 2 {
        0 => view! { <span>{part.to_owned()}</span> }.into_any(),
        _ => view! { <code>{part.to_owned()}</code> }.into_any(),
    };
    text.split('`').enumerate().filter(|(_, part)| !part.is_empty()).map(part).collect_view().into_any()
}
