//! `/account`: the signed-in user's own rights and password.

use thenward_model::access::account::SignIn;
use thenward_services::Actor;

use super::gate::{new_password, new_password_inputs};
use super::rights::describe_rights;
use crate::SessionChange;
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let Actor::Known { identity, .. } = &visit.actor else { return Err(Failure::signed_out()) };
    let sign_in = visit.services.sessions.own_user(&visit.actor).await?.map(|user| user.sign_in);
    let provider = visit.site.oidc_label.as_deref().unwrap_or("your OIDC provider");
    let summary = html! {
        dl.facts {
            (labelled("Name", &identity.name))
            (labelled("Rights", describe_rights(&identity.rights)))
            @if sign_in == Some(SignIn::Oidc) { (labelled("Password", format!("Change it at {provider}"))) }
            @if sign_in == Some(SignIn::Ldap) { (labelled("Password", "Change it in your directory")) }
            (labelled("For scripts", html! { a href="/reference" { "API reference" } }))
        }
    };
    let fields = html! {
        (Input::password("Current password", "current", "current-password").required())
        (new_password_inputs("New password"))
        div { button.primary { "Change the password" } }
    };
    let content = html! {
        (card(summary))
        @if sign_in == Some(SignIn::Password) {
            (titled_card("A new password", Form::create("change-password").class("choices passwords").around(fields)))
        }
    };
    Ok(Page::new("Your account", content))
}

pub async fn change_password(visit: &Visit, form: Fields) -> Result<Answer> {
    let password = new_password(&form)?;
    let current = form.exact("current").to_owned();
    let ticket = visit.services.sessions.change_password(&visit.actor, current, password).await?;
    let answer = Answer::done("Your password is changed, and you are signed out everywhere else.");
    Ok(answer.with_session(SessionChange::Begin(ticket)))
}
