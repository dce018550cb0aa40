//! The panel's editors for a sequence of actions, and for a check.

use leptos::prelude::*;
use serde_json::{Value, json};
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::{ActionKind, CheckKind, as_text};
use thenward_ui::icon;

use super::Editor;
use super::fields::{Shape, adder, area, flag, icon_button, pair, select, suggested, text};
use super::lens::Lens;
use crate::parts::draw;

const SERVICE_ACTIONS: [(&str, &str); 4] =
    [("restart", "restart"), ("start", "start"), ("stop", "stop"), ("reload", "reload")];

/// Renders an editable list of actions, with a button that appends one.
pub fn sequence(editor: Editor, lens: Lens, add_label: &'static str) -> AnyView {
    let list = lens.list();
    let count = Memo::new(move |_| list.value.read().as_array().map_or(0, Vec::len));
    let add = move |_| {
        list.change_list(|actions| {
            let kind = if actions.is_empty() { ActionKind::Converge } else { ActionKind::Task };
            actions.push(new_action(editor, kind))
        })
    };
    let item = move |position| action(editor, list, position, count);
    view! {
        <ol class="items"><For each=move || 0..count.get() key=|position| *position children=item /></ol>
        <button on:click=add>{draw(icon::PLUS)} {add_label}</button>
    }
    .into_any()
}

/// Renders the fields of the action at `position`, with buttons that move or remove it.
fn action(editor: Editor, list: Lens, position: usize, count: Memo<usize>) -> AnyView {
    // The file holds an action that has no settings as a bare word.
    let expand = |action: &Value| action.as_str().map_or_else(|| action.clone(), |word| json!({ word: null }));
    let shrink =
        |action: Value, _| match action.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next()) {
            Some((word, Value::Null)) => word.as_str().into(),
            _ => action,
        };
    let item = list.item(position);
    let lens = item.mapped(expand, shrink);
    let kind = lens.kind(ActionKind::all().map(ActionKind::name));
    let swap_with = move |other: usize| {
        move || {
            list.change_list(|actions| {
                if other < actions.len() {
                    actions.swap(position, other)
                }
            })
        }
    };
    let fields = move || {
        let own = lens.retained_key(kind.get());
        let Some(kind) = ActionKind::named(kind.get()) else { return ().into_any() };
        match kind {
            ActionKind::Converge => (
                pair(
                    text("Tags", own.key("tags"), Shape::List, ""),
                    text("Environment", own.key("environment"), Shape::Text, ""),
                ),
                flag("Noop", own.key("noop")),
            )
                .into_any(),
            ActionKind::Task => task(editor, own, lens.key("with")),
            ActionKind::Command => {
                (area("Command", own), arguments(lens.key("with"), Memo::new(|_| Task::default()))).into_any()
            }
            ActionKind::Service => {
                let wanted = lens.key("action");
                let choice = select(
                    "Service action",
                    SERVICE_ACTIONS.into(),
                    Signal::derive(move || as_text(&wanted.value.read())),
                    move |verb| wanted.set(verb.into()),
                );
                pair(text("Service", own, Shape::Text, ""), view! { <label>"To" {choice}</label> }.into_any())
            }
            ActionKind::Disable => (
                text("Reason", own, Shape::Text, ""),
                pair(
                    text("Owner", lens.key("owner"), Shape::Text, "who runs the workflow"),
                    text("For", lens.key("for"), Shape::Text, "until enabled"),
                ),
            )
                .into_any(),
            ActionKind::Enable => text("Disabled by", own, Shape::Text, "this execution"),
            ActionKind::Ready | ActionKind::Gone => check(editor, own, "Check"),
            ActionKind::Pin => text("Environment", own.retained_key("environment"), Shape::Text, ""),
            ActionKind::Patch => (
                pair(
                    text("Packages", own.key("packages"), Shape::List, "all"),
                    text("Except", own.key("exclude"), Shape::List, ""),
                ),
                flag("Security updates only", own.key("security")),
                flag("Noop", own.key("noop")),
            )
                .into_any(),
            ActionKind::Reboot => flag("Only if needed", own.key("if_needed")),
            ActionKind::Renew | ActionKind::RefreshCrl | ActionKind::Bootstrap | ActionKind::Unpin => ().into_any(),
        }
    };
    let options = ActionKind::all().map(|kind| (kind.name(), kind.spec().label)).collect();
    let choose = move |name: &str| {
        if let Some(kind) = ActionKind::named(name) {
            item.set(new_action(editor, kind));
        }
    };
    let number = position + 1;
    let up = move || icon_button(icon::UP, format!("Move action {number} up"), swap_with(position.saturating_sub(1)));
    let down = move || icon_button(icon::DOWN, format!("Move action {number} down"), swap_with(number));
    let remove = move || list.remove_item(position);
    view! {
        <li>
            <header>
                {select("Action", options, Signal::derive(move || kind.get().into()), choose)}
                {(position > 0).then(up)}
                {move || (number < count.get()).then(down)}
                {icon_button(icon::CROSS, format!("Remove action {number}"), remove)}
            </header>
            {fields}
        </li>
    }
    .into_any()
}

