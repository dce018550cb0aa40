//! `/certificates/expiry`: when certificates and CRLs expire, and which must be renewed by hand.

use std::collections::BTreeMap;

use thenward_model::ca::certificate::Ca;
use thenward_model::ca::expiry::{CaStatus, Expiry, ExpiryFilter, ExpiryKind, Renewal};

use super::{head, history_link, tag};
use crate::failure::Result;
use crate::live::Live;
use crate::pages::prelude::*;

const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[server(prefix = "/actions", endpoint = "expiries", input = leptos::server_fn::codec::Json)]
async fn read_expiries(filter: ExpiryFilter, cursor: Option<String>) -> Result<(Viewer, CaStatus, List<Expiry>)> {
    let backend = backend();
    Ok((backend.viewer().await?, backend.ca_status().await?, backend.expiries(&filter, Paging::at(cursor)).await?))
}

#[server(prefix = "/actions", endpoint = "extend-ca")]
async fn extend_ca() -> Result<()> {
    backend().extend_ca().await
}

#[component]
pub fn ExpiryPage() -> impl IntoView {
    let renewal = query("renewal");
    let month = query::<String>("month");
    let cursor = query::<String>("cursor");
    let extending = ServerAction::<ExtendCa>::new();
    let filter = move || ExpiryFilter { renewal: renewal.get(), month: month.get() };
    let data = load(move || (filter(), cursor.get()), |(filter, cursor)| read_expiries(filter, cursor));
    let content = move |(viewer, status, expiries): (Viewer, CaStatus, List<Expiry>)| {
        let filter = untrack(filter);
        let calendar = calendar(&status.months, &filter);
        view! { <div class="columns even"><div>{authority(&viewer, status, extending)}</div><div>{calendar}</div></div> {certificates(&viewer, &filter, expiries)} }.into_any()
    };
    view! { {head()} {refusal(extending.value())} {show(data, content)} }
}

/// Renders an expiry date, with the time remaining if someone needs to act.
pub fn due(expiry: &Expiry) -> AnyView {
    let Some(at) = expiry.expires_at else { return view! { <span class="quiet">"unknown"</span> }.into_any() };
    let days = (at - Live::get().now.get_untracked()).num_days();
    let alarm = expiry.alarm.map(|within| match within {
        0 => ("badge bad", "expired".to_owned()),
        _ => (if within <= 7 { "badge bad" } else { "badge warning" }, format!("in {}", count(days.max(0), "day"))),
    });
    view! { <span title=exact(at)>{date(at)}</span> " " {alarm.map(|(class, words)| view! { <span class=class>{words}</span> })} }.into_any()
}

/// Renders the expiry of the CA, the CRL and this server's certificate.
fn authority(viewer: &Viewer, status: CaStatus, extending: ServerAction<ExtendCa>) -> AnyView {
    let row = |expiry: Expiry| {
        let kind = match expiry.kind {
            ExpiryKind::Ca => "CA",
            ExpiryKind::Crl => "CRL",
            _ => "This server",
        };
        let renewal = if expiry.renewal == Renewal::Automatic { "renews itself" } else { "" };
        view! { <tr><td>{kind}</td><td class="prose">{expiry.name.clone()} {(expiry.ca == Ca::Site).then(|| tag("site CA"))}</td><td>{due(&expiry)} <span class="quiet">{renewal}</span></td></tr> }.into_any()
    };
    let extend = viewer.may(Permission::Administer).then(|| match status.is_root {
        true => view! {
            <Confirm label="Extend the CA" question="Its certificate will be good for 15 years from now. The key stays, so every certificate stays valid.">
                <ActionForm action=extending><button class="primary">"Extend it"</button></ActionForm>
            </Confirm>
        }
        .into_any(),
        false => view! { <Confirm label="Extend the CA" question="It is signed by a root, whose key this server does not hold. On the server, run:"><code>"thenward ca extend --data DIR --root-key root_key.pem"</code></Confirm> }.into_any(),
    });
    let refresh = viewer
        .may(Permission::Operate)
        .then(|| view! { <a class="button" href="/workflows/refresh-crl/run">"Refresh CRLs on nodes…"</a> });
    let remote = status.remote.map(|remote| view! { <p class="way quiet">"The site’s CA is at " {remote.url} ", and was read " {remote.read_at.map_or_else(|| "never".into_any(), ago)} "."</p> });
    view! {
        <section class="card">
            <header><h2>"What every node depends on"</h2></header>
            {table(&["What", "Of", "Expires"], status.infrastructure.into_iter().map(row).collect())}
            <p class="way"><span class="quiet">"Thenward’s CA has the fingerprint "</span> <code class="fingerprint">{status.fingerprint}</code></p>
            {remote}
            {(refresh.is_some() || extend.is_some()).then(|| view! { <div class="way actions">{refresh} {extend}</div> })}
        </section>
    }
    .into_any()
}

