//! Reads certificate requests. Anyone may send one, so its size, key and signature are checked before it is used.

use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use thenward_model::ca::certificate::Claims;
use thenward_model::core::own_secret;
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
/// The attribute `pp_auth_auto_renew`, by which a sender says that it renews its own certificate.
const AUTO_RENEW: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.34380.1.3.2");

/// A request whose signature shows that its sender holds the key. The type is not `Debug`, since it may hold a
/// password.
#[derive(Clone)]
pub struct Request {
    pub name: String,
    pub fingerprint: String,
    /// The fingerprint of the public key, which shows whether two requests are for the same key.
    pub key_fingerprint: String,
    pub claims: Claims,
    /// The `challengePassword` attribute, which may hold an enrolment token.
    pub password: Option<String>,
    /// Whether the request has a password, or anything else that is meant for the CA alone.
    pub has_secrets: bool,
    /// Whether one of our own secrets is anywhere in the request.
    pub has_token: bool,
    pub(crate) public_key: SubjectPublicKeyInfoOwned,
    pub(crate) puppet_extensions: Vec<Extension>,
}

/// Why a certificate request is refused without being judged.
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
    #[error("One of the request's names holds a token. An enrolment token goes in the challengePassword attribute")]
    TokenInName,
    #[error("The request's RSA key has {0} bits, and at least {MIN_RSA_BITS} are needed")]
    WeakKey(usize),
    #[error("The request must be signed with RSA, P-256 or P-384, and with SHA-256 or stronger")]
    UnsupportedAlgorithm,
    #[error("The request's signature does not match its key")]
    BadSignature,
}

impl Request {
    /// Reads a request in PEM form, and verifies its signature.
    pub fn parse(pem: &[u8]) -> Result<Self, RequestError> {
        if pem.len() > MAX_REQUEST_BYTES {
            return Err(RequestError::TooLarge);
        }
        let pem = pem::parse(pem).ok().filter(|pem| pem.tag().ends_with("CERTIFICATE REQUEST"));
        let der = pem.ok_or(RequestError::NotPem)?.into_contents();
        let request = CertReq::from_der(&with_version_zero(&der)?)?;
        verify(&request, &der)?;

        let name = common_name(&request.info.subject).ok_or(RequestError::NoName)?;
        let attributes = &request.info.attributes;
        let values =
            |oid| attributes.iter().filter(move |found| found.oid == oid).flat_map(|found| found.values.iter());
        // The bytes are read directly, because Puppet tags any text as a PrintableString, whatever its characters.
        let text = |oid| values(oid).next().map(|value| String::from_utf8_lossy(value.value()).trim().to_owned());
        let mut requested = Vec::new();
        for value in values(ExtensionReq::OID) {
            requested.extend(value.decode_as::<Vec<Extension>>()?);
        }
        let claims = Claims {
            renews: text(AUTO_RENEW).is_some_and(|value| value == "true"),
            ..extensions::claims(&name, &requested)?
        };
        if claims.alt_names.iter().chain([&name]).any(|name| own_secret::is_in(name.as_bytes())) {
            return Err(RequestError::TokenInName);
        }
        let has_other_attributes = attributes.iter().any(|found| ![ExtensionReq::OID, AUTO_RENEW].contains(&found.oid));
        Ok(Self {
            name,
            fingerprint: fingerprint(&der),
            key_fingerprint: fingerprint(&request.info.public_key.to_der()?),
            password: text(CHALLENGE_PASSWORD),
            has_token: own_secret::is_in(&der),
            has_secrets: has_other_attributes || claims.extensions.contains_key("pp_preshared_key"),
            claims,
            public_key: request.info.public_key.clone(),
            puppet_extensions: requested.into_iter().filter(extensions::is_puppet_extension).collect(),
        })
    }
}

/// Returns a copy of a request with its version set to 0. That is the only version there is, but `puppetserver ca
/// generate` writes 2.
fn with_version_zero(der: &[u8]) -> der::Result<Vec<u8>> {
    let [info, _, _] = <[AnyRef<'_>; 3]>::from_der(der)?;
    let outer_header_length = der.len() - AnyRef::from_der(der)?.value().len();
    let info_header_length = info.to_der()?.len() - info.value().len();
    let mut corrected = der.to_vec();
    // The version is the first field of `info`: the tag of an INTEGER (2), its length (1), and its value.
    if let [2, 1, version @ 1..=2, ..] = &mut corrected[outer_header_length + info_header_length..] {
        *version = 0;
    }
    Ok(corrected)
}

/// Checks the strength of a request's key, and its signature. `der` is the request as it was sent.
fn verify(request: &CertReq, der: &[u8]) -> Result<(), RequestError> {
    let key = &request.info.public_key;
    let key_bytes = key.subject_public_key.raw_bytes();
    if key.algorithm.oid == rfc5912::RSA_ENCRYPTION {
        let [modulus, _exponent] = <[UintRef<'_>; 2]>::from_der(key_bytes)?;
        let leading_zeros = modulus.as_bytes().first().map_or(0, |byte| byte.leading_zeros());
        let bits = modulus.as_bytes().len() * 8 - leading_zeros as usize;
        if bits < MIN_RSA_BITS {
            return Err(RequestError::WeakKey(bits));
        }
    }
    verify_signature(key, request.algorithm.oid, der, request.signature.raw_bytes())
}

/// Checks that `key` has signed `der`, which is a request or a CRL as it was sent.
pub(crate) fn verify_signature(
    key: &SubjectPublicKeyInfoOwned,
    algorithm: ObjectIdentifier,
    der: &[u8],
    signature: &[u8],
) -> Result<(), RequestError> {
    let curve = key.algorithm.parameters.as_ref().and_then(|curve| curve.decode_as::<ObjectIdentifier>().ok());
    let algorithm: &dyn VerificationAlgorithm = match (algorithm, curve) {
        (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, _) => &signature::RSA_PKCS1_2048_8192_SHA256,
        (rfc5912::SHA_384_WITH_RSA_ENCRYPTION, _) => &signature::RSA_PKCS1_2048_8192_SHA384,
        (rfc5912::SHA_512_WITH_RSA_ENCRYPTION, _) => &signature::RSA_PKCS1_2048_8192_SHA512,
        (rfc5912::ECDSA_WITH_SHA_256, Some(rfc5912::SECP_256_R_1)) => &signature::ECDSA_P256_SHA256_ASN1,
        (rfc5912::ECDSA_WITH_SHA_384, Some(rfc5912::SECP_256_R_1)) => &signature::ECDSA_P256_SHA384_ASN1,
        (rfc5912::ECDSA_WITH_SHA_256, Some(rfc5912::SECP_384_R_1)) => &signature::ECDSA_P384_SHA256_ASN1,
        (rfc5912::ECDSA_WITH_SHA_384, Some(rfc5912::SECP_384_R_1)) => &signature::ECDSA_P384_SHA384_ASN1,
        _ => return Err(RequestError::UnsupportedAlgorithm),
    };
    // The signature covers the bytes as they were sent. Encoding a request again would sort attributes that the sender
    // left unsorted.
    let [signed, _, _] = <[AnyRef<'_>; 3]>::from_der(der)?;
    UnparsedPublicKey::new(algorithm, key.subject_public_key.raw_bytes())
        .verify(&signed.to_der()?, signature)
        .map_err(|_| RequestError::BadSignature)
}
