//! `/access/owners`: what each account owns. An account that owns something is removed or revoked from here.

use thenward_model::access::account::{ApiTokenState, SignIn, User};
use thenward_model::access::ownership::{Handover, Owned, OwnedId, OwnedKind};
use thenward_model::core::list::DEFAULT_LIMIT;

use super::succession::{effect_words, owner_option, successor_choice, summary};
use super::{tab_page, tokens, users};
use crate::pages::prelude::*;

const PATH: &str = "/access/owners";
const HANDOVER_FORM: &str = "hand-over";

pub async fn page(visit: &Visit) -> Result<Page> {
    let accounts = &visit.services.accounts;
    let everyone = accounts.users(&visit.actor).await?;
    let content = if let Some(name) = visit.query.get("user") {
        of_user(visit, name, &everyone).await?
    } else if let Some(id) = visit.query.parse("token")? {
        of_token(visit, id, &everyone).await?
    } else {
        let items = accounts.all_owned(&visit.actor).await?;
        titled_card("Everything that has an owner", listing(visit, "If its owner is removed", items, &everyone)?)
    };
    Ok(tab_page(visit, content))
}

pub async fn hand_over(visit: &Visit, form: Fields) -> Result<Answer> {
    let items = form.all("ticked").map(parse_tick).collect::<Result<Vec<_>>>()?;
    let handover = Handover { to: form.text("to").to_owned(), items };
    visit.services.accounts.hand_over(&visit.actor, &handover).await?;
    Ok(Answer::done(format!("{} has taken over {}.", handover.to, count(handover.items.len(), "item"))))
}

pub fn user_path(name: &str) -> String {
    link(PATH, &[("user", name)])
}

pub fn token_path(id: i64) -> String {
    link(PATH, &[("token", &id.to_string())])
}

/// Renders how many things an account owns, as a link to them.
pub fn count_link(owned: usize, path: &str) -> Markup {
    or_dash((owned > 0).then(|| html! { a href=(path) { (count(owned, "item")) } }))
}

async fn of_user(visit: &Visit, name: &str, everyone: &[User]) -> Result<Markup> {
    let Some(user) = everyone.iter().find(|user| user.name == name) else {
        return Ok(warning(format!("There is no user “{}”.", shorten(name, 80))));
    };
    let owned = visit.services.accounts.owned_by_user(&visit.actor, name, None).await?;
    let others: Vec<_> = everyone.iter().filter(|other| other.name != name).cloned().collect();
    let choice = html! { @if !owned.items.is_empty() { (successor_choice(&others, "")) } };
    let label = format!("Remove {}…", shorten(name, 30));
    let removal = users::removal(user, &label, &summary(&owned.items), &owned.version, choice);
    let is_service = |owner: &str| others.iter().any(|other| other.name == owner && other.sign_in == SignIn::Service);
    let has_made_tokens = owned.items.iter().any(|item| item.kind == OwnedKind::ApiToken && is_service(&item.owner));
    let content = html! {
        @if has_made_tokens {
            p.lead {
                (name) " has seen the tokens that they made for service accounts, so those are revoked too. "
                "To keep one, hand it to its service account."
            }
        }
        (listing(visit, "On removal", owned.items, &others)?)
    };
    Ok(card_with(&format!("What {name} owns"), removal, content))
}

async fn of_token(visit: &Visit, id: i64, everyone: &[User]) -> Result<Markup> {
    let token = visit.services.accounts.token(&visit.actor, id).await?;
    let owned = visit.services.accounts.owned_by_token(&visit.actor, id).await?;
    let choice = html! { @if !owned.items.is_empty() { (successor_choice(everyone, "")) } };
    let revocation = html! {
        @if token.state != ApiTokenState::Revoked {
            (tokens::revocation(id, "Revoke this token…", &summary(&owned.items), &owned.version, choice))
        }
    };
    let listing = listing(visit, "On revoking", owned.items, everyone)?;
    Ok(card_with(&format!("What the token “{}” (#{id}) owns", token.name), revocation, listing))
}

/// Renders the table of things, and the form that hands over those that are ticked.
fn listing(visit: &Visit, effect_heading: &str, items: Vec<Owned>, candidates: &[User]) -> Result<Markup> {
    let first = visit.query.parse("cursor")?.unwrap_or(0);
    let items = List::slice(items, first, DEFAULT_LIMIT);
    let advice = "Tokens, invitations, triggers, groups, health checks and running executions each have an owner.";
    let table = Table::paged(visit, &["Choose", "What", "Owner", effect_heading], &items, row);
    let options = [(String::new(), "Choose one".to_owned())].into_iter().chain(candidates.iter().map(owner_option));
    let controls = html! {
        (Input::choice("New owner", "to", options).required())
        button { "Hand over what is ticked" }
        (tick_count())
    };
    Ok(html! {
        (table.or_empty(empty("Nothing is owned", advice)))
        @if items.total > 0 { (Form::action("hand-over").id(HANDOVER_FORM).class("fields").around(controls)) }
    })
}

fn row(item: &Owned) -> Row {
    let key = format!("{}:{}", item.kind, item.id);
    let label = item.kind.label(&item.id, &item.name);
    let cells = html! {
        td { (tick(HANDOVER_FORM, &key, &format!("Tick {label}"))) }
        td.wide {
            a href=(path_of(item)) { (label) }
            @if item.paused { " " span.badge.warning { "paused until taken over" } }
        }
        td.account-name { (who(&item.owner)) }
        td { (effect_words(item)) }
    };
    Row::new(key, cells)
}

fn path_of(Owned { kind, id, .. }: &Owned) -> String {
    match kind {
        OwnedKind::ApiToken => link(PATH, &[("token", id)]),
        OwnedKind::EnrolmentToken => "/certificates/tokens".into(),
        OwnedKind::ChefToken => "/sources".into(),
        OwnedKind::Invitation => "/access".into(),
        OwnedKind::Trigger => format!("/workflows/{id}"),
        OwnedKind::Group => format!("/groups/{id}"),
        OwnedKind::HealthCheck => "/machines/checks".into(),
        OwnedKind::Execution => format!("/executions/{id}"),
    }
}

fn parse_tick(value: &str) -> Result<OwnedId> {
    value.parse().map_err(|_| Failure::invalid(format!("“{}” is not an item that has an owner", shorten(value, 80))))
}
