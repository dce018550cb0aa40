//! The hours in which a step may start on nodes.

use serde::{Deserialize, Serialize};

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The days on which it opens, from Monday as 0. None means every day.
    days: Vec<u32>,
    /// Minutes after midnight. One that closes before it opens runs into the next day.
    opens: u32,
    closes: u32,
    zone: String,
}

#[cfg(feature = "check")]
impl Window {
    /// Reads `[DAYS] HH:MM-HH:MM [ZONE]`, as in `mon-fri 22:00-04:00 Europe/Berlin`.
    pub fn parse(text: &str) -> Option<Self> {
        let words: Vec<_> = text.split_whitespace().collect();
        let at = words.iter().position(|word| word.contains(':'))?;
        let (opens, closes) = words[at].split_once(['-', '–'])?;
        let minutes = |time: &str| {
            let (hour, minute) = time
                .split_once(':')
                .and_then(|(hour, minute)| hour.parse::<u8>().ok().zip(minute.parse::<u8>().ok()))?;
            Some(u32::from(hour) * 60 + u32::from(minute)).filter(|total| minute < 60 && *total <= 24 * 60)
        };
        let day = |name: &str| name.parse::<chrono::Weekday>().ok().map(|day| day.num_days_from_monday());
        let mut days = Vec::new();
        for range in words[..at].iter().flat_map(|word| word.split(',')).filter(|range| !range.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let first = day(first)?;
            let last = day(last)?;
            days.extend((0..=(last + 7 - first) % 7).map(|offset| (first + offset) % 7));
        }
        let zone = match words[at + 1..] {
            [] => "UTC",
            [name] => zone_named(name)?,
            _ => return None,
        };
        Some(Self { days, opens: minutes(opens)?, closes: minutes(closes)?, zone: zone.into() })
            .filter(|window| window.opens != window.closes)
    }

    /// By the zone's wall clock, so a change of the clocks moves it as it moves everything else.
    pub fn is_open(&self, now: chrono::DateTime<chrono::Utc>) -> bool {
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
}

/// As the time zone database spells it.
#[cfg(feature = "check")]
pub(crate) fn zone_named(name: &str) -> Option<&'static str> {
    chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()).find(|zone| zone.eq_ignore_ascii_case(name))
}

impl std::fmt::Display for Window {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let days: Vec<_> = self.days.iter().map(|day| DAYS[*day as usize % 7]).collect();
        let time = |minutes: u32| format!("{:02}:{:02}", minutes / 60, minutes % 60);
        write!(
            formatter,
            "{}",
            format!("{} {}-{} {}", days.join(","), time(self.opens), time(self.closes), self.zone).trim_start()
        )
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
