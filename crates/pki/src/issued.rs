//! Certificates that have been signed, by Thenward or by another CA.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_model::ca::certificate::{Certificate, Claims};
use x509_cert::der::{Decode, Encode};

use crate::bundle::{self, CERTIFICATE};
use crate::{Error, Result, common_name, extensions, fingerprint, serial_text, to_utc};

/// Who a client certificate says its holder is. The TLS layer has already checked its signature.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub name: String,
    pub serial: String,
    pub expires_at: DateTime<Utc>,
    /// The issuer's name, in DER.
    pub(crate) issuer: Vec<u8>,
    /// The whole certificate, if the peer was made by [`Self::from_der`] and [`Self::take_der`] has not been called.
    der: Option<Arc<[u8]>>,
}

/// A signed certificate, and what it says.
#[derive(Debug, Clone)]
pub struct Issued {
    pub peer: Peer,
    pub pem: String,
    pub fingerprint: String,
    /// The fingerprint of the public key, which shows whether a request or another certificate is for the same key.
    pub key_fingerprint: String,
    pub claims: Claims,
    pub valid_from: DateTime<Utc>,
}

impl Peer {
    /// Reads a certificate. Returns `None` if it is malformed, or does not have exactly one common name.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let peer = Self::of(&x509_cert::Certificate::from_der(der).ok()?)?;
        Some(Self { der: Some(Arc::from(der)), ..peer })
    }

    /// Takes the whole certificate out, so that a peer which is kept for a long time does not hold it in memory.
    pub fn take_der(&mut self) -> Option<Arc<[u8]>> {
        self.der.take()
    }

    pub(crate) fn of(certificate: &x509_cert::Certificate) -> Option<Self> {
        let content = &certificate.tbs_certificate;
        Some(Self {
            name: common_name(&content.subject)?,
            serial: serial_text(&content.serial_number),
            expires_at: to_utc(content.validity.not_after),
            issuer: content.issuer.to_der().ok()?,
            der: None,
        })
    }
}

impl Issued {
    /// Reads the first certificate in `pem`.
    pub fn read(pem: &str) -> Result<Self> {
        let der = bundle::blocks(pem, CERTIFICATE).next().ok_or(Error::Missing("certificate"))?;
        Self::from_der(&der)
    }

    pub fn from_der(der: &[u8]) -> Result<Self> {
        let certificate = x509_cert::Certificate::from_der(der)?;
        let peer = Peer::of(&certificate).ok_or(Error::Missing("certificate with one common name"))?;
        let content = certificate.tbs_certificate;
        Ok(Self {
            pem: bundle::encode(CERTIFICATE, der),
            fingerprint: fingerprint(der),
            key_fingerprint: fingerprint(&content.subject_public_key_info.to_der()?),
            claims: extensions::claims(&peer.name, content.extensions.as_deref().unwrap_or_default())?,
            valid_from: to_utc(content.validity.not_before),
            peer,
        })
    }

    /// Copies what the certificate says into its record. The record keeps `renews`, which only a request states.
    pub fn describe(&self, record: &mut Certificate) {
        record.serial = Some(self.peer.serial.clone());
        record.fingerprint = self.fingerprint.clone();
        record.valid_from = Some(self.valid_from);
        record.expires_at = Some(self.peer.expires_at);
        record.key_fingerprint = Some(self.key_fingerprint.clone());
        record.claims = Claims { renews: record.claims.renews, ..self.claims.clone() };
    }
}
