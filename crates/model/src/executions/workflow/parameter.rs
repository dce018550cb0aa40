//! The values that a workflow is started with.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workflow;
use crate::JsonObject;
use crate::core::text::shorten;

/// The text that is shown in place of a secret.
pub const HIDDEN: &str = "(hidden)";
/// In the built-in workflows `task` and `command`, a parameter whose name starts so is a value of the action's `with`.
pub const INPUT_PREFIX: &str = "with.";
const MAX_BYTES: usize = 64 << 10;
/// The shortest secret that is accepted. Hiding a shorter string wherever it appears would garble ordinary output.
pub const MIN_SECRET_LENGTH: usize = 4;

/// The names of the parameters that tasks call `sensitive`, by the task's name.
pub type SensitiveInputs = BTreeMap<String, BTreeSet<String>>;

/// What is secret in a workflow without being declared so.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sensitive {
    /// The sensitive parameters of the tasks that the workflow's steps run.
    pub inputs: SensitiveInputs,
    /// The workflow's parameters whose values go to those, or are another workflow's secrets.
    pub parameters: BTreeSet<String>,
}

/// A parameter that a workflow declares.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    pub description: Option<String>,
    /// The value to use if none is given. A parameter without a default is required.
    pub default: Option<Value>,
    /// The allowed values. An empty list allows any value.
    pub choices: Vec<Value>,
}

words! {
    /// The type of a workflow's parameter.
    #[derive(Default)]
    pub enum ParameterKind { #[default] String, Integer, Number, Boolean, List, Secret, Any }
}

impl Sensitive {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.parameters.is_empty()
    }
}

impl Parameter {
    /// Converts `given` to this parameter's type, and checks it against `choices`. Text is accepted for every type,
    /// because forms and command lines can send nothing else.
    pub fn read(&self, given: &Value) -> Result<Value, String> {
        use ParameterKind as Kind;
        if given.to_string().len() > MAX_BYTES {
            return Err(format!("“{}” may be at most {} KiB", self.name, MAX_BYTES >> 10));
        }
        let value = match (self.kind, given) {
            (Kind::Secret, Value::String(text)) if text.len() >= MIN_SECRET_LENGTH => Some(given.clone()),
            (Kind::Secret, _) => {
                return Err(format!("“{}” must be text of at least {MIN_SECRET_LENGTH} characters", self.name));
            }
            (Kind::Any, _)
            | (Kind::String, Value::String(_))
            | (Kind::Number, Value::Number(_))
            | (Kind::Boolean, Value::Bool(_))
            | (Kind::List, Value::Array(_)) => Some(given.clone()),
            (Kind::String, Value::Number(_) | Value::Bool(_)) => Some(given.to_string().into()),
            (Kind::Integer, Value::Number(number)) => number.as_i64().map(Value::from),
            (Kind::Integer, Value::String(text)) => text.trim().parse::<i64>().ok().map(Value::from),
            (Kind::Number, Value::String(text)) => text.trim().parse().ok().map(Value::Number),
            (Kind::Boolean, Value::String(text)) => text.trim().to_ascii_lowercase().parse().ok().map(Value::Bool),
            (Kind::List, Value::String(text)) => {
                Some(text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).collect())
            }
            _ => None,
        };
        let shown = shorten(&as_text(given), 40);
        match value {
            None => Err(format!("“{}” must be of the type {}, and “{shown}” is not", self.name, self.kind)),
            Some(value) if self.choices.is_empty() || self.choices.contains(&value) => Ok(value),
            Some(_) => {
                let choices = as_text(&self.choices.clone().into());
                Err(format!("“{}” must be one of {choices}, not “{shown}”", self.name))
            }
        }
    }
}

impl Workflow {
    /// Returns a value for each of the workflow's parameters, from `given` or from the defaults. The error lists
    /// everything that is wrong with `given`.
    pub fn bind(&self, given: &JsonObject) -> Result<JsonObject, String> {
        self.bind_hiding(given, |_| false)
    }

    /// Gives a sentence for each of the first few names in `given` that are not parameters.
    pub fn describe_unknown_parameters(&self, given: &JsonObject) -> Vec<String> {
        let unknown = given.keys().filter(|name| self.parameter(name).is_none());
        unknown.take(10).map(|name| format!("{} has no parameter “{}”", self.name, shorten(name, 40))).collect()
    }

    /// Like [`Self::bind`], with an error that quotes no value of a parameter that `is_hidden`.
    pub fn bind_hiding(&self, given: &JsonObject, is_hidden: impl Fn(&str) -> bool) -> Result<JsonObject, String> {
        let mut faults = self.describe_unknown_parameters(given);
        let mut values = JsonObject::new();
        for parameter in &self.parameters {
            let given_value = given.get(&parameter.name).filter(|value| !value.is_null());
            match given_value.or(parameter.default.as_ref()).map(|value| parameter.read(value)) {
                Some(Ok(value)) => {
                    values.insert(parameter.name.clone(), value);
                }
                // The usual message quotes the value and the choices.
                Some(Err(_)) if self.sensitive.parameters.contains(&parameter.name) => {
                    let Parameter { name, kind, .. } = parameter;
                    faults.push(format!("The secret “{name}” is too long, or not an allowed value of the type {kind}"));
                }
                Some(Err(_)) if is_hidden(&parameter.name) && parameter.kind != ParameterKind::Secret => {
                    let Parameter { name, kind, .. } = parameter;
                    faults.push(format!("“{name}” is too long, or not an allowed value of the type {kind}"));
                }
                Some(Err(fault)) => faults.push(fault),
                None => faults.push(format!("The parameter “{}” must be given", parameter.name)),
            }
        }
        if faults.is_empty() { Ok(values) } else { Err(faults.join(". ")) }
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    /// Whether the parameter is declared as a secret, or has been marked as one.
    pub fn is_secret(&self, parameter: &str) -> bool {
        self.sensitive.parameters.contains(parameter)
            || self.parameter(parameter).is_some_and(|parameter| parameter.kind == ParameterKind::Secret)
    }
}

/// Whether `name` may name a parameter. Parameters become environment variables, and names with a leading underscore
/// are reserved for the task runner.
pub fn is_parameter_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Writes a value as someone would type it: a string without quotes, a list with commas, and null as nothing.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Reads unquoted text as a boolean, a number or a string. Text becomes a number only if the number would be written
/// the same way again, so that `1.10` and `0644` reach a task unchanged.
pub fn from_text(text: &str) -> Value {
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => match text.parse::<serde_json::Number>() {
            // Ruby reads `1e-9` as text, so an exported file has `1.0e-9` for it.
            Ok(number) if number.to_string() == text.replace(".0e", "e") => number.into(),
            _ => text.into(),
        },
    }
}
