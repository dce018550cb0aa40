//! Reads `parameters`.

use super::reader::{Entry, Reader};
use super::yaml::Yaml;
use crate::core::text::shorten;
use crate::executions::workflow::{Parameter, ParameterKind};

pub const KEYS: [&str; 4] = ["type", "description", "default", "choices"];
const MAX_PARAMETERS: usize = 100;

pub fn read_all(reader: &mut Reader, yaml: &Yaml, what: &str) -> Option<Vec<Parameter>> {
    let entries = reader.entries(yaml, what)?;
    if let Some(extra) = entries.get(MAX_PARAMETERS) {
        return reader.refuse(extra.place.problem(format!("A workflow may have at most {MAX_PARAMETERS} parameters")));
    }
    Some(entries.iter().map(|entry| read(reader, entry)).collect())
}

/// Parameters become environment variables, and a leading underscore is the runner's own.
pub fn check_name(reader: &mut Reader, entry: &Entry<'_>) {
    let name = entry.key;
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        let problem = entry.place.problem(format!("“{}” cannot name a parameter", shorten(name, 40)));
        reader.report(problem.suggesting("Start with a letter, and use letters, digits and underscores."));
    }
}

fn read(reader: &mut Reader, entry: &Entry<'_>) -> Parameter {
    check_name(reader, entry);
    let mut parameter = Parameter { name: entry.key.to_owned(), ..Parameter::default() };
    let fields =
        Some(entry.value).filter(|value| !value.is_null()).and_then(|value| reader.fields(value, "A parameter", &KEYS));
    let Some(fields) = fields else { return parameter };
    parameter.kind = fields.read(reader, "type", Reader::word).unwrap_or_default();
    parameter.description = fields.read(reader, "description", Reader::remark);
    let mut typed = |parameter: &Parameter, given: &Yaml| match parameter.read(&reader.json(given)) {
        _ if parameter.kind == ParameterKind::Secret => {
            reader.refuse(given.place.problem("A secret cannot be written in the file, which every viewer can read"))
        }
        Ok(value) => Some(value),
        Err(why) => reader.refuse(given.place.problem(why)),
    };
    parameter.choices = fields
        .get("choices")
        .map_or(&[][..], Yaml::one_or_many)
        .iter()
        .filter_map(|choice| typed(&parameter, choice))
        .collect();
    parameter.default = fields.get("default").and_then(|given| typed(&parameter, given));
    parameter
}
