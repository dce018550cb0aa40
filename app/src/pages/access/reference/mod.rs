//! `/reference`: the API reference, rendered from the OpenAPI document.

mod openapi;

use self::openapi::{Field, Operation, Reference, Schema};
use crate::pages::prelude::*;

const INTRODUCTION: &str = "Send a token as `Authorization: Bearer TOKEN`. Lists take `limit` and `cursor`. \
    An error response is a problem document, as in RFC 9457. Each route says which access it needs.";

pub async fn page(visit: &Visit) -> Result<Page> {
    let Reference { subjects, shown, operations, schemas } =
        openapi::read((visit.site.openapi)(), visit.query.owned("subject"));
    let content = html! {
        p.quiet { (with_code(INTRODUCTION)) }
        (tabs(visit, "subject", &shown, subjects.iter().map(|subject| (subject, subject))))
        (titled_card("Routes", html! { div.reference { @for route in &operations { (operation(route)) } } }))
        (titled_card("Objects", html! { div.reference { @for object in &schemas { (schema(object)) } } }))
    };
    let download = html! { div.actions { a.button href="/api/v1/openapi.json" { "openapi.json" } } };
    Ok(Page::new("API reference", content).beside_heading(download).still())
}

fn operation(Operation { method, path, summary, access, fields }: &Operation) -> Markup {
    html! {
        details data-key={ (method) " " (path) } {
            summary {
                b.tag { (method) } " " code { (path) } " "
                @if !access.is_empty() { small.needs { "Needs " (access) } " " }
                span.cause { (with_code(summary)) }
            }
            (field_table(fields))
        }
    }
}

fn schema(Schema { name, summary, fields }: &Schema) -> Markup {
    html! { section id=(name) { h3 { (name) } p.quiet { (with_code(summary)) } (field_table(fields)) } }
}

fn field_table(fields: &[Field]) -> Table {
    let row = |(position, Field { name, kind, schema, description }): (usize, &Field)| {
        let cells = html! {
            td.code { (name) }
            td { @if let Some(schema) = schema { a href={ "#" (schema) } { (kind) } } @else { (kind) } }
            td { (with_code(description)) }
        };
        // Several variants of one object may have a field with the same name.
        Row::new(position, cells)
    };
    Table::new(&["Name", "Type", "Meaning"], fields.iter().enumerate().map(row))
}

/// Renders text, with the parts between backticks as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (position, part) in text.split('`').enumerate() {
            @if position % 2 == 0 { (part) } @else { code { (part) } }
        }
    }
}
