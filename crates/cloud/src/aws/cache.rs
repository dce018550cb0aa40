//! Keeps fetched credentials, so that their source is not asked for each request.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use tokio::sync::Mutex;

use super::fetch;
use super::source::Source;
use crate::Result;

/// How long before their expiry credentials are renewed.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// How long credentials without an expiry are kept.
const DEFAULT_KEEPING_TIME: Duration = Duration::from_secs(300);
/// The shortest time between two attempts to renew credentials.
const RENEWAL_RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// The credentials that were fetched last. The lock is held during a fetch, so that concurrent requests share it.
#[derive(Default)]
pub(super) struct Cache(Mutex<Option<Entry>>);

struct Entry {
    source: Source,
    credentials: Credentials,
    renew_at: SystemTime,
}

impl Cache {
    /// Returns the source's credentials. If renewing them fails, the old ones are used until they expire.
    pub async fn get(&self, source: Source, now: SystemTime) -> Result<Credentials> {
        let mut cached = self.0.lock().await;
        let old = cached.as_ref().filter(|entry| entry.source == source);
        if let Some(entry) = old.filter(|entry| now < entry.renew_at) {
            return Ok(entry.credentials.clone());
        }
        let credentials = match fetch::credentials(&source).await {
            Ok(credentials) => credentials,
            Err(error) => {
                let is_valid = |entry: &&Entry| entry.credentials.expiry().is_some_and(|expiry| now < expiry);
                old.filter(is_valid).ok_or(error)?.credentials.clone()
            }
        };
        let due_at = credentials.expiry().map_or(now + DEFAULT_KEEPING_TIME, |expiry| expiry - RENEWAL_MARGIN);
        let renew_at = due_at.max(now + RENEWAL_RETRY_INTERVAL);
        *cached = Some(Entry { source, credentials: credentials.clone(), renew_at });
        Ok(credentials)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn keys_are_renewed_before_they_expire_and_outlast_a_failed_renewal() {
        const EXPIRY: &str = "2999-01-01T00:00:00Z";
        let file = tempfile::NamedTempFile::new().unwrap();
        let offer = |id: &str| {
            let keys =
                serde_json::json!({ "Version": 1, "AccessKeyId": id, "SecretAccessKey": "x", "Expiration": EXPIRY });
            std::fs::write(&file, keys.to_string()).unwrap();
        };
        let source = Source::Process { program: "cat".into(), arguments: vec![file.path().display().to_string()] };
        let expiry = SystemTime::from(chrono::DateTime::parse_from_rfc3339(EXPIRY).unwrap());
        let cache = Cache::default();
        let id_with_seconds_left = async |seconds| {
            let keys = cache.get(source.clone(), expiry - Duration::from_secs(seconds)).await;
            keys.map(|keys| keys.access_key_id().to_owned())
        };

        offer("first");
        assert_eq!(id_with_seconds_left(3600).await.unwrap(), "first");
        offer("second");
        assert_eq!(id_with_seconds_left(301).await.unwrap(), "first");
        assert_eq!(id_with_seconds_left(299).await.unwrap(), "second");
        offer("");
        assert_eq!(id_with_seconds_left(60).await.unwrap(), "second");
        assert!(id_with_seconds_left(0).await.is_err());
    }
}
