//! The fleet: nodes, with their facts, catalogs, runs and roles.
//!
//! Data comes in through [`Ingest`], or from a followed PuppetDB (`following`). Either way it is parsed outside the
//! writer lock, queued, and stored in batches (`ingest`). Every change to a node, by this area or a higher one, is made
//! through a [`NodeUpdate`], which the [`NodeWriter`] opens inside a transaction (`update`).
//!
//! Reads of many nodes go through the [`NodeIndex`], which keeps the committed nodes in memory. Code that holds the
//! writer lock must not use the index: it takes a [`Selection`] first, and confirms that inside its transaction.
//!
//! The use cases are [`Nodes`], [`Roles`], [`Queries`], [`Timeline`], [`Ingest`], [`PuppetDb`] and [`Sources`].
//! [`FleetArea`] builds them all.
//!
//! This crate knows no HTTP, and no area but core. It asks the CA through [`CertificateChecks`], and automation through
//! [`Watchers`].

mod area;
mod catalogs;
mod chef_tokens;
mod collections;
mod compilers;
mod following;
mod hooks;
mod index;
mod ingest;
mod nodes;
mod notices;
mod packages;
mod puppetdb;
mod queries;
mod roles;
mod secret_events;
mod sources;
#[cfg(test)]
mod tests;
mod timeline;
mod update;

pub use self::area::{FleetArea, FleetSettings};
pub use self::catalogs::{CatalogClasses, ResourceHashes, read_resources};
pub use self::chef_tokens::OwnedChefTokens;
pub use self::collections::Collections;
pub use self::following::Upstream;
pub use self::hooks::{CertificateChecks, PuppetServer, WatchList, Watchers};
pub use self::index::{
    NodeIndex, SelectedNode, Selection, SelectorAdvisor, Snapshot, matching_among, parse_filter, parse_selector, pick,
};
pub use self::ingest::{ChefSender, Ingest, IngestMetrics, check_node_name};
pub use self::nodes::Nodes;
pub use self::notices::NoticeQueues;
pub use self::puppetdb::{EventCountsRequest, Parent, PuppetDb, Reply, ReplyForm};
pub use self::queries::Queries;
pub use self::roles::{EditChecks, RoleDraft, RoleEdit, Roles, pin_version};
pub use self::sources::Sources;
pub use self::timeline::Timeline;
pub use self::update::{NewRun, NodeUpdate, NodeWriter, PreparedFacts, PreparedPackages, choice_in};
