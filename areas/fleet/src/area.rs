//! Builds the fleet's types and connects them.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use thenward_core::tasks::Task;
use thenward_core::{Core, Result};
use thenward_model::fleet::fact_blocklist::FactBlocklist;

use crate::catalogs::{CatalogClasses, CatalogIndex, convert_catalogs};
use crate::following::{CutOver, FollowedPuppetDb, ImportTask, Importer};
use crate::index::{FactPaths, IndexTask};
use crate::ingest::{Intake, ScrubTask};
use crate::notices::Notices;
use crate::puppetdb::QueryEngine;
use crate::secret_events::SecretEventsTask;
use crate::{
    CertificateChecks, Collections, Ingest, NodeIndex, NodeWriter, Nodes, NoticeQueues, PuppetDb, PuppetServer,
    Queries, Roles, SelectorAdvisor, Sources, Timeline, Upstream,
};

pub struct FleetSettings {
    /// How long runs are kept.
    pub retention: TimeDelta,
    /// A node is silent once it has had no run for this long. With `None`, each node's own interval decides.
    pub silent_after: Option<TimeDelta>,
    /// The PuppetDB to import from, if there is one.
    pub upstream: Option<Box<dyn Upstream>>,
    /// The wait between two rounds of importing.
    pub follow_interval: Duration,
    /// Whether compiles are known to ask another PuppetDB for exports.
    pub is_beside_puppetdb: bool,
    /// The facts that are never stored.
    pub fact_blocklist: FactBlocklist,
    pub puppet_server: Option<Arc<dyn PuppetServer>>,
}

impl Default for FleetSettings {
    fn default() -> Self {
        Self {
            retention: TimeDelta::days(14),
            silent_after: None,
            upstream: None,
            follow_interval: Duration::from_secs(30),
            is_beside_puppetdb: false,
            fact_blocklist: FactBlocklist::default(),
            puppet_server: None,
        }
    }
}

/// The fleet's use cases, the types that higher areas use, and the fleet's background tasks.
pub struct FleetArea {
    pub index: Arc<NodeIndex>,
    pub advisor: Arc<SelectorAdvisor>,
    pub collections: Arc<Collections>,
    pub catalog_classes: Arc<CatalogClasses>,
    pub notice_queues: Arc<NoticeQueues>,
    pub nodes: Arc<Nodes>,
    pub roles: Arc<Roles>,
    pub queries: Arc<Queries>,
    pub timeline: Arc<Timeline>,
    pub ingest: Arc<Ingest>,
    pub puppetdb: Arc<PuppetDb>,
    pub sources: Arc<Sources>,
    core: Arc<Core>,
    blocklist: Arc<FactBlocklist>,
    catalogs: Arc<CatalogIndex>,
    fact_paths: Arc<FactPaths>,
    /// The importer exists only if a PuppetDB is followed.
    importer: Option<Arc<Importer>>,
    follow_interval: Duration,
}

impl FleetArea {
    /// Builds the area, converts an earlier release's catalogs, and reads how far following a PuppetDB has got.
    pub async fn open(
        core: Arc<Core>,
        settings: FleetSettings,
        node_writer: Arc<NodeWriter>,
        certificates: Arc<dyn CertificateChecks>,
    ) -> Result<Self> {
        let FleetSettings {
            retention, silent_after, upstream, follow_interval, is_beside_puppetdb, puppet_server, ..
        } = settings;
        let blocklist = node_writer.blocklist().clone();
        let followed = FollowedPuppetDb::new(core.clone(), upstream);
        followed.load_status().await?;

        let catalogs = CatalogIndex::new(core.clone());
        convert_catalogs(&core, &catalogs).await?;

        let index = NodeIndex::new(core.clone(), catalogs.clone(), followed.clone(), silent_after);
        let fact_paths = FactPaths::new(core.clone(), index.clone(), blocklist.clone());
        let advisor = SelectorAdvisor::new(index.clone(), fact_paths.clone(), blocklist.clone());
        let engine = QueryEngine::new(core.clone(), index.clone(), catalogs.clone());
        let intake = Intake::new(core.clone(), node_writer.clone(), catalogs.clone(), certificates.clone());
        let notices = Notices::new(core.clone(), node_writer.clone());
        let notice_queues = NoticeQueues::new(core.clone(), notices.clone());
        let collections = Collections::new(
            core.clone(),
            index.clone(),
            catalogs.clone(),
            node_writer.clone(),
            engine.clone(),
            followed.clone(),
            is_beside_puppetdb,
        );
        let importer = followed
            .is_configured()
            .then(|| Importer::new(core.clone(), followed.clone(), index.clone(), intake.clone(), retention));
        let cut_over = CutOver::new(core.clone(), followed.clone(), engine.clone());
        let nodes = Nodes::new(
            core.clone(),
            index.clone(),
            catalogs.clone(),
            node_writer.clone(),
            fact_paths.clone(),
            advisor.clone(),
            collections.clone(),
        );

        Ok(Self {
            roles: Roles::new(
                core.clone(),
                index.clone(),
                node_writer,
                certificates.clone(),
                advisor.clone(),
                nodes.clone(),
                puppet_server,
            ),
            queries: Queries::new(core.clone(), index.clone(), engine.clone(), fact_paths.clone()),
            catalog_classes: Arc::new(CatalogClasses(catalogs.clone())),
            timeline: Timeline::new(core.clone(), index.clone()),
            ingest: Ingest::new(core.clone(), intake.clone(), notices, certificates),
            puppetdb: PuppetDb::new(core.clone(), engine, intake),
            sources: Sources::new(core.clone(), index.clone(), followed, cut_over, notice_queues.clone(), retention),
            core,
            index,
            advisor,
            collections,
            notice_queues,
            nodes,
            blocklist,
            catalogs,
            fact_paths,
            importer,
            follow_interval,
        })
    }

    /// The tasks that every server runs.
    pub fn tasks(&self) -> Vec<Box<dyn Task>> {
        vec![Box::new(IndexTask::new(self.index.clone(), self.catalogs.clone(), self.fact_paths.clone()))]
    }

    /// The tasks that only the server on duty runs.
    pub fn duty_tasks(&self) -> Vec<Box<dyn Task>> {
        let mut tasks: Vec<Box<dyn Task>> = vec![Box::new(SecretEventsTask::new(self.core.clone()))];
        tasks.push(Box::new(ScrubTask::new(self.core.clone(), self.blocklist.clone())));
        if let Some(importer) = &self.importer {
            tasks.push(Box::new(ImportTask::new(importer.clone(), self.follow_interval)));
        }
        tasks
    }
}
