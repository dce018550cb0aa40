//! Reads a step's `do` and `stop`.

use super::reader::{Fields, Reader, unknown_word};
use super::yaml::Yaml;
use super::{checks, parameters};
use crate::JsonObject;
use crate::core::name::NameKind;
use crate::executions::workflow::{Action, Converge, TaskCall, is_plain_word, template};

const MAX_ACTIONS: usize = 50;
/// Each action's own key, and the others that go with it.
pub const ACTIONS: [&[&str]; 11] = [
    &["converge"],
    &["task", "with"],
    &["service", "action"],
    &["reboot"],
    &["disable", "owner", "for"],
    &["enable"],
    &["renew"],
    &["refresh-crl"],
    &["bootstrap"],
    &["ready"],
    &["gone"],
];
pub const CONVERGE_KEYS: [&str; 3] = ["noop", "tags", "environment"];

pub fn read_sequence(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<Vec<Action>> {
    let items = yaml.one_or_many();
    if items.is_empty() || items.len() > MAX_ACTIONS {
        return reader.refuse(yaml.place.problem(format!("{what} takes from 1 to {MAX_ACTIONS} actions")));
    }
    Some(items.iter().filter_map(|item| read_action(reader, item)).collect())
}

fn read_action(reader: &mut Reader, yaml: &Yaml) -> Option<Action> {
    if let Some(word) = yaml.text() {
        let known = ACTIONS.map(|keys| keys[0]);
        return match word {
            "converge" => Some(Action::Converge(Converge::default())),
            _ if bare(word).is_some() => bare(word),
            "enable" => Some(Action::Enable { owner: None }),
            _ if known.contains(&word) => reader.refuse(
                yaml.place.problem(format!("“{word}” needs a value")).suggesting(format!("Write {{ {word}: … }}.")),
            ),
            _ => reader.refuse(unknown_word(yaml.place, "action", word, &known)),
        };
    }
    let (kind, value, fields) = reader.choice(yaml, "An action", &ACTIONS, &[])?;
    match kind {
        "converge" => read_converge(reader, value).map(Action::Converge),
        "task" => read_task(reader, value, &fields).map(Action::Task),
        "service" => {
            let name = plain_word(reader, value, "“service”");
            if fields.get("action").is_none() {
                reader.missing::<()>(&fields, "A service needs an “action”: start, stop, restart or reload");
            }
            Some(Action::Service { action: fields.read(reader, "action", Reader::word)?, name: name? })
        }
        _ if bare(kind).is_some() && value.is_null() => bare(kind),
        _ if bare(kind).is_some() => reader.refuse(value.place.problem(format!("“{kind}” takes no value"))),
        "disable" => Some(Action::Disable {
            owner: fields.read(reader, "owner", Reader::string),
            lasting: fields.read(reader, "for", Reader::duration),
            reason: reader.string(value, "The reason for “disable”")?,
        }),
        "enable" => Some(Action::Enable {
            owner: Some(value).filter(|owner| !owner.is_null()).and_then(|owner| reader.string(owner, "The owner")),
        }),
        "ready" => checks::read_watch(reader, value, "“ready”").map(Action::Ready),
        _ => checks::read_watch(reader, value, "“gone”").map(Action::Gone),
    }
}

/// The actions that are one word and no more.
fn bare(word: &str) -> Option<Action> {
    match word {
        "reboot" => Some(Action::Reboot),
        "renew" => Some(Action::Renew),
        "bootstrap" => Some(Action::Bootstrap),
        "refresh-crl" => Some(Action::RefreshCrl),
        _ => None,
    }
}

fn read_converge(reader: &mut Reader, yaml: &Yaml) -> Option<Converge> {
    if yaml.is_null() {
        return Some(Converge::default());
    }
    let fields = reader.fields(yaml, "What follows “converge:”", &CONVERGE_KEYS)?;
    Some(Converge {
        noop: fields.read(reader, "noop", Reader::flag).unwrap_or_default(),
        tags: fields
            .get("tags")
            .map_or(&[][..], Yaml::one_or_many)
            .iter()
            .filter_map(|tag| plain_word(reader, tag, "A tag"))
            .collect(),
        environment: fields.read(reader, "environment", plain_word),
    })
}

pub fn read_task(reader: &mut Reader, name: &Yaml, fields: &Fields<'_>) -> Option<TaskCall> {
    let name = reader.name(name, NameKind::Task);
    Some(TaskCall { parameters: read_with(reader, fields)?, name: name?.to_owned(), noop: false })
}

pub fn read_with(reader: &mut Reader, fields: &Fields<'_>) -> Option<JsonObject> {
    let Some(with) = fields.get("with").filter(|with| !with.is_null()) else { return Some(JsonObject::new()) };
    let entries = reader.entries(with, "“with”")?;
    entries.iter().for_each(|entry| parameters::check_name(reader, entry));
    Some(entries.iter().map(|entry| (entry.key.to_owned(), reader.json(entry.value))).collect())
}

/// The agent checks again once any template is filled.
pub fn plain_word(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<String> {
    reader.parsed(yaml, what, "a name of letters, digits and _ - . : @", |text| {
        (is_plain_word(text) || template::has_any(text)).then(|| text.to_owned())
    })
}
