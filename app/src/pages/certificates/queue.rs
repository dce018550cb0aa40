//! The queue of certificate requests that wait for a person's decision.

use leptos::tachys::view::keyed::keyed;
use thenward_model::ca::certificate::{Ca, Certificate, Decision, RequestSource};

use super::{grant_words, history_link, tag};
use crate::failure::{Notice, Result};
use crate::pages::prelude::*;

/// The id of the form that the tick boxes belong to.
const BULK_FORM_ID: &str = "several";
/// The number of waiting requests at which their source address gets a summary line of its own.
const SOURCE_SUMMARY_THRESHOLD: u64 = 20;

#[derive(Clone, Copy)]
pub struct Actions {
    one: ServerAction<Decide>,
    several: ServerAction<DecideSeveral>,
    source: ServerAction<RejectSource>,
}

/// Signs or rejects one request.
#[server(prefix = "/actions", endpoint = "decide-certificate")]
async fn decide(
    decision: Decision,
    name: String,
    fingerprint: String,
    #[server(default)] allow_alt_names: bool,
    #[server(default)] allow_authorization: bool,
    #[server(default)] replace: bool,
) -> Result<Certificate> {
    match decision {
        Decision::Sign => {
            let approval = thenward_model::ca::certificate::Approval {
                fingerprint,
                allow_alt_names,
                allow_authorization,
                replace,
            };
            backend().sign_request(&name, approval).await
        }
        Decision::Reject => backend().reject_request(&name, &fingerprint).await,
    }
}

/// Applies `decision` to the `ticked` requests or, with no `decision`, signs the comma-separated requests in `plain`.
/// Each request is given as its fingerprint, a space and its name.
#[server(prefix = "/actions", endpoint = "decide-certificates")]
async fn decide_several(
    decision: Option<Decision>,
    #[server(default)] ticked: std::collections::BTreeMap<String, String>,
    #[server(default)] plain: String,
) -> Result<Notice> {
    use thenward_model::ca::certificate::ReviewedRequest;
    let lines: Vec<_> =
        if decision.is_some() { ticked.values().map(String::as_str).collect() } else { plain.split(',').collect() };
    let seen = |line: &str| {
        line.split_once(' ')
            .map(|(fingerprint, name)| ReviewedRequest { name: name.into(), fingerprint: fingerprint.into() })
    };
    let requests: Vec<_> = lines.into_iter().filter_map(seen).collect();
    let decision = decision.unwrap_or(Decision::Sign);
    if requests.is_empty() {
        return Err(crate::Failure::new(400, "Tick some requests first"));
    }
    let decided = backend().decide_requests(decision, &requests).await?;
    let done = format!(
        "{} {}.",
        if decision == Decision::Sign { "Approved" } else { "Rejected" },
        count(decided.done, "request")
    );
    match decided.refused.iter().map(|(name, why)| format!("{name}: {why}.")).take(10).collect::<Vec<_>>() {
        refused if refused.is_empty() => Ok(Notice::with(done, String::new())),
        refused => {
            Err(crate::Failure::new(409, format!("{done} Left {}. {}", decided.refused.len(), refused.join(" "))))
        }
    }
}

#[server(prefix = "/actions", endpoint = "reject-source")]
async fn reject_source(address: String) -> Result<()> {
    backend().reject_source(&address).await.map(drop)
}

impl Actions {
    pub fn new() -> Self {
        Self { one: ServerAction::new(), several: ServerAction::new(), source: ServerAction::new() }
    }

    pub fn replies(self) -> AnyView {
        (refusal(self.one.value()), reply(self.several.value()), refusal(self.source.value())).into_any()
    }
}

pub fn card(
    waiting: List<Certificate>,
    sources: &[RequestSource],
    from: Option<&str>,
    actions: Option<Actions>,
) -> AnyView {
    let mut title = format!(
        "{} waiting{}",
        count(waiting.total, "request"),
        from.map(|from| format!(" from {from}")).unwrap_or_default()
    );
    if waiting.total > waiting.items.len() as u64 {
        title += &format!(", {} shown", waiting.items.len());
    }
    let advice = "A machine appears here when its agent, or Puppet, asks for a certificate and neither a token nor a rule signs it.";
    let nobody = (waiting.total == 0).then(|| empty("Nobody is waiting", advice, None));
    let source_summaries: Vec<_> = sources
        .iter()
        .filter(|source| source.waiting >= SOURCE_SUMMARY_THRESHOLD)
        .map(|source| source_summary(source, actions))
        .collect();
    let several = actions.filter(|_| waiting.total > 1).map(|actions| several(&waiting.items, actions));
    // Requests are listed oldest first, so that a new one never moves the one under the pointer. They are keyed, so
    // that a tick never moves to another request.
    let requests = keyed(
        waiting.items.into_iter().rev().collect::<Vec<_>>(),
        |request| request.fingerprint.clone(),
        move |_, waiting| (drop, request(waiting, actions)),
    );
    view! { <section class="card queue"><header><h2>{title}</h2> {several}</header> {nobody} {source_summaries} {requests}</section> }.into_any()
}

/// Returns the form value that identifies a request: its fingerprint, a space and its name.
fn seen(request: &Certificate) -> String {
    format!("{} {}", request.fingerprint, request.name)
}

