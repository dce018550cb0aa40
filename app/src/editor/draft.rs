//! Not losing work: an unsaved draft outlives the page, and a conflict keeps both sides.

use leptos::prelude::*;

use super::{Change, Editor, Stored};
use crate::ui::{Tone, diff};

impl Editor {
    /// In the tab's own storage, with the version that it is based on.
    pub(super) fn keep_draft(self) {
        Effect::new(move |first: Option<()>| {
            let (Ok(Some(storage)), key) = (window().session_storage(), format!("draft/{}", self.name.read_value()))
            else {
                return;
            };
            let kept =
                storage.get_item(&key).ok().flatten().and_then(|json| serde_json::from_str::<Stored>(&json).ok());
            if let Some(Stored { version, snapshot }) =
                kept.filter(|kept| first.is_none() && kept.snapshot != self.snapshot())
            {
                self.stored.write().version = version;
                self.layout.set(snapshot.layout);
                self.replace_text(snapshot.text);
                self.say(Tone::Warning, "Your unsaved changes are back. Undo discards them");
            }
            let version = self.stored.read().version;
            // Where storage is refused there is no draft, and nothing worse.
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
