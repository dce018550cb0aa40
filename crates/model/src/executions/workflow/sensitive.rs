//! Follows the values that go to tasks' `sensitive` parameters, which are secrets however the workflow declares them.

use serde_json::Value;

use super::template::{self, Reference};
use super::{Action, Check, Rollout, SensitiveInputs, Step, TaskCall, Work, Workflow};

impl Workflow {
    /// Whether a step gives a value to a task, here or in a called workflow.
    pub fn gives_tasks_values(&self) -> bool {
        self.steps.iter().any(|step| match &step.work {
            Work::Nodes(rollout) => rollout.task_calls().any(|call| !call.parameters.is_empty()),
            Work::Workflow(call) => call.workflow.gives_tasks_values(),
            _ => false,
        })
    }

    /// Makes a secret of each parameter that goes to one of the `known` inputs, or that is given a secret by a call.
    pub fn mark_sensitive(&mut self, known: &SensitiveInputs) {
        self.mark_sources(known);
        self.mark_called();
    }

    /// The values, with their templates unfilled, that a step's actions give to sensitive inputs.
    pub fn sensitive_values<'a>(&'a self, actions: &'a [Action]) -> impl Iterator<Item = &'a Value> {
        actions.iter().filter_map(Action::task_call).flat_map(|call| {
            let names = self.sensitive.inputs.get(&call.name).into_iter().flatten();
            names.filter_map(|name| call.parameters.get(name))
        })
    }

