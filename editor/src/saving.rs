//! Saves the workflow, and takes in what someone else has saved meanwhile.

use leptos::prelude::*;
use thenward_model::executions::workflow::LayoutChange;
use thenward_ui::editor::{Snapshot, Store, StoreOutcome, Stored};

use crate::parts::Tone;
use crate::server::{Result, call};
use crate::{Change, Editor, places_of};

impl Editor {
    /// Saves the text and the layout, and returns whether that was done.
    pub(crate) async fn save(self) -> Result<bool> {
        let places = self.places.get_untracked();
        self.layout.update(|layout| layout.retain(|step, _| places.contains_key(step)));
        let sent = self.snapshot();
        let base = self.stored.get_untracked();
        let automatic = places_of(&self.checked.read_untracked(), &base.snapshot.layout);
        let request = Store {
            name: self.name.get_value(),
            source: sent.text.clone(),
            layout: LayoutChange::between(&base.snapshot.layout, &sent.layout, &automatic),
            based_on: base.version,
        };
        match call(&request).await? {
            StoreOutcome::Refused(conflict) => {
                self.conflict.set(Some(conflict));
                self.message.set(None);
                Ok(false)
            }
            StoreOutcome::Saved { stored, merged_with } => {
                let merged = merged_with.map(|who| format!(", together with the changes that {who} saved meanwhile"));
                let message = format!("Saved as version {}{}", stored.version, merged.unwrap_or_default());
                self.take_saved(&sent, stored);
                self.conflict.set(None);
                self.show_message(Tone::Good, message);
                Ok(true)
            }
        }
    }

    /// Goes on from what the server has stored, which may hold someone else's changes as well as those `sent`.
    fn take_saved(self, sent: &Snapshot, stored: Stored) {
        if stored.snapshot != *sent {
            // What was typed during the save lacks the other changes. With its old base, the next save merges again.
            if self.snapshot() != *sent {
                return;
            }
            self.take(stored.snapshot.clone());
            // Every earlier state lacks the other person's changes, so going back to one would silently undo them.
            self.history.write().past.clear();
        }
        self.stored.set(stored);
    }

    /// Replaces the text and the layout, as one step that can be undone.
    pub(crate) fn take(self, Snapshot { text, layout }: Snapshot) {
        self.push_undo();
        self.history.write().settled.clone_from(&text);
        self.text.set(text);
        self.layout.set(layout);
        self.change(Change::Check);
    }

    pub(crate) fn run_path(self) -> String {
        format!("/workflows/{}/run", self.name.read_value())
    }
}
