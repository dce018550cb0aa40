//! Bounds on the texts and times that nodes send.

use chrono::{DateTime, Utc};
use thenward_model::core::text::shorten;

pub(super) const MAX_TEXT_CHARS: usize = 200;
/// The start of the year 1 and the last second of the year 9999, in milliseconds since 1970.
const EARLIEST_MILLIS: i64 = -62_135_596_800_000;
const LATEST_MILLIS: i64 = 253_402_300_799_000;

/// Shortens a text for a node's record. Every node's record is in memory, so no text in it may be long.
pub(super) fn bounded_text(text: Option<String>) -> Option<String> {
    text.map(|text| if text.len() > MAX_TEXT_CHARS { shorten(&text, MAX_TEXT_CHARS) } else { text })
}

/// Cuts a time to the millisecond and to the years 1 to 9999, where any sum of two times can be computed and written.
pub(super) fn bounded_time(at: DateTime<Utc>) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(at.timestamp_millis().clamp(EARLIEST_MILLIS, LATEST_MILLIS)).unwrap_or_default()
}
