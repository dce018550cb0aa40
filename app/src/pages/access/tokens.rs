//! `/access/tokens`: the API tokens that scripts sign in with.

use thenward_model::access::account::{ApiToken, ApiTokenRequest, ApiTokenState};
use thenward_model::core::list::DEFAULT_LIMIT;
use thenward_model::core::rights::Access;

use super::rights::{describe_rights, rights_inputs, typed_rights};
use super::{actor_link, ask_about, tab_page};
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let tokens = visit.services.accounts.tokens(&visit.actor, &visit.query.paging(DEFAULT_LIMIT)).await?;
    let fields = html! {
        (Input::text("Name", "name").required().placeholder("ci"))
        (rights_inputs(&Access::Viewer.into()))
        (Input::text("Expires in", "expires_in").placeholder("365d").class("short"))
        button.primary { "Make a token" }
    };
    let reference = html! { a href="/reference" { "API reference" } };
    let headings = ["Token", "State", "Rights", "Last used", "Expires", "Made", ">Action"];
    let table = Table::paged(visit, &headings, &tokens, |token| row(visit, token))
        .class("accounts")
        .or_empty(empty("No tokens yet", "Scripts, the command line and Prometheus each sign in with one."));
    let content = html! {
        (card_with("A new token", reference, Form::create("make-token").class("fields").around(fields)))
        (card(table))
    };
    Ok(tab_page(visit, content))
}

pub async fn make(visit: &Visit, form: Fields) -> Result<Answer> {
    let rights = typed_rights(&form)?;
    let warnings = visit.services.rights_warnings(&visit.actor, &rights).await?;
    if let Some(question) = ask_about(&form, &warnings, "Make it anyway") {
        return Ok(question);
    }
    let request = ApiTokenRequest { name: form.text("name").to_owned(), rights, expires_in: form.owned("expires_in") };
    let made = visit.services.accounts.create_token(&visit.actor, &request).await?;
    let command = format!("export THENWARD_TOKEN={}", made.token.unwrap_or_default());
    Ok(Answer::done(format!("The token “{}” (#{}) is not shown again.", made.name, made.id)).with_listing("", &command))
}

pub async fn revoke(visit: &Visit, form: Fields) -> Result<Answer> {
    let token = visit.services.accounts.revoke_token(&visit.actor, form.require("id")?).await?;
    Ok(Answer::done(format!("The token “{}” (#{}) is revoked.", token.name, token.id)))
}

fn row(visit: &Visit, token: &ApiToken) -> Row {
    let question = "Whatever uses it is refused at once, and the triggers that it saved stop.";
    let cells = html! {
        td.account-name { (actor_link(&token.name)) span.quiet { " #" (token.id) } }
        td { (badge(token.state)) }
        td.wide { (describe_rights(&token.rights)) }
        td { (or_dash(token.used_at.map(|at| visit.ago(at)))) }
        td title=(visit.exact(token.expires_at)) { (visit.date(token.expires_at)) }
        td.wraps { (visit.ago(token.created_at)) span.quiet { " by " (who(&token.created_by)) } }
        td.end {
            @if token.state != ApiTokenState::Revoked {
                (Form::action("revoke-token")
                    .about("id", token.id)
                    .confirm_danger("Revoke", question, "Revoke the token"))
            }
        }
    };
    Row::new(token.id, cells)
}
