//! The CA's key and chain, and everything that it signs.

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
use crate::extensions::{self, standard};
use crate::{Error, Issued, Key, Peer, Request, Result, Revocation, fingerprint, label, random};

const AUTHORITY_LIFETIME: TimeDelta = TimeDelta::days(15 * 365);
/// Puppet 7 keeps the first CRL that it fetches, and refuses to run once that is out of date.
const CRL_LIFETIME: TimeDelta = AUTHORITY_LIFETIME;
/// A new machine's clock is often behind.
const BACKDATING: TimeDelta = TimeDelta::days(1);

pub struct Authority {
    key: Arc<Key>,
    own: TbsCertificate,
    fingerprint: String,
    /// Its own certificate, then those of the CAs above it.
    chain: String,
    /// The CRLs of the CAs above it, which it cannot sign.
    upper_lists: String,
}

/// Both in PEM form. Not `Debug`, so that the key reaches no log.
pub struct KeyAndCertificate {
    pub key: String,
    pub certificate: String,
}

/// For how long something is signed.
#[derive(Debug, Clone, Copy)]
pub struct Term {
    pub now: DateTime<Utc>,
    pub length: TimeDelta,
}

impl Authority {
    pub fn generate(now: DateTime<Utc>) -> Result<Self> {
        let key = Key::generate()?;
        // Tells two sites' CAs apart wherever only the name is shown.
        let name = name_of(&format!("Thenward CA {}", key.fingerprint()[..11].replace(':', "")))?;
        let extensions = vec![
            standard(BasicConstraints { ca: true, path_len_constraint: None }, true)?,
            standard(KeyUsage(KeyUsages::KeyCertSign | KeyUsages::CRLSign), true)?,
        ];
        let draft =
            draft(&key, &name, (name.clone(), &key.public), extensions, Term { now, length: AUTHORITY_LIFETIME })?;
        let chain = bundle::encode(CERTIFICATE, &signed(draft, &key)?);
        Self::new(key.into(), &chain, "")
    }

    /// `chain` may be in any order. Of `lists`, those of the CAs above this one are kept.
    pub fn new(key: Arc<Key>, chain: &str, lists: &str) -> Result<Self> {
        let mut chain: Vec<_> = bundle::blocks(chain, CERTIFICATE).zip(bundle::certificates(chain)?).collect();
        let is_own = |(_, ca): &(_, Certificate)| ca.tbs_certificate.subject_public_key_info == key.public;
        chain.sort_by_key(|link| !is_own(link));
        let first = chain.first().ok_or(Error::Missing("certificate"))?;
        let is_ca = first.1.tbs_certificate.get::<BasicConstraints>()?.is_some_and(|(_, constraints)| constraints.ca);
        if !is_own(first) || !is_ca {
            return Err(Error::KeyMismatch);
        }
        let own = first.1.tbs_certificate.clone();
        let lists: Vec<_> = bundle::blocks(lists, CRL).zip(bundle::lists(lists)?).collect();
        let list_of = |(_, ca): &(_, Certificate)| {
            let subject = &ca.tbs_certificate.subject;
            let found = lists.iter().find(|(_, list)| list.tbs_cert_list.issuer == *subject);
            found.map(|(der, _)| bundle::encode(CRL, der)).ok_or_else(|| Error::NoList(label(subject)))
        };
        Ok(Self {
            fingerprint: fingerprint(&first.0),
            upper_lists: chain[1..].iter().map(list_of).collect::<Result<_>>()?,
            chain: chain.iter().map(|(der, _)| bundle::encode(CERTIFICATE, der)).collect(),
            key,
            own,
        })
    }

    pub fn key(&self) -> &Arc<Key> {
        &self.key
    }

    pub fn chain(&self) -> &str {
        &self.chain
    }

