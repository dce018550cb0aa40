//! `/access/tokens`: the API tokens that scripts sign in with.

use thenward_model::access::account::{ApiToken, ApiTokenRequest, ApiTokenState, SignIn};
use thenward_model::core::list::DEFAULT_LIMIT;
use thenward_model::core::rights::Access;
use thenward_services::{OwnedCounts, version_of_nothing};

use super::rights::{describe_rights, rights_inputs, typed_rights};
use super::succession::{outcome, owner_option, typed_succession};
use super::{actor_link, ask_about, owners, tab_page};
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let tokens = visit.services.accounts.tokens(&visit.actor, &visit.query.paging(DEFAULT_LIMIT)).await?;
    let counts = visit.services.accounts.owned_counts(&visit.actor).await?;
    let mut service_accounts = visit.services.accounts.users(&visit.actor).await?;
    service_accounts.retain(|user| user.sign_in == SignIn::Service);
    let choices = [(String::new(), "You".to_owned())].into_iter().chain(service_accounts.iter().map(owner_option));
    let fields = html! {
        (Input::text("Name", "name").required().placeholder("ci"))
        (rights_inputs(&Access::Viewer.into()))
        (Input::text("Expires in", "expires_in").placeholder("365d").class("short"))
        @if !service_accounts.is_empty() {
            (Input::choice("Owner", "owner", choices))
        }
        button.primary { "Make a token" }
    };
    let reference = html! { a href="/reference" { "API reference" } };
    let headings = ["Token", "State", "Rights", "Last used", "Expires", "Owner", "Owns", ">Action"];
    let table = Table::paged(visit, &headings, &tokens, |token| row(visit, token, &counts))
        .class("accounts")
        .or_empty(empty("No tokens yet", "Scripts, the command line and Prometheus authenticate with API tokens."));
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
    let request = ApiTokenRequest {
        name: form.text("name").to_owned(),
        rights,
        expires_in: form.owned("expires_in"),
        owner: form.owned("owner"),
    };
    let made = visit.services.accounts.create_token(&visit.actor, &request).await?;
    let command = format!("export THENWARD_TOKEN={}", made.token.unwrap_or_default());
    let mut message = format!("The token “{}” (#{}) is not shown again.", made.name, made.id);
    if request.owner.is_some() {
        message.push_str(" Since you have seen it, removing your account revokes it, unless it is handed over.");
    }
    Ok(Answer::done(message).with_listing("", &command))
}

pub async fn revoke(visit: &Visit, form: Fields) -> Result<Answer> {
    let id = form.require("id")?;
    let succession = typed_succession(&form);
    let owned = visit.services.accounts.owned_by_token(&visit.actor, id).await?;
    let token = visit.services.accounts.revoke_token(&visit.actor, id, &succession).await?;
    Ok(outcome(format!("The token “{}” (#{id}) is revoked.", token.name), &owned.items, &succession))
}

/// Renders the question before a revocation. `losses` and `owned` are the summary and the version of what it owns.
pub fn revocation(id: i64, label: &str, losses: &str, owned: &str, successor_choice: Markup) -> Markup {
    let question = format!("Requests with this token are refused at once. {losses}");
    let fields = html! { (hidden("owned", owned)) (successor_choice) button.danger { "Revoke the token" } };
    Form::action("revoke-token").about("id", id).confirm(label, question.trim_end(), fields)
}

fn row(visit: &Visit, token: &ApiToken, counts: &OwnedCounts) -> Row {
    let owned = counts.tokens.get(&token.id).copied().unwrap_or_default();
    let cells = html! {
        td.account-name { (actor_link(&token.name)) span.quiet { " #" (token.id) } }
        td { (badge(token.state)) }
        td.wide {
            (describe_rights(&token.rights))
            @for warning in &token.warnings { small.cause { (warning) } }
        }
        td { (or_dash(token.used_at.map(|at| visit.ago(at)))) }
        td title=(visit.exact(token.expires_at)) { (visit.date(token.expires_at)) }
        td.wraps {
            (who(token.owner.as_deref().unwrap_or("command line")))
            small.cause { "made " (visit.ago(token.created_at)) " by " (who(&token.created_by)) }
        }
        td { (owners::count_link(owned, &owners::token_path(token.id))) }
        td.end {
            @if token.state != ApiTokenState::Revoked {
                @if owned == 0 {
                    (revocation(token.id, "Revoke", "", &version_of_nothing(), html! {}))
                } @else {
                    a.button href=(owners::token_path(token.id)) { "Revoke…" }
                }
            }
        }
    };
    Row::new(token.id, cells)
}
