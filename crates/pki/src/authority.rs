//! The CA's key and chain, and the signing of certificates and CRLs.
//!
//! The `Tbs` in the names of X.509 types stands for "to be signed": the content without its signature.

use std::sync::Arc;

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use thenward_model::fleet::role::Choice;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::crl::{CertificateList, RevokedCert, TbsCertList};
use x509_cert::der::asn1::{GeneralizedTime, OctetString, Uint, UtcTime};
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Any, Encode, Tag};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, CrlNumber, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectKeyIdentifier,
};
use x509_cert::name::{Name, RdnSequence};
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::SubjectPublicKeyInfoOwned;
use x509_cert::time::{Time, Validity};
use x509_cert::{Certificate, TbsCertificate, Version};

use crate::bundle::{self, CERTIFICATE, CRL};
use crate::extensions::{self, to_extension};
use crate::{Error, Issued, Key, Peer, Request, Result, Revocation, display_name, fingerprint, random};

const AUTHORITY_LIFETIME: TimeDelta = TimeDelta::days(15 * 365);
/// A CRL lasts as long as the CA, because Puppet 7 keeps the first CRL that it fetches and refuses to run once that
/// expires.
const CRL_LIFETIME: TimeDelta = AUTHORITY_LIFETIME;
/// How far in the past certificates and CRLs become valid, because a new machine's clock is often behind.
const BACKDATING: TimeDelta = TimeDelta::days(1);

/// A CA that can sign. It is either a root, or an intermediate below other CAs.
pub struct Authority {
    key: Arc<Key>,
    /// The content of this CA's own certificate.
    certificate: TbsCertificate,
    /// The fingerprint of this CA's own certificate.
    fingerprint: String,
    /// This CA's certificate and then those of the CAs above it, in PEM form.
    chain: String,
    /// The CRLs of the CAs above this one, in PEM form. They are kept because this CA cannot sign new ones.
    upper_lists: String,
}

/// A private key and its certificate, both in PEM form. The type is not `Debug`, so that the key reaches no log.
pub struct KeyAndCertificate {
    pub key: String,
    pub certificate: String,
}

/// The period for which a certificate is issued: `length` from `now`.
#[derive(Debug, Clone, Copy)]
pub struct ValidityPeriod {
    pub now: DateTime<Utc>,
    pub length: TimeDelta,
}

impl Authority {
    /// Creates a self-signed root CA with a new key.
    pub fn generate(now: DateTime<Utc>) -> Result<Self> {
        let key = Key::generate()?;
        // Part of the key's fingerprint tells two sites' CAs apart wherever only the name is shown.
        let suffix = key.fingerprint()[..11].replace(':', "");
        let name = distinguished_name(&format!("Thenward CA {suffix}"))?;
        let extensions = vec![
            to_extension(BasicConstraints { ca: true, path_len_constraint: None }, true)?,
            to_extension(KeyUsage(KeyUsages::KeyCertSign | KeyUsages::CRLSign), true)?,
        ];
        let term = ValidityPeriod { now, length: AUTHORITY_LIFETIME };
        let unsigned = unsigned_certificate(&key, &name, name.clone(), &key.public, extensions, term)?;
        let chain = bundle::encode(CERTIFICATE, &sign_certificate(unsigned, &key)?);
        Self::new(key.into(), &chain, "")
    }

