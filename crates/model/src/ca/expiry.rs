//! The expiry dates of certificates, of the CAs that signed them, and of CRLs.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::certificate::Ca;

/// The numbers of days before an expiry at which a warning event is recorded.
pub const WARNING_DAYS: [u32; 4] = [90, 30, 7, 0];

words! {
    /// The kind of thing that expires: a CA's certificate, a CRL, or the certificate of a server, an image or a node.
    pub enum ExpiryKind { Ca, Crl, Server, Image, Node }
}

words! {
    /// How a certificate gets renewed: by its holder (`automatic`), by a person (`manual`), or not at all because no
    /// node has used it lately (`unused`).
    pub enum Renewal {
        /// The certificate's holder renews it.
        Automatic,
        /// A person must renew the certificate.
        Manual,
        /// No node has used the certificate lately.
        Unused,
    }
}

/// A certificate or a CRL, and when it expires.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Expiry {
    pub kind: ExpiryKind,
    pub ca: Ca,
    pub name: String,
    pub serial: Option<String>,
    /// Null if the date is not known.
    pub expires_at: Option<DateTime<Utc>>,
    pub renewal: Renewal,
    /// Whether the certificate's node has Thenward's agent, and so can be told to renew.
    pub has_agent: bool,
    /// The smallest of 90, 30, 7 and 0 days that the expiry is within. Null if no person needs to act yet.
    pub alarm: Option<u32>,
}

/// The conditions that listed expiries must meet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct ExpiryFilter {
    #[cfg_attr(feature = "openapi", param(inline))]
    pub renewal: Option<Renewal>,
    /// The month of the expiry, such as `2031-04`.
    pub month: Option<String>,
    /// Lists what expires within this many days, such as `90`, and what has already expired.
    pub within_days: Option<u16>,
}

/// The status of the CA, with a summary of what expires when.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CaStatus {
    /// The SHA-256 fingerprint of the CA's certificate.
    pub fingerprint: String,
    /// Whether the CA is its own root, so that its lifetime can be extended without another CA's key.
    pub is_root: bool,
    /// The expiries of each CA and CRL in each chain, and of this server's own certificates.
    pub infrastructure: Vec<Expiry>,
    /// The numbers of all other certificates, by the month in which they expire and by how they are renewed.
    pub months: BTreeMap<String, BTreeMap<Renewal, u64>>,
    /// The site's CA, if Thenward manages one through its API.
    pub remote: Option<RemoteStatus>,
}

/// The status of a CA that the site runs, and that Thenward manages through its API.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RemoteStatus {
    pub url: String,
    /// When the CA was last read.
    pub read_at: Option<DateTime<Utc>>,
    /// Why the last attempt to read the CA failed.
    pub error: Option<String>,
}

/// The result of offering the CRLs of the CAs above Thenward's own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ParentCrlUpdate {
    /// The names of the CAs whose CRL was replaced. It is empty if no CRL was newer.
    pub updated: Vec<String>,
}

impl std::fmt::Display for ParentCrlUpdate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.updated.is_empty() {
            return formatter.write_str("Nothing was replaced, since there was no newer CRL of a parent CA");
        }
        write!(formatter, "The CRL of {} was replaced", self.updated.join(" and that of "))
    }
}

impl Expiry {
    /// Returns the month of the expiry, such as `2031-04`.
    pub fn month(&self) -> Option<String> {
        use chrono::Datelike;
        self.expires_at.map(|at| format!("{}-{:02}", at.year(), at.month()))
    }

    /// Names what expires, for the start of a sentence, such as "The CRL of Puppet Root CA".
    pub fn subject(&self) -> String {
        let what = match self.kind {
            ExpiryKind::Ca => "CA certificate",
            ExpiryKind::Crl => "CRL of",
            ExpiryKind::Server => "server certificate of",
            ExpiryKind::Image => "image certificate",
            ExpiryKind::Node => "certificate of",
        };
        format!("The {what} {}", self.name)
    }
}
