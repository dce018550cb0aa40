//! The toolbars around the canvas: the palette of steps to add, and the zoom controls.

use leptos::prelude::*;
use serde_json::{Value, json};
use thenward_ui::icon::{self, Icon};

use super::fields::icon_button;
use super::{Change, Editor};
use crate::parts::{draw, selector_for};

/// The media type under which a drag carries a new step's name and content.
pub const DRAG_MEDIA_TYPE: &str = "application/x-thenward-step";

pub fn palette(editor: Editor) -> AnyView {
    let catalog = editor.catalog.read_value();
    let on_role = |role: &str| json!({ "nodes": selector_for("role", role), "do": "converge" });
    let other = catalog.workflows.first().map_or("other", String::as_str);
    let role = catalog.roles.first().map_or("web", String::as_str);
    let provider = catalog.providers.first().map_or("provider", String::as_str);
    let kinds = [
        (icon::NODES, "Nodes", "step", on_role(role)),
        (icon::APPROVAL, "Approval", "approval", json!({ "approval": "Go ahead?" })),
        (icon::CLOCK, "Wait", "wait", json!({ "wait": "5m" })),
        (icon::WORKFLOWS, "Workflow", other, json!({ "workflow": other })),
        (
            icon::SEND,
            "HTTP",
            "http",
            json!({ "http": catalog.destinations.first().map_or("destination", String::as_str) }),
        ),
        (icon::MINUS, "Decommission", "decommission", json!({ "decommission": selector_for("name", "old1") })),
        (icon::CLOUD, "Provision", "provision", json!({ "provision": provider, "role": role, "count": 1 })),
        (icon::CROSS, "Destroy", "destroy", json!({ "destroy": selector_for("name", "old1") })),
    ];
    let kinds = kinds.map(|(icon, label, name, content)| add_step_button(editor, Some(icon), label, name, content));
    let roles = catalog
        .roles
        .iter()
        .map(|role| add_step_button(editor, None, role, &step_name(role), on_role(role)))
        .collect_view();
    let history = move |change: Change, icon: Icon, label: &'static str, is_empty: fn(&super::History) -> bool| {
        view! {
            <button
                class="plain"
                aria-label=label
                title=label
                disabled=move || is_empty(&editor.history.read())
                on:click=move |_| editor.change(change.clone())
            >
                {draw(icon)}
            </button>
        }
    };
    view! {
        <div class="palette" role="group" aria-label="Palette">
            {kinds}
            <div class="roles">{(!catalog.roles.is_empty()).then(|| view! { <small>"Roles"</small> })} {roles}</div>
            {history(Change::Undo, icon::UNDO, "Undo", |history| history.past.is_empty())}
            {history(Change::Redo, icon::REDO, "Redo", |history| history.future.is_empty())}
        </div>
    }
    .into_any()
}

/// Renders a button that adds a step, and that can be dragged to where the step should go.
fn add_step_button(editor: Editor, icon: Option<Icon>, label: &str, name: &str, content: Value) -> AnyView {
    let drag_data = json!([name, content]).to_string();
    let change = Change::Add { name: name.to_owned(), content, at: None };
    let description = if icon.is_some() { format!("Add step: {label}") } else { format!("Add role: {label}") };
    view! {
        <button
            id=(label == "Nodes" && icon.is_some()).then_some("palette-first")
            aria-label=description
            draggable="true"
            on:click=move |_| editor.change(change.clone())
            on:dragstart=move |event| drop(event.data_transfer().map(|data| data.set_data(DRAG_MEDIA_TYPE, &drag_data)))
        >
            {icon.map(draw)} {label.to_owned()}
        </button>
    }
    .into_any()
}

/// Derives a step name from a role, because a role such as `role::web` is not a valid step name.
fn step_name(role: &str) -> String {
    let words: Vec<_> = role.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "step".into() } else { words.join("-").chars().take(56).collect() }
}

pub fn zoom_bar(editor: Editor) -> AnyView {
    let viewport = editor.viewport;
    view! {
        <div class="zoom" role="group" aria-label="View">
            {icon_button(icon::MINUS, "Zoom out".into(), move || viewport.zoom(0.8, None))}
            <output aria-label="Zoom" aria-live="off">{move || viewport.percent()}</output>
            {icon_button(icon::PLUS, "Zoom in".into(), move || viewport.zoom(1.25, None))}
            {icon_button(icon::FIT, "Fit".into(), move || editor.fit())}
            {editor.may_edit.then(|| view! { <button class="plain" on:click=move |_| editor.tidy()>"Tidy"</button> })}
        </div>
    }
    .into_any()
}
