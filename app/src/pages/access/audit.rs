//! `/access/audit`: who did what, to what, from where, with before and after.

use serde_json::Value;
use thenward_model::core::audit::{ActorKind, AuditEntry, AuditFilter};

use super::tab_page;
use crate::pages::prelude::*;

const ENTRIES_SHOWN: u32 = 50;
/// A value may be a whole file, so the difference between two is cut to this many characters.
const MAX_DIFF_CHARACTERS: usize = 10_000;
const FILTERS: [&str; 3] = ["actor", "action", "search"];

pub async fn page(visit: &Visit) -> Result<Page> {
    let query = &visit.query;
    let filter = AuditFilter {
        actor: query.owned("actor"),
        action: query.owned("action"),
        search: query.owned("search"),
        ..AuditFilter::default()
    };
    let entries = visit.services.audit.audit(&visit.actor, &filter, &query.paging(ENTRIES_SHOWN)).await?;
    let export = link("/api/v1/audit.csv", &FILTERS.map(|name| (name, query.text(name))));
    let inputs = html! {
        (filter_input(visit, "actor", "Who", "Who"))
        (filter_input(visit, "action", "Action, such as role.*", "Action, such as role.*"))
        (filter_input(visit, "search", "Words", "Words"))
        button { "Filter" }
        a.button href=(export) download { "CSV" }
    };
    let advice = "Every change by a user, a token or the command line is here, and every sign-in.";
    let table = Table::paged(visit, &["When", "Who", "From", "Action", "What"], &entries, |entry| row(visit, entry))
        .class("folding")
        .or_empty(empty("No such entries", advice));
    let content = html! {
        div.audit-filter { (filter_form(visit, &FILTERS, inputs)) }
        (card(table))
    };
    Ok(tab_page(visit, content))
}

fn row(visit: &Visit, entry: &AuditEntry) -> Row {
    let is_stranger = entry.actor_kind == ActorKind::Stranger;
    let change = thenward_services::diff(&as_lines(&entry.before), &as_lines(&entry.after));
    let cells = html! {
        td { (visit.exact(entry.at)) }
        td.account-name {
            a.name href=(visit.here_with(&[("actor", &entry.actor)])) { (who(&entry.actor)) }
            @if matches!(entry.actor_kind, ActorKind::Token | ActorKind::Certificate) {
                span.quiet { " " (entry.actor_kind) }
            }
        }
        td.code { (or_dash(entry.address.as_ref())) }
        td { a.tag.bad[is_stranger] href=(visit.here_with(&[("action", &entry.action)])) { (entry.action) } }
        td.wide.prose {
            @if change.is_empty() {
                @if is_stranger { (who(&entry.target)) ": " }
                (entry.message)
            } @else {
                details.change data-key=(entry.id) {
                    summary { (entry.message) }
                    (diff(&shorten(&change, MAX_DIFF_CHARACTERS)))
                    @if change.chars().count() > MAX_DIFF_CHARACTERS {
                        small.cause { "This is cut short. The CSV file has both values in full." }
                    }
                }
            }
        }
    };
    Row::new(entry.id, cells)
}

fn as_lines(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => format!("{}\n", text.trim_end()),
        other => thenward_wire::yaml::write(other),
    }
}
