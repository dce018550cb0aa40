//! Asking which nodes have something: selectors, packages, queries, comparisons and traits.

mod packages;
mod queries;
mod selectors;
mod traits;
mod updates;

use serde_json::{Value, json};
use thenward_core::Actor;
use thenward_model::access::account::AccountId;
use thenward_model::core::list::Paging;
use thenward_model::core::rights::{Access, Identity, Rights};
use thenward_model::fleet::inventory::View;
use thenward_wire::command::Command;

use crate::harness::{ADMIN, Site};

fn user(access: Access, nodes: Option<&str>) -> Actor {
    let rights = Rights { nodes: nodes.map(str::to_owned), ..access.into() };
    let identity = Identity { name: "user".into(), rights };
    Actor::Known { account: AccountId::User(1), identity, address: [127, 0, 0, 1].into() }
}

async fn submit(site: &Site, command: Command, node: &str, mut body: Value) {
    body["certname"] = node.into();
    body["environment"] = "production".into();
    body["producer_timestamp"] = "2026-01-01T00:00:00Z".into();
    site.services.ingest.submit(ADMIN, command.read(body.to_string().as_bytes()).unwrap()).await.unwrap();
}

/// `packages` has the name, version and provider of each package, with spaces between all of them.
async fn send_facts(site: &Site, node: &str, facts: Value, packages: &str) {
    let fields: Vec<_> = packages.split_whitespace().collect();
    let inventory: Vec<_> = fields.chunks(3).collect();
    submit(site, Command::ReplaceFacts, node, json!({ "values": facts, "package_inventory": inventory })).await;
}

async fn send_catalog(site: &Site, node: &str, class: &str, motd: &str) {
    let resources = json!([
        { "type": "Class", "title": class },
        { "type": "File", "title": "/etc/motd", "parameters": { "content": motd } },
        { "type": "File", "title": format!("/srv/{node}") },
        { "type": "Sshkey", "title": node, "exported": true },
    ]);
    submit(site, Command::ReplaceCatalog, node, json!({ "resources": resources, "edges": [] })).await;
}

/// Two web nodes on Debian, and a database on a system with rpm.
async fn add_fleet(site: &Site) {
    for (node, class, packages) in [
        ("web1", "Profile::Web", "openssl 3.0.9-1 apt  libstdc++6 12.2 apt  python3.11 3.11.2 apt"),
        ("web2", "Profile::Web", "openssl 3.0.11-1~deb12u2 apt  openssl 2.1.2 gem  rake 13.0 gem"),
        ("db1", "Profile::Db", "openssl 1:1.1.1k-9.el8 yum  only-on-db 1 yum"),
    ] {
        let facts = json!({ "role": &node[..node.len() - 1], "db_password": format!("secret of {node}") });
        send_facts(site, node, facts, packages).await;
        send_catalog(site, node, class, &format!("motd of {node}")).await;
    }
}

/// The names of the nodes that a selector matches, with spaces between them.
async fn matching(site: &Site, actor: &Actor, selector: &str) -> String {
    let view = View { q: Some(selector.into()), ..View::default() };
    let nodes = site.services.nodes.nodes(actor, &view, &Paging::default()).await.unwrap();
    Vec::from_iter(nodes.items.into_iter().map(|listed| listed.node.name)).join(" ")
}
