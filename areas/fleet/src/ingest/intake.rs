//! Turns submissions into inputs, outside the writer lock, and hands those to the queue.

use std::sync::Arc;

use thenward_core::{Core, Error, Result, run_blocking, secret};
use thenward_model::fleet::catalog::CatalogInputs;
use thenward_model::fleet::node::Tool;
use thenward_query::Collector;
use thenward_store::Detail;
use thenward_store::record::Expiration;
use thenward_wire::catalog::Catalog;
use thenward_wire::{Content, Malformed, Submission};

use super::queue::WriteQueue;
use super::{IngestMetrics, check_node_name};
use crate::catalogs::CatalogIndex;
use crate::update::{Change, Input, PreparedCatalog, Route, stamp_of};
use crate::{CertificateChecks, NewRun, NodeWriter, PreparedFacts, PreparedPackages};

/// A collector whose type and condition are longer than this is not remembered.
const MAX_COLLECTOR_BYTES: usize = 16 << 10;

/// Stores data for nodes. The caller has authorized the sender, and each method returns once the data is durable.
pub(crate) struct Intake {
    core: Arc<Core>,
    node_writer: Arc<NodeWriter>,
    certificates: Arc<dyn CertificateChecks>,
    queue: Arc<WriteQueue>,
    catalogs: Arc<CatalogIndex>,
}

/// One row of another PuppetDB's answer, which may have proved unreadable.
pub(crate) struct ImportedRow {
    pub node: String,
    pub submission: Result<Submission, Malformed>,
}

impl Intake {
    pub fn new(
        core: Arc<Core>,
        node_writer: Arc<NodeWriter>,
        catalogs: Arc<CatalogIndex>,
        certificates: Arc<dyn CertificateChecks>,
    ) -> Arc<Self> {
        let queue = WriteQueue::new(core.clone(), node_writer.clone());
        Arc::new(Self { core, node_writer, certificates, queue, catalogs })
    }

    /// Stores submissions in order. If any of them is invalid, none is stored.
    pub async fn store(&self, route: Route, submissions: impl IntoIterator<Item = Submission>) -> Result<()> {
        let mut inputs = Vec::new();
        for submission in submissions {
            check_node_name(&submission.node)?;
            inputs.push(self.prepare(route, submission).await?);
        }
        self.queue.store(inputs).await
    }

    /// Fails if [`Self::store`] would refuse the submission. It stores nothing.
    pub async fn check(&self, route: Route, submission: Submission) -> Result<()> {
        check_node_name(&submission.node)?;
        self.prepare(route, submission).await.map(drop)
    }

    /// Stores imported rows in order. A malformed row is shown on its node's page, and holds up no other row.
    pub async fn store_imported(&self, route: Route, rows: Vec<ImportedRow>) -> Result<()> {
        let mut inputs = Vec::new();
        for ImportedRow { node, submission } in rows {
            if check_node_name(&node).is_err() {
                continue;
            }
            let prepared = match submission {
                Ok(submission) => self.prepare(route, submission).await,
                Err(malformed) => Err(malformed.into()),
            };
            let input = match prepared {
                Err(Error::Invalid(why)) => {
                    Input { node, route: Route::History(Tool::Puppet), change: Change::Refusal(why) }
                }
                other => other?,
            };
            // A catalog shares only what has been stored, so it does not wait for the next one to be prepared.
            let is_catalog = matches!(input.change, Change::Catalog(..));
            inputs.push(input);
            if is_catalog {
                self.queue.store(std::mem::take(&mut inputs)).await?;
            }
        }
        self.queue.store(inputs).await
    }

    /// Records on a node that something sent for it was turned away.
    pub async fn store_refusal(&self, route: Route, node: &str, reason: &str) -> Result<()> {
        self.queue.store(vec![Input { node: node.to_owned(), route, change: Change::Refusal(reason.to_owned()) }]).await
    }

