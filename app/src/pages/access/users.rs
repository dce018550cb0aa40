//! `/access`: who may sign in, and with which rights.

use thenward_model::access::account::{SignIn, User};
use thenward_model::core::rights::Access;
use thenward_services::{Error, Precondition, version_of};

use super::rights::{describe_rights, rights_inputs, typed_rights};
use super::{actor_link, ask_about, tab_page};
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let users = visit.services.accounts.users(&visit.actor).await?;
    let chosen = visit.query.get("user");
    let edited = users.iter().find(|user| Some(user.name.as_str()) == chosen && user.sign_in != SignIn::Oidc);
    let rows = users.iter().map(|user| row(visit, user).current(edited == Some(user)));
    let content = html! {
        @if let Some(user) = edited {
            (edit_form(user))
        } @else {
            @if let Some(name) = chosen {
                (warning(format!("There is no user “{}” whose rights are set here.", shorten(name, 80))))
            }
            (new_form())
        }
        (card(Table::new(&["User", "Rights", "Signs in", "Last time", ">Action"], rows).class("accounts folding")))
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
    match visit.services.accounts.put_user(&visit.actor, name, rights, &expected).await {
        Ok(user) => Ok(answer_for(&user)),
        Err(Error::Outdated(_)) if expected == Precondition::Absent => {
            Err(Failure::conflict(format!("The name “{}” is taken. Edit that user in the list", name.to_lowercase())))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn reset(visit: &Visit, form: Fields) -> Result<Answer> {
    let user = visit.services.accounts.reset_user(&visit.actor, form.exact("name")).await?;
    Ok(answer_for(&user))
}

pub async fn remove(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let expected = Precondition::Version(form.exact("seen").to_owned());
    visit.services.accounts.remove_user(&visit.actor, name, &expected).await?;
    Ok(Answer::done(format!("{name} was removed.")))
}

/// Says what a user has become, with their link for choosing a password if there is one.
fn answer_for(User { name, rights, link, .. }: &User) -> Answer {
    let Some(link) = link else { return Answer::done(format!("{name} is now {rights}.")) };
    let message =
        format!("Give {name} this link, to choose a password. It works once, for three days, and is not shown again.");
    Answer::done(message).with_listing("", link)
}

fn new_form() -> Markup {
    let fields = html! {
        (Input::text("Name", "name").required())
        (rights_inputs(&Access::Viewer.into()))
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

fn row(visit: &Visit, user: &User) -> Row {
    let cells = html! {
        td.account-name { (actor_link(&user.name)) }
        td.wide { (describe_rights(&user.rights)) }
        td { (way_in(visit, user)) }
        td { (or_dash(user.signed_in_at.map(|at| visit.ago(at)))) }
        td.end { div.actions { (buttons(user)) } }
    };
    Row::new(&user.name, cells)
}

fn way_in(visit: &Visit, user: &User) -> Markup {
    html! {
        @match (user.sign_in, user.link_expires_at.filter(|at| *at > visit.now)) {
            (SignIn::Password, _) => "with a password",
            (SignIn::Oidc, _) => "through OIDC",
            (SignIn::Invited, Some(at)) => {
                "has yet to use their link" small.cause title=(visit.exact(at)) { "It works until " (visit.date(at)) }
            }
            (SignIn::Invited, None) => {
                span.badge.warning { "link expired" } small.cause { "Reset gives a new one" }
            }
        }
    }
}

fn buttons(user: &User) -> Markup {
    let name = &user.name;
    let is_oidc = user.sign_in == SignIn::Oidc;
    let on_reset =
        format!("{name} is signed out, and the password stops working. You get a link for choosing another.");
    let caveat = if is_oidc { " They can sign in again for as long as the provider has them in a group." } else { "" };
    let on_removal = format!(
        "{name} is signed out at once, and the triggers that they saved stop. Tokens that they made stay.{caveat}"
    );
    let removal = html! { (hidden("seen", version_of(&user.edited_part()))) button.danger { "Remove the user" } };
    html! {
        @if !is_oidc {
            a.button href=(link("/access", &[("user", name)])) { "Edit" }
            (Form::action("reset-user").about("name", name).confirm_danger("Reset", &on_reset, "Reset the password"))
        }
        (Form::action("remove-user").about("name", name).confirm("Remove", &on_removal, removal))
    }
}
