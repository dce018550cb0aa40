//! The values that only their names call secret. Viewers do not read them, but no rule for secrets protects them.

use serde_json::Value;

use super::sensitive::parameters_in;
use super::{Action, Parameter, ParameterKind, Step, Work, Workflow, literals_in};
use crate::fleet::secret_names::SecretNames;
use crate::fleet::selector::FactPath;

const UNPROTECTED: &str = "is hidden from viewers because of its name, but is not a secret: it is stored \
    unencrypted, shows in output, and goes to nodes that only their own claims select";

impl Workflow {
    /// Advises `type: secret` for each plain parameter whose name says that it is secret.
    pub fn advice_on_parameters(&self, names: &SecretNames) -> Vec<String> {
        let plain = self.parameters.iter().filter(|parameter| self.is_secret_by_name_only(parameter, names));
        plain.map(|Parameter { name, .. }| format!("“{name}” {UNPROTECTED}. Give it “type: secret”.")).collect()
    }

    /// Advises `type: secret` for each plain value that a step gives under a name that says it is secret.
    pub fn advice_on_step(&self, step: &Step, names: &SecretNames) -> Vec<String> {
        let given: Vec<_> = match &step.work {
            Work::Nodes(rollout) => {
                rollout.actions.iter().chain(&rollout.stop).filter_map(Action::parameters).flatten().collect()
            }
            Work::Workflow(call) => call.parameters.iter().collect(),
            _ => Vec::new(),
        };
        let secrets = self.secret_values_of(step);
        let plain = given.into_iter().filter(|(_, value)| !secrets.contains(value));
        let mut keys: Vec<_> = plain.filter_map(|(key, value)| self.unprotected_key(key, value, names)).collect();
        keys.sort_unstable();
        keys.dedup();
        let advise = |key| format!("“{key}” in “with” {UNPROTECTED}. Fill it from a parameter with “type: secret”.");
        keys.into_iter().map(advise).collect()
    }

    /// All of that advice, also for the workflows that steps run.
    pub fn advice_on_names(&self, names: &SecretNames) -> Vec<String> {
        let mut advice = self.advice_on_parameters(names);
        for step in &self.steps {
            let mut of_step = self.advice_on_step(step, names);
            if let Work::Workflow(call) = &step.work {
                of_step.extend(call.workflow.advice_on_names(names));
            }
            of_step.retain(|sentence| !advice.contains(sentence));
            advice.extend(of_step);
        }
        advice
    }

    /// Removes the written values of the parameters with secret names, so that nothing is filled from them.
    pub fn forget_values_hidden_by(&mut self, names: &SecretNames) {
        let is_hidden = |name: &str| names.is_secret(&FactPath::top(name));
        for parameter in self.parameters.iter_mut().filter(|parameter| is_hidden(&parameter.name)) {
            parameter.default = None;
            parameter.choices.clear();
        }
        for step in &mut self.steps {
            if let Work::Workflow(call) = &mut step.work {
                call.parameters.retain(|name, _| !is_hidden(name));
                call.workflow.forget_values_hidden_by(names);
            }
        }
    }

    /// A number or a boolean, such as `token_ttl`, says something about a secret and is not one.
    fn is_secret_by_name_only(&self, parameter: &Parameter, names: &SecretNames) -> bool {
        matches!(parameter.kind, ParameterKind::String | ParameterKind::List)
            && !self.is_secret(&parameter.name)
            && names.is_secret(&FactPath::top(&parameter.name))
    }

    /// The first key, at any depth, that has a secret name and a plain text as its value.
    fn unprotected_key<'a>(&self, key: &'a str, value: &'a Value, names: &SecretNames) -> Option<&'a str> {
        if !names.is_secret(&FactPath::top(key)) {
            return match value {
                Value::Object(map) => map.iter().find_map(|(key, value)| self.unprotected_key(key, value, names)),
                Value::Array(items) => items.iter().find_map(|item| self.unprotected_key(key, item, names)),
                _ => None,
            };
        }
        let used: Vec<_> = parameters_in(value).iter().filter_map(|name| self.parameter(name)).collect();
        // A parameter with a secret name has its own advice.
        let is_covered = |used: &&Parameter| self.is_secret(&used.name) || self.is_secret_by_name_only(used, names);
        let has_text = literals_in(value).into_iter().any(Value::is_string)
            || used.iter().any(|parameter| parameter.kind == ParameterKind::String);
        (has_text && !used.iter().any(is_covered)).then_some(key)
    }
}
