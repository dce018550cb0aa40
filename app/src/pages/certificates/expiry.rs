//! `/certificates/expiry`: when certificates and CRLs expire, and which must be renewed by hand.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use thenward_model::ca::certificate::Ca;
use thenward_model::ca::expiry::{CaStatus, Expiry, ExpiryFilter, ExpiryKind, Renewal, WARNING_DAYS};
use thenward_model::core::list::DEFAULT_LIMIT;

use super::{due, history_link, tab_page};
use crate::pages::prelude::*;

const CALENDAR_HEADINGS: [&str; 13] =
    ["Year", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
/// A certificate with at most this many days left counts as due.
const DUE_DAYS: u32 = WARNING_DAYS[0];

pub async fn page(visit: &Visit) -> Result<Page> {
    let Visit { services, actor, query, .. } = visit;
    let status = services.authorities.ca_status(actor).await?;
    let filter = ExpiryFilter {
        renewal: query.parse("renewal")?,
        month: query.owned("month"),
        within_days: query.parse("within_days")?,
    };
    let expiries = services.authorities.expiries(actor, &filter, &query.paging(DEFAULT_LIMIT)).await?;
    let headings = ["Name", "Expires", "Renewal", "Serial", ">Action"];
    let table = Table::paged(visit, &headings, &expiries, |expiry| row(visit, expiry))
        .or_empty(empty("None", "No certificate matches."));
    let content = html! {
        div.columns.even { div { (authority(visit, &status)) } div { (calendar(visit, &status.months)) } }
        div.toolbar.expiry-filters { (filters(visit)) (renew_shown(visit, &filter, &expiries.items)) }
        (card(table))
        @if !status.is_root && visit.may(Permission::Administer) { (parent_crl_card()) }
    };
    Ok(tab_page(visit, content))
}

pub async fn extend_ca(visit: &Visit, _: Fields) -> Result<Answer> {
    visit.services.authorities.extend_ca(&visit.actor, None).await?;
    Ok(Answer::done("The CA’s certificate is extended, and is valid for 15 years from now."))
}

pub async fn update_parent_crls(visit: &Visit, form: Fields) -> Result<Answer> {
    let update = visit.services.authorities.update_parent_crls(&visit.actor, form.exact("crl").to_owned()).await?;
    let answer = Answer::done(format!("{update}."));
    Ok(if update.updated.is_empty() { answer.as_warning() } else { answer })
}

/// Renders the expiry of the CA, the CRL and this server's certificate.
fn authority(visit: &Visit, status: &CaStatus) -> Markup {
    let rows = status.infrastructure.iter().map(|expiry| infrastructure_row(visit, expiry));
    let content = html! {
        (Table::new(&["What", "Name", "Expires"], rows))
        p.way { span.quiet { "Thenward’s CA has the fingerprint " } code.fingerprint { (status.fingerprint) } }
        @if let Some(remote) = &status.remote {
            p.way.quiet {
                "The site’s CA is at " (remote.url)
                @match remote.read_at {
                    Some(at) => { ", and was read " (visit.ago(at)) "." }
                    None => ", and has not been read yet.",
                }
            }
        }
        @if visit.may(Permission::Operate) {
            div.way.actions {
                a.button href=(preview_path("refresh-crl", "")) { "Refresh CRLs on nodes…" }
                @if visit.may(Permission::Administer) { (extend_button(status.is_root)) }
            }
        }
    };
    titled_card("CA, CRL and server certificate", content)
}

fn infrastructure_row(visit: &Visit, expiry: &Expiry) -> Row {
    let kind = match expiry.kind {
        ExpiryKind::Ca => "CA",
        ExpiryKind::Crl => "CRL",
        _ => "This server",
    };
    let cells = html! {
        td { (kind) }
        td.wide { (expiry.name) @if expiry.ca == Ca::Site { (tag("site CA")) } }
        td {
            @match expiry.expires_at.filter(|_| expiry.renewal == Renewal::Automatic) {
                Some(at) => { (visit.date(at)) small.cause { "renews itself" } }
                None => (due(visit, expiry)),
            }
        }
    };
    Row::new(format!("{} {} {}", expiry.ca, expiry.kind, expiry.name), cells)
}

fn extend_button(is_root: bool) -> Markup {
    let question = "The CA’s certificate will be valid for 15 years from now. Certificates that it issued stay valid.";
    html! {
        @if is_root {
            (Form::action("extend-ca").confirm("Extend the CA", question, html! { button.primary { "Extend it" } }))
        } @else {
            details.confirm name="confirm" data-key="extend" {
                summary.button { "Extend the CA" }
                div {
                    p { "This CA is signed by a root CA whose key this server lacks. On the server, run:" }
                    code { "thenward ca extend --data DIR --root-key root_key.pem" }
                }
            }
        }
    }
}

fn parent_crl_card() -> Markup {
    let hint = "Thenward cannot renew a parent CA’s CRL. Paste a newer CRL before the current one expires.";
    let form = Form::create("update-parent-crls").class("choices").around(html! {
        (Input::area("A newer CRL", "crl", 5).required().placeholder("-----BEGIN X509 CRL-----").hint(hint))
        div.actions { button { "Replace the CRL" } }
    });
    titled_card("A parent CA’s CRL", form)
}

/// Renders a calendar with a row for each year in which anything expires, and a cell for each month.
fn calendar(visit: &Visit, months: &BTreeMap<String, BTreeMap<Renewal, u64>>) -> Markup {
    let mut years: Vec<_> = months.keys().filter_map(|month| Some(month.split_once('-')?.0)).collect();
    years.dedup();
    let row = |year: &str| {
        let cells = html! {
            th scope="row" { (year) }
            @for number in 1..=12 {
                @let month = format!("{year}-{number:02}");
                td { @if let Some(counts) = months.get(&month) { (month_link(visit, &month, counts)) } }
            }
        };
        Row::new(year, cells)
    };
    let table = Table::new(&CALENDAR_HEADINGS, years.into_iter().map(row))
        .class("calendar")
        .or_empty(empty("No certificates yet", "Each certificate is counted here in the month that it expires."));
    titled_card("Certificates, by the month that they expire", table)
}

fn month_link(visit: &Visit, month: &str, counts: &BTreeMap<Renewal, u64>) -> Markup {
    let total: u64 = counts.values().sum();
    let is_chosen = visit.query.get("month") == Some(month);
    html! {
        a href=(link(&visit.path, &[("month", month)])) data-noscroll aria-current=[is_chosen.then_some("true")]
            aria-label={ (total) " in " (month) } { (total) (share_bar(counts.clone())) }
    }
}

fn filters(visit: &Visit) -> Markup {
    let query = &visit.query;
    let renewals =
        [Renewal::Manual, Renewal::Automatic, Renewal::Unused].map(|renewal| (renewal.into(), renewal.into()));
    let periods = [(String::new(), "any date".to_owned()), (DUE_DAYS.to_string(), format!("next {DUE_DAYS} days"))];
    html! {
        (tabs(visit, "renewal", query.text("renewal"), [("", "all")].into_iter().chain(renewals)))
        @if let Some(month) = query.get("month") {
            div.tabs {
                a href=(visit.here_with(&[("month", "")])) data-noscroll { "any date" }
                a href=(visit.here_with(&[])) data-noscroll aria-current="true" { "in " (shorten(month, 10)) }
            }
        } @else {
            (tabs(visit, "within_days", query.text("within_days"), periods))
        }
    }
}

/// Renders the button that renews the shown certificates. With no date in the filter, it takes only those that are due.
fn renew_shown(visit: &Visit, filter: &ExpiryFilter, shown: &[Expiry]) -> Markup {
    let has_dates = filter.month.is_some() || filter.within_days.is_some();
    let is_due = |expiry: &Expiry| expiry.expires_at <= Some(visit.now + TimeDelta::days(DUE_DAYS.into()));
    let chosen = shown.iter().filter(|expiry| can_renew(visit, expiry) && (has_dates || is_due(expiry)));
    let names: Vec<_> = chosen.map(|expiry| &expiry.name).collect();
    html! {
        @if !names.is_empty() {
            a.button.last href=(preview_path("renew", &selector_of(&names))) {
                "Renew the " (names.len())
                @if has_dates { " shown with an agent…" } @else { " due in " (DUE_DAYS) " days…" }
            }
        }
    }
}

/// Whether the visitor can tell the certificate's agent to renew it. An agent cannot connect once it has expired.
fn can_renew(visit: &Visit, expiry: &Expiry) -> bool {
    visit.may(Permission::Operate)
        && expiry.has_agent
        && expiry.renewal != Renewal::Unused
        && expiry.kind != ExpiryKind::Image
        && expiry.expires_at.is_none_or(|at| at > visit.now)
}

fn row(visit: &Visit, expiry: &Expiry) -> Row {
    let Expiry { name, kind, ca, serial, .. } = expiry;
    let cells = html! {
        td.wide {
            (history_link(name))
            @if *kind != ExpiryKind::Node { (tag(kind.into())) }
            @if *ca == Ca::Site { (tag("site CA")) }
        }
        td { (due(visit, expiry)) }
        td { (badge(expiry.renewal)) }
        td.code { (or_dash(serial.as_ref())) }
        td.end {
            @if can_renew(visit, expiry) {
                a.button href=(preview_path("renew", &selector_for("name", Some(name)))) { "Renew…" }
            }
        }
    };
    Row::new(format!("{ca} {name} {}", serial.as_deref().unwrap_or_default()), cells)
}
