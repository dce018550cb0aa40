//! Protects unsaved work: leaving the page asks first, and a draft in the tab's storage outlives it.

use leptos::prelude::*;
use serde::{Deserialize, Serialize};
use thenward_model::executions::workflow::Edit;
use thenward_ui::editor::{Snapshot, Stored};
use wasm_bindgen::JsCast;
use web_sys::{HtmlElement, Storage};

use crate::parts::Tone;
use crate::{Change, Editor, History};

/// Unsaved work, with the version that it was made from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Draft {
    pub base: Stored,
    snapshot: Snapshot,
    /// The changes in the panel that the server had not yet applied to the text.
    edits: Vec<Edit>,
}

impl Editor {
    /// Brings back the tab's draft, and from then on keeps it up to date.
    ///
    /// A draft of an older version is only offered, because the reader has come to see the newer one.
    pub(crate) fn keep_draft(self) {
        let kept = storage().and_then(|storage| storage.get_item(&self.draft_key.read_value()).ok()?);
        match kept.and_then(|json| serde_json::from_str::<Draft>(&json).ok()) {
            Some(draft) if draft.base.version == self.stored.read_untracked().version => self.resume(draft),
            older => self.older_draft.set(older),
        }
        Effect::new(move || self.store_draft());
        window_event_listener(leptos::ev::beforeunload, move |event| {
            commit_focused_field();
            untrack(|| self.store_draft());
            if untrack(|| self.has_changes()) && !self.is_signing_in.get_value() {
                event.prevent_default();
            }
        });
    }

    /// Goes on from a draft, which replaces all that the editor holds.
    pub(crate) fn resume(self, Draft { base, snapshot, edits }: Draft) {
        self.history.set(History { settled: base.snapshot.text.clone(), ..History::default() });
        self.layout.set(base.snapshot.layout.clone());
        self.stored.set(base);
        self.push_undo();
        self.history.write().settled.clone_from(&snapshot.text);
        self.layout.set(snapshot.layout);
        self.replace_text(snapshot.text);
        for edit in edits {
            self.edit(edit);
        }
        self.show_message(Tone::Warning, "Your unsaved changes were restored. Undo discards them");
    }

    /// If the browser refuses storage, the only consequence is that no draft is kept.
    fn store_draft(self) {
        let Some(storage) = storage() else { return };
        let key = self.draft_key.read_value();
        let draft = if self.has_changes() { Some(self.draft()) } else { self.older_draft.get() };
        match draft {
            Some(draft) => storage.set_item(&key, &serde_json::to_string(&draft).unwrap_or_default()).ok(),
            None => storage.remove_item(&key).ok(),
        };
    }

    fn draft(self) -> Draft {
        let edit_of = |change: &Change| if let Change::Edit(edit) = change { Some(edit.clone()) } else { None };
        Draft {
            base: self.stored.get(),
            snapshot: Snapshot { text: self.text.get(), layout: self.layout.get() },
            edits: self.queue.read().iter().filter_map(edit_of).collect(),
        }
    }
}

fn storage() -> Option<Storage> {
    window().session_storage().ok().flatten()
}

/// Makes the field that is being typed in commit its text, which it does when it loses the focus.
pub fn commit_focused_field() {
    let focused = document().active_element().and_then(|element| element.dyn_into::<HtmlElement>().ok());
    if let Some(field) = focused.filter(|element| element.tag_name() == "INPUT") {
        field.blur().and_then(|()| field.focus()).ok();
    }
}
