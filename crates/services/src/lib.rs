//! Joins Thenward's areas into one application, and holds the use cases that span several of them.
//!
//! [`Application::open`] builds every area from the [`Settings`]. Pages, REST and the command line then call the use
//! cases in [`Services`], and the server runs the application's background tasks. A use case that acts for someone
//! takes an [`Actor`] and authorizes first. Each change commits together
//! with its event.
//!
//! This crate re-exports what the server needs from the areas, so the server depends on none of them and cannot reach
//! a type that skips authorization. It knows no HTTP.

mod application;
mod apply;
mod areas;
mod backups;
mod calendar;
mod departures;
mod discovery;
mod events;
mod monitoring;
mod overview;
mod ownership;
mod page_lane;
mod pauses;
mod previews;
mod retention;
mod rights_review;
mod search;
mod selector_review;
mod services;
mod settings;
mod suspensions;

pub use thenward_access::{Accounts, Audit, OwnedCounts, Sessions, Ticket, check_rights, version_of_nothing};
pub use thenward_access::{
    Directory, DirectoryRefusal, ExternalIdentity, OidcProvider, SESSION_LIFETIME, SignInSettings, Standing,
};
pub use thenward_access::{Presented, RefusedRequest};
pub use thenward_automation::{
    AutomationSettings, Destinations, HttpOutcome, HttpRequest, HttpSender, Mail, MailFailure, MailSender, Triggers,
};
pub use thenward_ca::{
    Authorities, BootstrapSettings, CaImport, CaSettings, Certificates, Clients, Enrolment, Expiries, HostBootstrap,
    Imported, PuppetCaApi, RESTORE, RevocationRecovery, Sender, SigningPolicy, SiteCaApi, SiteFiles, TlsIdentity,
    recorded_key,
};
pub use thenward_changes::{ChangeSettings, CompileError, CompileRequest, Compiler, GitSettings, Proof};
pub use thenward_core::servers::{Heartbeat, Membership, ServerNames, Servers, dismiss_all};
pub use thenward_core::{Actor, Core, Error, Precondition, Result, pool, secret, tasks, version_of};
pub use thenward_engine::absence::AbsenceSettings;
pub use thenward_executions::{
    AgentSession, Agents, Blackouts, DraftOutcome, ExecutionSettings, Executions, HostContact, Hosts, NamedWorkflow,
    OutcomeFilter, Prompt, SaveOptions, SshHosts, Workflows, diff,
};
pub use thenward_fleet::{
    ChefSender, EditChecks, FleetSettings, Ingest, IngestMetrics, Nodes, NoticeQueues, Parent, PuppetDb, RoleEdit,
    Roles, Sources, Timeline, Upstream, pin_version,
};
pub use thenward_fleet::{EventCountsRequest, PuppetServer, Queries, Reply, ReplyForm};
pub use thenward_machines::{Groups, HealthChecks, Machines, ProviderSettings, Providers};

pub use self::application::Application;
pub use self::apply::Definitions;
pub use self::backups::{Backups, Restored};
pub use self::calendar::Calendar;
pub use self::departures::Departures;
pub use self::discovery::{DnsSettings, NameService, ServiceDiscovery};
pub use self::events::{EventLog, Follower, SharedEvent};
pub use self::monitoring::{Metric, Monitoring, Unhealthy};
pub use self::overview::Dashboard;
pub use self::page_lane::PageLane;
pub use self::pauses::Pauses;
pub use self::previews::Previews;
pub use self::search::Search;
pub use self::selector_review::{ReviewedSelector, SelectorReview};
pub use self::services::{Services, UseCases};
pub use self::settings::Settings;
pub use self::suspensions::{Suspensions, describe_counts};
