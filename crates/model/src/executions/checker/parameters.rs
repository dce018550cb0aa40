//! Reads the declarations in a workflow's `parameters`.

use serde_json::Value;

use super::reader::Reader;
use crate::core::text::shorten;
use crate::executions::workflow::{Parameter, ParameterKind, is_parameter_name};
use crate::yaml::Entry;
use crate::yaml::Yaml;

/// The keys of one parameter's declaration.
pub const KEYS: [&str; 4] = ["type", "description", "default", "choices"];
const MAX_PARAMETERS: usize = 100;

pub fn read_all(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<Vec<Parameter>> {
    let entries = reader.entries(yaml, what)?;
    if let Some(extra) = entries.get(MAX_PARAMETERS) {
        return reader.refuse(extra.place.problem(format!("A workflow may have at most {MAX_PARAMETERS} parameters")));
    }
    Some(entries.iter().map(|entry| read(reader, entry)).collect())
}

/// Reports a key that cannot be a parameter's name.
pub fn check_name(reader: &mut Reader, entry: &Entry<'_>) {
    let name = entry.key;
    if !is_parameter_name(name) {
        let problem = entry.place.problem(format!("“{}” is not a valid parameter name", shorten(name, 40)));
        reader.report(problem.suggesting("Start with a letter, and use letters, digits and underscores."));
    }
}

/// Reads one parameter's declaration, with defaults in place of whatever is invalid.
fn read(reader: &mut Reader, entry: &Entry<'_>) -> Parameter {
    check_name(reader, entry);
    let mut parameter = Parameter { name: entry.key.to_owned(), ..Parameter::default() };
    if entry.value.is_null() {
        return parameter;
    }
    let Some(fields) = reader.fields(entry.value, "A parameter", &KEYS) else { return parameter };
    parameter.kind = fields.read(reader, "type", Reader::word).unwrap_or_default();
    parameter.description = fields.read(reader, "description", Reader::optional_string);
    let choices = fields.items("choices").iter();
    parameter.choices = choices.filter_map(|choice| read_value(reader, &parameter, choice)).collect();
    parameter.default = fields.get("default").and_then(|given| read_value(reader, &parameter, given));
    parameter
}

/// Reads a default or a choice, which must be a valid value of `parameter`.
fn read_value(reader: &mut Reader, parameter: &Parameter, given: &Yaml) -> Option<Value> {
    let value = reader.json(given);
    if parameter.kind == ParameterKind::Secret {
        let message = "A secret cannot be written in the file, which every viewer can read";
        return reader.refuse(given.place.problem(message));
    }
    match parameter.read(&value) {
        Ok(value) => Some(value),
        Err(why) => reader.refuse(given.place.problem(why)),
    }
}
