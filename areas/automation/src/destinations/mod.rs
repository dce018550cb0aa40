//! Destinations are where webhooks and the requests of HTTP steps go.
//!
//! Only admins set destinations, and nobody can read their addresses again. Each request is queued in the database as
//! a delivery, which `task` sends. This file has the use cases.

mod attempts;
mod sender;
mod task;
mod webhook;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thenward_core::events::check_patterns;
use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Precondition, Result, version_of};
use thenward_model::automation::destination::{Delivery, DeliveryState, Destination, DestinationRequest};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{Event, EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::selector::Selector;
use thenward_store::DamagedRow;
use thenward_store::{DeliveryRequest, DestinationRow, NewDelivery, Write};

pub(crate) use self::sender::Outbox;
pub use self::sender::{HttpOutcome, HttpRequest, HttpSender};
pub(crate) use self::task::DeliveryTask;
pub(crate) use self::webhook::queue_webhooks;

const MAX_DESTINATIONS: usize = 100;
/// The size of a destination's URL, and of its `Authorization` header, at most.
const MAX_TEXT_BYTES: usize = 8 << 10;

/// The parts of a destination that are stored encrypted, as JSON.
#[derive(Serialize, Deserialize)]
struct Secrets {
    url: String,
    authorization: Option<String>,
    signing_key: String,
}

/// The use cases for destinations and their deliveries.
pub struct Destinations {
    core: Arc<Core>,
    outbox: Arc<Outbox>,
}

impl Destinations {
    pub(crate) fn new(core: Arc<Core>, outbox: Arc<Outbox>) -> Arc<Self> {
        Arc::new(Self { core, outbox })
    }

    /// Lists the destinations by name. Those whose rows are damaged are left out.
    pub async fn destinations(&self, actor: &Actor) -> Result<Vec<Destination>> {
        actor.require(Permission::Read)?;
        let rows = self.core.read().destinations_readable().await?;
        Ok(rows.into_iter().map(with_version).collect())
    }

    pub async fn destination(&self, actor: &Actor, name: &str) -> Result<Destination> {
        actor.require(Permission::Read)?;
        let row = self.core.read().destination_if_readable(name).await?;
        row.map(with_version).ok_or_else(|| Error::no_such("destination", name))
    }

    /// Lists the destinations whose rows cannot be read. Each can be saved again with its URL, or deleted.
    pub async fn damaged_destinations(&self, actor: &Actor) -> Result<Vec<DamagedRow>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().destinations_damaged().await?)
    }

    /// Adds or changes a destination. A new URL gets a new signing secret, which only this answer shows.
    pub async fn put_destination(
        &self,
        actor: &Actor,
        name: &str,
        request: DestinationRequest,
        expected: &Precondition,
    ) -> Result<Destination> {
        let who = actor.require(Permission::Administer)?;
        check_request(name, &request)?;
        let DestinationRequest { url, authorization, events, nodes, format } = request;
        let mut write = self.core.write_for(actor).await?;
        let earlier = write.destination_if_readable(name).await?;
        expected.check("destination", name, earlier.as_ref().map(version).as_deref())?;
        if earlier.is_none() && write.destinations_readable().await?.len() >= MAX_DESTINATIONS {
            return Err(Error::Conflict(format!("There may be at most {MAX_DESTINATIONS} destinations")));
        }

        let stored: Option<Secrets> = earlier.as_ref().map(|row| self.core.unseal_json(&row.sealed)).transpose()?;
        let stored_key = stored.as_ref().map(|stored| stored.signing_key.clone());
        let secrets = updated_secrets(stored, url, authorization)?;
        let origin = self.outbox.sender()?.origin(&secrets.url).map_err(Error::Invalid)?;
        // A destination whose events change does not get the earlier events that have yet to be dispatched.
        let since = match &earlier {
            Some(earlier) if earlier.destination.events == events => earlier.since,
            _ => write.last_event(),
        };
        let destination =
            Destination { name: name.to_owned(), origin, events, nodes, format, secret: None, version: None };
        let row = DestinationRow { destination, since, sealed: self.core.seal_json(&secrets)? };
        write.destination_put(&row).await?;

        let message = format!("The destination {name} was saved, at {}", row.destination.origin);
        let before = earlier.map(|earlier| earlier.destination);
        let saved = NewEvent::new(EventKind::DestinationSaved, message).changing(name, before, &row.destination);
        write.events_append(Some(who), [saved]).await?;
        write.commit().await?;
        let is_key_new = stored_key.as_ref() != Some(&secrets.signing_key);
        Ok(Destination { secret: is_key_new.then_some(secrets.signing_key), ..with_version(row) })
    }

    pub async fn delete_destination(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let row = write.destination_if_readable(name).await?;
        expected.check("destination", name, row.as_ref().map(version).as_deref())?;
        let before = row.map(|row| row.destination);
        if !write.destination_delete(name).await? {
            return Err(Error::no_such("destination", name));
        }
        let deleted = NewEvent::new(EventKind::DestinationDeleted, format!("The destination {name} was deleted"));
        write.events_append(Some(who), [deleted.changing(name, before, ())]).await?;
        Ok(write.commit().await?)
    }

    /// Queues an event of the type `destination.test` for a destination, with a single attempt.
    pub async fn test_destination(&self, actor: &Actor, name: &str) -> Result<Delivery> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let row = write.destination(name).await?.ok_or_else(|| Error::no_such("destination", name))?;
        let summary = format!("The destination {name} was sent a test");
        write.audit_append("destination.tested", &summary, &Change::new(name, (), ())).await?;
        let what = NewEvent::new(EventKind::DestinationTest, "A test from Thenward");
        let event = Event { id: 0, at: write.now(), actor: Some(who.to_owned()), what };
        let request = DeliveryRequest { most_attempts: 1, ..webhook::request(&event, row.destination.format) };
        let id = write.delivery_add(NewDelivery { destination: name, event: None, step: None, request }).await?;
        self.commit_delivery(write, id).await
    }

    /// Lists deliveries, newest first.
    pub async fn deliveries(
        &self,
        actor: &Actor,
        destination: Option<&str>,
        paging: &Paging,
    ) -> Result<List<Delivery>> {
        actor.require(Permission::Read)?;
        Ok(self.core.read().deliveries(destination, numbered_page(paging)?).await?)
    }

    /// Tries a webhook now, whether it has failed or is waiting for its next attempt.
    pub async fn retry_delivery(&self, actor: &Actor, id: i64) -> Result<Delivery> {
        actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let delivery = write.delivery(id).await?.ok_or_else(|| Error::no_such("delivery", id))?.delivery;
        if delivery.execution.is_some() {
            return Err(Error::Conflict("That is a step’s request: resume its execution instead".into()));
        }
        let summary = format!("A webhook to {} is tried again", delivery.destination);
        let change = Change::new(id, delivery.state, DeliveryState::Pending);
        write.audit_append("delivery.retried", &summary, &change).await?;
        let pending = Delivery { state: DeliveryState::Pending, attempts: 0, next_at: Some(write.now()), ..delivery };
        write.delivery_save(&pending).await?;
        self.commit_delivery(write, id).await
    }

    /// Commits a transaction that has queued a delivery, wakes the delivery task, and gives the delivery as stored.
    async fn commit_delivery(&self, mut write: Write, id: i64) -> Result<Delivery> {
        let row = write.delivery(id).await?.ok_or_else(|| Error::no_such("delivery", id))?;
        write.commit().await?;
        self.outbox.notify();
        Ok(row.delivery)
    }
}

