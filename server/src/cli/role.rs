//! `thenward role`.

use std::path::PathBuf;

use reqwest::{Method, RequestBuilder, header};
use serde_json::json;
use thenward_model::core::text::count;
use thenward_model::fleet::node::{NodeDetail, NodeState};
use thenward_model::fleet::role::{Choice, Move, Placement, RoleChange, RoleStatus};

use super::client::{Client, path_segment};
use super::output::{Format, print, printable_lines, table_with_headings, warn};
use crate::config::read_text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the roles, with the number of nodes in each
    List,
    /// Print one role's definition
    Show { name: String },
    /// Print every role, as the file that `apply` takes
    Export,
    /// Save all the roles in a file, or none if any is invalid, and print which nodes change role
    Apply {
        file: PathBuf,
        /// Only print what would change
        #[arg(long)]
        preview: bool,
        /// Delete the roles that the file lacks
        #[arg(long)]
        replace: bool,
        /// Save the file even if that deletes a role which nodes have, or puts nodes in conflict
        #[arg(long)]
        force: bool,
    },
    /// Delete a role, and print which nodes change role
    Delete {
        name: String,
        /// Delete the role even if nodes have it
        #[arg(long)]
        force: bool,
    },
    /// Pin a node to a role or an environment, overriding all rules. With neither, remove the node's pin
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
                let roles: Vec<RoleStatus> = client.get_all("roles", &()).await?;
                format.print(&roles, || table_with_headings(&["NAME", "NODES", "FAILED", "RULE"], &roles, role_row))
            }
            Self::Show { name } => {
                let role: RoleStatus = client.get(&format!("roles/{}", path_segment(&name))).await?;
                let definition = json!(role.definition.clone().unwrap_or_default());
                format.print(&role, || printable_lines(&thenward_wire::yaml::write(&definition)))
            }
            Self::Export => Ok(print(&client.get_text("roles.yaml").await?)?),
            Self::Apply { file, preview, replace, force } => {
                let path = format!("roles.yaml?preview={preview}&replace={replace}&force={force}");
                let text = read_text(&file)?;
                let with_file =
                    |request: RequestBuilder| request.header(header::CONTENT_TYPE, "application/yaml").body(text);
                let change: RoleChange = client.call(Method::PUT, &path, with_file).await?;
                warn(&change.warnings);
                warn(&change.objections);
                let verb = if preview { "Would change" } else { "Changed" };
                format.print(&change, || describe_change(verb, &change))
            }
            Self::Delete { name, force } => {
                let path = format!("roles/{}?force={force}", path_segment(&name));
                let change = client.call(Method::DELETE, &path, |request| request).await?;
                format.print(&change, || describe_change("Changed", &change))
            }
            Self::Pin { node, role, environment } => {
                let path = format!("nodes/{}/pin", path_segment(&node));
                let pin = Choice { role, environment };
                let detail: NodeDetail = client.call(Method::PUT, &path, |request| request.json(&pin)).await?;
                if let Some(role) = &pin.role {
                    warn_if_undefined(client, role).await?;
                }
                let role = detail.node.role.as_deref().unwrap_or("no role");
                format.print(&detail, || printable_lines(&format!("{node} has {role}\n")))
            }
        }
    }
}

/// Warns of a role that nobody has defined, since its name may be misspelt.
async fn warn_if_undefined(client: &Client, name: &str) -> anyhow::Result<()> {
    let roles: Vec<RoleStatus> = client.get_all("roles", &()).await?;
    if !roles.iter().any(|role| role.name == name && role.definition.is_some()) {
        warn(&[format!("The role {name} is not defined, so the node gets only what the role base gives")]);
    }
    Ok(())
}

fn role_row(role: &RoleStatus) -> Vec<String> {
    let nodes = role.states.values().sum::<u64>();
    let failed = role.states.get(&NodeState::Failed).copied().unwrap_or(0);
    let rule = json!(role.definition)["match"].as_str().unwrap_or_default().to_owned();
    vec![role.name.clone(), nodes.to_string(), failed.to_string(), rule]
}

fn describe_change(verb: &str, change: &RoleChange) -> String {
    let roles = count(change.roles.len(), "role");
    let nodes = count(change.moves.total, "node");
    let mut text = format!("{verb} {roles}, moving {nodes} and reclassifying {}\n", change.reclassified);
    if change.moves.total > 0 {
        text += &table_with_headings(&["NODE", "FROM", "TO"], &change.moves.items, move_row);
    }
    text
}

fn move_row(Move { node, from, to, .. }: &Move) -> Vec<String> {
    let cell = |placement: &Placement| {
        let is_blank = placement.role.is_none() && placement.environment.is_none() && placement.conflict.is_empty();
        if is_blank { String::new() } else { placement.to_string() }
    };
    vec![node.clone(), cell(from), cell(to)]
}
