//! Certificate requests, read with suspicion.

use std::net::IpAddr;

use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use thenward_model::certificate::Claims;
use x509_cert::der::asn1::{AnyRef, UintRef};
use x509_cert::der::oid::db::{rfc5280, rfc5912};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};
use x509_cert::request::{CertReq, ExtensionReq};

use crate::{common_name, extensions, fingerprint};

pub const MAX_REQUEST_BYTES: usize = 16 << 10;
const MIN_RSA_BITS: usize = 2048;

/// A request whose signature shows that its sender holds the key.
#[derive(Debug, Clone)]
pub struct Request {
    pub name: String,
    pub fingerprint: String,
    /// Tells whether two requests are for one key.
    pub key_fingerprint: String,
    pub claims: Claims,
    pub(crate) public_key: Vec<u8>,
    pub(crate) trusted_facts: Vec<Extension>,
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
        let request = CertReq::from_der(&der)?;
        verify(&request, &der)?;

        let public_key = request.info.public_key.to_der()?;
        let mut parsed = Self {
            name: common_name(&request.info.subject).ok_or(RequestError::NoName)?,
            fingerprint: fingerprint(&der),
            key_fingerprint: fingerprint(&public_key),
            claims: Claims::default(),
            public_key,
            trusted_facts: Vec::new(),
        };
        let wishes = request.info.attributes.iter().filter(|attribute| attribute.oid == ExtensionReq::OID);
        for wish in wishes.flat_map(|attribute| attribute.values.iter()) {
            for extension in wish.decode_as::<Vec<Extension>>()? {
                parsed.consider(extension)?;
            }
        }
        Ok(parsed)
    }

    /// Notes what an extension asks for. Whatever is not noted here never reaches a certificate.
    fn consider(&mut self, extension: Extension) -> Result<(), RequestError> {
        let (oid, content) = (extension.extn_id.to_string(), extension.extn_value.as_bytes());
        if extension.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME {
            for name in SubjectAltName::from_der(content)?.0 {
                match alt_name(name) {
                    Some(name) if name == self.name || self.claims.alt_names.contains(&name) => {}
                    Some(name) => self.claims.alt_names.push(name),
                    None => self.object("It asks for an alternative name that is neither a host nor an address"),
                }
            }
        } else if extension.extn_id == rfc5280::ID_CE_BASIC_CONSTRAINTS && BasicConstraints::from_der(content)?.ca {
            self.object("It asks to be a certificate authority");
        } else if extensions::grants_authority(&oid) {
            self.object("It asks for an authorization extension");
        } else if extensions::is_trusted_fact(&oid) {
            let (name, value) = extensions::describe(&extension);
            // The operator would see one value, and Puppet might read the other.
            if self.claims.extensions.insert(name, value).is_some() {
                self.object("It gives one extension twice");
            }
            self.trusted_facts.push(extension);
        }
        Ok(())
    }

    fn object(&mut self, why: &str) {
        self.claims.objection.get_or_insert_with(|| why.to_owned());
    }
}

fn alt_name(name: GeneralName) -> Option<String> {
    match name {
        GeneralName::DnsName(name) => Some(name.to_string()),
        GeneralName::IpAddress(bytes) => {
            let bytes = bytes.as_bytes();
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    }
}

fn verify(request: &CertReq, der: &[u8]) -> Result<(), RequestError> {
    let key = &request.info.public_key;
    let key_bytes = key.subject_public_key.raw_bytes();
    if key.algorithm.oid == rfc5912::RSA_ENCRYPTION {
        let [modulus, _exponent] = <[UintRef<'_>; 2]>::from_der(key_bytes)?;
        let bits = modulus.as_bytes().len() * 8;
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
