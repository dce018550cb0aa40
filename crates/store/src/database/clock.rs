//! The clock that all stored times and deadlines are read from.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

/// The SQL for PostgreSQL's time, in microseconds.
pub(crate) const POSTGRES: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)";

/// A source of the time. Its clones tell the same time.
#[derive(Clone)]
pub struct Clock {
    /// The microseconds that are added to the source's time.
    offset: Arc<AtomicI64>,
    /// The microseconds by which a manual clock has been set wrongly. They do not count in [`Clock::instant`].
    error: Arc<AtomicI64>,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    System,
    /// Time stands at this moment, plus the offset.
    Manual(DateTime<Utc>, Instant),
}

impl Clock {
    /// This machine's clock. On PostgreSQL it is corrected to the database's, so that all servers agree.
    pub fn system() -> Self {
        Self { offset: Arc::default(), error: Arc::default(), source: Source::System }
    }

    /// A clock that stands at `start`, and moves only by [`Clock::advance`].
    pub fn manual(start: DateTime<Utc>) -> Self {
        Self { offset: Arc::default(), error: Arc::default(), source: Source::Manual(start, Instant::now()) }
    }

    pub fn now(&self) -> DateTime<Utc> {
        let base = match self.source {
            Source::System => Utc::now(),
            Source::Manual(start, _) => start,
        };
        base + TimeDelta::microseconds(self.offset.load(Relaxed) + self.error.load(Relaxed))
    }

    /// A monotonic reading, for intervals that are kept in memory.
    pub fn instant(&self) -> Instant {
        match self.source {
            Source::System => Instant::now(),
            Source::Manual(_, start) => start + Duration::from_micros(self.offset.load(Relaxed).unsigned_abs()),
        }
    }

    /// Moves a manual clock forward.
    pub fn advance(&self, length: Duration) {
        assert!(matches!(self.source, Source::Manual(..)), "only a manual clock can be moved");
        self.offset.fetch_add(length.as_micros() as i64, Relaxed);
    }

    /// Makes a manual clock wrong by `error`, with no time passing. An error of zero corrects it.
    pub fn set_error(&self, error: TimeDelta) {
        assert!(matches!(self.source, Source::Manual(..)), "only a manual clock can be moved");
        self.error.store(error.num_microseconds().unwrap_or_default(), Relaxed);
    }

    /// Corrects the clock by a `reading` of [`POSTGRES`] that was requested at `asked_at`, and returns the time.
    ///
    /// A slow answer says little about the offset, so the offset moves only as far as the reading requires.
    pub(crate) fn synchronize(&self, asked_at: DateTime<Utc>, reading: i64) -> DateTime<Utc> {
        if let Source::Manual(..) = self.source {
            return self.now();
        }
        let least = reading - Utc::now().timestamp_micros();
        let most = reading - asked_at.timestamp_micros();
        self.offset.store(self.offset.load(Relaxed).max(least).min(most), Relaxed);
        DateTime::from_timestamp_micros(reading).unwrap_or_else(|| self.now())
    }
}
