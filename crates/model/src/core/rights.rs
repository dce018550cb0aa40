//! The rights of users and tokens, and the permissions that follow from them.

use serde::{Deserialize, Serialize};

words! {
    /// The access level of a user or a token. A `viewer` reads, an `approver` also answers approvals, an `operator`
    /// also runs workflows, a `signer` is a viewer who also decides on certificates, and an `admin` also manages the
    /// server.
    pub enum Access { Viewer, Approver, Operator, Signer, Admin }
}

/// Something that a use case requires of its caller. The text completes the sentence "You may not …".
///
/// A user who is limited to some nodes or workflows loses `Read` and `Operate`. A use case therefore serves such a user
/// only if it asks for a narrower permission, such as `ReadWithinLimit` or `Run`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Permission {
    /// Reading only what is within the caller's limit.
    #[strum(to_string = "read nodes, workflows and executions")]
    ReadWithinLimit,
    #[strum(to_string = "read fleet-wide data")]
    Read,
    /// This is separate from other reading because output can hold whatever a manifest or a task wrote.
    #[strum(to_string = "read job output, resource parameters and diffs")]
    ReadOutput,
    #[strum(to_string = "answer approvals")]
    Approve,
    #[strum(to_string = "run workflows or act on nodes")]
    Run,
    /// A command can do anything as root, so an operator has this only if it was given separately.
    #[strum(to_string = "run commands, or save what runs them. An admin can give you that right")]
    RunCommands,
    #[strum(to_string = "write workflows or start impacts")]
    Write,
    #[strum(to_string = "make fleet-wide changes")]
    Operate,
    #[strum(to_string = "sign, reject and revoke certificates, or make enrolment tokens")]
    Sign,
    #[strum(to_string = "do this, which needs an admin")]
    Administer,
    #[strum(to_string = "classify nodes")]
    Classify,
    #[strum(to_string = "use the PuppetDB query API")]
    Query,
    #[strum(to_string = "send commands and reports")]
    Submit,
}

/// An access level. For a viewer, an approver or an operator, it may be limited to some nodes or some workflows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Rights {
    pub access: Access,
    /// A selector. If it is set, the rights cover only the nodes that match it.
    pub nodes: Option<String>,
    /// Names of workflows. If the list is set, the rights cover only those workflows.
    pub workflows: Option<Vec<String>>,
    /// Whether an operator may run commands and scripts. An admin always may.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub commands: bool,
}

/// A signed-in user, or the holder of a token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Identity {
    pub name: String,
    pub rights: Rights,
}

impl Rights {
    /// Whether the rights cover only some nodes or some workflows.
    pub fn is_limited(&self) -> bool {
        self.nodes.is_some() || self.workflows.is_some()
    }

    /// Whether these rights include `permission`.
    pub fn allow(&self, permission: Permission) -> bool {
        let is_operator = matches!(self.access, Access::Operator | Access::Admin);
        match permission {
            Permission::ReadWithinLimit => true,
            Permission::Read | Permission::Classify => !self.is_limited(),
            Permission::ReadOutput | Permission::Run => is_operator,
            Permission::RunCommands => self.access == Access::Admin || (is_operator && self.commands),
            Permission::Approve => is_operator || self.access == Access::Approver,
            // A user who is limited only by workflow could rewrite one to do anything on any node.
            Permission::Write => is_operator && (self.nodes.is_some() || self.workflows.is_none()),
            Permission::Operate => is_operator && !self.is_limited(),
            Permission::Sign => matches!(self.access, Access::Signer | Access::Admin),
            Permission::Administer => self.access == Access::Admin,
            Permission::Query | Permission::Submit => false,
        }
    }

    /// Whether the workflow is within the limit, if there is one.
    pub fn covers_workflow(&self, name: &str) -> bool {
        self.workflows.as_ref().is_none_or(|names| names.iter().any(|named| named == name))
    }

    /// The part of these rights that `owner` has too.
    pub fn cut_to(&self, owner: &Self) -> Self {
        let nodes = match (&self.nodes, &owner.nodes) {
            (Some(own), Some(owners)) if own != owners => Some(format!("({own}) and ({owners})")),
            (own, owners) => own.clone().or_else(|| owners.clone()),
        };
        let workflows = match &self.workflows {
            Some(names) => Some(names.iter().filter(|name| owner.covers_workflow(name)).cloned().collect()),
            None => owner.workflows.clone(),
        };
        let access = self.access.shared_with(owner.access);
        let commands = match access {
            Access::Admin => self.commands,
            _ => self.allow(Permission::RunCommands) && owner.allow(Permission::RunCommands),
        };
        Self { access, nodes, workflows, commands }
    }

    /// Whether `owner` has all of these rights. Two different selectors never count as covering each other.
    pub fn is_within(&self, owner: &Self) -> bool {
        self.cut_to(owner) == *self
    }

    /// Words the rights so that they can follow "is", as in "an operator of the nodes where …".
    pub fn as_noun(&self) -> String {
        let words = self.to_string();
        format!("{} {words}", if words.starts_with(['a', 'o']) { "an" } else { "a" })
    }

    /// Whether both sets of rights are limited to the same selector and the same workflows.
    pub fn has_same_limit_as(&self, other: &Self) -> bool {
        self.nodes == other.nodes && self.workflows == other.workflows
    }
}

impl Access {
    /// The highest access level that both levels include.
    fn shared_with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Admin, lower) | (lower, Self::Admin) => lower,
            (Self::Approver, Self::Operator) | (Self::Operator, Self::Approver) => Self::Approver,
            _ if self == other => self,
            _ => Self::Viewer,
        }
    }
}

impl From<Access> for Rights {
    fn from(access: Access) -> Self {
        Self { access, nodes: None, workflows: None, commands: false }
    }
}

impl std::fmt::Display for Rights {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.access)?;
        if let Some(nodes) = &self.nodes {
            write!(formatter, " of the nodes where {nodes}")?;
        }
        if self.commands {
            write!(formatter, ", with commands")?;
        }
        match &self.workflows {
            None => Ok(()),
            Some(names) if names.is_empty() => write!(formatter, ", with no workflow"),
            Some(names) => write!(formatter, ", with only the workflows {}", names.join(", ")),
        }
    }
}
