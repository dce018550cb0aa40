//! How an execution came about.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use thenward_model::access::account::AccountId;

/// How an execution came about. The executions that its steps start have the same origin.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Origin {
    /// What started the execution automatically. It is `None` if a person or a token did.
    pub initiator: Option<Initiator>,
    /// The number of automatic executions in the chain that ends with this one.
    pub depth: u32,
    /// The names of the nodes that the execution leaves alone, each with the reason.
    pub skips: BTreeMap<String, String>,
    /// The workflow of the outermost execution, if this execution was started by a step of another.
    pub root_workflow: Option<String>,
    /// The selector that the execution's starter is limited to.
    pub limited_to: Option<String>,
    /// The account for which the execution acts. It is `None` for the command line and the server itself.
    pub owner: Option<AccountId>,
}

/// What starts executions automatically. Its text form is the `trigger` of an execution in the API.
#[derive(Debug, Clone, PartialEq)]
pub enum Initiator {
    /// A workflow's trigger or a role's subscription, by its full name, such as `workflow:nightly:1` or `role:web`.
    Trigger(String),
    /// A scaling group, by name.
    Group(String),
    /// The healing of a health check, by the check's name.
    Check(String),
}

impl fmt::Display for Initiator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trigger(name) => write!(formatter, "{name}"),
            Self::Group(name) => write!(formatter, "group:{name}"),
            Self::Check(name) => write!(formatter, "check:{name}"),
        }
    }
}

impl FromStr for Initiator {
    type Err = ();

    /// Unknown text is an error, because a guess could skip the last check before machines are destroyed.
    fn from_str(text: &str) -> Result<Self, ()> {
        match text.split_once(':') {
            Some(("workflow" | "role", _)) => Ok(Self::Trigger(text.to_owned())),
            Some(("group", name)) => Ok(Self::Group(name.to_owned())),
            Some(("check", name)) => Ok(Self::Check(name.to_owned())),
            _ => Err(()),
        }
    }
}
