//! Who may read the facts and parameters whose names say that they are secret.

use thenward_model::JsonObject;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::Execution;
use thenward_model::executions::workflow::HIDDEN;
use thenward_model::fleet::secret_names::{SecretNames, holds_placeholder};
use thenward_model::fleet::selector::{FactPath, Selector};

use crate::{Actor, Core, Error, Result};

impl Core {
    /// The rule for which names are secret. Events obey it, whoever reads them.
    pub fn secret_names(&self) -> &SecretNames {
        &self.secret_names
    }

    /// The rule by which values are hidden from the actor, or `None` if the actor may read them all.
    pub fn hidden_from(&self, actor: &Actor) -> Option<&SecretNames> {
        let reads_all = actor.may(Permission::ReadOutput) || actor.may(Permission::Query);
        (!reads_all).then_some(&self.secret_names)
    }

    /// Replaces each fact or parameter that the actor may not read with a placeholder.
    pub fn hide_from(&self, actor: &Actor, values: &mut JsonObject) {
        if let Some(names) = self.hidden_from(actor) {
            names.hide_in(values);
        }
    }

    /// Hides the parameters that the actor may not read, for their names or for what they were filled from.
    pub fn hide_in_execution(&self, actor: &Actor, execution: &mut Execution) {
        let Some(names) = self.hidden_from(actor) else { return };
        names.hide_in(&mut execution.parameters);
        for (_, value) in execution.parameters.iter_mut().filter(|(name, _)| execution.restricted.contains(name)) {
            *value = HIDDEN.into();
        }
    }

    /// Fails if one of the facts is hidden from the actor, who could learn it by selecting, counting or sorting by it.
    pub fn require_facts(&self, actor: &Actor, paths: &[FactPath]) -> Result<()> {
        let Some(names) = self.hidden_from(actor) else { return Ok(()) };
        let Some(path) = paths.iter().find(|path| names.is_secret(path)) else { return Ok(()) };
        let path = shorten(&path.to_string(), 200);
        let rule = "only an operator or an admin may select, count or sort by it";
        Err(Error::Forbidden(format!("The name of facts.{path} marks it as secret, so {rule}")))
    }

    /// Like [`Self::require_facts`], for the facts that a selector tests.
    pub fn require_selector(&self, actor: &Actor, selector: Option<&str>) -> Result<()> {
        match selector.filter(|text| self.hidden_from(actor).is_some() && !text.trim().is_empty()) {
            Some(text) => self.require_facts(actor, Selector::parse(text)?.fact_paths()),
            None => Ok(()),
        }
    }
}

/// Fails if a parameter holds the placeholder for a secret, so that a copy which a viewer made is never used.
pub fn refuse_placeholders(parameters: &JsonObject) -> Result<()> {
    let Some((name, _)) = parameters.iter().find(|(_, value)| holds_placeholder(value)) else { return Ok(()) };
    let name = shorten(name, 80);
    Err(Error::Invalid(format!(
        "“{name}” holds “{HIDDEN}”, which is the placeholder for a hidden secret. Give the real value"
    )))
}
