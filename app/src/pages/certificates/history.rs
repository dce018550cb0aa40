//! The list of decided certificates. One name's history is split wherever its key changed.

use thenward_model::ca::certificate::CertificateState::{Expired, Rejected, Requested, Revoked, Signed};
use thenward_model::ca::certificate::{Ca, Certificate, CertificateFilter};
use thenward_model::ca::policy::{POLICY_ACTOR, Ruling};
use thenward_model::fleet::role::Choice;

use super::{grant_words, history_link};
use crate::pages::prelude::*;

const HEADINGS: [&str; 7] = ["Name", "State", "Serial", "Role", "Decided", "Expires", ">Action"];

pub async fn revoke(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let revocation = visit.services.certificates.revoke_certificate(&visit.actor, name, form.get("serial")).await?;
    Ok(match revocation.note {
        Some(note) => Answer::done(note).as_warning(),
        None => Answer::done(format!("The certificate of {name} is revoked.")),
    })
}

/// `is_narrowed` says whether the filter has a condition besides its state.
pub fn section(visit: &Visit, filter: &CertificateFilter, is_narrowed: bool, listed: &List<Certificate>) -> Markup {
    let states = [Signed, Revoked, Expired, Rejected];
    let state = filter.state.unwrap_or(Signed);
    let advice = if is_narrowed { "No certificate matches.".to_owned() } else { format!("No certificate is {state}.") };
    let table = Table::new(&HEADINGS, rows(visit, filter, listed))
        .class("certificates")
        .or_empty(empty("None", &advice))
        .footer(pager(visit, listed));
    let search = html! {
        (filter_input(visit, "search", "Search certificates", "A name or a serial"))
        button { "Search" }
    };
    let may_read_all = visit.may(Permission::Read);
    let all = html! { @if may_read_all { a href="/certificates" { "All certificates" } } };
    html! {
        div.toolbar data-key="states" {
            @if is_narrowed {
                (state_tabs(visit, filter.state, &states))
            } @else {
                (tabs(visit, "state", state.into(), states.map(|state| (state.to_string(), state.label()))))
            }
            @if may_read_all { div.last { (filter_form(visit, &["search", "name", "source", "state"], search)) } }
        }
        @match &filter.name {
            Some(name) => (card_with(&format!("History of {name}"), all, table)),
            None => (card(table)),
        }
    }
}

/// Renders the button that revokes a certificate, if it is valid and the visitor may.
pub fn revoke_button(visit: &Visit, certificate: &Certificate, consequence: &str) -> Markup {
    if certificate.state != Signed || certificate.is_presented() || !visit.may(Permission::Sign) {
        return html! {};
    }
    Form::action("revoke-certificate")
        .about("name", &certificate.name)
        .about("serial", certificate.serial.as_deref().unwrap_or_default())
        .confirm_danger("Revoke", consequence, "Revoke it")
}

fn rows(visit: &Visit, filter: &CertificateFilter, listed: &List<Certificate>) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut newer_key = None;
    for certificate in listed.items.iter().filter(|certificate| certificate.state != Requested) {
        // An imported certificate whose file was missing has no key on record, and did not have the current one's key.
        let key = (filter.name.is_some() && certificate.serial.is_some()).then_some(&certificate.key_fingerprint);
        if key.is_some_and(|key| newer_key.replace(key).is_some_and(|newer| newer != key)) {
            let cell = html! {
                td colspan=(HEADINGS.len()) { "Rebuilt: the certificates below are from the previous machine" }
            };
            rows.push(Row::new(format!("above {}", certificate.id), cell).class("folded"));
        }
        rows.push(row(visit, certificate));
    }
    rows
}

fn row(visit: &Visit, certificate: &Certificate) -> Row {
    let Certificate { name, state, claims, .. } = certificate;
    let consequence = if certificate.superseded {
        format!("Only this older certificate of {name} is revoked.")
    } else {
        format!("{name} will be disconnected, and must enrol again with a new key.")
    };
    let grant = Choice {
        role: claims.extensions.get("pp_role").cloned(),
        environment: claims.extensions.get("pp_environment").cloned(),
    };
    let was_issued = certificate.serial.is_some() || *state == Signed;
    let expiry = certificate.expires_at.map(|at| visit.date(at)).or(was_issued.then(|| "unknown".to_owned()));
    let cells = html! {
        td.long-name {
            (history_link(name))
            @if certificate.ca == Ca::Site { (tag("site CA")) }
            @if certificate.superseded && *state == Signed { (tag("superseded")) }
        }
        td { (badge(*state)) }
        td.code title=(certificate.fingerprint) { (or_dash(certificate.serial.as_ref())) }
        td { (or_dash(grant_words(&grant).map(|words| shorten(&words, 30)))) }
        td.wide {
            @if let Some(at) = certificate.decided_at { (visit.ago(at)) " " }
            @if let Some(why) = decided_why(certificate) { small.cause { (why) } }
        }
        td { (or_dash(expiry)) }
        td.end { (revoke_button(visit, certificate, &consequence)) }
    };
    Row::new(certificate.id, cells)
}

/// Gives the policy's reason for a decision that it made, or else says who decided.
fn decided_why(certificate: &Certificate) -> Option<String> {
    let decider = certificate.decided_by.as_deref()?;
    Some(match &certificate.verdict {
        Some(verdict) if decider == POLICY_ACTOR && verdict.action != Ruling::Hold => verdict.reason.clone(),
        _ if certificate.is_presented() => "by the site’s CA; read-only here".to_owned(),
        _ => format!("by {}", who(decider)),
    })
}
