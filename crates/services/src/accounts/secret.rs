//! Random secrets, and the digests that stand for them in the database.

use ring::rand::{SecureRandom, SystemRandom};

/// 192 random bits, in hexadecimal.
pub fn generate() -> String {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// A fast hash is enough, since the secrets are too long to guess.
pub fn digest(secret: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, secret.as_bytes()))
}
