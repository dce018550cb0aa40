//! Checks the rights that a user or a token is to be given.

use thenward_core::{Error, Result};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::{Access, Rights};
use thenward_model::fleet::selector::Selector;

const MAX_NAMED_WORKFLOWS: usize = 200;
/// A limit on nodes must be short, because it is added to every selector that the user runs.
const MAX_NODES_LIMIT_BYTES: usize = 4 << 10;

/// Refuses rights whose limit on nodes or workflows is malformed, too large, or not possible at their access level.
pub fn check_rights(rights: &Rights) -> Result<()> {
    if rights.is_limited() && !matches!(rights.access, Access::Viewer | Access::Approver | Access::Operator) {
        return Err(Error::Invalid("Only a viewer, an approver or an operator can have a limit".into()));
    }
    if rights.commands && !matches!(rights.access, Access::Operator | Access::Admin) {
        return Err(Error::Invalid("Only an operator can be given the right to run commands".into()));
    }
    if let Some(nodes) = &rights.nodes {
        if nodes.len() > MAX_NODES_LIMIT_BYTES || nodes.contains("{{") || nodes.contains("}}") {
            let why = format!("“nodes” may have at most {MAX_NODES_LIMIT_BYTES} bytes, and no doubled braces");
            return Err(Error::Invalid(why));
        }
        Selector::parse(nodes)?;
    }
    let workflows = rights.workflows.as_deref().unwrap_or_default();
    if workflows.len() > MAX_NAMED_WORKFLOWS {
        return Err(Error::Invalid(format!("“workflows” may name at most {MAX_NAMED_WORKFLOWS}")));
    }
    for name in workflows {
        NameKind::Workflow.check(name)?;
    }
    Ok(())
}
