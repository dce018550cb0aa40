//! The actions that approve and reject waiting requests. Each names a request by the fingerprint that was on screen.

use thenward_model::ca::certificate::{Approval, Certificate, Decision, ReviewedRequest};
use thenward_model::core::text::some_of;
use thenward_services::version_of;

use crate::pages::access::warning_list;
use crate::pages::prelude::*;

const REFUSALS_SHOWN: usize = 10;

pub async fn approve(visit: &Visit, form: Fields) -> Result<Answer> {
    let approval = Approval {
        fingerprint: form.exact("fingerprint").to_owned(),
        allow_alt_names: form.flag("allow_alt_names"),
        allow_authorization: form.flag("allow_authorization"),
        replace: form.flag("replace"),
    };
    let signed = visit.services.certificates.sign_request(&visit.actor, form.exact("name"), &approval).await?;
    Ok(Answer::done(format!("The request of {} is approved.", signed.name)))
}

pub async fn reject(visit: &Visit, form: Fields) -> Result<Answer> {
    let fingerprint = Some(form.exact("fingerprint"));
    let rejected = visit.services.certificates.reject_request(&visit.actor, form.exact("name"), fingerprint).await?;
    Ok(Answer::done(format!("The request of {} is rejected.", rejected.name)))
}

pub async fn approve_listed(visit: &Visit, form: Fields) -> Result<Answer> {
    let requests = chosen_requests(visit, &form, "request")?;
    decide(visit, Decision::Sign, &requests).await
}

/// Approves the ticked requests, or asks before it rejects them.
pub async fn decide_ticked(visit: &Visit, form: Fields) -> Result<Answer> {
    let requests = chosen_requests(visit, &form, "ticked")?;
    let identity = version_of(&requests);
    match form.get("confirmed") {
        Some(confirmed) if confirmed == identity => decide(visit, Decision::Reject, &requests).await,
        None if form.require::<Decision>("decision")? == Decision::Sign => {
            decide(visit, Decision::Sign, &requests).await
        }
        _ => {
            let names: Vec<_> = requests.iter().map(|request| &request.name).collect();
            let question = format!("Reject {}? A rejected key can never request the same name again.", some_of(&names));
            let button = html! {
                button.danger name="confirmed" value=(identity) { "Reject " (names.len()) " permanently" }
            };
            Ok(Answer::ask(question).with(button))
        }
    }
}

pub async fn reject_source(visit: &Visit, form: Fields) -> Result<Answer> {
    let address = form.exact("address");
    let decided = visit.services.certificates.reject_source(&visit.actor, address).await?;
    Ok(Answer::done(format!("Rejected {} from {address}.", count(decided.done, "request"))))
}

/// Returns the form value that identifies a request: its fingerprint, a space and its name.
pub fn identity_of(request: &Certificate) -> String {
    format!("{} {}", request.fingerprint, request.name)
}

/// Reads the values that [`identity_of`] has made, of which there must be at least one.
fn chosen_requests(visit: &Visit, form: &Fields, field: &str) -> Result<Vec<ReviewedRequest>> {
    visit.actor.require(Permission::Sign)?;
    let mut requests = Vec::new();
    for (fingerprint, name) in form.all(field).filter_map(|identity| identity.rsplit_once(' ')) {
        requests.push(ReviewedRequest { name: name.to_owned(), fingerprint: fingerprint.to_owned() });
    }
    if requests.is_empty() {
        return Err(Failure::invalid("Tick some requests first"));
    }
    Ok(requests)
}

async fn decide(visit: &Visit, decision: Decision, requests: &[ReviewedRequest]) -> Result<Answer> {
    let decided = visit.services.certificates.decide_requests(&visit.actor, decision, requests).await?;
    let verb = if decision == Decision::Sign { "Approved" } else { "Rejected" };
    let done = format!("{verb} {}.", count(decided.done, "request"));
    if decided.refused.is_empty() {
        return Ok(Answer::done(done));
    }
    let mut reasons: Vec<_> =
        decided.refused.iter().take(REFUSALS_SHOWN).map(|(name, why)| format!("{name}: {why}.")).collect();
    if decided.refused.len() > REFUSALS_SHOWN {
        reasons.push(format!("{} more were skipped.", decided.refused.len() - REFUSALS_SHOWN));
    }
    if decided.done == 0 {
        return Err(Failure::conflict(format!("Nothing was changed. {}", reasons.join(" "))));
    }
    Ok(Answer::done(format!("{done} Skipped {}:", decided.refused.len())).as_warning().with(warning_list(&reasons)))
}
