//! Turns rows from another PuppetDB's query API back into the submissions that produced them.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::package::{self, Package};

use crate::catalog::{Catalog, Graph};
use crate::command::RawReport;
use crate::json::convert;
use crate::{Content, Envelope, Malformed, Submission};

/// A row of PuppetDB's `nodes` entity, which says how recent a node's facts, catalog and report are.
#[derive(Debug, Deserialize)]
pub struct PuppetDbNode {
    pub certname: String,
    pub deactivated: Option<DateTime<Utc>>,
    pub expired: Option<DateTime<Utc>>,
    pub facts_timestamp: Option<DateTime<Utc>>,
    pub catalog_timestamp: Option<DateTime<Utc>>,
    pub latest_report_hash: Option<String>,
}

/// The fields that rows of `factsets` and `catalogs` use to name their node and fill an [`Envelope`].
#[derive(Deserialize)]
struct RowHeader {
    certname: String,
    environment: Option<String>,
    producer: Option<String>,
    producer_timestamp: DateTime<Utc>,
    /// When the other PuppetDB received the data.
    timestamp: Option<DateTime<Utc>>,
}

/// A row of `package_inventory`.
#[derive(Deserialize)]
struct PackageRow {
    package_name: String,
    version: String,
    provider: String,
}

/// Converts a row of `factsets`, given its node's rows of `package_inventory`.
pub fn factset(mut row: Value, packages: Vec<Value>) -> Result<Submission, Malformed> {
    let json = Value::from(take_facts(&mut row)).to_string();
    let packages: Vec<PackageRow> = convert(packages.into(), "package_inventory")?;
    let to_package = |PackageRow { package_name, version, provider }| Package { name: package_name, version, provider };
    let packages = package::checked(packages.into_iter().map(to_package).collect());
    submission(row, Content::Facts { json, packages: Some(packages) })
}

/// Converts a row of `catalogs`. A row without its resources and edges gives a catalog without a graph.
pub fn catalog(mut row: Value) -> Result<Submission, Malformed> {
    let graph = row.get("resources").is_some().then(|| {
        let (resources, edges) = take_graph(&mut row);
        Graph { resources: Value::from(resources).to_string(), edges: Value::from(edges).to_string() }
    });
    let header: CatalogHeader = convert(row.clone(), "")?;
    let hash = convert(row["hash"].clone(), "hash")?;
    submission(row, Content::Catalog(Box::new(Catalog { header, hash, graph })))
}

/// Converts a row of `reports`. The run keeps the hash and the time of receipt that the other PuppetDB gave it.
pub fn report(row: Value) -> Result<Submission, Malformed> {
    let mut row = Value::from(convert::<JsonObject>(row, "")?);
    // A queried event also has its resource's fields, so each becomes the status of a resource with that one event.
    let to_status = |event: Value| {
        let mut status = convert::<JsonObject>(event, "resource_events")?;
        status.insert("events".into(), json!([status]));
        Ok(Value::from(status))
    };
    let events = take_list(&mut row, "resource_events");
    row["resources"] = events.into_iter().map(to_status).collect::<Result<_, _>>()?;
    for list in ["logs", "metrics"] {
        row[list] = take_list(&mut row, list).into();
    }
    let hash = convert(row["hash"].take(), "hash")?;
    let received_at = convert(row["receive_time"].take(), "receive_time")?;
    let mut submission = convert::<RawReport>(row, "")?.into_submission();
    submission.envelope.received_at = received_at;
    if let Content::Run(run) = &mut submission.content
        && let Some(header) = &mut run.header
    {
        header.hash = hash;
    }
    Ok(submission)
}

/// Takes the facts out of a row of `factsets`.
pub(crate) fn take_facts(row: &mut Value) -> JsonObject {
    let name_and_value = |mut fact: Value| {
        let name = fact.get("name")?.as_str()?.to_owned();
        Some((name, fact.get_mut("value")?.take()))
    };
    take_list(row, "facts").into_iter().filter_map(name_and_value).collect()
}

/// Takes the resources and the edges out of a row of `catalogs`, in the form that a command has.
pub(crate) fn take_graph(row: &mut Value) -> (Vec<Value>, Vec<Value>) {
    let mut resources = take_list(row, "resources");
    for resource in resources.iter_mut().filter_map(Value::as_object_mut) {
        // `resource` is PuppetDB's hash of the resource, which was not part of the submission.
        resource.remove("resource");
    }
    let convert_edge = |edge: Value| {
        let end = |end: &str| json!({ "type": edge[format!("{end}_type")], "title": edge[format!("{end}_title")] });
        json!({ "source": end("source"), "target": end("target"), "relationship": edge["relationship"] })
    };
    (resources, take_list(row, "edges").into_iter().map(convert_edge).collect())
}

/// Takes the named list out of a row. PuppetDB wraps each list as `{"href": …, "data": […]}`, with `null` for an empty
/// one.
pub(crate) fn take_list(row: &mut Value, name: &str) -> Vec<Value> {
    match row.pointer_mut(&format!("/{name}/data")).map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}

fn submission(row: Value, content: Content) -> Result<Submission, Malformed> {
    let head: RowHeader = convert(row, "")?;
    let envelope = Envelope {
        environment: head.environment,
        producer: head.producer,
        produced_at: Some(head.producer_timestamp),
        received_at: head.timestamp,
    };
    Ok(Submission { node: head.certname, envelope, content })
}
