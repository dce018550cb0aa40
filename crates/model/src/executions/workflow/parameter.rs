//! The values that a workflow is started with.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workflow;
use crate::JsonObject;
use crate::core::text::shorten;

/// What is shown in place of a secret.
pub const HIDDEN: &str = "(hidden)";
const MAX_BYTES: usize = 64 << 10;
/// Hiding anything shorter would garble ordinary output.
const SHORTEST_SECRET: usize = 4;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    pub description: Option<String>,
    /// Without one, the parameter must be given.
    pub default: Option<Value>,
    pub choices: Vec<Value>,
}

words! {
    #[derive(Default)]
    pub enum ParameterKind { #[default] String, Integer, Number, Boolean, List, Secret }
}

impl Parameter {
    /// The value in this parameter's type. Text is accepted for all, as forms and command lines have nothing else.
    pub fn read(&self, given: &Value) -> Result<Value, String> {
        use ParameterKind as Kind;
        let value = match (self.kind, given) {
            _ if given.to_string().len() > MAX_BYTES => {
                return Err(format!("“{}” may be at most {} KiB", self.name, MAX_BYTES >> 10));
            }
            (Kind::Secret, Value::String(text)) if text.len() >= SHORTEST_SECRET => Some(given.clone()),
            (Kind::Secret, _) => {
                return Err(format!("“{}” must be text of at least {SHORTEST_SECRET} characters", self.name));
            }
            (Kind::String, Value::String(_))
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
                Err(format!("“{}” must be one of {}, not “{shown}”", self.name, as_text(&self.choices.clone().into())))
            }
        }
    }
}

impl Workflow {
    /// A value for every parameter, or everything that is wrong with those given.
    pub fn bind(&self, given: &JsonObject) -> Result<JsonObject, String> {
        let unknown = given.keys().filter(|name| self.parameter(name).is_none());
        let mut faults: Vec<_> =
            unknown.take(10).map(|name| format!("{} has no parameter “{}”", self.name, shorten(name, 40))).collect();
        let mut values = JsonObject::new();
        for parameter in &self.parameters {
            match given
                .get(&parameter.name)
                .filter(|value| !value.is_null())
                .or(parameter.default.as_ref())
                .map(|value| parameter.read(value))
            {
                Some(Ok(value)) => drop(values.insert(parameter.name.clone(), value)),
                Some(Err(fault)) => faults.push(fault),
                None => faults.push(format!("The parameter “{}” must be given", parameter.name)),
            }
        }
        if faults.is_empty() { Ok(values) } else { Err(faults.join(". ")) }
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    pub fn is_secret(&self, parameter: &str) -> bool {
        self.parameter(parameter).is_some_and(|parameter| parameter.kind == ParameterKind::Secret)
    }
}

/// A value as someone would type it: text bare, and a list with commas.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A number only if it reads back as written, so that `1.10` and `0644` reach a task unharmed.
pub fn from_text(text: &str) -> Value {
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => match text.parse::<serde_json::Number>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
    }
}
