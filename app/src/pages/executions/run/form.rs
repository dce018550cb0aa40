//! The form with a workflow's parameters, and the buttons that preview and start it.

use serde_json::Value;
use thenward_model::executions::workflow::{Parameter, ParameterKind, as_text};

use super::choices::{Choices, field_name};
use crate::pages::prelude::*;

/// The form's id, by which the preview's fields belong to it.
pub const FORM_ID: &str = "run";
const NOOP_HINT: &str = "Changes nothing. Runs only the actions that support noop.";
const REVERSE_HINT: &str = "Runs each step’s stop actions, dependants first.";

pub fn render(visit: &Visit, workflow: &str, parameters: &[Parameter], choices: &Choices) -> Markup {
    let may_start = visit.may(Permission::Run);
    let asked = parameters.iter().filter(|parameter| may_start || parameter.kind != ParameterKind::Secret);
    let only = Input::selector("Only these nodes", "only").placeholder("All that its steps match");
    let content = html! {
        @for parameter in asked { (field(&parameter.name, parameter, choices.value(&parameter.name))) }
        (only.optional_value(choices.only.as_ref()))
        (checkbox("Noop", "mode[noop]", choices.mode.noop, NOOP_HINT))
        (checkbox("In reverse", "mode[reverse]", choices.mode.reverse, REVERSE_HINT))
        (timing(visit, choices))
        // This button comes first, so that Enter in a field starts nothing.
        button name="intent" value="preview" formnovalidate data-on-change { "Update the preview" }
        @if may_start {
            button name="intent" value="freeze" { "Freeze these nodes and start" }
            button.primary name="intent" value="start" { (icon(icon::PLAY)) "Start" }
            small { "Freezing keeps the previewed nodes. Otherwise each step selects its nodes when it starts." }
        }
    };
    Form::simple("run-workflow").about("name", workflow).id(FORM_ID).class("card choices").around(content)
}

/// Renders the fields that say when to begin. They are folded away until one of them is used.
pub fn timing(visit: &Visit, choices: &Choices) -> Markup {
    let zone =
        format!("In {}. The nodes are frozen now, and the first approvals are requested now.", visit.zone.name());
    let reason = Input::text("Override blackouts, because", "override").hint("Your reason goes in the audit log.");
    html! {
        details.timing open[choices.at.is_some() || choices.override_reason.is_some()] data-key="timing" {
            summary { "Later" @if visit.may(Permission::Administer) { ", or in a blackout" } }
            (Input::time("Begin at", "at").optional_value(choices.at.as_ref()).hint(&zone))
            @if visit.may(Permission::Administer) { (reason.optional_value(choices.override_reason.as_ref())) }
        }
    }
}

pub fn field(label: &str, parameter: &Parameter, given: &str) -> Markup {
    let Parameter { kind, description, default, .. } = parameter;
    let name = field_name(parameter);
    let placeholder = match default {
        Some(Value::Null) => "Optional".to_owned(),
        Some(default) => as_text(default),
        None if label == parameter.name => kind.to_string(),
        None => "Required".to_owned(),
    };
    let input = match kind {
        ParameterKind::Secret if *default == Some(Value::Null) => {
            Input::password(label, name, "off").placeholder(&placeholder)
        }
        ParameterKind::Secret if default.is_some() => Input::password(label, name, "off").placeholder("Its default"),
        ParameterKind::Secret => Input::password(label, name, "off"),
        _ if *kind == ParameterKind::Boolean || !parameter.choices.is_empty() => {
            Input::choice(label, name, options(parameter)).value(given)
        }
        // A single line would drop the line breaks.
        _ if given.contains('\n') => Input::area(label, name, 4).value(given),
        _ => Input::text(label, name).value(given).placeholder(&placeholder),
    };
    let input = input.hint(description.as_deref().unwrap_or_default());
    html! { @if default.is_none() { (input.required()) } @else { (input) } }
}

/// Returns the value and label of each option. The first one leaves the parameter out.
fn options(parameter: &Parameter) -> Vec<(String, String)> {
    let unchosen = match &parameter.default {
        Some(Value::Null) => "Not given".to_owned(),
        Some(default) => format!("{} (the default)", as_text(default)),
        None => "Choose…".to_owned(),
    };
    let values = match parameter.choices.as_slice() {
        [] => vec!["true".to_owned(), "false".to_owned()],
        choices => choices.iter().map(as_text).collect(),
    };
    [(String::new(), unchosen)].into_iter().chain(values.into_iter().map(|value| (value.clone(), value))).collect()
}
