//! Reads a step that acts on nodes.

use super::reader::{Fields, Reader};
use super::{actions, checks};
use crate::executions::workflow::{Action, EarlierNodes, Ordering, Quorum, Rollout, Share, Window};
use crate::fleet::selector::Attribute;
use crate::yaml::Yaml;

/// The keys of a step that acts on nodes, in the order in which they are conventionally written.
pub const KEYS: [&str; 22] = [
    "nodes",
    "touched_by",
    "failed_in",
    "allow_empty",
    "trust_claims",
    "batch",
    "soak",
    "per",
    "order",
    "tolerate",
    "min_healthy",
    "window",
    "quorum",
    "deadline",
    "at_deadline",
    "retries",
    "backoff",
    "timeout",
    "start_within",
    "do",
    "ready",
    "stop",
];
const MAX_RETRIES: u32 = 100;
const EXPECTED_ATTRIBUTE: &str = "name, role, environment or facts.PATH";

/// Reads a step that acts on nodes, with defaults in place of whatever is missing or invalid.
pub fn read(reader: &mut Reader, fields: &Fields<'_>) -> Rollout {
    let among = read_among(reader, fields);
    if fields.get("nodes").is_none() && among.is_none() {
        reader.missing::<()>(fields, "This step has no “nodes”, such as: nodes: role = \"web\"");
    }
    if fields.get("do").is_none() && fields.get("ready").is_none() {
        reader.missing::<()>(fields, "This step has neither “do” nor “ready”");
    }
    let defaults = Rollout::default();
    let default_nodes = if among.is_some() { r#"name ~ ".""# } else { "" };
    let mut actions = fields.read(reader, "do", actions::read_sequence).unwrap_or_default();
    actions.extend(fields.read(reader, "ready", checks::read_watch).map(Action::Ready));
    let expected_window = "hours such as 22:00-04:00, optionally with days before and a time zone after";
    Rollout {
        nodes: fields.read(reader, "nodes", Reader::string).unwrap_or_else(|| default_nodes.into()),
        allow_empty: fields.read(reader, "allow_empty", Reader::flag).unwrap_or(among.is_some()),
        among,
        trust_claims: fields.read(reader, "trust_claims", Reader::flag).unwrap_or_default(),
        actions,
        not_tried: Vec::new(),
        stop: fields.read(reader, "stop", actions::read_sequence).unwrap_or_default(),
        batch: fields.read(reader, "batch", read_batch).unwrap_or_default(),
        soak: fields.read(reader, "soak", Reader::duration),
        per: fields.parse(reader, "per", EXPECTED_ATTRIBUTE, |text| Attribute::parse(text).map(|_| text.to_owned())),
        order: fields.parse(
            reader,
            "order",
            &format!("{EXPECTED_ATTRIBUTE}, optionally followed by “desc”"),
            parse_ordering,
        ),
        tolerate: fields
            .parse(reader, "tolerate", "a count of nodes, or a percentage", parse_share)
            .unwrap_or(defaults.tolerate),
        min_healthy: fields.read(reader, "min_healthy", read_nonzero_share),
        window: fields.parse(reader, "window", expected_window, Window::parse),
        quorum: read_quorum(reader, fields),
        retries: read_retries(reader, fields),
        backoff: fields.read(reader, "backoff", Reader::duration).unwrap_or(defaults.backoff),
        timeout: fields.read(reader, "timeout", Reader::duration).unwrap_or(defaults.timeout),
        start_within: fields.read(reader, "start_within", Reader::duration).unwrap_or(defaults.start_within),
    }
}

fn read_among(reader: &mut Reader, fields: &Fields<'_>) -> Option<EarlierNodes> {
    let only_failed = fields.get("failed_in").is_some();
    if let Some(given) = fields.get("touched_by").filter(|_| only_failed) {
        reader.report(given.place.problem("Give “touched_by” or “failed_in”, and not both"));
    }
    let step = fields.read(reader, if only_failed { "failed_in" } else { "touched_by" }, Reader::string)?;
    Some(EarlierNodes { step, only_failed })
}

pub fn read_retries(reader: &mut Reader, fields: &Fields<'_>) -> u32 {
    let retries = |text: &str| text.parse().ok().filter(|retries| *retries <= MAX_RETRIES);
    fields.parse(reader, "retries", &format!("a count of up to {MAX_RETRIES}"), retries).unwrap_or_default()
}

/// Reads the sizes of the waves. An empty list is refused, because whoever wrote `batch` did not mean all nodes at
/// once.
fn read_batch(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<Vec<Share>> {
    match yaml.one_or_many() {
        [] => reader.refuse(yaml.place.problem(format!("{what} has no value"))),
        sizes => Some(sizes.iter().filter_map(|size| read_nonzero_share(reader, size, what)).collect()),
    }
}

/// Reads `quorum` with its deadline. Also reports each of the step's keys that lacks a key it depends on.
fn read_quorum(reader: &mut Reader, fields: &Fields<'_>) -> Option<Quorum> {
    for (key, needed) in [("deadline", "quorum"), ("at_deadline", "deadline"), ("backoff", "retries")] {
        if let (Some(given), None) = (fields.get(key), fields.get(needed)) {
            reader.report(given.place.problem(format!("“{key}” has no effect without “{needed}”")));
        }
    }
    if let (Some(given), Some(_)) = (fields.get("tolerate"), fields.get("quorum")) {
        let message = "“tolerate” cannot be used with “quorum”, which already says how many nodes may fail";
        reader.report(given.place.problem(message));
    }
    if let (Some(given), Some(_)) = (fields.get("soak"), fields.get("quorum")) {
        let message = "“soak” cannot be used with “quorum”, which lets dependants start before the nodes have soaked";
        reader.report(given.place.problem(message));
    }
    Some(Quorum {
        deadline: fields.read(reader, "deadline", Reader::duration),
        at_deadline: fields.read(reader, "at_deadline", Reader::word).unwrap_or_default(),
        nodes: fields.read(reader, "quorum", read_nonzero_share)?,
    })
}

/// Reads a count of nodes or a percentage, which must not be zero.
pub fn read_nonzero_share(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<Share> {
    reader.parsed(yaml, what, "a count from 1, or a percentage from 1% to 100%", |text| {
        parse_share(text).filter(|share| share.at_least(100) > 0)
    })
}

fn parse_share(text: &str) -> Option<Share> {
    match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().filter(|percent| *percent <= 100).map(Share::Percent),
        None => text.parse().ok().map(Share::Count),
    }
}

fn parse_ordering(text: &str) -> Option<Ordering> {
    let (by, descending) = match text.rsplit_once(' ') {
        Some((by, direction)) if direction.eq_ignore_ascii_case("desc") => (by, true),
        Some((by, direction)) if direction.eq_ignore_ascii_case("asc") => (by, false),
        _ => (text, false),
    };
    Attribute::parse(by).map(|_| Ordering { by: by.trim().to_owned(), descending })
}
