//! The other workflows that a file extends or runs.

use std::collections::BTreeMap;

use super::reader::Reader;
use super::yaml::Yaml;
use super::{MAX_FILE_BYTES, to_json};
use crate::core::name::NameKind;

pub const MAX_LIBRARY_FILES: usize = 100;
const MAX_NESTING: usize = 8;
/// Counting a file each time that it is used, so that ten uses on each of eight levels are refused quickly.
const MAX_INCLUDED_BYTES: usize = 4 * MAX_FILE_BYTES;

/// Each file's version and text, by name.
#[derive(Debug, Default)]
pub struct Library(pub BTreeMap<String, (u32, String)>);

impl Library {
    /// The workflows that a file itself names, which its library must hold along with those that they name.
    pub fn named_in(source: &str) -> Vec<String> {
        let document = to_json(source).unwrap_or_default();
        let calls = document["steps"].as_object().into_iter().flatten().map(|(_, step)| &step["workflow"]);
        let names = calls.chain([&document["extends"]]).map(crate::executions::workflow::as_text);
        names.filter(|name| NameKind::Workflow.check(name).is_ok()).collect()
    }

    /// The workflow that a file extends.
    pub fn base_of(source: &str) -> Option<String> {
        Some(crate::executions::workflow::as_text(&to_json(source).ok()?["extends"])).filter(|name| !name.is_empty())
    }
}

/// The files that are being read, each for the one before it.
pub struct Nesting<'a> {
    library: &'a Library,
    pub open: Vec<String>,
    included_bytes: usize,
}

impl<'a> Nesting<'a> {
    pub fn new(library: &'a Library) -> Self {
        Self { library, open: Vec::new(), included_bytes: 0 }
    }

    /// The name, version and text of the file that `given` names, unless reading it would never end.
    pub fn include(&mut self, reader: &mut Reader, given: &Yaml) -> Option<(&'a str, u32, &'a str)> {
        let name = reader.name(given, NameKind::Workflow)?;
        let mut refuse = |message: String| reader.refuse(given.place.problem(message));
        if let Some(first) = self.open.iter().position(|open| open == name) {
            return refuse(format!(
                "These workflows use each other without end: {} → {name}",
                self.open[first..].join(" → ")
            ));
        }
        let Some((name, (version, source))) = self.library.0.get_key_value(name) else {
            return refuse(format!("There is no workflow named “{name}”"));
        };
        self.included_bytes += source.len();
        if self.open.len() > MAX_NESTING {
            return refuse(format!("Workflows may use each other at most {MAX_NESTING} levels deep"));
        }
        if self.included_bytes > MAX_INCLUDED_BYTES {
            return refuse(format!("The workflows that one uses may come to at most {} MiB", MAX_INCLUDED_BYTES >> 20));
        }
        Some((name, *version, source))
    }
}
