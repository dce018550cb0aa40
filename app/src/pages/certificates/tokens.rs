//! `/certificates/tokens`: enrolment tokens, and what to paste for one.

use thenward_model::ca::enrolment::{EnrolmentToken, TokenRequest, TokenState};
use thenward_model::core::list::DEFAULT_LIMIT;

use super::{grant_words, tab_page};
use crate::pages::access::ask_about;
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let tokens = visit.services.enrolment.enrolment_tokens(&visit.actor, &visit.query.paging(DEFAULT_LIMIT)).await?;
    let fields = html! {
        (Input::text("Role", "role").placeholder("none"))
        (Input::text("Environment", "environment").placeholder("its role’s"))
        (Input::text("Names", "names").placeholder("any, or web*.example.com"))
        (Input::number("Uses", "uses").placeholder("1").class("short"))
        (Input::text("Expires in", "expires_in").placeholder("24h").class("short"))
        button.primary { "Make a token" }
    };
    let headings = ["Token", "State", "Gives", "Names", ">Used", "Expires", "Made", ">Action"];
    let advice = "A machine that sends an enrolment token gets its certificate and role without manual approval.";
    let table = Table::paged(visit, &headings, &tokens, |token| row(visit, token))
        .class("certificates")
        .or_empty(empty("No tokens yet", advice));
    let content = html! {
        @if visit.may(Permission::Sign) {
            (titled_card("A new token", Form::create("make-enrolment-token").class("fields").around(fields)))
        }
        (card(table))
    };
    Ok(tab_page(visit, content))
}

pub async fn make(visit: &Visit, form: Fields) -> Result<Answer> {
    let Visit { services, actor, .. } = visit;
    let request = TokenRequest {
        role: form.owned("role"),
        environment: form.owned("environment"),
        names: form.owned("names"),
        uses: form.parse("uses")?,
        expires_in: form.owned("expires_in"),
    };
    let warnings = services.enrolment.enrolment_token_warnings(actor, &request).await?;
    if let Some(question) = ask_about(&form, &warnings, "Make it anyway") {
        return Ok(question);
    }
    let made = services.enrolment.create_enrolment_token(actor, &request).await?;
    let agent = format!(
        "THENWARD_TOKEN={} thenward-agent --server {} \\\n  \
        --ca-file ca.pem --data /var/lib/thenward-agent --name \"$(hostname -f)\"",
        made.token, visit.site.fleet_url
    );
    let message = format!("Token {} is not shown again. Use whichever of these suits the machine.", made.details.id);
    Ok(Answer::done(message)
        .with_listing("User-data, for Puppet and for the agent", &made.user_data)
        .with_listing("User-data for a bare machine, which installs both", &made.bootstrap)
        .with_listing("csr_attributes.yaml, in Puppet’s confdir", &made.csr_attributes)
        .with_listing("The agent alone", &agent))
}

pub async fn revoke(visit: &Visit, form: Fields) -> Result<Answer> {
    let token = visit.services.enrolment.revoke_enrolment_token(&visit.actor, form.require("id")?).await?;
    Ok(Answer::done(format!("Token {} is revoked.", token.id)))
}

fn row(visit: &Visit, token: &EnrolmentToken) -> Row {
    let question = "Requests with this token will need manual approval. Certificates issued with it stay valid.";
    let cells = html! {
        td { b { (token.id) } }
        td { (badge(token.state)) }
        td.wraps { (or_dash(grant_words(&token.grant()))) }
        td.code.wide { (token.names.as_deref().unwrap_or("*")) }
        td.end { (token.used) " of " (token.uses) }
        td { (visit.exact(token.expires_at)) }
        td.wraps {
            (visit.ago(token.created_at)) span.quiet { " by " (who(&token.created_by)) }
            @if let Some(owner) = &token.owner { small.cause { "owned by " (who(owner)) } }
        }
        td.end {
            @if matches!(token.state, TokenState::Active | TokenState::Suspended) && visit.may(Permission::Sign) {
                (Form::action("revoke-enrolment-token")
                    .about("id", token.id)
                    .confirm_danger("Revoke", question, "Revoke the token"))
            }
        }
    };
    Row::new(token.id, cells)
}
