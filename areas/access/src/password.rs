//! Hashes and verifies passwords with argon2id.

use argon2::password_hash::SaltString;
use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use thenward_core::{Error, Result, run_blocking, secret};
use tokio::sync::Semaphore;

const MIN_CHARACTERS: usize = 10;
const MAX_CHARACTERS: usize = 256;

/// Limits how many hashes this process computes at once, since each takes 19 MiB and a core.
static HASHING_SLOTS: Semaphore = Semaphore::const_new(2);

/// Checks the length of a new password, and gives the hash to store.
pub(crate) async fn hash_new(password: String) -> Result<String> {
    if !(MIN_CHARACTERS..=MAX_CHARACTERS).contains(&password.chars().count()) {
        return Err(Error::Invalid(format!(
            "A password must have from {MIN_CHARACTERS} to {MAX_CHARACTERS} characters"
        )));
    }
    hash(password).await
}

/// Says whether a password matches the stored hash.
///
/// The answer takes as long without a hash as with one, so that timing does not reveal which names exist.
pub(crate) async fn verify(password: String, stored_hash: Option<String>) -> Result<bool> {
    let Some(stored_hash) = stored_hash else {
        hash(password).await?;
        return Ok(false);
    };
    run_in_slot(move || {
        let Ok(parsed) = PasswordHash::new(&stored_hash) else { return false };
        Argon2::default().verify_password(password.as_bytes(), &parsed).is_ok()
    })
    .await
}

async fn hash(password: String) -> Result<String> {
    let hashing = move || {
        let salt = SaltString::encode_b64(&secret::generate().as_bytes()[..32])?;
        Argon2::default().hash_password(password.as_bytes(), &salt).map(|hash| hash.to_string())
    };
    run_in_slot(hashing).await?.map_err(|error| Error::internal(error.to_string()))
}

/// Runs `work` on another thread, once a hashing slot is free.
async fn run_in_slot<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let slot = HASHING_SLOTS.acquire().await.map_err(Error::internal)?;
    run_blocking(move || {
        // The work holds the slot, because it runs on even if its request is dropped.
        let _slot = slot;
        work()
    })
    .await
}