    /// The values, with their templates unfilled, that a step gives to sensitive inputs or to a workflow's secrets.
    pub fn secret_values_of<'a>(&'a self, step: &'a Step) -> Vec<&'a Value> {
        match &step.work {
            Work::Nodes(rollout) => {
                self.sensitive_values(&rollout.actions).chain(self.sensitive_values(&rollout.stop)).collect()
            }
            Work::Workflow(call) => {
                let secrets = call.parameters.iter().filter(|(name, _)| call.workflow.is_secret(name));
                secrets.map(|(_, value)| value).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The values of secrets that the workflow itself holds: in its steps, as defaults or choices, and in triggers.
    pub fn written_secrets(&self) -> Vec<&Value> {
        let mut values: Vec<_> = self.steps.iter().flat_map(|step| self.secret_values_of(step)).collect();
        for parameter in self.parameters.iter().filter(|parameter| self.is_secret(&parameter.name)) {
            values.extend(parameter.default.iter().chain(&parameter.choices));
            values.extend(self.triggers.iter().filter_map(|trigger| trigger.parameters.get(&parameter.name)));
        }
        values.into_iter().flat_map(literals_in).collect()
    }

    /// Names the secret parameters that a step's actions use.
    pub fn secrets_used(&self, rollout: &Rollout) -> Vec<String> {
        rollout.given_values().flat_map(parameters_in).filter(|name| self.is_secret(name)).collect()
    }

    /// Whether a step's actions carry a secret to its nodes.
    pub fn sends_secret(&self, rollout: &Rollout) -> bool {
        self.sensitive_values(&rollout.actions).next().is_some()
            || !self.secrets_used(rollout).is_empty()
            || !rollout.sensitive_outputs().is_empty()
    }

    /// Says why a step cannot run, if it puts a sensitive parameter where it would be shown.
    pub fn misplaced_secret(&self, step: &Step) -> Option<String> {
        let shown = match &step.work {
            Work::Nodes(rollout) => {
                let mut texts = vec![Value::from(rollout.nodes.as_str())];
                for mut action in rollout.actions.iter().chain(&rollout.stop).cloned() {
                    texts.extend(action.texts_mut().into_iter().map(|text| Value::from(text.as_str())));
                }
                texts.into()
            }
            Work::Workflow(call) => {
                let why = call.workflow.steps.iter().find_map(|inner| call.workflow.misplaced_secret(inner))?;
                return Some(format!("In {}: {why}", call.workflow.name));
            }
            Work::Http(_) | Work::Decommission(_) | Work::Provision(_) | Work::Destroy(_) => {
                serde_json::to_value(&step.work).unwrap_or_default()
            }
            Work::Approval(_) | Work::Wait(_) | Work::Nothing(_) => return None,
        };
        let name = parameters_in(&shown).into_iter().find(|name| self.sensitive.parameters.contains(name))?;
        Some(format!(
            "“{name}” is a secret, since its value goes to a sensitive or secret parameter. \
             It can go only to a “with”, so give this step a parameter of its own"
        ))
    }

    /// Marks the parameters whose values end in a sensitive input, starting from the innermost workflow.
    fn mark_sources(&mut self, known: &SensitiveInputs) {
        for step in &mut self.steps {
            match &mut step.work {
                Work::Nodes(rollout) => {
                    let inputs = rollout.task_calls().filter_map(|call| known.get_key_value(&call.name));
                    self.sensitive.inputs.extend(inputs.map(|(task, names)| (task.clone(), names.clone())));
                }
                Work::Workflow(call) => call.workflow.mark_sources(known),
                _ => {}
            }
        }
        let values = self.steps.iter().flat_map(|step| self.secret_values_of(step));
        // In a text such as `HOST:PASSWORD`, a declared secret says which part is the secret one.
        let undeclared = values.map(parameters_in).filter(|names| !names.iter().any(|name| self.is_secret(name)));
        let names: Vec<_> = undeclared.flatten().collect();
        self.sensitive.parameters.extend(names);
    }

    /// Marks the parameters of called workflows that are given a secret.
    fn mark_called(&mut self) {
        let names = self.parameters.iter().map(|parameter| parameter.name.clone());
        let secrets: Vec<_> = names.filter(|name| self.is_secret(name)).collect();
        for step in &mut self.steps {
            let Work::Workflow(call) = &mut step.work else { continue };
            for (name, value) in &call.parameters {
                if !call.workflow.is_secret(name) && parameters_in(value).iter().any(|used| secrets.contains(used)) {
                    call.workflow.sensitive.parameters.insert(name.clone());
                }
            }
            call.workflow.mark_called();
        }
    }
}

impl Rollout {
    /// Lists the templates by which the step's actions use the `_sensitive` outputs of earlier steps.
    pub fn sensitive_outputs(&self) -> Vec<Reference> {
        self.given_values().flat_map(references_in).filter(Reference::is_sensitive_output).collect()
    }

    /// The values in each `with` of the step's actions.
    fn given_values(&self) -> impl Iterator<Item = &Value> {
        self.actions.iter().filter_map(Action::parameters).flat_map(|parameters| parameters.values())
    }

    pub(super) fn task_calls(&self) -> impl Iterator<Item = &TaskCall> {
        self.actions.iter().chain(&self.stop).filter_map(Action::task_call)
    }
}

impl Action {
    /// Returns the task that the action runs, itself or as its check.
    pub fn task_call(&self) -> Option<&TaskCall> {
        match (self, self.check()) {
            (Self::Task(call), _) | (_, Some(Check::Task(call))) => Some(call),
            _ => None,
        }
    }
}

/// The texts, numbers and booleans within a value, apart from those that are only a template.
pub fn literals_in(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(literals_in).collect(),
        Value::Object(object) => object.values().flat_map(literals_in).collect(),
        Value::Null => Vec::new(),
        Value::String(text) if text.is_empty() || template::is_one_template(text) => Vec::new(),
        Value::String(_) | Value::Number(_) | Value::Bool(_) => vec![value],
    }
}

/// Names the parameters that the templates within a value use.
pub(super) fn parameters_in(value: &Value) -> Vec<String> {
    let name = |reference| if let Reference::Parameter(name) = reference { Some(name) } else { None };
    references_in(value).into_iter().filter_map(name).collect()
}

fn references_in(value: &Value) -> Vec<Reference> {
    let mut references = Vec::new();
    let mut record = |reference: &Reference| {
        references.push(reference.clone());
        Ok(Value::Null)
    };
    template::fill_value(&mut value.clone(), &mut record).ok();
    references
}
