//! Speaks to the fleet listener as a Puppet Server does.

use std::io::Write;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Client, Site};

pub const COMPILER: &str = "puppet.lab.test";
/// With this in its config file, the server gives each refused command its own status in place of 503.
pub const PLAIN_REFUSALS: &str = "[commands]\nbeside_puppetdb = false\n";

impl Site {
    /// Returns a fleet client with a certificate for `name` from the site's CA.
    pub fn client_as(&self, name: &str) -> Client {
        if !self.path(name).exists() {
            self.issue(name);
        }
        let identity = self.read(&format!("{name}/key.pem")) + &self.read(&format!("{name}/cert.pem"));
        Client::secure(self.fleet_url(), &self.read("data/ca.pem"), Some(identity))
    }

    /// Returns a fleet client with the Puppet Server's certificate.
    pub fn compiler(&self) -> Client {
        self.client_as(COMPILER)
    }

    /// Returns a fleet client with no certificate.
    pub fn anonymous(&self) -> Client {
        Client::secure(self.fleet_url(), &self.read("data/ca.pem"), None)
    }
}

impl Client {
    /// Sends a PuppetDB command with an arbitrary body, compressed with gzip.
    pub async fn command_bytes(&self, command: &str, node: &str, body: &[u8]) -> (u16, Value) {
        let version = match command {
            "replace_facts" => "5",
            "replace_catalog" => "9",
            "store_report" => "8",
            _ => "3",
        };
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(body).unwrap();
        let request = self.request(Method::POST, "/pdb/cmd/v1").query(&[
            ("command", command),
            ("version", version),
            ("certname", node),
        ]);
        self.send(request.header("content-encoding", "gzip").body(gzip.finish().unwrap())).await
    }

    pub async fn command(&self, command: &str, payload: &Value) -> (u16, Value) {
        self.command_bytes(command, payload["certname"].as_str().unwrap(), payload.to_string().as_bytes()).await
    }

    /// Sends the PuppetDB command that the payload's fields imply, and asserts that the server accepts it.
    pub async fn submit(&self, payload: Value) {
        let kinds = [("values", "replace_facts"), ("edges", "replace_catalog"), ("start_time", "store_report")];
        let command = kinds
            .into_iter()
            .find(|(field, _)| payload.get(field).is_some())
            .map_or("deactivate_node", |(_, command)| command);
        let (status, body) = self.command(command, &payload).await;
        assert!(status == 200 && body["uuid"].is_string(), "{body}");
    }

    pub async fn pql(&self, query: &str) -> Value {
        let (status, rows) = self.post("/pdb/query/v4", json!({ "query": query })).await;
        assert_eq!(status, 200, "{query}: {rows}");
        rows
    }

    /// Returns the titles of the exported resources that a collector on `node` gets.
    pub async fn collect(&self, node: &str, kind: &str, pool: &str) -> Vec<String> {
        let query = json!([
            "and",
            ["=", "type", kind],
            ["=", "exported", true],
            ["not", ["=", "certname", node]],
            ["=", ["parameter", "pool"], pool]
        ]);
        let rows = self
            .send(self.request(Method::GET, "/pdb/query/v4/resources").query(&[("query", query.to_string())]))
            .await
            .1;
        super::column(&rows, "title").into_iter().map(str::to_owned).collect()
    }
}

/// Returns a timestamp before a "now" that is fixed for the whole test, so that a command can be repeated exactly.
pub fn minutes_ago(minutes: i64) -> String {
    static NOW: std::sync::LazyLock<DateTime<Utc>> = std::sync::LazyLock::new(Utc::now);
    (*NOW - TimeDelta::minutes(minutes)).to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Adds `fields` to a JSON object, replacing any of the same name.
pub fn with(mut payload: Value, fields: Value) -> Value {
    payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    payload
}

/// Builds the payload of `deactivate_node`. In this and the other payloads, `age` is in minutes.
pub fn deactivation(node: &str, age: i64) -> Value {
    json!({ "certname": node, "producer_timestamp": minutes_ago(age) })
}

fn envelope(node: &str, age: i64, fields: Value) -> Value {
    with(with(deactivation(node, age), json!({ "environment": "production", "producer": COMPILER })), fields)
}

pub fn facts(node: &str, age: i64, values: Value) -> Value {
    envelope(node, age, json!({ "values": values }))
}

pub fn catalog(node: &str, age: i64, resources: Value) -> Value {
    envelope(node, age, json!({ "version": "1", "resources": resources, "edges": [] }))
}

/// Builds an exported `Member` resource, which has a secret among its parameters.
pub fn export(title: &str, pool: &str) -> Value {
    json!({
        "type": "Member",
        "title": title,
        "exported": true,
        "tags": ["member"],
        "parameters": { "pool": pool, "password": "hunter2" },
    })
}

/// Builds the report of a run that changed nothing, unless `fields` say otherwise.
pub fn report(node: &str, age: i64, fields: Value) -> Value {
    let quiet = json!({
        "start_time": minutes_ago(age + 1), "end_time": minutes_ago(age), "transaction_uuid": format!("{node}-{age}"),
        "status": "unchanged", "noop": false, "noop_pending": false, "cached_catalog_status": "not_used",
        "configuration_version": "v1", "puppet_version": "8.10.0", "report_format": 12,
        "resources": [], "logs": [], "metrics": [],
    });
    envelope(node, age, with(quiet, fields))
}

/// Builds the fields for a [`report`] of a run that failed with `message`.
pub fn failing(message: &str) -> Value {
    json!({ "status": "failed", "logs": [{ "level": "err", "source": "Puppet", "message": message }] })
}

/// Builds the fields for a [`report`] of a run that changed a file, with a secret in its event and its log.
pub fn changing(title: &str) -> Value {
    let event = json!({
        "status": "success",
        "timestamp": minutes_ago(0),
        "property": "content",
        "old_value": "a",
        "new_value": "hunter2",
        "message": "now hunter2",
    });
    json!({
        "status": "changed",
        "resources": [{
            "resource_type": "File",
            "resource_title": title,
            "timestamp": minutes_ago(0),
            "events": [event],
        }],
        "logs": [{ "level": "notice", "source": "File", "message": "+password=hunter2" }],
    })
}
