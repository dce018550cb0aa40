//! The things that can act, each of which has an owner.

use serde::{Deserialize, Serialize};

words! {
    /// A kind of thing that can act. An `invitation` is a link for choosing a password, and a `trigger` stands for all
    /// the triggers of one workflow.
    pub enum OwnedKind { ApiToken, EnrolmentToken, ChefToken, Invitation, Trigger, Group, HealthCheck, Execution }
}

words! {
    /// What a change to its owner does to a thing. What `ends` can never be used again. What `pauses` goes on once
    /// someone else owns it.
    pub enum Effect { Ends, Pauses, Stays }
}

/// Something that a user, a service account or a token owns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Owned {
    pub kind: OwnedKind,
    /// The number of a token or an execution, or the name of a user, a workflow, a group or a check.
    pub id: String,
    /// The name that is shown for it.
    pub name: String,
    /// The name of the user, the service account or the token that owns it directly.
    pub owner: String,
    /// Whether it is already paused, because its owner has lost the rights that it needs.
    pub paused: bool,
    pub effect: Effect,
    /// Whether it is an execution that a trigger, a group or a check in the same list has started.
    #[serde(skip)]
    pub is_automatic: bool,
}

/// Everything that an account owns, directly or through its tokens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct OwnedList {
    pub items: Vec<Owned>,
    /// Identifies this list. A change that passes this value as `owned` is refused if the list has changed.
    pub version: String,
}

/// Names one thing that has an owner.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct OwnedId {
    pub kind: OwnedKind,
    pub id: String,
}

/// A request to give things a new owner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Handover {
    /// The name of the user or the service account that is to own them.
    pub to: String,
    pub items: Vec<OwnedId>,
}

/// What to do with the things of an account that is removed, revoked or given fewer rights.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct Succession {
    /// The user or service account that takes over what would otherwise end or pause.
    pub hand_to: Option<String>,
    /// The `version` of the list of owned things that was read. The change is refused if the list is now different.
    pub owned: Option<String>,
}

/// Reads the form `KIND:ID`, which pages and the command line use.
impl std::str::FromStr for OwnedId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once(':').and_then(|(kind, id)| Some(Self { kind: kind.parse().ok()?, id: id.into() }));
        parsed.ok_or("write KIND:ID, such as group:web or api_token:3")
    }
}

impl OwnedKind {
    /// What people call one such thing.
    pub fn noun(self) -> &'static str {
        match self {
            Self::ApiToken => "API token",
            Self::EnrolmentToken => "enrolment token",
            Self::ChefToken => "Chef token",
            Self::Invitation => "invitation",
            Self::Trigger => "trigger",
            Self::Group => "group",
            Self::HealthCheck => "health check",
            Self::Execution => "execution",
        }
    }

    /// Names one such thing, in words that can follow "the".
    pub fn label(self, id: &str, name: &str) -> String {
        match self {
            Self::Invitation => format!("invitation of {name}"),
            Self::Trigger => format!("triggers of {name}"),
            Self::Group | Self::HealthCheck => format!("{} {name}", self.noun()),
            Self::ApiToken | Self::EnrolmentToken | Self::ChefToken => format!("{} #{id} ({name})", self.noun()),
            Self::Execution => format!("execution #{id} of {name}"),
        }
    }

    /// What happens to such a thing when its owner no longer has the right for it.
    pub fn effect_of_loss(self) -> Effect {
        match self {
            Self::ApiToken | Self::EnrolmentToken | Self::ChefToken | Self::Invitation => Effect::Ends,
            Self::Trigger | Self::Group | Self::HealthCheck | Self::Execution => Effect::Pauses,
        }
    }
}
