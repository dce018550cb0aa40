//! Why a query failed, and whether trying again can help.

use rusqlite::ErrorCode;
use thenward_model::executions::execution::ExecutionId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the store. The messages that begin with "It" speak of the database, which the caller names first.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A query to PostgreSQL failed, or no connection to either database could be had.
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error(
        "The database is from a newer release of Thenward. Install that release, or restore a backup from before the \
         upgrade"
    )]
    /// The database has migrations that this release does not know.
    Newer,
    #[error("The stored “{column}” cannot be read: {cause}")]
    Unreadable { column: String, cause: String },
    /// A row of an execution cannot be read. A query may span executions, so the error says whose row it is.
    #[error("{cause}")]
    UnreadableExecution { execution: ExecutionId, cause: Box<Self> },
    /// The query was abandoned, or never sent, because contact with PostgreSQL has been lost.
    #[error("The connection to the database is lost")]
    Unreachable,
    #[error(
        "The database has lost committed writes, as after a failover to a replica that was behind. Start this server \
         again"
    )]
    /// The database's revision is lower than one that this process has seen committed.
    LostWrites,
    /// A write was refused, because it must be made by the server on duty and this server no longer is.
    #[error("Another server is on duty now")]
    OffDuty,
}

/// A named row that cannot be read.
#[derive(Debug, Clone)]
pub struct DamagedRow {
    pub name: String,
    pub cause: String,
}

/// The classes of PostgreSQL's error codes that describe the server or the connection, and not the statement: a broken
/// connection, a read-only or timed-out transaction, a refused sign-in, a missing database, a deadlock, exhausted
/// resources, an unavailable lock, a shutdown, and a failure of its operating system.
const TRANSIENT_CLASSES: [&str; 9] = ["08", "25", "28", "3D", "40", "53", "55", "57", "58"];

impl Error {
    /// Whether the same query may succeed later, with no change to the stored data.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable | Self::OffDuty | Self::LostWrites | Self::Newer => true,
            Self::Migration(_) | Self::Unreadable { .. } | Self::UnreadableExecution { .. } => false,
            Self::Database(sqlx::Error::Database(error)) => {
                error.code().is_some_and(|code| TRANSIENT_CLASSES.iter().any(|class| code.starts_with(class)))
            }
            Self::Database(error) => matches!(
                error,
                sqlx::Error::Io(_)
                    | sqlx::Error::Tls(_)
                    | sqlx::Error::Protocol(_)
                    | sqlx::Error::PoolTimedOut
                    | sqlx::Error::PoolClosed
                    | sqlx::Error::WorkerCrashed
                    | sqlx::Error::BeginFailed
            ),
            Self::Sqlite(error) => matches!(
                error.sqlite_error_code(),
                Some(
                    ErrorCode::DatabaseBusy
                        | ErrorCode::DatabaseLocked
                        | ErrorCode::DiskFull
                        | ErrorCode::SystemIoFailure
                        | ErrorCode::CannotOpen
                        | ErrorCode::OutOfMemory
                        | ErrorCode::ReadOnly
                        | ErrorCode::OperationInterrupted
                        | ErrorCode::FileLockingProtocolFailed
                )
            ),
        }
    }

    /// Attributes the error to an execution, unless it already names one.
    pub(crate) fn in_execution(self, execution: ExecutionId) -> Self {
        match self {
            Self::UnreadableExecution { .. } => self,
            cause => Self::UnreadableExecution { execution, cause: Box::new(cause) },
        }
    }

    /// Whether the query failed because the database's disk is full.
    pub fn is_disk_full(&self) -> bool {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
        match self {
            Self::Sqlite(error) => error
                .sqlite_error()
                .is_some_and(|error| matches!(error.extended_code, SQLITE_FULL | SQLITE_IOERR_SHMSIZE)),
            Self::Database(sqlx::Error::Database(error)) => error.code().is_some_and(|code| code == "53100"),
            _ => false,
        }
    }
}
