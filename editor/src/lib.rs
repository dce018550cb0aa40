//! The workflow editor: a graph, a side panel and the YAML, as three views of one text.
//!
//! The text is the workflow. A change in the graph or the panel is sent to the server as an `Edit`,
//! which patches the text and checks it. Changes wait in one queue, so each sees the one before.

#![cfg(target_arch = "wasm32")]

mod actions;
mod bar;
mod canvas;
mod draft;
mod fields;
mod keys;
mod lens;
mod notices;
mod palette;
mod panel;
mod parameters;
mod parts;
mod queue;
mod saving;
mod selector;
mod server;
mod triggers;
mod viewport;
mod yaml;

use std::collections::{BTreeSet, VecDeque};

use leptos::prelude::*;
use serde_json::Value;
use thenward_model::executions::workflow::{Checked, Layout, Point, Step};
use thenward_ui::editor::{Catalog, Conflict, Opening, Snapshot, Stored};
use thenward_ui::layout::arrange;
use wasm_bindgen::JsCast;
use wasm_bindgen::prelude::wasm_bindgen;
use web_sys::js_sys::Function;

use self::draft::Draft;
use self::parts::Tone;
use self::queue::Change;
use self::server::Failure;
use self::viewport::Viewport;

/// Puts the editor in the place of what the element `#editor` holds.
///
/// `typed` is the text of the plain form, if that has been changed. `after_save` is called for each new version.
#[wasm_bindgen]
pub fn mount(typed: Option<String>, after_save: Function) {
    console_error_panic_hook::set_once();
    let opening = element("editor").get_attribute("data-opening").unwrap_or_default();
    let opening: Opening = serde_json::from_str(&opening).expect("the server writes what the editor opens with");
    replace_content("editor", move || {
        let editor = Editor::new(opening);
        if editor.may_edit {
            editor.keep_draft();
            replace_content("editor-status", move || bar::status(editor));
            replace_content("editor-buttons", move || bar::buttons(editor));
        }
        if let Some(text) = typed {
            editor.replace_text(text);
        }
        let version = Memo::new(move |_| editor.stored.read().version);
        Effect::watch(move || version.get(), move |_, _, _| drop(after_save.call0(&window())), false);
        editor.view()
    });
}

fn element(id: &str) -> web_sys::HtmlElement {
    document().get_element_by_id(id).expect("the server renders the editor's places").unchecked_into()
}

fn replace_content(id: &str, content: impl FnOnce() -> AnyView + 'static) {
    let place = element(id);
    // Until now, an update of the page has patched the plain version. It must leave the editor alone.
    place.set_attribute("data-keep", "").ok();
    place.set_text_content(None);
    leptos::mount::mount_to(place, content).forget();
}

/// Returns the position of every box, whether `layout` has it or not.
fn places_of(checked: &Checked, layout: &Layout) -> Layout {
    let steps = &checked.workflow.steps;
    steps.iter().map(|step| step.name.clone()).zip(arrange(steps, layout)).collect()
}

/// A copyable handle on all of the editor's reactive state.
#[derive(Clone, Copy)]
struct Editor {
    name: StoredValue<String>,
    catalog: StoredValue<Catalog>,
    may_edit: bool,
    stored: RwSignal<Stored>,
    text: RwSignal<String>,
    layout: RwSignal<Layout>,
    checked: RwSignal<Checked>,
    /// The checked document, with the panel's changes that are still in the queue.
    document: RwSignal<Value>,
    /// The position of every box, whether it was placed by hand or automatically.
    places: Memo<Layout>,
    selection: RwSignal<BTreeSet<String>>,
    /// The selected arrow, from its earlier step to its later one.
    arrow: RwSignal<Option<(String, String)>>,
    /// The step that an arrow is being drawn from.
    linking: RwSignal<Option<String>>,
    viewport: Viewport,
    message: RwSignal<Option<(Tone, String)>>,
    history: RwSignal<History>,
    queue: RwSignal<VecDeque<Change>>,
    /// Notifies of each change that the server refuses.
    refusals: Trigger,
    /// Why the server cannot be used at present, if it cannot.
    outage: RwSignal<Option<Failure>>,
    /// Why the last save was not made, until the user decides what to do.
    conflict: RwSignal<Option<Conflict>>,
    /// The key of the draft in the tab's storage.
    draft_key: StoredValue<String>,
    /// The draft that was found for an older version, until the user decides what to do.
    older_draft: RwSignal<Option<Draft>>,
    /// Whether the user is leaving in order to sign in, which needs no question.
    is_signing_in: StoredValue<bool>,
}

