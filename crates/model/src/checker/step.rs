//! Reads `steps`.

use super::reader::{Entry, Fields, Reader};
use super::yaml::{Place, Yaml};
use super::{MAX_STEPS, actions, graph};
use crate::name::NameKind;
use crate::selector::Selector;
use crate::suggest::did_you_mean;
use crate::text::shorten;
use crate::workflow::{Action, Batch, Problem, Step};

const KEYS: [&str; 9] =
    ["after", "nodes", "do", "ready", "timeout", "start_within", "batch", "tolerate", "allow_empty"];

pub fn read_all(reader: &mut Reader, yaml: &Yaml) -> Option<Vec<Step>> {
    let entries = reader.entries(yaml, "“steps”")?;
    if entries.is_empty() {
        return reader.refuse(yaml.place.problem("A workflow needs at least one step"));
    }
    if let Some(extra) = entries.get(MAX_STEPS) {
        return reader.refuse(extra.place.problem(format!("A workflow may have at most {MAX_STEPS} steps")));
    }
    let names: Vec<&str> = entries.iter().map(|entry| entry.key).collect();
    let (steps, after_places): (Vec<_>, Vec<_>) = entries.iter().map(|entry| read(reader, entry, &names)).unzip();

    for cycle in graph::cycles(&steps) {
        let path: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|position| names[*position]).collect();
        reader.step = Some(path[0].to_owned());
        reader.report(
            after_places[cycle[0]]
                .problem(format!("These steps wait for each other in a cycle: {}", path.join(" after "))),
        );
    }
    reader.step = None;
    Some(steps)
}

/// The step, with defaults in place of whatever is wrong, and where its `after` is written.
fn read(reader: &mut Reader, entry: &Entry<'_>, names: &[&str]) -> (Step, Place) {
    reader.step = Some(entry.key.to_owned());
    if let Err(error) = NameKind::Step.check(entry.key) {
        reader.report(entry.place.problem(error.to_string()));
    }
    let mut step = Step::named(entry.key);
    let Some(mut fields) = reader.fields(entry.value, "A step", &KEYS) else {
        return (step, entry.place);
    };
    fields.place = entry.place;

    step.after = fields.get("after").map(|after| read_after(reader, after, names)).unwrap_or_default();
    step.nodes = read_nodes(reader, &fields).unwrap_or_default();
    step.actions = read_actions(reader, &fields);
    if let Some(given) = fields.get("allow_empty") {
        step.allow_empty = reader.flag(given, "“allow_empty”").unwrap_or(step.allow_empty);
    }
    if let Some(given) = fields.get("batch") {
        step.batch = reader
            .parsed(given, "“batch”", "a count from 1, or a percentage from 1% to 100%", batch)
            .unwrap_or(step.batch);
    }
    if let Some(given) = fields.get("tolerate") {
        step.tolerate =
            reader.parsed(given, "“tolerate”", "a count of nodes", |text| text.parse().ok()).unwrap_or(step.tolerate);
    }
    if let Some(given) = fields.get("timeout") {
        step.timeout = reader.duration(given, "“timeout”").unwrap_or(step.timeout);
    }
    if let Some(given) = fields.get("start_within") {
        step.start_within = reader.duration(given, "“start_within”").unwrap_or(step.start_within);
    }
    (step, fields.get("after").map_or(entry.place, |after| after.place))
}

fn read_after(reader: &mut Reader, yaml: &Yaml, names: &[&str]) -> Vec<usize> {
    let mut after = Vec::new();
    for item in yaml.one_or_many() {
        let Some(name) = reader.text(item, "A step in “after”") else { continue };
        match names.iter().position(|known| *known == name) {
            Some(position) if after.contains(&position) => {}
            Some(position) => after.push(position),
            None if reader.has_enough() => break,
            None => reader.report(Problem {
                suggestion: did_you_mean(name, names.iter().copied()),
                ..item.place.problem(format!("There is no step named “{}”", shorten(name, 64)))
            }),
        }
    }
    after
}

fn read_nodes(reader: &mut Reader, fields: &Fields<'_>) -> Option<String> {
    let Some(given) = fields.get("nodes") else {
        return reader.missing(fields, "This step has no “nodes”, such as: nodes: role = \"web\"");
    };
    let text = reader.text(given, "“nodes”")?.trim();
    if let Err(error) = Selector::parse(text) {
        let message = format!("In the selector, at character {}: {}", error.column, error.message);
        reader.report(Problem { suggestion: error.suggestion, ..given.place.problem(message) });
    }
    Some(text.to_owned())
}

fn read_actions(reader: &mut Reader, fields: &Fields<'_>) -> Vec<Action> {
    let (to_do, ready) = (fields.get("do"), fields.get("ready"));
    if to_do.is_none() && ready.is_none() {
        reader.missing::<()>(fields, "This step has neither “do” nor “ready”");
    }
    let mut sequence = to_do.map(|given| actions::read_sequence(reader, given)).unwrap_or_default();
    sequence.extend(ready.and_then(|given| actions::read_check(reader, given)).map(Action::Ready));
    sequence
}

fn batch(text: &str) -> Option<Batch> {
    match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().filter(|percent| (1..=100).contains(percent)).map(Batch::Percent),
        None => text.parse().ok().filter(|count| *count > 0).map(Batch::Count),
    }
}
