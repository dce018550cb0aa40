//! One round of importing: first whatever differs from PuppetDB's list of nodes, and then some older runs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use thenward_core::{Core, Error, Result};
use thenward_model::fleet::node::Tool;
use thenward_wire::import::{self, PuppetDbNode};
use thenward_wire::{Content, Envelope, Malformed, Submission, puppetdb_time};

use super::FollowedPuppetDb;
use super::comparison::NodeComparison;
use crate::NodeIndex;
use crate::ingest::{ImportedRow, Intake};
use crate::update::Route;

/// Each query asks for little, so that none weighs on PuppetDB.
const NODES_PER_QUERY: usize = 20;
const NODES_PER_HISTORY_QUERY: usize = 5;
const REPORTS_PER_QUERY: usize = 200;
/// A round spends this long on older runs, and then new ones get their turn again.
const HISTORY_TIME_PER_ROUND: Duration = Duration::from_secs(20);
/// After a longer gap between good rounds, the gap's reports are all fetched, with this much margin before it.
const MAX_GAP: TimeDelta = TimeDelta::minutes(15);
const HISTORY: Route = Route::History(Tool::Puppet);
const NODE_FIELDS: [&str; 6] =
    ["certname", "deactivated", "expired", "facts_timestamp", "catalog_timestamp", "latest_report_hash"];
/// The fields of a catalog other than its resources and edges.
const CATALOG_HEADER_FIELDS: [&str; 10] = [
    "certname",
    "environment",
    "producer",
    "producer_timestamp",
    "hash",
    "version",
    "transaction_uuid",
    "catalog_uuid",
    "code_id",
    "job_id",
];

/// Copies nodes' facts, catalogs and reports from the followed PuppetDB.
pub(crate) struct Importer {
    core: Arc<Core>,
    followed: Arc<FollowedPuppetDb>,
    index: Arc<NodeIndex>,
    intake: Arc<Intake>,
    /// Reports older than this are not imported, since they would not be kept.
    retention: TimeDelta,
}

/// Whether a round has left older runs for the next round to import.
pub(super) enum Backlog {
    Remains,
    Empty,
}

impl Importer {
    pub fn new(
        core: Arc<Core>,
        followed: Arc<FollowedPuppetDb>,
        index: Arc<NodeIndex>,
        intake: Arc<Intake>,
        retention: TimeDelta,
    ) -> Arc<Self> {
        Arc::new(Self { core, followed, index, intake, retention })
    }

    /// Goes on from where the last importer, on any server, got to.
    pub(super) async fn resume(&self) -> Result<()> {
        self.followed.load_status().await
    }

    /// Imports one round. A failure to import goes into the status, and only a failure to store that is an error.
    pub(super) async fn run_round(&self) -> Result<Backlog> {
        let began_at = self.core.now();
        let outcome = self.import_round().await.inspect_err(Error::log);
        self.followed.record_round(began_at, outcome.as_ref().err().map(Error::to_string)).await?;
        Ok(outcome.unwrap_or(Backlog::Empty))
    }

    async fn import_round(&self) -> Result<Backlog> {
        let nodes = self.compare_nodes().await?;
        let synced_at = self.followed.status().synced_at;
        // The first import is all history, and so makes no events.
        let route = if synced_at.is_some() { Route::Import } else { HISTORY };
        self.import_deactivations(route, &nodes).await?;

        let active: Vec<_> = nodes.iter().filter(|node| node.is_active_upstream()).collect();
        self.import_active_nodes(route, &active).await?;
        if let Some(synced_at) = synced_at {
            self.import_gap_since(synced_at).await?;
        }
        self.import_history(&active).await
    }

    /// Lists all of PuppetDB's nodes, active or not, each beside our own row for it.
    async fn compare_nodes(&self) -> Result<Vec<NodeComparison>> {
        let every_node = json!(["and", ["=", "node_state", "any"], ["null?", "certname", false]]);
        let rows = self.followed.query(json!(["from", "nodes", ["extract", NODE_FIELDS, every_node]])).await?;
        let listed: Vec<PuppetDbNode> =
            thenward_wire::json::convert(rows.into(), "nodes").map_err(|error| Error::Upstream(error.0))?;
        let snapshot = self.index.snapshot().await?;
        let compare = |theirs: PuppetDbNode| NodeComparison { ours: snapshot.named(&theirs.certname).cloned(), theirs };
        Ok(listed.into_iter().map(compare).collect())
    }

