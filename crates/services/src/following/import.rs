//! One round of importing: what differs from PuppetDB's list of nodes, and then some older runs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use thenward_model::fleet::node::Tool;
use thenward_store::NodeRow;
use thenward_store::record::{Record, Stamp};
use thenward_wire::import::{self, Sighting};
use thenward_wire::{Content, Envelope, Malformed, Submission, puppetdb_time};

use crate::ingest::Route;
use crate::{Error, Result, Services};

/// Small, so that no question weighs on PuppetDB.
const NODES_AT_ONCE: usize = 20;
const REPORTS_AT_ONCE: usize = 200;
/// After this long with older runs, new ones get their turn again.
const HISTORY_SHARE: Duration = Duration::from_secs(20);
const ABSENCE: TimeDelta = TimeDelta::minutes(15);
const CATALOG_HEAD: [&str; 10] = [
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

/// A node as PuppetDB has it, and as we do.
struct Pair {
    theirs: Sighting,
    ours: Option<Arc<NodeRow>>,
}

impl Services {
    pub(super) async fn import_round(&self) -> Result<bool> {
        let fields =
            ["certname", "deactivated", "expired", "facts_timestamp", "catalog_timestamp", "latest_report_hash"];
        let rows = self
            .ask_upstream(json!(["from", "nodes", ["extract", fields, any_node(json!(["null?", "certname", false]))]]))
            .await?;
        let sightings = thenward_wire::json::convert::<Vec<Sighting>>(rows.into(), "nodes")
            .map_err(|error| Error::Upstream(error.0))?;
        let route = if self.update_following(|status| status.synced_at.is_some()) {
            Route::Import
        } else {
            Route::History(Tool::Puppet)
        };
        let mut pairs: Vec<_> = {
            let fleet = self.fleet(&[]).await?;
            let pair = |theirs: Sighting| Pair { ours: fleet.named(&theirs.certname).cloned(), theirs };
            sightings.into_iter().map(pair).collect()
        };

        let gone: Vec<_> =
            pairs.extract_if(.., |pair| pair.theirs.deactivated.or(pair.theirs.expired).is_some()).collect();
        self.import_departures(route, &pairs, &gone).await?;

        let total = pairs.len() as u64;
        let mut done = pairs.iter().filter(|pair| pair.ours.is_some() || !pair.is_behind()).count() as u64;
        self.update_following(|status| (status.nodes, status.imported) = (total, done));
        for behind in pairs.iter().filter(|pair| pair.is_behind()).collect::<Vec<_>>().chunks(NODES_AT_ONCE) {
            self.import_nodes(route, behind).await?;
            done += behind.iter().filter(|pair| pair.ours.is_none()).count() as u64;
            self.update_following(|status| status.imported = done);
        }
        // A report that came directly since would hide those from while we were away.
        if let Some(since) =
            self.update_following(|status| status.synced_at).filter(|at| thenward_store::now() - *at > ABSENCE)
        {
            let since = (since - ABSENCE).max(thenward_store::now() - self.settings.retention);
            self.import_reports(Route::History(Tool::Puppet), json!([">=", "receive_time", puppetdb_time(since)]))
                .await?;
        }
        let lacks_history = |pair: &&Pair| {
            pair.theirs.latest_report_hash.is_some() && !pair.record().is_some_and(|ours| ours.has_history)
        };
        self.import_history(
            pairs.iter().filter(lacks_history).map(|pair| pair.theirs.certname.clone()).collect(),
            total,
        )
        .await
    }

    async fn import_departures(&self, route: Route, present: &[Pair], gone: &[Pair]) -> Result<()> {
        let listed: HashSet<_> = present.iter().chain(gone).map(|pair| pair.theirs.certname.as_str()).collect();
        let mut departures: Vec<_> =
            gone.iter().filter_map(|pair| Some((pair.theirs.certname.clone(), pair.gone_at()?))).collect();
        if !present.is_empty() {
            let fleet = self.fleet(&[]).await?;
            let purged =
                fleet.active().filter(|row| row.record.is_imported && !listed.contains(row.node.name.as_str()));
            departures.extend(purged.filter_map(|row| {
                Some((row.node.name.clone(), row.record.stamps().map(|stamp| stamp.produced_at).max()?))
            }));
        }
        let deactivation = |(node, at)| Submission {
            node,
            envelope: Envelope { produced_at: Some(at), ..Envelope::default() },
            content: Content::Deactivation,
        };
        self.take_in(route, departures.into_iter().map(deactivation).collect::<Vec<_>>()).await
    }

    async fn import_nodes(&self, route: Route, pairs: &[&Pair]) -> Result<()> {
        let names = |is_wanted: fn(&Pair) -> bool| {
            pairs.iter().filter(|pair| is_wanted(pair)).map(|pair| pair.theirs.certname.clone()).collect::<Vec<_>>()
        };
        let factsets = self.rows_of("factsets", None, names(Pair::lacks_facts)).await?;
        self.import_rows(route, factsets, import::factset).await?;

        // Most catalogs are as before, which their hashes show.
        let pair_of = |row: &Value| pairs.iter().find(|pair| row["certname"] == pair.theirs.certname);
        let is_known = |row: &Value| {
            pair_of(row).and_then(|pair| pair.record()?.catalog_hash.as_ref()).is_some_and(|hash| row["hash"] == *hash)
        };
        let (mut catalogs, changed): (Vec<_>, _) = self
            .rows_of("catalogs", Some(&CATALOG_HEAD), names(Pair::lacks_catalog))
            .await?
            .into_iter()
            .partition(is_known);
        catalogs.extend(
            self.rows_of(
                "catalogs",
                None,
                changed.iter().filter_map(|row| Some(row["certname"].as_str()?.to_owned())).collect(),
            )
            .await?,
        );
        for row in catalogs.iter_mut().filter(|row| row.is_object()) {
            row["timestamp"] = json!(pair_of(row).and_then(|pair| pair.theirs.catalog_timestamp));
        }
        self.import_rows(route, catalogs, import::catalog).await?;

        let unseen = |pair: &&&Pair| pair.lacks_report();
        let since = |pair: &&Pair| match pair.record().and_then(|ours| ours.report.as_ref()) {
            Some(last) => json!([
                "and",
                ["=", "certname", pair.theirs.certname],
                [">=", "producer_timestamp", puppetdb_time(last.stamp.produced_at)]
            ]),
            None => json!(["=", "hash", pair.theirs.latest_report_hash]),
        };
        match pairs.iter().filter(unseen).map(since).collect::<Vec<_>>() {
            wanted if wanted.is_empty() => Ok(()),
            wanted => self.import_reports(route, [vec![json!("or")], wanted].concat().into()).await,
        }
    }

    async fn import_history(&self, waiting: Vec<String>, total: u64) -> Result<bool> {
        let began = Instant::now();
        let mut left = waiting.len() as u64;
        self.update_following(|status| status.with_history = total - left);
        for nodes in waiting.chunks(NODES_AT_ONCE / 4).take_while(|_| began.elapsed() < HISTORY_SHARE) {
            let kept =
                json!([">=", "producer_timestamp", puppetdb_time(thenward_store::now() - self.settings.retention)]);
            self.import_reports(Route::History(Tool::Puppet), json!(["and", among(nodes), kept])).await?;
            self.note_history_imported(nodes).await?;
            left -= nodes.len() as u64;
            self.update_following(|status| status.with_history = total - left);
        }
        Ok(left > 0)
    }

    async fn import_reports(&self, route: Route, condition: Value) -> Result<()> {
        for offset in (0..).step_by(REPORTS_AT_ONCE) {
            let order = json!(["order_by", [["producer_timestamp", "asc"], ["hash", "asc"]]]);
            let rows = self
                .ask_upstream(json!([
                    "from",
                    "reports",
                    condition,
                    order,
                    ["limit", REPORTS_AT_ONCE],
                    ["offset", offset]
                ]))
                .await?;
            let is_last = rows.len() < REPORTS_AT_ONCE;
            self.import_rows(route, rows, import::report).await?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    async fn rows_of(&self, entity: &str, fields: Option<&[&str]>, nodes: Vec<String>) -> Result<Vec<Value>> {
        match fields {
            _ if nodes.is_empty() => Ok(Vec::new()),
            Some(fields) => self.ask_upstream(json!(["from", entity, ["extract", fields, among(&nodes)]])).await,
            None => self.ask_upstream(json!(["from", entity, among(&nodes)])).await,
        }
    }

    async fn import_rows(
        &self,
        route: Route,
        rows: Vec<Value>,
        read: fn(Value) -> Result<Submission, Malformed>,
    ) -> Result<()> {
        let named = |row: Value| (row["certname"].as_str().unwrap_or_default().to_owned(), read(row));
        self.take_in_each(route, rows.into_iter().map(named).collect()).await
    }
}

impl Pair {
    fn record(&self) -> Option<&Record> {
        self.ours.as_ref().map(|row| &row.record)
    }

    /// If it is still active here. After a cut-over PuppetDB expires every node, since they all report to us.
    fn gone_at(&self) -> Option<DateTime<Utc>> {
        let ours = self.record().filter(|ours| ours.deactivated_at.is_none())?;
        self.theirs.deactivated.or(self.theirs.expired.filter(|_| ours.is_imported))
    }

    fn lacks(&self, theirs: Option<DateTime<Utc>>, ours: fn(&Record) -> Option<&Stamp>) -> bool {
        theirs > self.record().and_then(ours).map(|stamp| stamp.received_at)
    }

    fn lacks_facts(&self) -> bool {
        self.lacks(self.theirs.facts_timestamp, |record| record.facts.as_ref())
    }

    fn lacks_catalog(&self) -> bool {
        self.lacks(self.theirs.catalog_timestamp, |record| record.catalog.as_ref())
    }

    fn lacks_report(&self) -> bool {
        let ours = self.record().and_then(|ours| ours.report.as_ref()).map(|report| &report.hash);
        self.theirs.latest_report_hash.is_some() && self.theirs.latest_report_hash.as_ref() != ours
    }

    fn is_behind(&self) -> bool {
        self.lacks_facts() || self.lacks_catalog() || self.lacks_report()
    }
}

fn among(nodes: &[String]) -> Value {
    json!(["in", "certname", ["array", nodes]])
}

fn any_node(condition: Value) -> Value {
    json!(["and", ["=", "node_state", "any"], condition])
}
