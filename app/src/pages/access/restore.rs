//! After a restore: `/restore`, where one admin signs in, and `/access/suspended`, where they decide what comes back.

use thenward_model::access::account::SignIn;
use thenward_model::access::suspension::{Suspended, SuspendedId, SuspendedKind};
use thenward_model::ca::recovery::CrlAge;
use thenward_services::describe_counts;

use super::gate::{new_password, new_password_inputs};
use crate::SessionChange;
use crate::pages::prelude::*;

const PATH: &str = "/access/suspended";
/// The id of the form that the boxes belong to.
const FORM_ID: &str = "suspended";
const MAX_ROWS_OF_A_KIND: usize = 1000;

pub async fn link_page(visit: &Visit) -> Result<Page> {
    let secret = visit.query.exact("secret");
    let fields = html! {
        (hidden("secret", secret))
        (Input::text("Name", "name").required().hint("An admin from the backup, or a new one."))
        (new_password_inputs("New password"))
        button.primary { "Sign in" }
    };
    let content = match visit.services.sessions.check_restore_link(secret).await {
        Ok(()) => Form::simple("use-restore-link").around(fields),
        Err(error) => html! { (visit.show_failure(error.into())) p { a href="/sign-in" { "Sign in" } } },
    };
    Ok(Page::standalone("Sign in after the restore", content))
}

pub async fn use_link(visit: &Visit, form: Fields) -> Result<Answer> {
    let sessions = &visit.services.sessions;
    let password = new_password(&form)?;
    let ticket =
        sessions.sign_in_after_restore(visit.sender, form.exact("secret"), form.exact("name"), password).await?;
    Ok(Answer::go(PATH).with_session(SessionChange::Begin(ticket)))
}

pub async fn page(visit: &Visit) -> Result<Page> {
    let suspended = visit.services.suspensions.suspended(&visit.actor).await?;
    let backup_time = visit.services.recovery.backup_time(&visit.actor).await?;
    let is_crl_missing = visit.services.recovery.crl_missing_since(&visit.actor).await?.is_some();
    let content = html! {
        @if let Some(at) = backup_time { p { "The backup was made at " (visit.exact(at)) "." } }
        @if suspended.is_empty() {
            (card(empty("Nothing is suspended", "A restore suspends every user and token, and lists them here.")))
        } @else {
            (titled_card("Confirm or remove suspended users and tokens", decision_form()))
            @for of_kind in suspended.chunk_by(|one, next| one.kind == next.kind) { (kind_card(visit, of_kind)) }
        }
        (crl_card(is_crl_missing))
    };
    Ok(Page::new("After a restore", content))
}

pub async fn decide(visit: &Visit, form: Fields) -> Result<Answer> {
    let Visit { services, actor, .. } = visit;
    let ids = chosen(visit, &form).await?;
    match form.text("decision") {
        "confirm" => {
            let confirmed = services.suspensions.confirm(actor, &ids).await?;
            Ok(Answer::done(format!("Confirmed {}.", describe_counts(&confirmed))))
        }
        "ask" if ids.is_empty() => Err(Failure::invalid("Tick at least one user or token")),
        "ask" => {
            let question = "Remove the ticked users, and revoke the ticked tokens? Tokens they own are revoked too, \
                            even unticked ones, and their triggers, groups, health checks and executions stay paused.";
            Ok(Answer::ask(question).with(html! { button.danger name="decision" value="remove" { "Remove them" } }))
        }
        "remove" => {
            let removed = services.remove_suspended(actor, &ids).await?;
            Ok(Answer::done(format!("Removed {}.", describe_counts(&removed))))
        }
        _ => Err(Failure::invalid("“decision” must be confirm or remove")),
    }
}

pub async fn present_crl(visit: &Visit, form: Fields) -> Result<Answer> {
    let recovered = visit.services.recovery.recover_revocations(&visit.actor, form.exact("crl").to_owned()).await?;
    let answer = Answer::done(format!("{recovered}."));
    let is_of_no_use = matches!(recovered.signed, Some(CrlAge::BeforeBackup | CrlAge::AfterRestore));
    Ok(if is_of_no_use { answer.as_warning() } else { answer })
}

pub async fn declare_no_crl(visit: &Visit, _: Fields) -> Result<Answer> {
    visit.services.recovery.declare_no_crl(&visit.actor).await?;
    Ok(Answer::done("The reminder is dismissed. Revoke again any certificate that was revoked since the backup."))
}

