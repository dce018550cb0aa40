//! Reads a workflow file and finds every problem in it.
//!
//! [`crate::yaml`] parses the text into a tree with positions, and `extends` merges in what the file inherits.
//! `parameters`, `triggers` and `step` read their parts of the tree through a `Reader`, which collects the problems.
//! Reading continues after a problem, so that the editor can draw a broken graph and mark every problem in it.
//!
//! `edit` goes the other way, and applies the graph editor's changes to the text.

#[cfg(test)]
mod action_table_tests;
mod actions;
mod checks;
mod conventions;
mod edit;
#[cfg(test)]
mod edit_tests;
mod extends;
mod graph;
mod library;
mod parameters;
mod placeholders;
mod reader;
mod references;
mod rename;
mod rollout;
mod secrets;
mod step;
#[cfg(test)]
mod tests;
mod triggers;

pub use self::edit::edit;
use self::library::Nesting;
pub use self::library::{Library, MAX_LIBRARY_FILES};
pub use self::placeholders::placeholders;
use self::reader::Reader;
pub use self::rename::{copy_of_built_in, from_json, with_name, without_triggers};
pub use self::secrets::{may_hold_secrets, warnings_on_secrets, without_secrets, without_values};
use crate::core::name::NameKind;
use crate::executions::workflow::{Checked, Problem, Workflow};
use crate::yaml::{self, Limits, Place, Yaml};

pub const MAX_FILE_BYTES: usize = 256 << 10;
pub const MAX_STEPS: usize = 500;
/// The JSON Schema of a workflow file, for editors and other tools.
pub const SCHEMA: &str = include_str!("../../../../../docs/workflow.schema.json");
const FILE_LIMITS: Limits = Limits { subject: "A workflow file", bytes: MAX_FILE_BYTES, depth: 32 };
/// The top-level keys of a workflow file.
const KEYS: [&str; 7] = ["name", "description", "extends", "overlap", "parameters", "steps", "triggers"];

/// Checks a file that is to be stored as `name`. With no `name`, the file must give its own.
pub fn check(source: &str, name: Option<&str>, library: &Library) -> Checked {
    check_nested(source, name, &mut Nesting::new(library))
}

/// Parses a workflow file, within its limits.
fn parse(source: &str) -> Result<Yaml, Problem> {
    yaml::parse(source, FILE_LIMITS)?.ok_or_else(|| Place::TOP.problem("The file is empty"))
}

/// Checks a file that may be included by the files in `nesting`.
fn check_nested(source: &str, stored_as: Option<&str>, nesting: &mut Nesting<'_>) -> Checked {
    let own = match parse(source) {
        Ok(own) => own,
        Err(problem) => return Checked { problems: vec![problem], ..Checked::default() },
    };
    let mut reader = Reader::default();
    let lines = own.get("steps").map(Yaml::lines_of_entries).unwrap_or_default();
    let name = stored_as.or(own.get("name").and_then(Yaml::text)).unwrap_or_default();
    nesting.stack.push(name.to_owned());
    let root = extends::resolve(&mut reader, own, nesting);
    let workflow = read_workflow(&mut reader, &root, stored_as, nesting);
    nesting.stack.pop();

    let mut problems = reader.problems;
    problems.sort_by_key(|problem| (problem.line, problem.column));
    problems.dedup();
    Checked { workflow, problems, warnings: Vec::new(), document: root.to_json(), lines }
}

/// Converts a YAML document to JSON, without checking that it is a workflow.
pub fn to_json(source: &str) -> Result<serde_json::Value, Problem> {
    Ok(parse(source)?.to_json())
}

/// Returns the text as it is stored, given a file that came in a form or a JSON string.
///
/// A browser sends CRLF, which would make every line differ from a script's.
pub fn normalize(source: &str) -> String {
    thenward_files::without_bom(source).replace("\r\n", "\n")
}

/// Decodes a file that came as bytes. Invalid text is a problem at its line, like any other.
pub fn decode(bytes: &[u8]) -> Result<String, Problem> {
    let text = thenward_files::decode(bytes).map_err(|error| {
        let place = Place { line: error.line, column: 1 };
        place.problem("This line is not UTF-8 text").suggesting("Save the file as UTF-8.")
    })?;
    Ok(text.into_owned())
}

fn read_workflow(reader: &mut Reader, root: &Yaml, stored_as: Option<&str>, nesting: &mut Nesting<'_>) -> Workflow {
    let Some(fields) = reader.fields(root, "A workflow", &KEYS) else {
        return Workflow::default();
    };
    let name = match (fields.get("name"), stored_as) {
        (Some(given), _) => read_name(reader, given, stored_as),
        (None, Some(stored_as)) => Some(stored_as),
        (None, None) => reader.missing(&fields, "The workflow has no “name”"),
    };
    let mut workflow = Workflow {
        name: name.unwrap_or_default().to_owned(),
        description: fields.read(reader, "description", Reader::optional_string),
        overlap: fields.read(reader, "overlap", Reader::word).unwrap_or_default(),
        parameters: fields.read(reader, "parameters", parameters::read_all).unwrap_or_default(),
        ..Workflow::default()
    };
    if let Some(given) = fields.get("triggers") {
        triggers::read_all(reader, given, &mut workflow);
    }
    match fields.get("steps") {
        Some(steps) => step::read_all(reader, steps, &mut workflow, nesting),
        None if fields.get("extends").is_some() => {}
        None => {
            reader.missing::<()>(&fields, "The workflow has no “steps”");
        }
    }
    workflow
}

/// Reads the workflow's `name`, which must equal `stored_as` if that is given.
fn read_name<'a>(reader: &mut Reader, given: &'a Yaml, stored_as: Option<&str>) -> Option<&'a str> {
    let name = reader.name(given, NameKind::Workflow)?;
    match stored_as {
        Some(stored_as) if stored_as != name => {
            let message = format!("The file is named “{name}”, but is being saved as “{stored_as}”");
            reader.refuse(given.place.problem(message))
        }
        _ => Some(name),
    }
}
