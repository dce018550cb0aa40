//! Limits how fast passwords can be guessed.

use std::net::IpAddr;
use std::num::NonZeroU32;

use thenward_core::{Error, RateLimit, Result, network_of};

const ATTEMPTS_PER_MINUTE_FOR_ONE_NAME: NonZeroU32 = NonZeroU32::new(10).unwrap();
const ATTEMPTS_PER_MINUTE_FOR_ALL_NAMES: NonZeroU32 = NonZeroU32::new(120).unwrap();

/// Counts the attempts to sign in from each network.
pub(super) struct SignInThrottle {
    by_network: RateLimit<IpAddr>,
    by_network_and_name: RateLimit<(IpAddr, String)>,
}

impl SignInThrottle {
    pub fn new() -> Self {
        Self {
            by_network: RateLimit::per_minute(ATTEMPTS_PER_MINUTE_FOR_ALL_NAMES),
            by_network_and_name: RateLimit::per_minute(ATTEMPTS_PER_MINUTE_FOR_ONE_NAME),
        }
    }

    /// Counts an attempt from that address, and fails if there have been too many.
    pub fn count_attempt(&self, address: IpAddr) -> Result<()> {
        if !self.by_network.allows(&network_of(address)) {
            return Err(too_many_attempts());
        }
        Ok(())
    }

    /// Counts an attempt against both the address's limit and its lower limit for one name.
    pub fn count_attempt_for_name(&self, address: IpAddr, name: &str) -> Result<()> {
        self.count_attempt(address)?;
        if !self.by_network_and_name.allows(&(network_of(address), name.to_owned())) {
            return Err(too_many_attempts());
        }
        Ok(())
    }
}

fn too_many_attempts() -> Error {
    Error::TooMany("Too many attempts to sign in. Wait a minute".into())
}
