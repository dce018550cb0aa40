//! `/certificates`: waiting requests and decided certificates. The submodules hold its parts and the other tabs.

mod expiry;
mod history;
mod images;
mod policy;
mod queue;
mod tokens;

use thenward_model::ca::certificate::{Certificate, CertificateFilter, RequestSource};

pub use self::expiry::{ExpiryPage, due};
pub use self::images::ImagesPage;
pub use self::policy::PolicyPage;
pub use self::tokens::TokensPage;
use super::prelude::*;
use crate::failure::Result;

const TABS: [(&str, &str); 5] = [
    ("/certificates", "Requests and certificates"),
    ("/certificates/tokens", "Tokens"),
    ("/certificates/images", "Images"),
    ("/certificates/policy", "Policy"),
    ("/certificates/expiry", "Expiry"),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct CertificatesView {
    viewer: Viewer,
    filter: CertificateFilter,
    waiting: List<Certificate>,
    sources: Vec<RequestSource>,
    listed: List<Certificate>,
}

#[server(prefix = "/actions", endpoint = "certificates", input = leptos::server_fn::codec::Json)]
async fn read_certificates(filter: CertificateFilter, cursor: Option<String>) -> Result<CertificatesView> {
    use thenward_model::ca::certificate::CertificateState;

    let backend = backend();
    let in_state = |state| CertificateFilter { state, ..filter.clone() };
    let is_narrowed = in_state(None) != CertificateFilter::default();
    let waiting = match is_narrowed {
        true => backend.certificates(&in_state(Some(CertificateState::Requested)), Paging::default()).await?,
        false => backend.queue().await?,
    };
    // A search and a single name's history both cover every state.
    let filter = in_state(filter.state.or((!is_narrowed).then_some(CertificateState::Signed)));
    let listed = backend.certificates(&filter, Paging::at(cursor)).await?;
    Ok(CertificatesView {
        viewer: backend.viewer().await?,
        filter,
        waiting,
        sources: backend.request_sources().await?,
        listed,
    })
}

#[component]
pub fn CertificatesPage() -> impl IntoView {
    let state = query("state");
    let name = query::<String>("name");
    let search = query::<String>("search");
    let source = query::<String>("source");
    let cursor = query::<String>("cursor");
    let filter =
        move || CertificateFilter { state: state.get(), name: name.get(), search: search.get(), source: source.get() };
    let data = load(move || (filter(), cursor.get()), |(filter, cursor)| read_certificates(filter, cursor));
    let actions = queue::Actions::new();
    let revoking = ServerAction::<history::Revoke>::new();
    let content = move |CertificatesView { viewer, filter, waiting, sources, listed }| {
        let may_sign = viewer.may(Permission::Sign);
        let queue = (waiting.total > 0 || (filter.name.is_none() && filter.search.is_none()))
            .then(|| queue::card(waiting, &sources, filter.source.as_deref(), may_sign.then_some(actions)));
        (queue, history::section(&filter, listed, may_sign.then_some(revoking))).into_any()
    };
    view! { {head()} {actions.replies()} {history::reply(revoking)} {show(data, content)} }
}

fn head() -> AnyView {
    view! { <PageHead title="Certificates" /> {section_tabs("Certificates", &TABS)} }.into_any()
}

pub fn history_path(name: &str) -> String {
    link("/certificates", &[("name", name)])
}

fn history_link(name: &str) -> AnyView {
    view! { <a class="name" href=history_path(name)>{shorten(name, 100)}</a> }.into_any()
}

/// Describes a granted role and environment, such as "web in staging".
fn grant_words(role: Option<String>, environment: Option<String>) -> Option<String> {
    Some(role.into_iter().chain(environment.map(|name| format!("in {name}"))).collect::<Vec<_>>().join(" "))
        .filter(|words| !words.is_empty())
}

fn tag(text: impl Into<String>) -> AnyView {
    view! { " " <span class="tag">{text.into()}</span> }.into_any()
}
