//! The table of what differs between two catalogs.

use thenward_model::changes::difference::{ChangeKind, ParameterChange, ResourceChange};

use crate::pages::prelude::*;

pub fn table(changes: &[ResourceChange], omitted: u64) -> Table {
    let footer = html! { @if omitted > 0 { footer.pager { (count(omitted, "more change")) " not shown." } } };
    Table::new(&["Change", "Resource", "What differs"], changes.iter().map(row)).class("catalog-changes").footer(footer)
}

fn row(change: &ResourceChange) -> Row {
    let cells = html! {
        td { @if change.noise.is_some() { span.badge.off { "noise" } } @else { (badge(change.change)) } }
        td.code.resource { (shorten(&change.resource, 500)) }
        td.wide {
            @if let Some(noise) = change.noise {
                small.cause { "This does not count, because " (noise.describe()) "." }
            }
            @for parameter in &change.parameters { (parameter_line(parameter, change.change)) }
        }
    };
    Row::new(&change.resource, cells)
}

fn parameter_line(parameter: &ParameterChange, kind: ChangeKind) -> Markup {
    let value = |value: &Option<String>| {
        html! {
            @if let Some(text) = value { code { (text) } } @else { span.quiet { "not set" } }
        }
    };
    html! {
        div.parameter {
            b { (parameter.name) } " "
            @if parameter.sensitive {
                span.quiet { @if kind == ChangeKind::Changed { "is sensitive, and differs" } @else { "is sensitive" } }
            } @else if let Some(text) = &parameter.diff {
                (diff(text))
            } @else {
                @match kind {
                    ChangeKind::Added => (value(&parameter.after)),
                    ChangeKind::Removed => (value(&parameter.before)),
                    ChangeKind::Changed => { (value(&parameter.before)) " → " (value(&parameter.after)) }
                }
            }
        }
    }
}
