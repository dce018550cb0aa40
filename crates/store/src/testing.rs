//! Scratch databases for tests.

use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions};

const POSTGRES_URL_VARIABLE: &str = "THENWARD_TEST_POSTGRES_URL";

/// Creates an empty database on the tests' PostgreSQL server, and returns its URL.
pub async fn new_postgres_database() -> String {
    let url = std::env::var(POSTGRES_URL_VARIABLE)
        .unwrap_or_else(|_| panic!("{POSTGRES_URL_VARIABLE} is not set: run this under scripts/with-postgres"));
    let options: PgConnectOptions = url.parse().expect("a PostgreSQL URL");
    let name = format!("test_{}", uuid::Uuid::new_v4().simple());
    let mut connection = options.connect().await.expect("PostgreSQL answers");
    sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut connection)
        .await
        .expect("a new database");
    options.database(&name).to_url_lossy().into()
}

impl crate::Store {
    /// Runs any statement under the writer lock, so that a test can damage or repair a row.
    pub async fn execute_for_test(&self, sql: &str) -> crate::Result<u64> {
        let mut write = self.write().await?;
        let changed = write.execute(sql, params![]).await?;
        write.commit().await?;
        Ok(changed)
    }
}