fn several(requests: &[Certificate], actions: Actions) -> AnyView {
    let plain: Vec<_> = requests.iter().filter(|request| request.can_be_approved_in_bulk()).map(seen).collect();
    let question = format!(
        "This approves the {} shown with no warning, each by the fingerprint shown.",
        count(plain.len(), "request")
    );
    let all = (!plain.is_empty()).then(|| {
        view! { <Confirm label="Approve all…" question>{hidden("plain", plain.join(","))} <button class="primary">{format!("Approve {}", plain.len())}</button></Confirm> }
    });
    view! {
        <ActionForm action=actions.several attr:id=BULK_FORM_ID attr:class="actions">
            <button name="decision" value="reject" class="when-ticked">"Reject ticked"</button>
            <button name="decision" value="sign" class="primary when-ticked">"Approve ticked"</button>
            <div class="when-none-ticked">{all}</div>
        </ActionForm>
    }
    .into_any()
}

/// Renders the summary line for an address with many waiting requests.
fn source_summary(RequestSource { address, waiting }: &RequestSource, actions: Option<Actions>) -> AnyView {
    let field = hidden("address", address);
    let question = format!("This rejects every request that is waiting from {address}. Their keys may ask again.");
    let reject = actions.map(|actions| {
        view! { <Confirm label="Reject all…" question><ActionForm action=actions.source>{field} <button class="danger">"Reject them"</button></ActionForm></Confirm> }
    });
    view! { <div class="request crowd"><a class="number" href=link("/certificates", &[("source", address)])>{format!("{waiting} are from {address}")}</a> {reject}</div> }.into_any()
}

fn request(request: Certificate, actions: Option<Actions>) -> AnyView {
    let claims = &request.claims;
    let name = &request.name;
    let warnings = warnings(&request);
    let allowances = [
        (!claims.alt_names.is_empty(), "allow_alt_names", "Allow those names"),
        (!claims.authorization.is_empty(), "allow_authorization", "Allow that power"),
        (request.circumstances.is_name_taken, "replace", "Revoke the old one"),
    ];
    let can_be_signed = claims.objection.is_none();
    let allowances: Vec<_> = allowances.into_iter().filter(|(is_needed, ..)| *is_needed && can_be_signed).collect();
    let fields = (hidden("name", name), hidden("fingerprint", &request.fingerprint));
    let form = actions.map(|actions| {
        view! {
            <ActionForm action=actions.one attr:class="actions">
                {fields}
                {allowances.into_iter().map(|(_, name, label)| view! { <label class="check"><input type="checkbox" name=name value="true" /> {label}</label> }).collect_view()}
                <button name="decision" value="reject">"Reject"</button>
                <button name="decision" value="sign" class="primary" disabled=!can_be_signed>"Approve"</button>
            </ActionForm>
        }
    });
    let tick = actions.map(|_| {
        view! { <span class="tick"><input type="checkbox" form=BULK_FORM_ID name=format!("ticked[r{}]", request.id) value=seen(&request) aria-label=format!("Tick {name}") /></span> }
    });
    let extensions = claims
        .extensions
        .iter()
        .chain(&claims.authorization)
        .map(|(key, value)| view! { <code>{format!("{key} = {}", shorten(value, 200))}</code> });
    let verdict = request.verdict.clone().map(|verdict| {
        let grant =
            grant_words(verdict.grant.role, verdict.grant.environment).map(|words| format!(" It was granted {words}."));
        let reason = if request
            .circumstances
            .warnings
            .iter()
            .chain(&verdict.warning)
            .any(|warning| *warning == verdict.reason)
        {
            "It needs a person".to_owned()
        } else {
            verdict.reason
        };
        view! { <p class="verdict">{badge(verdict.action)} " " {reason} "." {grant}</p> }
    });
    view! {
        <article class="request" aria-label=name.clone()>
            {tick}
            <div>
                <p>{history_link(name)} {(request.ca == Ca::Site).then(|| tag("site CA"))} " " <span class="quiet">{request.source.as_ref().map(|source| format!("from {source} · "))} {ago(request.requested_at)}</span></p>
                <code class="fingerprint">{request.fingerprint.clone()}</code>
                <p class="chips">{extensions.collect_view()}</p>
                {verdict}
                {warnings.into_iter().map(warning).collect_view()}
            </div>
            {form}
        </article>
    }
    .into_any()
}

fn warnings(Certificate { claims, circumstances, verdict, .. }: &Certificate) -> Vec<String> {
    let own = [
        verdict.as_ref().and_then(|verdict| Some(format!("{}.", verdict.warning.as_ref()?))),
        claims.objection.as_ref().map(|why| format!("This request can never be signed. {why}.")),
        (!claims.alt_names.is_empty()).then(|| {
            format!(
                "It also asks for the names {}. Its holder could pass for those servers.",
                claims.alt_names.join(", ")
            )
        }),
        (!claims.authorization.is_empty())
            .then(|| "Its authorization extensions give power over Puppet Server.".to_owned()),
    ];
    own.into_iter().flatten().chain(circumstances.warnings.iter().map(|warning| format!("{warning}."))).collect()
}
