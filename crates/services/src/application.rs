//! The whole application on one database: its use cases, and the background work that a server must run.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_access::{Accounts, Audit, GroupCheckTask, Sessions, SignInSettings};
use thenward_ca::{Expiries, OwnCa, TlsIdentity};
use thenward_cloud::provider::Provider;
use thenward_core::servers::{ClusterListener, Heartbeat, Membership};
use thenward_core::tasks::Task;
use thenward_core::{Core, RefusalTask, Result};
use thenward_executions::SshHosts;
use thenward_fleet::NoticeQueues;
use thenward_model::core::server::Profile;
use thenward_pki::Key;
use thenward_store::Store;

use crate::areas::{AreaSettings, Areas};
use crate::departures::{AbsenceTask, Reviewer};
use crate::retention::{RetentionPeriods, RetentionTask};
use crate::{
    Backups, Calendar, Dashboard, Definitions, Departures, DnsSettings, EventLog, Monitoring, PageLane, Pauses,
    Previews, Search, SelectorReview, ServiceDiscovery, Services, Settings, Suspensions, UseCases, backups,
};

/// What the server's wiring, the command line and tests hold. A request handler gets only [`Self::services`], since
/// nothing else here checks who is asking.
pub struct Application {
    pub services: Services,
    pub core: Arc<Core>,
    pub tls: Arc<TlsIdentity>,
    pub expiries: Arc<Expiries>,
    pub ssh_hosts: Arc<SshHosts>,
    pub notice_queues: Arc<NoticeQueues>,
    areas: Areas,
    absences: AbsenceTask,
    retention: RetentionTask,
}

impl Application {
    /// Builds every area on `store`, and starts no background work.
    ///
    /// `key` and `chain` are the CA's. A database that has been used knows the chain, and takes no other key.
    pub async fn open(store: Store, key: Arc<Key>, chain: &str, settings: Settings) -> Result<Self> {
        let own_ca = OwnCa::open(&store, key, chain).await?;
        let core = Core::new(store, own_ca.sealer(), settings.names, settings.secret_names);
        let periods = RetentionPeriods {
            runs: settings.fleet.retention,
            events: settings.event_retention,
            audit: settings.audit_retention,
        };
        let area_settings = AreaSettings {
            fleet: settings.fleet,
            ca: settings.ca,
            executions: settings.executions,
            automation: settings.automation,
            changes: settings.changes,
            watched_facts: settings.watched_facts,
            watched_resources: settings.watched_resources,
            providers: settings.providers,
        };
        let areas = Areas::open(core.clone(), own_ca, area_settings).await?;
        let reviewer = Reviewer::new(&areas, settings.absence, settings.decommissions_terminated);
        Ok(Self {
            services: Services::new(use_cases(&areas, reviewer.clone(), settings.url, settings.dns, settings.sign_in)),
            tls: areas.ca.tls.clone(),
            expiries: areas.ca.expiries.clone(),
            ssh_hosts: areas.executions.ssh_hosts.clone(),
            notice_queues: areas.fleet.notice_queues.clone(),
            absences: AbsenceTask::new(&areas, settings.absence, reviewer),
            retention: RetentionTask::new(core.clone(), periods),
            core,
            areas,
        })
    }

    /// This server's place among the others. The server joins with it, runs it as a task, and leaves with it.
    pub fn membership(&self, profile: Profile) -> Membership {
        Membership::new(self.core.clone(), profile, self.cluster_listeners())
    }

    /// The heartbeat, which the server must run from when it has joined until after it has left.
    pub fn heartbeat(&self) -> Heartbeat {
        Heartbeat::new(self.core.clone(), self.cluster_listeners())
    }

    /// The tasks that every server runs, apart from [`Self::membership`].
    pub fn tasks(&self) -> Vec<Box<dyn Task>> {
        let mut tasks = self.areas.fleet.tasks();
        tasks.extend(self.areas.ca.tasks());
        tasks.extend(self.areas.executions.tasks());
        tasks.extend(self.areas.automation.tasks());
        tasks.push(Box::new(RefusalTask(self.core.clone())));
        tasks
    }

