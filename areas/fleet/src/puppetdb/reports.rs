//! Searches reports and their events.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use thenward_core::Result;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::report::PuppetHeader;
use thenward_query::{Answer, Entity, Row, Rows};
use thenward_store::{NodeRow, PackedDetails, ReportScope, ReportSearch, RunRow};

use super::engine::Total;
use super::report_rows::{describe_constants, describe_event, describe_header, describe_lists, describe_run};
use super::search::{Search, by_id};

const RUNS_PER_READ: usize = 100;
const DETAILS_PER_READ: usize = 20;
/// A run that is being offered is in memory as JSON, as parsed values, and in its row.
const UNPACKED_COPIES: usize = 3;
/// A query that may stop at its limit first lists this many runs, and then [`LISTING_GROWTH`] times more each time.
const FIRST_LISTING: usize = 200;
const LISTING_GROWTH: usize = 16;
/// How many sets of shared events one query remembers as not matching.
const MAX_RULED_OUT: usize = 50_000;
/// The fields of a report that only its details hold.
const LISTS: [&str; 3] = ["metrics", "logs", "resource_events"];
const HEADER_FIELDS: [&str; 8] = [
    "puppet_version",
    "report_format",
    "configuration_version",
    "producer",
    "catalog_uuid",
    "code_id",
    "job_id",
    "cached_catalog_status",
];

/// What a search of runs keeps from one run to the next.
struct RunScan<'a> {
    nodes: HashMap<NodeId, &'a NodeRow>,
    uses_header: bool,
    uses_content: bool,
    /// Whether the search may end once the answer is full.
    may_stop: bool,
    /// The fields of one event that the filter reads, with nothing of its run.
    event_row: Row,
    /// The digests of the shared events of which none can match, whichever run has them.
    ruled_out: HashSet<String>,
}

