//! Reads the actions in a step's `do` and `stop`.

use super::reader::{Fields, Reader, unknown_word};
use super::{checks, parameters};
use crate::JsonObject;
use crate::core::name::NameKind;
use crate::core::text::shorten;
use crate::executions::task::short_name;
use crate::executions::workflow::{
    Action, ActionKind, Argument, CommandCall, Converge, Patch, Reboot, TaskCall, is_plain_word, template,
};
use crate::yaml::{Place, Yaml};

const MAX_ACTIONS: usize = 50;
/// The keys of the options that may follow `converge:`.
pub const CONVERGE_KEYS: [&str; 3] = ["noop", "tags", "environment"];

/// Reads one action or a list of actions. `what` names the value in messages.
pub fn read_sequence(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<Vec<Action>> {
    let items = yaml.one_or_many();
    if items.is_empty() || items.len() > MAX_ACTIONS {
        return reader.refuse(yaml.place.problem(format!("{what} takes from 1 to {MAX_ACTIONS} actions")));
    }
    Some(items.iter().filter_map(|item| read_action(reader, item)).collect())
}

/// Reads one action, which is either a bare word or a map that has the action's name as a key.
fn read_action(reader: &mut Reader, yaml: &Yaml) -> Option<Action> {
    if let Some(word) = yaml.text() {
        return read_bare_word(reader, yaml.place, word);
    }
    let kinds: Vec<_> = ActionKind::all().map(|kind| (kind, kind.spec().keys)).collect();
    let (kind, value, fields) = reader.choice(yaml, "An action", &kinds, &[])?;
    if kind.spec().argument == Argument::None && !value.is_null() {
        return reader.refuse(value.place.problem(format!("“{}” takes no value", kind.name())));
    }
    read_of_kind(reader, kind, value, &fields)
}

/// Reads an action that is written as its name alone, which means the same as its name with no value.
fn read_bare_word(reader: &mut Reader, place: Place, word: &str) -> Option<Action> {
    let Some(kind) = ActionKind::named(word) else {
        let known: Vec<_> = ActionKind::all().map(ActionKind::name).collect();
        return reader.refuse(unknown_word(place, "action", word, &known));
    };
    if kind.spec().argument == Argument::Required {
        let problem = place.problem(format!("“{word}” needs a value"));
        return reader.refuse(problem.suggesting(format!("Write {{ {word}: … }}.")));
    }
    read_of_kind(reader, kind, &Yaml::null(place), &Fields::empty(place))
}

/// Reads an action from the `value` that follows its name, and from the other keys in `fields`.
fn read_of_kind(reader: &mut Reader, kind: ActionKind, value: &Yaml, fields: &Fields<'_>) -> Option<Action> {
    match kind {
        ActionKind::Converge => read_converge(reader, value).map(Action::Converge),
        ActionKind::Task => read_task(reader, value, fields).map(Action::Task),
        ActionKind::Command => read_command(reader, value, fields).map(Action::Command),
        ActionKind::Service => {
            let name = plain_word(reader, value, "“service”");
            if fields.get("action").is_none() {
                reader.missing::<()>(fields, "A service needs an “action”: start, stop, restart or reload");
            }
            Some(Action::Service { action: fields.read(reader, "action", Reader::word)?, name: name? })
        }
        ActionKind::Patch => read_patch(reader, value).map(Action::Patch),
        ActionKind::Reboot => read_reboot(reader, value).map(Action::Reboot),
        ActionKind::Disable => Some(Action::Disable {
            owner: fields.read(reader, "owner", Reader::string),
            lasting: fields.read(reader, "for", Reader::duration),
            reason: reader.string(value, "The reason for “disable”")?,
        }),
        ActionKind::Enable => Some(Action::Enable { owner: reader.optional_string(value, "The owner") }),
        ActionKind::Renew => Some(Action::Renew),
        ActionKind::RefreshCrl => Some(Action::RefreshCrl),
        ActionKind::Bootstrap => Some(Action::Bootstrap),
        ActionKind::Pin => read_pin(reader, value),
        ActionKind::Unpin => Some(Action::Unpin),
        ActionKind::Ready => checks::read_watch(reader, value, "“ready”").map(Action::Ready),
        ActionKind::Gone => checks::read_watch(reader, value, "“gone”").map(Action::Gone),
    }
}

fn read_converge(reader: &mut Reader, yaml: &Yaml) -> Option<Converge> {
    if yaml.is_null() {
        return Some(Converge::default());
    }
    let fields = reader.fields(yaml, "What follows “converge:”", &CONVERGE_KEYS)?;
    Some(Converge {
        noop: fields.read(reader, "noop", Reader::flag).unwrap_or_default(),
        tags: fields.items("tags").iter().filter_map(|tag| plain_word(reader, tag, "A tag")).collect(),
        environment: fields.read(reader, "environment", plain_word),
    })
}

fn read_patch(reader: &mut Reader, yaml: &Yaml) -> Option<Patch> {
    if yaml.is_null() {
        return Some(Patch::default());
    }
    let fields = reader.fields(yaml, "What follows “patch:”", &["security", "packages", "exclude", "noop"])?;
    if let Some(packages) = fields.get("packages").filter(|packages| packages.one_or_many().is_empty()) {
        reader.report(packages.place.problem("“packages” names no package. To update all packages, leave it out"));
    }
    Some(Patch {
        security: fields.read(reader, "security", Reader::flag).unwrap_or_default(),
        packages: fields.items("packages").iter().filter_map(|item| read_package(reader, item)).collect(),
        exclude: fields.items("exclude").iter().filter_map(|item| read_package(reader, item)).collect(),
        noop: fields.read(reader, "noop", Reader::flag).unwrap_or_default(),
    })
}

fn read_package(reader: &mut Reader, yaml: &Yaml) -> Option<String> {
    reader.parsed(yaml, "Each item", Patch::PATTERN_RULE, |text| {
        (Patch::is_pattern(text) || template::contains_template(text)).then(|| text.to_owned())
    })
}

fn read_reboot(reader: &mut Reader, yaml: &Yaml) -> Option<Reboot> {
    if yaml.is_null() {
        return Some(Reboot::Always);
    }
    let fields = reader.fields(yaml, "What follows “reboot:”", &["if_needed"])?;
    let is_conditional = fields.read(reader, "if_needed", Reader::flag).unwrap_or_default();
    Some(if is_conditional { Reboot::IfNeeded } else { Reboot::Always })
}

fn read_pin(reader: &mut Reader, yaml: &Yaml) -> Option<Action> {
    let fields = reader.fields(yaml, "What follows “pin:”", &["environment"])?;
    if fields.get("environment").is_none() {
        return reader.missing(&fields, "A pin needs an “environment”, as in: pin: { environment: new_feature }");
    }
    let read_name = |text: &str| {
        (NameKind::Environment.check(text).is_ok() || template::contains_template(text)).then(|| text.to_owned())
    };
    let environment = fields.parse(reader, "environment", "a name of letters, digits, _ and -", read_name)?;
    Some(Action::Pin { environment })
}

fn read_command(reader: &mut Reader, yaml: &Yaml, fields: &Fields<'_>) -> Option<CommandCall> {
    let variables = read_with(reader, fields);
    let text = reader.text(yaml, "“command”")?;
    if let Err(why) = CommandCall::check_text(text) {
        return reader.refuse(yaml.place.problem(why));
    }
    if let Some(template) = template::first_reference(text) {
        let template = shorten(template, 60);
        let problem = yaml.place.problem("A template is not expanded inside a command");
        let advice = format!("Give it as with: {{ value: \"{template}\" }}, and write \"$value\" in the command.");
        return reader.refuse(problem.suggesting(advice));
    }
    Some(CommandCall { text: text.to_owned(), variables: variables? })
}

/// Reads a task's name, and its parameters from the `with` in `fields`.
pub fn read_task(reader: &mut Reader, name: &Yaml, fields: &Fields<'_>) -> Option<TaskCall> {
    let name = reader.name(name, NameKind::Task);
    Some(TaskCall { parameters: read_with(reader, fields)?, name: short_name(name?).to_owned(), noop: false })
}

/// Reads the parameters under `with`. A missing or empty `with` gives no parameters.
pub fn read_with(reader: &mut Reader, fields: &Fields<'_>) -> Option<JsonObject> {
    let Some(with) = fields.get("with").filter(|with| !with.is_null()) else { return Some(JsonObject::new()) };
    let entries = reader.entries(with, "“with”")?;
    for entry in &entries {
        parameters::check_name(reader, entry);
    }
    Some(entries.iter().map(|entry| (entry.key.to_owned(), reader.json(entry.value))).collect())
}

/// Reads a service, a tag or an environment, which must be safe to pass to a program. Text with a template is accepted
/// here, because the agent checks the value again once it is filled.
pub fn plain_word(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<String> {
    reader.parsed(yaml, what, "a name of letters, digits and _ - . : @", |text| {
        (is_plain_word(text) || template::contains_template(text)).then(|| text.to_owned())
    })
}
