//! Searches nodes, environments and producers, which need nothing but the index.

use std::collections::BTreeSet;

use thenward_core::Result;
use thenward_store::record::Stamp;

use super::search::{Search, describe_node};

impl Search<'_> {
    pub(super) fn nodes(&mut self) -> Result<()> {
        for node in std::mem::take(&mut self.nodes) {
            if self.is_done() {
                break;
            }
            let row = &mut self.row;
            let record = &node.record;
            let report = record.report.as_ref();
            describe_node(row, &node, None);
            row.set_time("deactivated", record.deactivated_at);
            row.set_time("facts_timestamp", record.facts.as_ref().map(|stamp| stamp.received_at));
            row.set_time("catalog_timestamp", record.catalog.as_ref().map(|stamp| stamp.received_at));
            row.set_time("report_timestamp", report.map(|report| report.finished_at));
            row.set_optional_text("facts_environment", environment_of(record.facts.as_ref()));
            row.set_optional_text("catalog_environment", environment_of(record.catalog.as_ref()));
            row.set_optional_text("report_environment", environment_of(report.map(|report| &report.stamp)));
            row.set_optional_text("latest_report_hash", report.map(|report| report.hash.as_str()));
            row.set_optional_text("latest_report_status", report.and_then(|report| report.status.as_deref()));
            row.set("latest_report_noop", || Some(report?.noop));
            row.set("latest_report_noop_pending", || report?.noop_pending);
            row.set("latest_report_job_id", || report?.job_id.clone());
            let cached_status = report.and_then(|report| report.cached_catalog_status.as_deref());
            row.set_optional_text("cached_catalog_status", cached_status);
            row.set("expires_facts", || record.may_expire());
            row.set_time("expires_facts_updated", record.expiration.as_ref().map(|expiration| expiration.said_at));
            // An expired node is shown as deactivated. Open-source PuppetDB never says whether a change was
            // corrective.
            row.set("expired", || ());
            row.set("latest_report_corrective_change", || ());
            self.offer()?;
        }
        Ok(())
    }

    /// Searches the environments or the producers of each node's latest facts, catalog and report.
    pub(super) fn names_in_stamps(&mut self, name_in: fn(&Stamp) -> &Option<String>) -> Result<()> {
        let nodes = std::mem::take(&mut self.nodes);
        let stamps = nodes.iter().flat_map(|node| node.record.stamps());
        let names: BTreeSet<_> = stamps.filter_map(|stamp| name_in(stamp).as_deref()).collect();
        for name in names {
            self.row.set_text("name", name);
            self.offer()?;
        }
        Ok(())
    }
}

fn environment_of(stamp: Option<&Stamp>) -> Option<&str> {
    stamp?.environment.as_deref()
}
