//! Searches nodes and environments, which need nothing but the index.

use std::collections::BTreeSet;

use thenward_core::Result;

use super::search::{Search, describe_node};

impl Search<'_> {
    pub(super) fn nodes(&mut self) -> Result<()> {
        for node in std::mem::take(&mut self.nodes) {
            let row = &mut self.row;
            let record = &node.record;
            let report = record.report.as_ref();
            describe_node(row, &node, None);
            row.set_time("deactivated", record.deactivated_at);
            row.set_time("facts_timestamp", record.facts.as_ref().map(|stamp| stamp.received_at));
            row.set_time("catalog_timestamp", record.catalog.as_ref().map(|stamp| stamp.received_at));
            row.set_time("report_timestamp", report.map(|report| report.finished_at));
            row.set("facts_environment", || record.facts.as_ref()?.environment.clone());
            row.set("catalog_environment", || record.catalog.as_ref()?.environment.clone());
            row.set("report_environment", || report?.stamp.environment.clone());
            row.set("latest_report_hash", || Some(report?.hash.clone()));
            row.set("latest_report_status", || report?.status.clone());
            row.set("latest_report_noop", || Some(report?.noop));
            row.set("latest_report_noop_pending", || report?.noop_pending);
            row.set("latest_report_job_id", || report?.job_id.clone());
            row.set("cached_catalog_status", || report?.cached_catalog_status.clone());
            // Nothing here expires, and open-source PuppetDB never says whether a change was corrective.
            row.set("expired", || ());
            row.set("latest_report_corrective_change", || ());
            self.offer()?;
        }
        Ok(())
    }

    pub(super) fn environments(&mut self) -> Result<()> {
        let stamps = self.nodes.iter().flat_map(|node| node.record.stamps());
        let names: BTreeSet<_> = stamps.filter_map(|stamp| stamp.environment.clone()).collect();
        for name in names {
            self.row.set("name", || name);
            self.offer()?;
        }
        Ok(())
    }
}
