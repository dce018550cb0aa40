//! The signing policy: ordered rules that sign, hold or reject a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ca::certificate::Certificate;
use crate::core::list::List;
use crate::fleet::role::Choice;

/// The name under which the policy's decisions are recorded. No user or token can have this name.
pub const POLICY_ACTOR: &str = "(policy)";

words! {
    /// What the signing policy does with a request. `hold` leaves the request for a person to decide.
    pub enum Ruling { Sign, Hold, Reject }
}

/// The signing policy, which decides on certificate requests as they arrive.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The rules in order. The first rule whose conditions all hold decides.
    pub rules: Vec<Rule>,
}

/// One rule of the signing policy. In its patterns, `*` stands for any text and `?` for one character.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub action: Ruling,

    /// A condition on whether the request comes with a valid enrolment token or an image certificate.
    pub token: Option<bool>,
    /// Patterns, of which the requested name must match one.
    #[serde(default)]
    pub names: Vec<String>,
    /// Networks such as `10.0.0.0/8`, of which the request must have come from one.
    #[serde(default)]
    pub networks: Vec<String>,
    /// The extensions that the request must have, each with a pattern for its value.
    #[serde(default)]
    pub extensions: BTreeMap<String, String>,
    /// The name of a program under `[ca.programs]` in the server's config file. The program must exit with 0.
    pub program: Option<String>,

    /// The role to put into the certificate.
    pub role: Option<String>,
    /// The environment to put into the certificate.
    pub environment: Option<String>,
    /// Patterns of the alternative names that the rule may sign.
    #[serde(default)]
    pub alt_names: Vec<String>,
}

/// The signing policy, together with the text that it was read from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PolicyFile {
    /// The policy in YAML, as it was saved.
    pub source: String,
    #[serde(flatten)]
    pub policy: Policy,
    /// The programs that a rule may name.
    pub programs: Vec<String>,
    /// What is probably a mistake in the rules. Only the response to a save includes it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The facts by which the signing policy judges a request, as they were when the request arrived.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Circumstances {
    /// The role and environment that the request itself asked for.
    pub asked: Choice,
    /// The enrolment token or the image certificate that the request came with.
    pub voucher: Option<EnrolmentCredential>,
    /// Whether the name already had a valid certificate for another key.
    pub is_name_taken: bool,
    /// The reasons why only a person may sign for this name.
    pub warnings: Vec<String>,
    /// For each program that was run, whether it agreed. Null means that the program gave no answer.
    pub programs: BTreeMap<String, Option<bool>>,
}

/// The enrolment token or the image certificate that a request came with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct EnrolmentCredential {
    /// The id of the enrolment token.
    pub token: Option<i64>,
    /// The name in the image certificate.
    pub image: Option<String>,
    /// The role and environment that the token or the image assigns.
    pub grant: Choice,
    /// Why the token or the certificate is not valid, such as "has expired".
    pub fault: Option<String>,
}

/// The signing policy's decision on one request, and the reason for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Verdict {
    pub action: Ruling,
    /// The name of the rule that matched, if one did.
    pub rule: Option<String>,
    pub reason: String,
    /// The role and environment that signing puts into the certificate.
    pub grant: Choice,
    /// A warning for whoever signs the request.
    pub warning: Option<String>,
}

/// What a signing policy would have decided on past requests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Trial {
    /// The number of requests that would have had each decision.
    pub verdicts: BTreeMap<Ruling, u64>,
    /// The requests on which the policy would have decided differently, newest first.
    pub changes: List<ReplayedRequest>,
    /// What is probably a mistake in the rules, such as a role that is not defined.
    pub warnings: Vec<String>,
}

/// A past request, and the decision that the policy under test would have made on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ReplayedRequest {
    pub request: Certificate,
    pub verdict: Verdict,
}

impl Rule {
    /// Returns the role and environment that go into a certificate which this rule signs.
    pub fn grant(&self) -> Choice {
        Choice { role: self.role.clone(), environment: self.environment.clone() }
    }
}

impl EnrolmentCredential {
    /// Whether the token or the image certificate was valid for the request.
    pub fn is_good(&self) -> bool {
        self.fault.is_none()
    }
}

impl std::fmt::Display for EnrolmentCredential {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.token, &self.image) {
            (Some(id), _) => write!(formatter, "enrolment token {id}"),
            (None, Some(image)) => write!(formatter, "image certificate {image}"),
            (None, None) => write!(formatter, "enrolment token"),
        }
    }
}