    /// Deactivates the nodes that PuppetDB has deactivated, expired or purged.
    async fn import_deactivations(&self, route: Route, nodes: &[NodeComparison]) -> Result<()> {
        let mut deactivations = Vec::new();
        for node in nodes {
            if let Some(at) = node.pending_deactivation() {
                deactivations.push(deactivation(node.name(), at));
            }
        }
        // A PuppetDB with no active node at all is not taken to have purged the fleet.
        if nodes.iter().any(NodeComparison::is_active_upstream) {
            let listed: HashSet<_> = nodes.iter().map(NodeComparison::name).collect();
            let snapshot = self.index.snapshot().await?;
            for row in snapshot.active() {
                let is_purged = row.record.is_imported && !listed.contains(row.node.name.as_str());
                if is_purged && let Some(at) = row.record.stamps().map(|stamp| stamp.produced_at).max() {
                    deactivations.push(deactivation(&row.node.name, at));
                }
            }
        }
        self.intake.store(route, deactivations).await
    }

    /// Imports the latest facts, catalog and reports of each node that is behind.
    async fn import_active_nodes(&self, route: Route, active: &[&NodeComparison]) -> Result<()> {
        let behind: Vec<_> = active.iter().copied().filter(|node| node.is_behind()).collect();
        let count_new = |nodes: &[&NodeComparison]| nodes.iter().filter(|node| node.ours.is_none()).count() as u64;
        let total = active.len() as u64;
        let mut imported = total - count_new(&behind);
        self.followed.update_status(|status| {
            status.nodes = total;
            status.imported = imported;
        });
        for nodes in behind.chunks(NODES_PER_QUERY) {
            self.import_facts(route, nodes).await?;
            self.import_catalogs(route, nodes).await?;
            self.import_new_reports(route, nodes).await?;
            imported += count_new(nodes);
            self.followed.update_status(|status| status.imported = imported);
        }
        Ok(())
    }

    async fn import_facts(&self, route: Route, nodes: &[&NodeComparison]) -> Result<()> {
        let names = names_where(nodes, NodeComparison::lacks_facts);
        let factsets = self.query_nodes("factsets", None, &names).await?;
        let packages = self.query_nodes("package_inventory", None, &names).await?;
        let with_packages = |factset: Value| {
            let own = packages.iter().filter(|package| package["certname"] == factset["certname"]).cloned().collect();
            import::factset(factset, own)
        };
        self.store_rows(route, factsets, with_packages).await
    }

    /// Most catalogs are as before, which their hashes show, so only the others are fetched whole.
    async fn import_catalogs(&self, route: Route, nodes: &[&NodeComparison]) -> Result<()> {
        let names = names_where(nodes, NodeComparison::lacks_catalog);
        let mut catalogs = Vec::new();
        let mut changed = Vec::new();
        for header in self.query_nodes("catalogs", Some(&CATALOG_HEADER_FIELDS), &names).await? {
            let our_hash = node_of(&header, nodes).and_then(|node| node.record()?.catalog_hash.as_ref());
            if our_hash.is_some_and(|hash| header["hash"] == *hash) {
                catalogs.push(header);
            } else if let Some(name) = header["certname"].as_str() {
                changed.push(name.to_owned());
            }
        }
        catalogs.extend(self.query_nodes("catalogs", None, &changed).await?);
        for catalog in catalogs.iter_mut().filter(|catalog| catalog.is_object()) {
            let received_at = node_of(catalog, nodes).and_then(|node| node.theirs.catalog_timestamp);
            catalog["timestamp"] = json!(received_at);
        }
        self.store_rows(route, catalogs, import::catalog).await
    }

    /// Imports each node's reports since the latest that we have, or its latest alone if we have none.
    async fn import_new_reports(&self, route: Route, nodes: &[&NodeComparison]) -> Result<()> {
        let mut conditions = Vec::new();
        for node in nodes.iter().filter(|node| node.lacks_report()) {
            conditions.push(match node.record().and_then(|ours| ours.report.as_ref()) {
                Some(latest) => {
                    let since = puppetdb_time(latest.stamp.produced_at);
                    json!(["and", ["=", "certname", node.name()], [">=", "producer_timestamp", since]])
                }
                None => json!(["=", "hash", node.theirs.latest_report_hash]),
            });
        }
        if conditions.is_empty() {
            return Ok(());
        }
        conditions.insert(0, json!("or"));
        self.import_reports(route, conditions.into()).await
    }

