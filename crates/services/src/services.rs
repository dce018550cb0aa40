//! All that a request handler can reach.

use std::ops::Deref;
use std::sync::Arc;

use thenward_access::{Accounts, Audit, Sessions};
use thenward_automation::{Destinations, Triggers};
use thenward_ca::{Authorities, Certificates, Clients, Enrolment, PuppetCaApi, RevocationRecovery, SigningPolicy};
use thenward_changes::{EnvironmentList, Git, History, Impacts};
use thenward_core::servers::Servers;
use thenward_executions::{Agents, Blackouts, Executions, Hosts, Workflows};
use thenward_fleet::{Ingest, Nodes, PuppetDb, Queries, Roles, Sources, Timeline};
use thenward_machines::{Groups, HealthChecks, Machines};

use crate::{
    Backups, Calendar, Dashboard, Definitions, Departures, EventLog, Monitoring, PageLane, Pauses, Previews, Search,
    SelectorReview, ServiceDiscovery, Suspensions,
};

/// A handle to the [`UseCases`] that is cheap to clone.
#[derive(Clone)]
pub struct Services(Arc<UseCases>);

/// Every use case, grouped by subject.
///
/// A type belongs here only if each of its public methods takes an actor, authenticates a credential itself, or gives
/// what is public. That is what keeps a handler from skipping authorization.
pub struct UseCases {
    pub servers: Arc<Servers>,

    pub nodes: Arc<Nodes>,
    pub roles: Arc<Roles>,
    pub queries: Arc<Queries>,
    pub timeline: Arc<Timeline>,
    pub ingest: Arc<Ingest>,
    pub puppetdb: Arc<PuppetDb>,
    pub sources: Arc<Sources>,

    pub accounts: Arc<Accounts>,
    pub sessions: Arc<Sessions>,
    pub audit: Arc<Audit>,

    pub certificates: Arc<Certificates>,
    pub authorities: Arc<Authorities>,
    pub signing_policy: Arc<SigningPolicy>,
    pub puppet_ca: Arc<PuppetCaApi>,
    pub enrolment: Arc<Enrolment>,
    pub clients: Arc<Clients>,
    pub recovery: Arc<RevocationRecovery>,

    pub workflows: Arc<Workflows>,
    pub executions: Arc<Executions>,
    pub blackouts: Arc<Blackouts>,
    pub hosts: Arc<Hosts>,
    pub agents: Arc<Agents>,

    pub triggers: Arc<Triggers>,
    pub destinations: Arc<Destinations>,

    pub machines: Arc<Machines>,
    pub groups: Arc<Groups>,
    pub health_checks: Arc<HealthChecks>,

    pub history: Arc<History>,
    pub impacts: Arc<Impacts>,
    pub environments: Arc<EnvironmentList>,
    pub git: Arc<Git>,

    pub events: EventLog,
    pub definitions: Definitions,
    pub departures: Departures,
    pub pauses: Pauses,
    pub selector_review: SelectorReview,
    pub calendar: Calendar,
    pub previews: Previews,
    pub overview: Dashboard,
    pub search: Search,
    pub monitoring: Monitoring,
    pub backups: Backups,
    pub suspensions: Suspensions,
    pub discovery: ServiceDiscovery,
    pub page_lane: PageLane,
}

impl Services {
    pub(crate) fn new(use_cases: UseCases) -> Self {
        Self(Arc::new(use_cases))
    }
}

impl Deref for Services {
    type Target = UseCases;

    fn deref(&self) -> &UseCases {
        &self.0
    }
}
