//! Checks the parameters that a task is given against its metadata. The preview and the node both do this.

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::{shorten, some_of};
use thenward_model::executions::task::{Task, TaskParameter};

use crate::puppet_type::PuppetType;

const MAX_TYPE_CHARS: usize = 200;

/// Returns a parameter's type. One that declares none takes any value.
pub fn type_of(parameter: &TaskParameter) -> PuppetType {
    parameter.kind.as_deref().map_or(PuppetType::Any, PuppetType::parse)
}

/// Whether a parameter has no default, and a type that needs a value.
pub fn is_required(parameter: &TaskParameter) -> bool {
    parameter.default.is_none() && !type_of(parameter).accepts(&Value::Null)
}

/// Gives a sentence for each parameter that is unknown, missing or of the wrong type. No sentence quotes a value.
///
/// The values of the parameters in `unknown_yet` are not checked.
pub fn faults(task: &Task, given: &JsonObject, unknown_yet: &[&str]) -> Vec<String> {
    if !task.declares_parameters {
        return Vec::new();
    }
    let mut faults = Vec::new();
    let declared: Vec<_> = task.parameters.keys().collect();
    for name in given.keys().filter(|name| !task.parameters.contains_key(*name)) {
        let taken = if declared.is_empty() { "none".to_owned() } else { some_of(&declared) };
        faults.push(format!("The task has no parameter “{}”, and takes {taken}", shorten(name, 64)));
    }
    for (name, parameter) in task.parameters.iter().filter(|(name, _)| !unknown_yet.contains(&name.as_str())) {
        let kind = shorten(parameter.kind.as_deref().unwrap_or_default(), MAX_TYPE_CHARS);
        match given.get(name).filter(|value| !value.is_null()) {
            None if is_required(parameter) => faults.push(format!("“{name}” must be given, as {kind}")),
            Some(value) if !type_of(parameter).accepts(value) => {
                faults.push(format!("“{name}” must be {kind}, and is {}", describe(value)));
            }
            _ => {}
        }
    }
    faults
}

fn describe(value: &Value) -> &'static str {
    match value {
        Value::String(text) if text.is_empty() => "empty",
        Value::String(_) => "text that does not match that type",
        Value::Number(_) => "a number that does not match that type",
        Value::Bool(_) => "a boolean",
        Value::Array(_) => "a list that does not match that type",
        Value::Object(_) | Value::Null => "a map that does not match that type",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn faults_of(given: Value) -> Vec<String> {
        let parameters = json!({
            "action": { "type": "Enum[start, stop]" },
            "force": { "type": "Optional[Boolean]" },
            "wait": { "type": "Integer", "default": 5 },
        });
        let task = json!({ "declares_parameters": true, "parameters": parameters });
        faults(&serde_json::from_value(task).unwrap(), given.as_object().unwrap(), &[])
    }

    #[test]
    fn each_fault_is_named_without_its_value() {
        assert_eq!(faults_of(json!({ "action": "stop", "force": null })), [""; 0]);
        assert_eq!(faults_of(json!({})), ["“action” must be given, as Enum[start, stop]"]);
        assert_eq!(
            faults_of(json!({ "action": "s3cret", "froce": true })),
            [
                "The task has no parameter “froce”, and takes action, force, wait",
                "“action” must be Enum[start, stop], and is text that does not match that type"
            ]
        );
    }

    #[test]
    fn a_task_that_declares_nothing_takes_anything() {
        let given = json!({ "any": 1 });
        assert_eq!(faults(&Task::default(), given.as_object().unwrap(), &[]), [""; 0]);
        let takes_none = Task { declares_parameters: true, ..Task::default() };
        assert_eq!(
            faults(&takes_none, given.as_object().unwrap(), &[]),
            ["The task has no parameter “any”, and takes none"]
        );
    }
}
