//! Certificates, from request to revocation.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::policy::{Circumstances, Verdict};

/// The `decided_by` of a certificate from the site's CA that is known only because an agent has presented it.
pub const PRESENTED: &str = "(presented)";

words! {
    /// The state of a certificate, or of the request for it.
    pub enum CertificateState { Requested, Signed, Rejected, Revoked, Expired }
}

words! {
    /// The CA that a certificate is from: Thenward's `own`, or one that the `site` runs.
    pub enum Ca { Own, Site }
}

/// A certificate request and, once the request is signed, its certificate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Certificate {
    pub id: i64,
    pub name: String,
    pub state: CertificateState,
    pub ca: Ca,
    /// The SHA-256 fingerprint, as Puppet prints it. It is the request's until that is signed, then the certificate's.
    pub fingerprint: String,
    /// The fingerprint of the public key. It stays the same across renewals, and changes when the machine is rebuilt.
    pub key_fingerprint: Option<String>,
    /// The serial number in hexadecimal. Only a signed certificate has one.
    pub serial: Option<String>,
    /// Whether the certificate was renewed, or deleted through Puppet's API. A superseded certificate stays valid until
    /// it is revoked or expires.
    pub superseded: bool,
    #[serde(flatten)]
    pub claims: Claims,
    /// The address that the request came from.
    pub source: Option<String>,
    /// What was known about the request when it arrived.
    pub circumstances: Circumstances,
    /// The signing policy's decision on the request.
    pub verdict: Option<Verdict>,
    pub requested_at: DateTime<Utc>,
    pub decided_at: Option<DateTime<Utc>>,
    /// The name of whoever last signed, rejected or revoked the certificate.
    pub decided_by: Option<String>,
    pub valid_from: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// A waiting request, with what a person should know about it now.
#[derive(Debug, Clone, PartialEq)]
pub struct WaitingRequest {
    pub request: Certificate,
    /// Why the policy holds the request, unless a warning says so. The policy does not apply at the site's CA.
    pub reason: Option<String>,
    /// The sentences that say why the request needs a decision of its own. With none, it may be approved in bulk.
    pub warnings: Vec<String>,
}

/// What a certificate request asks for besides its name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Claims {
    /// The other names that the certificate would be valid for.
    pub alt_names: Vec<String>,
    /// The extensions that become Puppet's trusted facts, such as `pp_role`.
    pub extensions: BTreeMap<String, String>,
    /// The extensions that grant access to Puppet Server, such as `pp_cli_auth`.
    pub authorization: BTreeMap<String, String>,
    /// Whether the requester says that it renews its own certificate, as Puppet 8 and Thenward's agent do.
    pub renews: bool,
    /// Why the request can never be signed, if that is the case.
    pub objection: Option<String>,
}

/// The conditions that listed certificates must meet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct CertificateFilter {
    #[cfg_attr(feature = "openapi", param(inline))]
    pub state: Option<CertificateState>,
    /// The exact name in the certificate.
    pub name: Option<String>,
    /// Part of a name, or a whole serial number in hexadecimal.
    pub search: Option<String>,
    /// The address that the request came from.
    pub source: Option<String>,
}

/// An operator's consent to sign one request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Approval {
    /// The fingerprint that the operator saw. Colons, letter case and a `(SHA256)` prefix do not matter.
    pub fingerprint: String,
    /// Must be true to sign a request that has alternative names.
    #[serde(default)]
    pub allow_alt_names: bool,
    /// Must be true to sign a request that has authorization extensions.
    #[serde(default)]
    pub allow_authorization: bool,
    /// Must be true if the name already has a certificate for another key. That certificate is then revoked.
    #[serde(default)]
    pub replace: bool,
}

words! {
    /// What an operator decides to do with certificate requests.
    pub enum Decision { Sign, Reject }
}

/// A waiting request, identified by the name and the fingerprint that the operator saw.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ReviewedRequest {
    pub name: String,
    pub fingerprint: String,
}

/// The result of signing or rejecting several requests at once.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BulkDecision {
    /// The number of requests that were signed or rejected.
    pub done: u64,
    /// For each request that could not be decided, its name and the reason.
    pub refused: BTreeMap<String, String>,
}

/// The result of revoking a certificate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Revocation {
    #[serde(flatten)]
    pub certificate: Certificate,
    /// A message for the operator, if the certificate was already gone from the site's CA.
    pub note: Option<String>,
}

/// An address, and the number of requests from it that are waiting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RequestSource {
    pub address: String,
    pub waiting: u64,
}

impl Certificate {
    /// Makes a request that has not been stored yet, and so has no real id.
    pub fn new_request(ca: Ca, name: &str, requested_at: DateTime<Utc>) -> Self {
        Self {
            id: 0,
            name: name.to_owned(),
            state: CertificateState::Requested,
            ca,
            fingerprint: String::new(),
            key_fingerprint: None,
            serial: None,
            superseded: false,
            claims: Claims::default(),
            source: None,
            circumstances: Circumstances::default(),
            verdict: None,
            requested_at,
            decided_at: None,
            decided_by: None,
            valid_from: None,
            expires_at: None,
        }
    }

    /// Whether the certificate is known only because an agent has presented it. Such a record is read-only.
    pub fn is_presented(&self) -> bool {
        self.decided_by.as_deref() == Some(PRESENTED)
    }

    /// Moves the certificate to `state`, and records who decided that and when.
    pub fn decide(&mut self, state: CertificateState, by: &str, at: DateTime<Utc>) {
        self.state = state;
        self.decided_by = Some(by.to_owned());
        self.decided_at = Some(at);
    }
}

impl CertificateFilter {
    pub fn in_state(state: CertificateState) -> Self {
        Self { state: Some(state), ..Self::default() }
    }

    pub fn named(name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::default() }
    }
}

/// Compares two fingerprints as people paste them, ignoring punctuation, letter case and a `SHA256` prefix.
pub fn same_fingerprint(left: &str, right: &str) -> bool {
    let digits = |text: &str| {
        let text = text.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
        text.trim_start_matches("SHA256").to_owned()
    };
    digits(left) == digits(right)
}

/// Returns the canonical form of a hexadecimal serial number: whole bytes, in capitals.
pub fn canonical_serial(hex: &str) -> String {
    let digits = hex.trim().to_ascii_uppercase().replace(':', "");
    let digits = digits.trim_start_matches("0X").trim_start_matches('0');
    format!("{digits:0>width$}", width = digits.len().max(1).next_multiple_of(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprints_match_however_they_are_spelled() {
        assert!(same_fingerprint("AB:01:FF", " (SHA256) ab:01:ff\n"));
        assert!(same_fingerprint("AB:01:FF", "ab01ff"));
        assert!(!same_fingerprint("AB:01:FF", "AB:01"));
        assert!(!same_fingerprint("AB:01:FF", ""));
    }

    #[test]
    fn a_serial_has_one_spelling() {
        assert_eq!(["0x0005", "5", "00:c8", "1a0", "00"].map(canonical_serial), ["05", "05", "C8", "01A0", "00"]);
    }
}
