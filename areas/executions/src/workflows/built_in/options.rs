//! Puts the built-in workflows' parameters into the keys that take no template, such as `batch`.

use std::time::Duration;

use serde_json::Value;
use thenward_core::{Actor, Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_model::core::span::Span;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::{Action, Share, Work, Workflow, as_text, is_plain_word};

const MAX_ITEMS: usize = 100;
const MAX_WORD_BYTES: usize = 255;

/// Whether the actor may give a built-in workflow this parameter.
///
/// Another environment is other code, which someone who may only start given workflows must not choose.
pub fn may_give(actor: &Actor, parameter: &str) -> bool {
    parameter != "environment" || actor.may(Permission::Write)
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
    let Some(Work::Nodes(rollout)) = workflow.steps.first_mut().map(|step| &mut step.work) else { return Ok(()) };
    match rollout.actions.first_mut() {
        Some(Action::Converge(converge)) => {
            converge.tags = items("tags", &text("tags"), "tags of letters, digits and _ - . : @", word)?;
            converge.environment = environment(&text("environment"))?;
            rollout.batch = batch(&text("batch"))?;
        }
        Some(Action::Disable { lasting, .. }) => *lasting = Some(duration(&text("duration"))?),
        _ => {}
    }
    Ok(())
}

fn batch(text: &str) -> Result<Vec<Share>> {
    const EXPECTED: &str = "a count from 1, or a percentage from 1% to 100%";
    let share = |item: &str| match item.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().filter(|percent| (1..=100).contains(percent)).map(Share::Percent),
        None => item.parse().ok().filter(|count| *count > 0).map(Share::Count),
    };
    match items("batch", text, EXPECTED, share)? {
        // Whoever gave an empty batch did not mean all nodes at once.
        sizes if sizes.is_empty() => Err(refusal("batch", EXPECTED, text)),
        sizes => Ok(sizes),
    }
}

fn environment(text: &str) -> Result<Option<String>> {
    if text.is_empty() {
        return Ok(None);
    }
    word(text).map(Some).ok_or_else(|| refusal("environment", "a name of letters, digits and _ - . : @", text))
}

fn duration(text: &str) -> Result<Duration> {
    let length = Span::try_from(text.to_owned()).map(|span| span.0);
    length.map_err(|_| refusal("duration", "a time of up to 7 days with its unit, such as 30m, 4h or 2d", text))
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
