//! The editor's keyboard controls, which cover everything that the pointer can do.

use leptos::prelude::*;
use thenward_model::executions::workflow::Point;
use wasm_bindgen::JsCast;
use web_sys::KeyboardEvent;

use super::canvas::{GRID, focus};
use super::{Change, Editor};
use crate::parts::Tone;

const PAN_STEP_PIXELS: f64 = 60.0;
const HELP: [(&str, &str); 11] = [
    ("Tab, arrows", "Go to another step"),
    ("Enter", "Edit the step; Esc returns to the graph"),
    ("C", "Start an arrow from the step; Enter finishes it"),
    ("Space", "Add the step to the selection"),
    ("Shift arrows", "Move the selection"),
    ("Delete", "Delete the selection"),
    ("A", "Go to the palette"),
    ("+ − 0", "Zoom, and fit"),
    ("Alt arrows", "Pan"),
    ("T", "Tidy"),
    ("Ctrl Z, Y, A, S", "Undo, redo, select all, save"),
];

pub fn help() -> AnyView {
    let row = |(keys, what)| view! { <dt><kbd>{keys}</kbd></dt> <dd>{what}</dd> };
    view! { <dl class="keys" id="graph-keys">{HELP.map(row)}</dl> }.into_any()
}

/// Handles the shortcuts that work anywhere in the editor: save, undo and redo.
pub fn anywhere(editor: Editor, event: &KeyboardEvent) {
    let target = event.target().and_then(|target| target.dyn_into::<web_sys::HtmlElement>().ok());
    let is_typing = target.as_ref().is_some_and(|target| matches!(target.tag_name().as_str(), "INPUT" | "TEXTAREA"));
    let change = match event.key().to_lowercase().as_str() {
        _ if !(event.ctrl_key() || event.meta_key()) => return,
        "s" => {
            crate::draft::commit_focused_field();
            Change::Save
        }
        // A text field has its own undo, which these shortcuts must not override.
        _ if is_typing => return,
        "z" if !event.shift_key() => Change::Undo,
        "z" | "y" => Change::Redo,
        _ => return,
    };
    event.prevent_default();
    editor.change(change);
}

/// Handles a key pressed on the canvas, or passed on by a step.
pub fn on_canvas(editor: Editor, event: &KeyboardEvent) {
    let has_control = event.ctrl_key() || event.meta_key();
    match (event.key().to_lowercase().as_str(), direction(event)) {
        ("a", _) if has_control => editor.select(editor.places.get_untracked().into_keys()),
        _ if has_control => return,
        (_, Some(heading)) if event.shift_key() => {
            editor.move_selection(Point { x: heading.x * 2 * GRID, y: heading.y * 2 * GRID })
        }
        (_, Some(heading)) => {
            editor.viewport.pan(-f64::from(heading.x) * PAN_STEP_PIXELS, -f64::from(heading.y) * PAN_STEP_PIXELS)
        }
        ("delete" | "backspace", _) => editor.delete_selection(),
        ("escape", _) if editor.linking.read_untracked().is_some() => editor.finish_link(None),
        ("escape", _) => editor.select([]),
        ("+" | "=", _) => editor.viewport.zoom(1.25, None),
        ("-", _) => editor.viewport.zoom(0.8, None),
        ("0", _) => editor.fit(),
        ("t", _) => editor.tidy(),
        ("a", _) => focus("palette-first"),
        _ => return,
    }
    event.prevent_default();
}

/// Handles a key pressed on a step's box. Unhandled keys propagate to the canvas.
pub fn on_step(editor: Editor, name: String, event: &KeyboardEvent) {
    let take_into_selection = || {
        if !editor.selection.read_untracked().contains(&name) {
            editor.select([name.clone()]);
        }
    };
    match (event.key().to_lowercase().as_str(), direction(event)) {
        _ if event.ctrl_key() || event.meta_key() || event.alt_key() => return,
        ("delete" | "backspace", _) => return take_into_selection(),
        (_, Some(_)) if event.shift_key() => return take_into_selection(),
        (_, Some(heading)) => neighbour(editor, &name, heading).iter().for_each(|next| focus(&format!("step-{next}"))),
        ("enter" | "c", _) if editor.linking.read_untracked().is_some() => editor.finish_link(Some(name)),
        ("c", _) if editor.may_edit => {
            editor.show_message(Tone::Idle, format!("Go to the step that comes after “{name}”, and press Enter"));
            editor.linking.set(Some(name));
        }
        ("enter", _) => {
            editor.select([name]);
            request_animation_frame(|| focus("step_name"));
        }
        (" ", _) => editor.toggle(&name),
        _ => return,
    }
    event.prevent_default();
    event.stop_propagation();
}

fn direction(event: &KeyboardEvent) -> Option<Point> {
    let arrow_keys = [("ArrowLeft", -1, 0), ("ArrowRight", 1, 0), ("ArrowUp", 0, -1), ("ArrowDown", 0, 1)];
    arrow_keys.into_iter().find(|(key, ..)| *key == event.key()).map(|(_, x, y)| Point { x, y })
}

/// Returns the nearest step in a direction, preferring one that is in line with the step `name`.
fn neighbour(editor: Editor, name: &str, heading: Point) -> Option<String> {
    let places = editor.places.read_untracked();
    let from = places.get(name)?;
    let distance = |(other, to): (&String, &Point)| {
        let x = to.x - from.x;
        let y = to.y - from.y;
        let ahead = x * heading.x + y * heading.y;
        let aside = (x * heading.y + y * heading.x).abs();
        (ahead > 0).then(|| (ahead + 2 * aside, other.clone()))
    };
    places.iter().filter_map(distance).min().map(|(_, other)| other)
}
