//! `thenward role`.

use std::path::PathBuf;

use reqwest::{Method, header};
use serde_json::json;
use thenward_model::core::text::count;
use thenward_model::fleet::node::{NodeDetail, NodeState};
use thenward_model::fleet::role::{Choice, Move, RoleChange, RoleStatus};

use super::client::{Client, part};
use super::output::{Format, headed, print, printable};
use crate::config::read_text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the roles, with their nodes counted
    List,
    /// Print one role's definition
    Show { name: String },
    /// Print every role, as the file that `apply` takes
    Export,
    /// Save a file of roles, all or none, and say which nodes move
    Apply {
        file: PathBuf,
        /// Only say what would happen
        #[arg(long)]
        preview: bool,
        /// Delete the roles that the file lacks
        #[arg(long)]
        replace: bool,
    },
    /// Delete a role, and say which nodes move
    Delete { name: String },
    /// Give a node a role whatever else says otherwise. With no role and no environment, remove its pin
    Pin {
        node: String,
        role: Option<String>,
        #[arg(long)]
        environment: Option<String>,
    },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        match self {
            Self::List => {
                let roles: Vec<RoleStatus> = client.all("roles", &()).await?;
                let row = |role: &RoleStatus| {
                    let counts =
                        [role.states.values().sum(), role.states.get(&NodeState::Failed).copied().unwrap_or(0)];
                    let rule = json!(role.definition)["match"].as_str().unwrap_or_default().to_owned();
                    vec![role.name.clone(), counts[0].to_string(), counts[1].to_string(), rule]
                };
                format.print(&roles, || headed(&["NAME", "NODES", "FAILED", "RULE"], &roles, row))
            }
            Self::Show { name } => {
                let role: RoleStatus = client.get(&format!("roles/{}", part(&name))).await?;
                format.print(&role, || {
                    printable(&thenward_wire::yaml::write(&json!(role.definition.clone().unwrap_or_default())), true)
                })
            }
            Self::Export => Ok(print(&client.send(Method::GET, "roles.yaml", |request| request).await?.text().await?)?),
            Self::Apply { file, preview, replace } => {
                let path = format!("roles.yaml?preview={preview}&replace={replace}");
                let text = read_text(&file)?;
                let saved = client.send(Method::PUT, &path, |request| {
                    request.header(header::CONTENT_TYPE, "application/yaml").body(text)
                });
                report(&client.read(saved.await?).await?, preview, format)
            }
            Self::Delete { name } => {
                let deleted = client.send(Method::DELETE, &format!("roles/{}", part(&name)), |request| request).await?;
                report(&client.read(deleted).await?, false, format)
            }
            Self::Pin { node, role, environment } => {
                let path = format!("nodes/{}/pin", part(&node));
                let pin = Choice { role, environment };
                let detail: NodeDetail =
                    client.read(client.send(Method::PUT, &path, |request| request.json(&pin)).await?).await?;
                format.print(&detail, || {
                    printable(&format!("{node} has {}\n", detail.node.role.as_deref().unwrap_or("no role")), true)
                })
            }
        }
    }
}

fn report(change: &RoleChange, is_preview: bool, format: Format) -> anyhow::Result<()> {
    let row = |it: &Move| {
        vec![it.node.clone(), it.from.role.clone().unwrap_or_default(), it.to.role.clone().unwrap_or_default()]
    };
    let moves =
        if change.moves.total == 0 { String::new() } else { headed(&["NODE", "FROM", "TO"], &change.moves.items, row) };
    let verb = if is_preview { "Would change" } else { "Changed" };
    let roles = count(change.roles.len(), "role");
    format.print(change, || {
        format!(
            "{verb} {roles}, moving {} and reclassifying {}\n{moves}",
            count(change.moves.total, "node"),
            change.reclassified
        )
    })
}
