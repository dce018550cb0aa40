//! Protects unsaved work: a draft survives leaving the page, and a save conflict keeps both versions.

use leptos::prelude::*;

use super::{Change, Editor, Stored};
use crate::ui::{Tone, diff};

impl Editor {
    /// Restores any draft from the tab's session storage, then keeps it there with the version that it is based on.
    pub(super) fn keep_draft(self) {
        Effect::new(move |first: Option<()>| {
            let Ok(Some(storage)) = window().session_storage() else { return };
            let key = format!("draft/{}", self.name.read_value());
            let kept =
                storage.get_item(&key).ok().flatten().and_then(|json| serde_json::from_str::<Stored>(&json).ok());
            if let Some(Stored { version, snapshot }) =
                kept.filter(|kept| first.is_none() && kept.snapshot != self.snapshot())
            {
                self.stored.write().version = version;
                self.layout.set(snapshot.layout);
                self.replace_text(snapshot.text);
                self.show_message(Tone::Warning, "Your unsaved changes are back. Undo discards them");
            }
            let version = self.stored.read().version;
            // If the browser refuses storage, the only consequence is that no draft is kept.
            if (self.text.get(), self.layout.get())
                == self.stored.with(|stored| (stored.snapshot.text.clone(), stored.snapshot.layout.clone()))
            {
                storage.remove_item(&key).ok();
            } else {
                storage
                    .set_item(
                        &key,
                        &serde_json::to_string(&Stored { version, snapshot: self.snapshot() }).unwrap_or_default(),
                    )
                    .ok();
            }
        });
    }
}

/// Renders the diff against someone else's newer version, with buttons that choose which version to keep.
pub fn conflict(editor: Editor) -> AnyView {
    let resolve = move |keep_mine: bool| {
        let Some((theirs, _)) = editor.conflict.write().take() else { return };
        editor.stored.set(theirs.clone());
        if keep_mine {
            return editor.change(Change::Save(None));
        }
        editor.layout.set(theirs.snapshot.layout);
        editor.replace_text(theirs.snapshot.text);
    };
    let card = move |(theirs, difference): (Stored, String)| {
        view! {
            <section class="card" role="alert">
                <header>
                    <h2>{format!("Not saved: someone else has saved version {}. Yours differs from it like this", theirs.version)}</h2>
                    <div class="actions">
                        <button title="Undo brings yours back" on:click=move |_| resolve(false)>"Take theirs"</button>
                        <button title="Theirs stays in the history" on:click=move |_| resolve(true)>"Save mine after it"</button>
                    </div>
                </header>
                {diff(&difference)}
            </section>
        }
    };
    (move || editor.conflict.get().map(card)).into_any()
}
