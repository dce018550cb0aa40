//! The YAML text of a scaling group or a health check.

use serde::Serialize;
use serde_json::{Value, json};

use crate::yaml::{self, Context, Conventions, InvalidYaml};

/// The keys of groups and checks, at any depth, in the order in which new text has them.
const KEY_ORDER: &str = "role provider environment min max rules schedule nodes trust_claims check \
    metric above below window cooldown step cron zone wanted tcp http service task nagios ready drain dependants \
    interval fails passes heal ladder budget period within approval";

const CONVENTIONS: Conventions = Conventions { rank, is_block };

/// Writes a definition that has no text yet.
pub fn write(definition: &impl Serialize) -> String {
    format!("{}\n", CONVENTIONS.document(&json!(definition)))
}

/// Writes a value as one line of YAML.
pub fn write_inline(value: &Value) -> String {
    CONVENTIONS.inline(value, Context::Block)
}

/// Makes `source` read as `document`, and keeps its comments and its order. `None` stands for no text yet.
pub fn apply(source: Option<&str>, document: &Value) -> Result<String, InvalidYaml> {
    source.map_or_else(|| Ok(write(document)), |source| yaml::update(source, document))
}

/// Returns the text to store for a definition that was given as `given`, and whose text so far is `stored`.
///
/// YAML is stored as it was written. JSON has no comments, so its values are put into the stored text. A group's
/// `wanted` is left out, because rules change that size, and saving the text again must not change it back.
pub fn to_store(given: &str, stored: Option<&str>) -> Result<String, InvalidYaml> {
    let mut document: Value = yaml::read(given)?;
    let had_wanted = document.as_object_mut().is_some_and(|keys| keys.remove("wanted").is_some());
    let is_json = serde_json::from_str::<Value>(given).is_ok();
    if !is_json && !had_wanted {
        return Ok(given.to_owned());
    }
    let base = if is_json { stored } else { Some(given) };
    Ok(apply(base, &document).unwrap_or_else(|_| write(&document)))
}

fn rank(_: &[&str], key: &str) -> usize {
    KEY_ORDER.split(' ').position(|known| known == key).unwrap_or(usize::MAX)
}

fn is_block(path: &[&str], _: &Value) -> bool {
    matches!(path, ["rules" | "schedule" | "heal"])
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# The shop.\nrole: web\nmax: 3 # The quota.\nprovider: lab\n";

    #[test]
    fn yaml_is_stored_as_written_without_its_wanted_size() {
        assert_eq!(to_store(TEXT, Some("role: other\n")).unwrap(), TEXT);
        assert_eq!(to_store(&format!("{TEXT}wanted: 2\n"), None).unwrap(), TEXT);
    }

    #[test]
    fn json_keeps_the_stored_comments_or_is_written_in_the_usual_order() {
        let given = r#"{"max": 4, "provider": "lab", "role": "web", "wanted": 2}"#;
        assert_eq!(to_store(given, Some(TEXT)).unwrap(), TEXT.replace('3', "4"));
        assert_eq!(to_store(given, None).unwrap(), "role: web\nprovider: lab\nmax: 4\n");
    }
}
