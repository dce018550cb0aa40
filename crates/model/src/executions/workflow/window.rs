//! The hours in which a step may start on nodes.

#[cfg(feature = "check")]
use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// A maintenance window: the days and hours in which a step may start on nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The days on which the window opens, with Monday as 0. An empty list means every day.
    days: Vec<u32>,
    /// The time at which the window opens, in minutes after midnight.
    opens: u32,
    /// The time at which the window closes, in minutes after midnight. If this is before `opens`, the window runs into
    /// the next day.
    closes: u32,
    zone: String,
}

#[cfg(feature = "check")]
impl Window {
    /// Parses `[DAYS] HH:MM-HH:MM [ZONE]`, as in `mon-fri 22:00-04:00 Europe/Berlin`.
    pub fn parse(text: &str) -> Option<Self> {
        let words: Vec<_> = text.split_whitespace().collect();
        let hours_index = words.iter().position(|word| word.contains(':'))?;
        let (opens, closes) = words[hours_index].split_once(['-', '–'])?;
        let opens = parse_time_of_day(opens)?;
        let closes = parse_time_of_day(closes)?;
        let days = parse_days(&words[..hours_index])?;
        let zone = match words[hours_index + 1..] {
            [] => "UTC",
            [name] => zone_named(name)?,
            _ => return None,
        };
        (opens != closes).then(|| Self { days, opens, closes, zone: zone.into() })
    }

    /// Whether the window is open at `now`. This goes by the zone's wall clock, so the window follows daylight saving
    /// time.
    pub fn is_open(&self, now: DateTime<Utc>) -> bool {
        use chrono::{Datelike, Timelike};
        let local = now.with_timezone(&self.zone.parse().unwrap_or(chrono_tz::UTC));
        let minute = local.hour() * 60 + local.minute();
        let today = local.weekday();
        let opens_on = |day: chrono::Weekday| self.days.is_empty() || self.days.contains(&day.num_days_from_monday());
        if self.opens < self.closes {
            return opens_on(today) && (self.opens..self.closes).contains(&minute);
        }
        (opens_on(today) && minute >= self.opens) || (opens_on(today.pred()) && minute < self.closes)
    }

    /// Returns the first minute after `now` at which the window is closed, or `None` if it never is.
    pub fn next_closed(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        // A change of the clocks can skip the only closed hour of one week.
        minutes(now, now + TimeDelta::days(15)).skip(1).find(|minute| !self.is_open(*minute))
    }

    /// Returns the spans in which the window is open between two times, cut to those times.
    pub fn spans(&self, from: DateTime<Utc>, to: DateTime<Utc>) -> Vec<std::ops::Range<DateTime<Utc>>> {
        let mut spans: Vec<std::ops::Range<_>> = Vec::new();
        for minute in minutes(from, to).filter(|minute| self.is_open(*minute)) {
            let end = to.min(minute + TimeDelta::minutes(1));
            match spans.last_mut().filter(|last| last.end == minute) {
                Some(last) => last.end = end,
                None => spans.push(from.max(minute)..end),
            }
        }
        spans
    }
}

/// Returns each whole minute before `to`, from the one that `from` is in.
///
/// Trying each minute needs no arithmetic with time zones.
#[cfg(feature = "check")]
fn minutes(from: DateTime<Utc>, to: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
    let minute = TimeDelta::minutes(1);
    let all = std::iter::successors(from.duration_trunc(minute).ok(), move |last| Some(*last + minute));
    all.take_while(move |at| *at < to)
}

/// Parses `HH:MM`, up to `24:00`, into minutes after midnight.
#[cfg(feature = "check")]
fn parse_time_of_day(time: &str) -> Option<u32> {
    let (hour, minute) = time.split_once(':')?;
    let hour: u8 = hour.parse().ok()?;
    let minute: u8 = minute.parse().ok()?;
    let total = u32::from(hour) * 60 + u32::from(minute);
    (minute < 60 && total <= 24 * 60).then_some(total)
}

/// Parses days and ranges of days, such as `fri-mon, wed`, into numbers with Monday as 0.
#[cfg(feature = "check")]
fn parse_days(words: &[&str]) -> Option<Vec<u32>> {
    let day_number = |name: &str| name.parse::<chrono::Weekday>().ok().map(|day| day.num_days_from_monday());
    let mut days = Vec::new();
    for range in words.iter().flat_map(|word| word.split(',')).filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first = day_number(first)?;
        let last = day_number(last)?;
        let days_after_first = (last + 7 - first) % 7;
        days.extend((0..=days_after_first).map(|offset| (first + offset) % 7));
    }
    Some(days)
}

/// Finds a time zone by its name in any letter case, and returns the name as the time zone database spells it.
#[cfg(feature = "check")]
pub(crate) fn zone_named(name: &str) -> Option<&'static str> {
    chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()).find(|zone| zone.eq_ignore_ascii_case(name))
}

impl std::fmt::Display for Window {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let days: Vec<_> = self.days.iter().map(|day| DAYS[*day as usize % 7]).collect();
        let time = |minutes: u32| format!("{:02}:{:02}", minutes / 60, minutes % 60);
        if !days.is_empty() {
            write!(formatter, "{} ", days.join(","))?;
        }
        write!(formatter, "{}-{} {}", time(self.opens), time(self.closes), self.zone)
    }
}

#[cfg(test)]
mod tests {
    use super::Window;

    #[test]
    fn a_night_belongs_to_the_day_that_it_starts_on_in_its_own_zone() {
        let window = Window::parse("Sat 22:00-04:00 europe/berlin").unwrap();
        // The clocks go forward in this night.
        let is_open = ["28T20:59", "28T21:00", "29T01:59", "29T02:00", "29T20:30"]
            .map(|time| window.is_open(format!("2026-03-{time}:00Z").parse().unwrap()));
        assert_eq!(is_open, [false, true, true, false, false]);
    }

    #[test]
    fn only_real_days_times_and_zones_are_read() {
        assert_eq!(
            Window::parse("fri-mon, wed 0:00-24:00").unwrap().to_string(),
            "fri,sat,sun,mon,wed 00:00-24:00 UTC"
        );
        for text in ["22:00", "22:00-22:00", "25:00-1:00", "1:60-3:00", "xyz 1:00-2:00", "1:00-2:00 Mars/Base"] {
            assert_eq!(Window::parse(text), None, "{text}");
        }
    }
}
