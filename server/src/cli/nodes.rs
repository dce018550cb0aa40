//! `thenward nodes`.

use thenward_model::core::list::List;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::{ListedNode, View};
use thenward_model::fleet::node::{Node, NodeDetail};
use thenward_model::fleet::run::Run;

use super::client::{Client, part};
use super::output::{Format, headed, print, table, time};

const HEADINGS: [&str; 6] = ["NAME", "STATE", "PRESENCE", "ROLE", "ENVIRONMENT", "LAST_RUN"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes that a selector matches, or all
    List {
        /// Such as 'role = "web" and state = "failed"'
        selector: Option<String>,
        /// Facts to show, with commas between them
        #[arg(long, value_name = "FACTS")]
        columns: Option<String>,
        /// A selector's field, or last_run; with - before it for descending
        #[arg(long, value_name = "FIELD", allow_hyphen_values = true)]
        sort: Option<String>,
    },
    /// Show one node and its last runs
    Show { name: String },
    /// Print a node's facts, as JSON
    Facts { name: String },
    /// Revoke a node, withdraw its exports and hide it
    Decommission {
        name: String,
        #[arg(long)]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        match self {
            Self::List { selector, columns, sort } => {
                let view = View { q: selector, columns, sort };
                let nodes = client.all::<ListedNode>("nodes", &view).await?;
                let facts = view.column_paths();
                let row = |listed: &ListedNode| {
                    let fact = |path: &&str| {
                        listed.columns.get(path.trim_start_matches("facts.")).map(as_text).unwrap_or_default()
                    };
                    cells(&listed.node).into_iter().chain(facts.iter().map(fact)).collect()
                };
                format.print(&nodes, || headed(&[&HEADINGS[..], &facts].concat(), &nodes, row))
            }
            Self::Show { name } => {
                let detail: NodeDetail = client.get(&format!("nodes/{}", part(&name))).await?;
                let runs: List<Run> = client.get(&format!("nodes/{}/runs?limit=5", part(&name))).await?;
                let fields =
                    HEADINGS.into_iter().zip(cells(&detail.node)).map(|(heading, cell)| vec![heading.into(), cell]);
                let run = |run: &Run| {
                    let report = &run.report;
                    vec![
                        run.id.to_string(),
                        report.state.to_string(),
                        time(Some(report.started_at)),
                        report.message.clone().unwrap_or_default(),
                    ]
                };
                format.print(&detail, || {
                    format!("{}\n{}", table(fields), headed(&["RUN", "STATE", "STARTED", "MESSAGE"], &runs.items, run))
                })
            }
            Self::Facts { name } => {
                let detail: NodeDetail = client.get(&format!("nodes/{}", part(&name))).await?;
                Ok(print(&format!("{:#}\n", serde_json::json!(detail.facts)))?)
            }
            Self::Decommission { name, reason } => {
                let path = format!("nodes/{}/decommission", part(&name));
                let detail: NodeDetail = client.post(&path, &serde_json::json!({ "reason": reason })).await?;
                format.print(&detail, || format!("{name} is decommissioned\n"))
            }
        }
    }
}

fn cells(node: &Node) -> [String; HEADINGS.len()] {
    let [role, environment] = [&node.role, &node.environment].map(|text| text.clone().unwrap_or_default());
    [node.name.clone(), node.state.to_string(), node.presence.to_string(), role, environment, time(node.last_run_at)]
}
