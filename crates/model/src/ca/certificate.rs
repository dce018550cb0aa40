//! Certificates, from request to revocation.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::policy::{Circumstances, Verdict};

words! {
    pub enum CertificateState { Requested, Signed, Rejected, Revoked, Expired }
}

words! {
    /// Which CA a certificate is from: Thenward's, or one that the site keeps.
    pub enum Ca { Own, Site }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Certificate {
    pub id: i64,
    pub name: String,
    pub state: CertificateState,
    pub ca: Ca,
    /// SHA-256 of the request until it is signed, then of the certificate, as Puppet prints it.
    pub fingerprint: String,
    /// The same across renewals, and another once the machine has been rebuilt.
    pub key_fingerprint: Option<String>,
    /// In hexadecimal. Only a signed certificate has one.
    pub serial: Option<String>,
    /// It was renewed, or deleted through Puppet's API. It is valid all the same, until it is revoked or expires.
    pub superseded: bool,
    #[serde(flatten)]
    pub claims: Claims,
    /// The address that the request came from.
    pub source: Option<String>,
    /// What was known of the request when it came.
    pub circumstances: Circumstances,
    /// What the signing policy said of it.
    pub verdict: Option<Verdict>,
    pub requested_at: DateTime<Utc>,
    pub decided_at: Option<DateTime<Utc>>,
    pub decided_by: Option<String>,
    pub valid_from: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// What a request asks for beyond its name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Claims {
    /// Other names that the certificate would be valid for.
    pub alt_names: Vec<String>,
    /// Puppet's trusted facts, such as `pp_role`.
    pub extensions: BTreeMap<String, String>,
    /// Extensions that give power over Puppet Server, such as `pp_cli_auth`.
    pub authorization: BTreeMap<String, String>,
    /// Whether its holder says that it renews by itself, as Puppet 8 and Thenward's agent do.
    pub renews: bool,
    /// Why this request can never be signed.
    pub objection: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct CertificateFilter {
    #[cfg_attr(feature = "openapi", param(inline))]
    pub state: Option<CertificateState>,
    pub name: Option<String>,
    /// A part of a name, or a whole serial in hexadecimal.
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
    /// Needed for a request with alternative names.
    #[serde(default)]
    pub allow_alt_names: bool,
    /// Needed for a request with authorization extensions.
    #[serde(default)]
    pub allow_authorization: bool,
    /// Needed where the name has a certificate for another key, which is then revoked.
    #[serde(default)]
    pub replace: bool,
}

words! {
    pub enum Decision { Sign, Reject }
}

/// One waiting request, as an operator saw it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Seen {
    pub name: String,
    pub fingerprint: String,
}

/// What became of several requests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Decided {
    pub done: u64,
    /// Why not, by name.
    pub refused: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Revocation {
    #[serde(flatten)]
    pub certificate: Certificate,
    /// Set if the site's CA had nothing left to revoke.
    pub note: Option<String>,
}

/// How many requests from one address are waiting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RequestSource {
    pub address: String,
    pub waiting: u64,
}

impl Certificate {
    /// A request that has not been stored yet.
    pub fn request(ca: Ca, name: &str, at: DateTime<Utc>) -> Self {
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
            requested_at: at,
            decided_at: None,
            decided_by: None,
            valid_from: None,
            expires_at: None,
        }
    }

    pub fn decide(&mut self, state: CertificateState, by: &str, at: DateTime<Utc>) {
        self.state = state;
        self.decided_by = Some(by.to_owned());
        self.decided_at = Some(at);
    }

    /// Whether a request may be approved among others, with nobody looking at it alone.
    pub fn is_plain(&self) -> bool {
        let Claims { alt_names, authorization, objection, .. } = &self.claims;
        alt_names.is_empty()
            && authorization.is_empty()
            && objection.is_none()
            && self.circumstances.warnings.is_empty()
            && self.verdict.as_ref().is_none_or(|verdict| verdict.warning.is_none())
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

/// Compares fingerprints as people paste them.
pub fn same_fingerprint(left: &str, right: &str) -> bool {
    let digits = |text: &str| {
        let text = text.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
        text.trim_start_matches("SHA256").to_owned()
    };
    digits(left) == digits(right)
}

/// The one spelling of a serial in hexadecimal: whole bytes, in capitals.
pub fn serial_spelling(hex: &str) -> String {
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
        assert_eq!(["0x0005", "5", "00:c8", "1a0", "00"].map(serial_spelling), ["05", "05", "C8", "01A0", "00"]);
    }
}
