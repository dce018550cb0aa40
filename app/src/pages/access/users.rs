//! `/access`: who may sign in, and with which rights.

use thenward_model::access::account::{SignIn, User};
use thenward_model::access::ownership::Succession;
use thenward_model::core::rights::Access;
use thenward_services::{Error, OwnedCounts, Precondition, version_of, version_of_nothing};

use super::rights::{describe_rights, rights_inputs, typed_rights};
use super::succession::{ask_about_loss, outcome, typed_succession};
use super::{actor_link, ask_about, owners, tab_page};
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let users = visit.services.accounts.users(&visit.actor).await?;
    let counts = visit.services.accounts.owned_counts(&visit.actor).await?;
    let chosen = visit.query.get("user");
    let edited = users.iter().find(|user| Some(user.name.as_str()) == chosen && !user.sign_in.is_external());
    let rows = users.iter().map(|user| row(visit, user, &counts).current(edited == Some(user)));
    let headings = ["User", "Rights", "Signs in", "Last sign-in", "Owns", ">Action"];
    let content = html! {
        @if let Some(name) = &counts.former_users { (former_users_notice(name)) }
        @if let Some(user) = edited {
            (edit_form(user))
        } @else {
            @if let Some(name) = chosen {
                (warning(format!("There is no user “{}” whose rights are set here.", shorten(name, 80))))
            }
            (new_form())
        }
        (card(Table::new(&headings, rows).class("accounts folding")))
    };
    Ok(tab_page(visit, content))
}

pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    let rights = typed_rights(&form)?;
    let warnings = visit.services.rights_warnings(&visit.actor, &rights).await?;
    if let Some(question) = ask_about(&form, &warnings, "Save it anyway") {
        return Ok(question);
    }
    let name = form.text("name");
    let expected = form.precondition();
    let Visit { services, actor, .. } = visit;
    let everyone = services.accounts.users(actor).await?;
    let mut succession = Succession::default();
    let mut items = Vec::new();
    if expected != Precondition::Absent && everyone.iter().any(|user| user.name == name) {
        let owned = services.accounts.owned_by_user(actor, name, Some(&rights)).await?;
        if let Some(question) = ask_about_loss(&form, name, &owned, &everyone) {
            return Ok(question);
        }
        succession = Succession { hand_to: form.owned("hand_to"), owned: Some(owned.version) };
        items = owned.items;
    }
    let saved = if form.flag("service") {
        services.accounts.put_service_account(actor, name, rights, &expected, &succession).await.map(|(user, _)| user)
    } else {
        services.accounts.put_user(actor, name, rights, &expected, &succession).await
    };
    match saved {
        Ok(User { name, link: Some(link), .. }) => Ok(link_answer(&name, &link)),
        Ok(User { name, rights, .. }) => {
            Ok(outcome(format!("{name} is now {}.", rights.as_noun()), &items, &succession))
        }
        Err(Error::Outdated(_)) if expected == Precondition::Absent => {
            Err(Failure::conflict(format!("The name “{}” is taken. Edit that user in the list", name.to_lowercase())))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn reset(visit: &Visit, form: Fields) -> Result<Answer> {
    let user = visit.services.accounts.reset_user(&visit.actor, form.exact("name")).await?;
    Ok(link_answer(&user.name, &user.link.unwrap_or_default()))
}

pub async fn remove(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let expected = Precondition::Version(form.exact("seen").to_owned());
    let succession = typed_succession(&form);
    let owned = visit.services.accounts.owned_by_user(&visit.actor, name, None).await?;
    visit.services.accounts.remove_user(&visit.actor, name, &expected, &succession).await?;
    let answer = outcome(format!("{name} was removed."), &owned.items, &succession);
    // Only the page of what the user owned offers a successor, and that page now has nothing to show.
    Ok(if form.all("hand_to").next().is_some() { answer.then_go("/access") } else { answer })
}

/// Renders the question before a removal. `losses` and `owned` are the summary and the version of what the user owns.
pub fn removal(user: &User, label: &str, losses: &str, owned: &str, successor_choice: Markup) -> Markup {
    let name = &user.name;
    let effect = match user.sign_in {
        SignIn::Service => "is removed at once.",
        SignIn::Password | SignIn::Invited => "is signed out at once.",
        _ => "is signed out at once, but can sign in again for as long as the provider has them in a group.",
    };
    let fields = html! {
        (hidden("seen", version_of(&user.edited_part())))
        (hidden("owned", owned))
        (successor_choice)
        button.danger { "Remove the user" }
    };
    let question = format!("{name} {effect} {losses}");
    Form::action("remove-user").about("name", name).confirm(label, question.trim_end(), fields)
}

fn former_users_notice(name: &str) -> Markup {
    warning(html! {
        "The upgrade could not tell who created some items, so they now belong to the service account " (name) ". "
        a href=(owners::user_path(name)) { "Hand over what is still needed" } ", and then remove that account."
    })
}

/// Shows a user's link for choosing a password.
fn link_answer(name: &str, link: &str) -> Answer {
    let message =
        format!("Give {name} this link, to choose a password. It works once, for three days, and is not shown again.");
    Answer::done(message).with_listing("", link)
}

fn new_form() -> Markup {
    let fields = html! {
        (Input::text("Name", "name").required())
        (rights_inputs(&Access::Viewer.into()))
        (checkbox("Service account", "service", false, "Can own tokens and triggers, but cannot sign in"))
        button.primary { "Add" }
    };
    titled_card("A new user", Form::create("save-user").class("fields").around(fields))
}

fn edit_form(user: &User) -> Markup {
    let form = Form::edit("save-user", Some(version_of(&user.edited_part()))).about("name", &user.name);
    card_with(
        &format!("The rights of {}", user.name),
        html! { a href="/access" { "Add a user instead" } },
        form.class("fields").around(html! { (rights_inputs(&user.rights)) button.primary { "Save" } }),
    )
}

fn row(visit: &Visit, user: &User, counts: &OwnedCounts) -> Row {
    let owned = counts.users.get(&user.name).copied().unwrap_or_default();
    let cells = html! {
        td.account-name { (actor_link(&user.name)) }
        td.wide { (describe_rights(&user.rights)) }
        td { (way_in(visit, user)) }
        td { (or_dash(user.signed_in_at.map(|at| visit.ago(at)))) }
        td { (owners::count_link(owned, &owners::user_path(&user.name))) }
        td.end { div.actions { (buttons(user, owned)) } }
    };
    Row::new(&user.name, cells)
}

fn way_in(visit: &Visit, user: &User) -> Markup {
    html! {
        @if user.suspended { a.tag href="/access/suspended" { "suspended" } " " }
        @match (user.sign_in, user.link_expires_at.filter(|at| *at > visit.now)) {
            (SignIn::Password, _) => "with a password",
            (SignIn::Oidc, _) => "through OIDC",
            (SignIn::Ldap, _) => "through LDAP",
            (SignIn::Service, _) => { "never" small.cause { "a service account" } }
            (SignIn::Invited, Some(at)) => {
                "has yet to use their link" small.cause title=(visit.exact(at)) { "It works until " (visit.date(at)) }
            }
            (SignIn::Invited, None) => {
                span.badge.warning { "link expired" } small.cause { "Reset makes a new link" }
            }
        }
    }
}

fn buttons(user: &User, owned: usize) -> Markup {
    let name = &user.name;
    let has_password = matches!(user.sign_in, SignIn::Password | SignIn::Invited);
    let on_reset =
        format!("{name} is signed out, and the password stops working. You get a link for choosing another.");
    html! {
        @if has_password || user.sign_in == SignIn::Service {
            a.button href=(link("/access", &[("user", name)])) { "Edit" }
        }
        @if has_password {
            (Form::action("reset-user").about("name", name).confirm_danger("Reset", &on_reset, "Reset the password"))
        }
        @if owned == 0 {
            (removal(user, "Remove", "", &version_of_nothing(), html! {}))
        } @else {
            a.button href=(owners::user_path(name)) { "Remove…" }
        }
    }
}
