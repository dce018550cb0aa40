//! The side panel for the workflow as a whole: its description, triggers and parameters.

use leptos::prelude::*;
use serde_json::{Value, json};
use thenward_model::executions::workflow::set_at;
use thenward_ui::icon;

use super::fields::{Shape, adder, icon_button, pair, section, suggested, text, word};
use super::lens::Lens;
use super::{Editor, keys};

const OVERLAPS: [(&str, &str); 3] = [("allow", "Run in parallel"), ("queue", "Queue"), ("refuse", "Refuse")];
const TYPES: [(&str, &str); 7] = [
    ("string", "string"),
    ("integer", "integer"),
    ("number", "number"),
    ("boolean", "boolean"),
    ("list", "list"),
    ("secret", "secret"),
    ("any", "any"),
];

pub fn workflow_panel(editor: Editor) -> AnyView {
    let top = move |key: &'static str| Lens::at(editor, move || vec![key.to_owned()]);
    let parameters = top("parameters");
    let item = move |name| parameter(parameters, name);
    let add = move |name: String| parameters.key(&name).key("type").set("string".into());
    let extends = suggested("Extends", top("extends"), Shape::Text, "nothing", Some("workflows"));
    let list = view! {
        <div class="items"><For each=move || parameters.keys() key=Clone::clone children=item /></div>
        {adder("Add a parameter", None, parameters, add)}
        <small>"Use one in a step as " <code>"{{ parameters.NAME }}"</code> "."</small>
    };
    view! {
        <header><h2>"Workflow"</h2></header>
        <div class="group">
            {text("Description", top("description"), Shape::Text, "")}
            {pair(extends, word("If already running", top("overlap"), &OVERLAPS))}
        </div>
        {section("Triggers", true, &[], super::triggers::triggers(editor, top("triggers")))}
        {section("Parameters", true, &[], list)}
        {section("Keyboard", true, &[], keys::help())}
    }
    .into_any()
}

fn parameter(all: Lens, name: String) -> AnyView {
    let lens = all.retained_key(&name);
    let path = [name.clone()];
    let remove = move || {
        let mut rest = all.value.get_untracked();
        set_at(&mut rest, &path, Value::Null);
        all.set(if rest == json!({}) { Value::Null } else { rest });
    };
    let default = text("Default", lens.key("default"), Shape::Any, "must be given");
    view! {
        <div role="group" aria-label=name.clone()>
            <header><code>{name.clone()}</code> {icon_button(icon::CROSS, format!("Remove {name}"), remove)}</header>
            {pair(word("Type", lens.key("type"), &TYPES), default)}
            {text("Description", lens.key("description"), Shape::Text, "")}
            {text("Choices", lens.key("choices").list(), Shape::List, "any")}
        </div>
    }
    .into_any()
}
