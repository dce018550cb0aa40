//! Warns of the names in a limit that are probably misspelt, and of a limit that rests on what nodes claim.

use thenward_core::{Actor, Error, Result};
use thenward_model::core::rights::{Permission, Rights};
use thenward_model::core::suggest::did_you_mean;
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::fleet::selector::{Attribute, Property, Selector, Test};

use super::Accounts;

const MAX_WARNINGS: usize = 10;

impl Accounts {
    /// Gives a sentence for each part of a limit that is probably a mistake.
    ///
    /// The caller gives what only other areas know: the warnings that the nodes give for the limit's selector, and the
    /// workflows in the limit that are neither saved nor built in.
    pub async fn limit_warnings(
        &self,
        actor: &Actor,
        rights: &Rights,
        selector_warnings: Vec<String>,
        missing_workflows: &[&str],
    ) -> Result<Vec<String>> {
        actor.require(Permission::Administer)?;
        let mut db = self.core.read();
        let mut warnings = selector_warnings;
        // A role may be defined before any node has it, and the nodes then show no mistake in its name.
        if let Some(nodes) = rights.nodes.as_ref().filter(|_| warnings.is_empty()) {
            let defined = db.roles().await?;
            for role in roles_named_in(&Selector::parse(nodes)?).iter().filter(|role| !defined.contains_key(*role)) {
                let hint = did_you_mean(role, defined.keys().map(String::as_str));
                warnings.extend(hint.map(|hint| format!("The role “{role}” is not defined. {hint}")));
            }
        }
        if !missing_workflows.is_empty() {
            let saved = db.workflow_files().await?;
            for name in missing_workflows {
                let hint = did_you_mean(name, saved.iter().map(|file| file.name.as_str())).unwrap_or_default();
                warnings.push(format!("There is no workflow “{name}”. {hint}").trim_end().to_owned());
            }
        }
        warnings.truncate(MAX_WARNINGS);
        let claims = self.describe_claims(actor, rights).await?;
        warnings.extend(
            claims
                .map(|claims| format!("A node can put itself into this limit, because the limit's selector {claims}")),
        );
        Ok(warnings)
    }

    /// Says which claims a limit rests on, if any, and offers its trusted form. The words follow "The limit".
    pub async fn describe_claims(&self, actor: &Actor, rights: &Rights) -> Result<Option<String>> {
        actor.require(Permission::Administer)?;
        let Some(nodes) = &rights.nodes else { return Ok(None) };
        let mut db = self.core.read();
        let roles = RoleRules::with_traits(db.roles().await?, db.traits().await?).map_err(Error::internal)?;
        Ok(Selector::parse(nodes)?.describe_claims(&roles))
    }
}

fn roles_named_in(selector: &Selector) -> Vec<String> {
    let mut roles = Vec::new();
    for condition in selector.conditions() {
        if let (Attribute::Own(Property::Role), Test::OneOf(literals)) = (&condition.attribute, condition.test) {
            roles.extend(literals.iter().map(|literal| literal.text().to_owned()));
        }
    }
    roles
}
