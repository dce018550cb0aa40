//! The other workflow files that a file extends or runs, and the limits on how they may include each other.

use std::collections::BTreeMap;

use super::reader::Reader;
use super::{MAX_FILE_BYTES, to_json};
use crate::core::name::NameKind;
use crate::executions::workflow::as_text;
use crate::yaml::Yaml;

/// The most files that should be loaded into one [`Library`].
pub const MAX_LIBRARY_FILES: usize = 100;
const MAX_NESTING: usize = 8;
/// The limit on the total size of included files. A file counts each time that it is used, so that a workflow with ten
/// uses on each of eight levels is refused quickly.
const MAX_INCLUDED_BYTES: usize = 4 * MAX_FILE_BYTES;

/// The workflow files that a checked file may extend or run. Each name maps to the file's version and text.
#[derive(Debug, Default)]
pub struct Library(pub BTreeMap<String, (u32, String)>);

impl Library {
    /// Returns the workflows that `source` directly extends or runs. A library for `source` must hold these, and in
    /// turn the workflows that they name.
    pub fn named_in(source: &str) -> Vec<String> {
        let document = to_json(source).unwrap_or_default();
        let calls = document["steps"].as_object().into_iter().flatten().map(|(_, step)| &step["workflow"]);
        let names = calls.chain([&document["extends"]]).map(as_text);
        names.filter(|name| NameKind::Workflow.check(name).is_ok()).collect()
    }

    /// Returns the name of the workflow that `source` extends.
    pub fn base_of(source: &str) -> Option<String> {
        let document = to_json(source).ok()?;
        let name = as_text(&document["extends"]);
        (!name.is_empty()).then_some(name)
    }
}

/// Tracks the files that include each other during one check, to detect cycles and enforce the limits.
pub struct Nesting<'a> {
    library: &'a Library,
    /// The names of the files that are being read. Each one was included by the one before it.
    pub stack: Vec<String>,
    included_bytes: usize,
}

impl<'a> Nesting<'a> {
    pub fn new(library: &'a Library) -> Self {
        Self { library, stack: Vec::new(), included_bytes: 0 }
    }

    /// Returns the name, version and text of the workflow that `given` names. Reports a problem instead if there is no
    /// such workflow, or if including it would make a cycle or exceed a limit.
    pub fn include(&mut self, reader: &mut Reader, given: &Yaml) -> Option<(&'a str, u32, &'a str)> {
        let name = reader.name(given, NameKind::Workflow)?;
        let mut refuse = |message: String| reader.refuse(given.place.problem(message));
        if let Some(first) = self.stack.iter().position(|outer| outer == name) {
            return refuse(format!(
                "These workflows use each other in a cycle: {} → {name}",
                self.stack[first..].join(" → ")
            ));
        }
        let Some((name, (version, source))) = self.library.0.get_key_value(name) else {
            return refuse(format!("There is no workflow named “{name}”"));
        };
        self.included_bytes += source.len();
        if self.stack.len() > MAX_NESTING {
            return refuse(format!("Workflows may use each other at most {MAX_NESTING} levels deep"));
        }
        if self.included_bytes > MAX_INCLUDED_BYTES {
            return refuse(format!(
                "The workflows that a workflow uses may total at most {} MiB",
                MAX_INCLUDED_BYTES >> 20
            ));
        }
        Some((name, *version, source))
    }
}
