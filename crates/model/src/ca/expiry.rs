//! What runs out when: certificates, the CAs above them, and CRLs.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::ca::certificate::Ca;

/// How many days ahead an expiry is an event.
pub const WARNING_DAYS: [u32; 4] = [90, 30, 7, 0];

words! {
    pub enum ExpiryKind { Ca, Crl, Server, Image, Node }
}

words! {
    pub enum Renewal {
        /// Its holder renews it.
        Automatic,
        /// Someone must.
        Manual,
        /// No node has used it lately.
        Unused,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Expiry {
    pub kind: ExpiryKind,
    pub ca: Ca,
    pub name: String,
    pub serial: Option<String>,
    /// Null where it is not known.
    pub expires_at: Option<DateTime<Utc>>,
    pub renewal: Renewal,
    /// Whether its node has Thenward's agent, and so can be told to renew.
    pub has_agent: bool,
    /// The nearest of 90, 30, 7 and 0 days that it is within, if that needs a person.
    pub alarm: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct ExpiryFilter {
    #[cfg_attr(feature = "openapi", param(inline))]
    pub renewal: Option<Renewal>,
    /// Such as `2031-04`.
    pub month: Option<String>,
}

/// The CA, and the shape of what is to expire.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CaStatus {
    /// SHA-256 of the CA's certificate.
    pub fingerprint: String,
    /// Whether it is its own root, and so can be extended with no other key.
    pub is_root: bool,
    /// Each CA and CRL of each chain, and this server's own certificates.
    pub infrastructure: Vec<Expiry>,
    /// The other certificates, by the month of their expiry.
    pub months: BTreeMap<String, BTreeMap<Renewal, u64>>,
    pub remote: Option<RemoteStatus>,
}

/// A CA that the site keeps, and that is driven through its API.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RemoteStatus {
    pub url: String,
    pub read_at: Option<DateTime<Utc>>,
    /// Why it could not be read last time.
    pub error: Option<String>,
}

impl Expiry {
    pub fn month(&self) -> Option<String> {
        use chrono::Datelike;
        self.expires_at.map(|at| format!("{}-{:02}", at.year(), at.month()))
    }

    /// Such as "The CRL of Puppet Root CA".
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
