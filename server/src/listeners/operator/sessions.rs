//! Sessions, kept in the store under a digest of their cookie.

use chrono::{DateTime, Utc};
use thenward_services::{SESSION_LIFETIME, secret};
use thenward_store::Store;
use time::OffsetDateTime;
use tower_sessions::cookie::SameSite;
use tower_sessions::session::{Id, Record};
use tower_sessions::session_store::{Error, Result};
use tower_sessions::{Expiry, SessionManagerLayer, SessionStore};

/// How long a session lasts. It counts from signing in, since saving a session never moves its end.
const LIFETIME: time::Duration = time::Duration::seconds(SESSION_LIFETIME.num_seconds());

#[derive(Clone)]
pub struct DatabaseSessions(Store);

pub fn layer(store: Store, is_secure: bool) -> SessionManagerLayer<DatabaseSessions> {
    // A browser lets no other host of the domain set a cookie whose name starts with `__Host-`.
    let name = if is_secure { "__Host-thenward" } else { "thenward" };
    let layer = SessionManagerLayer::new(DatabaseSessions(store)).with_name(name).with_same_site(SameSite::Lax);
    layer.with_secure(is_secure).with_expiry(Expiry::OnInactivity(LIFETIME))
}

#[async_trait::async_trait]
impl SessionStore for DatabaseSessions {
    async fn create(&self, record: &mut Record) -> Result<()> {
        let (data, expires_at) = encode(record)?;
        let mut write = self.0.write().await.map_err(session_error)?;
        write.session_create(&digest(&record.id), &data, expires_at).await.map_err(session_error)?;
        write.commit().await.map_err(session_error)
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let (data, _) = encode(record)?;
        let mut write = self.0.write().await.map_err(session_error)?;
        write.session_update(&digest(&record.id), &data).await.map_err(session_error)?;
        write.commit().await.map_err(session_error)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let found = self.0.read().session(&digest(id), self.0.clock().now()).await.map_err(session_error)?;
        let Some((data, expires_at)) = found else { return Ok(None) };
        let data = serde_json::from_str(&data).map_err(|error| Error::Decode(error.to_string()))?;
        Ok(Some(Record { id: *id, data, expiry_date: OffsetDateTime::from(std::time::SystemTime::from(expires_at)) }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        let mut write = self.0.write().await.map_err(session_error)?;
        write.session_delete(&digest(id)).await.map_err(session_error)?;
        write.commit().await.map_err(session_error)
    }
}

impl std::fmt::Debug for DatabaseSessions {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("DatabaseSessions")
    }
}

fn digest(id: &Id) -> String {
    secret::digest(&id.to_string())
}

fn encode(record: &Record) -> Result<(String, DateTime<Utc>)> {
    let data = serde_json::to_string(&record.data).map_err(|error| Error::Encode(error.to_string()))?;
    Ok((data, std::time::SystemTime::from(record.expiry_date).into()))
}

/// Only a transient error becomes `Backend`, which is answered with 503. Any other is answered with 500.
fn session_error(error: thenward_store::Error) -> Error {
    if error.is_transient() { Error::Backend(error.to_string()) } else { Error::Decode(error.to_string()) }
}
