//! Checks a step's selector and templates. This is a second pass, because a template may name any parameter or step.
//!
//! Each template is filled with a sample value of the right type, so the code that fills it at run time also checks it.

use serde_json::{Value, json};

use super::reader::Reader;
use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;
use crate::executions::workflow::template::{self, Detail, Reference};
use crate::executions::workflow::{Action, Call, EarlierNodes, ParameterKind, Problem, Work, Workflow};
use crate::fleet::selector::Selector;
use crate::yaml::Entry;
use crate::yaml::Place;

/// The place in a workflow where a template stands, which decides what the template may name.
#[derive(Clone, Copy)]
struct Scope<'a> {
    /// Whether the template is in the step's `stop` actions.
    is_stop: bool,
    workflow: &'a Workflow,
    /// The index of the step that holds the template.
    step: usize,
}

/// Checks the selector and the templates of the step at index `step`. `entry` is that step in the YAML.
pub fn check(reader: &mut Reader, workflow: &Workflow, step: usize, entry: &Entry<'_>) {
    let scope = Scope { workflow, step, is_stop: false };
    match &workflow.steps[step].work {
        Work::Nodes(rollout) => {
            check_selector(reader, &scope, "nodes", &rollout.nodes, entry);
            if let Some(among) = &rollout.among {
                check_among(reader, &scope, among, entry);
            }
            for action in &rollout.actions {
                check_action(reader, &scope, action, entry);
            }
            for action in &rollout.stop {
                check_action(reader, &Scope { is_stop: true, ..scope }, action, entry);
            }
        }
        Work::Decommission(removal) => check_selector(reader, &scope, "decommission", &removal.nodes, entry),
        Work::Destroy(removal) => check_selector(reader, &scope, "destroy", &removal.nodes, entry),
        // A missing provider or role has been reported already.
        Work::Provision(provision) if !provision.provider.is_empty() && !provision.role.is_empty() => {
            let filled = provision.filled(&mut |reference| match reference {
                Reference::Parameter(_) => scope.sample(reference, false),
                _ => Err("A template in a step that provisions can refer only to parameters".into()),
            });
            if let Err(why) = filled {
                reader.report(entry.place.problem(why));
            }
        }
        Work::Http(call) => {
            for (key, mut value) in [("path", json!(call.path)), ("body", json!(call.body))] {
                let filled = template::fill_value(&mut value, &mut |reference| match reference {
                    Reference::Node(_) => Err("An HTTP step has no “node”".into()),
                    _ => scope.sample(reference, false),
                });
                if let Err(why) = filled {
                    reader.report(entry.value.get(key).map_or(entry.place, |given| given.place).problem(why));
                }
            }
        }
        Work::Workflow(call) if !call.workflow.steps.is_empty() => {
            if let Err(why) = check_call(&scope, call) {
                reader.report(entry.value.get("with").map_or(entry.place, |with| with.place).problem(why));
            }
        }
        _ => {}
    }
}

/// Checks the step that `touched_by` or `failed_in` names, by the rules for a template that lists its nodes.
fn check_among(reader: &mut Reader, scope: &Scope<'_>, among: &EarlierNodes, entry: &Entry<'_>) {
    let its_nodes = Reference::Step { step: among.step.clone(), detail: Detail::Name, all: true };
    if let Err(why) = scope.sample(&its_nodes, false) {
        let given = entry.value.get(if among.only_failed { "failed_in" } else { "touched_by" });
        reader.report(given.map_or(entry.place, |given| given.place).problem(why));
    }
}

fn check_action(reader: &mut Reader, scope: &Scope<'_>, action: &Action, entry: &Entry<'_>) {
    let mut sample = |reference: &Reference, allows_secrets| scope.sample(reference, allows_secrets);
    let Err(why) = template::fill_action(&mut action.clone(), &mut sample) else { return };
    // An action has no position, so the problem is reported at the first text in the step that gives the same error.
    let gives_same_error = |text: &str| {
        [true, false].into_iter().any(|allows_secrets| {
            let filled = template::fill_text(text, &mut |reference| scope.sample(reference, allows_secrets));
            filled.is_err_and(|error| error == why)
        })
    };
    let place = entry.value.find_text(&gives_same_error).unwrap_or(entry.place);
    reader.report(place.problem(why));
}

