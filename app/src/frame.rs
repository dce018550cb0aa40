//! The frame around every page after sign-in: navigation, banners and the account menu.

use leptos::prelude::*;
use leptos_router::components::{A, Outlet};
use serde::{Deserialize, Serialize};
use thenward_model::automation::trigger::Automation;
use thenward_model::core::rights::{Identity, Permission};

use crate::failure::Result;
use crate::live::{Connection, Live, load};
use crate::ui::icon::{self, Icon};

/// The navigation links. Each is offered only to users who have its permission.
const SECTIONS: [(&str, &str, Icon, Permission); 15] = [
    ("/", "Overview", icon::OVERVIEW, Permission::ReadWithinLimit),
    ("/nodes", "Nodes", icon::NODES, Permission::ReadWithinLimit),
    ("/facts", "Facts", icon::FACTS, Permission::ReadWithinLimit),
    ("/roles", "Roles", icon::ROLES, Permission::ReadWithinLimit),
    ("/certificates", "Certificates", icon::CERTIFICATES, Permission::Read),
    ("/timeline", "Timeline", icon::TIMELINE, Permission::ReadWithinLimit),
    ("/workflows", "Workflows", icon::WORKFLOWS, Permission::ReadWithinLimit),
    ("/executions", "Executions", icon::PLAY, Permission::ReadWithinLimit),
    ("/automation", "Automation", icon::AUTOMATION, Permission::Read),
    ("/groups", "Groups", icon::GROUPS, Permission::Read),
    ("/machines", "Machines", icon::CLOUD, Permission::Read),
    ("/events", "Events", icon::EVENTS, Permission::ReadWithinLimit),
    ("/sources", "Sources", icon::SOURCES, Permission::Read),
    ("/servers", "Servers", icon::SERVERS, Permission::Read),
    ("/access", "Access", icon::APPROVAL, Permission::Administer),
];

/// The signed-in user, and the server state that every page shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Viewer {
    pub identity: Identity,
    pub waiting_requests: u64,
    /// The URL at which agents reach this server.
    pub fleet_url: String,
    /// Messages to show on every page.
    pub banners: Vec<String>,
    pub automation: Automation,
}

impl Viewer {
    /// Returns whether to offer a control to this user. The services, not this check, decide what is allowed.
    pub(crate) fn may(&self, permission: Permission) -> bool {
        self.identity.rights.allow(permission)
    }
}

#[server(prefix = "/actions", endpoint = "viewer")]
pub async fn read_viewer() -> Result<Viewer> {
    crate::backend::backend().viewer().await
}

#[server(prefix = "/actions", endpoint = "sign-out")]
async fn sign_out() -> Result<()> {
    crate::backend::backend().sign_out().await?;
    leptos_axum::redirect("/sign-in");
    Ok(())
}

/// The layout of every signed-in page. It also starts live updates.
#[component]
pub fn Frame() -> impl IntoView {
    let live = Live::provide();
    let viewer = load(|| (), |()| read_viewer());
    let with_viewer = move |render: fn(Viewer) -> AnyView| {
        view! { <Transition>{move || viewer.get().and_then(Result::ok).map(render)}</Transition> }
    };
    let connection = move || <&str>::from(live.connection.get());
    let link = move |(path, label, icon, needs): (&'static str, &'static str, Icon, Permission)| {
        // The count has no `Transition` of its own: the server would number a nested one differently and break
        // hydration.
        let waiting = move || viewer.get().and_then(Result::ok).filter(|_| path == "/certificates").map(waiting_count);
        let link = move || view! { <A href=path exact={path == "/"}>{icon.view()} <span>{label}</span> {waiting}</A> };
        // `Show` redraws the link only when the condition changes, so that the link keeps the focus.
        let is_offered = move || {
            needs == Permission::ReadWithinLimit
                || viewer.get().is_some_and(|it| it.ok().is_none_or(|viewer| viewer.may(needs)))
        };
        view! { <Transition><Show when=is_offered>{link()}</Show></Transition> }
    };
    view! {
        <div class="frame" data-connection=connection>
            <a class="skip" href="#page" rel="external">"Skip to the page"</a>
            <header class="side">
                <a class="brand" href="/">{icon::BRAND.view()} "Thenward"</a>
                {crate::pages::jump_box()}
                <nav aria-label="Sections">{SECTIONS.map(link)}</nav>
                {with_viewer(account)}
            </header>
            <main id="page">
                <Show when=move || live.connection.get() == Connection::Lost>
                    <p class="banner lost" role="alert">"The connection to the server is lost, so this page may be out of date. Trying again…"</p>
                </Show>
                {with_viewer(banners)}
                <Outlet />
            </main>
        </div>
    }
}

fn waiting_count(viewer: Viewer) -> AnyView {
    let count = viewer.waiting_requests;
    (count > 0).then(|| view! { <b class="count" title="Requests waiting">{count}</b> }).into_any()
}

fn banners(viewer: Viewer) -> AnyView {
    let Automation { paused, partition, stopped, .. } = viewer.automation;
    let holds = [
        partition.map(|partition| {
            format!("A partition is suspected, so nothing is decommissioned automatically. {}.", partition.reason)
        }),
        paused.map(|pause| format!("{} has paused all automation.", pause.by)),
        (!stopped.is_empty()).then(|| format!("Stopped: {}.", stopped.join(", "))),
    ];
    let hold = |text: String| view! { <p class="banner held">{text} " " <a href="/automation">"Review"</a></p> };
    let plain = viewer.banners.into_iter().map(|text| view! { <p class="banner">{text}</p> });
    (plain.collect_view(), holds.into_iter().flatten().map(hold).collect_view()).into_any()
}

fn account(viewer: Viewer) -> AnyView {
    let Identity { name, rights } = viewer.identity;
    let access = format!("{}{}", if rights.is_limited() { "limited " } else { "" }, rights.access);
    view! {
        <form class="account" method="post" action="/actions/sign-out">
            <a href="/account"><b>{name}</b> <small>{access}</small></a>
            <button class="plain">"Sign out"</button>
        </form>
    }
    .into_any()
}
