//! The HTML document around a page, and the documents that answer a form which was sent without scripts.

use maud::{DOCTYPE, Markup, html};
use thenward_ui::icon::BRAND;

use crate::page::Updates;
use crate::ui::{hidden, icon};
use crate::{Answer, Failure, Fields};

/// The embedded static files.
#[derive(Debug, Clone, Copy)]
pub struct Assets {
    pub folder: &'static str,
    /// The modules that `start.js` imports. A page names them all, so that the browser fetches them side by side.
    pub modules: &'static [&'static str],
    /// Whether the editor is among the files.
    pub has_bundle: bool,
}

pub(crate) struct Document<'a> {
    pub title: &'a str,
    /// How the page keeps up to date. It is `None` for a page outside the frame, which follows no events.
    pub updates: Option<Updates>,
    pub has_editor: bool,
    pub body: Markup,
}

impl Document<'_> {
    pub fn render(self, Assets { folder, modules, has_bundle }: Assets) -> String {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Thenward" }
                    link rel="icon" href={ (folder) "/icon.svg" };
                    link rel="stylesheet" href={ (folder) "/style.css" };
                    @for module in modules { link rel="modulepreload" href={ (folder) "/" (module) }; }
                    script type="module" src={ (folder) "/start.js" } {}
                    @if self.has_editor && has_bundle { script type="module" src={ (folder) "/open-editor.js" } {} }
                }
                body data-updates=[self.updates.map(<&str>::from)] { (self.body) }
            }
        };
        document.into_string()
    }
}

/// Renders the layout of a page that is shown without the menu.
pub(crate) fn standalone(title: &str, content: Markup) -> Markup {
    html! {
        main.gate {
            span.brand { (icon(BRAND)) "Thenward" }
            h1 { (title) }
            (content)
        }
    }
}

/// Renders the response to a plain form that was refused. It suggests the Back button, which keeps what was typed.
pub fn failure_document(assets: Assets, failure: &Failure) -> String {
    let content = html! {
        (failure)
        @if let Some(location) = &failure.location { p { a href=(location) { "See it as it is now" } } }
        @if *failure == Failure::signed_out() { p { a href="/sign-in" target="_blank" { "Sign in, in another tab" } } }
        (back_button_hint())
    };
    standalone_document(assets, "That was not done", content)
}

/// Renders the response to a plain form whose answer must be read.
pub fn answer_document(assets: Assets, answer: &Answer, form: &Fields) -> String {
    let content = html! {
        @if answer.is_done {
            (answer)
            @if let Some(location) = &answer.location { p { a href=(location) { "Continue" } } }
        } @else {
            // A preview can hold a button, which sends the same values again.
            form method="post" { @for (name, value) in form.pairs() { (hidden(name, value)) } (answer) }
        }
        (back_button_hint())
    };
    standalone_document(assets, if answer.is_done { "That was done" } else { "Nothing was changed yet" }, content)
}

/// Renders the response to a refused sign-in, with a link to try again.
pub fn refused_sign_in_document(assets: Assets, failure: &Failure) -> String {
    standalone_document(assets, "You are not signed in", html! { (failure) p { a href="/sign-in" { "Try again" } } })
}

fn back_button_hint() -> Markup {
    html! { p.quiet { "Use the browser’s Back button to return to the form." } }
}

fn standalone_document(assets: Assets, title: &str, content: Markup) -> String {
    Document { title, updates: None, has_editor: false, body: standalone(title, content) }.render(assets)
}
