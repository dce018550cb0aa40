//! The values that the built-in workflows `task` and `command` pass on in their action's `with`.
//!
//! Each becomes a parameter of the workflow, named `with.NAME`. It is then sealed, hidden and sent as any other is.

use std::collections::BTreeMap;

use serde_json::Value;
use thenward_core::{Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::task::{Task, TaskParameter};
use thenward_model::executions::workflow::{INPUT_PREFIX, Parameter, ParameterKind, Work, Workflow, is_parameter_name};
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::fleet::selector::FactPath;
use thenward_wire::task_input::{is_required, type_of};

/// The parameter that may give all the values at once, as an object.
const ALL_INPUTS: &str = "with";
const MAX_INPUTS: usize = 100;

/// What is known of the values that a task or a command takes.
pub struct Inputs<'a> {
    /// The task as most nodes describe it. A command has none.
    pub task: Option<Task>,
    pub secret_names: &'a SecretNames,
}

impl Inputs<'_> {
    /// Passes the given values to the workflow's action, and returns the parameters to start the workflow with.
    pub fn apply(&self, workflow: &mut Workflow, given: &JsonObject) -> Result<JsonObject> {
        let mut values = values_in(given)?;
        for (name, value) in &mut values {
            if let (Some(declared), Some(text)) = (self.declared(name), value.as_str()) {
                *value = type_of(declared).read_text(text);
            }
        }
        // A preview is given no secrets, and must still be of the same workflow as the start.
        for name in self.declared_names().filter(|name| self.is_secret(name)) {
            values.entry(name.clone()).or_default();
        }
        let mut parameters = given.clone();
        parameters.retain(|name, _| name != ALL_INPUTS && !name.starts_with(INPUT_PREFIX));
        for (name, value) in values {
            let parameter = format!("{INPUT_PREFIX}{name}");
            if self.is_secret(&name) {
                workflow.sensitive.parameters.insert(parameter.clone());
            }
            if let Some(with) = with_of(workflow) {
                with.insert(name, format!("{{{{ parameters.{parameter} }}}}").into());
            }
            let declaration =
                Parameter { kind: ParameterKind::Any, default: Some(Value::Null), ..Parameter::default() };
            workflow.parameters.push(Parameter { name: parameter.clone(), ..declaration });
            parameters.insert(parameter, value);
        }
        Ok(parameters)
    }

    /// Adds a field for each value to a form's `parameters`. A task that declares its parameters takes no others.
    pub fn add_fields(&self, parameters: &mut Vec<Parameter>, given: &JsonObject) {
        let Some(position) = parameters.iter().position(|parameter| parameter.name == ALL_INPUTS) else { return };
        let declared = self.task.iter().flat_map(|task| &task.parameters);
        let mut fields: Vec<_> = declared.map(|(name, declared)| self.field(name, declared)).collect();
        fields.sort_by_key(|field| field.default.is_some());
        if self.task.as_ref().is_some_and(|task| task.declares_parameters) {
            parameters.remove(position);
        } else {
            let names = given.keys().filter_map(|name| name.strip_prefix(INPUT_PREFIX));
            let others = names.filter(|name| self.declared(name).is_none()).take(MAX_INPUTS);
            fields.extend(others.map(|name| self.field(name, &TaskParameter::default())));
        }
        parameters.splice(position..position, fields);
        if let Some(description) = self.task.as_ref().and_then(|task| task.description.as_ref()) {
            parameters[0].description = Some(description.clone());
        }
    }

    fn field(&self, name: &str, declared: &TaskParameter) -> Parameter {
        let puppet_type = type_of(declared);
        let is_secret = self.is_secret(name);
        let kind = match (is_secret, puppet_type.takes_collections()) {
            (true, _) => ParameterKind::Secret,
            (false, true) => ParameterKind::Any,
            (false, false) => ParameterKind::String,
        };
        let choices = puppet_type.choices().filter(|_| !is_secret).unwrap_or_default();
        let type_hint = declared.kind.as_ref().filter(|_| choices.is_empty()).map(|kind| format!("({kind})"));
        let hints: Vec<_> = declared.description.iter().cloned().chain(type_hint).collect();
        Parameter {
            name: format!("{INPUT_PREFIX}{name}"),
            kind,
            description: Some(hints.join(" ")),
            default: (!is_required(declared)).then(|| declared.default.clone().unwrap_or_default()),
            choices,
        }
    }

    /// Whether a value is sensitive, or may be text and has a name such as `password`.
    ///
    /// The name counts because many published tasks mark no secret.
    fn is_secret(&self, name: &str) -> bool {
        let declared = self.declared(name);
        let may_be_text = declared.is_none_or(|declared| type_of(declared).accepts(&"any long text".into()));
        declared.is_some_and(|declared| declared.sensitive)
            || (may_be_text && self.secret_names.is_secret(&FactPath::top(name)))
    }

    fn declared(&self, name: &str) -> Option<&TaskParameter> {
        self.task.as_ref()?.parameters.get(name)
    }

    fn declared_names(&self) -> impl Iterator<Item = &String> {
        self.task.iter().flat_map(|task| task.parameters.keys()).filter(|name| is_parameter_name(name))
    }
}

/// Takes the secrets that were not given out of a workflow that is about to start, and out of its bound `parameters`.
pub fn remove_unset(workflow: &mut Workflow, parameters: &mut JsonObject) {
    let unset = parameters.iter().filter(|(name, value)| name.starts_with(INPUT_PREFIX) && value.is_null());
    for name in unset.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        parameters.remove(&name);
        workflow.parameters.retain(|parameter| parameter.name != name);
        workflow.sensitive.parameters.remove(&name);
        if let Some(with) = with_of(workflow) {
            with.remove(&name[INPUT_PREFIX.len()..]);
        }
    }
}

/// Collects the values from `with`, and from each `with.NAME`.
fn values_in(given: &JsonObject) -> Result<BTreeMap<String, Value>> {
    let not_an_object = || Error::Invalid(r#"“with” must be a JSON object, such as {"name": "nginx"}"#.into());
    let together: JsonObject = match given.get(ALL_INPUTS) {
        None | Some(Value::Null) => JsonObject::new(),
        Some(Value::String(text)) if text.trim().is_empty() => JsonObject::new(),
        Some(Value::String(text)) => serde_json::from_str(text).map_err(|_| not_an_object())?,
        Some(other) => other.as_object().cloned().ok_or_else(not_an_object)?,
    };
    let single =
        given.iter().filter_map(|(name, value)| Some((name.strip_prefix(INPUT_PREFIX)?.into(), value.clone())));
    let values: BTreeMap<String, Value> = together.into_iter().chain(single).collect();
    if values.len() > MAX_INPUTS {
        return Err(Error::Invalid(format!("“with” may have at most {MAX_INPUTS} values")));
    }
    match values.keys().find(|name| !is_parameter_name(name)) {
        Some(name) => Err(Error::Invalid(format!(
            "“{}” is not a valid parameter name. Start with a letter, and use letters, digits and underscores",
            shorten(name, 40)
        ))),
        None => Ok(values),
    }
}

fn with_of(workflow: &mut Workflow) -> Option<&mut JsonObject> {
    let Work::Nodes(rollout) = &mut workflow.steps.first_mut()?.work else { return None };
    rollout.actions.first_mut()?.parameters_mut()
}
