//! Connecting to a database and migrating it.

use std::fmt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Executor};

use crate::database::db::Pool;
use crate::database::sqlite;
use crate::database::store::Pools;
use crate::{Error, Result, Store};

static SQLITE: Migrator = sqlx::migrate!("../../migrations/sqlite");
static POSTGRES: Migrator = sqlx::migrate!("../../migrations/postgres");

const READ_CONNECTIONS: u32 = 4;
/// The size of each set of connections for long work, in the order of [`crate::Readers`].
const LONG_READ_CONNECTIONS: [u32; 4] = [2, 4, 4, 2];
/// How many prepared statements each connection keeps.
const PREPARED_STATEMENTS: usize = 400;
/// How long to wait for another process to release its lock on an SQLite database.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for the first connection to PostgreSQL.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a query waits for a free connection from a pool.
pub(crate) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);

/// This timeout takes the writer lock from a frozen process. A frozen server loses it sooner, to the other servers.
const SESSION_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'";

/// Where a database is. Its `Display` form leaves out the password.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Location {
    /// The SQLite database in a data folder.
    pub fn in_folder(folder: &Path) -> Self {
        Self::Sqlite(folder.join("thenward.db"))
    }

    /// Parses a `postgres://` or `sqlite:` URL. The error does not quote the URL, which may hold a password.
    pub fn from_url(url: &str) -> Result<Self, String> {
        match url.split_once(':') {
            // The driver would ignore this, and use a standby as if it were the primary.
            Some(("postgres" | "postgresql", rest)) if rest.contains("target_session_attrs") => {
                Err("target_session_attrs is not supported. Give one address that always leads to the primary".into())
            }
            Some(("postgres" | "postgresql", _)) => {
                url.parse().map(Box::new).map(Self::Postgres).map_err(|error| error.to_string())
            }
            Some(("sqlite", path)) => Ok(Self::Sqlite(path.trim_start_matches("//").into())),
            _ => Err("it must start with postgres:// or sqlite:".into()),
        }
    }
}

impl Location {
    /// Whether the database is reached over a network, without a check that it is the host which it claims to be.
    pub fn is_unverified(&self) -> bool {
        let Self::Postgres(options) = self else { return false };
        let host = options.get_host();
        let is_loopback = host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
        let is_local = options.get_socket().is_some() || host.starts_with('/') || is_loopback;
        !is_local && !matches!(options.get_ssl_mode(), PgSslMode::VerifyFull)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(formatter, "{}", path.display()),
            Self::Postgres(options) => {
                let name = options.get_database().unwrap_or_default();
                write!(formatter, "postgres://{}:{}/{name}", options.get_host(), options.get_port())
            }
        }
    }
}

impl Store {
    /// The version of the last migration that this release has.
    pub fn schema() -> i64 {
        SQLITE.iter().map(|migration| migration.version).max().unwrap_or_default()
    }

    /// Opens a database, and applies any migrations that it lacks. An SQLite file is created if it is missing.
    pub async fn open(location: &Location) -> Result<Self> {
        Self::open_at(location, Self::schema()).await
    }

    /// Opens a database and migrates it no further than `schema`, so that an earlier release's dump can be loaded.
    pub async fn open_at(location: &Location, schema: i64) -> Result<Self> {
        let opening = async {
            match location {
                _ if schema > Self::schema() => Err(Error::Newer),
                Location::Sqlite(path) => open_sqlite(path, schema).await,
                Location::Postgres(options) => open_postgres(options, schema).await,
            }
        };
        opening.await.map_err(|error| match error {
            Error::Migration(MigrateError::VersionMissing(_)) => Error::Newer,
            other => other,
        })
    }
}

async fn open_sqlite(path: &Path, schema: i64) -> Result<Store> {
    if !path.exists() {
        // The file is created here to make it private. SQLite gives its other files the same permissions.
        std::fs::File::options().append(true).create(true).mode(0o600).open(path).map_err(sqlx::Error::Io)?;
    }
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(BUSY_TIMEOUT)
        .disable_statement_logging();
    let mut migrating = options.connect().await?;
    SQLITE.run_to(schema, &mut migrating).await?;

    let connect = |setting: &str| {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch(&format!("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA {setting}"))?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        Ok::<_, Error>(connection)
    };
    let reading_pool = |size: u32| {
        let connections = (0..size).map(|_| connect("query_only = ON")).collect::<Result<_>>()?;
        Ok(Pool::Sqlite(sqlite::Pool::new(connections)))
    };
    let readers = reading_pool(READ_CONNECTIONS)?;
    let long_readers = LONG_READ_CONNECTIONS.into_iter().map(reading_pool).collect::<Result<_>>()?;
    // The writer has no busy timeout, which would block a thread. `Pool::begin_writing` retries instead.
    let writer = Pool::Sqlite(sqlite::Pool::new(vec![connect("busy_timeout = 0")?]));
    migrating.close().await?;
    Ok(Store::new(Pools { readers, long_readers, writer, disconnected: Default::default() }, None))
}

async fn open_postgres(options: &PgConnectOptions, schema: i64) -> Result<Store> {
    // The first connection is made directly. A pool would retry until its timeout, and then report only the timeout.
    let options = options.clone().disable_statement_logging().extra_float_digits(None);
    let connecting = tokio::time::timeout(CONNECT_TIMEOUT, options.connect());
    let mut first = connecting.await.map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))??;
    POSTGRES.run_to(schema, &mut first).await?;
    first.close().await?;
    let application_name = format!("thenward-{}", uuid::Uuid::new_v4().simple());
    let options = options.statement_cache_capacity(PREPARED_STATEMENTS).application_name(&application_name);
    Ok(Store::new(postgres_pools(&options), Some(options)))
}

/// The options of a pool whose connections each run `settings` first. PgBouncer refuses settings in the handshake.
pub(crate) fn pool_with(settings: &'static str) -> PgPoolOptions {
    PgPoolOptions::new()
        .after_connect(move |connection, _| Box::pin(async move { connection.execute(settings).await.map(drop) }))
}

/// Makes pools for PostgreSQL, which connect when they are first used.
pub(crate) fn postgres_pools(options: &PgConnectOptions) -> Pools {
    let pool = pool_with(SESSION_SETTINGS).acquire_timeout(ACQUIRE_TIMEOUT);
    let lazy = |size| Pool::Postgres(pool.clone().max_connections(size).connect_lazy_with(options.clone()));
    let long_readers = LONG_READ_CONNECTIONS.map(lazy).into();
    Pools { readers: lazy(READ_CONNECTIONS), long_readers, writer: lazy(1), disconnected: Default::default() }
}

impl crate::Db {
    /// Whether a connection to PostgreSQL still has what was set on it, which a pool in transaction mode loses.
    pub async fn keeps_session_settings(&mut self) -> Result<bool> {
        let sql = "SELECT current_setting('idle_in_transaction_session_timeout') AS value";
        Ok(self.value::<String>(sql, params![]).await? == "5s")
    }
}

#[cfg(test)]
mod tests {
    use super::Location;

    #[test]
    fn a_url_is_refused_or_marked_where_the_driver_would_not_do_as_it_says() {
        assert!(Location::from_url("postgres://db.test/t?target_session_attrs=read-write").is_err());
        let is_unverified = |url| Location::from_url(url).unwrap().is_unverified();
        assert!(is_unverified("postgres://db.test/t?sslmode=require"));
        assert!(!is_unverified("postgres://db.test/t?sslmode=verify-full") && !is_unverified("postgres://127.0.0.1/t"));
    }
}
