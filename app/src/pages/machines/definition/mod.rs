//! What the forms for groups and checks share. Each is kept as YAML, which a form shows and changes value by value.

pub mod probe;
mod rows;
mod setting;

use serde_json::Value;
use thenward_model::machines::source;
use thenward_model::{JsonObject, yaml};
use thenward_services::Error;

pub use self::rows::{Rows, items_of, sent_rows, set_list};
pub use self::setting::{Kind, Setting, apply_all, inputs};
use crate::fields::VERSION_FIELD;
use crate::pages::prelude::*;

/// Reads a stored text as its keys and values, with no defaults filled in.
pub fn read(text: &str) -> Result<JsonObject> {
    Ok(yaml::read(text).map_err(Error::from)?)
}

/// Gives the text with the changes that `change` makes to its values. `None` stands for a record that is new.
pub fn changed_text(stored: Option<&str>, change: impl FnOnce(&mut JsonObject) -> Result<()>) -> Result<String> {
    let before = stored.map(read).transpose()?.unwrap_or_default();
    let mut after = before.clone();
    change(&mut after)?;
    match stored {
        Some(text) if after == before => Ok(text.to_owned()),
        _ => Ok(source::apply(stored, &after.into()).map_err(Error::from)?),
    }
}

/// Gives a copy of the map under `key`, or an empty one.
pub fn map_of(parent: &JsonObject, key: &str) -> JsonObject {
    parent.get(key).and_then(Value::as_object).cloned().unwrap_or_default()
}

pub fn is_yaml_view(visit: &Visit) -> bool {
    visit.query.text("view") == "yaml"
}

pub fn view_tabs(visit: &Visit) -> Markup {
    tabs(visit, "view", if is_yaml_view(visit) { "yaml" } else { "" }, [("", "Form"), ("yaml", "YAML")])
}

pub fn yaml_input(label: &str, text: &str, hint: &str) -> Markup {
    let rows = (text.lines().count() + 2).clamp(12, 40);
    html! { (Input::area(label, "source", rows).value(text).hint(hint).required()) }
}

/// Shows the text to someone who may not change it.
pub fn read_only(text: &str) -> Markup {
    titled_card("Settings", html! { pre.definition-text tabindex="0" { (text) } })
}

/// Renders a titled part of a form.
pub fn part(title: &str, advice: &str, content: Markup) -> Markup {
    html! {
        fieldset.part {
            legend { (title) }
            @if !advice.is_empty() { p.cause { (advice) } }
            (content)
        }
    }
}

/// Renders a red button that applies only to the version of the record that is on screen.
pub fn danger_button(version: &str, label: &str) -> Markup {
    html! { (hidden(VERSION_FIELD, version)) button.danger { (label) } }
}

/// Asks `question`, unless the form was sent by the button that an earlier question about the same `identity` held.
pub fn ask_first(form: &Fields, identity: &str, question: &str, button: &str) -> Option<Answer> {
    let question = match form.get("confirmed") {
        Some(confirmed) if confirmed == identity => return None,
        Some(_) => format!("The effect has changed since you were asked. {question}"),
        None => question.to_owned(),
    };
    Some(Answer::ask(question).with(html! { button.danger name="confirmed" value=(identity) { (button) } }))
}
