//! Stores and deletes destinations, inside a transaction that the caller commits.

use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Precondition, Result, Versions};
use thenward_model::automation::destination::{Destination, DestinationRequest, Format};
use thenward_model::core::audit::Change;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_store::{Db, DestinationRow, Write};

use super::{Outbox, Secrets, version, webhook, with_version};

const MAX_DESTINATIONS: usize = 100;

/// A destination that has been checked, and is not stored yet.
pub struct DestinationDraft {
    pub(super) core: Arc<Core>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) name: String,
    pub(super) request: DestinationRequest,
}

impl DestinationDraft {
    /// Whether storing this would leave the destination as it is.
    pub async fn is_stored(&self, db: &mut Db) -> Result<bool> {
        let Some(row) = db.destination_if_readable(&self.name).await? else { return Ok(false) };
        let stored: Secrets = self.core.unseal_json(&row.sealed)?;
        Ok(self.destination(row.destination.origin.clone()) == row.destination
            && updated_secrets(Some(stored.clone()), &self.request)? == stored)
    }

    /// Stores the destination. If its URL is new, the answer has its new signing secret.
    pub async fn store(
        self,
        write: &mut Write,
        actor: &Actor,
        expected: &Precondition,
    ) -> Result<(Destination, Change)> {
        let who = actor.require(Permission::Administer)?;
        let Self { core, outbox, name, request } = &self;
        let earlier = write.destination_if_readable(name).await?;
        expected.check("destination", name, earlier.as_ref().map(version).as_deref())?;
        if earlier.is_none() && write.destinations_readable().await?.len() >= MAX_DESTINATIONS {
            return Err(Error::Conflict(format!("There may be at most {MAX_DESTINATIONS} destinations")));
        }

        let stored: Option<Secrets> = earlier.as_ref().map(|row| core.unseal_json(&row.sealed)).transpose()?;
        let stored_key = stored.as_ref().map(|stored| stored.signing_key.clone());
        let secrets = updated_secrets(stored, request)?;
        let origin = outbox.origin(&secrets.url, request.format)?;
        let has_moved = earlier.as_ref().is_some_and(|earlier| earlier.destination.origin != origin);
        if has_moved && request.authorization.is_none() && secrets.authorization.is_some() {
            let why = "The stored Authorization header is for another host. Give it again, or remove it";
            return Err(Error::Invalid(why.into()));
        }
        // A destination whose events change does not get the earlier events that have yet to be dispatched.
        let since = match &earlier {
            Some(earlier) if earlier.destination.events == request.events => earlier.since,
            _ => write.last_event(),
        };
        let message = format!("The destination {name} was saved, at {origin}");
        let row = DestinationRow { destination: self.destination(origin), since, sealed: core.seal_json(&secrets)? };
        write.destination_put(&row).await?;

        let change = Change::new(&row.destination.name, earlier.map(|earlier| earlier.destination), &row.destination);
        let saved = NewEvent::new(EventKind::DestinationSaved, message).with_change(&change);
        write.events_append(Some(who), [saved]).await?;
        let is_key_new = stored_key.as_ref() != Some(&secrets.signing_key) && request.format != Format::Mail;
        Ok((Destination { secret: is_key_new.then_some(secrets.signing_key), ..with_version(row) }, change))
    }

    fn destination(&self, origin: String) -> Destination {
        let DestinationRequest { events, nodes, roles, workflows, format, .. } = self.request.clone();
        let name = self.name.clone();
        Destination { name, origin, events, nodes, roles, workflows, format, secret: None, version: None }
    }
}

pub async fn remove_destination(write: &mut Write, who: &str, name: &str, expected: &Precondition) -> Result<Change> {
    let row = write.destination_if_readable(name).await?;
    expected.check("destination", name, row.as_ref().map(version).as_deref())?;
    if !write.destination_delete(name).await? {
        return Err(Error::no_such("destination", name));
    }
    let change = Change::new(name, row.map(|row| row.destination), ());
    let deleted = NewEvent::new(EventKind::DestinationDeleted, format!("The destination {name} was deleted"));
    write.events_append(Some(who), [deleted.with_change(&change)]).await?;
    Ok(change)
}

pub async fn destination_versions(db: &mut Db) -> Result<Versions> {
    Ok(db.destinations_readable().await?.iter().map(|row| (row.destination.name.clone(), version(row))).collect())
}

/// Applies a request's URL and authorization to the stored secrets.
///
/// A request with no URL keeps the stored one, and also the stored authorization unless it gives another.
/// An empty authorization removes the stored one.
fn updated_secrets(stored: Option<Secrets>, request: &DestinationRequest) -> Result<Secrets> {
    let keeps_header = request.keep_authorization || request.url.is_none();
    let stored_header = stored.as_ref().and_then(|stored| stored.authorization.clone()).filter(|_| keeps_header);
    let authorization = request.authorization.clone().or(stored_header).filter(|header| !header.trim().is_empty());
    match (request.url.as_deref().map(str::trim), stored) {
        (url, Some(stored)) if url.is_none_or(|url| url == stored.url) => Ok(Secrets { authorization, ..stored }),
        (Some(url), _) => Ok(Secrets { url: url.to_owned(), authorization, signing_key: webhook::new_signing_key() }),
        (None, _) => Err(Error::Invalid("A new destination needs its “url”".into())),
    }
}
