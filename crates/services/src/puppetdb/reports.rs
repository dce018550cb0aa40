//! Reports and their events.

use serde_json::{Value, json};
use thenward_model::fleet::report::{PuppetHeader, ResourceEvent};
use thenward_query::{Answer, Entity, Row, Rows};
use thenward_store::{NodeRow, RunDetails, RunRow};
use thenward_wire::puppetdb_time;

use super::{Search, by_id, describe_node, nested};
use crate::Result;

const AT_ONCE: usize = 200;
const FROM_DETAILS: [&str; 11] = [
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
    pub(super) async fn reports(mut self, with_total: bool) -> Result<Rows> {
        let query = self.query;
        let mut db = self.services.store.read();
        let search = db.report_search(query, &self.node_set);
        if search.is_exact && query.only_counts() {
            return Ok(Answer::of_count(query, db.reports_count(&search).await?).finish());
        }
        let needed = query.limit.filter(|_| !query.summarizes()).map(|limit| limit.saturating_add(query.offset));
        let nodes = std::mem::take(&mut self.nodes);
        let with_details = query.entity == Entity::Events || query.uses(&FROM_DETAILS);
        let nodes = by_id(&nodes);
        for ids in db.reports_found(&search, &query.order_by, needed).await?.chunks(AT_ONCE) {
            for (run, details) in db.reports(ids, with_details).await? {
                if let Some(node) = nodes.get(&run.node) {
                    self.offer_run(
                        node,
                        &run,
                        details.map(|details| details.unpack()).transpose()?.unwrap_or_default(),
                    )?;
                }
            }
            if self.answer.is_full() && (search.is_exact || !with_total) {
                break;
            }
        }
        let mut rows = self.answer.finish();
        if with_total && search.is_exact && needed.is_some() {
            rows.total = db.reports_count(&search).await? as usize;
        }
        Ok(rows)
    }

    fn offer_run(&mut self, node: &NodeRow, run: &RunRow, RunDetails { header, content }: RunDetails) -> Result<()> {
        let row = &mut self.row;
        let header = header.unwrap_or_default();
        let hash = run.hash.as_deref().unwrap_or_default();
        row.clear();
        describe_node(row, node, None);
        row.set("latest_report?", || node.record.report.as_ref().is_some_and(|latest| latest.id == run.id));
        row.set("environment", || run.report.environment.clone());
        row.set("configuration_version", || header.configuration_version.clone());
        // Open-source PuppetDB never says.
        row.set("corrective_change", || ());
        let times = [run.report.started_at, run.report.finished_at, run.received_at];
        if self.query.entity == Entity::Events {
            row.set("report", || hash);
            ["run_start_time", "run_end_time", "report_receive_time"]
                .into_iter()
                .zip(times)
                .for_each(|(name, at)| row.set_time(name, Some(at)));
            for event in &content.events {
                event_fields(event).into_iter().for_each(|(name, value)| self.row.set(name, || value));
                self.offer()?;
            }
            return Ok(());
        }
        ["start_time", "end_time", "receive_time"]
            .into_iter()
            .zip(times)
            .for_each(|(name, at)| row.set_time(name, Some(at)));
        describe_report(row, run, header);
        if self.may_hold() {
            let event = |event| event_fields(event).into_iter().chain([("corrective_change", Value::Null)]).collect();
            self.row.set("resource_events", || {
                nested(format!("reports/{hash}/events"), content.events.iter().map(event).collect())
            });
            self.row
                .set("logs", || json!({ "href": format!("/pdb/query/v4/reports/{hash}/logs"), "data": content.logs }));
            self.row.set(
                "metrics",
                || json!({ "href": format!("/pdb/query/v4/reports/{hash}/metrics"), "data": content.metrics }),
            );
            self.offer()?;
        }
        Ok(())
    }
}

fn describe_report(row: &mut Row, run: &RunRow, header: PuppetHeader) {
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

fn event_fields(event: &ResourceEvent) -> [(&'static str, Value); 13] {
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
