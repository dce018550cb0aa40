//! The CA's key, and everything that it signs.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CustomExtension, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, PublicKeyData, RevokedCertParams,
    SerialNumber, SubjectPublicKeyInfo,
};
use ring::rand::{SecureRandom, SystemRandom};
use time::OffsetDateTime;
use x509_cert::der::{Decode, Encode};

use crate::{Peer, Request, Sealer, fingerprint, serial_text};

const AUTHORITY_LIFETIME: TimeDelta = TimeDelta::days(15 * 365);
const LIFETIME: TimeDelta = TimeDelta::days(5 * 365);
/// Puppet agents keep the first CRL that they fetch, and refuse to run once it is out of date.
const CRL_LIFETIME: TimeDelta = LIFETIME;
/// A new machine's clock is often behind.
const BACKDATING: TimeDelta = TimeDelta::days(1);

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    fingerprint: String,
    /// In DER.
    name: Vec<u8>,
    sealer: Sealer,
}

/// Both in PEM form. Not `Debug`, so that the key reaches no log.
pub struct KeyAndCertificate {
    pub key: String,
    pub certificate: String,
}

#[derive(Debug, Clone)]
pub struct Issued {
    pub pem: String,
    pub serial: String,
    pub fingerprint: String,
    pub expires_at: DateTime<Utc>,
}

#[derive(Debug, Clone)]
pub struct Revocation {
    pub serial: String,
    pub at: DateTime<Utc>,
}

#[derive(Debug, thiserror::Error)]
pub enum IssueError {
    #[error("The request can never be signed. {0}")]
    Objection(String),
    #[error("The CA's key does not belong to its certificate")]
    KeyMismatch,
    #[error("The CA's certificate cannot be read")]
    Unreadable,
    #[error(transparent)]
    Crypto(#[from] rcgen::Error),
}

impl Authority {
    pub fn generate(now: DateTime<Utc>) -> Result<KeyAndCertificate, IssueError> {
        let key = KeyPair::generate()?;
        // Tells two sites' CAs apart wherever only the name is shown.
        let mark = fingerprint(key.public_key_raw())[..11].replace(':', "");
        let mut params = params(&format!("Thenward CA {mark}"), Vec::new(), now, AUTHORITY_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(KeyAndCertificate { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub fn load(files: &KeyAndCertificate) -> Result<Self, IssueError> {
        let key = KeyPair::from_pem(&files.key)?;
        let der = pem::parse(&files.certificate).map_err(|_| IssueError::Unreadable)?.into_contents();
        let parsed = x509_cert::Certificate::from_der(&der).map_err(|_| IssueError::Unreadable)?;
        if parsed.tbs_certificate.subject_public_key_info.to_der().ok() != Some(key.subject_public_key_info()) {
            return Err(IssueError::KeyMismatch);
        }
        let sealer = Sealer::derived_from(key.serialized_der());
        let issuer = Issuer::from_ca_cert_der(&der.as_slice().into(), key)?;
        let name = parsed.tbs_certificate.subject.to_der().map_err(|_| IssueError::Unreadable)?;
        Ok(Self { issuer, certificate: files.certificate.clone(), fingerprint: fingerprint(&der), name, sealer })
    }

    pub fn is_issuer_of(&self, peer: &Peer) -> bool {
        peer.issuer == self.name
    }

    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn sealer(&self) -> &Sealer {
        &self.sealer
    }

    /// Signs a request, with its alternative names and trusted facts and nothing else that it asked for.
    pub fn sign(&self, request: &Request, now: DateTime<Utc>) -> Result<Issued, IssueError> {
        if let Some(objection) = &request.claims.objection {
            return Err(IssueError::Objection(objection.clone()));
        }
        let facts = request.trusted_facts.iter().map(|fact| {
            let oid: Vec<u64> = fact.extn_id.arcs().map(u64::from).collect();
            CustomExtension::from_oid_content(&oid, fact.extn_value.as_bytes().to_vec())
        });
        let key = SubjectPublicKeyInfo::from_der(&request.public_key)?;
        self.certify(&key, &request.name, &request.claims.alt_names, facts.collect(), now)
    }

    /// Makes a key, in PEM form, and its certificate.
    pub fn issue(&self, name: &str, alt_names: &[String], now: DateTime<Utc>) -> Result<(String, Issued), IssueError> {
        let key = KeyPair::generate()?;
        Ok((key.serialize_pem(), self.certify(&key, name, alt_names, Vec::new(), now)?))
    }

    /// A CRL dated `at`, which is when the list last changed.
    pub fn revocation_list(&self, revoked: &[Revocation], at: DateTime<Utc>) -> Result<String, IssueError> {
        let entry = |revocation: &Revocation| RevokedCertParams {
            serial_number: hex::decode(&revocation.serial).unwrap_or_default().into(),
            revocation_time: to_time(revocation.at),
            reason_code: None,
            invalidity_date: None,
        };
        let params = CertificateRevocationListParams {
            this_update: to_time(at - BACKDATING),
            next_update: to_time(at + CRL_LIFETIME),
            crl_number: at.timestamp_millis().unsigned_abs().into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        Ok(params.signed_by(&self.issuer)?.pem()?)
    }

    fn certify(
        &self,
        key: &impl PublicKeyData,
        name: &str,
        alt_names: &[String],
        extensions: Vec<CustomExtension>,
        now: DateTime<Utc>,
    ) -> Result<Issued, IssueError> {
        let names = std::iter::once(name).chain(alt_names.iter().map(String::as_str).filter(|alt| *alt != name));
        let mut params = params(name, names.map(str::to_owned).collect(), now, LIFETIME)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        // Both, as Puppet's own CA gives: a Puppet Server's certificate is a node's certificate.
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        params.custom_extensions = extensions;
        let certificate = params.signed_by(key, &self.issuer)?;
        Ok(Issued {
            pem: certificate.pem(),
            serial: serial_text(&params.serial_number.map(|serial| serial.to_bytes()).unwrap_or_default()),
            fingerprint: fingerprint(certificate.der()),
            expires_at: (now + LIFETIME).trunc_subsecs(0),
        })
    }
}

fn params(
    name: &str,
    names: Vec<String>,
    now: DateTime<Utc>,
    life: TimeDelta,
) -> Result<CertificateParams, IssueError> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(random_serial()?);
    (params.not_before, params.not_after) = (to_time(now - BACKDATING), to_time(now + life));
    Ok(params)
}

/// Random, so that a restored database never gives one out again.
fn random_serial() -> Result<SerialNumber, rcgen::Error> {
    let mut bytes = [0; 16];
    SystemRandom::new().fill(&mut bytes).map_err(|_| rcgen::Error::RingUnspecified)?;
    // Positive and with no leading zero, so that it has one spelling.
    bytes[0] = bytes[0] & 0x7F | 0x40;
    Ok(SerialNumber::from_slice(&bytes))
}

fn to_time(time: DateTime<Utc>) -> OffsetDateTime {
    OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(time.timestamp())
}