    /// Remembers which exports a compile has asked for.
    pub async fn store_collector(&self, collector: Collector) -> Result<()> {
        let text = format!("{}\n{}", collector.kind, collector.condition);
        if text.len() > MAX_COLLECTOR_BYTES || check_node_name(&collector.node).is_err() {
            return Ok(());
        }
        let digest = secret::digest(&text);
        if self.core.read().collection_is_open(&collector.node, &digest).await? {
            return Ok(());
        }
        let node = collector.node.clone();
        let change = Change::Collection { digest, collector };
        self.queue.store(vec![Input { node, route: Route::Puppet, change }]).await
    }

    /// Records that the older runs of these nodes have all been imported.
    pub async fn mark_history_imported(&self, nodes: &[String]) -> Result<()> {
        let route = Route::History(Tool::Puppet);
        let inputs = nodes.iter().map(|node| Input { node: node.clone(), route, change: Change::HistoryImported });
        self.queue.store(inputs.collect()).await
    }

    /// Counts a refusal that there is no node to record on.
    pub fn count_refusal(&self) {
        self.queue.count_refusal();
    }

    pub fn metrics(&self) -> IngestMetrics {
        self.queue.metrics()
    }

    /// Does the slow half of storing a submission: parsing, comparing, hashing and compressing.
    async fn prepare(&self, route: Route, submission: Submission) -> Result<Input> {
        let Submission { node, envelope, content } = submission;
        // Only a PuppetDB command says when it was produced.
        let detail = if envelope.produced_at.is_some() { Detail::Command } else { Detail::Upload };
        let stamp = stamp_of(envelope, self.core.now());
        let change = match content {
            Content::Facts { json, packages } => {
                let facts = self.prepare_facts(route, &node, json).await?;
                Change::Facts(stamp, Box::new(facts), packages.map(PreparedPackages::reported))
            }
            Content::Catalog(catalog) => Change::Catalog(stamp, self.prepare_catalog(&node, *catalog).await?.into()),
            Content::Run(run) => {
                Change::Run(run_blocking(move || Box::new(NewRun::reported(*run, stamp, detail))).await?)
            }
            Content::Deactivation => Change::Deactivation(stamp.produced_at),
            Content::CatalogInputs { catalog_uuid, inputs } => {
                Change::CatalogInputs(CatalogInputs { produced_at: stamp.produced_at, catalog_uuid, inputs })
            }
            Content::Expiration { may_expire } => {
                Change::Expiration(Expiration { is_allowed: may_expire, said_at: stamp.produced_at })
            }
        };
        Ok(Input { node, route, change })
    }

    /// Prepares reported facts, and checks that the certificate which the compiler saw may stand for the node.
    async fn prepare_facts(&self, route: Route, node: &str, json: String) -> Result<PreparedFacts> {
        let mut db = self.core.read();
        let earlier = db.facts_of_name(node).await?.reported;
        let are_first_facts = earlier.is_none();
        let watch_list = self.node_writer.watch_list().await?;
        let mut facts = PreparedFacts::new(node, json, earlier, &watch_list.facts, self.node_writer.blocklist())?;

        // A compiler may ask for any node's catalog.
        let compilers = &self.core.names().compilers;
        if facts.certificate_name.as_ref().is_some_and(|holder| holder != node && compilers.contains(holder)) {
            facts.certificate_name = None;
        }
        if route == Route::Puppet
            && let Some(holder) = &facts.certificate_name
            && (are_first_facts || holder != node)
        {
            self.certificates.check_compile(&mut db, holder, node).await?;
        }
        Ok(facts)
    }

    async fn prepare_catalog(&self, node: &str, catalog: Catalog) -> Result<PreparedCatalog> {
        let splitter = self.catalogs.splitter().await?;
        let stored = self.core.read().node_named(node).await?.filter(|row| !self.catalogs.is_damaged(row.node.id));
        let stored_hash = stored.and_then(|row| row.record.catalog_hash);
        let node = node.to_owned();
        run_blocking(move || PreparedCatalog::new(&node, catalog, stored_hash.as_deref(), splitter)).await?
    }
}
