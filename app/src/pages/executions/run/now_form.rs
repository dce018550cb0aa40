//! The form of the built-in workflows `command`, `task` and `service`, which run on exactly the nodes shown.

use thenward_model::executions::workflow::{INPUT_PREFIX, Parameter, ParameterKind};

use super::choices::{Choices, field_name};
use super::form::{FORM_ID, field, timing};
use super::now::SHOWN_TASK_FIELD;
use crate::pages::prelude::*;

/// The parameters that say how quickly it goes, with their labels.
const PACE: [(&str, &str); 3] = [("batch", "Batch"), ("tolerate", "Tolerate"), ("timeout", "Timeout")];

pub async fn render(visit: &Visit, workflow: &str, parameters: &[Parameter], choices: &Choices) -> Result<Markup> {
    let tasks = if workflow == "task" { visit.services.nodes.tasks(&visit.actor).await? } else { Vec::new() };
    let named = |name: &str| parameters.iter().find(|parameter| parameter.name == name);
    let labelled_field =
        |label, name| html! { @if let Some(it) = named(name) { (field(label, it, choices.value(name))) } };
    let task = choices.value("task").trim();
    let inputs: Vec<_> = parameters.iter().filter_map(|it| Some((it.name.strip_prefix(INPUT_PREFIX)?, it))).collect();
    let takes_json = named("with").is_some() && (workflow == "command" || !task.is_empty());
    let may_have_secret = takes_json || inputs.iter().any(|(_, input)| input.kind == ParameterKind::Secret);
    let nodes = Input::selector("Nodes", "only").placeholder(r#"such as role = "web""#).required();
    let content = html! {
        (nodes.optional_value(choices.only.as_ref()))
        @if let Some(it) = named("command") { (described(Input::area("Command", field_name(it), 4), it, choices)) }
        @if let Some(it) = named("task") {
            (described(Input::text("Task", field_name(it)).list("tasks"), it, choices))
            (datalist("tasks", tasks.iter().map(|known| &known.task.name)))
        }
        (labelled_field("Service", "service"))
        (labelled_field("Action", "action"))
        @if !inputs.is_empty() {
            fieldset.inputs {
                legend { @if task.is_empty() { "Variables" } @else { "Parameters of " (task) } }
                @for (label, input) in &inputs { (field(label, input, choices.value(&input.name))) }
            }
        }
        @if takes_json { (labelled_field(if task.is_empty() { "With variables" } else { "With parameters" }, "with")) }
        div.pace { @for (name, label) in PACE { (labelled_field(label, name)) } }
        @if let Some(it) = named("trust_claims").filter(|_| may_have_secret) {
            @let hint = it.description.as_deref().unwrap_or_default();
            (checkbox("Trust claims", &field_name(it), choices.value(&it.name) == "true", hint))
        }
        @if workflow == "task" {
            (checkbox("Noop", "mode[noop]", choices.mode.noop, "Changes nothing. The task must support noop."))
        }
        (timing(visit, choices))
        div.actions {
            // This button comes first, so that Enter in a field starts nothing.
            button name="intent" value="preview" formnovalidate data-on-change { "Update the preview" }
            @if may_run(visit, workflow) { button.primary name="intent" value="freeze" { (icon(icon::PLAY)) "Run" } }
        }
    };
    // Another task makes another form, so that nothing that was typed for one task passes to the next.
    let form = Form::simple("run-workflow").about("name", workflow).about(SHOWN_TASK_FIELD, task);
    Ok(form.id(FORM_ID).class("card choices").around(content))
}

fn described<'a>(input: Input<'a>, parameter: &'a Parameter, choices: &Choices) -> Input<'a> {
    input.value(choices.value(&parameter.name)).hint(parameter.description.as_deref().unwrap_or_default()).required()
}
