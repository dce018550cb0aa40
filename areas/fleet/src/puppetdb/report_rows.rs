//! Fills the rows of `reports` and `events`.

use std::fmt::Write;

use serde::Serialize;
use serde_json::Value;
use thenward_model::fleet::report::{EventStatus, ResourceEvent};
use thenward_query::{Entity, Row};
use thenward_store::{HeaderFields, NodeRow, RunLists, RunRow};
use thenward_wire::puppetdb_time;

use super::search::{describe_node, href};

/// An event as it appears in its report's `resource_events`.
#[derive(Serialize)]
struct NestedEvent<'a> {
    status: EventStatus,
    timestamp: String,
    resource_type: &'a str,
    resource_title: &'a str,
    name: Option<&'a str>,
    property: Option<&'a str>,
    old_value: &'a Value,
    new_value: &'a Value,
    message: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<i64>,
    containment_path: Option<&'a [String]>,
    containing_class: Option<&'a str>,
    corrective_change: (),
}

/// Sets the fields that have one value in every row.
pub(super) fn describe_constants(row: &mut Row) {
    row.set_text("type", "agent");
    // Open-source PuppetDB never says whether a change was corrective.
    row.set("corrective_change", || ());
}

/// Starts a row with the fields that need no reading of the run's details.
pub(super) fn describe_run(row: &mut Row, entity: Entity, node: &NodeRow, run: &RunRow) {
    let report = &run.report;
    row.clear();
    describe_constants(row);
    describe_node(row, node, None);
    row.set("latest_report?", || node.record.report.as_ref().is_some_and(|latest| latest.id == run.id));
    row.set_optional_text("environment", report.environment.as_deref());
    if let Some(header) = &run.header {
        describe_header(row, header);
    }
    if entity == Entity::Events {
        row.set_optional_text("report", run.hash.as_deref());
        row.set_time("run_start_time", Some(report.started_at));
        row.set_time("run_end_time", Some(report.finished_at));
        row.set_time("report_receive_time", Some(run.received_at));
        return;
    }
    row.set_optional_text("hash", run.hash.as_deref());
    row.set_time("start_time", Some(report.started_at));
    row.set_time("end_time", Some(report.finished_at));
    row.set_time("receive_time", Some(run.received_at));
    row.set_time("producer_timestamp", Some(run.produced_at));
    row.set_optional_text("status", run.status.as_deref());
    row.set("noop", || report.noop);
    row.set("noop_pending", || run.noop_pending);
    row.set_optional_text("transaction_uuid", report.uuid.as_deref());
}

pub(super) fn describe_header(row: &mut Row, header: &HeaderFields) {
    for (name, text) in header.texts() {
        row.set_optional_text(name, text);
    }
    row.set("report_format", || header.report_format);
}

/// Sets a report's lists, each with the address of its own route.
pub(super) fn describe_lists(row: &mut Row, run: &RunRow, lists: &RunLists) {
    let hash = run.hash.as_deref().unwrap_or_default();
    let write_list = |json: &mut String, list: &str, data: &str| {
        let href = Value::from(href(&format!("reports/{hash}/{list}")));
        write!(json, r#"{{"data":{data},"href":{href}}}"#).expect("writing to a text does not fail");
    };
    row.set_json("logs", |json| write_list(json, "logs", lists.logs.get()));
    row.set_json("metrics", |json| write_list(json, "metrics", lists.metrics.get()));
    row.set_json("resource_events", |json| {
        // PuppetDB gives null for no events.
        let events = Some(Vec::from_iter(lists.events.iter().map(nested_event))).filter(|events| !events.is_empty());
        write_list(json, "events", &serde_json::to_string(&events).expect("an event has only text for keys"));
    });
}

/// Sets the fields of an event, apart from its time.
pub(super) fn describe_event(row: &mut Row, event: &ResourceEvent) {
    row.set_text("status", event.status.into());
    row.set_text("resource_type", &event.resource_type);
    row.set_text("resource_title", &event.resource_title);
    row.set_optional_text("name", event.name.as_deref());
    row.set_optional_text("property", event.property.as_deref());
    row.set("old_value", || event.old_value.clone());
    row.set("new_value", || event.new_value.clone());
    row.set_optional_text("message", event.message.as_deref());
    row.set_optional_text("file", event.file.as_deref());
    row.set("line", || event.line);
    row.set("containment_path", || event.containment_path.clone());
    row.set_optional_text("containing_class", containing_class(event));
}

fn nested_event(event: &ResourceEvent) -> NestedEvent<'_> {
    NestedEvent {
        status: event.status,
        timestamp: puppetdb_time(event.at),
        resource_type: &event.resource_type,
        resource_title: &event.resource_title,
        name: event.name.as_deref(),
        property: event.property.as_deref(),
        old_value: &event.old_value,
        new_value: &event.new_value,
        message: event.message.as_deref(),
        file: event.file.as_deref(),
        line: event.line,
        containment_path: event.containment_path.as_deref(),
        containing_class: containing_class(event),
        corrective_change: (),
    }
}

/// In a containment path, a part with no brackets is a class.
fn containing_class(event: &ResourceEvent) -> Option<&str> {
    event.containment_path.iter().flatten().map(String::as_str).rfind(|part| !part.is_empty() && !part.contains('['))
}
