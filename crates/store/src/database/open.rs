//! Connecting to a database and migrating it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection};

use crate::database::db::Pool;
use crate::database::sqlite;
use crate::database::store::Pools;
use crate::{Error, Result, Store};

static SQLITE: Migrator = sqlx::migrate!("../../migrations/sqlite");
static POSTGRES: Migrator = sqlx::migrate!("../../migrations/postgres");

const READERS: u32 = 4;
const PREPARED_STATEMENTS: usize = 400;
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
pub(crate) const TIME_FOR_A_CONNECTION: Duration = Duration::from_secs(30);

/// Where a database is. Shown without its password.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Location {
    pub fn in_folder(folder: &Path) -> Self {
        Self::Sqlite(folder.join("thenward.db"))
    }

    /// The error does not quote the URL, which may hold a password.
    pub fn from_url(url: &str) -> Result<Self, String> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                url.parse().map(Box::new).map(Self::Postgres).map_err(|error| error.to_string())
            }
            Some(("sqlite", path)) => Ok(Self::Sqlite(path.trim_start_matches("//").into())),
            _ => Err("it must start with postgres:// or sqlite:".into()),
        }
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
    /// The last migration that this release has.
    pub fn schema() -> i64 {
        SQLITE.iter().map(|migration| migration.version).max().unwrap_or_default()
    }

    pub async fn open(location: &Location) -> Result<Self> {
        Self::open_at(location, Self::schema()).await
    }

    /// Migrates no further than `schema`, for loading what an earlier release dumped.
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
    // SQLite gives its other files this one's permissions.
    let mut private = std::fs::File::options();
    std::os::unix::fs::OpenOptionsExt::mode(private.append(true).create(true), 0o600);
    if !path.exists() {
        private.open(path).map_err(sqlx::Error::Io)?;
    }
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(PATIENCE)
        .disable_statement_logging();
    let mut migrating = options.connect().await?;
    SQLITE.run_to(schema, &mut migrating).await?;

    let connect = |setting: &str| {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(PATIENCE)?;
        connection.execute_batch(&format!("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA {setting}"))?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        Ok::<_, Error>(connection)
    };
    let readers = (0..READERS).map(|_| connect("query_only = ON")).collect::<Result<_>>()?;
    // The writer waits for other processes itself, without holding up a thread.
    let [readers, writer] = [readers, vec![connect("busy_timeout = 0")?]].map(sqlite::Pool::new).map(Pool::Sqlite);
    migrating.close().await?;
    Ok(Store::new(Pools { readers, writer, cut: Default::default() }, None))
}

async fn open_postgres(options: &PgConnectOptions, schema: i64) -> Result<Store> {
    // Not through a pool, which would try again until its timeout and then report only that.
    let options = options.clone().disable_statement_logging();
    let connecting = tokio::time::timeout(PATIENCE, options.connect());
    let mut first = connecting.await.map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))??;
    POSTGRES.run_to(schema, &mut first).await?;
    first.close().await?;
    // A frozen process must not keep the writer lock. A server's is taken sooner, by the others.
    let options = options.options([("idle_in_transaction_session_timeout", "5s")]);
    let session = format!("thenward-{}", uuid::Uuid::new_v4().simple());
    let options = options.statement_cache_capacity(PREPARED_STATEMENTS).application_name(&session);
    Ok(Store::new(postgres_pools(&options), Some(options)))
}

pub(crate) fn postgres_pools(options: &PgConnectOptions) -> Pools {
    let pool = PgPoolOptions::new().acquire_timeout(TIME_FOR_A_CONNECTION);
    let lazy = |size| Pool::Postgres(pool.clone().max_connections(size).connect_lazy_with(options.clone()));
    Pools { readers: lazy(READERS), writer: lazy(1), cut: Default::default() }
}
