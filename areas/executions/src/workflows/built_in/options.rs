//! Puts the built-in workflows' parameters into the keys that take no template, such as `batch`.

use std::time::Duration;

use serde_json::Value;
use thenward_core::{Actor, Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::core::span::Span;
use thenward_model::core::text::shorten;
use thenward_model::executions::task::short_name;
use thenward_model::executions::workflow::{Action, Share, When, Work, Workflow, as_text, is_plain_word};

const MAX_ITEMS: usize = 100;
const MAX_WORD_BYTES: usize = 255;

/// Whether the actor may give a built-in workflow this parameter.
///
/// Another environment or a task is other code, and `trust_claims` lifts a guard. Someone who may only start given
/// workflows must choose none of those.
pub fn may_give(actor: &Actor, parameter: &str) -> bool {
    !["environment", "trust_claims", "drain", "check", "undrain"].contains(&parameter) || actor.may(Permission::Write)
}

/// Applies the `given` parameters, or else their defaults, to a built-in workflow.
pub fn apply(actor: &Actor, workflow: &mut Workflow, given: &JsonObject) -> Result<()> {
    let mut values = JsonObject::new();
    for parameter in &workflow.parameters {
        let value = given.get(&parameter.name).filter(|value| !value.is_null()).or(parameter.default.as_ref());
        if let Some(value) = value {
            values.insert(parameter.name.clone(), parameter.read(value).map_err(Error::Invalid)?);
        }
    }
    let text = |name: &str| as_text(values.get(name).unwrap_or(&Value::Null)).trim().to_owned();
    if !text("environment").is_empty() && !may_give(actor, "environment") {
        return Err(Error::Forbidden("Only someone who may write workflows may choose an environment".into()));
    }
    if let Some(name) = ["drain", "check", "undrain"].iter().find(|it| !text(it).is_empty() && !may_give(actor, it)) {
        return Err(Error::Forbidden(format!("Only someone who may write workflows may give “{name}”")));
    }
    if values.get("roll_back") == Some(&Value::Bool(false)) {
        keep_pins_after_failure(workflow);
    }
    let Some(Work::Nodes(rollout)) = workflow.steps.first_mut().map(|step| &mut step.work) else { return Ok(()) };
    if values.get("trust_claims") == Some(&Value::Bool(true)) {
        if !may_give(actor, "trust_claims") {
            return Err(Error::Forbidden("Only someone who may write workflows may give “trust_claims”".into()));
        }
        rollout.trust_claims = true;
    }
    if values.contains_key("batch") {
        rollout.batch = batch(&text("batch"))?;
    }
    if values.contains_key("tolerate") {
        let tolerate = text("tolerate");
        rollout.tolerate = share(&tolerate).ok_or_else(|| refusal("tolerate", "a count or a percentage", &tolerate))?;
    }
    if values.contains_key("timeout") {
        rollout.timeout = duration("timeout", &text("timeout"))?;
    }
    if values.contains_key("soak") {
        let is_off = matches!(&*text("soak"), "0" | "0s");
        rollout.soak = if is_off { None } else { Some(duration("soak", &text("soak"))?) };
    }
    // What is missing stays empty, so that the nodes can be previewed before it is typed.
    match rollout.actions.first_mut() {
        Some(Action::Converge(converge)) => {
            converge.tags = items("tags", &text("tags"), "tags of letters, digits and _ - . : @", word)?;
            converge.environment = optional_word("environment", &text("environment"))?;
        }
        Some(Action::Pin { environment }) if values.contains_key("environment") => {
            *environment = text("environment");
            NameKind::Environment.check(environment)?;
        }
        Some(Action::Command(call)) => call.text = command_text(values.get("command")),
        Some(Action::Task(call)) => call.name = task_name(given)?,
        Some(Action::Service { name, action }) => {
            let chosen = optional_word("service", &text("service"))?.zip(text("action").parse().ok());
            (*name, *action) = chosen.unwrap_or((String::new(), *action));
        }
        Some(Action::Disable { lasting, .. }) => *lasting = Some(duration("duration", &text("duration"))?),
        Some(Action::Patch(_)) => super::patch::apply(workflow, &values)?,
        _ => {}
    }
    Ok(())
}

/// Makes the workflow `rollout` only halt after a failure or a cancel, so that its nodes stay as they are.
fn keep_pins_after_failure(workflow: &mut Workflow) {
    // No step comes after the one that rolls back, so the others keep their positions.
    workflow.steps.retain(|step| step.when != When::Failure);
    workflow.steps.iter_mut().for_each(|step| step.when = When::Success);
}

/// The name of the task that the parameters of the workflow `task` ask for, or the empty string.
pub fn task_name(given: &JsonObject) -> Result<String> {
    let name = given.get("task").map(as_text).unwrap_or_default();
    if !name.trim().is_empty() {
        NameKind::Task.check(name.trim())?;
    }
    Ok(short_name(name.trim()).to_owned())
}

/// A script may have been saved on Windows, and no shell reads a byte order mark or CRLF.
fn command_text(given: Option<&Value>) -> String {
    given.map(as_text).unwrap_or_default().trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn share(text: &str) -> Option<Share> {
    match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().filter(|percent| *percent <= 100).map(Share::Percent),
        None => text.parse().ok().map(Share::Count),
    }
}

fn batch(text: &str) -> Result<Vec<Share>> {
    const EXPECTED: &str = "a count from 1, or a percentage from 1% to 100%";
    match items("batch", text, EXPECTED, |item| share(item).filter(|share| share.at_least(100) > 0))? {
        // Whoever gave an empty batch did not mean all nodes at once.
        sizes if sizes.is_empty() => Err(refusal("batch", EXPECTED, text)),
        sizes => Ok(sizes),
    }
}

fn optional_word(name: &str, text: &str) -> Result<Option<String>> {
    if text.is_empty() {
        return Ok(None);
    }
    word(text).map(Some).ok_or_else(|| refusal(name, "a name of letters, digits and _ - . : @", text))
}

fn duration(name: &str, text: &str) -> Result<Duration> {
    let length = Span::try_from(text.to_owned()).map(|span| span.0);
    length.map_err(|_| refusal(name, "a time of up to 7 days with its unit, such as 30m, 4h or 2d", text))
}

fn word(text: &str) -> Option<String> {
    (is_plain_word(text) && text.len() <= MAX_WORD_BYTES).then(|| text.to_owned())
}

/// Reads each of the items that commas separate.
fn items<T>(name: &str, text: &str, expected: &str, read: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    let items: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    if items.len() > MAX_ITEMS {
        return Err(Error::Invalid(format!("“{name}” may have at most {MAX_ITEMS} items")));
    }
    items.into_iter().map(|item| read(item).ok_or_else(|| refusal(name, expected, item))).collect()
}

fn refusal(name: &str, expected: &str, given: &str) -> Error {
    Error::Invalid(format!("“{name}” takes {expected}, not “{}”", shorten(given, 40)))
}
