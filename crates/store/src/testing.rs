//! Scratch databases for tests.

use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions};

const VARIABLE: &str = "THENWARD_TEST_POSTGRES_URL";

/// Makes an empty database on the tests' PostgreSQL, and gives its URL.
pub async fn new_postgres_database() -> String {
    let url = std::env::var(VARIABLE)
        .unwrap_or_else(|_| panic!("{VARIABLE} is not set: run this under scripts/with-postgres"));
    let options: PgConnectOptions = url.parse().expect("a PostgreSQL URL");
    let name = format!("test_{}", uuid::Uuid::new_v4().simple());
    let mut connection = options.connect().await.expect("PostgreSQL answers");
    sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut connection)
        .await
        .expect("a new database");
    options.database(&name).to_url_lossy().into()
}
