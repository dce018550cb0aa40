//! The pauses between attempts to reach a server.

use std::time::Duration;

const BASE_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_DOUBLINGS: u32 = 6;

/// Growing, random pauses, so that a whole fleet does not reconnect at the same moment.
#[derive(Default)]
pub struct Backoff {
    pub(crate) failures: u32,
    /// The server may ask for pauses to be spread over at least this long.
    pub(crate) spread: Duration,
}

impl Backoff {
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Counts a failure, and sleeps for a random part of the current ceiling.
    pub async fn wait(&mut self) {
        let grown = BASE_PAUSE * 2_u32.pow(self.failures.min(MAX_DOUBLINGS));
        let ceiling = grown.max(Duration::from_secs(self.spread.as_secs())).min(MAX_PAUSE);
        self.failures += 1;
        tokio::time::sleep(ceiling.mul_f32(0.2 + 0.8 * fastrand::f32())).await;
    }
}
