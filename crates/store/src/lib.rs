//! Every query, written once for SQLite and PostgreSQL.
//!
//! Callers see domain operations and never a pool. Reads are methods of [`Db`]. Writes are methods
//! of [`Write`], which holds the one writer lock, and which reads too. Names lead with their noun.

#[macro_use]
mod value;

mod audit;
mod catalogs;
mod certificates;
mod clock;
mod collections;
mod db;
mod destinations;
pub mod dump;
mod enrolment;
mod events;
mod executions;
mod facts;
mod gauges;
mod groups;
mod health;
mod hosts;
mod jobs;
mod line;
mod machines;
mod nodes;
mod notices;
mod open;
mod packed;
pub mod record;
mod reports;
mod retention;
mod roles;
mod runs;
mod servers;
mod settings;
mod sight;
mod sqlite;
mod store;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod timeline;
mod tokens;
mod triggers;
mod turns;
mod users;
mod versions;
mod workflows;

pub use self::catalogs::{NewResource, StoredCatalog};
pub use self::sight::Sight;
pub use self::users::UserRow;
pub use self::value::Param;

pub use self::certificates::{CertificateContent, Digests};
pub use self::clock::now;
pub use self::collections::{CollectorRow, Wish};
pub use self::db::{Db, Write};
pub use self::destinations::{DeliveryRow, DestinationRow, NewDelivery, Outgoing};
pub use self::events::EventOrder;
pub use self::executions::{ExecutionFilter, Inputs, NewExecution, Origin};
pub use self::facts::{FactDocuments, NewFacts};
pub use self::groups::{Course, GroupRow};
pub use self::health::{CheckRow, HealthRow};
pub use self::jobs::{JobPlace, OpenJob};
pub use self::line::{Bulletin, Line};
pub use self::machines::{MachineFilter, MachineRow};
pub use self::nodes::{Cursor, NodeRow, NodeSet};
pub use self::notices::NoticeRow;
pub use self::open::Location;
pub use self::packed::Packed;
pub use self::reports::ReportSearch;
pub use self::runs::{Detail, RunDetails, RunRow, TouchedResource};
pub use self::store::Store;
pub use self::timeline::Slots;
pub use self::triggers::{Reaction, TriggerRow};
pub use self::turns::StepNodeFilter;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error(
        "It is from a newer release of Thenward. Install that release, or restore a backup from before the upgrade"
    )]
    Newer,
    #[error("The stored “{column}” cannot be read: {cause}")]
    Unreadable { column: String, cause: String },
    #[error("The connection to the database is lost")]
    Unreachable,
    #[error(
        "It has lost writes that it had confirmed, as a replica that was behind would have. Start this server again"
    )]
    Rewound,
    #[error("Another server is on duty now")]
    OffDuty,
}

impl Error {
    /// Whether the database has no room for more.
    pub fn is_disk_full(&self) -> bool {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
        match self {
            Self::Sqlite(error) => {
                error.sqlite_error().is_some_and(|it| matches!(it.extended_code, SQLITE_FULL | SQLITE_IOERR_SHMSIZE))
            }
            Self::Database(sqlx::Error::Database(error)) => error.code().is_some_and(|code| code == "53100"),
            _ => false,
        }
    }
}
