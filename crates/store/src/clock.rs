//! The database's clock, which every server's deadlines go by.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{DateTime, TimeDelta, Utc};

/// PostgreSQL's time, in microseconds.
pub(crate) const POSTGRES: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)";

/// How many microseconds it is ahead of this machine's. A process has one database.
static AHEAD: AtomicI64 = AtomicI64::new(0);

pub fn now() -> DateTime<Utc> {
    Utc::now() + TimeDelta::microseconds(AHEAD.load(Relaxed))
}

/// Takes a reading of [`POSTGRES`]. A slow answer says little, so it moves our estimate only as far as it must.
pub(crate) fn set(asked_at: DateTime<Utc>, reading: i64) -> DateTime<Utc> {
    let least = reading - Utc::now().timestamp_micros();
    let most = reading - asked_at.timestamp_micros();
    AHEAD.store(AHEAD.load(Relaxed).max(least).min(most), Relaxed);
    DateTime::from_timestamp_micros(reading).unwrap_or_else(now)
}
