//! The editor's part of the page's heading: the version, and the buttons that import, save and run.

use leptos::prelude::*;
use thenward_ui::icon;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;

use crate::parts::{Tone, draw};
use crate::{Change, Editor};

/// The largest file that can be imported, which is the size in UTF-16 of a file at the checker's limit.
const MAX_IMPORT_BYTES: f64 = 512.0 * 1024.0;

pub fn status(editor: Editor) -> AnyView {
    let text = move || match editor.is_saved() {
        true => format!("Version {}", editor.stored.read().version),
        false => "Not saved".to_owned(),
    };
    text.into_any()
}

pub fn buttons(editor: Editor) -> AnyView {
    // With nothing to save, this is a plain link, so that a tab which is out of date changes nothing.
    let run = move |event: web_sys::MouseEvent| {
        if !editor.is_saved() || editor.has_queued_edits() {
            event.prevent_default();
            editor.change(Change::SaveAndRun);
        }
    };
    view! {
        <label class="button plain import">
            "Import"
            <input
                type="file"
                accept=".yaml,.yml,.json"
                on:change:target=move |event| import(editor, &event.target())
            />
        </label>
        <button on:click=move |_| editor.change(Change::Save)>"Save"</button>
        <a class="button primary" href=editor.run_path() on:click=run>
            {draw(icon::PLAY)}
            {move || if editor.is_saved() { "Run…" } else { "Save and run…" }}
        </a>
    }
    .into_any()
}

/// Loads the chosen file into the editor. A `FileReader` honours a byte-order mark, so UTF-16 is read too.
fn import(editor: Editor, input: &web_sys::HtmlInputElement) {
    let (Some(file), Ok(reader)) = (input.files().and_then(|files| files.get(0)), web_sys::FileReader::new()) else {
        return;
    };
    input.set_value("");
    if file.size() > MAX_IMPORT_BYTES {
        return editor.show_message(Tone::Bad, "That file is too large to be a workflow");
    }
    let source = reader.clone();
    let loaded = Closure::once_into_js(move || {
        if let Some(text) = source.result().ok().and_then(|text| text.as_string()) {
            editor.replace_text(text);
        }
    });
    reader.set_onload(Some(loaded.unchecked_ref()));
    reader.read_as_text(&file).ok();
}
