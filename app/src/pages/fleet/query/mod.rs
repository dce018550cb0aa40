//! `/query`: asks a query in PQL, and shows its answer as a table.

mod saved;

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::query::QueryTable;
use thenward_services::Error;

use super::nodes::selection;
use crate::pages::prelude::*;

const ROWS_PER_PAGE: u32 = 500;
const MAX_CELL_CHARS: usize = 300;
/// Each example is what it asks, and its query.
const EXAMPLES: [(&str, &str); 6] = [
    ("Nodes whose last run failed", r#"nodes[certname, report_timestamp] { latest_report_status = "failed" }"#),
    ("Nodes by operating system", "inventory[facts.os.name, count()] { group by facts.os.name }"),
    ("Nodes with a class", r#"resources[certname, title] { type = "Class" and title ~ "^Profile::" }"#),
    ("Versions of a package", r#"package_inventory[certname, version] { package_name = "openssl" }"#),
    (
        "Resources that are failing",
        r#"events[certname, resource_type, resource_title] { latest_report? = true and status = "failure" }"#,
    ),
    ("Exported resources", "resources[certname, type, title] { exported = true }"),
];

/// The text that is in the input.
#[derive(Deserialize)]
struct Typed {
    text: String,
}

pub fn add_routes(routes: &mut Routes) {
    routes.page("/query", page);
    routes.call("complete-query", complete);
    routes.action("save-query", saved::save);
    routes.action("delete-query", saved::delete);
}

fn query_path(query: &str) -> String {
    link("/query", &[("query", query)])
}

async fn page(visit: &Visit) -> Result<Page> {
    let saved_queries = visit.services.queries.saved_queries(&visit.actor).await?;
    let query = visit.query.text("query");
    let fields = html! {
        input name="query" value=(query) aria-label="Query" list="queries" autocomplete="off" spellcheck="false"
            placeholder=(EXAMPLES[0].1);
        button.primary { "Ask" }
    };
    let mut is_valid = false;
    let result = if query.is_empty() {
        examples()
    } else {
        match visit.services.queries.table(&visit.actor, query, &visit.query.paging(ROWS_PER_PAGE)).await {
            Ok(table) => {
                is_valid = true;
                answer_card(visit, &table, &selection::saved_workflows(visit).await?)
            }
            Err(error) => refusal(visit, query, error).await?,
        }
    };
    let content = html! {
        (filter_form(visit, &["query"], fields))
        div.toolbar {
            (saved::chips(&saved_queries, query))
            @if !query.is_empty() { a.button href="/query" { "Examples" } }
            @if is_valid {
                @if visit.may(Permission::Operate) { (saved::forms(&saved_queries, query)) }
                a.button href=(link("/api/v1/query.csv", &[("query", query)])) rel="external" { "CSV" }
            }
        }
        (result)
    };
    Ok(Page::new("Query", content).still())
}

async fn complete(visit: &Visit, typed: Typed) -> Result<Vec<String>> {
    Ok(visit.services.queries.complete(&visit.actor, &typed.text).await?)
}

fn examples() -> Markup {
    let row = |(about, query): (&str, &str)| {
        Row::new(about, html! { td { a href=(query_path(query)) { (about) } } td.code.wide { (query) } })
    };
    titled_card("Examples", Table::new(&["Question", "Query in PQL"], EXAMPLES.map(row)))
}

/// Shows why a query was refused, and marks the place of its mistake.
async fn refusal(visit: &Visit, query: &str, error: Error) -> Result<Markup> {
    let is_mistake = matches!(error, Error::Invalid(_)) && !query.starts_with('[');
    let column = if is_mistake { visit.services.queries.position_of_mistake(&visit.actor, query).await? } else { None };
    let marked = column.map(|column| {
        let (before, rest) = query.split_at(query.char_indices().nth(column - 1).map_or(query.len(), |(at, _)| at));
        let ends_word = |(at, character): &(usize, char)| *at > 0 && !character.is_alphanumeric() && *character != '_';
        let (word, after) = rest.split_at(rest.char_indices().find(ends_word).map_or(rest.len(), |(at, _)| at));
        html! { pre.mistake { (before) mark { @if word.is_empty() { " " } @else { (word) } } (after) } }
    });
    Ok(html! { (visit.show_failure(error.into())) @if let Some(marked) = marked { (marked) } })
}

fn answer_card(visit: &Visit, answer: &QueryTable, workflows: &[String]) -> Markup {
    let name_column = answer.columns.iter().position(|column| column == "certname");
    let names: BTreeSet<_> = answer.rows.iter().filter_map(|row| row[name_column?].as_str()).collect();
    let is_first_page = visit.query.get("cursor").is_none();
    let is_whole = is_first_page && answer.next.is_none();
    let row = |(position, cells): (usize, &Vec<Value>)| {
        let cells = cells.iter().enumerate().map(|(column, value)| cell(value, name_column == Some(column)));
        Row::new(position, html! { @for cell in cells { (cell) } })
    };
    let footer = html! {
        @if !is_whole {
            footer.pager {
                span { "The result has more rows than this page. The CSV has them all." }
                @if !is_first_page { a.button href=(visit.here_with(&[])) { "First page" } }
                @if let Some(next) = &answer.next {
                    a.button href=(visit.here_with(&[("cursor", next)])) { "Next page" }
                }
            }
        }
    };
    let head = html! { @for column in &answer.columns { th.code { (column) } } };
    let table = Table::with_head(head, answer.rows.iter().enumerate().map(row))
        .or_empty(empty("No row matches", "Type and class names are capitalised in PQL, as in Profile::Web."))
        .footer(footer);
    html! {
        section.card.selection {
            header {
                h2 { (count(answer.rows.len(), "row")) @if !is_whole { " on this page" } }
                @if !names.is_empty() { (selection::form_for_named(visit, &names, workflows)) }
            }
            (table)
        }
    }
}

fn cell(value: &Value, is_name: bool) -> Markup {
    match value {
        Value::String(name) if is_name => html! { td { (node_link(name)) } },
        Value::Null => html! { td.quiet { "–" } },
        other => html! { td.code.value { (shorten(&as_text(other), MAX_CELL_CHARS)) } },
    }
}
