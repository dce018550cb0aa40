//! The HTML around the pages.

use leptos::prelude::*;
use leptos_meta::MetaTags;

use crate::failure::Notice;
use crate::{App, Failure};

/// Where the embedded files are served.
#[derive(Debug, Clone, Copy)]
pub struct Assets {
    pub folder: &'static str,
    pub has_bundle: bool,
}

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

/// The answer to a plain form that was refused. Going back keeps what was typed.
pub fn failure_document(assets: Assets, failure: Failure) -> String {
    answer(assets, "That was not done", (crate::ui::failure(failure), way_back()).into_any())
}

pub fn refused_sign_in_document(assets: Assets, failure: Failure) -> String {
    answer(
        assets,
        "You are not signed in",
        view! { {crate::ui::failure(failure)} <p><a href="/sign-in">"Try again"</a></p> }.into_any(),
    )
}

pub fn notice_document(assets: Assets, notice: Notice) -> String {
    answer(assets, "The answer", (crate::ui::notice(notice), way_back()).into_any())
}

fn way_back() -> impl IntoView {
    view! { <p class="quiet">"Use the browser’s Back button to return to what you typed."</p> }
}

fn answer(assets: Assets, heading: &'static str, content: AnyView) -> String {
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
