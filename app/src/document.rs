//! The HTML around the pages.

use leptos::prelude::*;
use leptos_meta::MetaTags;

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
    let page = view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>{head(assets)} <title>"Not done · Thenward"</title></head>
            <body>
                <main class="gate">
                    <h1>"That was not done"</h1>
                    {crate::ui::failure(failure)}
                    <p class="quiet">"Use the browser’s Back button to return to what you typed."</p>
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
