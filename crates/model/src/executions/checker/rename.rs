//! Changes the files that name a workflow, when it is renamed or duplicated.

use serde_json::Value;

use super::conventions::CONVENTIONS;
use super::{FILE_LIMITS, to_json};
use crate::executions::workflow::{Problem, Renaming, as_text};
use crate::yaml;

impl Renaming {
    /// Returns the text of any workflow, with the new name wherever it had the old one.
    pub fn apply_to_file(&self, source: &str) -> Result<String, Problem> {
        change(source, |document| {
            self.apply_to_name(document.get_mut("name"));
            self.apply_to_name(document.get_mut("extends"));
            if let Some(Value::Object(steps)) = document.get_mut("steps") {
                for step in steps.values_mut() {
                    self.apply_to_name(step.get_mut("workflow"));
                }
            }
            let triggers = match document.get_mut("triggers") {
                Some(Value::Array(triggers)) => triggers.iter_mut().collect(),
                single => Vec::from_iter(single),
            };
            let conditions = triggers.into_iter().filter_map(|trigger| trigger.get_mut("where")?.as_object_mut());
            for (detail, pattern) in conditions.flatten() {
                if let Some(renamed) = self.renamed_pattern(detail, &as_text(pattern)) {
                    *pattern = renamed.into();
                }
            }
        })
    }

    fn apply_to_name(&self, name: Option<&mut Value>) {
        if let Some(name) = name.filter(|name| as_text(name) == self.from) {
            *name = self.to.as_str().into();
        }
    }
}

/// Returns the text with `name` as its `name`, if it states one.
pub fn with_name(source: &str, name: &str) -> Result<String, Problem> {
    change(source, |document| {
        if let Some(own) = document.get_mut("name").filter(|own| as_text(own) != name) {
            *own = name.into();
        }
    })
}

pub fn without_triggers(source: &str) -> Result<String, Problem> {
    change(source, |document| {
        if let Some(keys) = document.as_object_mut() {
            keys.remove("triggers");
        }
    })
}

/// Returns a built-in workflow's text, without its notes and the parameters that only the server gives a meaning.
pub fn copy_of_built_in(source: &str) -> Result<String, Problem> {
    let text: String = source.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect();
    change(&text, |document| {
        let Some(keys) = document.as_object_mut() else { return };
        let Some(Value::Object(parameters)) = keys.get_mut("parameters") else { return };
        parameters.retain(|name, _| text.contains(&format!("parameters.{name}")));
        if parameters.is_empty() {
            keys.remove("parameters");
        }
    })
}

/// Writes a workflow's document as a file, laid out as a person would.
pub fn from_json(document: &Value) -> Result<String, Problem> {
    yaml::patch_to_match(String::new(), document, CONVENTIONS, FILE_LIMITS)
}

/// Returns the text after `edit` has changed its document. A text that needs no change comes back exactly as it was.
fn change(source: &str, edit: impl FnOnce(&mut Value)) -> Result<String, Problem> {
    let present = to_json(source)?;
    let mut wanted = present.clone();
    edit(&mut wanted);
    if wanted == present {
        return Ok(source.to_owned());
    }
    yaml::patch_to_match(source.to_owned(), &wanted, CONVENTIONS, FILE_LIMITS)
}