/// The undo and redo stacks.
#[derive(Default)]
struct History {
    past: Vec<Snapshot>,
    future: Vec<Snapshot>,
    /// The text as it was before anything typed since the last check.
    settled: String,
}

impl Editor {
    fn new(Opening { name, user, stored, checked, catalog, may_edit }: Opening) -> Self {
        let Snapshot { text, layout } = stored.snapshot.clone();
        let document = RwSignal::new(checked.document.clone());
        let checked = RwSignal::new(checked);
        let layout = RwSignal::new(layout);
        let places = Memo::new(move |_| places_of(&checked.read(), &layout.read()));
        Self {
            draft_key: StoredValue::new(format!("workflow {user} {name}")),
            name: StoredValue::new(name),
            catalog: StoredValue::new(catalog),
            may_edit,
            stored: RwSignal::new(stored),
            history: RwSignal::new(History { settled: text.clone(), ..History::default() }),
            text: RwSignal::new(text),
            layout,
            checked,
            document,
            places,
            selection: RwSignal::default(),
            arrow: RwSignal::default(),
            linking: RwSignal::default(),
            viewport: Viewport::new(),
            message: RwSignal::default(),
            queue: RwSignal::default(),
            refusals: Trigger::new(),
            outage: RwSignal::default(),
            conflict: RwSignal::default(),
            older_draft: RwSignal::default(),
            is_signing_in: StoredValue::new(false),
        }
    }

    fn view(self) -> AnyView {
        let is_busy = move || (!self.queue.read().is_empty()).to_string();
        view! {
            {notices::notices(self)}
            <div
                class="editor"
                class:unsaved=move || self.has_changes()
                aria-busy=is_busy
                on:keydown=move |event| keys::anywhere(self, &event)
            >
                <div class="stage">{self.may_edit.then(|| palette::palette(self))} {canvas::canvas(self)}</div>
                {panel::panel(self)}
                {yaml::source(self)}
            </div>
        }
        .into_any()
    }

    /// Whether the text and the layout are those of a saved version.
    fn is_saved(self) -> bool {
        self.stored.read().version > 0 && !self.differs_from_stored()
    }

    /// Whether leaving the page would lose anything.
    fn has_changes(self) -> bool {
        self.differs_from_stored() || self.has_queued_edits()
    }

    fn differs_from_stored(self) -> bool {
        let snapshot = &self.stored.read().snapshot;
        snapshot.text != *self.text.read() || snapshot.layout != *self.layout.read()
    }

    fn has_queued_edits(self) -> bool {
        self.queue.read().iter().any(|change| matches!(change, Change::Edit(_) | Change::Add { .. }))
    }

    /// Replaces the text, as an import does.
    fn replace_text(self, text: String) {
        self.text.set(text.replace("\r\n", "\n"));
        self.change(Change::Check);
    }

    /// Shows a status message over the canvas.
    fn show_message(self, tone: Tone, message: impl Into<String>) {
        self.message.set(Some((tone, message.into())));
    }

    fn step(self, name: &str) -> Option<Step> {
        self.checked.read().workflow.steps.iter().find(|step| step.name == name).cloned()
    }

    fn select(self, steps: impl IntoIterator<Item = String>) {
        self.selection.set(steps.into_iter().collect());
        self.arrow.set(None);
    }

    fn toggle(self, step: &str) {
        self.selection.update(|selection| {
            if !selection.remove(step) {
                selection.insert(step.to_owned());
            }
        });
    }

    /// Moves the selected boxes. This also pins every other box where it is, until the next tidy.
    fn move_selection(self, by: Point) {
        let mut layout = self.places.get_untracked();
        for (_, place) in layout.iter_mut().filter(|(name, _)| self.selection.read_untracked().contains(*name)) {
            *place = Point { x: place.x + by.x, y: place.y + by.y };
        }
        self.rearrange(layout);
    }

    /// Discards the positions chosen by hand, so that every box is laid out automatically.
    fn tidy(self) {
        self.rearrange(Layout::new());
        self.fit();
    }

    fn rearrange(self, layout: Layout) {
        if self.may_edit && layout != *self.layout.read_untracked() {
            self.push_undo();
            self.layout.set(layout);
        }
    }

    fn fit(self) {
        self.viewport.fit(&self.places.read_untracked().values().copied().collect::<Vec<_>>());
    }
}
