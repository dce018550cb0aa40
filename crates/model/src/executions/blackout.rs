//! Blackouts: the times in which nothing may be changed on some nodes.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// A time in which no step starts to change some nodes. It has `from` and `to`, or a `window`, or all three.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Blackout {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<DateTime<Utc>>,
    /// The hours of each week, as a step's window gives them: `mon-fri 08:00-18:00 Europe/Berlin`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// A selector. Without one, the blackout is for every node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<String>,
    #[serde(default)]
    pub reason: String,
}

/// A blackout with its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NamedBlackout {
    pub name: String,
    #[serde(flatten)]
    pub blackout: Blackout,
}

/// An admin's decision that one execution need not wait for any blackout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BlackoutOverride {
    pub by: String,
    pub at: DateTime<Utc>,
    pub reason: String,
}

pub const MAX_REASON_CHARS: usize = 500;

#[cfg(feature = "check")]
mod times {
    use std::ops::Range;

    use chrono::{DateTime, TimeDelta, Utc};

    use super::{Blackout, MAX_REASON_CHARS, NamedBlackout};
    use crate::core::text::{shorten, utc_minute};
    use crate::executions::workflow::Window;

    impl Blackout {
        /// Fails unless the blackout says when it is. The caller checks `nodes`.
        pub fn check(&self) -> Result<(), String> {
            if let Some(text) = self.window.as_ref().filter(|_| self.parsed_window().is_none()) {
                let text = shorten(text, 80);
                return Err(format!("“{text}” is not a window. Write it as in mon-fri 08:00-18:00 Europe/Berlin"));
            }
            if self.reason.chars().count() > MAX_REASON_CHARS {
                return Err(format!("A reason may have at most {MAX_REASON_CHARS} characters"));
            }
            match (self.from, self.to) {
                (Some(from), Some(to)) if to <= from => Err("A blackout’s “to” must be later than its “from”".into()),
                (None, _) | (_, None) if self.window.is_none() => {
                    Err("A blackout needs “from” and “to”, or a “window”".into())
                }
                _ => Ok(()),
            }
        }

        pub fn is_active(&self, at: DateTime<Utc>) -> bool {
            self.from.is_none_or(|from| from <= at)
                && self.to.is_none_or(|to| at < to)
                && self.parsed_window().is_none_or(|window| window.is_open(at))
        }

        /// Whether the blackout is active neither `at` a time nor at any later one.
        pub fn is_over(&self, at: DateTime<Utc>) -> bool {
            // Any weekly hours come within two weeks, even if a change of the clocks skips them once.
            let from = at.max(self.from.unwrap_or(at));
            from.checked_add_signed(TimeDelta::days(15)).is_none_or(|to| self.spans(from, to).is_empty())
        }

        /// When a blackout that is active `at` a time next stops being so. The answer is `None` if it never does.
        pub fn end_after(&self, at: DateTime<Utc>) -> Option<DateTime<Utc>> {
            self.parsed_window().and_then(|window| window.next_closed(at)).into_iter().chain(self.to).min()
        }

        /// The spans in which the blackout is active between two times, cut to those times.
        pub fn spans(&self, from: DateTime<Utc>, to: DateTime<Utc>) -> Vec<Range<DateTime<Utc>>> {
            let dates = from.max(self.from.unwrap_or(from))..to.min(self.to.unwrap_or(to));
            match self.parsed_window() {
                _ if dates.is_empty() => Vec::new(),
                Some(window) => window.spans(dates.start, dates.end),
                None => Vec::from([dates]),
            }
        }

        fn parsed_window(&self) -> Option<Window> {
            Window::parse(self.window.as_deref()?)
        }
    }

    impl NamedBlackout {
        /// Names a blackout that is active `at` a time, with its end and its reason.
        pub fn describe(&self, at: DateTime<Utc>) -> String {
            let end = self.blackout.end_after(at).map(|end| format!(", until {}", utc_minute(end)));
            let reason = Some(&self.blackout.reason).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
            format!("the blackout “{}”{}{}", self.name, reason.unwrap_or_default(), end.unwrap_or_default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> DateTime<Utc> {
        format!("2026-{text}:00Z").parse().unwrap()
    }

    #[test]
    fn a_weekly_blackout_follows_the_clocks_and_stays_within_its_dates() {
        let window = Some("sat-sun 00:00-24:00 Europe/Berlin".into());
        let weekends = Blackout { window, to: Some(time("10-31T12:00")), ..Blackout::default() };
        // The clocks go back in the first weekend, which has 49 hours.
        let expected = [time("10-23T22:00")..time("10-25T23:00"), time("10-30T23:00")..time("10-31T12:00")];
        assert_eq!(weekends.spans(time("10-20T00:00"), time("11-10T00:00")), expected);
        assert!(!weekends.is_over(time("10-26T00:00")) && weekends.is_over(time("10-31T12:00")));
        for span in expected {
            assert_eq!(weekends.end_after(span.start), Some(span.end));
            assert!(weekends.is_active(span.start) && !weekends.is_active(span.end));
        }
    }

    #[test]
    fn a_blackout_must_say_when_it_is() {
        let (from, to) = (Some(time("01-02T00:00")), Some(time("01-01T00:00")));
        let blank = Blackout::default;
        let unreadable = Blackout { window: Some("weekends".into()), ..blank() };
        for wrong in [blank(), Blackout { from, ..blank() }, Blackout { from, to, ..blank() }, unreadable] {
            assert!(wrong.check().is_err(), "{wrong:?}");
        }
    }
}
