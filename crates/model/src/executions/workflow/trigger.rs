//! Triggers: the events, or the schedule, on which a workflow starts by itself.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Parameter, ParameterKind, Share};
use crate::JsonObject;
use crate::core::event::EventKind;
use crate::core::text::duration;

/// The name, type and description of each parameter that tells a triggered workflow why it was started.
pub const EVENT_PARAMETERS: [(&str, ParameterKind, &str); 3] = [
    ("event", ParameterKind::String, "The type of the event that triggered this execution"),
    ("event_id", ParameterKind::Integer, "The id of that event"),
    ("nodes", ParameterKind::List, "The nodes of the events that triggered this execution"),
];

/// The events or the schedule that start a workflow automatically.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trigger {
    /// The event types, or patterns such as `run.*`, that the trigger reacts to.
    pub events: Vec<String>,
    /// A selector that the event's node must match.
    pub nodes: Option<String>,
    /// The details that an event must have, each with a pattern for its value. A file writes these under `where`.
    pub conditions: BTreeMap<String, String>,
    pub schedule: Option<Schedule>,
    /// How long to wait after an event for further events, so that a burst starts only one execution.
    pub debounce: Duration,
    /// The longest time from a burst's first event to the start, however long the burst continues.
    pub longest_wait: Duration,
    /// How many of the nodes that match `nodes` must have had the event, and how long to wait for them.
    pub quorum: Option<(Share, Duration)>,
    pub rate: Rate,
    /// The parameters with which the workflow is started.
    pub parameters: JsonObject,
}

/// A rate limit: a trigger may start at most `starts` executions in any `period`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub starts: u32,
    pub period: Duration,
}

/// A cron expression, and the time zone in which it is read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub cron: String,
    pub zone: String,
}

impl Default for Trigger {
    fn default() -> Self {
        Self {
            events: Vec::new(),
            nodes: None,
            conditions: BTreeMap::new(),
            schedule: None,
            debounce: Duration::from_secs(2),
            longest_wait: Duration::from_secs(60),
            quorum: None,
            rate: Rate { starts: 120, period: Duration::from_secs(3600) },
            parameters: JsonObject::new(),
        }
    }
}

impl Trigger {
    /// Whether one of the trigger's types or patterns matches `kind`.
    pub fn listens_for(&self, kind: EventKind) -> bool {
        self.events.iter().any(|pattern| kind.matches(pattern))
    }

    /// Whether the event has a type and details that the trigger wants. The caller must check `nodes` itself. If a
    /// detail is a list, one of its items must match.
    #[cfg(feature = "check")]
    pub fn fits(&self, event: &crate::core::event::NewEvent) -> bool {
        let holds = |(detail, pattern): (&String, &String)| {
            let Some(value) = event.details.get(detail) else { return false };
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            values.iter().any(|value| matches_wildcard(&super::as_text(value), pattern))
        };
        self.listens_for(event.kind) && self.conditions.iter().all(holds)
    }
}

/// Whether `text` matches a pattern with the wildcards `*` and `?`, ignoring letter case.
#[cfg(feature = "check")]
pub fn matches_wildcard(text: &str, pattern: &str) -> bool {
    wildmatch::WildMatch::new_case_insensitive(pattern).matches(text)
}

/// Returns [`EVENT_PARAMETERS`] as parameters. They have empty defaults, so that a person can start the workflow too.
pub fn event_parameters() -> [Parameter; 3] {
    EVENT_PARAMETERS.map(|(name, kind, description)| {
        let default = match kind {
            ParameterKind::List => serde_json::json!([]),
            ParameterKind::Integer => 0.into(),
            _ => "".into(),
        };
        Parameter {
            name: name.into(),
            kind,
            description: Some(description.into()),
            default: Some(default),
            choices: Vec::new(),
        }
    })
}

