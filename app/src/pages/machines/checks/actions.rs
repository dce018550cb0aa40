//! The actions that save, delete and resume a health check.

use thenward_model::core::text::some_of;
use thenward_services::{Error, Precondition, version_of};

use super::{PATH, form};
use crate::pages::machines::definition::{ask_first, changed_text};
use crate::pages::prelude::*;

pub async fn save_yaml(visit: &Visit, form: Fields) -> Result<Answer> {
    stored_text(visit, &form).await?;
    save(visit, &form, form.exact("source"), "yaml").await
}

pub async fn save_settings(visit: &Visit, form: Fields) -> Result<Answer> {
    let stored = stored_text(visit, &form).await?;
    let text = changed_text(stored.as_deref(), |check| form::apply(&form, check))?;
    save(visit, &form, &text, "").await
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.text("name");
    visit.services.health_checks.delete_health_check(&visit.actor, name, &form.precondition()).await?;
    Ok(Answer::done(format!("The check {name} is deleted.")).then_go(PATH))
}

pub async fn resume(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Operate)?;
    let name = form.text("name");
    let check = visit.services.health_checks.health_check(&visit.actor, name).await?;
    if !check.is_stopped && check.owner_pause.is_none() {
        return Err(Failure::conflict(format!("Healing for {name} is not stopped")));
    }
    if let Some(question) = ask_if_replacing(visit, &form, &check.source, "Resume, and let it replace").await? {
        return Ok(question);
    }
    visit.services.health_checks.resume_healing(&visit.actor, name).await?;
    if check.owner_pause.is_some() {
        return Ok(Answer::done(format!("You now own the check {name}, and it is running again.")));
    }
    Ok(Answer::done(format!("Healing for {name} is resumed, from the first rung.")))
}

/// Gives the text of the check that a form is for, if it exists. It fails unless that is the text that the form showed.
async fn stored_text(visit: &Visit, form: &Fields) -> Result<Option<String>> {
    visit.actor.require(Permission::Operate)?;
    let name = form.text("name");
    let check = match visit.services.health_checks.health_check(&visit.actor, name).await {
        Err(Error::NotFound(_)) => None,
        found => Some(found?),
    };
    form.precondition().check("check", name, check.as_ref().map(|check| check.version.as_str()))?;
    Ok(check.map(|check| check.source))
}

/// Saves a check, and shows it in `view`.
async fn save(visit: &Visit, form: &Fields, text: &str, view: &str) -> Result<Answer> {
    if let Some(question) = ask_if_replacing(visit, form, text, "Save, and let it replace").await? {
        return Ok(question);
    }
    let name = form.text("name");
    let expected = form.precondition();
    visit.services.health_checks.put_health_check(&visit.actor, name, text, &expected).await?;
    let answer = Answer::done(format!("The check {name} is saved."));
    let is_new = expected == Precondition::Absent;
    Ok(if is_new { answer.then_go(link(PATH, &[("check", name), ("view", view)])) } else { answer })
}

/// Asks first if a check with this text covers machines that its ladder could destroy.
async fn ask_if_replacing(visit: &Visit, form: &Fields, text: &str, button: &str) -> Result<Option<Answer>> {
    let machines = visit.services.health_checks.replaceable_machines(&visit.actor, form.text("name"), text).await?;
    if machines.is_empty() {
        return Ok(None);
    }
    let question = format!(
        "The ladder has “replace”, which destroys a machine on which the check keeps failing. This applies to {}: {}.",
        count(machines.len(), "machine"),
        some_of(&machines)
    );
    Ok(ask_first(form, &version_of(&machines), &question, button))
}
