//! The workflow editor: a graph, a side panel and the YAML, as three views of one text.
//!
//! The text is the workflow. A change in the graph or the panel is sent to the server as an `Edit`,
//! which patches the text and checks it. Changes wait in one queue, so each sees the one before.

mod actions;
mod canvas;
mod draft;
mod fields;
mod keys;
mod lens;
mod palette;
mod panel;
mod parameters;
mod queue;
mod triggers;
mod viewport;
mod yaml;

use std::collections::{BTreeSet, VecDeque};

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use thenward_model::executions::task::FleetTask;
use thenward_model::executions::workflow::{Checked, Layout, Point, Step};

pub use self::queue::Change;
use self::viewport::Viewport;
use crate::graph::layout::arrange;
use crate::ui::Tone;

/// The data that the editor opens with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    pub name: String,
    pub stored: Stored,
    pub checked: Checked,
    pub catalog: Catalog,
    pub may_edit: bool,
}

/// The workflow file as the server has it. The version is 0 until the first save.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub version: u32,
    pub snapshot: Snapshot,
}

/// A workflow's text and box positions at one moment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub text: String,
    pub layout: Layout,
}

/// The names and tasks that the editor offers as suggestions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Catalog {
    pub roles: Vec<String>,
    pub tasks: Vec<FleetTask>,
    pub workflows: Vec<String>,
    pub destinations: Vec<String>,
    pub providers: Vec<String>,
}

/// A copyable handle on all of the editor's reactive state.
#[derive(Clone, Copy)]
pub struct Editor {
    name: StoredValue<String>,
    catalog: StoredValue<Catalog>,
    may_edit: bool,
    pub stored: RwSignal<Stored>,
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
    /// Someone else's newer version, and how this text differs from it.
    conflict: RwSignal<Option<(Stored, String)>>,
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
    pub fn new(Opening { name, stored, checked, catalog, may_edit }: Opening) -> Self {
        let Snapshot { text, layout } = stored.snapshot.clone();
        let document = RwSignal::new(checked.document.clone());
        let checked = RwSignal::new(checked);
        let layout = RwSignal::new(layout);
        let places = Memo::new(move |_| {
            let steps = &checked.read().workflow.steps;
            steps.iter().map(|step| step.name.clone()).zip(arrange(steps, &layout.read())).collect()
        });
        let editor = Self {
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
            conflict: RwSignal::default(),
        };
        editor.keep_draft();
        editor
    }

    pub fn view(self) -> AnyView {
        let is_busy = move || (!self.queue.read().is_empty()).to_string();
        view! {
            {draft::conflict(self)}
            <div class="editor" aria-busy=is_busy on:keydown=move |event| keys::anywhere(self, &event)>
                <div class="stage">{self.may_edit.then(|| palette::palette(self))} {canvas::canvas(self)}</div>
                {panel::panel(self)}
                {yaml::source(self)}
            </div>
        }
        .into_any()
    }

    pub fn is_saved(self) -> bool {
        let Stored { version, snapshot } = &*self.stored.read();
        *version > 0 && snapshot.text == *self.text.read() && snapshot.layout == *self.layout.read()
    }

    /// Replaces the text, as an import does.
    pub fn replace_text(self, text: String) {
        self.text.set(text.replace("\r\n", "\n"));
        self.change(Change::Check);
    }

    /// Shows a status message over the canvas.
    pub fn show_message(self, tone: Tone, message: impl Into<String>) {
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
