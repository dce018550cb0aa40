//! The cards above the editor, which ask for a decision: a conflict, an older draft, or an ended session.

use leptos::prelude::*;
use thenward_ui::editor::{Conflict, Stored};

use crate::draft::Draft;
use crate::parts::diff;
use crate::server::Failure;
use crate::{Change, Editor};

pub fn notices(editor: Editor) -> AnyView {
    (
        move || editor.outage.get().map(|failure| outage(editor, &failure)),
        move || editor.older_draft.get().map(|draft| older_draft(editor, draft)),
        move || editor.conflict.get().map(|found| conflict(editor, found)),
    )
        .into_any()
}

fn card(title: String, buttons: impl IntoAny, details: impl IntoAny) -> AnyView {
    view! {
        <section class="card" role="alert">
            <header><h2>{title}</h2> <div class="actions">{buttons.into_any()}</div></header>
            {details.into_any()}
        </section>
    }
    .into_any()
}

fn outage(editor: Editor, failure: &Failure) -> AnyView {
    let path = format!("/sign-in?next=/workflows/{}%3Fnew%3Dtrue", editor.name.read_value());
    let leave = move |_| editor.is_signing_in.set_value(true);
    let sign_in = view! { <a class="button primary" href=path on:click=leave>"Sign in"</a> };
    let title = format!("{}, so nothing is saved. Your changes are kept in this tab", failure.message);
    card(title, failure.is_signed_out().then_some(sign_in), ())
}

fn older_draft(editor: Editor, draft: Draft) -> AnyView {
    let title = match draft.base.version {
        0 => "This tab has unsaved changes from before the workflow was saved".to_owned(),
        version => format!("This tab has unsaved changes to version {version}"),
    };
    let resume = move |_| {
        editor.older_draft.set(None);
        editor.resume(draft.clone());
    };
    let buttons = view! {
        <button on:click=move |_| editor.older_draft.set(None)>"Discard them"</button>
        <button title="A save then merges them with this version" on:click=resume>"Bring them back"</button>
    };
    card(title, buttons, ())
}

fn conflict(editor: Editor, conflict: Conflict) -> AnyView {
    let save_over = move |base: Stored| {
        editor.conflict.set(None);
        editor.stored.set(base);
        editor.change(Change::Save);
    };
    let Conflict::Overlaps { theirs, saved_by, diff: difference } = conflict else {
        let save_again = move |_| save_over(Stored { version: 0, snapshot: Default::default() });
        let title = "Not saved: someone has deleted or renamed this workflow".to_owned();
        return card(title, view! { <button on:click=save_again>"Save it as a new workflow"</button> }, ());
    };
    let title = format!(
        "Not saved: {saved_by} has saved version {}, which changes the same lines. Your version differs as shown below",
        theirs.version
    );
    let theirs = StoredValue::new(theirs);
    let take_theirs = move |_| {
        editor.conflict.set(None);
        editor.take(theirs.get_value().snapshot);
        editor.stored.set(theirs.get_value());
    };
    let keep_mine = move |_| {
        // The boxes that only they have moved stay where they put them.
        let layout = editor.stored.get_untracked().snapshot.layout;
        let mut base = theirs.get_value();
        base.snapshot.layout = layout;
        save_over(base);
    };
    let buttons = view! {
        <button title="Undo brings yours back" on:click=take_theirs>"Take theirs"</button>
        <button title="Theirs stays in the history" on:click=keep_mine>"Save mine after it"</button>
    };
    card(title, buttons, diff(&difference))
}
