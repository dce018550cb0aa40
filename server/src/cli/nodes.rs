//! `thenward nodes`.

use reqwest::{Method, RequestBuilder};
use thenward_model::core::list::{List, Paging};
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::{ListedNode, NodeList, View};
use thenward_model::fleet::node::{Node, NodeDetail};
use thenward_model::fleet::run::Run;
use thenward_model::fleet::selector::FactPath;

use super::client::{Client, path_segment};
use super::output::{Format, print, table, table_with_headings, time, warn};

const HEADINGS: [&str; 6] = ["NAME", "STATE", "PRESENCE", "ROLE", "ENVIRONMENT", "LAST_RUN"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes that a selector matches, or all
    List {
        /// A selector, such as 'role = "web" and state = "failed"', or part of a name
        selector: Option<String>,
        /// Facts to show, with commas between them
        #[arg(long, value_name = "FACTS")]
        columns: Option<String>,
        /// The selector field to sort by, or last_run. Put - before it for descending order
        #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
        sort: Option<String>,
    },
    /// Show one node and its last runs
    Show { name: String },
    /// Print a node's facts, as JSON
    Facts { name: String },
    /// Revoke a node's certificate, withdraw its exported resources and hide the node
    Decommission {
        name: String,
        #[arg(long)]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        match self {
            Self::List { selector, columns, sort } => list(client, format, View { q: selector, columns, sort }).await,
            Self::Show { name } => show(client, format, &name).await,
            Self::Facts { name } => {
                let detail: NodeDetail = client.get(&format!("nodes/{}", path_segment(&name))).await?;
                Ok(print(&format!("{:#}\n", serde_json::json!(detail.facts)))?)
            }
            Self::Decommission { name, reason } => {
                let path = format!("nodes/{}/decommission", path_segment(&name));
                let detail: NodeDetail = client.post(&path, &serde_json::json!({ "reason": reason })).await?;
                format.print(&detail, || format!("{name} is decommissioned\n"))
            }
        }
    }
}

async fn list(client: &Client, format: Format, view: View) -> anyhow::Result<()> {
    let nodes = client.get_all::<ListedNode>("nodes", &view).await?;
    if view.q.is_some() {
        let with_view = |request: RequestBuilder| request.query(&view).query(&Paging::first(1));
        warn(&client.call::<NodeList>(Method::GET, "nodes", with_view).await?.warnings);
    }
    let fact_paths = view.column_paths();
    let headings = [&HEADINGS[..], &fact_paths].concat();
    let row = |listed: &ListedNode| {
        let fact = |path: &&str| listed.columns.get(&FactPath::parse_bare(path)?.to_string()).map(as_text);
        cells(&listed.node).into_iter().chain(fact_paths.iter().map(fact).map(Option::unwrap_or_default)).collect()
    };
    format.print(&nodes, || table_with_headings(&headings, &nodes, row))
}

async fn show(client: &Client, format: Format, name: &str) -> anyhow::Result<()> {
    let detail: NodeDetail = client.get(&format!("nodes/{}", path_segment(name))).await?;
    let runs: List<Run> = client.get(&format!("nodes/{}/runs?limit=5", path_segment(name))).await?;
    if !detail.placement.conflict.is_empty() {
        warn(&[format!("This node's compiles fail, because it is in {}", detail.placement)]);
    } else if let [first, second] = &detail.placement.conflicting_traits[..] {
        warn(&[format!("This node's compiles fail, because its traits {first} and {second} disagree")]);
    }
    format.print(&detail, || {
        let fields = HEADINGS.into_iter().zip(cells(&detail.node)).map(|(heading, cell)| vec![heading.into(), cell]);
        let runs = table_with_headings(&["RUN", "STATE", "STARTED", "MESSAGE"], &runs.items, run_row);
        format!("{}\n{runs}", table(fields))
    })
}

fn run_row(run: &Run) -> Vec<String> {
    let report = &run.report;
    let message = report.message.clone().or_else(|| report.describe_changes()).unwrap_or_default();
    vec![run.id.to_string(), report.state.to_string(), time(Some(report.started_at)), message]
}

fn cells(node: &Node) -> [String; HEADINGS.len()] {
    let role = node.role.clone().unwrap_or_default();
    let environment = node.environment.clone().unwrap_or_default();
    [node.name.clone(), node.state.to_string(), node.presence.to_string(), role, environment, time(node.last_run_at)]
}