/// Checks `selector`, which is the value of the step's `key`.
fn check_selector(reader: &mut Reader, scope: &Scope<'_>, key: &str, selector: &str, entry: &Entry<'_>) {
    let fields = Reader::default().entries(entry.value, "").unwrap_or_default();
    let given = fields.iter().find(|field| field.key == key).map(|field| field.value);
    // A selector that is missing or is not text has been reported already.
    let Some(place) = given.filter(|given| given.text().is_some() && !given.is_null()).map(|given| given.place) else {
        return;
    };
    let mut sample = |reference: &Reference| match reference {
        Reference::Parameter(_) => scope.sample(reference, false),
        _ => Err("A template in a selector can refer only to parameters".into()),
    };
    match template::fill_selector(selector, &mut sample) {
        Ok(text) => parse_selector(reader, place, &text),
        Err(why) => reader.report(place.problem(why)),
    }
}

/// Parses a selector that has no templates left in it, and reports any error at `place`.
pub fn parse_selector(reader: &mut Reader, place: Place, text: &str) {
    if let Err(error) = Selector::parse_sharing_limit(text, &mut reader.compiled_pattern_bytes) {
        let message = format!("In the selector, at character {}: {}", error.column, error.message);
        reader.report(Problem { suggestion: error.suggestion, ..place.problem(message) });
    }
}

/// Checks the parameters that a step passes to another workflow.
fn check_call(scope: &Scope<'_>, call: &Call) -> Result<(), String> {
    let mut given = call.parameters.clone();
    for (name, value) in &mut given {
        let allows_secrets = call.workflow.is_secret(name);
        let mut is_template = false;
        template::fill_value(value, &mut |reference| {
            is_template = true;
            match reference {
                Reference::Node(_) => Err("A step that runs a workflow has no “node”".into()),
                _ => scope.sample(reference, allows_secrets),
            }
        })?;
        // A template's real value is checked when the step starts, so any valid value will do here.
        if let Some(parameter) = call.workflow.parameter(name).filter(|_| is_template) {
            *value = parameter.choices.first().cloned().unwrap_or_else(|| sample_of(parameter.kind));
        }
    }
    call.workflow.bind(&given)?;
    Ok(())
}

impl Scope<'_> {
    /// Returns a sample value of the right type for `reference`, or the reason why it can never have a value here.
    fn sample(&self, reference: &Reference, allows_secrets: bool) -> Result<Value, String> {
        let unknown = |what: &str, name: &str, known: Vec<&str>| {
            // The suggestion goes inside the sentence, so it loses its capital letter.
            let hint = did_you_mean(name, known).map(|hint| format!(" ({})", hint.replacen('D', "d", 1)));
            let hint = hint.unwrap_or_default();
            format!("There is no {what} named “{}”{hint}", shorten(name, 64))
        };
        let Workflow { parameters, steps, .. } = self.workflow;
        match reference {
            Reference::Parameter(name) => match self.workflow.parameter(name) {
                None => Err(unknown("parameter", name, parameters.iter().map(|known| known.name.as_str()).collect())),
                Some(secret) if secret.kind == ParameterKind::Secret && !allows_secrets => Err(format!(
                    "“{name}” is a secret, so it can go only to a task’s “with”, or to another workflow’s secret"
                )),
                Some(parameter) => {
                    let declared = parameter.default.as_ref().or(parameter.choices.first());
                    Ok(declared.cloned().unwrap_or_else(|| sample_of(parameter.kind)))
                }
            },
            Reference::Node(_) => Ok(json!("sample")),
            Reference::Step { .. } if self.is_stop => {
                Err("“stop” runs before the earlier steps do, so it cannot use them".into())
            }
            Reference::Step { .. } if reference.is_sensitive_output() && !allows_secrets => {
                Err("“_sensitive” is a secret, so it can go only to a “with”, or to another workflow’s secret".into())
            }
            Reference::Step { step, .. } => match self.workflow.position(step) {
                None => Err(unknown("step", step, steps.iter().map(|known| known.name.as_str()).collect())),
                Some(other) if steps[other].rollout().is_none() => {
                    Err(format!("“{step}” has no nodes, so it has no facts or outputs"))
                }
                Some(other) if !self.workflow.ancestors(self.step)[other] => {
                    Err(format!("This step uses “{step}”, so it must come after it"))
                }
                Some(_) => Ok(json!("sample")),
            },
        }
    }
}

fn sample_of(kind: ParameterKind) -> Value {
    match kind {
        ParameterKind::String | ParameterKind::Secret | ParameterKind::Any => json!("sample"),
        ParameterKind::Integer | ParameterKind::Number => json!(1),
        ParameterKind::Boolean => json!(true),
        ParameterKind::List => json!(["sample"]),
    }
}
