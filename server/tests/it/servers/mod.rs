//! Several servers on one PostgreSQL.

mod finding;
mod moving;
mod outage;
mod stock_agent;
mod storm;
mod together;

use crate::harness::Site;

/// Starts two servers on one database. The first server is on duty.
async fn pair() -> (Site, Site) {
    let first = Site::start_on(Some(thenward_store::testing::new_postgres_database().await)).await;
    let second = first.another().await;
    (first, second)
}