    /// The tasks that only the server on duty runs, apart from each [`Self::provider_task`].
    pub fn duty_tasks(&self) -> Vec<Box<dyn Task>> {
        let mut tasks = self.areas.fleet.duty_tasks();
        tasks.extend(self.areas.ca.duty_tasks());
        tasks.extend(self.areas.executions.duty_tasks());
        tasks.extend(self.areas.automation.duty_tasks());
        tasks.extend(self.areas.machines.duty_tasks());
        tasks.extend(self.areas.changes.duty_tasks());
        tasks.push(Box::new(self.absences.clone()));
        tasks.push(Box::new(self.retention.clone()));
        tasks.push(Box::new(GroupCheckTask::new(self.services.sessions.clone())));
        tasks
    }

    /// The task that launches and destroys one provider's machines. Only the server on duty runs it.
    pub fn provider_task(&self, name: &str, provider: Arc<dyn Provider>) -> Box<dyn Task> {
        self.areas.machines.provider_task(name, provider)
    }

    /// The time of the backup from which this database was last restored, if it ever was.
    pub async fn restored_from(&self) -> Result<Option<DateTime<Utc>>> {
        thenward_ca::restored_from(&mut self.core.read()).await
    }

    /// The time of the last backup, if one has been made.
    pub async fn last_backup(&self) -> Result<Option<DateTime<Utc>>> {
        backups::last_backup(&mut self.core.read()).await
    }

    fn cluster_listeners(&self) -> Vec<Arc<dyn ClusterListener>> {
        vec![self.areas.registry.clone(), self.areas.probes.clone()]
    }
}

/// Collects the areas' use cases, and builds those that span areas. `url` is where people reach the pages.
fn use_cases(
    areas: &Areas,
    reviewer: Reviewer,
    url: String,
    dns: Option<DnsSettings>,
    sign_in: SignInSettings,
) -> UseCases {
    let Areas { core, fleet, ca, executions, automation, machines, changes, .. } = areas;
    let ownership = crate::ownership::of_every_area();
    UseCases {
        servers: areas.servers.clone(),

        nodes: fleet.nodes.clone(),
        roles: fleet.roles.clone(),
        queries: fleet.queries.clone(),
        timeline: fleet.timeline.clone(),
        ingest: fleet.ingest.clone(),
        puppetdb: fleet.puppetdb.clone(),
        sources: fleet.sources.clone(),

        accounts: Accounts::new(core.clone(), ownership.clone(), url),
        sessions: Sessions::new(core.clone(), ownership, sign_in),
        audit: Audit::new(core.clone()),

        certificates: ca.certificates.clone(),
        authorities: ca.authorities.clone(),
        signing_policy: ca.signing_policy.clone(),
        puppet_ca: ca.puppet_ca.clone(),
        enrolment: ca.enrolment.clone(),
        clients: ca.clients.clone(),
        recovery: ca.recovery.clone(),

        workflows: executions.workflows.clone(),
        executions: executions.executions.clone(),
        blackouts: executions.blackouts.clone(),
        hosts: executions.hosts.clone(),
        agents: executions.agents.clone(),

        triggers: automation.triggers.clone(),
        destinations: automation.destinations.clone(),

        machines: machines.machines.clone(),
        groups: machines.groups.clone(),
        health_checks: machines.health_checks.clone(),

        history: changes.history.clone(),
        impacts: changes.impacts.clone(),
        environments: changes.environments.clone(),
        git: changes.git.clone(),

        events: EventLog::new(areas),
        definitions: Definitions::new(areas),
        departures: Departures::new(areas),
        pauses: Pauses::new(areas, reviewer),
        selector_review: SelectorReview::new(areas),
        calendar: Calendar::new(areas),
        previews: Previews::new(areas),
        overview: Dashboard::new(areas),
        search: Search::new(areas),
        monitoring: Monitoring::new(areas),
        backups: Backups::new(areas),
        suspensions: Suspensions::new(core.clone()),
        discovery: ServiceDiscovery::new(areas, dns),
        page_lane: PageLane(core.clone()),
    }
}
