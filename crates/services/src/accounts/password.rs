//! Passwords, hashed with argon2id.

use argon2::password_hash::SaltString;
use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use super::secret;
use crate::{Error, Result};

const LENGTHS: std::ops::RangeInclusive<usize> = 10..=256;

/// Each hash takes 19 MiB and a core.
static HASHERS: Semaphore = Semaphore::const_new(2);

/// The hash to store for a new password.
pub async fn choose(password: String) -> Result<String> {
    let refusal = || Error::Invalid(format!("A password has from {} to {} characters", LENGTHS.start(), LENGTHS.end()));
    LENGTHS.contains(&password.chars().count()).then_some(()).ok_or_else(refusal)?;
    hash(password).await
}

async fn hash(password: String) -> Result<String> {
    let hashing = off_thread(move || {
        let salt = SaltString::encode_b64(&secret::generate().as_bytes()[..32])?;
        Argon2::default().hash_password(password.as_bytes(), &salt).map(|hash| hash.to_string())
    });
    hashing.await?.map_err(|error| Error::internal(error.to_string()))
}

/// Takes as long without a hash as with one, so that timing does not tell which names exist.
pub async fn verify(password: String, stored: Option<String>) -> Result<bool> {
    let Some(stored) = stored else { return hash(password).await.map(|_| false) };
    off_thread(move || {
        PasswordHash::new(&stored)
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
    })
    .await
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let permit = HASHERS.acquire().await.map_err(Error::internal)?;
    // The permit goes with the work, which runs on even if its request is dropped.
    tokio::task::spawn_blocking(move || (work(), permit).0).await.map_err(Error::internal)
}
