//! The form that holds the whole of a role, and the one that deletes it.

use serde_json::{Value, json};
use thenward_model::fleet::role::{BASE, Classes, Role};
use thenward_model::{JsonObject, yaml};
use thenward_services::{EditChecks, Precondition, RoleEdit, version_of};

use super::change::{self, Proposal};
use crate::pages::prelude::*;

const SUBSCRIPTIONS: [(&str, &str); 4] = [
    ("", "as inherited, or else suggest"),
    ("off", "off: do nothing"),
    ("suggest", "suggest a run"),
    ("on", "on: run Puppet on them"),
];
pub const RULE_EXAMPLE: &str = r#"name ~ "^web" and facts.os.family = "Debian""#;
pub const PROTECTION_HINT: &str = "Only a pin, a certificate, or a rule on names and trusted facts can give this role.";

/// Renders the form with the values of `role`. `stored` is the definition that saving would replace.
pub fn render(name: &str, stored: Option<&Role>, role: &Role) -> Markup {
    let fields = html! {
        (Input::text("Description", "fields[description]").optional_value(role.description.as_ref()))
        @if name != BASE {
            (Input::selector("Rule", "fields[match]")
                .optional_value(role.rule.as_ref())
                .placeholder(RULE_EXAMPLE))
            (checkbox("Protected", "fields[protected]", role.protected, PROTECTION_HINT))
            (Input::text("Inherits from", "fields[inherits]").optional_value(role.inherits.as_ref()))
        }
        (Input::text("Environment", "fields[environment]").optional_value(role.environment.as_ref()))
        (Input::text("Environments that a node may choose instead", "fields[environments]")
            .value(role.environments.join(", "))
            .hint("If no environment is set or inherited, the first of these is the default."))
        (Input::text("Allowed for trials and rollouts", "fields[trial_environments]")
            .value(role.trial_environments.join(", "))
            .placeholder("feature_*, staging")
            .hint("A job may run the nodes in these environments. Only an admin may roll out any other."))
        (yaml_area("Classes, in YAML", "fields[classes]", classes_text(&role.classes), "- nginx\n- profile::shop"))
        (yaml_area("Parameters, in YAML", "fields[parameters]", map_text(&role.parameters), "tier: front"))
        (Input::choice("When the exports that its nodes collect change", "fields[subscriptions]", SUBSCRIPTIONS)
            .optional_value(role.subscriptions))
        (Input::text("Decommission a node after no contact for", "fields[expire_after]")
            .optional_value(role.expire_after.as_ref())
            .placeholder("as inherited; 7d, or never"))
        (change::buttons("Save"))
    };
    Form::edit("save-role", stored.map(version_of)).about("name", name).class("choices").around(fields)
}

pub fn yaml_area<'a>(label: &'a str, name: &str, text: String, example: &'a str) -> Input<'a> {
    Input::area(label, name, text.lines().count().clamp(3, 16)).value(text).placeholder(example)
}

/// Writes classes as a list of names, or as a map if any has parameters.
pub fn classes_text(classes: &Classes) -> String {
    if classes.is_empty() {
        return String::new();
    }
    let is_plain_list = classes.values().all(JsonObject::is_empty);
    thenward_wire::yaml::write(&if is_plain_list { json!(classes.keys().collect::<Vec<_>>()) } else { json!(classes) })
}

pub fn map_text(map: &JsonObject) -> String {
    if map.is_empty() { String::new() } else { thenward_wire::yaml::write(&json!(map)) }
}

pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    change::authorize(visit, &form)?;
    let name = form.exact("name");
    let edit = RoleEdit::Put([(name.to_owned(), role_in(&form)?)].into());
    let proposal = Proposal::new(visit, edit, EditChecks::for_role(name, form.precondition())).await?;
    let answer = proposal.settle(visit, &form, "Save", &format!("The role {name} is saved.")).await?;
    // The address may still ask for a new role, or for the trial of a rule.
    Ok(if answer.is_done { answer.then_go(role_path(name)) } else { answer })
}

fn role_in(form: &Fields) -> Result<Role> {
    let parameters: Option<JsonObject> = read_yaml(form, "parameters")?;
    Ok(Role {
        description: form.owned("fields[description]"),
        inherits: form.owned("fields[inherits]"),
        rule: form.owned("fields[match]"),
        protected: form.flag("fields[protected]"),
        environment: form.owned("fields[environment]"),
        environments: form.words("fields[environments]"),
        trial_environments: form.words("fields[trial_environments]"),
        classes: classes_in(form)?,
        parameters: parameters.unwrap_or_default(),
        subscriptions: form.parse("fields[subscriptions]")?,
        expire_after: form.owned("fields[expire_after]"),
    })
}

pub fn classes_in(form: &Fields) -> Result<Classes> {
    let classes: Value = read_yaml(form, "classes")?;
    let role: Role = serde_json::from_value(json!({ "classes": classes }))
        .map_err(|_| Failure::invalid("In “classes”: Write a list of names, or a map of names to their parameters"))?;
    Ok(role.classes)
}

pub fn read_yaml<T: serde::de::DeserializeOwned>(form: &Fields, field: &str) -> Result<T> {
    let text = form.exact(&format!("fields[{field}]"));
    yaml::read(text).map_err(|why| Failure::invalid(format!("In “{field}”: {why}")))
}

pub fn delete_form(name: &str, stored: &Role) -> Markup {
    Form::action("delete-role").about("name", name).class("stack").confirm(
        "Delete",
        "Nodes lose this role’s classes and parameters at their next run. Those that its rule matched lose the role.",
        html! { (hidden("version", version_of(stored))) button.danger { "Delete the role" } },
    )
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    change::authorize(visit, &form)?;
    let name = form.exact("name");
    let checks = EditChecks::for_role(name, Precondition::Version(form.exact("version").to_owned()));
    let proposal = Proposal::new(visit, RoleEdit::Delete(name.to_owned()), checks).await?;
    let answer = proposal.settle(visit, &form, "Delete", &format!("The role {name} is deleted.")).await?;
    Ok(if answer.is_done { answer.then_go("/roles") } else { answer })
}