    /// Loads a CA from its key and two PEM bundles.
    ///
    /// `chain` may be in any order, and must hold a CA certificate for the key. `crls` must hold a CRL of every other
    /// CA in the chain, and only those CRLs are kept.
    pub fn new(key: Arc<Key>, chain: &str, crls: &str) -> Result<Self> {
        let mut chain: Vec<_> = bundle::blocks(chain, CERTIFICATE).zip(bundle::certificates(chain)?).collect();
        let is_own = |ca: &Certificate| ca.tbs_certificate.subject_public_key_info == key.public;
        // This CA's own certificate goes first.
        chain.sort_by_key(|(_, ca)| !is_own(ca));
        let (own_der, own) = chain.first().ok_or(Error::Missing("certificate"))?;
        let is_ca = own.tbs_certificate.get::<BasicConstraints>()?.is_some_and(|(_, constraints)| constraints.ca);
        if !is_own(own) || !is_ca {
            return Err(Error::KeyMismatch);
        }

        let crls: Vec<_> = bundle::blocks(crls, CRL).zip(bundle::crls(crls)?).collect();
        let mut upper_lists = String::new();
        for (_, ca) in &chain[1..] {
            let subject = &ca.tbs_certificate.subject;
            let found = crls.iter().find(|(_, crl)| crl.tbs_cert_list.issuer == *subject);
            let (der, _) = found.ok_or_else(|| Error::MissingCrl(display_name(subject)))?;
            upper_lists += &bundle::encode(CRL, der);
        }
        Ok(Self {
            key,
            certificate: own.tbs_certificate.clone(),
            fingerprint: fingerprint(own_der),
            chain: chain.iter().map(|(der, _)| bundle::encode(CERTIFICATE, der)).collect(),
            upper_lists,
        })
    }

    pub fn key(&self) -> &Arc<Key> {
        &self.key
    }

    /// Returns this CA's certificate and then those of the CAs above it, in PEM form.
    pub fn chain(&self) -> &str {
        &self.chain
    }

