//! A file for each page, with the server functions that it calls.

mod certificates;
mod execution;
mod executions;
mod gate;
mod history;
mod node;
mod nodes;
mod overview;
mod run;
mod timeline;
mod workflow;
mod workflows;

pub use self::certificates::CertificatesPage as Certificates;
pub use self::execution::ExecutionPage as Execution;
pub use self::executions::ExecutionsPage as Executions;
pub use self::gate::{NotFoundPage as NotFound, SetupPage as Setup, SignInPage as SignIn};
pub use self::history::HistoryPage as History;
pub use self::node::NodePage as Node;
pub use self::nodes::NodesPage as Nodes;
pub use self::overview::OverviewPage as Overview;
pub use self::run::RunPage as Run;
pub use self::timeline::TimelinePage as Timeline;
pub use self::workflow::WorkflowPage as Workflow;
pub use self::workflows::WorkflowsPage as Workflows;

/// What nearly every page uses.
pub(crate) mod prelude {
    pub use leptos::prelude::*;
    pub use serde::{Deserialize, Serialize};
    pub use thenward_model::access::Permission;
    pub use thenward_model::list::List;
    #[cfg(feature = "ssr")]
    pub use thenward_model::list::Paging;
    pub use thenward_model::text::count;

    pub use crate::Viewer;
    #[cfg(feature = "ssr")]
    pub(crate) use crate::backend::backend;
    pub use crate::live::load;
    pub use crate::ui::*;
}
