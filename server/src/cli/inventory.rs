//! `thenward inventory`, which is a dynamic inventory for Ansible.

use std::collections::BTreeMap;

use anyhow::ensure;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use thenward_model::core::list::Paging;
use thenward_model::fleet::inventory::{NodeList, View};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector::Selector;

use super::client::Client;
use super::output::{print, warn};

#[derive(clap::Args)]
pub struct Options {
    /// Print every group and node, as Ansible asks for them. This is the default
    #[arg(long)]
    list: bool,
    /// Print the variables of one node
    #[arg(long, value_name = "NAME", conflicts_with = "list")]
    host: Option<String>,
    /// Only the nodes that this selector matches
    #[arg(long, value_name = "SELECTOR")]
    nodes: Option<String>,
    #[command(flatten)]
    client: Client,
}

impl Options {
    pub async fn run(self) -> anyhow::Result<()> {
        if let Some(selector) = &self.nodes {
            Selector::parse(selector)?;
        }
        let view = View { q: self.nodes, ..View::default() };
        if view.q.is_some() {
            let with_view = |request: RequestBuilder| request.query(&view).query(&Paging::first(1));
            warn(&self.client.call::<NodeList>(Method::GET, "nodes", with_view).await?.warnings);
        }
        let nodes: Vec<Node> = self.client.get_all("nodes", &view).await?;
        let answer = match self.host {
            Some(name) => nodes.iter().find(|node| node.name == name).map_or(json!({}), variables),
            None => inventory(&nodes)?,
        };
        Ok(print(&format!("{answer:#}\n"))?)
    }
}

fn inventory(nodes: &[Node]) -> anyhow::Result<Value> {
    let mut groups = BTreeMap::<String, Vec<&str>>::new();
    let mut sources = BTreeMap::new();
    for node in nodes {
        groups.entry("all".into()).or_default().push(&node.name);
        let of_role = node.role.iter().map(|role| ("role", role));
        for (kind, name) in of_role.chain(node.traits.iter().map(|name| ("trait", name))) {
            let group = group_name(kind, name);
            let first = *sources.entry(group.clone()).or_insert(name);
            ensure!(first == name, "The {kind}s {first} and {name} would both be the group {group}. Rename one");
            groups.entry(group).or_default().push(&node.name);
        }
    }
    let mut inventory = Value::from_iter(groups.into_iter().map(|(name, hosts)| (name, json!({ "hosts": hosts }))));
    let variables = Value::from_iter(nodes.iter().map(|node| (node.name.clone(), variables(node))));
    inventory["_meta"] = json!({ "hostvars": variables });
    Ok(inventory)
}

/// A group's name may have only letters, digits and underscores.
fn group_name(kind: &str, name: &str) -> String {
    format!("{kind}_{}", name.replace(|character: char| !character.is_ascii_alphanumeric(), "_"))
}

fn variables(node: &Node) -> Value {
    json!({
        "thenward_role": node.role.as_deref().map(as_plain_text),
        "thenward_traits": node.traits,
        "thenward_environment": node.environment.as_deref().map(as_plain_text),
        "thenward_state": node.state,
    })
}

/// Ansible runs a template in a variable on its own machine, and a node may report any text as its role.
fn as_plain_text(text: &str) -> Value {
    if text.contains('{') { json!({ "__ansible_unsafe": text }) } else { text.into() }
}
