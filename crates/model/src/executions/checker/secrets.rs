//! Hides the secrets that a workflow's text holds, and warns of those that are not well kept.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Value, json};

use crate::executions::workflow::template::{self, Reference};
use crate::executions::workflow::{
    Checked, HIDDEN, ParameterKind, Problem, Rollout, Step, Work, Workflow, as_text, literals_in,
};
use crate::fleet::role_rules::RoleRules;
use crate::fleet::secret_names::SecretNames;
use crate::fleet::selector::{FactPath, Selector};
use crate::yaml::{Content, Place, Style, Yaml};

/// The keys under which a file can hold the value of a parameter.
pub(super) const VALUE_KEYS: [&str; 3] = ["with", "default", "choices"];
const WRITTEN_SECRET: &str = "A secret is written in this file, which operators can read and is stored unencrypted";
const DECLARE_IT: &str = "Use a parameter with “type: secret”.";

/// Whether a text could hold the value of a parameter. It is much quicker than checking the text.
pub fn may_hold_secrets(source: &str) -> bool {
    // An escape in a quoted key can spell any key.
    source.contains('\\') || VALUE_KEYS.iter().any(|key| source.contains(key))
}

/// Returns `source` with [`HIDDEN`] in place of each secret. `checked` is its check, with sensitive values marked.
///
/// With `names`, the values of the parameters whose names say that they are secret are hidden too.
pub fn without_secrets(source: &str, checked: &Checked, names: Option<&SecretNames>) -> String {
    without_values(source, secrets_in_file(checked), names)
}

/// Like [`without_secrets`], for any YAML that gives values in a `with`. `secrets` has the text of each secret value.
pub fn without_values(source: &str, secrets: HashSet<String>, names: Option<&SecretNames>) -> String {
    let Ok(root) = super::parse(source) else { return source.to_owned() };
    let mut search = Search { secrets, names, spans: Vec::new() };
    search.visit(&root, Within::default());
    let mut text = source.to_owned();
    for span in search.spans.into_iter().rev() {
        text.replace_range(span, HIDDEN);
    }
    text
}

/// Lists what is doubtful about the secrets of a checked file, whose sensitive values are marked.
pub fn warnings_on_secrets(checked: &Checked, roles: &RoleRules, names: &SecretNames) -> Vec<Problem> {
    let workflow = &checked.workflow;
    let mut warnings = Vec::new();
    for step in &workflow.steps {
        let line = checked.lines.get(&step.name).map_or(1, |(first, _)| *first);
        let in_step = |problem| Problem { step: Some(step.name.clone()), ..problem };
        let place = Place { line, column: 1 };
        let misplaced = workflow.misplaced_secret(step).map(|why| format!("The workflow cannot start. {why}"));
        let claims = step.rollout().and_then(|rollout| describe_claims(workflow, rollout, roles));
        warnings.extend(misplaced.into_iter().chain(claims).map(|message| in_step(place.problem(message))));
        if writes_secret(workflow, step) {
            warnings.push(in_step(place.problem(WRITTEN_SECRET).suggesting(DECLARE_IT)));
        }
        let advice = workflow.advice_on_step(step, names);
        warnings.extend(advice.into_iter().map(|message| in_step(place.problem(message))));
    }
    warnings.extend(workflow.advice_on_parameters(names).into_iter().map(|message| Place::TOP.problem(message)));
    for name in &workflow.sensitive.parameters {
        let has_default = workflow.parameter(name).is_some_and(|parameter| parameter.default.is_some());
        if has_default || workflow.triggers.iter().any(|trigger| trigger.parameters.contains_key(name)) {
            let message = format!("{WRITTEN_SECRET}, as a value of “{name}”");
            warnings.push(Place::TOP.problem(message).suggesting(DECLARE_IT));
        }
    }
    warnings
}

fn writes_secret(workflow: &Workflow, step: &Step) -> bool {
    let is_plain = |value: &Value| !value.as_str().is_some_and(template::contains_template);
    workflow.secret_values_of(step).into_iter().flat_map(literals_in).any(is_plain)
}

/// Says so if a step sends a secret, and a node could put itself among the step's nodes.
fn describe_claims(workflow: &Workflow, rollout: &Rollout, roles: &RoleRules) -> Option<String> {
    let in_reverse = Rollout { actions: rollout.stop.clone(), ..Rollout::default() };
    if !workflow.sends_secret(rollout) && !workflow.sends_secret(&in_reverse) {
        return None;
    }
    let text = template::fill_selector(&rollout.nodes, &mut |reference| Ok(sample(workflow, reference))).ok()?;
    let claims = Selector::parse(&text).ok()?.describe_claims(roles)?;
    let effect = if rollout.trust_claims {
        "Any node can make itself match, and “trust_claims” then gives it the secret"
    } else {
        "A node that matches only by its own claim gets no secret, and fails, unless the step has “trust_claims: true”"
    };
    Some(format!("This step sends a secret, and its selector {claims} {effect}"))
}

