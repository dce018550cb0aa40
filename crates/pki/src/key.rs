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

const PRIVATE_KEY_TAG: &str = "PRIVATE KEY";
const ENCRYPTED_KEY_TAG: &str = "ENCRYPTED PRIVATE KEY";
/// The signature schemes that a key may use, one for each supported type of key.
const SCHEMES: [SignatureScheme; 3] =
    [SignatureScheme::RSA_PKCS1_SHA256, SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::ECDSA_NISTP384_SHA384];

/// A private key. The type is not `Debug`, so that the key reaches no log.
pub struct Key {
    /// The unencrypted key, as PKCS #8 in DER.
    pkcs8: Vec<u8>,
    signer: Box<dyn Signer>,
    pub(crate) public: SubjectPublicKeyInfoOwned,
}

impl Key {
    /// Generates an ECDSA key on the curve P-256.
    pub fn generate() -> Result<Self> {
        let generated = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &ring::rand::SystemRandom::new());
        let pkcs8 = generated.map_err(|_| Error::Signing)?;
        Self::new(PrivateKeyDer::Pkcs8(pkcs8.as_ref().into()))
    }

    /// Reads the first private key in PEM text, as PKCS #8, PKCS #1 or SEC 1. Only PKCS #8 may be encrypted.
    pub fn read(text: &str, passphrase: Option<&str>) -> Result<Self> {
        let block =
            pem::parse_many(text).unwrap_or_default().into_iter().find(|block| block.tag().ends_with(PRIVATE_KEY_TAG));
        let block = block.ok_or(Error::Missing("private key"))?;
        match block.tag() {
            _ if block.headers().get("DEK-Info").is_some() => Err(Error::OldEncryption),
            ENCRYPTED_KEY_TAG => {
                let encrypted = EncryptedPrivateKeyInfo::from_der(block.contents())?;
                let passphrase = passphrase.ok_or(Error::NeedsPassphrase)?;
                let decrypted = encrypted.decrypt(passphrase).map_err(|_| Error::WrongPassphrase)?;
                Self::new(PrivateKeyDer::Pkcs8(decrypted.as_bytes().into()))
            }
            "RSA PRIVATE KEY" => Self::new(PrivateKeyDer::Pkcs1(block.contents().into())),
            "EC PRIVATE KEY" => Self::new(PrivateKeyDer::Sec1(block.contents().into())),
            _ => Self::new(PrivateKeyDer::Pkcs8(block.contents().into())),
        }
    }

    /// Whether PEM text holds an encrypted PKCS #8 key.
    pub fn is_encrypted(text: &str) -> bool {
        text.contains(ENCRYPTED_KEY_TAG)
    }

    /// Writes the key as PKCS #8, which OpenSSL reads. It is encrypted if there is a passphrase.
    pub fn to_pem(&self, passphrase: Option<&str>) -> Result<String> {
        let Some(passphrase) = passphrase else { return Ok(bundle::encode(PRIVATE_KEY_TAG, &self.pkcs8)) };
        let salt = random::<16>();
        let iv = random::<16>();
        // These scrypt parameters take 16 MiB of memory. OpenSSL refuses to decrypt a key that takes 32 MiB.
        let cost = scrypt::Params::new(14, 8, 5, 32).map_err(|_| Error::UnsupportedKey)?;
        let scheme = pbes2::Parameters::scrypt_aes256cbc(cost, &salt, &iv).map_err(|_| Error::UnsupportedKey)?;
        let encrypted = PrivateKeyInfo::from_der(&self.pkcs8)?.encrypt_with_params(scheme, passphrase);
        Ok(bundle::encode(ENCRYPTED_KEY_TAG, encrypted.map_err(|_| Error::UnsupportedKey)?.as_bytes()))
    }

    /// Returns the fingerprint of the public key.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.public.to_der().unwrap_or_default())
    }

    /// Derives from this key the [`Sealer`] that encrypts stored secrets.
    pub fn sealer(&self) -> Sealer {
        Sealer::derived_from(&self.pkcs8)
    }

    /// Returns the algorithm of this key's signatures, as certificates and CRLs name it.
    pub(crate) fn algorithm(&self) -> AlgorithmIdentifierOwned {
        let (oid, parameters) = match self.signer.scheme() {
            SignatureScheme::RSA_PKCS1_SHA256 => (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, Some(Any::null())),
            SignatureScheme::ECDSA_NISTP256_SHA256 => (rfc5912::ECDSA_WITH_SHA_256, None),
            _ => (rfc5912::ECDSA_WITH_SHA_384, None),
        };
        AlgorithmIdentifierOwned { oid, parameters }
    }

    pub(crate) fn sign(&self, content: &impl Encode) -> Result<BitString> {
        let signature = self.signer.sign(&content.to_der()?).map_err(|_| Error::Signing)?;
        Ok(BitString::from_bytes(&signature)?)
    }

    fn new(der: PrivateKeyDer<'_>) -> Result<Self> {
        let key = rustls::crypto::ring::sign::any_supported_type(&der).map_err(|_| Error::UnsupportedKey)?;
        let signer = key.choose_scheme(&SCHEMES).ok_or(Error::UnsupportedKey)?;
        let public_der = key.public_key().ok_or(Error::UnsupportedKey)?;
        let public = SubjectPublicKeyInfoOwned::from_der(&public_der)?;
        let pkcs8 = match &der {
            PrivateKeyDer::Pkcs8(_) => der.secret_der().to_vec(),
            pkcs1_or_sec1 => {
                PrivateKeyInfo::new(public.algorithm.owned_to_ref(), pkcs1_or_sec1.secret_der()).to_der()?
            }
        };
        Ok(Self { pkcs8, signer, public })
    }
}