    /// Returns the CRLs of the CAs above this one, in PEM form.
    pub fn upper_lists(&self) -> &str {
        &self.upper_lists
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn is_root(&self) -> bool {
        self.certificate.issuer == self.certificate.subject
    }

    /// Whether the peer's certificate names this CA as its issuer. No signature is checked.
    pub fn is_issuer_of(&self, peer: &Peer) -> bool {
        self.name().to_der().is_ok_and(|name| name == peer.issuer)
    }

    fn name(&self) -> &Name {
        &self.certificate.subject
    }

    /// Signs a request. The certificate gets the request's alternative names and Puppet extensions, and nothing else
    /// that it asked for. A role or an environment in `grant` replaces the one in the request.
    pub fn sign(&self, request: &Request, grant: &Choice, term: ValidityPeriod) -> Result<Issued> {
        if let Some(objection) = &request.claims.objection {
            return Err(Error::Objection(objection.clone()));
        }
        let extensions = extensions::granted(&request.puppet_extensions, grant)?;
        self.certify(&request.public_key, &request.name, &request.claims.alt_names, extensions, term)
    }

    /// Generates a key and a certificate for it. The key is returned in PEM form.
    pub fn issue(&self, name: &str, alt_names: &[String], term: ValidityPeriod) -> Result<(String, Issued)> {
        let key = Key::generate()?;
        let key_pem = key.to_pem(None)?;
        let issued = self.certify(&key.public, name, alt_names, Vec::new(), term)?;
        Ok((key_pem, issued))
    }

    /// Issues the first certificate in `pem` again, with a new serial and new dates.
    pub fn renew(&self, pem: &str, term: ValidityPeriod) -> Result<Issued> {
        let old = bundle::certificates(pem)?.into_iter().next().ok_or(Error::Missing("certificate"))?.tbs_certificate;
        let unsigned = TbsCertificate { serial_number: random_serial()?, validity: term.validity()?, ..old };
        Issued::from_der(&sign_certificate(unsigned, &self.key)?)
    }

    /// Returns a CRL for each CA of the chain, in PEM form. This CA's own CRL lists `revoked`, has that `number`, and
    /// is dated `at`, which is when that list last changed.
    pub fn revocation_lists(&self, revoked: &[Revocation], at: DateTime<Utc>, number: i64) -> Result<String> {
        let entry = |revocation: &Revocation| {
            Ok(RevokedCert {
                serial_number: SerialNumber::new(&hex::decode(&revocation.serial).unwrap_or_default())?,
                revocation_date: x509_time(revocation.at)?,
                crl_entry_extensions: None,
            })
        };
        let entries = revoked.iter().map(entry).collect::<Result<_>>()?;
        Ok(sign_crl(&self.certificate, &self.key, entries, at, number)? + &self.upper_lists)
    }

    /// Returns this CA with its certificate valid for a whole lifetime from `now`.
    ///
    /// An intermediate CA needs `issuer_key`, the key of the CA that signed it. That CA's CRL is then renewed too, and
    /// so is its certificate if it is the root.
    pub fn extended(&self, issuer_key: Option<&Key>, now: DateTime<Utc>) -> Result<Self> {
        let chain: Vec<_> = bundle::certificates(&self.chain)?.into_iter().map(|ca| ca.tbs_certificate).collect();
        let signer = issuer_key.filter(|_| !self.is_root()).unwrap_or(&self.key);
        let issuer = chain
            .iter()
            .find(|ca| ca.subject == self.certificate.issuer && ca.subject_public_key_info == signer.public);
        let issuer = issuer.ok_or_else(|| Error::NeedsIssuerKey(display_name(&self.certificate.issuer)))?;

        let not_after = x509_time(now + AUTHORITY_LIFETIME)?;
        let mut new_chain = String::new();
        for (ca, mut der) in chain.iter().zip(bundle::blocks(&self.chain, CERTIFICATE)) {
            if ca.issuer == issuer.subject {
                // The serial is kept, because a certificate may identify its issuer by the issuer's serial.
                let validity = Validity { not_after, ..ca.validity };
                der = sign_certificate(TbsCertificate { validity, ..ca.clone() }, signer)?;
            }
            new_chain += &bundle::encode(CERTIFICATE, &der);
        }

        let upper_crls = bundle::crls(&self.upper_lists)?;
        let old_crl = upper_crls.into_iter().find(|crl| crl.tbs_cert_list.issuer == issuer.subject);
        let entries = old_crl.and_then(|crl| crl.tbs_cert_list.revoked_certificates).unwrap_or_default();
        // `new` keeps the first CRL of each issuer, so the renewed one goes before the old ones.
        let crls = sign_crl(issuer, signer, entries, now, now.timestamp_millis())? + &self.upper_lists;
        Self::new(self.key.clone(), &new_chain, &crls)
    }

    /// Issues a certificate for `key`, with the given extensions and those that every node's certificate has.
    fn certify(
        &self,
        key: &SubjectPublicKeyInfoOwned,
        name: &str,
        alt_names: &[String],
        mut extensions: Vec<Extension>,
        term: ValidityPeriod,
    ) -> Result<Issued> {
        extensions.extend([
            to_extension(BasicConstraints { ca: false, path_len_constraint: None }, true)?,
            to_extension(KeyUsage(KeyUsages::DigitalSignature | KeyUsages::KeyEncipherment), true)?,
            // Puppet's own CA also allows both uses, because a Puppet Server serves with its node certificate.
            to_extension(ExtendedKeyUsage(vec![rfc5280::ID_KP_SERVER_AUTH, rfc5280::ID_KP_CLIENT_AUTH]), false)?,
            to_extension(extensions::alt_names(name, alt_names)?, false)?,
            authority_key_identifier(&self.certificate)?,
        ]);
        let unsigned = unsigned_certificate(&self.key, self.name(), distinguished_name(name)?, key, extensions, term)?;
        Issued::from_der(&sign_certificate(unsigned, &self.key)?)
    }
}

impl ValidityPeriod {
    fn validity(self) -> Result<Validity> {
        Ok(Validity { not_before: x509_time(self.now - BACKDATING)?, not_after: x509_time(self.now + self.length)? })
    }
}

/// Builds the content of a certificate for `subject` and its public `key`, with a random serial.
fn unsigned_certificate(
    signer: &Key,
    issuer: &Name,
    subject: Name,
    key: &SubjectPublicKeyInfoOwned,
    mut extensions: Vec<Extension>,
    term: ValidityPeriod,
) -> Result<TbsCertificate> {
    extensions.push(to_extension(subject_key_identifier(key)?, false)?);
    Ok(TbsCertificate {
        version: Version::V3,
        serial_number: random_serial()?,
        signature: signer.algorithm(),
        issuer: issuer.clone(),
        validity: term.validity()?,
        subject,
        subject_public_key_info: key.clone(),
        issuer_unique_id: None,
        subject_unique_id: None,
        extensions: Some(extensions),
    })
}

/// Signs a certificate's content, and returns the certificate in DER.
fn sign_certificate(unsigned: TbsCertificate, key: &Key) -> Result<Vec<u8>> {
    let tbs_certificate = TbsCertificate { signature: key.algorithm(), ..unsigned };
    let signature = key.sign(&tbs_certificate)?;
    Ok(Certificate { tbs_certificate, signature_algorithm: key.algorithm(), signature }.to_der()?)
}

/// Signs a CRL of `ca` that is dated `at`, and returns it in PEM form.
fn sign_crl(
    ca: &TbsCertificate,
    key: &Key,
    entries: Vec<RevokedCert>,
    at: DateTime<Utc>,
    number: i64,
) -> Result<String> {
    let number = CrlNumber(Uint::new(&number.to_be_bytes())?);
    let tbs_cert_list = TbsCertList {
        version: Version::V2,
        signature: key.algorithm(),
        issuer: ca.subject.clone(),
        this_update: x509_time(at - BACKDATING)?,
        next_update: Some(x509_time(at + CRL_LIFETIME)?),
        revoked_certificates: Some(entries).filter(|entries| !entries.is_empty()),
        crl_extensions: Some(vec![authority_key_identifier(ca)?, to_extension(number, false)?]),
    };
    let signature = key.sign(&tbs_cert_list)?;
    let crl = CertificateList { tbs_cert_list, signature_algorithm: key.algorithm(), signature };
    Ok(bundle::encode(CRL, &crl.to_der()?))
}

/// Derives a key's identifier from the SHA-1 of the key, as RFC 5280 suggests.
fn subject_key_identifier(key: &SubjectPublicKeyInfoOwned) -> Result<SubjectKeyIdentifier> {
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, key.subject_public_key.raw_bytes());
    Ok(SubjectKeyIdentifier(OctetString::new(digest.as_ref())?))
}