    /// After a long gap, imports every report that PuppetDB received during it.
    ///
    /// A report that has since come to us directly would otherwise hide its node's reports from the gap.
    async fn import_gap_since(&self, synced_at: DateTime<Utc>) -> Result<()> {
        let now = self.core.now();
        if now - synced_at <= MAX_GAP {
            return Ok(());
        }
        let since = (synced_at - MAX_GAP).max(now - self.retention);
        self.import_reports(HISTORY, json!([">=", "receive_time", puppetdb_time(since)])).await
    }

    /// Imports the older runs of as many nodes as one round has time for.
    async fn import_history(&self, active: &[&NodeComparison]) -> Result<Backlog> {
        let deadline = self.core.instant() + HISTORY_TIME_PER_ROUND;
        let waiting = names_where(active, NodeComparison::lacks_history);
        let mut with_history = (active.len() - waiting.len()) as u64;
        self.followed.update_status(|status| status.with_history = with_history);
        for names in waiting.chunks(NODES_PER_HISTORY_QUERY) {
            if self.core.instant() >= deadline {
                return Ok(Backlog::Remains);
            }
            let is_retained = json!([">=", "producer_timestamp", puppetdb_time(self.core.now() - self.retention)]);
            self.import_reports(HISTORY, json!(["and", certname_in(names), is_retained])).await?;
            self.intake.mark_history_imported(names).await?;
            with_history += names.len() as u64;
            self.followed.update_status(|status| status.with_history = with_history);
        }
        Ok(Backlog::Empty)
    }

    /// Imports the reports that meet a condition, a page at a time and the oldest first.
    async fn import_reports(&self, route: Route, condition: Value) -> Result<()> {
        let order = json!(["order_by", [["producer_timestamp", "asc"], ["hash", "asc"]]]);
        let mut offset = 0;
        loop {
            let ast = json!(["from", "reports", condition, order, ["limit", REPORTS_PER_QUERY], ["offset", offset]]);
            let rows = self.followed.query(ast).await?;
            let is_last_page = rows.len() < REPORTS_PER_QUERY;
            self.store_rows(route, rows, import::report).await?;
            if is_last_page {
                return Ok(());
            }
            offset += REPORTS_PER_QUERY;
        }
    }

    /// Fetches some nodes' rows of one entity, either whole or with only the given fields.
    async fn query_nodes(&self, entity: &str, fields: Option<&[&str]>, names: &[String]) -> Result<Vec<Value>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let ast = match fields {
            Some(fields) => json!(["from", entity, ["extract", fields, certname_in(names)]]),
            None => json!(["from", entity, certname_in(names)]),
        };
        self.followed.query(ast).await
    }

    async fn store_rows(
        &self,
        route: Route,
        rows: Vec<Value>,
        parse: impl Fn(Value) -> Result<Submission, Malformed>,
    ) -> Result<()> {
        let mut imported = Vec::new();
        for row in rows {
            let node = row["certname"].as_str().unwrap_or_default().to_owned();
            imported.push(ImportedRow { node, submission: parse(row) });
        }
        self.intake.store_imported(route, imported).await
    }
}

fn names_where(nodes: &[&NodeComparison], is_wanted: fn(&NodeComparison) -> bool) -> Vec<String> {
    nodes.iter().filter(|node| is_wanted(node)).map(|node| node.name().to_owned()).collect()
}

/// The node that a row of PuppetDB's answer is about.
fn node_of<'a>(row: &Value, nodes: &[&'a NodeComparison]) -> Option<&'a NodeComparison> {
    nodes.iter().copied().find(|node| row["certname"] == node.name())
}

fn certname_in(names: &[String]) -> Value {
    json!(["in", "certname", ["array", names]])
}

fn deactivation(node: &str, at: DateTime<Utc>) -> Submission {
    let envelope = Envelope { produced_at: Some(at), ..Envelope::default() };
    Submission { node: node.to_owned(), envelope, content: Content::Deactivation }
}
