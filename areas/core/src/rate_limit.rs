//! Limits how often each caller may do something.

use std::hash::Hash;
use std::num::NonZeroU32;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

/// Above this many keys, those that are within their limit again are dropped.
const MAX_IDLE_KEYS: usize = 10_000;

/// One rate, counted separately for each key, in this server's memory.
pub struct RateLimit<K: Clone + Eq + Hash>(DefaultKeyedRateLimiter<K>);

impl<K: Clone + Eq + Hash> RateLimit<K> {
    pub fn per_minute(count: NonZeroU32) -> Self {
        Self(RateLimiter::keyed(Quota::per_minute(count)))
    }

    pub fn per_hour(count: NonZeroU32) -> Self {
        Self(RateLimiter::keyed(Quota::per_hour(count)))
    }

    /// Counts one use by `key`, and says whether it is within the limit.
    pub fn allows(&self, key: &K) -> bool {
        if self.0.len() > MAX_IDLE_KEYS {
            self.0.retain_recent();
        }
        self.0.check_key(key).is_ok()
    }
}
