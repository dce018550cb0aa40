//! Encrypts what the database must keep but not reveal. Every key here leads back to the CA's, which is not in it.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};

pub struct Sealer(LessSafeKey);

impl Sealer {
    pub fn derived_from(secret: &[u8]) -> Self {
        let material = Salt::new(HKDF_SHA256, b"thenward").extract(secret);
        let key = material.expand(&[b"sealing"], &CHACHA20_POLY1305).expect("a key is far below HKDF's limit");
        Self(LessSafeKey::new(key.into()))
    }

    pub fn seal(&self, mut plain: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = crate::random::<NONCE_LEN>();
        self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut plain).ok()?;
        Some([&nonce[..], &plain].concat())
    }

    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk()?;
        self.0
            .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut rest.to_vec())
            .ok()
            .map(|plain| plain.to_vec())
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
