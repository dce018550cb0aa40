//! Finds the placeholders that a viewer's copy of a file has in place of its secrets.

use super::secrets::VALUE_KEYS;
use crate::executions::workflow::{HIDDEN, Problem};
use crate::fleet::secret_names::holds_placeholder;
use crate::yaml::{Content, Yaml};

/// Gives a problem for each value of a parameter that is a placeholder.
///
/// This is apart from [`super::check`], which must also read the copies that viewers are shown.
pub fn placeholders(source: &str) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Ok(root) = super::parse(source) {
        visit(&root, false, &mut problems);
    }
    problems
}

fn visit(yaml: &Yaml, is_value: bool, problems: &mut Vec<Problem>) {
    match &yaml.content {
        Content::List(items) => {
            items.iter().for_each(|item| visit(item, is_value, problems));
        }
        Content::Map(pairs) => {
            for (key, value) in pairs {
                visit(value, is_value || key.text().is_some_and(|key| VALUE_KEYS.contains(&key)), problems);
            }
        }
        _ if is_value && holds_placeholder(&yaml.to_json()) => {
            let problem =
                yaml.place.problem(format!("“{HIDDEN}” is the placeholder for a secret that a viewer may not read"));
            problems.push(problem.suggesting("Give the real value, or fetch the file again as an operator."));
        }
        _ => {}
    }
}
