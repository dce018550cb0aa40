//! Imports from an existing PuppetDB and keeps up with it. Nothing is ever sent to it but queries.

mod cut_over;
mod import;

use chrono::{DateTime, Utc};
use serde_json::Value;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::source::Following;

use crate::{Actor, Error, Result, Services, lock};

const SETTING: &str = "following";
/// Apart from the rest, since any server may make one.
const LAST_CHECK: &str = "cut_over_check";

#[async_trait::async_trait]
pub trait Upstream: Send + Sync {
    /// With no password in it.
    fn url(&self) -> String;
    /// `ast` starts with `from`. The error is for people to read.
    async fn query(&self, ast: Value) -> Result<Vec<Value>, String>;
}

impl Services {
    pub async fn following(&self, actor: &Actor) -> Result<Option<Following>> {
        actor.require(Permission::Read)?;
        let Some(upstream) = &self.settings.upstream else { return Ok(None) };
        let checked =
            self.store.read().setting::<(String, _)>(LAST_CHECK).await?.filter(|(url, _)| *url == upstream.url());
        Ok(Some(Following {
            last_check: checked.map(|(_, check)| check),
            ..self.update_following(|status| status.clone())
        }))
    }

    /// Reads where the last process had got to.
    pub async fn resume_following(&self) -> Result<()> {
        let Some(url) = self.settings.upstream.as_ref().map(|upstream| upstream.url()) else { return Ok(()) };
        let stored = self.store.read().setting(SETTING).await?;
        lock(&self.sightings).following =
            stored.filter(|stored: &Following| stored.url == url).unwrap_or(Following { url, ..Following::default() });
        Ok(())
    }

    /// One round. Answers whether there are older runs left to import.
    pub async fn follow(&self) -> Result<bool> {
        let began = thenward_store::now();
        let outcome = self.import_round().await;
        let error = outcome.as_ref().inspect_err(|error| error.log()).err().map(Error::to_string);
        let was_down = self.update_following(|status| {
            status.synced_at = if error.is_none() { Some(began) } else { status.synced_at };
            std::mem::replace(&mut status.error, error.clone()).is_some()
        });
        let event = match error {
            Some(error) if !was_down => {
                Some(NewEvent::new(EventKind::SourceLost, format!("PuppetDB cannot be followed. {error}")))
            }
            None if was_down => Some(NewEvent::new(EventKind::SourceRegained, "PuppetDB is being followed again")),
            _ => None,
        };
        let mut write = self.store.write().await?;
        write.setting_put(SETTING, &self.update_following(|status| status.clone())).await?;
        write.events_append(None, event).await?;
        write.commit().await?;
        Ok(outcome.unwrap_or(false))
    }

    /// The time up to which we would have heard of a run. Nodes do not fall silent because PuppetDB has.
    pub(crate) fn informed_until(&self) -> DateTime<Utc> {
        let status = &lock(&self.sightings).following;
        match (status.synced_at, &status.error) {
            (Some(synced_at), _) => synced_at,
            (None, Some(_)) => DateTime::UNIX_EPOCH,
            (None, None) => thenward_store::now(),
        }
    }

    fn update_following<T>(&self, change: impl FnOnce(&mut Following) -> T) -> T {
        change(&mut lock(&self.sightings).following)
    }

    async fn ask_upstream(&self, ast: Value) -> Result<Vec<Value>> {
        let upstream = self.settings.upstream.as_ref();
        let upstream = upstream.ok_or_else(|| {
            Error::Conflict("This server follows no PuppetDB. Name one under [puppetdb] in its config file".into())
        })?;
        upstream.query(ast).await.map_err(Error::Upstream)
    }
}
