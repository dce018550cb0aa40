//! Formats times in the reader's zone, and lays out time axes.

use chrono::{DateTime, NaiveDateTime, NaiveTime, Offset, SecondsFormat, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use maud::{Markup, html};
use thenward_model::core::text;

use crate::Visit;
use crate::failure::{Failure, Result};

const DAY_SECONDS: i64 = 86_400;
const INPUT_FORMAT: &str = "%Y-%m-%dT%H:%M";

impl Visit {
    pub(crate) fn date(&self, at: DateTime<Utc>) -> String {
        at.with_timezone(&self.zone).format("%F").to_string()
    }

    /// Formats the time of day, with its zone.
    pub(crate) fn clock(&self, at: DateTime<Utc>) -> String {
        at.with_timezone(&self.zone).format("%T %Z").to_string()
    }

    /// Formats a date and a time, with its zone.
    pub(crate) fn exact(&self, at: DateTime<Utc>) -> String {
        at.with_timezone(&self.zone).format("%F %T %Z").to_string()
    }

    /// Returns the short name that the reader's zone has now, such as `CET`.
    pub(crate) fn zone_name(&self) -> String {
        self.now.with_timezone(&self.zone).format("%Z").to_string()
    }

    /// Returns the moment at which a day begins for the reader.
    pub(crate) fn start_of(&self, day: chrono::NaiveDate) -> DateTime<Utc> {
        // In a few zones, summer time skips midnight, and that day begins an hour later.
        let midnight = day.and_time(NaiveTime::MIN);
        let start = |local| self.zone.from_local_datetime(&local).earliest();
        start(midnight).or_else(|| start(midnight + TimeDelta::hours(1))).map_or(midnight.and_utc(), |at| at.to_utc())
    }

    /// Formats a date and a time to the minute, with its weekday and its zone.
    pub(crate) fn day_and_minute(&self, at: DateTime<Utc>) -> String {
        at.with_timezone(&self.zone).format("%a %F %R %Z").to_string()
    }

    /// Formats a time as the value of an [`Input::time`](super::Input::time).
    pub(crate) fn time_for_input(&self, at: DateTime<Utc>) -> String {
        at.with_timezone(&self.zone).format(INPUT_FORMAT).to_string()
    }

    /// Reads the value of an [`Input::time`](super::Input::time). A time that the clocks repeat is its first.
    pub(crate) fn read_time(&self, text: Option<&str>) -> Result<Option<DateTime<Utc>>> {
        let Some(text) = text else { return Ok(None) };
        let refusal = |why: &str| Failure::invalid(format!("“{}” {why}", text::shorten(text, 40)));
        let local =
            NaiveDateTime::parse_from_str(text, INPUT_FORMAT).map_err(|_| refusal("is not a date and a time"))?;
        let at = self.zone.from_local_datetime(&local).earliest();
        Ok(Some(at.ok_or_else(|| refusal("is skipped when the clocks go forward"))?.to_utc()))
    }

    /// Renders a relative time such as "5m ago", with the exact time as its tooltip.
    pub(crate) fn ago(&self, at: DateTime<Utc>) -> Markup {
        html! { time datetime=(instant(at)) title=(self.exact(at)) { (age((self.now - at).num_seconds())) } }
    }

    /// Says how long something took, or has taken so far. It is empty if the thing has not started.
    pub(crate) fn took(&self, from: Option<DateTime<Utc>>, to: Option<DateTime<Utc>>) -> String {
        match (from, to) {
            (Some(from), Some(to)) => length(to - from),
            (Some(from), None) => length(TimeDelta::seconds((self.now - from).num_seconds().max(1))),
            (None, _) => String::new(),
        }
    }
}

/// Formats a time for a query string, to the second.
pub fn instant(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn length(span: TimeDelta) -> String {
    text::duration(span.to_std().unwrap_or_default())
}

/// Says how long ago something was. A small number of hours or days keeps its next unit, which is a large part of it.
fn age(seconds: i64) -> String {
    let both_units = length(TimeDelta::seconds(seconds));
    match seconds {
        ..5 => "just now".to_owned(),
        3600..36_000 | DAY_SECONDS..259_200 => format!("{both_units} ago"),
        _ => format!("{} ago", both_units.split(' ').next().unwrap_or_default()),
    }
}

/// A span of time laid out from 0% to 100%.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

impl Axis {
    pub fn percent(self, at: DateTime<Utc>) -> f64 {
        let whole = (self.to - self.from).num_milliseconds().max(1);
        ((at - self.from).num_milliseconds() as f64 / whole as f64 * 100.0).clamp(0.0, 100.0)
    }

    /// Returns the inline style that makes a bar span `from` to `to`.
    pub fn place(self, from: DateTime<Utc>, to: DateTime<Utc>) -> String {
        format!("left:{:.2}%;width:{:.2}%", self.percent(from), self.percent(to) - self.percent(from))
    }

    /// Renders the axis labels, at times that are round in the reader's zone.
    pub fn ticks(self, visit: &Visit) -> Markup {
        html! {
            div.ticks aria-hidden="true" {
                @for (at, label) in self.labels(visit.zone) {
                    span style=(format!("left:{:.2}%", self.percent(at))) { (label) }
                }
            }
        }
    }

    fn labels(self, zone: Tz) -> Vec<(DateTime<Utc>, String)> {
        const STEPS: [i64; 19] = [
            1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800,
        ];
        let seconds = (self.to - self.from).num_seconds();
        // Labels with seconds are wider, so fewer of them fit.
        let fits = |step: &i64| seconds / step < if *step < 60 { 6 } else { 9 };
        let step = STEPS.into_iter().find(fits).unwrap_or(seconds / 4);
        // Local times are counted as if they were UTC, so that a step of a day always ends at midnight.
        let offset = i64::from(zone.offset_from_utc_datetime(&self.from.naive_utc()).fix().local_minus_utc());
        let first = (self.from.timestamp() + offset).div_euclid(step) * step + step;
        let label = |local: DateTime<Utc>| {
            let at = zone.from_local_datetime(&local.naive_utc()).earliest()?.to_utc();
            let format = match step {
                ..60 => "%T",
                60..DAY_SECONDS if local.time() != NaiveTime::MIN => "%R",
                _ => "%m-%d",
            };
            (self.from..=self.to).contains(&at).then(|| (at, local.format(format).to_string()))
        };
        (0..=seconds / step + 1).filter_map(|count| label(DateTime::from_timestamp(first + count * step, 0)?)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_is_never_a_third_too_small() {
        let ages = [2, 150, 10_680, 50_000, 169_200, 900_000].map(age);
        assert_eq!(ages, ["just now", "2m ago", "2h 58m ago", "13h ago", "1d 23h ago", "10d ago"]);
    }

    #[test]
    fn days_begin_at_the_reader_s_midnight_across_a_change_of_summer_time() {
        let axis = Axis { from: "2026-03-27T12:00:00Z".parse().unwrap(), to: "2026-04-01T12:00:00Z".parse().unwrap() };
        let labels = axis.labels(chrono_tz::Europe::Berlin);
        let shown: Vec<_> = labels.iter().map(|(at, label)| format!("{label} {}", instant(*at))).collect();
        assert_eq!(shown[1..3], ["03-29 2026-03-28T23:00:00Z", "03-30 2026-03-29T22:00:00Z"]);
    }
}
