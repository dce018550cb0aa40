//! Reads a workflow's `triggers`.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::DateTime;

use super::reader::{Fields, Reader, unknown_word};
use super::{actions, references, rollout};
use crate::core::event;
use crate::core::event::EventKind;
use crate::core::suggest::did_you_mean;
use crate::executions::workflow::{Rate, Schedule, Trigger, Workflow, event_parameters, zone_named};
use crate::fleet::selector::FactPath;
use crate::yaml::Yaml;

const EVENT_KEYS: [&str; 7] = ["event", "nodes", "where", "debounce", "longest_wait", "quorum", "deadline"];
const SCHEDULE_KEYS: [&str; 2] = ["cron", "zone"];
const COMMON: [&str; 2] = ["rate", "with"];
const MAX_TRIGGERS: usize = 20;
const MAX_STARTS: u32 = 1000;
const MAX_PATTERN_BYTES: usize = 500;
/// The event types for which a trigger's `where` must name a detail. Such events are recorded only for the facts and
/// resources that some trigger names.
const REQUIRED_DETAILS: [(EventKind, &str); 2] =
    [(EventKind::FactChanged, "fact"), (EventKind::ResourceChanged, "resource")];

/// Returns every key that some trigger may have.
pub fn keys() -> Vec<&'static str> {
    [&EVENT_KEYS[..], &SCHEDULE_KEYS, &COMMON].concat()
}

/// Reads all triggers into `workflow`. If there are any, this also adds the parameters that describe the event.
pub fn read_all(reader: &mut Reader, yaml: &Yaml, workflow: &mut Workflow) {
    let items = yaml.one_or_many();
    if let Some(extra) = items.get(MAX_TRIGGERS) {
        return reader.report(extra.place.problem(format!("A workflow may have at most {MAX_TRIGGERS} triggers")));
    }
    for implied in event_parameters().into_iter().filter(|_| !items.is_empty()) {
        match workflow.parameter(&implied.name) {
            Some(own) if own.kind == implied.kind && own.default.is_some() => {}
            Some(_) => reader.report(yaml.place.problem(format!(
                "Triggers give the parameter “{}”, so it must be of the type {} and have a default",
                implied.name, implied.kind
            ))),
            None => workflow.parameters.push(implied),
        }
    }
    for item in items {
        let Some(trigger) = read(reader, item) else { continue };
        if let Some(secret) = trigger.parameters.keys().find(|name| workflow.is_secret(name)) {
            reader.report(item.place.problem(format!("“{secret}” is a secret, and every viewer can read this file")));
        } else if let Err(why) = workflow.bind(&trigger.parameters) {
            reader.report(item.place.problem(format!("In this trigger’s “with”: {why}")));
        }
        workflow.triggers.push(trigger);
    }
}

fn read(reader: &mut Reader, yaml: &Yaml) -> Option<Trigger> {
    let fields = reader.fields(yaml, "A trigger", &keys())?;
    let rate = format!("up to {MAX_STARTS} starts in a time, such as 10/h or 3/15m");
    let common = Trigger {
        rate: fields.parse(reader, "rate", &rate, parse_rate).unwrap_or(Trigger::default().rate),
        parameters: actions::read_with(reader, &fields).unwrap_or_default(),
        ..Trigger::default()
    };
    if fields.get("cron").is_none() {
        fields.report_keys_outside(reader, &[&EVENT_KEYS[..], &COMMON].concat(), "event");
        return read_event_trigger(reader, &fields, common);
    }
    fields.report_keys_outside(reader, &[SCHEDULE_KEYS, COMMON].concat(), "cron");
    let zone = fields.parse(reader, "zone", "a time zone, such as Europe/Berlin", zone_named).unwrap_or("UTC");
    if let Some(given) = fields.get("cron")
        && let Some(why) = given.text().and_then(Schedule::why_foreign)
    {
        return reader.refuse(given.place.problem(why));
    }
    let schedule =
        fields.parse(reader, "cron", "a cron schedule that is due at some time, such as \"30 2 * * *\"", |cron| {
            let schedule = Schedule { cron: cron.to_owned(), zone: zone.to_owned() };
            schedule.next_after(DateTime::UNIX_EPOCH).map(|_| schedule)
        });
    Some(Trigger { schedule: Some(schedule?), debounce: Duration::ZERO, ..common })
}

