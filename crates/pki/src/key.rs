//! Private keys: reading them in each form that Puppet and OpenSSL write, encrypting them, and signing.

use pkcs8::pkcs5::{pbes2, scrypt};
use pkcs8::{EncryptedPrivateKeyInfo, PrivateKeyInfo};
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::Signer;
use x509_cert::der::asn1::BitString;
use x509_cert::der::oid::db::rfc5912;
use x509_cert::der::referenced::OwnedToRef;
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};

use crate::{Error, Result, Sealer, bundle, fingerprint, random};

const PLAIN: &str = "PRIVATE KEY";
const ENCRYPTED: &str = "ENCRYPTED PRIVATE KEY";
const SCHEMES: [SignatureScheme; 3] =
    [SignatureScheme::RSA_PKCS1_SHA256, SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::ECDSA_NISTP384_SHA384];

/// Not `Debug`, so that it reaches no log.
pub struct Key {
    pkcs8: Vec<u8>,
    signer: Box<dyn Signer>,
    pub(crate) public: SubjectPublicKeyInfoOwned,
}

impl Key {
    /// On P-256.
    pub fn generate() -> Result<Self> {
        let made = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &ring::rand::SystemRandom::new());
        Self::new(PrivateKeyDer::Pkcs8(made.map_err(|_| Error::Signing)?.as_ref().into()))
    }

    pub fn read(text: &str, passphrase: Option<&str>) -> Result<Self> {
        let block = pem::parse_many(text).unwrap_or_default().into_iter().find(|block| block.tag().ends_with(PLAIN));
        let block = block.ok_or(Error::Missing("private key"))?;
        match block.tag() {
            _ if block.headers().get("DEK-Info").is_some() => Err(Error::OldEncryption),
            ENCRYPTED => {
                let sealed = EncryptedPrivateKeyInfo::from_der(block.contents())?;
                let opened = sealed.decrypt(passphrase.ok_or(Error::NeedsPassphrase)?);
                Self::new(PrivateKeyDer::Pkcs8(opened.map_err(|_| Error::WrongPassphrase)?.as_bytes().into()))
            }
            "RSA PRIVATE KEY" => Self::new(PrivateKeyDer::Pkcs1(block.contents().into())),
            "EC PRIVATE KEY" => Self::new(PrivateKeyDer::Sec1(block.contents().into())),
            _ => Self::new(PrivateKeyDer::Pkcs8(block.contents().into())),
        }
    }

    pub fn is_encrypted(text: &str) -> bool {
        text.contains(ENCRYPTED)
    }

    /// As PKCS #8, which OpenSSL reads.
    pub fn to_pem(&self, passphrase: Option<&str>) -> Result<String> {
        let Some(passphrase) = passphrase else { return Ok(bundle::encode(PLAIN, &self.pkcs8)) };
        let salt = random::<16>();
        let vector = random::<16>();
        // 16 MiB, since OpenSSL refuses a key that takes 32.
        let cost = scrypt::Params::new(14, 8, 5, 32).map_err(|_| Error::UnsupportedKey)?;
        let scheme = pbes2::Parameters::scrypt_aes256cbc(cost, &salt, &vector).map_err(|_| Error::UnsupportedKey)?;
        let sealed = PrivateKeyInfo::from_der(&self.pkcs8)?.encrypt_with_params(scheme, passphrase);
        Ok(bundle::encode(ENCRYPTED, sealed.map_err(|_| Error::UnsupportedKey)?.as_bytes()))
    }

    /// Of its public half.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.public.to_der().unwrap_or_default())
    }

    pub fn sealer(&self) -> Sealer {
        Sealer::derived_from(&self.pkcs8)
    }

    pub(crate) fn algorithm(&self) -> AlgorithmIdentifierOwned {
        let (oid, parameters) = match self.signer.scheme() {
            SignatureScheme::RSA_PKCS1_SHA256 => (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, Some(Any::null())),
            SignatureScheme::ECDSA_NISTP256_SHA256 => (rfc5912::ECDSA_WITH_SHA_256, None),
            _ => (rfc5912::ECDSA_WITH_SHA_384, None),
        };
        AlgorithmIdentifierOwned { oid, parameters }
    }

    pub(crate) fn sign(&self, content: &impl Encode) -> Result<BitString> {
        Ok(BitString::from_bytes(&self.signer.sign(&content.to_der()?).map_err(|_| Error::Signing)?)?)
    }

    fn new(der: PrivateKeyDer<'_>) -> Result<Self> {
        let key = rustls::crypto::ring::sign::any_supported_type(&der).map_err(|_| Error::UnsupportedKey)?;
        let (signer, public) = key.choose_scheme(&SCHEMES).zip(key.public_key()).ok_or(Error::UnsupportedKey)?;
        let public = SubjectPublicKeyInfoOwned::from_der(&public)?;
        let pkcs8 = match &der {
            PrivateKeyDer::Pkcs8(_) => der.secret_der().to_vec(),
            bare => PrivateKeyInfo::new(public.algorithm.owned_to_ref(), bare.secret_der()).to_der()?,
        };
        Ok(Self { pkcs8, signer, public })
    }
}