#[cfg(feature = "check")]
impl Schedule {
    /// Explains why a cron expression is refused, if it is written for Quartz or AWS and would mean another time here.
    ///
    /// Both mark themselves with `?`. They count the weekdays from Sunday as 1, and AWS's sixth field is the year.
    pub fn why_foreign(cron: &str) -> Option<&'static str> {
        let fields: Vec<_> = cron.split_whitespace().collect();
        let day = if fields.len() == 5 { 2 } else { 3 };
        let weekday = day + 2;
        let is_numbered = |item: &str| item.starts_with(|first: char| first.is_ascii_digit()) || item == "L";
        let has_numbered_weekday = fields.get(weekday).is_some_and(|field| field.split([',', '-']).any(is_numbered));
        let is_misplaced =
            |(position, field): (usize, &&str)| field.contains('?') && position != day && position != weekday;
        let is_quartz = cron.contains('?') || fields.len() == 7;
        ((is_quartz && has_numbered_weekday) || fields.iter().enumerate().any(is_misplaced)).then_some(
            "This is a Quartz or AWS expression, whose fields and weekdays differ from cron's. Write minute, hour, \
             day, month and weekday, with “*” for “?” and the weekday by name, as in \"0 3 * * TUE#2\"",
        )
    }

    /// Returns the first scheduled time after `after`, or `None` if there is none or the schedule is invalid. A time of
    /// day that a daylight saving change skips or repeats occurs exactly once.
    pub fn next_after(&self, after: chrono::DateTime<chrono::Utc>) -> Option<chrono::DateTime<chrono::Utc>> {
        use chrono::SubsecRound;
        use croner::parser::{CronParser, FixedTimeRule};
        if Self::why_foreign(&self.cron).is_some() {
            return None;
        }
        let cron = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&self.cron).ok()?;
        let local = after.trunc_subsecs(0).with_timezone(&self.zone.parse::<chrono_tz::Tz>().ok()?);
        Some(cron.find_next_occurrence(&local, false).ok()?.to_utc())
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Schedule { cron, zone }) = &self.schedule {
            return write!(formatter, "cron {cron} {zone}");
        }
        write!(formatter, "{}", self.events.join(" or "))?;
        if let Some((share, _)) = &self.quorum {
            write!(formatter, " on {share} of")?;
        }
        if let Some(nodes) = &self.nodes {
            let preposition = if self.quorum.is_some() { "" } else { " on" };
            write!(formatter, "{preposition} {nodes}")?;
        }
        for (detail, pattern) in &self.conditions {
            write!(formatter, ", where {detail} is {pattern}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in {}", self.starts, duration(self.period))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::event::NewEvent;

    #[test]
    fn half_past_two_comes_once_on_each_day_that_the_clocks_change() {
        let schedule = Schedule { cron: "30 2 * * *".into(), zone: "Europe/Berlin".into() };
        let ticks = |from: &str| {
            let ticks = std::iter::successors(from.parse().ok(), |last| schedule.next_after(*last));
            ticks.skip(1).take(3).map(|at| at.format("%d %R").to_string()).collect::<Vec<_>>()
        };
        assert_eq!(ticks("2026-03-28T00:00:00.5Z"), ["28 01:30", "29 01:00", "30 00:30"]);
        assert_eq!(ticks("2026-10-24T00:00:00Z"), ["24 00:30", "25 00:30", "26 01:30"]);
        assert_eq!(ticks("2026-10-25T00:30:00.2Z")[0], "26 01:30");
    }

    #[test]
    fn a_quartz_expression_is_refused_if_it_would_mean_another_time() {
        let next = |cron: &str| {
            let schedule = Schedule { cron: cron.into(), zone: "UTC".into() };
            schedule.next_after("2027-01-01T00:00:00Z".parse().unwrap()).map(|at| at.format("%a %d %R").to_string())
        };
        for cron in ["0 0 3 ? * 3#2", "0 0 3 ? * 2-6", "0 0 3 ? * L", "0 0 3 * * 3 *", "0 12 * * ? *", "0 3 ? * 3"] {
            assert_eq!(next(cron), None, "{cron}");
        }
        for cron in ["0 3 * * TUE#2", "0 3 * * 2#2", "0 0 3 ? * TUE#2"] {
            assert_eq!(next(cron).as_deref(), Some("Tue 12 03:00"), "{cron}");
        }
    }

    #[test]
    fn a_condition_needs_its_detail_and_one_item_of_a_list() {
        let conditions = [("type".to_owned(), "haproxy::*".to_owned())].into();
        let trigger = Trigger { events: vec!["exports.*".into()], conditions, ..Trigger::default() };
        let event = || NewEvent::new(EventKind::ExportsChanged, "");
        let events =
            [event().with("type", ["Sshkey", "Haproxy::Member"].as_slice()), event().with("type", "Sshkey"), event()];
        assert_eq!(events.map(|event| trigger.fits(&event)), [true, false, false]);
    }
}
