//! Catalog history, impacts, trials and rollouts. A stand-in compiles here, and the server's tests use a real one.

mod history;
mod impacts;
mod rollouts;
mod trials;

use std::time::Duration;

use serde_json::{Value, json};
use thenward_core::Actor;
use thenward_model::access::account::AccountId;
use thenward_model::core::rights::{Access, Identity, Rights};
use thenward_services::RoleEdit;
use thenward_wire::command::Command;

use crate::harness::{ADMIN, Site};

fn user(access: Access, nodes: Option<&str>) -> Actor {
    let rights = Rights { nodes: nodes.map(str::to_owned), ..access.into() };
    let identity = Identity { name: "user".into(), rights };
    Actor::Known { account: AccountId::User(1), identity, address: [127, 0, 0, 1].into() }
}

/// Sends a command as a compiler does, a second after whatever came before.
async fn submit(site: &Site, command: Command, (node, environment): (&str, &str), mut body: Value) {
    site.store.clock().advance(Duration::from_secs(1));
    body["certname"] = node.into();
    body["environment"] = environment.into();
    body["producer_timestamp"] = json!(site.store.clock().now());
    site.services.ingest.submit(ADMIN, command.read(body.to_string().as_bytes()).unwrap()).await.unwrap();
}

async fn send_facts(site: &Site, place: (&str, &str), facts: Value) {
    submit(site, Command::ReplaceFacts, place, json!({ "values": facts })).await;
}

async fn send_catalog(site: &Site, place: (&str, &str), version: &str, resources: Value) {
    submit(site, Command::ReplaceCatalog, place, json!({ "version": version, "resources": resources, "edges": [] }))
        .await;
}

/// Reports a run that has just ended. It took no time and changed nothing, unless `fields` say otherwise.
async fn send_report(site: &Site, place: (&str, &str), fields: Value) {
    let now = site.store.clock().now() + Duration::from_secs(1);
    let mut report = json!({
        "start_time": now, "end_time": now, "transaction_uuid": format!("{}-{now}", place.0), "status": "unchanged",
        "noop": false, "noop_pending": false, "cached_catalog_status": "not_used", "configuration_version": "v1",
        "puppet_version": "8.10.0", "report_format": 12, "resources": [], "logs": [], "metrics": [],
    });
    report.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    submit(site, Command::StoreReport, place, report).await;
}

fn resource(reference: &str, parameters: Value) -> Value {
    let (kind, title) = reference.trim_start_matches("@@").trim_end_matches(']').split_once('[').unwrap();
    json!({ "type": kind, "title": title, "exported": reference.starts_with("@@"), "parameters": parameters })
}

fn file(path: &str, content: &str) -> Value {
    resource(&format!("File[{path}]"), json!({ "content": content }))
}

pub async fn set_roles(site: &Site, yaml: &str) {
    let roles = RoleEdit::read_all(ADMIN, yaml).unwrap();
    site.services.roles.edit_roles(ADMIN, &RoleEdit::Put(roles), false).await.unwrap();
}

/// The environment that the classifier gives a node, or `-` if it names none.
async fn classified(site: &Site, node: &str) -> String {
    site.services.roles.classification(ADMIN, node).await.unwrap().environment.unwrap_or("-".into())
}

/// Sends the query that a compile makes to collect every `Member`.
async fn collect_members(site: &Site, node: &str) {
    let query = json!(["and", ["=", "type", "Member"], ["=", "exported", true], ["not", ["=", "certname", node]]]);
    site.services.puppetdb.note_query(ADMIN, &query).await.unwrap();
}

async fn collects(site: &Site, node: &str) -> bool {
    site.store.read().node_named(node).await.unwrap().unwrap().record.collects
}