impl Search<'_> {
    /// Searches `reports` or `events`. The database rules out as many runs as it can, since there are very many.
    pub(super) async fn reports(mut self, total: Total) -> Result<Rows> {
        let query = self.query;
        describe_constants(&mut self.row);
        if !self.may_hold() {
            return Ok(self.answer.finish());
        }
        let nodes = std::mem::take(&mut self.nodes);
        let scope = match query.filter.required("latest_report?").as_deref() {
            Some([Value::Bool(true)]) => ReportScope::Latest(latest_reports(&nodes)),
            _ => ReportScope::Nodes(&self.node_set),
        };
        let searches = self.db.report_searches(query, &scope).await?;
        let exact_search = searches.first().filter(|search| search.is_exact && searches.len() == 1);
        if let Some(search) = exact_search.filter(|_| query.only_counts()) {
            let count = self.db.reports_count(search).await?;
            return Ok(Answer::of_count(query, count).finish());
        }

        let rows_needed = query.limit.filter(|_| !query.summarizes()).map(|limit| limit.saturating_add(query.offset));
        let mut scan = RunScan {
            nodes: by_id(&nodes),
            uses_header: query.uses(&HEADER_FIELDS),
            uses_content: query.entity == Entity::Events || query.uses(&LISTS),
            // Unless the database can count the matches exactly, a total takes a look at every candidate.
            may_stop: exact_search.is_some() || total == Total::NotNeeded,
            event_row: Row::for_filter(&query.filter),
            ruled_out: HashSet::new(),
        };
        for search in &searches {
            // An exact search may be cut to the limit only if the total does not come from the rows that are offered.
            let limit = rows_needed.filter(|_| scan.may_stop);
            if limit.is_some() && !search.is_exact && query.order_by.is_empty() {
                self.offer_until_full(&mut scan, search).await?;
            } else {
                let ids = self.db.report_ids(search, &query.order_by, limit).await?;
                self.offer_runs(&mut scan, &ids).await?;
            }
        }
        let mut rows = self.answer.finish();
        if let Some(search) = exact_search.filter(|_| total == Total::Needed && rows_needed.is_some()) {
            rows.total = self.db.reports_count(search).await? as usize;
        }
        Ok(rows)
    }

    /// Lists the runs in growing parts, so that a query whose first runs fill its limit does not list them all.
    async fn offer_until_full(&mut self, scan: &mut RunScan<'_>, search: &ReportSearch) -> Result<()> {
        let mut after = 0;
        let mut size = FIRST_LISTING;
        while !self.answer.is_full() {
            let ids = self.db.report_ids_after(search, after, size).await?;
            self.offer_runs(scan, &ids).await?;
            let Some(last) = ids.get(size - 1) else { break };
            after = *last;
            size = size.saturating_mul(LISTING_GROWTH);
        }
        Ok(())
    }

    /// Offers these runs, and reads the details only of those that the other fields do not rule out.
    async fn offer_runs(&mut self, scan: &mut RunScan<'_>, ids: &[i64]) -> Result<()> {
        let _held = self.hold(size_of_val(ids))?;
        for ids in ids.chunks(RUNS_PER_READ) {
            self.checkpoint()?;
            let mut runs = self.db.reports(ids).await?;
            runs.retain(|run| self.start_row(scan, run) && self.may_hold());
            for runs in runs.chunks(DETAILS_PER_READ) {
                self.offer_with_details(scan, runs).await?;
                if scan.may_stop && self.answer.is_full() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Reads the details that the query needs of a few runs, and offers the runs.
    async fn offer_with_details(&mut self, scan: &mut RunScan<'_>, runs: &[RunRow]) -> Result<()> {
        let needs_details = |run: &&RunRow| scan.uses_content || (scan.uses_header && run.header.is_none());
        let wanted: Vec<_> = runs.iter().filter(needs_details).map(|run| run.id).collect();
        let mut details = HashMap::new();
        if !wanted.is_empty() {
            details.extend(self.db.packed_details(&wanted).await?);
        }
        let _held = self.hold(bytes_to_offer(&details))?;
        for run in runs {
            self.start_row(scan, run);
            match details.get(&run.id) {
                Some(details) if self.query.entity == Entity::Events => self.offer_events(scan, run, details)?,
                Some(details) => self.offer_report(run, details)?,
                // Retention has deleted the run since it was read.
                None if wanted.contains(&run.id) => {}
                None => self.offer()?,
            }
            if scan.may_stop && self.answer.is_full() {
                break;
            }
        }
        Ok(())
    }

    /// Starts the row of a run, and says whether the run is of a node that the query is about.
    fn start_row(&mut self, scan: &RunScan<'_>, run: &RunRow) -> bool {
        let Some(node) = scan.nodes.get(&run.node) else { return false };
        describe_run(&mut self.row, self.query.entity, node, run);
        true
    }

    fn offer_report(&mut self, run: &RunRow, details: &PackedDetails) -> Result<()> {
        let mut lists = details.unpack_lists()?;
        self.complete_header(run, lists.header.take());
        if !self.may_hold() {
            return Ok(());
        }
        describe_lists(&mut self.row, run, &lists);
        self.offer()
    }

    fn offer_events(&mut self, scan: &mut RunScan<'_>, run: &RunRow, details: &PackedDetails) -> Result<()> {
        let digest = details.shared_digest();
        if digest.is_some_and(|digest| scan.ruled_out.contains(digest)) {
            return Ok(());
        }
        self.checkpoint()?;
        let (header, events) = details.unpack_events()?;
        self.complete_header(run, header);
        let mut has_candidate = false;
        for event in &events {
            describe_event(&mut scan.event_row, event);
            if self.query.filter.may_hold(&scan.event_row) && !self.is_done() {
                has_candidate = true;
                describe_event(&mut self.row, event);
                self.row.set_time("timestamp", Some(event.at));
                self.offer()?;
            }
        }
        if !has_candidate && scan.ruled_out.len() < MAX_RULED_OUT {
            scan.ruled_out.extend(digest.map(str::to_owned));
        }
        Ok(())
    }

    /// Sets the header's fields from a run's details, if its row lacks them.
    fn complete_header(&mut self, run: &RunRow, header: Option<PuppetHeader>) {
        if run.header.is_none() {
            describe_header(&mut self.row, &header.unwrap_or_default().into());
        }
    }
}

/// The memory that these details take while they are unpacked one at a time.
fn bytes_to_offer(details: &HashMap<i64, PackedDetails>) -> usize {
    let packed: usize = details.values().map(PackedDetails::packed_bytes).sum();
    let largest = details.values().map(PackedDetails::json_bytes).max().unwrap_or_default();
    packed + largest * UNPACKED_COPIES
}

fn latest_reports(nodes: &[Arc<NodeRow>]) -> Vec<i64> {
    nodes.iter().filter_map(|node| Some(node.record.report.as_ref()?.id)).collect()
}
