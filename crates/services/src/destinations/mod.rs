//! Where webhooks and HTTP steps go. Only admins set destinations, and nobody can read their addresses again.

mod sending;
mod webhook;

use serde::{Deserialize, Serialize};
use thenward_model::automation::destination::{Delivery, DeliveryState, Destination, DestinationRequest};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{Event, EventKind, NewEvent};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::selector::Selector;
use thenward_store::{DestinationRow, NewDelivery};

pub use self::sending::{Courier, Letter, Receipt};
pub use self::webhook::announce;
use crate::{Actor, Error, Result, Services, numbered_page};

const MAX_DESTINATIONS: usize = 100;
const MAX_TEXT_BYTES: usize = 8 << 10;

#[derive(Serialize, Deserialize)]
struct Secrets {
    url: String,
    authorization: Option<String>,
    signing_key: String,
}

impl Services {
    /// By name.
    pub async fn destinations(&self, actor: &Actor) -> Result<Vec<Destination>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().destinations().await?.into_iter().map(|row| row.destination).collect())
    }

    /// A new address gets a new signing secret, which only this answer has.
    pub async fn put_destination(&self, actor: &Actor, name: &str, asked: DestinationRequest) -> Result<Destination> {
        let who = actor.require(Permission::Administer)?;
        check(name, &asked)?;
        let DestinationRequest { url, authorization, events, nodes, format } = asked;
        let mut write = self.write_for(actor).await?;
        let earlier = write.destination(name).await?;
        if earlier.is_none() && write.destinations().await?.len() >= MAX_DESTINATIONS {
            return Err(Error::Conflict(format!("There may be at most {MAX_DESTINATIONS} destinations")));
        }
        let kept = earlier.as_ref().map(|row| self.open_secrets(row)).transpose()?;
        let (secrets, is_new) = match (url.map(|url| url.trim().to_owned()), kept) {
            (Some(url), Some(kept)) if url == kept.url => (Secrets { authorization, ..kept }, false),
            (Some(url), _) => (Secrets { url, authorization, signing_key: webhook::new_secret() }, true),
            (None, Some(kept)) => (Secrets { authorization: authorization.or(kept.authorization), ..kept }, false),
            (None, None) => return Err(Error::Invalid("A new destination needs its “url”".into())),
        };
        let origin = self.courier()?.origin(&secrets.url).map_err(Error::Invalid)?;
        let sealed = self.ca.sealer.seal(serde_json::to_vec(&secrets).map_err(Error::internal)?);
        let before = earlier.as_ref().map(|row| row.destination.clone());
        let since = earlier.filter(|row| row.destination.events == events).map_or(write.last_event(), |row| row.since);
        let destination = Destination { name: name.to_owned(), origin, events, nodes, format, secret: None };
        let row = DestinationRow {
            destination,
            since,
            sealed: sealed.ok_or_else(|| Error::internal("A secret cannot be encrypted"))?,
        };
        write.destination_put(&row).await?;
        let message = format!("The destination {name} was saved, at {}", row.destination.origin);
        write
            .events_append(
                Some(who),
                [NewEvent::new(EventKind::DestinationSaved, message).changing(name, before, &row.destination)],
            )
            .await?;
        write.commit().await?;
        Ok(Destination { secret: is_new.then_some(secrets.signing_key), ..row.destination })
    }

    pub async fn delete_destination(&self, actor: &Actor, name: &str) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let before = write.destination(name).await?.ok_or_else(|| Error::no_such("destination", name))?.destination;
        write.destination_delete(name).await?;
        let event = NewEvent::new(EventKind::DestinationDeleted, format!("The destination {name} was deleted"))
            .changing(name, before, ());
        write.events_append(Some(who), [event]).await?;
        Ok(write.commit().await?)
    }

    /// Sends it an event of the type `destination.test`, once.
    pub async fn test_destination(&self, actor: &Actor, name: &str) -> Result<Delivery> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let row = write.destination(name).await?.ok_or_else(|| Error::no_such("destination", name))?;
        write
            .audit_append(
                "destination.tested",
                &format!("The destination {name} was sent a test"),
                &Change::new(name, (), ()),
            )
            .await?;
        let what = NewEvent {
            kind: EventKind::DestinationTest,
            ..NewEvent::new(EventKind::DestinationSaved, "A test from Thenward")
        };
        let event = Event { id: 0, at: write.now(), actor: Some(who.to_owned()), what };
        let request = thenward_store::Outgoing { most_attempts: 1, ..webhook::request(&event, row.destination.format) };
        let id = write.delivery_add(NewDelivery { destination: name, event: None, step: None, request }).await?;
        self.hand_over(write, id).await
    }

    /// Newest first.
    pub async fn deliveries(
        &self,
        actor: &Actor,
        destination: Option<&str>,
        paging: &Paging,
    ) -> Result<List<Delivery>> {
        actor.require(Permission::Read)?;
        Ok(self.store.read().deliveries(destination, numbered_page(paging)?).await?)
    }

    /// Tries a webhook now, whether it has failed or is waiting for its next attempt.
    pub async fn retry_delivery(&self, actor: &Actor, id: i64) -> Result<Delivery> {
        actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        let delivery = write.delivery(id).await?.ok_or_else(|| Error::no_such("delivery", id))?.delivery;
        if delivery.execution.is_some() {
            return Err(Error::Conflict("That is a step’s request: resume its execution instead".into()));
        }
        let change = Change::new(id, delivery.state, DeliveryState::Pending);
        write
            .audit_append("delivery.retried", &format!("A webhook to {} is tried again", delivery.destination), &change)
            .await?;
        let again = Delivery { state: DeliveryState::Pending, attempts: 0, next_at: Some(write.now()), ..delivery };
        write.delivery_save(&again).await?;
        self.hand_over(write, id).await
    }

    async fn hand_over(&self, mut write: thenward_store::Write, id: i64) -> Result<Delivery> {
        let row = write.delivery(id).await?.ok_or_else(|| Error::no_such("delivery", id))?;
        write.commit().await?;
        self.outbox.notify_one();
        Ok(row.delivery)
    }

    fn courier(&self) -> Result<&dyn Courier> {
        self.settings.courier.as_deref().ok_or_else(|| Error::internal("Only a server delivers"))
    }

    fn open_secrets(&self, row: &DestinationRow) -> Result<Secrets> {
        let json =
            self.ca.sealer.open(&row.sealed).ok_or_else(|| Error::internal("A destination cannot be decrypted"))?;
        serde_json::from_slice(&json).map_err(Error::internal)
    }
}

fn check(name: &str, asked: &DestinationRequest) -> Result<()> {
    NameKind::Destination.check(name)?;
    crate::events::check_patterns(asked.events.iter().map(String::as_str))?;
    asked.nodes.as_deref().map(Selector::parse).transpose()?;
    let is_unfit = |text: &String| text.len() > MAX_TEXT_BYTES || text.trim().contains(char::is_control);
    if asked.url.iter().chain(&asked.authorization).any(is_unfit) {
        return Err(Error::Invalid(format!(
            "“url” and “authorization” are each one line of at most {} KiB",
            MAX_TEXT_BYTES >> 10
        )));
    }
    Ok(())
}
