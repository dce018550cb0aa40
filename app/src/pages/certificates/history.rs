//! The list of decided certificates, by serial. One name's history is split wherever its key changed.

use leptos_router::components::Form;
use thenward_model::ca::certificate::CertificateState::{Expired, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate, CertificateFilter};

use super::{grant_words, history_link, tag};
use crate::failure::Result;
use crate::pages::prelude::*;

/// Revokes a certificate. Returns a note if there was nothing left to revoke.
#[server(prefix = "/actions", endpoint = "revoke-certificate")]
pub async fn revoke(name: String, serial: Option<String>) -> Result<Option<String>> {
    Ok(backend().revoke_certificate(&name, typed(serial).as_deref()).await?.note)
}

pub fn reply(revoking: ServerAction<Revoke>) -> AnyView {
    (move || revoking.value().get().map(|answer| answer.map_or_else(failure, |note| note.map(warning).into_any())))
        .into_any()
}

pub fn section(
    filter: &CertificateFilter,
    listed: List<Certificate>,
    revoking: Option<ServerAction<Revoke>>,
) -> AnyView {
    let is_narrowed = CertificateFilter { state: None, ..filter.clone() } != CertificateFilter::default();
    let states = [Signed, Revoked, Expired, Rejected];
    let tabs = match is_narrowed {
        true => state_tabs(filter.state, &states),
        false => {
            tabs("state", filter.state.map_or("", Into::into), states.map(|state| (state.to_string(), state.label())))
        }
    };
    let mut rows = Vec::new();
    let mut newer_key = None;
    for certificate in listed.items.iter().filter(|certificate| certificate.state != Requested) {
        // An imported certificate whose file was missing has no key on record, and did not have the current one's key.
        let key = (filter.name.is_some() && certificate.serial.is_some()).then_some(&certificate.key_fingerprint);
        if key.is_some_and(|key| newer_key.replace(key).is_some_and(|newer| newer != key)) {
            rows.push(view! { <tr class="folded"><td colspan="7">"Rebuilt: what is below was another machine’s key"</td></tr> }.into_any());
        }
        rows.push(row(certificate.clone(), revoking));
    }
    let list = match rows.is_empty() {
        true => empty(
            "None",
            if is_narrowed {
                "No certificate matches.".into()
            } else {
                format!("No certificate is {}.", filter.state.unwrap_or(Signed))
            },
            None,
        ),
        false => (table(&["Name", "State", "Serial", "Role", "Decided", "Expires", ">Action"], rows), pager(&listed))
            .into_any(),
    };
    let search = filter.search.clone();
    let title = filter.name.as_ref().map(|name| format!("History of {name}"));
    view! {
        <div class="toolbar">
            {tabs}
            <Form action="/certificates" noscroll=true attr:class="search last">
                <input name="search" type="search" value=search aria-label="Search certificates" placeholder="A name or a serial" autocomplete="off" />
                <button>"Search"</button>
            </Form>
        </div>
        <section class="card">{title.map(|title| view! { <header><h2>{title}</h2> <a href="/certificates">"All certificates"</a></header> })} {list}</section>
    }
    .into_any()
}

pub fn revoke_button(certificate: &Certificate, consequence: String, revoking: ServerAction<Revoke>) -> AnyView {
    let fields =
        (hidden("name", &certificate.name), hidden("serial", certificate.serial.as_deref().unwrap_or_default()));
    (certificate.state == Signed)
        .then(|| view! { <Confirm label="Revoke" question=consequence><ActionForm action=revoking>{fields} <button class="danger">"Revoke it"</button></ActionForm></Confirm> })
        .into_any()
}

fn row(mut certificate: Certificate, revoking: Option<ServerAction<Revoke>>) -> AnyView {
    let consequence = match certificate.superseded {
        true => format!("Only this older certificate of {} is revoked.", certificate.name),
        false => format!("{} will be disconnected, and must enrol again with a new key.", certificate.name),
    };
    let revoke = revoking.map(|revoking| revoke_button(&certificate, consequence, revoking));
    let tags = [
        (certificate.ca == Ca::Site, "site CA"),
        (certificate.superseded && certificate.state == Signed, "superseded"),
    ];
    let is_by_policy = certificate.decided_by.as_deref() == Some(thenward_model::ca::policy::POLICY_ACTOR);
    let why = match (is_by_policy, certificate.verdict, certificate.decided_by) {
        (true, Some(verdict), _) if verdict.action != thenward_model::ca::policy::Ruling::Hold => Some(verdict.reason),
        (_, _, who) => who.map(|who| format!("by {}", who.trim_matches(['(', ')']))),
    };
    let [role, environment] = ["pp_role", "pp_environment"].map(|name| certificate.claims.extensions.remove(name));
    let unknown = certificate.serial.is_some() || certificate.state == Signed;
    let expires = certificate.expires_at.map(date).or(unknown.then(|| "unknown".into()));
    view! {
        <tr>
            <td>{history_link(&certificate.name)} {tags.map(|(applies, text)| applies.then(|| tag(text)))}</td>
            <td>{badge(certificate.state)}</td>
            <td class="code" title=certificate.fingerprint>{or_dash(certificate.serial)}</td>
            <td>{or_dash(grant_words(role, environment).map(|words| shorten(&words, 60)))}</td>
            <td class="wide">{certificate.decided_at.map(ago)} " " <span class="quiet">{why}</span></td>
            <td>{or_dash(expires)}</td>
            <td class="end">{revoke}</td>
        </tr>
    }
    .into_any()
}
