//! Thenward's pages. They know the model and the [`Backend`] trait, and no SQL.
//!
//! Every page is rendered on the server, and its forms work as plain forms. The browser bundle adds
//! live updates and the editor.

#[cfg(feature = "ssr")]
mod backend;
#[cfg(feature = "ssr")]
mod document;
mod editor;
mod failure;
mod frame;
mod graph;
mod live;
mod pages;
mod ui;

use leptos::prelude::*;
use leptos_meta::Title;
use leptos_router::components::{ParentRoute, Route, Router, Routes};
use leptos_router::path;

#[cfg(feature = "ssr")]
pub use self::backend::Backend;
#[cfg(feature = "ssr")]
pub use self::document::{Assets, document, failure_document, notice_document, refused_sign_in_document};
pub use self::failure::Failure;
pub use self::frame::Viewer;
#[cfg(feature = "ssr")]
pub use self::pages::own_page;

/// The root component, which maps each route to its page.
#[component]
fn App() -> impl IntoView {
    leptos_meta::provide_meta_context();
    view! {
        <Title formatter=|page: String| ui::escape_raw_text(format!("{page} · Thenward")) />
        <Router>
            <Routes fallback=pages::NotFound>
                <Route path=path!("sign-in") view=pages::SignIn />
                <Route path=path!("setup") view=pages::Setup />
                <Route path=path!("welcome") view=pages::Welcome />
                <ParentRoute path=path!("") view=frame::Frame>
                    <Route path=path!("") view=pages::Overview />
                    <Route path=path!("search") view=pages::Search />
                    <Route path=path!("nodes") view=pages::Nodes />
                    <Route path=path!("nodes/:name") view=pages::Node />
                    <Route path=path!("nodes/:name/runs/:id") view=pages::Report />
                    <Route path=path!("nodes/:name/decommission") view=pages::Decommission />
                    <Route path=path!("events") view=pages::Events />
                    <Route path=path!("events/:id") view=pages::Event />
                    <Route path=path!("automation") view=pages::Triggers />
                    <Route path=path!("automation/subscriptions") view=pages::Subscriptions />
                    <Route path=path!("automation/destinations") view=pages::Destinations />
                    <Route path=path!("groups") view=pages::Groups />
                    <Route path=path!("groups/:name") view=pages::Group />
                    <Route path=path!("machines") view=pages::Machines />
                    <Route path=path!("machines/hosts") view=pages::Hosts />
                    <Route path=path!("machines/checks") view=pages::Checks />
                    <Route path=path!("facts") view=pages::Facts />
                    <Route path=path!("roles") view=pages::Roles />
                    <Route path=path!("roles/:name") view=pages::Role />
                    <Route path=path!("sources") view=pages::Sources />
                    <Route path=path!("servers") view=pages::Servers />
                    <Route path=path!("timeline/code") view=pages::Code />
                    <Route path=path!("timeline/resources") view=pages::ResourceChanges />
                    <Route path=path!("certificates") view=pages::Certificates />
                    <Route path=path!("certificates/tokens") view=pages::Tokens />
                    <Route path=path!("certificates/images") view=pages::Images />
                    <Route path=path!("certificates/policy") view=pages::Policy />
                    <Route path=path!("certificates/expiry") view=pages::Expiry />
                    <Route path=path!("timeline") view=pages::Timeline />
                    <Route path=path!("workflows") view=pages::Workflows />
                    <Route path=path!("workflows/:name") view=pages::Workflow />
                    <Route path=path!("workflows/:name/run") view=pages::Run />
                    <Route path=path!("workflows/:name/history") view=pages::History />
                    <Route path=path!("executions") view=pages::Executions />
                    <Route path=path!("executions/:id") view=pages::Execution />
                    <Route path=path!("access") view=pages::Users />
                    <Route path=path!("access/tokens") view=pages::ApiTokens />
                    <Route path=path!("access/audit") view=pages::Audit />
                    <Route path=path!("account") view=pages::Account />
                    <Route path=path!("reference") view=pages::Reference />
                </ParentRoute>
            </Routes>
        </Router>
    }
}

/// The browser bundle's entry point, which attaches the app to the server's HTML.
#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    console_error_panic_hook::set_once();
    leptos::mount::hydrate_body(App);
}