/// Builds the extension that names the CA's key, by the identifier in the CA's certificate or else by a derived one.
fn authority_key_identifier(ca: &TbsCertificate) -> Result<Extension> {
    let identifier = match ca.get::<SubjectKeyIdentifier>()? {
        Some((_critical, identifier)) => identifier,
        None => subject_key_identifier(&ca.subject_public_key_info)?,
    };
    Ok(to_extension(AuthorityKeyIdentifier { key_identifier: Some(identifier.0), ..Default::default() }, false)?)
}

/// Builds a distinguished name that has only a common name.
fn distinguished_name(common_name: &str) -> Result<Name> {
    let value = Any::new(Tag::Utf8String, common_name.as_bytes())?;
    Ok(RdnSequence(vec![vec![AttributeTypeAndValue { oid: rfc4519::COMMON_NAME, value }].try_into()?]))
}

/// Returns a random serial, so that a restored database never repeats one, and none collides with an imported CA's.
fn random_serial() -> Result<SerialNumber> {
    let mut bytes = random::<16>();
    // The top two bits are 01, so that the number is positive and always 16 bytes long.
    bytes[0] = bytes[0] & 0x7F | 0x40;
    Ok(SerialNumber::new(&bytes)?)
}

/// Converts a time for a certificate or a CRL. RFC 5280 requires `UTCTime` before 2050, and `GeneralizedTime` from then
/// on.
fn x509_time(at: DateTime<Utc>) -> Result<Time> {
    let since_epoch = std::time::Duration::from_secs(at.timestamp().try_into().unwrap_or(0));
    Ok(match at.year() {
        ..2050 => UtcTime::from_unix_duration(since_epoch)?.into(),
        _ => GeneralizedTime::from_unix_duration(since_epoch)?.into(),
    })
}
