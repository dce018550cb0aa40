//! Encrypts secrets for storage in the database. Every key derives from the CA's key, which is not in the database.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};

/// Encrypts (seals) and decrypts (opens) data with ChaCha20-Poly1305.
pub struct Sealer(LessSafeKey);

impl Sealer {
    /// Derives the encryption key from `secret` with HKDF.
    pub fn derived_from(secret: &[u8]) -> Self {
        let material = Salt::new(HKDF_SHA256, b"thenward").extract(secret);
        let key = material.expand(&[b"sealing"], &CHACHA20_POLY1305).expect("a key is far below HKDF's limit");
        Self(LessSafeKey::new(key.into()))
    }

    /// Returns a random nonce, followed by the ciphertext and its tag.
    pub fn seal(&self, mut plain: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = crate::random::<NONCE_LEN>();
        self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut plain).ok()?;
        Some([&nonce[..], &plain].concat())
    }

    /// Decrypts the result of [`Self::seal`]. Returns `None` if it was sealed with another key, or has been altered.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, ciphertext) = sealed.split_first_chunk()?;
        let mut buffer = ciphertext.to_vec();
        let plain = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut buffer).ok()?;
        Some(plain.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::Sealer;

    #[test]
    fn only_the_same_key_opens_what_was_sealed() {
        let sealed = Sealer::derived_from(b"one").seal(b"secret".to_vec()).unwrap();
        assert_eq!(Sealer::derived_from(b"one").open(&sealed).unwrap(), b"secret");
        assert_eq!(Sealer::derived_from(b"other").open(&sealed), None);
    }
}
