//! Every query, written once for SQLite and PostgreSQL.
//!
//! A [`Store`] is the handle on a database. Callers see operations on the domain, and never SQL or a pool:
//!
//! - Reads are methods of [`Db`], which [`Store::read`] returns.
//! - Writes are methods of [`Write`], a transaction that holds the one writer lock. It can also read.
//! - A method's name begins with its subject, as in `token_create`, so that related methods sort together.
//! - A method that ends in `_put` inserts or replaces. One that ends in `_forget` deletes what is no longer needed.
//! - A list is paged by a cursor and a size. The cursor is the key of the last item of the page before.
//!
//! The `database` module holds what differs between the two databases. The queries are in one module for each area.
//!
//! This crate knows nothing of HTTP, and authorizes no one.

#[macro_use]
mod database;

mod access;
mod automation;
mod ca;
mod changes;
mod core;
mod error;
mod executions;
mod fleet;
mod gauges;
mod machines;
#[cfg(test)]
mod migration_tests;
mod retention;
pub mod scrub;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;

pub use self::access::group_checks::GroupCheckRow;
pub use self::access::owners::AccountRow;
pub use self::access::revision::LogEnd;
pub use self::access::suspensions::SuspendedRow;
pub use self::access::users::UserRow;
pub use self::automation::destinations::{DeliveryRequest, DeliveryRow, DestinationRow, NewDelivery};
pub use self::automation::triggers::{Reaction, TriggerRow};
pub use self::ca::certificates::{CertificateContent, Digests};
pub use self::changes::impacts::ImpactGroupRow;
pub use self::core::cluster::{ClusterConnection, ClusterMessage};
pub use self::core::events::EventOrder;
pub use self::core::visibility::Visibility;
pub use self::database::clock::Clock;
pub use self::database::db::{Db, Write};
pub use self::database::dump;
pub use self::database::interrupt::{Interrupt, Readers};
pub use self::database::open::Location;
pub use self::database::packed::Packed;
pub use self::database::store::{Store, while_on_duty};
pub use self::database::value::Param;
pub use self::executions::jobs::{OpenJob, TurnId};
pub use self::executions::outcomes::{EndedJob, TurnOutcome};
pub use self::executions::steps::{ExecutionFilter, ExecutionStatus, Inputs, NewExecution};
pub use self::executions::turns::StepNodeFilter;
pub use self::fleet::catalogs;
pub use self::fleet::collection_terms::{CollectorQuery, TermSearch};
pub use self::fleet::collections::CollectorRow;
pub use self::fleet::facts::{FactDocuments, NewFacts};
pub use self::fleet::nodes::{Cursor, NodeRow, NodeSet};
pub use self::fleet::notices::NoticeRow;
pub use self::fleet::packages::PackedPackages;
pub use self::fleet::record;
pub use self::fleet::reports::{ReportScope, ReportSearch};
pub use self::fleet::run_details::{PackedDetails, RunDetails, RunLists};
pub use self::fleet::run_resources::{MAX_TOUCHED_RESOURCES, ResourceList, TouchedResource};
pub use self::fleet::runs::{Detail, HeaderFields, RunRow};
pub use self::fleet::timeline::Slots;
pub use self::fleet::versions::CodeResult;
pub use self::machines::groups::{GroupRow, ScalingState};
pub use self::machines::health::{CheckRow, HealthRow};
pub use self::machines::records::{MachineFilter, MachineRow};

pub use self::error::{DamagedRow, Error, Result};
pub use self::executions::acting::{Actable, Acting};
pub use self::executions::origin::{Initiator, Origin};
pub use self::executions::parking::ForcedCancel;
