//! The pages. Each has a module of its own, which also holds the server functions that it calls.

mod access;
mod automation;
mod certificates;
mod decommission;
mod events;
mod execution;
mod executions;
mod facts;
mod first_steps;
mod gate;
mod groups;
mod history;
mod machines;
mod node;
mod nodes;
mod overview;
mod reference;
mod report;
mod role;
mod roles;
mod run;
mod search;
mod servers;
mod sources;
mod timeline;
mod workflow;
mod workflows;

pub use self::access::{AccountPage as Account, ApiTokensPage as ApiTokens, AuditPage as Audit, UsersPage as Users};
pub use self::automation::{
    DestinationsPage as Destinations, SubscriptionsPage as Subscriptions, TriggersPage as Triggers,
};
pub use self::certificates::{
    CertificatesPage as Certificates, ExpiryPage as Expiry, ImagesPage as Images, PolicyPage as Policy,
    TokensPage as Tokens,
};
pub use self::decommission::DecommissionPage as Decommission;
pub use self::events::{EventPage as Event, EventsPage as Events, types_list};
pub use self::execution::ExecutionPage as Execution;
pub use self::executions::ExecutionsPage as Executions;
pub use self::facts::FactsPage as Facts;
#[cfg(feature = "ssr")]
pub use self::gate::own_page;
pub use self::gate::{NotFoundPage as NotFound, SetupPage as Setup, SignInPage as SignIn, WelcomePage as Welcome};
pub use self::groups::{GroupPage as Group, GroupsPage as Groups};
pub use self::history::HistoryPage as History;
pub use self::machines::{ChecksPage as Checks, HostsPage as Hosts, MachinesPage as Machines};
pub use self::node::NodePage as Node;
pub use self::nodes::NodesPage as Nodes;
pub use self::overview::OverviewPage as Overview;
pub use self::reference::ReferencePage as Reference;
pub use self::report::ReportPage as Report;
pub use self::role::RolePage as Role;
pub use self::roles::RolesPage as Roles;
pub use self::run::RunPage as Run;
pub use self::search::{SearchPage as Search, jump_box};
pub use self::servers::ServersPage as Servers;
pub use self::sources::SourcesPage as Sources;
pub use self::timeline::{CodePage as Code, ResourceChangesPage as ResourceChanges, TimelinePage as Timeline};
pub use self::workflow::WorkflowPage as Workflow;
pub use self::workflows::WorkflowsPage as Workflows;

/// The imports that nearly every page uses.
pub(crate) mod prelude {
    pub use leptos::prelude::*;
    pub use serde::{Deserialize, Serialize};
    pub use thenward_model::core::list::List;
    #[cfg(feature = "ssr")]
    pub use thenward_model::core::list::Paging;
    pub use thenward_model::core::rights::Permission;
    pub use thenward_model::core::text::{count, shorten};

    pub use crate::Viewer;
    #[cfg(feature = "ssr")]
    pub(crate) use crate::backend::backend;
    pub use crate::live::load;
    pub use crate::ui::*;
}
