//! `/certificates/policy`: the rules that decide requests automatically, and a trial of new rules on past requests.

mod form;
mod summary;

use thenward_model::ca::policy::{PolicyFile, ReplayedRequest, Ruling, Trial, Verdict};
use thenward_services::version_of;

use super::{grant_words, tab_page};
use crate::pages::access::{ask_about, warning_list};
use crate::pages::prelude::*;

const EXAMPLE: &str = r#"rules:
  - name: guest network
    action: reject
    networks: [192.0.2.0/24]
  - name: web servers
    action: sign
    names: ["web*.example.com"]
    networks: [10.1.0.0/16]
    role: web"#;

pub async fn page(visit: &Visit) -> Result<Page> {
    let file = visit.services.signing_policy.policy(&visit.actor).await?;
    let is_yaml = visit.query.get("view") == Some("yaml");
    let views = tabs(visit, "view", if is_yaml { "yaml" } else { "" }, [("", "Form"), ("yaml", "YAML")]);
    let title = if visit.may(Permission::Administer) { "Edit the rules" } else { "Try other rules" };
    let form = if is_yaml { yaml_form(visit, &file) } else { rules_form(visit, &file) };
    Ok(tab_page(visit, html! { (summary::section(&file.policy)) (card_with(title, views, form)) }))
}

pub async fn save_yaml(visit: &Visit, form: Fields) -> Result<Answer> {
    save_or_try(visit, &form, form.exact("source")).await
}

/// Applies the form's changes to the stored text, so that its comments and its layout are kept.
pub async fn save_rules(visit: &Visit, form: Fields) -> Result<Answer> {
    if !form.flag("trial") {
        visit.actor.require(Permission::Administer)?;
    }
    let stored = visit.services.signing_policy.policy(&visit.actor).await?;
    save_or_try(visit, &form, &form::edited_source(&stored, &form)?).await
}

/// Saves the policy or, if the trial's button was pressed, only says how it would have decided past requests.
async fn save_or_try(visit: &Visit, form: &Fields, source: &str) -> Result<Answer> {
    let policy = &visit.services.signing_policy;
    if form.flag("trial") {
        return Ok(describe_trial(&policy.try_policy(&visit.actor, source).await?));
    }
    let warnings = policy.new_policy_warnings(&visit.actor, source).await?;
    if let Some(question) = ask_about(form, &warnings, "Save it anyway") {
        return Ok(question);
    }
    let saved = policy.save_policy(&visit.actor, source, &form.precondition()).await?;
    let rules = count(saved.policy.rules.len(), "rule");
    Ok(Answer::done(format!("Saved, with {rules}. The policy applies to new requests.")))
}

fn rules_form(visit: &Visit, file: &PolicyFile) -> Markup {
    Form::edit("save-policy-rules", Some(version_of(&file.source)))
        .saved_text(&file.source)
        .class("choices")
        .around(html! { (form::fieldsets(file)) (buttons(visit)) })
}

fn yaml_form(visit: &Visit, PolicyFile { source, programs, .. }: &PolicyFile) -> Markup {
    let programs =
        if programs.is_empty() { "none is under [ca.programs] in the config file".into() } else { programs.join(", ") };
    let keys = format!(
        "Conditions: token, names, networks, extensions, program ({programs}). Grants: role, environment, alt_names."
    );
    let text = Input::area("The policy", "source", 18).value(source).placeholder(EXAMPLE).hint(&keys);
    Form::edit("save-policy", Some(version_of(source))).class("choices").around(html! { (text) (buttons(visit)) })
}

/// Renders the two buttons. The trial comes first, so that Enter changes nothing.
fn buttons(visit: &Visit) -> Markup {
    html! {
        div.actions data-key="buttons" {
            button name="trial" value="true" { "Try on past requests" }
            @if visit.may(Permission::Administer) { button.primary { "Save" } }
        }
    }
}

fn describe_trial(Trial { verdicts, changes, warnings }: &Trial) -> Answer {
    let [signed, held, rejected] =
        [Ruling::Sign, Ruling::Hold, Ruling::Reject].map(|action| verdicts.get(&action).copied().unwrap_or(0));
    let message = format!(
        "Of {}, this policy would sign {signed}, hold {held} and reject {rejected}. The decision differs for {}. \
         Nothing was saved.",
        count(signed + held + rejected, "past request"),
        changes.total
    );
    let answer =
        if warnings.is_empty() { Answer::preview(message) } else { Answer::ask(message).with(warning_list(warnings)) };
    let is_cut = changes.total > changes.items.len() as u64;
    let title = if is_cut { format!("The newest {} of them", changes.items.len()) } else { String::new() };
    answer.with_listing(&title, &changes.items.iter().map(describe_change).collect::<String>())
}

fn describe_change(ReplayedRequest { request, verdict }: &ReplayedRequest) -> String {
    let source = request.source.as_deref().unwrap_or_default();
    let was = request.verdict.as_ref().map(describe_verdict).unwrap_or_default();
    format!("{} from {source}: {was} → {}. {}\n", request.name, describe_verdict(verdict), verdict.reason)
}

fn describe_verdict(verdict: &Verdict) -> String {
    match grant_words(&verdict.grant) {
        Some(grant) => format!("{} as {grant}", verdict.action),
        None => verdict.action.to_string(),
    }
}