/// Renders a choice of check kind, and the fields of the chosen kind.
pub fn check(editor: Editor, lens: Lens, label: &'static str) -> AnyView {
    let kind = lens.kind(CheckKind::all().map(CheckKind::name));
    let fields = move || {
        let own = lens.retained_key(kind.get());
        let Some(kind) = CheckKind::named(kind.get()) else { return ().into_any() };
        let particular = match kind {
            CheckKind::Tcp => text("Port", own, Shape::Any, "3306, or HOST:PORT"),
            CheckKind::Http => (
                text("URL", own, Shape::Text, ""),
                pair(
                    text("Status", lens.key("status"), Shape::Any, "2xx or 3xx"),
                    text("Body contains", lens.key("body"), Shape::Text, ""),
                ),
            )
                .into_any(),
            CheckKind::Service => text("Service", own, Shape::Text, ""),
            CheckKind::Task => task(editor, own, lens.key("with")),
            CheckKind::Nagios => (
                suggested("Plugin", own, Shape::Text, "", Some("tasks")),
                text("Arguments", lens.key("args"), Shape::Any, r#"["-w", "5"]"#),
            )
                .into_any(),
        };
        let pace = (
            text("Interval", lens.key("interval"), Shape::Text, "auto"),
            text("Passes", lens.key("passes"), Shape::Any, "1"),
            text("Within", lens.key("within"), Shape::Text, "timeout"),
        );
        view! { {particular} <div class="pair">{pace}</div> }.into_any()
    };
    let checks = CheckKind::all().map(|kind| (kind.name(), kind.spec().label));
    let options = [("", "No check")].into_iter().chain(checks).collect();
    (
        select(label, options, Signal::derive(move || kind.get().into()), move |name| {
            lens.set(CheckKind::named(name).map_or(Value::Null, |kind| new_check(editor, kind)))
        }),
        fields,
    )
        .into_any()
}

/// Renders a task's name, its description and its arguments.
fn task(editor: Editor, name: Lens, with: Lens) -> AnyView {
    let known = Memo::new(move |_| {
        editor.catalog.read_value().tasks.iter().find(|known| *name.value.read() == known.task.name).cloned()
    });
    let about = move || match known.get() {
        Some(known) => format!(
            "{} On {}.",
            known.task.description.unwrap_or_default(),
            thenward_model::core::text::count(known.nodes, "node")
        ),
        None => "No agent has this task.".to_owned(),
    };
    let declared = Memo::new(move |_| known.get().map(|known| known.task).unwrap_or_default());
    let field = suggested("Task", name, Shape::Text, "", Some("tasks"));
    view! { {field} <small>{about}</small> {arguments(with, declared)} }.into_any()
}

/// Renders a field for each parameter that is declared or given, and an input that adds another.
pub fn arguments(with: Lens, declared: Memo<Task>) -> AnyView {
    let names =
        move || declared.get().parameters.into_keys().chain(with.keys()).collect::<std::collections::BTreeSet<_>>();
    let field = move |name: String| {
        let about = declared.read_untracked().parameters.get(&name).cloned().unwrap_or_default();
        let is_text = about
            .kind
            .as_deref()
            .is_some_and(|kind| kind.contains("String") && !kind.contains("Array") && !kind.contains("Hash"));
        let example = about.default.as_ref().map(as_text).or(about.kind).unwrap_or_default();
        let input = text(name.clone(), with.key(&name), if is_text { Shape::Text } else { Shape::Any }, example);
        view! { <div class="argument" title=about.description>{input}</div> }
    };
    let add = move |name: String| with.retained_key(&name).set("".into());
    view! { <For each=names key=Clone::clone children=field /> {adder("Pass a parameter", None, with, add)} }.into_any()
}

/// Returns what the file holds for an action that has just been chosen.
fn new_action(editor: Editor, kind: ActionKind) -> Value {
    match kind {
        ActionKind::Task => new_check(editor, CheckKind::Task),
        ActionKind::Command => json!({ "command": "uptime" }),
        ActionKind::Service => json!({ "service": "nginx", "action": "restart" }),
        ActionKind::Disable => json!({ "disable": "Maintenance" }),
        ActionKind::Ready | ActionKind::Gone => json!({ kind.name(): new_check(editor, CheckKind::Tcp) }),
        ActionKind::Pin => json!({ "pin": { "environment": "staging" } }),
        ActionKind::Converge
        | ActionKind::Unpin
        | ActionKind::Patch
        | ActionKind::Reboot
        | ActionKind::Enable
        | ActionKind::Renew
        | ActionKind::RefreshCrl
        | ActionKind::Bootstrap => kind.name().into(),
    }
}

/// Returns what the file holds for a check that has just been chosen.
fn new_check(editor: Editor, kind: CheckKind) -> Value {
    let value = match kind {
        CheckKind::Tcp => json!(80),
        CheckKind::Http => json!("http://localhost/"),
        CheckKind::Service => json!("nginx"),
        CheckKind::Task => json!(editor.catalog.read_value().tasks.first().map_or("name", |known| &known.task.name)),
        CheckKind::Nagios => json!("check_load"),
    };
    json!({ kind.name(): value })
}
