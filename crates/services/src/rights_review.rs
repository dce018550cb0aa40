//! Finds likely mistakes in the limit of a user or a token.

use thenward_access::check_rights;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::rights::{Permission, Rights};

use crate::UseCases;

impl UseCases {
    /// Gives a sentence for each part of a limit that is probably a mistake, such as a workflow that does not exist.
    pub async fn rights_warnings(&self, actor: &Actor, rights: &Rights) -> Result<Vec<String>> {
        actor.require(Permission::Administer)?;
        check_rights(rights)?;
        let mut missing = Vec::new();
        for name in rights.workflows.iter().flatten() {
            if let Err(Error::NotFound(_)) = self.workflows.workflow_to_run(actor, name).await {
                missing.push(name.as_str());
            }
        }
        let of_selector = self.nodes.selector_warnings(actor, rights.nodes.as_deref()).await?;
        self.accounts.limit_warnings(actor, rights, of_selector, &missing).await
    }
}
