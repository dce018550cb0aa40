//! Searches reports and their events.

use serde_json::{Value, json};
use thenward_core::Result;
use thenward_model::fleet::report::{PuppetHeader, ResourceEvent, RunContent};
use thenward_query::{Answer, Entity, Row, Rows};
use thenward_store::{NodeRow, RunDetails, RunRow};
use thenward_wire::puppetdb_time;

use super::engine::Total;
use super::search::{Search, by_id, describe_node, href, nested_list};

const REPORTS_PER_READ: usize = 200;
/// The fields that are not in a run's row, so that a query which uses one must read the run's details too.
const FIELDS_IN_DETAILS: [&str; 11] = [
    "puppet_version",
    "report_format",
    "configuration_version",
    "producer",
    "catalog_uuid",
    "code_id",
    "job_id",
    "cached_catalog_status",
    "metrics",
    "logs",
    "resource_events",
];

impl Search<'_> {
    /// Searches `reports` or `events`. The database rules out as many runs as it can, since there are very many.
    pub(super) async fn reports(mut self, total: Total) -> Result<Rows> {
        let query = self.query;
        let search = self.db.report_search(query, &self.node_set);
        if search.is_exact && query.only_counts() {
            let count = self.db.reports_count(&search).await?;
            return Ok(Answer::of_count(query, count).finish());
        }
        let rows_needed =
            if query.summarizes() { None } else { query.limit.map(|limit| limit.saturating_add(query.offset)) };
        let with_details = query.entity == Entity::Events || query.uses(&FIELDS_IN_DETAILS);
        // Unless the database can count the matches exactly, a total takes a look at every candidate.
        let may_stop_when_full = search.is_exact || total == Total::NotNeeded;
        let nodes = std::mem::take(&mut self.nodes);
        let nodes = by_id(&nodes);

        let candidates = self.db.report_ids(&search, &query.order_by, rows_needed).await?;
        for ids in candidates.chunks(REPORTS_PER_READ) {
            for (run, details) in self.db.reports(ids, with_details).await? {
                let Some(node) = nodes.get(&run.node) else { continue };
                let details = details.map(|details| details.unpack()).transpose()?;
                self.offer_run(node, &run, details.unwrap_or_default())?;
            }
            if may_stop_when_full && self.answer.is_full() {
                break;
            }
        }
        let mut rows = self.answer.finish();
        if total == Total::Needed && search.is_exact && rows_needed.is_some() {
            rows.total = self.db.reports_count(&search).await? as usize;
        }
        Ok(rows)
    }

    fn offer_run(&mut self, node: &NodeRow, run: &RunRow, details: RunDetails) -> Result<()> {
        let row = &mut self.row;
        let header = details.header.unwrap_or_default();
        row.clear();
        describe_node(row, node, None);
        row.set("latest_report?", || node.record.report.as_ref().is_some_and(|latest| latest.id == run.id));
        row.set("environment", || run.report.environment.clone());
        row.set("configuration_version", || header.configuration_version.clone());
        // Open-source PuppetDB never says whether a change was corrective.
        row.set("corrective_change", || ());
        if self.query.entity == Entity::Events {
            self.offer_events(run, &details.content.events)
        } else {
            self.offer_report(run, header, &details.content)
        }
    }

    fn offer_events(&mut self, run: &RunRow, events: &[ResourceEvent]) -> Result<()> {
        self.row.set("report", || run.hash.as_deref().unwrap_or_default());
        self.row.set_time("run_start_time", Some(run.report.started_at));
        self.row.set_time("run_end_time", Some(run.report.finished_at));
        self.row.set_time("report_receive_time", Some(run.received_at));
        for event in events {
            for (name, value) in event_fields(event) {
                self.row.set(name, || value);
            }
            self.offer()?;
        }
        Ok(())
    }

    fn offer_report(&mut self, run: &RunRow, header: PuppetHeader, content: &RunContent) -> Result<()> {
        describe_report(&mut self.row, run, header);
        // The lists are costly to build, so the other fields are tested first.
        if !self.may_hold() {
            return Ok(());
        }
        let hash = run.hash.as_deref().unwrap_or_default();
        let route = |list: &str| format!("reports/{hash}/{list}");
        let row = &mut self.row;
        row.set("resource_events", || nested_list(&route("events"), content.events.iter().map(nested_event).collect()));
        row.set("logs", || json!({ "href": href(&route("logs")), "data": content.logs }));
        row.set("metrics", || json!({ "href": href(&route("metrics")), "data": content.metrics }));
        self.offer()
    }
}

fn describe_report(row: &mut Row, run: &RunRow, header: PuppetHeader) {
    row.set_time("start_time", Some(run.report.started_at));
    row.set_time("end_time", Some(run.report.finished_at));
    row.set_time("receive_time", Some(run.received_at));
    row.set("hash", || run.hash.clone());
    row.set("type", || "agent");
    row.set("status", || run.status.clone());
    row.set("noop", || run.report.noop);
    row.set("noop_pending", || run.noop_pending);
    row.set("transaction_uuid", || run.report.uuid.clone());
    row.set_time("producer_timestamp", Some(run.produced_at));
    row.set("producer", || header.producer);
    row.set("puppet_version", || header.puppet_version);
    row.set("report_format", || header.report_format);
    row.set("catalog_uuid", || header.catalog_uuid);
    row.set("code_id", || header.code_id);
    row.set("job_id", || header.job_id);
    row.set("cached_catalog_status", || header.cached_catalog_status);
}

/// An event as it appears in its report's `resource_events`.
fn nested_event(event: &ResourceEvent) -> Value {
    event_fields(event).into_iter().chain([("corrective_change", Value::Null)]).collect()
}

fn event_fields(event: &ResourceEvent) -> [(&'static str, Value); 13] {
    // In a containment path, a part with no brackets is a class.
    let class = event.containment_path.iter().flatten().rfind(|part| !part.is_empty() && !part.contains('['));
    [
        ("status", json!(event.status)),
        ("timestamp", puppetdb_time(event.at).into()),
        ("resource_type", json!(event.resource_type)),
        ("resource_title", json!(event.resource_title)),
        ("name", json!(event.name)),
        ("property", json!(event.property)),
        ("old_value", event.old_value.clone()),
        ("new_value", event.new_value.clone()),
        ("message", json!(event.message)),
        ("file", json!(event.file)),
        ("line", json!(event.line)),
        ("containment_path", json!(event.containment_path)),
        ("containing_class", json!(class)),
    ]
}
