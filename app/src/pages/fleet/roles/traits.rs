//! `/traits` and `/traits/{name}`: the list of traits, one trait, and the forms that change it.

use thenward_model::JsonObject;
use thenward_model::core::name::NameKind;
use thenward_model::fleet::traits::{Trait, TraitStatus};
use thenward_services::{EditChecks, Error, Precondition, RoleEdit, version_of};

use super::change::{self, Proposal};
use super::form::{classes_in, classes_text, map_text, read_yaml, yaml_area};
use crate::pages::prelude::*;

const PROTECTION_HINT: &str = "Only a rule on names, proven roles and trusted facts can give this trait.";
const ADVICE: &str = "A trait adds classes and parameters to the nodes that its rule matches, beside their role. \
    Use one for a datacentre, a compliance regime or a patch group.";

pub async fn list_page(visit: &Visit) -> Result<Page> {
    let traits = visit.services.roles.traits(&visit.actor).await?;
    let new_trait = html! {
        @if visit.may(Permission::Administer) {
            (Form::simple("name-trait").class("actions").around(html! {
                input name="name" aria-label="Name of a new trait" placeholder="pci" autocomplete="off" required;
                button.primary { "New trait" }
            }))
        }
    };
    let table = Table::new(&["Trait", "Rule", "Classes", ">Nodes"], traits.iter().map(row));
    let content = html! { (super::tabs(visit)) (card(table.or_empty(empty("No traits", ADVICE)))) };
    Ok(Page::new("Traits", content).beside_heading(new_trait))
}

fn row(status: &TraitStatus) -> Row {
    let it = &status.definition;
    let classes: Vec<_> = it.classes.keys().map(String::as_str).collect();
    let cells = html! {
        td {
            a.name href=(trait_path(&status.name)) { (status.name) }
            @if it.protected { (tag("protected")) }
            @if let Some(description) = &it.description { small.cause { (shorten(description, 200)) } }
        }
        td.half { code { (shorten(&it.rule, 120)) } }
        td.half.code { (or_dash((!classes.is_empty()).then(|| shorten(&classes.join(", "), 200)))) }
        td.end { (node_count(status)) }
    };
    Row::new(&status.name, cells)
}

fn node_count(status: &TraitStatus) -> Markup {
    html! {
        @if status.conflicts > 0 {
            a.badge.bad href=(super::conflicts_path(&status.name)) { (count(status.conflicts, "conflict")) } " "
        }
        a.number href=(nodes_path(&selector_for("trait", Some(&status.name)))) { (status.nodes) }
    }
}

/// Checks a new trait's name, and leads to its empty form. Nothing is stored until the trait is saved.
pub async fn name_new_trait(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let name = form.text("name");
    NameKind::Trait.check(name).map_err(Error::from)?;
    if visit.services.roles.traits(&visit.actor).await?.iter().any(|it| it.name == name) {
        return Err(Failure::conflict(format!("The trait “{name}” exists already. Choose another name")));
    }
    Ok(Answer::go(link(&trait_path(name), &[("new", "1")])))
}

pub async fn page(visit: &Visit) -> Result<Page> {
    let name = visit.parts.exact("name");
    let may_edit = visit.may(Permission::Administer);
    let status = match visit.services.roles.find_trait(&visit.actor, name).await {
        Err(Error::NotFound(_)) if may_edit && visit.query.get("new").is_some() => None,
        found => Some(found?),
    };
    let stored = status.as_ref().map(|status| &status.definition);
    let content = html! {
        @if let Some(status) = &status { (summary(status, may_edit)) }
        @if may_edit { (titled_card("Definition", edit_form(name, stored))) }
    };
    let delete = html! { @if let Some(stored) = stored.filter(|_| may_edit) { (delete_form(name, stored)) } };
    Ok(Page::new(name, content).within("Traits", "/traits").beside_heading(html! { div.actions { (delete) } }))
}

/// An admin's form already shows the definition, so only others get it here.
fn summary(status: &TraitStatus, has_form: bool) -> Markup {
    let definition = thenward_wire::yaml::write(&serde_json::json!(status.definition));
    html! {
        (card(html! { dl.facts { (labelled("Nodes", node_count(status))) } }))
        @if !has_form { (titled_card("Definition", html! { pre.diff tabindex="0" { (definition) } })) }
    }
}

fn edit_form(name: &str, stored: Option<&Trait>) -> Markup {
    let it = stored.cloned().unwrap_or_default();
    let fields = html! {
        (Input::text("Description", "fields[description]").optional_value(it.description.as_ref()))
        (Input::selector("Rule", "fields[match]").value(&it.rule).placeholder(r#"facts.datacenter = "ams""#).required())
        (checkbox("Protected", "fields[protected]", it.protected, PROTECTION_HINT))
        (yaml_area("Classes, in YAML", "fields[classes]", classes_text(&it.classes), "- profile::auditd"))
        (yaml_area("Parameters, in YAML", "fields[parameters]", map_text(&it.parameters), "patch_group: tuesday"))
        (change::buttons("Save"))
    };
    Form::edit("save-trait", stored.map(version_of)).about("name", name).class("choices").around(fields)
}

pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let name = form.exact("name");
    let parameters: Option<JsonObject> = read_yaml(&form, "parameters")?;
    let definition = Trait {
        description: form.owned("fields[description]"),
        rule: form.text("fields[match]").to_owned(),
        protected: form.flag("fields[protected]"),
        classes: classes_in(&form)?,
        parameters: parameters.unwrap_or_default(),
    };
    let edit = RoleEdit::PutTrait(name.to_owned(), definition);
    let proposal = Proposal::new(visit, edit, EditChecks::for_trait(name, form.precondition())).await?;
    let answer = proposal.settle(visit, &form, "Save", &format!("The trait {name} is saved.")).await?;
    // The address may still ask for a new trait.
    Ok(if answer.is_done { answer.then_go(trait_path(name)) } else { answer })
}

fn delete_form(name: &str, stored: &Trait) -> Markup {
    Form::action("delete-trait").about("name", name).class("stack").confirm(
        "Delete",
        "Nodes lose this trait’s classes and parameters at their next run.",
        html! { (hidden("version", version_of(stored))) button.danger { "Delete the trait" } },
    )
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.actor.require(Permission::Administer)?;
    let name = form.exact("name");
    let checks = EditChecks::for_trait(name, Precondition::Version(form.exact("version").to_owned()));
    let proposal = Proposal::new(visit, RoleEdit::DeleteTrait(name.to_owned()), checks).await?;
    let answer = proposal.settle(visit, &form, "Delete", &format!("The trait {name} is deleted.")).await?;
    Ok(if answer.is_done { answer.then_go("/traits") } else { answer })
}
