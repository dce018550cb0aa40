//! Reads a step's `do` and `ready`.

use super::reader::{Fields, Reader, unknown_word};
use super::yaml::{Content, Yaml};
use crate::name::NameKind;
use crate::workflow::{Action, Check, Converge, TaskCall};

const MAX_ACTIONS: usize = 50;
const ACTIONS: [&str; 2] = ["converge", "task"];
const CHECKS: [&str; 3] = ["tcp", "http", "task"];

pub fn read_sequence(reader: &mut Reader, yaml: &Yaml) -> Vec<Action> {
    let items = yaml.one_or_many();
    if items.is_empty() || items.len() > MAX_ACTIONS {
        reader.report(yaml.place.problem(format!("“do” takes from 1 to {MAX_ACTIONS} actions")));
        return Vec::new();
    }
    items.iter().filter_map(|item| read_action(reader, item)).collect()
}

pub fn read_check(reader: &mut Reader, yaml: &Yaml) -> Option<Check> {
    let (kind, value, fields) = read_choice(reader, yaml, "“ready”", &CHECKS)?;
    match kind {
        "tcp" => reader.parsed(value, "“tcp”", "a port or HOST:PORT", tcp),
        "http" => reader.parsed(value, "“http”", "an http:// or https:// URL with no password in it", http),
        _ => read_task(reader, value, &fields).map(Check::Task),
    }
}

fn read_action(reader: &mut Reader, yaml: &Yaml) -> Option<Action> {
    if let Content::Scalar { text, .. } = &yaml.content {
        return match text.as_str() {
            "converge" => Some(Action::Converge(Converge::default())),
            "task" => reader.refuse(yaml.place.problem("This task has no name").suggesting("Write { task: NAME }.")),
            _ => reader.refuse(unknown_word(yaml.place, "action", text, &ACTIONS)),
        };
    }
    let (kind, value, fields) = read_choice(reader, yaml, "An action", &ACTIONS)?;
    match kind {
        "converge" => read_converge(reader, value).map(Action::Converge),
        _ => read_task(reader, value, &fields).map(Action::Task),
    }
}

/// Reads a map that has exactly one of `kinds` as a key.
fn read_choice<'a>(
    reader: &mut Reader,
    yaml: &'a Yaml,
    what: &str,
    kinds: &[&'static str],
) -> Option<(&'static str, &'a Yaml, Fields<'a>)> {
    let fields = reader.fields(yaml, what, &[kinds, &["with"]].concat())?;
    let given: Vec<_> = kinds.iter().filter_map(|kind| Some((*kind, fields.get(kind)?))).collect();
    let needs_one = format!("{what} needs exactly one of: {}", kinds.join(", "));
    match (given.as_slice(), fields.get("with")) {
        ([], _) => reader.missing(&fields, &needs_one),
        ([(kind, _)], Some(with)) if *kind != "task" => reader.refuse(with.place.problem("Only a task takes “with”")),
        (&[(kind, value)], _) => Some((kind, value, fields)),
        _ => reader.refuse(yaml.place.problem(needs_one)),
    }
}

fn read_converge(reader: &mut Reader, yaml: &Yaml) -> Option<Converge> {
    if yaml.is_null() {
        return Some(Converge::default());
    }
    let fields = reader.fields(yaml, "What follows “converge:”", &["noop"])?;
    Some(Converge { noop: fields.get("noop").map_or(Some(false), |given| reader.flag(given, "“noop”"))? })
}

fn read_task(reader: &mut Reader, name: &Yaml, fields: &Fields<'_>) -> Option<TaskCall> {
    let name = reader.name(name, NameKind::Task);
    let parameters = match fields.get("with").filter(|with| !with.is_null()) {
        Some(with) => {
            let parameters = reader.object(with, "“with”")?;
            for key in parameters.keys().filter(|key| !is_parameter_name(key)) {
                reader.report(
                    with.place
                        .problem(format!("“{}” cannot name a parameter", crate::text::shorten(key, 40)))
                        .suggesting("Start with a letter, and use letters, digits and underscores."),
                );
            }
            parameters
        }
        None => Default::default(),
    };
    Some(TaskCall { name: name?.to_owned(), parameters })
}

/// Parameters become environment variables, and a leading underscore is the runner's own.
fn is_parameter_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn tcp(text: &str) -> Option<Check> {
    let (host, port) = text.rsplit_once(':').unwrap_or(("localhost", text));
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
    let port = port.parse().ok().filter(|port| *port > 0 && is_host)?;
    Some(Check::Tcp { host: host.to_owned(), port })
}

fn http(text: &str) -> Option<Check> {
    let uri: http::Uri = text.parse().ok()?;
    let authority = uri.authority()?;
    let port_is_valid = authority.port().is_some() || authority.as_str() == authority.host();
    let valid = matches!(uri.scheme_str()?, "http" | "https") && !authority.as_str().contains('@') && port_is_valid;
    valid.then(|| Check::Http { url: text.to_owned() })
}