/// Reads the ticks, or else finds all of one kind. Nothing joins the list between restores, so that holds no surprise.
async fn chosen(visit: &Visit, form: &Fields) -> Result<Vec<SuspendedId>> {
    let Some(kind) = form.parse::<SuspendedKind>("all")? else {
        return form.all("ticked").map(|id| id.parse::<SuspendedId>().map_err(Failure::invalid)).collect();
    };
    let suspended = visit.services.suspensions.suspended(&visit.actor).await?;
    Ok(suspended.iter().filter(|item| item.kind == kind).map(|item| item.id).collect())
}

fn decision_form() -> Markup {
    Form::action("decide-suspended").id(FORM_ID).class("choices").around(html! {
        p {
            "These come from the backup. Any may have been removed, revoked, used up or given fewer rights "
            "since, and a user has the password that they had then. What you do not confirm stays suspended. "
            "Removing a user or a token also revokes the tokens that it owns. All else that it owns stays paused."
        }
        div.actions {
            button.primary name="decision" value="confirm" { "Confirm the ticked" }
            button name="decision" value="ask" { "Remove the ticked…" }
            (tick_count())
        }
    })
}

/// Renders the suspended things of one kind, of which there is at least one.
fn kind_card(visit: &Visit, items: &[Suspended]) -> Markup {
    let kind = items[0].kind;
    let title = count(items.len(), kind.noun());
    let question = format!("This confirms {title}, even any that was removed after the backup was made.");
    let button = html! { button.primary name="decision" value="confirm" { "Confirm " (title) } };
    let confirm_all = Form::action("decide-suspended").about("all", kind).confirm("Confirm all…", &question, button);
    let rows = items.iter().take(MAX_ROWS_OF_A_KIND).map(|item| row(visit, item));
    let table = Table::new(&["Tick", "Name", "Allows", "Made"], rows).footer(html! {
        @if items.len() > MAX_ROWS_OF_A_KIND {
            footer.pager { "The oldest " (MAX_ROWS_OF_A_KIND) " are shown. Others follow as you decide on these." }
        }
    });
    card_with(&title, confirm_all, table)
}

fn row(visit: &Visit, item: &Suspended) -> Row {
    let cells = html! {
        td { (tick(FORM_ID, &item.id.to_string(), &format!("The {} {}", item.kind.noun(), item.name))) }
        td.account-name { (item.name) @if let Some(note) = note_on(item) { small.cause { (note) } } }
        td.wide { (shorten(&item.allows, 300)) }
        td { (visit.ago(item.created_at)) }
    };
    Row::new(item.id, cells)
}

/// Says whose a token is, or how a user differs from one with a password.
fn note_on(item: &Suspended) -> Option<String> {
    let note = match item.sign_in {
        None => return item.owner.as_ref().map(|owner| format!("owned by {owner}")),
        Some(SignIn::Password) => return None,
        Some(SignIn::Service) => "a service account",
        Some(SignIn::Invited) => "invited, and needs a new link",
        Some(SignIn::Oidc) => "signs in through OIDC",
        Some(SignIn::Ldap) => "signs in through LDAP",
    };
    Some(note.to_owned())
}

fn crl_card(is_crl_missing: bool) -> Markup {
    let question = "Certificates that were revoked since the backup stay valid until you revoke them again.";
    let button = html! { button.primary { "Dismiss the reminder" } };
    let beside_title = html! {
        @if is_crl_missing { (Form::action("declare-no-crl").confirm("I have no newer CRL…", question, button)) }
    };
    let title = "Certificates that were revoked since the backup";
    card_with(title, beside_title, crl_form(is_crl_missing))
}

fn crl_form(is_crl_missing: bool) -> Markup {
    let hint = "Paste your newest CRL, such as a Puppet Server’s crl.pem. Agents send their copies automatically.";
    Form::create("present-crl").id("crl-form").class("choices").around(html! {
        @if is_crl_missing {
            p { "These certificates are valid again, until a CRL that is newer than the backup lists them." }
        }
        (Input::area("A CRL of this CA", "crl", 5).required().placeholder("-----BEGIN X509 CRL-----").hint(hint))
        div.actions { button { "Revoke what it lists" } }
    })
}
