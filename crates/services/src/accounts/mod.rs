//! Users, their sessions, and tokens.

mod password;
pub mod secret;
mod sessions;
mod tokens;
mod users;

use thenward_model::core::name::NameKind;
use thenward_model::core::rights::{Access, Rights};
use thenward_model::fleet::selector::Selector;

pub use self::sessions::{Ticket, Vouched};
use crate::{Error, Result};

const MAX_NAMED_WORKFLOWS: usize = 200;
/// It is added to every selector that the user runs.
const MAX_LIMIT_BYTES: usize = 4 << 10;

pub fn check_rights(rights: &Rights) -> Result<()> {
    let refuse = |why: String| Err(Error::Invalid(why));
    if rights.is_limited() && !matches!(rights.access, Access::Viewer | Access::Operator) {
        return refuse("Only a viewer or an operator can be limited to nodes or workflows".into());
    }
    if let Some(nodes) = &rights.nodes {
        if nodes.len() > MAX_LIMIT_BYTES || nodes.contains("{{") || nodes.contains("}}") {
            return refuse(format!("“nodes” may have at most {MAX_LIMIT_BYTES} bytes, and no doubled braces"));
        }
        Selector::parse(nodes)?;
    }
    match rights.workflows.as_deref().unwrap_or_default() {
        names if names.len() > MAX_NAMED_WORKFLOWS => {
            refuse(format!("“workflows” may name at most {MAX_NAMED_WORKFLOWS}"))
        }
        names => Ok(names.iter().try_for_each(|name| NameKind::Workflow.check(name))?),
    }
}

fn user_name(typed: &str) -> Result<String> {
    let name = typed.trim().to_lowercase();
    Ok(NameKind::User.check(&name).map(|()| name)?)
}
