//! Destinations are where webhooks and the requests of HTTP steps go.
//!
//! Only admins set destinations, and nobody can read their addresses again. Each request is queued in the database as
//! a delivery, which `task` sends. This file has the use cases.

mod attempts;
mod routing;
mod saving;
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

pub(crate) use self::routing::Route;
pub use self::saving::{DestinationDraft, destination_versions, remove_destination};
pub(crate) use self::sender::Outbox;
pub use self::sender::{HttpOutcome, HttpRequest, HttpSender, Mail, MailFailure, MailSender};
pub(crate) use self::task::DeliveryTask;
pub(crate) use self::webhook::queue_webhooks;

/// The size of a destination's URL, and of its `Authorization` header, at most.
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_NAMES: usize = 200;

/// The parts of a destination that are stored encrypted, as JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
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
        let draft = self.draft_destination(actor, name, request)?;
        let mut write = self.core.write_for(actor).await?;
        let (destination, _) = draft.store(&mut write, actor, expected).await?;
        write.commit().await?;
        Ok(destination)
    }

    /// Checks a destination, for a caller that stores it in a transaction of its own.
    pub fn draft_destination(
        &self,
        actor: &Actor,
        name: &str,
        request: DestinationRequest,
    ) -> Result<DestinationDraft> {
        actor.require(Permission::Administer)?;
        check_request(name, &request)?;
        Ok(DestinationDraft { core: self.core.clone(), outbox: self.outbox.clone(), name: name.to_owned(), request })
    }

    pub async fn delete_destination(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        remove_destination(&mut write, who, name, expected).await?;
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
        let request = webhook::request(&event, row.destination.format, &self.outbox.site);
        let request = DeliveryRequest { most_attempts: 1, ..request };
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
            return Err(Error::Conflict(
                "This delivery is a workflow step’s request, so it cannot be retried here: resume its execution \
                 instead"
                    .into(),
            ));
        }
        let summary = format!("A webhook to {} is being retried", delivery.destination);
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

fn check_request(name: &str, request: &DestinationRequest) -> Result<()> {
    NameKind::Destination.check(name)?;
    check_patterns(request.events.iter().map(String::as_str))?;
    if let Some(nodes) = &request.nodes {
        Selector::parse(nodes)?;
    }
    if request.roles.len().max(request.workflows.len()) > MAX_NAMES {
        return Err(Error::Invalid(format!("A destination may name at most {MAX_NAMES} roles, and as many workflows")));
    }
    request.roles.iter().try_for_each(|role| NameKind::Role.check(role))?;
    request.workflows.iter().try_for_each(|workflow| NameKind::Workflow.check(workflow))?;
    let is_invalid = |text: &String| text.len() > MAX_TEXT_BYTES || text.trim().contains(char::is_control);
    if request.url.iter().chain(&request.authorization).any(is_invalid) {
        let limit = MAX_TEXT_BYTES >> 10;
        return Err(Error::Invalid(format!("“url” and “authorization” must each be one line of at most {limit} KiB")));
    }
    Ok(())
}