    pub fn upper_lists(&self) -> &str {
        &self.upper_lists
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn is_root(&self) -> bool {
        self.own.issuer == self.own.subject
    }

    pub fn is_issuer_of(&self, peer: &Peer) -> bool {
        self.name().to_der().is_ok_and(|name| name == peer.issuer)
    }

    fn name(&self) -> &Name {
        &self.own.subject
    }

    /// Signs a request, with its alternative names and Puppet's extensions and nothing else that it asked for.
    pub fn sign(&self, request: &Request, grant: &Choice, term: Term) -> Result<Issued> {
        if let Some(objection) = &request.claims.objection {
            return Err(Error::Objection(objection.clone()));
        }
        let extensions = extensions::granted(&request.puppet_extensions, grant)?;
        self.certify(&request.public_key, (&request.name, &request.claims.alt_names), extensions, term)
    }

    /// Makes a key, in PEM form, and its certificate.
    pub fn issue(&self, name: &str, alt_names: &[String], term: Term) -> Result<(String, Issued)> {
        let key = Key::generate()?;
        Ok((key.to_pem(None)?, self.certify(&key.public, (name, alt_names), Vec::new(), term)?))
    }

    /// The same certificate, with a new serial and new dates.
    pub fn renew(&self, pem: &str, term: Term) -> Result<Issued> {
        let old = bundle::certificates(pem)?.into_iter().next().ok_or(Error::Missing("certificate"))?.tbs_certificate;
        let draft = TbsCertificate { serial_number: random_serial()?, validity: term.validity()?, ..old };
        Issued::from_der(&signed(draft, &self.key)?)
    }

    /// A CRL for each CA of the chain. This one's is dated `at`, which is when it last changed.
    pub fn revocation_lists(&self, revoked: &[Revocation], at: DateTime<Utc>) -> Result<String> {
        let entry = |revocation: &Revocation| {
            Ok(RevokedCert {
                serial_number: SerialNumber::new(&hex::decode(&revocation.serial).unwrap_or_default())?,
                revocation_date: time(revocation.at)?,
                crl_entry_extensions: None,
            })
        };
        let entries = revoked.iter().map(entry).collect::<Result<_>>()?;
        Ok(revocation_list(&self.own, &self.key, entries, at)? + &self.upper_lists)
    }

    /// The same CA, good for its whole lifetime again. One that is not its own root needs `issuer_key`, with which
    /// that CA's CRL, and its certificate if it is the root, are made new too.
    pub fn extended(&self, issuer_key: Option<&Key>, now: DateTime<Utc>) -> Result<Self> {
        let chain: Vec<_> = bundle::certificates(&self.chain)?.into_iter().map(|ca| ca.tbs_certificate).collect();
        let signer = issuer_key.filter(|_| !self.is_root()).unwrap_or(&self.key);
        let issuer =
            chain.iter().find(|ca| ca.subject == self.own.issuer && ca.subject_public_key_info == signer.public);
        let issuer = issuer.ok_or_else(|| Error::NeedsIssuerKey(label(&self.own.issuer)))?;

        let not_after = time(now + AUTHORITY_LIFETIME)?;
        // The serial stays, since a certificate may name its issuer by it.
        let extend = |(ca, der): (&TbsCertificate, Vec<u8>)| match ca.issuer == issuer.subject {
            true => signed(TbsCertificate { validity: Validity { not_after, ..ca.validity }, ..ca.clone() }, signer),
            false => Ok(der),
        };
        let links = chain.iter().zip(bundle::blocks(&self.chain, CERTIFICATE)).map(extend);
        let links: String = links.map(|der| Ok(bundle::encode(CERTIFICATE, &der?))).collect::<Result<_>>()?;

        let old =
            bundle::lists(&self.upper_lists)?.into_iter().find(|list| list.tbs_cert_list.issuer == issuer.subject);
        let entries = old.and_then(|list| list.tbs_cert_list.revoked_certificates).unwrap_or_default();
        Self::new(self.key.clone(), &links, &(revocation_list(issuer, signer, entries, now)? + &self.upper_lists))
    }

    fn certify(
        &self,
        key: &SubjectPublicKeyInfoOwned,
        (name, alt_names): (&str, &[String]),
        mut extensions: Vec<Extension>,
        term: Term,
    ) -> Result<Issued> {
        extensions.extend([
            standard(BasicConstraints { ca: false, path_len_constraint: None }, true)?,
            standard(KeyUsage(KeyUsages::DigitalSignature | KeyUsages::KeyEncipherment), true)?,
            // Both, as Puppet's own CA gives: a Puppet Server's certificate is a node's certificate.
            standard(ExtendedKeyUsage(vec![rfc5280::ID_KP_SERVER_AUTH, rfc5280::ID_KP_CLIENT_AUTH]), false)?,
            standard(extensions::alt_names(name, alt_names)?, false)?,
            issuer_mark(&self.own)?,
        ]);
        Issued::from_der(&signed(draft(&self.key, self.name(), (name_of(name)?, key), extensions, term)?, &self.key)?)
    }
}

impl Term {
    fn validity(self) -> Result<Validity> {
        Ok(Validity { not_before: time(self.now - BACKDATING)?, not_after: time(self.now + self.length)? })
    }
}

fn draft(
    signer: &Key,
    issuer: &Name,
    (subject, key): (Name, &SubjectPublicKeyInfoOwned),
    mut extensions: Vec<Extension>,
    term: Term,
) -> Result<TbsCertificate> {
    extensions.push(standard(key_mark(key)?, false)?);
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

/// In DER.
fn signed(draft: TbsCertificate, key: &Key) -> Result<Vec<u8>> {
    let tbs_certificate = TbsCertificate { signature: key.algorithm(), ..draft };
    let signature = key.sign(&tbs_certificate)?;
    Ok(Certificate { tbs_certificate, signature_algorithm: key.algorithm(), signature }.to_der()?)
}

fn revocation_list(ca: &TbsCertificate, key: &Key, entries: Vec<RevokedCert>, at: DateTime<Utc>) -> Result<String> {
    // The time is a number that only grows, and that is above any which Puppet's CA has counted to.
    let number = CrlNumber(Uint::new(&at.timestamp_millis().to_be_bytes())?);
    let tbs_cert_list = TbsCertList {
        version: Version::V2,
        signature: key.algorithm(),
        issuer: ca.subject.clone(),
        this_update: time(at - BACKDATING)?,
        next_update: Some(time(at + CRL_LIFETIME)?),
        revoked_certificates: Some(entries).filter(|entries| !entries.is_empty()),
        crl_extensions: Some(vec![issuer_mark(ca)?, standard(number, false)?]),
    };
    let signature = key.sign(&tbs_cert_list)?;
    Ok(bundle::encode(
        CRL,
        &CertificateList { tbs_cert_list, signature_algorithm: key.algorithm(), signature }.to_der()?,
    ))
}

/// As RFC 5280 suggests.
fn key_mark(key: &SubjectPublicKeyInfoOwned) -> Result<SubjectKeyIdentifier> {
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, key.subject_public_key.raw_bytes());
    Ok(SubjectKeyIdentifier(OctetString::new(digest.as_ref())?))
}

fn issuer_mark(ca: &TbsCertificate) -> Result<Extension> {
    let mark = ca.get()?.map_or_else(|| key_mark(&ca.subject_public_key_info), |(_, mark)| Ok(mark))?;
    Ok(standard(AuthorityKeyIdentifier { key_identifier: Some(mark.0), ..Default::default() }, false)?)
}

fn name_of(common_name: &str) -> Result<Name> {
    let value = Any::new(Tag::Utf8String, common_name.as_bytes())?;
    Ok(RdnSequence(vec![vec![AttributeTypeAndValue { oid: rfc4519::COMMON_NAME, value }].try_into()?]))
}

/// Random, so that a restored database never gives one out again, and none meets an imported CA's.
fn random_serial() -> Result<SerialNumber> {
    let mut bytes = random::<16>();
    bytes[0] = bytes[0] & 0x7F | 0x40;
    Ok(SerialNumber::new(&bytes)?)
}

/// RFC 5280 spells years from 2050 another way.
fn time(at: DateTime<Utc>) -> Result<Time> {
    let since = std::time::Duration::from_secs(at.timestamp().try_into().unwrap_or(0));
    Ok(match at.year() {
        ..2050 => UtcTime::from_unix_duration(since)?.into(),
        _ => GeneralizedTime::from_unix_duration(since)?.into(),
    })
}
