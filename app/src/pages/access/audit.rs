//! `/access/audit`: who did what, to what, from where, with before and after.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;
use thenward_model::core::audit::{ActorKind, AuditEntry, AuditFilter};

use super::tab_page;
use crate::pages::prelude::*;

const ENTRIES_SHOWN: u32 = 50;
/// A value may be a whole file, so the difference between two is cut to this many characters.
const MAX_DIFF_CHARACTERS: usize = 10_000;
const FILTERS: [&str; 6] = ["actor", "action", "search", "from", "to", "refused"];
const OUTCOMES: [(&str, &str); 3] = [("", "Everything"), ("true", "Only refusals"), ("false", "No refusals")];

pub async fn page(visit: &Visit) -> Result<Page> {
    visit.actor.require(Permission::Administer)?;
    let filter = typed_filter(visit);
    let export = filter.as_ref().ok().map(export_link);
    let listing = match filter {
        Ok(filter) => entries(visit, &filter).await?,
        Err(failure) => visit.show_failure(failure),
    };
    let content = html! {
        div.audit-filter { (filter_form(visit, &FILTERS, filter_inputs(visit, export))) }
        (listing)
    };
    Ok(tab_page(visit, content))
}

fn typed_filter(visit: &Visit) -> Result<AuditFilter> {
    let query = &visit.query;
    let (from, to) = visit.chosen_days()?;
    Ok(AuditFilter {
        actor: query.owned("actor"),
        refused: query.parse("refused")?,
        action: query.owned("action"),
        search: query.owned("search"),
        from,
        to,
    })
}

fn filter_inputs(visit: &Visit, export: Option<String>) -> Markup {
    let query = &visit.query;
    html! {
        (Input::text("Who", "actor").value(query.exact("actor")).placeholder("user or token"))
        (Input::text("Action", "action").value(query.exact("action")).placeholder("such as role.*"))
        (Input::text("Words", "search").value(query.exact("search")))
        (visit.day_inputs())
        (Input::choice("Show", "refused", OUTCOMES).value(query.text("refused")))
        button { "Filter" }
        @if let Some(export) = export { a.button href=(export) download { "CSV" } }
    }
}

fn export_link(filter: &AuditFilter) -> String {
    let time = |at: DateTime<Utc>| at.to_rfc3339_opts(SecondsFormat::Secs, true);
    let values = [
        ("actor", filter.actor.clone()),
        ("action", filter.action.clone()),
        ("search", filter.search.clone()),
        ("from", filter.from.map(time)),
        ("to", filter.to.map(time)),
        ("refused", filter.refused.map(|refused| refused.to_string())),
    ];
    let given: Vec<_> = values.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))).collect();
    link("/api/v1/audit.csv", &given)
}

async fn entries(visit: &Visit, filter: &AuditFilter) -> Result<Markup> {
    let entries = visit.services.audit.audit(&visit.actor, filter, &visit.query.paging(ENTRIES_SHOWN)).await?;
    let advice = "Every change by a user, a token or the command line is here, with sign-ins and refusals.";
    let table = Table::paged(visit, &["When", "Who", "From", "Action", "What"], &entries, |entry| row(visit, entry));
    Ok(card(table.class("folding").or_empty(empty("No entry matches", advice))))
}

fn row(visit: &Visit, entry: &AuditEntry) -> Row {
    let change = thenward_services::diff(&as_lines(&entry.before), &as_lines(&entry.after));
    let cells = html! {
        td { (visit.exact(entry.at)) }
        td.account-name { (author(visit, entry)) }
        td.code { (or_dash(entry.address.as_ref())) }
        td { a.tag.bad[entry.refused] href=(visit.here_with(&[("action", &entry.action)])) { (entry.action) } }
        td.wide.prose {
            @if change.is_empty() {
                @if entry.refused { (who(&entry.target)) ": " }
                (entry.message)
            } @else {
                details.change data-key=(entry.id) {
                    summary { (entry.message) }
                    (diff(&shorten(&change, MAX_DIFF_CHARACTERS)))
                    @if change.chars().count() > MAX_DIFF_CHARACTERS {
                        small.cause { "This diff is truncated. The CSV file has both values in full." }
                    }
                }
            }
        }
    };
    Row::new(entry.id, cells)
}

/// Renders who acted, with what kind of caller that is, and the owner of a token.
fn author(visit: &Visit, entry: &AuditEntry) -> Markup {
    let only = |name: &str| visit.here_with(&[("actor", name)]);
    let is_name_claimed = entry.actor_kind == ActorKind::Stranger && who(&entry.actor) == entry.actor;
    html! {
        a.name href=(only(&entry.actor)) { (who(&entry.actor)) }
        @if matches!(entry.actor_kind, ActorKind::Token | ActorKind::Certificate) {
            span.quiet { " " (entry.actor_kind) }
        }
        @if is_name_claimed { span.quiet { " not signed in" } }
        @if let Some(owner) = &entry.owner { span.quiet { " of " } a.name href=(only(owner)) { (owner) } }
    }
}

fn as_lines(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => format!("{}\n", text.trim_end()),
        other => thenward_wire::yaml::write(other),
    }
}
