//! Certificates, from request to revocation.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

words! {
    pub enum CertificateState { Requested, Signed, Rejected, Revoked, Expired }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Certificate {
    pub id: i64,
    pub name: String,
    pub state: CertificateState,
    /// SHA-256 of the request until it is signed, then of the certificate, as Puppet prints it.
    pub fingerprint: String,
    /// In hexadecimal. Only a signed certificate has one.
    pub serial: Option<String>,
    #[serde(flatten)]
    pub claims: Claims,
    /// The address that the request came from.
    pub source: Option<String>,
    pub requested_at: DateTime<Utc>,
    pub decided_at: Option<DateTime<Utc>>,
    pub decided_by: Option<String>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// What a request asks for beyond its name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Claims {
    /// Other names that the certificate would be valid for.
    pub alt_names: Vec<String>,
    /// Puppet's trusted facts, such as `pp_role`.
    pub extensions: BTreeMap<String, String>,
    /// Why this request can never be signed.
    pub objection: Option<String>,
}

/// An operator's consent to sign one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Approval {
    /// The fingerprint that the operator saw. Colons, letter case and a `(SHA256)` prefix do not matter.
    pub fingerprint: String,
    /// Needed for a request with alternative names.
    #[serde(default)]
    pub allow_alt_names: bool,
}

/// Compares fingerprints as people paste them.
pub fn same_fingerprint(left: &str, right: &str) -> bool {
    let digits = |text: &str| {
        let text = text.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
        text.trim_start_matches("SHA256").to_owned()
    };
    digits(left) == digits(right)
}

#[cfg(test)]
mod tests {
    use super::same_fingerprint;

    #[test]
    fn fingerprints_match_however_they_are_spelled() {
        assert!(same_fingerprint("AB:01:FF", " (SHA256) ab:01:ff\n"));
        assert!(same_fingerprint("AB:01:FF", "ab01ff"));
        assert!(!same_fingerprint("AB:01:FF", "AB:01"));
        assert!(!same_fingerprint("AB:01:FF", ""));
    }
}
