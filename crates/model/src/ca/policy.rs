//! The signing policy: ordered rules that sign, hold or reject a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ca::certificate::Certificate;
use crate::core::list::List;
use crate::fleet::role::Choice;

/// What the policy's decisions are recorded under. No user or token can have this name.
pub const DECIDER: &str = "(policy)";

words! {
    pub enum Ruling { Sign, Hold, Reject }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The first whose conditions all hold decides.
    pub rules: Vec<Rule>,
}

/// In its patterns, `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub action: Ruling,

    /// Whether the request has a good enrolment token, or comes with an image certificate.
    pub token: Option<bool>,
    /// Patterns, one of which the name matches.
    #[serde(default)]
    pub names: Vec<String>,
    /// Such as `10.0.0.0/8`, one of which the request came from.
    #[serde(default)]
    pub networks: Vec<String>,
    /// A pattern for each extension that the request must have.
    #[serde(default)]
    pub extensions: BTreeMap<String, String>,
    /// One under `[ca.programs]` in the server's config file, which must exit with 0.
    pub program: Option<String>,

    /// Goes into the certificate.
    pub role: Option<String>,
    /// Goes into the certificate.
    pub environment: Option<String>,
    /// Patterns of the alternative names that it may sign.
    #[serde(default)]
    pub alt_names: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PolicyFile {
    /// In YAML, as it was saved.
    pub source: String,
    #[serde(flatten)]
    pub policy: Policy,
    /// The programs that a rule may name.
    pub programs: Vec<String>,
}

/// What a request is judged by, as it was when the request came.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Circumstances {
    /// The role and environment that it asked for itself.
    pub asked: Choice,
    pub voucher: Option<Voucher>,
    /// Whether the name had a valid certificate for another key.
    pub is_name_taken: bool,
    /// Why only a person may sign for this name.
    pub warnings: Vec<String>,
    /// Whether each program that was asked agreed, or null if it gave no answer.
    pub programs: BTreeMap<String, Option<bool>>,
}

/// The enrolment token or the image certificate that a request came with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Voucher {
    pub token: Option<i64>,
    pub image: Option<String>,
    pub grant: Choice,
    /// Why it is no good, such as "has expired".
    pub fault: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Verdict {
    pub action: Ruling,
    /// The rule that matched, if one did.
    pub rule: Option<String>,
    pub reason: String,
    /// The role and environment that signing puts into the certificate.
    pub grant: Choice,
    /// What else whoever signs it must know.
    pub warning: Option<String>,
}

/// What a policy would have said of past requests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Trial {
    pub verdicts: BTreeMap<Ruling, u64>,
    /// Those of which it says something else than was said then, newest first.
    pub changes: List<Retrial>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Retrial {
    pub request: Certificate,
    pub verdict: Verdict,
}

impl Voucher {
    pub fn is_good(&self) -> bool {
        self.fault.is_none()
    }
}

impl std::fmt::Display for Voucher {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.token, &self.image) {
            (Some(id), _) => write!(formatter, "enrolment token {id}"),
            (None, Some(image)) => write!(formatter, "image certificate {image}"),
            (None, None) => write!(formatter, "enrolment token"),
        }
    }
}
