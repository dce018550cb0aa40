//! Who may do what.

use serde::{Deserialize, Serialize};

words! {
    /// What a user or a token is trusted with.
    pub enum Access { Viewer, Operator, Signer, Admin }
}

/// A limit takes away `Read` and `Operate`, so a use case serves a limited user only if it asks for the narrower one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Permission {
    #[strum(to_string = "read nodes, workflows and executions")]
    ReadOwn,
    #[strum(to_string = "read what concerns the whole fleet")]
    Read,
    /// Apart from the others because these can hold whatever a manifest or a task wrote.
    #[strum(to_string = "read job output, resource parameters and diffs")]
    ReadOutput,
    #[strum(to_string = "run workflows or act on nodes")]
    Run,
    #[strum(to_string = "write workflows")]
    Write,
    #[strum(to_string = "change what concerns the whole fleet")]
    Operate,
    #[strum(to_string = "sign, reject and revoke certificates, or make enrolment tokens")]
    Sign,
    #[strum(to_string = "manage roles, the signing policy, the CA, sources, users and tokens")]
    Administer,
    #[strum(to_string = "classify nodes")]
    Classify,
    #[strum(to_string = "query as PuppetDB is queried")]
    Query,
    #[strum(to_string = "send commands and reports")]
    Submit,
}

/// An access, which for a viewer or an operator may be limited.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub access: Access,
    /// A selector: only these nodes.
    pub nodes: Option<String>,
    /// Only these workflows.
    pub workflows: Option<Vec<String>>,
}

/// A signed-in user, or the holder of a token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Identity {
    pub name: String,
    pub rights: Rights,
}

impl Rights {
    pub fn is_limited(&self) -> bool {
        self.nodes.is_some() || self.workflows.is_some()
    }

    pub fn allow(&self, permission: Permission) -> bool {
        let operates = matches!(self.access, Access::Operator | Access::Admin);
        match permission {
            Permission::ReadOwn => true,
            Permission::Read | Permission::Classify => !self.is_limited(),
            Permission::ReadOutput | Permission::Run => operates,
            // Whoever could rewrite a workflow on every node would have no limit at all.
            Permission::Write => operates && (self.nodes.is_some() || self.workflows.is_none()),
            Permission::Operate => operates && !self.is_limited(),
            Permission::Sign => matches!(self.access, Access::Signer | Access::Admin),
            Permission::Administer => self.access == Access::Admin,
            Permission::Query | Permission::Submit => false,
        }
    }

    pub fn cover_workflow(&self, name: &str) -> bool {
        self.workflows.as_ref().is_none_or(|names| names.iter().any(|named| named == name))
    }

    pub fn have_the_limit_of(&self, other: &Self) -> bool {
        (&self.nodes, &self.workflows) == (&other.nodes, &other.workflows)
    }
}

impl From<Access> for Rights {
    fn from(access: Access) -> Self {
        Self { access, nodes: None, workflows: None }
    }
}

impl std::fmt::Display for Rights {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.access)?;
        self.nodes.iter().try_for_each(|nodes| write!(formatter, " of the nodes where {nodes}"))?;
        self.workflows.iter().try_for_each(|names| match names.is_empty() {
            true => write!(formatter, ", with no workflow"),
            false => write!(formatter, ", with only the workflows {}", names.join(", ")),
        })
    }
}