/// The default of a selector's parameter, or else a word that stands for its value.
fn sample(workflow: &Workflow, reference: &Reference) -> Value {
    let Reference::Parameter(name) = reference else { return Value::Null };
    let parameter = workflow.parameter(name);
    let default = parameter.filter(|_| !workflow.is_secret(name)).and_then(|parameter| parameter.default.clone());
    let word = name.to_uppercase();
    match default.filter(|default| !as_text(default).is_empty()) {
        Some(default) => default,
        None if parameter.is_some_and(|parameter| parameter.kind == ParameterKind::List) => json!([word]),
        None => word.into(),
    }
}

/// The text of each secret value, as the file spells it.
fn secrets_in_file(Checked { workflow, document, .. }: &Checked) -> HashSet<String> {
    let mut values = workflow.written_secrets();
    // A default is converted to its parameter's type, so the workflow may not have it as it is written.
    for name in &workflow.sensitive.parameters {
        let declaration = &document["parameters"][name];
        values.extend([&declaration["default"], &declaration["choices"]].into_iter().flat_map(literals_in));
    }
    // An old version may call a workflow that has gone or changed, and then nothing says which values were secret.
    for step in &workflow.steps {
        let Work::Workflow(call) = &step.work else { continue };
        let given = document["steps"][&step.name]["with"].as_object().into_iter().flatten();
        let unknown = given.filter(|(name, _)| call.workflow.parameter(name).is_none());
        values.extend(unknown.flat_map(|(_, value)| literals_in(value)));
    }
    values.into_iter().map(as_text).collect()
}

/// A search of a file for the places of its secrets.
struct Search<'a> {
    secrets: HashSet<String>,
    names: Option<&'a SecretNames>,
    /// The places that have been found, in the file's order.
    spans: Vec<Range<usize>>,
}

/// What the keys above a part of a file say about it.
#[derive(Clone, Copy, Default)]
struct Within {
    /// It is the map of the workflow's parameters.
    declarations: bool,
    /// It is a parameter's value, or a part of one.
    value: bool,
    secret_name: bool,
}

impl Search<'_> {
    fn visit(&mut self, yaml: &Yaml, within: Within) {
        match &yaml.content {
            // The content of an alias is hidden where it is written.
            _ if yaml.style == Style::Alias => {}
            Content::Scalar { .. } => {
                let value = yaml.to_json();
                let is_secret = within.secret_name || self.secrets.contains(&as_text(&value));
                if within.value && is_secret && !literals_in(&value).is_empty() {
                    self.spans.push(yaml.span.clone());
                }
            }
            Content::List(items) => items.iter().for_each(|item| self.visit(item, within)),
            Content::Map(pairs) => {
                for (key, value) in pairs {
                    self.visit(value, self.below(key.text().unwrap_or_default(), within));
                }
            }
        }
    }

    fn below(&self, key: &str, within: Within) -> Within {
        let has_secret_name = self.names.is_some_and(|names| names.is_secret(&FactPath::top(key)));
        Within {
            declarations: key == "parameters",
            value: within.value || VALUE_KEYS.contains(&key),
            secret_name: within.secret_name || (has_secret_name && (within.value || within.declarations)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Library, check};
    use super::*;
    use crate::executions::workflow::SensitiveInputs;

    fn marked(source: &str) -> Checked {
        let mut checked = check(source, Some("w"), &Library::default());
        assert_eq!(checked.problems, [], "{source}");
        checked.workflow.mark_sensitive(&SensitiveInputs::from([("login".into(), ["pin".into()].into())]));
        checked
    }

    #[test]
    fn a_secret_is_hidden_however_it_is_spelt_and_the_rest_still_reads() {
        let source = r#"# Ünïcode comes first.
parameters:
  one: { type: list, default: "s3cret1, s3cret2" }
  two: { default: &two s3cret3 }
triggers: { cron: "0 2 * * *", with: { two: 's3cret4' } }
steps:
  a:
    nodes: name = "db1"
    do:
      - { task: login, with: { user: ann, pin: "{{ parameters.one }}" } }
      - { task: login, with: { pin: ["{{ parameters.two }}", *two, { key: "s3\u0063ret5" }] } }
      - task: login
        with:
          pin: |
            s3cret6
            s3cret7
          user: bob
"#;
        let hidden = without_secrets(source, &marked(source), None);
        assert!(!hidden.contains("s3"), "{hidden}");
        assert!(hidden.contains(r#"user: ann, pin: "{{ parameters.one }}""#) && hidden.contains("user: bob"));
        assert_eq!(marked(&hidden).workflow.sensitive, marked(source).workflow.sensitive);
    }
}
