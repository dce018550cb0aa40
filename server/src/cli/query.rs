//! `thenward query`.

use reqwest::Method;
use serde_json::{Value, json};
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::query::SavedQuery;

use super::client::{Client, path_segment};
use super::output::{Format, print, table};

#[derive(clap::Args)]
pub struct Options {
    /// The query, in PQL or as PuppetDB's AST, such as 'nodes[certname] { latest_report_status = "failed" }'
    #[arg(required_unless_present = "saved")]
    query: Option<String>,
    /// Run the saved query that has this name
    #[arg(long, value_name = "NAME", conflicts_with = "query")]
    saved: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    client: Client,
    #[command(flatten)]
    format: Format,
}

impl Options {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = &self.client;
        let query = match self.saved {
            Some(name) => client.get::<SavedQuery>(&format!("queries/{}", path_segment(&name))).await?.text.query,
            None => self.query.unwrap_or_default(),
        };
        if self.csv {
            let response = client.send(Method::GET, "query.csv", |request| request.query(&[("query", &query)])).await?;
            return Ok(print(&response.text().await?)?);
        }
        let rows: Vec<Value> = client.post("query", &json!({ "query": query })).await?;
        if rows.is_empty() && !self.format.json {
            eprintln!("No row matches");
        }
        self.format.print(&rows, || as_table(&rows, &query))
    }
}

/// Lines up the rows under their keys, in the order in which the query's projection names them, or else with `certname`
/// first. A row that is a plain value is a line of its own.
fn as_table(rows: &[Value], query: &str) -> String {
    let Some(Value::Object(first)) = rows.first() else { return table(rows.iter().map(|row| vec![as_text(row)])) };
    let mut columns: Vec<_> = first.keys().cloned().collect();
    let projection = query.split('{').next().unwrap_or_default();
    let named: Vec<_> = projection.split(|character: char| "[](),".contains(character)).map(str::trim).collect();
    columns.sort_by_key(|column| (named.iter().position(|name| name == column), column != "certname"));
    let cell = |value: &Value| if value.is_null() { String::new() } else { as_text(value) };
    let cells = |row: &Value| columns.iter().map(|column| cell(&row[column])).collect();
    table(std::iter::once(columns.clone()).chain(rows.iter().map(cells)))
}
