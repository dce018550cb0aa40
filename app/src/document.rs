//! The HTML document around the pages, and the standalone documents that answer plain form posts.

use leptos::prelude::*;
use leptos_meta::MetaTags;

use crate::failure::Notice;
use crate::{App, Failure};

/// The location of the embedded static files, and whether the browser bundle is among them.
#[derive(Debug, Clone, Copy)]
pub struct Assets {
    pub folder: &'static str,
    pub has_bundle: bool,
}

/// Renders the HTML document that contains the app.
pub fn document(assets: Assets) -> impl IntoView {
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                {head(assets)}
                {assets.has_bundle.then(|| view! { <script type="module" src=format!("{}/start.js", assets.folder) /> })}
                <MetaTags />
            </head>
            <body>
                <App />
            </body>
        </html>
    }
}

/// Renders the response to a plain form that was refused. It suggests the Back button, which keeps what was typed.
pub fn failure_document(assets: Assets, failure: Failure) -> String {
    standalone_document(assets, "That was not done", (crate::ui::failure(failure), back_button_hint()).into_any())
}

/// Renders the response to a refused sign-in, with a link to try again.
pub fn refused_sign_in_document(assets: Assets, failure: Failure) -> String {
    standalone_document(
        assets,
        "You are not signed in",
        view! { {crate::ui::failure(failure)} <p><a href="/sign-in">"Try again"</a></p> }.into_any(),
    )
}

/// Renders the response to a plain form whose result is a notice.
pub fn notice_document(assets: Assets, notice: Notice) -> String {
    standalone_document(assets, "The answer", (crate::ui::notice(notice), back_button_hint()).into_any())
}

fn back_button_hint() -> impl IntoView {
    view! { <p class="quiet">"Use the browser’s Back button to return to what you typed."</p> }
}

fn standalone_document(assets: Assets, heading: &'static str, content: AnyView) -> String {
    let page = view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>{head(assets)} <title>{format!("{heading} · Thenward")}</title></head>
            <body>
                <main class="gate">
                    <h1>{heading}</h1>
                    {content}
                </main>
            </body>
        </html>
    };
    page.to_html()
}

fn head(assets: Assets) -> impl IntoView {
    view! {
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <link rel="icon" href=format!("{}/icon.svg", assets.folder) />
        <link rel="stylesheet" href=format!("{}/style.css", assets.folder) />
    }
}
