//! Answers PuppetDB's queries from our own data.
//!
//! Each entity first rules out nodes by what is in memory, and only then reads what the query needs.

mod exports;
mod facts;
mod reports;
mod resources;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::NodeId;
use thenward_query::{Answer, Collector, Entity, Filter, Query, Row, Rows};
use thenward_store::record::{Record, Stamp};
use thenward_store::{NodeRow, NodeSet};

pub(crate) use self::exports::{ExportCache, describe_resource};
use crate::{Actor, Error, Result, Services};

/// How many nodes' facts or catalogs are read at once.
const CHUNK: usize = 100;

/// What a route such as `nodes/NAME/facts` hangs from.
#[derive(Debug, Clone, Copy)]
pub enum Parent {
    Node,
    Factset,
    Catalog,
}

/// One query being answered.
struct Search<'a> {
    services: &'a Services,
    query: &'a Query,
    /// Those that the query may want, by name.
    nodes: Vec<Arc<NodeRow>>,
    node_set: NodeSet,
    row: Row,
    answer: Answer<'a>,
}

impl Services {
    /// The total is right only if it is asked for.
    pub async fn query_puppetdb(&self, actor: &Actor, query: Query, with_total: bool) -> Result<Rows> {
        actor.require(Permission::Query)?;
        // The terminus never asks twice.
        match self.answer(query.clone(), with_total).await {
            Err(Error::Conflict(_)) => self.answer(query, with_total).await,
            answered => answered,
        }
    }

    /// Remembers the query if it is a compile collecting exports.
    pub async fn note_query(&self, actor: &Actor, ast: &Value) -> Result<()> {
        match Collector::recognise(ast) {
            Some(collector) if actor.may(Permission::Submit) => self.note_collector(collector).await,
            _ => Ok(()),
        }
    }

    pub async fn puppetdb_has(&self, actor: &Actor, parent: Parent, node: &str) -> Result<bool> {
        actor.require(Permission::Query)?;
        Ok(self.store.read().node_named(node).await?.is_some_and(|NodeRow { record, .. }| match parent {
            Parent::Node => record.is_in_puppetdb(),
            Parent::Factset => record.facts.is_some(),
            Parent::Catalog => record.catalog.is_some(),
        }))
    }

    pub(crate) async fn answer(&self, mut query: Query, with_total: bool) -> Result<Rows> {
        while let Some(open) = query.filter.next_subquery() {
            if let Filter::Subquery(_, subquery) = open {
                let rows = Box::pin(self.answer(Query::clone(subquery), false)).await?;
                open.resolve(rows);
            }
        }
        let mut search = self.begin_search(&query).await?;
        match query.entity {
            Entity::Nodes => search.nodes()?,
            Entity::Environments => search.environments()?,
            Entity::Inventory | Entity::Factsets | Entity::Facts | Entity::FactContents => search.facts().await?,
            Entity::FactNames | Entity::FactPaths => search.fact_names().await?,
            Entity::Resources => search.resources().await?,
            Entity::Catalogs | Entity::Edges => search.catalogs().await?,
            Entity::Reports | Entity::Events => return search.reports(with_total).await,
        }
        Ok(search.answer.finish())
    }

    async fn begin_search<'a>(&'a self, query: &'a Query) -> Result<Search<'a>> {
        let fleet = self.fleet(&[]).await?;
        let mut row = Row::for_query(query);
        let mut may_be_wanted = |node: &&Arc<NodeRow>| {
            describe_node(&mut row, node, None);
            node.record.is_in_puppetdb() && query.filter.may_hold(&row)
        };
        let nodes: Vec<_> = match query.filter.required("certname") {
            Some(names) => {
                let names: BTreeSet<_> = names.into_iter().filter_map(Value::as_str).collect();
                names.into_iter().filter_map(|name| fleet.named(name)).filter(&mut may_be_wanted).cloned().collect()
            }
            None => fleet.all().filter(&mut may_be_wanted).cloned().collect(),
        };
        row.clear();
        Ok(Search {
            services: self,
            query,
            node_set: fleet.set_of(ids(&nodes)),
            nodes,
            row,
            answer: Answer::new(query),
        })
    }
}

impl Search<'_> {
    fn offer(&mut self) -> Result<()> {
        Ok(self.answer.offer(&self.row)?)
    }

    fn may_hold(&self) -> bool {
        self.query.filter.may_hold(&self.row)
    }

    /// Those that have such a stamp, and that it does not rule out.
    fn narrow(&mut self, stamp: fn(&Record) -> Option<&Stamp>) -> Vec<Arc<NodeRow>> {
        let mut nodes = std::mem::take(&mut self.nodes);
        nodes.retain(|node| {
            describe_node(&mut self.row, node, stamp(&node.record));
            stamp(&node.record).is_some() && self.may_hold()
        });
        self.row.clear();
        nodes
    }

    fn nodes(&mut self) -> Result<()> {
        for node in std::mem::take(&mut self.nodes) {
            let row = &mut self.row;
            let record = &node.record;
            let report = node.record.report.as_ref();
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
            // Nothing here expires, and open-source PuppetDB never says what was corrective.
            row.set("expired", || ());
            row.set("latest_report_corrective_change", || ());
            self.offer()?;
        }
        Ok(())
    }

    fn environments(&mut self) -> Result<()> {
        let stamps = self.nodes.iter().flat_map(|node| node.record.stamps());
        for name in stamps.filter_map(|stamp| stamp.environment.clone()).collect::<BTreeSet<_>>() {
            self.row.set("name", || name);
            self.offer()?;
        }
        Ok(())
    }
}

fn describe_node(row: &mut Row, node: &NodeRow, stamp: Option<&Stamp>) {
    row.set("certname", || node.node.name.as_str());
    row.set("node_state", || if node.record.deactivated_at.is_some() { "inactive" } else { "active" });
    if let Some(stamp) = stamp {
        row.set("environment", || stamp.environment.clone());
        row.set("producer", || stamp.producer.clone());
        row.set_time("producer_timestamp", Some(stamp.produced_at));
        row.set_time("timestamp", Some(stamp.received_at));
    }
}

fn ids(nodes: &[Arc<NodeRow>]) -> Vec<NodeId> {
    nodes.iter().map(|row| row.node.id).collect()
}

fn by_id(nodes: &[Arc<NodeRow>]) -> HashMap<NodeId, &NodeRow> {
    nodes.iter().map(|row| (row.node.id, &**row)).collect()
}

/// A list inside a row, as PuppetDB wraps it.
fn nested(href: String, data: Vec<Value>) -> Value {
    json!({ "href": format!("/pdb/query/v4/{href}"), "data": Some(data).filter(|data| !data.is_empty()) })
}