/// Renders a calendar with a row for each year in which anything expires, and a cell for each month.
fn calendar(months: &BTreeMap<String, BTreeMap<Renewal, u64>>, filter: &ExpiryFilter) -> AnyView {
    let mut years: Vec<_> = months.keys().filter_map(|month| Some(month.split_once('-')?.0)).collect();
    years.dedup();
    let cell = |month: String| {
        let Some(counts) = months.get(&month) else { return view! { <td /> }.into_any() };
        let total = counts.values().sum::<u64>();
        let is_chosen = filter.month.as_ref() == Some(&month);
        let path = here_with(&[("month", if is_chosen { "" } else { &month })]);
        view! { <td><a href=path data-noscroll aria-current=is_chosen.then_some("true") aria-label=format!("{total} in {month}")>{total} {share_bar(counts.clone())}</a></td> }.into_any()
    };
    let row = |year: &str| {
        view! { <tr><th scope="row">{year.to_owned()}</th> {(1..=12).map(|month| cell(format!("{year}-{month:02}"))).collect_view()}</tr> }.into_any()
    };
    let grid = match years.is_empty() {
        true => empty("No certificates yet", "Each appears here in the month that it expires.", None),
        false => table(&[&["Year"][..], &MONTHS].concat(), years.into_iter().map(row).collect()),
    };
    view! { <section class="card calendar"><header><h2>"Certificates, by the month that they expire"</h2></header> {grid}</section> }.into_any()
}

fn certificates(viewer: &Viewer, filter: &ExpiryFilter, expiries: List<Expiry>) -> AnyView {
    let choices =
        [Renewal::Manual, Renewal::Automatic, Renewal::Unused].map(|renewal| (renewal.to_string(), renewal.label()));
    let tabs = tabs(
        "renewal",
        filter.renewal.map_or("", Into::into),
        [(String::new(), "all".to_owned())].into_iter().chain(choices),
    );
    let is_renewable =
        |expiry: &&Expiry| expiry.has_agent && expiry.renewal != Renewal::Unused && expiry.kind != ExpiryKind::Image;
    let names: Vec<_> = expiries.items.iter().filter(is_renewable).map(|expiry| &expiry.name).collect();
    let renew = (viewer.may(Permission::Operate) && !names.is_empty()).then(|| {
        let path = link("/workflows/renew/run", &[("only", &selector_of(names.iter().copied()))]);
        view! { <a class="button last" href=path>{format!("Renew the {} with an agent…", names.len())}</a> }
    });
    let row = |expiry: &Expiry| {
        let tags = [
            (expiry.kind != ExpiryKind::Node).then(|| tag(expiry.kind.to_string())),
            (expiry.ca == Ca::Site).then(|| tag("site CA")),
        ];
        view! { <tr><td>{history_link(&expiry.name)} {tags}</td><td>{due(expiry)}</td><td>{badge(expiry.renewal)}</td><td class="code wide">{or_dash(expiry.serial.clone())}</td></tr> }.into_any()
    };
    let list = match expiries.total {
        0 => empty("None", "No certificate matches.", None),
        _ => (
            table(&["Name", "Expires", "Renewal", "Serial"], expiries.items.iter().map(row).collect()),
            pager(&expiries),
        )
            .into_any(),
    };
    view! { <div class="toolbar">{tabs} {renew}</div> <Card>{list}</Card> }.into_any()
}
