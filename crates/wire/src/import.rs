//! Rows of another PuppetDB's query API, turned back into what was submitted to it.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::fleet::catalog::CatalogHeader;

use crate::catalog::{Catalog, Graph};
use crate::command::RawReport;
use crate::json::convert;
use crate::{Content, Envelope, Malformed, Submission};

/// A row of `nodes`.
#[derive(Debug, Deserialize)]
pub struct Sighting {
    pub certname: String,
    pub deactivated: Option<DateTime<Utc>>,
    pub expired: Option<DateTime<Utc>>,
    pub facts_timestamp: Option<DateTime<Utc>>,
    pub catalog_timestamp: Option<DateTime<Utc>>,
    pub latest_report_hash: Option<String>,
}

#[derive(Deserialize)]
struct Head {
    certname: String,
    environment: Option<String>,
    producer: Option<String>,
    producer_timestamp: DateTime<Utc>,
    timestamp: Option<DateTime<Utc>>,
}

pub fn factset(mut row: Value) -> Result<Submission, Malformed> {
    let pair = |mut fact: Value| Some((fact.get("name")?.as_str()?.to_owned(), fact.get_mut("value")?.take()));
    let facts: JsonObject = take_list(&mut row, "facts").into_iter().filter_map(pair).collect();
    submission(row, Content::Facts(Value::from(facts).to_string()))
}

/// The row may lack its resources and edges.
pub fn catalog(mut row: Value) -> Result<Submission, Malformed> {
    let edge = |edge: Value| {
        let end = |end: &str| json!({ "type": edge[format!("{end}_type")], "title": edge[format!("{end}_title")] });
        json!({ "source": end("source"), "target": end("target"), "relationship": edge["relationship"] })
    };
    let graph = row.get("resources").is_some().then(|| {
        let mut resources = take_list(&mut row, "resources");
        for resource in resources.iter_mut().filter_map(Value::as_object_mut) {
            resource.remove("resource");
        }
        let edges: Value = take_list(&mut row, "edges").into_iter().map(edge).collect();
        Graph { resources: Value::from(resources).to_string(), edges: edges.to_string() }
    });
    let header: CatalogHeader = convert(row.clone(), "")?;
    let hash = convert(row["hash"].clone(), "hash")?;
    submission(row, Content::Catalog(Box::new(Catalog { header, hash, graph })))
}

pub fn report(row: Value) -> Result<Submission, Malformed> {
    let mut row = Value::from(convert::<JsonObject>(row, "")?);
    let status = |event: Value| {
        let mut status = convert::<JsonObject>(event, "resource_events")?;
        status.insert("events".into(), json!([status]));
        Ok(Value::from(status))
    };
    row["resources"] = take_list(&mut row, "resource_events").into_iter().map(status).collect::<Result<_, _>>()?;
    for list in ["logs", "metrics"] {
        row[list] = take_list(&mut row, list).into();
    }
    let hash = convert(row["hash"].take(), "hash")?;
    let received_at = convert(row["receive_time"].take(), "receive_time")?;
    let mut submission = convert::<RawReport>(row, "")?.submission();
    submission.envelope.received_at = received_at;
    if let Content::Run(run) = &mut submission.content
        && let Some(header) = &mut run.header
    {
        header.hash = hash;
    }
    Ok(submission)
}

/// PuppetDB wraps each list as `{"href": …, "data": […]}`, with `null` for none.
fn take_list(row: &mut Value, name: &str) -> Vec<Value> {
    match row.pointer_mut(&format!("/{name}/data")).map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}

fn submission(row: Value, content: Content) -> Result<Submission, Malformed> {
    let Head { certname, environment, producer, producer_timestamp, timestamp } = convert(row, "")?;
    let envelope = Envelope { environment, producer, produced_at: Some(producer_timestamp), received_at: timestamp };
    Ok(Submission { node: certname, envelope, content })
}
