//! Everything that the pointer can do, by keyboard.

use leptos::prelude::*;
use leptos::wasm_bindgen::JsCast;
use thenward_model::executions::workflow::Point;
use web_sys::KeyboardEvent;

use super::canvas::{GRID, focus};
use super::{Change, Editor};
use crate::ui::Tone;

const PAN: f64 = 60.0;
const HELP: [(&str, &str); 11] = [
    ("Tab, arrows", "Go to another step"),
    ("Enter", "Edit it; Esc comes back"),
    ("C", "Draw an arrow from it; Enter ends it"),
    ("Space", "Add it to the selection"),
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

pub fn anywhere(editor: Editor, event: &KeyboardEvent) {
    let target = event.target().and_then(|target| target.dyn_into::<web_sys::HtmlElement>().ok());
    let is_typing = target.as_ref().is_some_and(|target| matches!(target.tag_name().as_str(), "INPUT" | "TEXTAREA"));
    let change = match event.key().to_lowercase().as_str() {
        _ if !(event.ctrl_key() || event.meta_key()) => return,
        "s" => {
            // A field gives up its text when it loses the focus.
            target.filter(|_| is_typing).map(|field| field.blur().and_then(|()| field.focus()));
            Change::Save(None)
        }
        // A field has an undo of its own.
        _ if is_typing => return,
        "z" if !event.shift_key() => Change::Undo,
        "z" | "y" => Change::Redo,
        _ => return,
    };
    event.prevent_default();
    editor.change(change);
}

pub fn on_canvas(editor: Editor, event: &KeyboardEvent) {
    let has_control = event.ctrl_key() || event.meta_key();
    match (event.key().to_lowercase().as_str(), direction(event)) {
        ("a", _) if has_control => editor.select(editor.places.get_untracked().into_keys()),
        _ if has_control => return,
        (_, Some(way)) if event.shift_key() => {
            editor.move_selection(Point { x: way.x * 2 * GRID, y: way.y * 2 * GRID })
        }
        (_, Some(way)) => editor.viewport.pan(-f64::from(way.x) * PAN, -f64::from(way.y) * PAN),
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

/// What is not handled here goes on to the canvas.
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
        (_, Some(way)) => neighbour(editor, &name, way).iter().for_each(|next| focus(&format!("step-{next}"))),
        ("enter" | "c", _) if editor.linking.read_untracked().is_some() => editor.finish_link(Some(name)),
        ("c", _) if editor.may_edit => {
            editor.say(Tone::Idle, format!("Go to the step that comes after “{name}”, and press Enter"));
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
    let ways = [("ArrowLeft", -1, 0), ("ArrowRight", 1, 0), ("ArrowUp", 0, -1), ("ArrowDown", 0, 1)];
    ways.into_iter().find(|(key, ..)| *key == event.key()).map(|(_, x, y)| Point { x, y })
}

/// The nearest step that way, preferring one that is in line.
fn neighbour(editor: Editor, name: &str, way: Point) -> Option<String> {
    let places = editor.places.read_untracked();
    let from = places.get(name)?;
    let distance = |(other, to): (&String, &Point)| {
        let x = to.x - from.x;
        let y = to.y - from.y;
        let ahead = x * way.x + y * way.y;
        let aside = (x * way.y + y * way.x).abs();
        (ahead > 0).then(|| (ahead + 2 * aside, other.clone()))
    };
    places.iter().filter_map(distance).min().map(|(_, other)| other)
}