/// The version covers the secrets in their encrypted form, so that a guess at them cannot be tested against it.
fn version(row: &DestinationRow) -> String {
    version_of(&(&row.destination, &row.sealed))
}

fn with_version(row: DestinationRow) -> Destination {
    Destination { version: Some(version(&row)), ..row.destination }
}

/// Applies a request's URL and authorization to the stored secrets.
///
/// A request with no URL keeps the stored one, and also the stored authorization unless it gives another.
fn updated_secrets(stored: Option<Secrets>, url: Option<String>, authorization: Option<String>) -> Result<Secrets> {
    match (url.as_deref().map(str::trim), stored) {
        (Some(url), Some(stored)) if url == stored.url => Ok(Secrets { authorization, ..stored }),
        (Some(url), _) => Ok(Secrets { url: url.to_owned(), authorization, signing_key: webhook::new_signing_key() }),
        (None, Some(stored)) => Ok(Secrets { authorization: authorization.or(stored.authorization), ..stored }),
        (None, None) => Err(Error::Invalid("A new destination needs its “url”".into())),
    }
}

fn check_request(name: &str, request: &DestinationRequest) -> Result<()> {
    NameKind::Destination.check(name)?;
    check_patterns(request.events.iter().map(String::as_str))?;
    if let Some(nodes) = &request.nodes {
        Selector::parse(nodes)?;
    }
    let is_invalid = |text: &String| text.len() > MAX_TEXT_BYTES || text.trim().contains(char::is_control);
    if request.url.iter().chain(&request.authorization).any(is_invalid) {
        let limit = MAX_TEXT_BYTES >> 10;
        return Err(Error::Invalid(format!("“url” and “authorization” are each one line of at most {limit} KiB")));
    }
    Ok(())
}
