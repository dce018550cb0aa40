//! Imports several roles from YAML.

use thenward_model::core::text::some_of;
use thenward_services::{EditChecks, RoleEdit};

use super::change::{self, Proposal};
use crate::pages::prelude::*;

pub fn form() -> Markup {
    let yaml = Input::area("A map of names to roles. Roles that it does not name are kept.", "yaml", 10)
        .placeholder("web:\n  match: name ~ '^web'\n  classes: [nginx]")
        .required();
    html! {
        details.card data-key="import" {
            summary { "Import YAML" }
            (Form::create("import-roles").class("choices").around(html! { (yaml) (change::buttons("Import")) }))
        }
    }
}

pub async fn import(visit: &Visit, form: Fields) -> Result<Answer> {
    change::authorize(visit, &form)?;
    let edit = RoleEdit::Put(RoleEdit::read_all(&visit.actor, form.exact("yaml"))?);
    let mut proposal = Proposal::new(visit, edit, EditChecks::default()).await?;
    let roles = visit.services.roles.roles(&visit.actor).await?;
    let defined = roles.iter().filter(|role| role.definition.is_some()).map(|role| &role.name);
    let replaced: Vec<_> = defined.filter(|name| proposal.changed_roles().contains(name)).collect();
    if !replaced.is_empty() {
        proposal.add_concern(format!("The import replaces {}: {}.", count(replaced.len(), "role"), some_of(&replaced)));
    }
    let done = format!("Imported: {} changed.", count(proposal.changed_roles().len(), "role"));
    proposal.settle(visit, &form, "Import", &done).await
}
