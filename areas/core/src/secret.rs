//! Random secrets, and the digests that stand for them in the database.

use std::time::Duration;

use ring::rand::{SecureRandom, SystemRandom};
use thenward_model::core::own_secret::LINK_PREFIX;

use crate::{Error, Result};

const MAX_LIFETIME: Duration = Duration::from_secs(3650 * 86_400);

/// A new secret of 192 random bits, in hexadecimal.
pub fn generate() -> String {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// A new secret for a link that signs someone in. Its prefix lets it be masked wherever it turns up.
pub fn for_link() -> String {
    format!("{LINK_PREFIX}{}", generate())
}

/// The SHA-256 of a secret, in hexadecimal. A fast hash is enough, since the secrets are too long to guess.
pub fn digest(secret: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, secret.as_bytes()))
}

/// Reads a token's `expires_in`.
pub fn lifetime(text: &str) -> Result<Duration> {
    let length =
        humantime::parse_duration(text.trim()).ok().filter(|length| !length.is_zero() && *length <= MAX_LIFETIME);
    length.ok_or_else(|| Error::Invalid("“expires_in” must be a length of time such as “1h”, up to “3650d”".into()))
}