/// Reads a trigger that reacts to events. `common` holds what was read from the keys that every trigger may have.
fn read_event_trigger(reader: &mut Reader, fields: &Fields<'_>, common: Trigger) -> Option<Trigger> {
    for (key, needed) in [("quorum", "nodes"), ("quorum", "deadline"), ("deadline", "quorum")] {
        if let (Some(given), None) = (fields.get(key), fields.get(needed)) {
            reader.report(given.place.problem(format!("A trigger’s “{key}” needs “{needed}”")));
        }
    }
    let events = match fields.get("event").filter(|given| !given.one_or_many().is_empty()) {
        Some(given) => given.one_or_many().iter().filter_map(|kind| read_kind(reader, kind)).collect(),
        None if fields.get("quorum").is_some() => vec!["run.succeeded".into()],
        None => return reader.missing(fields, "A trigger needs “event” or “cron”"),
    };
    let conditions = fields.read(reader, "where", read_conditions).unwrap_or_default();
    for (kind, detail) in REQUIRED_DETAILS {
        let is_named = |pattern: &String| kind.matches(pattern);
        if events.iter().any(is_named) && !conditions.contains_key(detail) {
            reader.report(fields.place.problem(format!("Say which {detail} to watch, as: where: {{ {detail}: … }}")));
        }
    }
    let nodes = fields.read(reader, "nodes", |reader, given, what| {
        let text = reader.string(given, what)?;
        references::parse_selector(reader, given.place, &text);
        Some(text)
    });
    let debounce = fields.read(reader, "debounce", read_debounce).unwrap_or(common.debounce);
    let quorum = fields.read(reader, "quorum", rollout::read_nonzero_share);
    let deadline = fields.read(reader, "deadline", Reader::duration);
    let longest_wait =
        fields.read(reader, "longest_wait", Reader::duration).unwrap_or(common.longest_wait.max(debounce * 5));
    Some(Trigger { events, nodes, conditions, debounce, longest_wait, quorum: quorum.zip(deadline), ..common })
}

/// Reads `debounce`, which unlike other durations may be zero.
fn read_debounce(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<Duration> {
    if matches!(yaml.text(), Some("0" | "0s")) { Some(Duration::ZERO) } else { reader.duration(yaml, what) }
}

/// Reads one event type, or a pattern such as `run.*`.
fn read_kind(reader: &mut Reader, yaml: &Yaml) -> Option<String> {
    let kind = reader.string(yaml, "An event")?.to_ascii_lowercase();
    let known = event::patterns();
    if known.contains(&kind) {
        return Some(kind);
    }
    let hint = did_you_mean(&kind, known.iter().map(String::as_str));
    let hint = hint.unwrap_or_else(|| "Write a type such as node.joined, or a pattern such as run.*.".into());
    reader.refuse(unknown_word(yaml.place, "event", &kind, &[]).suggesting(hint))
}

/// Reads `where`: a pattern for each of some event details. A `fact` must be one path, and is stored in canonical form.
fn read_conditions(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<BTreeMap<String, String>> {
    let mut conditions = BTreeMap::new();
    for entry in reader.entries(yaml, what)? {
        let pattern = match entry.key {
            unknown if !event::DETAILS.contains(&unknown) => {
                reader.refuse(unknown_word(entry.place, "detail", unknown, &event::DETAILS))
            }
            "fact" => {
                reader.parsed(entry.value, "“fact”", "the path of one fact, such as os.release.full", |path| {
                    let path = FactPath::parse(&format!("facts.{}", path.trim_start_matches("facts.")))?;
                    Some(path.to_string())
                })
            }
            _ => {
                reader.parsed(entry.value, "A pattern", &format!("at most {MAX_PATTERN_BYTES} characters"), |pattern| {
                    (pattern.len() <= MAX_PATTERN_BYTES).then(|| pattern.to_owned())
                })
            }
        };
        conditions.insert(entry.key.to_owned(), pattern.unwrap_or_default());
    }
    Some(conditions)
}

/// Parses a rate limit such as `3/15m`. A period that is only a unit, as in `10/h`, means one of that unit.
fn parse_rate(text: &str) -> Option<Rate> {
    let (starts, period) = text.split_once('/')?;
    let implied_number = if period.trim().starts_with(char::is_numeric) { "" } else { "1" };
    let period = humantime::parse_duration(&format!("{implied_number}{}", period.trim())).ok()?;
    let rate = Rate { starts: starts.trim().parse().ok()?, period };
    ((1..=MAX_STARTS).contains(&rate.starts) && (1..=31 * 86_400).contains(&period.as_secs())).then_some(rate)
}
