//! Shows the certificate requests that wait for a person's decision.

use thenward_model::ca::certificate::{Ca, Certificate, RequestSource, WaitingRequest};

use super::decisions::identity_of;
use super::{grant_words, history_link};
use crate::pages::prelude::*;

/// The id of the form that the tick boxes belong to.
const BULK_FORM_ID: &str = "several";
/// The number of waiting requests at which their source address gets a summary line of its own.
const SOURCE_SUMMARY_THRESHOLD: u64 = 20;

pub fn section(visit: &Visit, waiting: &List<WaitingRequest>, sources: &[RequestSource], footer: Markup) -> Markup {
    let may_sign = visit.may(Permission::Sign);
    let advice = "A machine appears here when its agent, or Puppet, asks for a certificate and neither a token nor a \
        rule signs it.";
    html! {
        section.card.queue data-key="queue" {
            header {
                h2 {
                    (count(waiting.total, "request")) " waiting"
                    @if let Some(address) = visit.query.get("source") { " from " (address) }
                }
                @if may_sign && waiting.total > 0 { div.bulk { (approve_all(&waiting.items)) (decide_ticked()) } }
            }
            @if waiting.total == 0 { (empty("No request is waiting", advice)) }
            div data-key="requests" data-rows {
                @for source in sources.iter().filter(|source| source.waiting >= SOURCE_SUMMARY_THRESHOLD) {
                    (source_summary(source, may_sign))
                }
                // The oldest request comes first, so that a new one never moves the one under the pointer.
                @for request in waiting.items.iter().rev() { (article(visit, request)) }
            }
            (footer)
        }
    }
}

fn decide_ticked() -> Markup {
    Form::action("decide-certificates").id(BULK_FORM_ID).class("actions").around(html! {
        (tick_count())
        button.when-ticked name="decision" value="reject" { "Reject ticked" }
        button.primary.when-ticked name="decision" value="sign" { "Approve ticked" }
    })
}

fn approve_all(shown: &[WaitingRequest]) -> Markup {
    let plain: Vec<_> = shown.iter().filter(|waiting| waiting.warnings.is_empty()).collect();
    if shown.len() < 2 || plain.is_empty() {
        return html! {};
    }
    let mut question = format!(
        "This approves the {} shown with no warning, each by the fingerprint shown.",
        count(plain.len(), "request")
    );
    if shown.len() > plain.len() {
        question += &format!(" It leaves the {} with a warning.", shown.len() - plain.len());
    }
    let content = html! {
        @for waiting in &plain { (hidden("request", identity_of(&waiting.request))) }
        button.primary { "Approve " (plain.len()) }
    };
    Form::action("approve-requests").confirm("Approve all…", &question, content)
}

/// Renders the summary line for an address with many waiting requests.
fn source_summary(RequestSource { address, waiting }: &RequestSource, may_sign: bool) -> Markup {
    let question = format!("This rejects every request that is waiting from {address}. The same keys can try again.");
    html! {
        div.request.crowd data-key={ "from " (address) } {
            a.number href=(link("/certificates", &[("source", address), ("state", "requested")])) {
                (waiting) " are from " (address)
            }
            @if may_sign {
                (Form::action("reject-source")
                    .about("address", address)
                    .confirm_danger("Reject all…", &question, "Reject them"))
            }
        }
    }
}

fn article(visit: &Visit, WaitingRequest { request, reason, warnings }: &WaitingRequest) -> Markup {
    let Certificate { name, claims, .. } = request;
    let may_sign = visit.may(Permission::Sign);
    let grant = request.verdict.as_ref().and_then(|verdict| grant_words(&verdict.grant));
    html! {
        article.request aria-label=(name) data-key=(identity_of(request)) {
            @if may_sign { span.tick { (tick(BULK_FORM_ID, &identity_of(request), &format!("Tick {name}"))) } }
            div {
                p {
                    (history_link(name))
                    @if request.ca == Ca::Site { (tag("site CA")) }
                    span.quiet {
                        " "
                        @if let Some(source) = &request.source { "from " (source) " · " }
                        (visit.ago(request.requested_at))
                    }
                }
                code.fingerprint { (request.fingerprint) }
                p.chips {
                    @for (key, value) in claims.extensions.iter().chain(&claims.authorization) {
                        code { (key) " = " (shorten(value, 200)) }
                    }
                }
                p.verdict {
                    @if let Some(reason) = reason { (reason) " " }
                    @if let Some(grant) = grant { "It was granted " (grant) "." }
                }
                @for text in warnings { (warning(text)) }
            }
            @if may_sign { footer.decision { (reject_button(request)) (approval_form(request)) } }
        }
    }
}

fn form_for(action: &'static str, request: &Certificate) -> Form {
    Form::action(action).about("name", &request.name).about("fingerprint", &request.fingerprint)
}

fn reject_button(request: &Certificate) -> Markup {
    let question = format!(
        "This key can never request {} again. To retry with a new key, empty the machine’s Puppet ssldir and \
         its agent’s data folder.",
        request.name
    );
    form_for("reject-request", request).confirm_danger("Reject", &question, "Reject permanently")
}

fn approval_form(request: &Certificate) -> Markup {
    let claims = &request.claims;
    if claims.objection.is_some() {
        return html! {};
    }
    form_for("approve-request", request).class("actions").around(html! {
        @if !claims.alt_names.is_empty() { (checkbox("Allow the alternative names", "allow_alt_names", false, "")) }
        @if !claims.authorization.is_empty() {
            (checkbox("Allow the authorization extensions", "allow_authorization", false, ""))
        }
        @if request.circumstances.is_name_taken { (checkbox("Revoke the old certificate", "replace", false, "")) }
        button.primary { "Approve" }
    })
}
