//! Signing in and out, creating the first admin, and choosing a password by a link.

use crate::SessionChange;
use crate::pages::prelude::*;

pub async fn sign_in_page(visit: &Visit) -> Result<Page> {
    let next = visit.query.exact("next");
    let needs_setup = visit.services.sessions.needs_setup().await?;
    let fields = html! {
        (hidden("next", next))
        (name_input())
        (Input::password("Password", "password", "current-password").required())
        button.primary { "Sign in" }
    };
    let content = html! {
        @if let Some(label) = &visit.site.oidc_label {
            a.button href=(link("/oidc/start", &[("next", next)])) { "Continue with " (label) }
        }
        @if visit.services.sessions.has_directory() { p { "Use your LDAP user name and password." } }
        @if needs_setup { (warning("This server has no user yet. Open the link that it printed when it started.")) }
        (Form::simple("sign-in").around(fields))
    };
    Ok(Page::standalone("Sign in", content))
}

pub async fn sign_in(visit: &Visit, form: Fields) -> Result<Answer> {
    let password = form.exact("password").to_owned();
    let ticket = visit.services.sessions.sign_in(visit.sender, form.exact("name"), password).await?;
    Ok(Answer::go(own_page(form.exact("next"))).with_session(SessionChange::Begin(ticket)))
}

pub async fn sign_out(visit: &Visit, _: Fields) -> Result<Answer> {
    // The session must end even if the audit log cannot be written.
    if let Err(error) = visit.services.sessions.note_sign_out(&visit.actor).await {
        error.log();
    }
    Ok(Answer::go("/sign-in").with_session(SessionChange::End))
}

pub async fn setup_page(visit: &Visit) -> Result<Page> {
    let secret = visit.query.exact("secret");
    let fields = html! {
        (hidden("secret", secret))
        (name_input())
        (new_password_inputs("Password"))
        button.primary { "Create admin" }
    };
    let content = match visit.services.sessions.check_setup_link(secret).await {
        Ok(()) => Form::simple("create-first-admin").around(fields),
        Err(error) => refused_link(visit, error.into()),
    };
    Ok(Page::standalone("Create the first admin", content))
}

pub async fn create_first_admin(visit: &Visit, form: Fields) -> Result<Answer> {
    let sessions = &visit.services.sessions;
    let password = new_password(&form)?;
    let ticket = sessions.create_first_admin(visit.sender, form.exact("secret"), form.exact("name"), password).await?;
    Ok(Answer::go("/").with_session(SessionChange::Begin(ticket)))
}

pub async fn welcome_page(visit: &Visit) -> Result<Page> {
    let secret = visit.query.exact("secret");
    let content = match visit.services.sessions.invitee(secret).await {
        Ok(name) => Form::simple("choose-password").around(html! {
            (hidden("secret", secret))
            label { "Name " input autocomplete="username" readonly value=(name); }
            (new_password_inputs("Password"))
            button.primary { "Sign in" }
        }),
        Err(error) => refused_link(visit, error.into()),
    };
    Ok(Page::standalone("Choose a password", content))
}

pub async fn choose_password(visit: &Visit, form: Fields) -> Result<Answer> {
    let password = new_password(&form)?;
    let ticket = visit.services.sessions.choose_password(visit.sender, form.exact("secret"), password).await?;
    Ok(Answer::go("/").with_session(SessionChange::Begin(ticket)))
}

/// Renders the two inputs that [`new_password`] reads.
pub fn new_password_inputs(label: &str) -> Markup {
    html! {
        (Input::password(label, "password", "new-password").required().hint("At least 10 characters."))
        (Input::password("Repeat the password", "repeat", "new-password").required())
    }
}

/// Reads a new password, and refuses it if its repetition differs. A script need not send a repetition.
pub fn new_password(form: &Fields) -> Result<String> {
    let password = form.exact("password");
    if form.all("repeat").any(|repeated| repeated != password) {
        return Err(Failure::invalid("The two new passwords differ. Type them again"));
    }
    Ok(password.to_owned())
}

/// Returns `path` if it is on this site, and otherwise `/`, so that a link cannot send someone to another site once
/// they have signed in.
pub fn own_page(path: &str) -> &str {
    let is_own = path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own { path } else { "/" }
}

fn name_input() -> Markup {
    html! { label { "Name " input name="name" autocomplete="username" spellcheck="false" required autofocus; } }
}

fn refused_link(visit: &Visit, failure: Failure) -> Markup {
    html! { (visit.show_failure(failure)) p { a href="/sign-in" { "Sign in" } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_leads_only_to_this_site() {
        assert_eq!(own_page("/nodes?q=a%20b"), "/nodes?q=a%20b");
        for elsewhere in ["", "https://other.test", "//other.test", "/\\other.test", "/\t/other.test", "/a\r\nb: c"] {
            assert_eq!(own_page(elsewhere), "/");
        }
    }
}
