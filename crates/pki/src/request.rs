//! Certificate requests, read with suspicion.

use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use thenward_model::ca::certificate::Claims;
use x509_cert::der::asn1::{AnyRef, UintRef};
use x509_cert::der::oid::db::rfc5912;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::request::{CertReq, ExtensionReq};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use crate::{common_name, extensions, fingerprint};

pub const MAX_REQUEST_BYTES: usize = 16 << 10;
const MIN_RSA_BITS: usize = 2048;

const CHALLENGE_PASSWORD: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.7");
const AUTO_RENEW: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.34380.1.3.2");

/// A request whose signature shows that its sender holds the key. Not `Debug`, since it may hold a password.
#[derive(Clone)]
pub struct Request {
    pub name: String,
    pub fingerprint: String,
    /// Tells whether two requests are for one key.
    pub key_fingerprint: String,
    pub claims: Claims,
    pub password: Option<String>,
    /// Whether it has a password, or anything else that is meant for the CA alone.
    pub has_secrets: bool,
    pub(crate) public_key: SubjectPublicKeyInfoOwned,
    pub(crate) puppet_extensions: Vec<Extension>,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("A certificate request may be at most {} KiB", MAX_REQUEST_BYTES >> 10)]
    TooLarge,
    #[error("This is not a certificate request in PEM form")]
    NotPem,
    #[error("The certificate request is malformed: {0}")]
    Malformed(#[from] der::Error),
    #[error("The certificate request must have exactly one common name")]
    NoName,
    #[error("The request's RSA key has {0} bits, and at least {MIN_RSA_BITS} are needed")]
    WeakKey(usize),
    #[error("The request must be signed with RSA, P-256 or P-384, and with SHA-256 or stronger")]
    UnsupportedAlgorithm,
    #[error("The request's signature does not match its key")]
    BadSignature,
}

impl Request {
    pub fn parse(pem: &[u8]) -> Result<Self, RequestError> {
        if pem.len() > MAX_REQUEST_BYTES {
            return Err(RequestError::TooLarge);
        }
        let pem = pem::parse(pem).ok().filter(|pem| pem.tag().ends_with("CERTIFICATE REQUEST"));
        let der = pem.ok_or(RequestError::NotPem)?.into_contents();
        let request = CertReq::from_der(&as_first_version(&der)?)?;
        verify(&request, &der)?;

        let name = common_name(&request.info.subject).ok_or(RequestError::NoName)?;
        let attributes = &request.info.attributes;
        let values =
            |oid| attributes.iter().filter(move |found| found.oid == oid).flat_map(|found| found.values.iter());
        // By its bytes, since Puppet calls any text a PrintableString.
        let text = |oid| values(oid).next().map(|value| String::from_utf8_lossy(value.value()).trim().to_owned());
        let asked = values(ExtensionReq::OID).map(|wish| wish.decode_as::<Vec<Extension>>());
        let asked = asked.collect::<Result<Vec<_>, _>>()?.concat();
        let claims = Claims {
            renews: text(AUTO_RENEW).is_some_and(|said| said == "true"),
            ..extensions::claims(&name, &asked)?
        };
        Ok(Self {
            name,
            fingerprint: fingerprint(&der),
            key_fingerprint: fingerprint(&request.info.public_key.to_der()?),
            password: text(CHALLENGE_PASSWORD),
            has_secrets: attributes.iter().any(|found| ![ExtensionReq::OID, AUTO_RENEW].contains(&found.oid))
                || claims.extensions.contains_key("pp_preshared_key"),
            claims,
            public_key: request.info.public_key.clone(),
            puppet_extensions: asked.into_iter().filter(extensions::is_puppet_s).collect(),
        })
    }
}

/// There is only one version, 0, and `puppetserver ca generate` writes 2.
fn as_first_version(der: &[u8]) -> der::Result<Vec<u8>> {
    let [info, _, _] = <[AnyRef<'_>; 3]>::from_der(der)?;
    let headers = der.len() - AnyRef::from_der(der)?.value().len() + info.to_der()?.len() - info.value().len();
    let mut mended = der.to_vec();
    if let [2, 1, version @ 1..=2, ..] = &mut mended[headers..] {
        *version = 0;
    }
    Ok(mended)
}

fn verify(request: &CertReq, der: &[u8]) -> Result<(), RequestError> {
    let key = &request.info.public_key;
    let key_bytes = key.subject_public_key.raw_bytes();
    if key.algorithm.oid == rfc5912::RSA_ENCRYPTION {
        let [modulus, _exponent] = <[UintRef<'_>; 2]>::from_der(key_bytes)?;
        let unused = modulus.as_bytes().first().map_or(0, |byte| byte.leading_zeros());
        let bits = modulus.as_bytes().len() * 8 - unused as usize;
        if bits < MIN_RSA_BITS {
            return Err(RequestError::WeakKey(bits));
        }
    }
    let curve = key.algorithm.parameters.as_ref().and_then(|curve| curve.decode_as::<ObjectIdentifier>().ok());
    let algorithm: &dyn VerificationAlgorithm = match (request.algorithm.oid, curve) {
        (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, _) => &signature::RSA_PKCS1_2048_8192_SHA256,
        (rfc5912::SHA_384_WITH_RSA_ENCRYPTION, _) => &signature::RSA_PKCS1_2048_8192_SHA384,
        (rfc5912::SHA_512_WITH_RSA_ENCRYPTION, _) => &signature::RSA_PKCS1_2048_8192_SHA512,
        (rfc5912::ECDSA_WITH_SHA_256, Some(rfc5912::SECP_256_R_1)) => &signature::ECDSA_P256_SHA256_ASN1,
        (rfc5912::ECDSA_WITH_SHA_384, Some(rfc5912::SECP_256_R_1)) => &signature::ECDSA_P256_SHA384_ASN1,
        (rfc5912::ECDSA_WITH_SHA_256, Some(rfc5912::SECP_384_R_1)) => &signature::ECDSA_P384_SHA256_ASN1,
        (rfc5912::ECDSA_WITH_SHA_384, Some(rfc5912::SECP_384_R_1)) => &signature::ECDSA_P384_SHA384_ASN1,
        _ => return Err(RequestError::UnsupportedAlgorithm),
    };
    // The bytes as they were sent: encoding them again would sort attributes that the sender did not.
    let [signed, _, _] = <[AnyRef<'_>; 3]>::from_der(der)?;
    UnparsedPublicKey::new(algorithm, key_bytes)
        .verify(&signed.to_der()?, request.signature.raw_bytes())
        .map_err(|_| RequestError::BadSignature)
}
