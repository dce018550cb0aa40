//! Turns an event into a request, signed as the Standard Webhooks specification says.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::TimeDelta;
use ring::hmac;
use thenward_core::{Result, secret};
use thenward_model::automation::destination::{Destination, Format};
use thenward_model::automation::message::Message;
use thenward_model::core::event::Event;
use thenward_model::core::own_secret::SIGNING_KEY_PREFIX;
use thenward_model::executions::workflow::HttpMethod;
use thenward_store::{DeliveryRequest, DeliveryRow, NewDelivery, Write};
use uuid::Uuid;

/// With the backoff between them, this many attempts take about a day.
const MAX_ATTEMPTS: u32 = 150;
/// When a destination has more webhooks waiting than this, the oldest are given up.
const MAX_PENDING: u32 = 10_000;
/// A message for people is sent once no further event has come for this long.
const QUIET_TIME: TimeDelta = TimeDelta::seconds(5);
/// A message is sent at the latest this long after its first event.
const LONGEST_GATHERING: TimeDelta = TimeDelta::seconds(60);

/// Queues the events that are after `cursor` for a destination. `site` is the address of the pages.
pub(crate) async fn queue_webhooks(
    write: &mut Write,
    destination: &str,
    events: &[&Event],
    cursor: i64,
    site: &str,
) -> Result<()> {
    let Some(row) = write.destination_if_readable(destination).await? else { return Ok(()) };
    let events: Vec<_> = events.iter().copied().filter(|event| event.id > cursor.max(row.since)).collect();
    if row.destination.format == Format::Json {
        for event in events {
            let request = request(event, Format::Json, site);
            write.delivery_add(NewDelivery { destination, event: Some(event.id), step: None, request }).await?;
        }
    } else {
        gather(write, &row.destination, &events, site).await?;
    }
    let why = format!("Dropped, because {MAX_PENDING} newer deliveries were waiting");
    Ok(write.deliveries_cancel_oldest(destination, MAX_PENDING, &why).await?)
}

/// Adds events to the destination's message that has not been tried yet, or else to a new one.
async fn gather(write: &mut Write, destination: &Destination, events: &[&Event], site: &str) -> Result<()> {
    let Some(first) = events.first() else { return Ok(()) };
    let now = write.now();
    let is_open = |row: &DeliveryRow| {
        row.request.message.is_some() && row.delivery.attempts == 0 && row.delivery.outcome.is_none()
    };
    let (id, created_at, mut request) = match write.delivery_last_pending(&destination.name).await?.filter(is_open) {
        Some(DeliveryRow { delivery, request, .. }) => (delivery.id, delivery.created_at, request),
        None => {
            let request =
                DeliveryRequest { message: Some(Message::new(site)), ..request(first, destination.format, site) };
            let new = NewDelivery {
                destination: &destination.name,
                event: Some(first.id),
                step: None,
                request: request.clone(),
            };
            (write.delivery_add(new).await?, now, request)
        }
    };
    if let Some(message) = &mut request.message {
        events.iter().for_each(|event| message.add(event));
    }
    Ok(write.delivery_amend(id, &request, (now + QUIET_TIME).min(created_at + LONGEST_GATHERING)).await?)
}

/// The request that reports one event.
pub(super) fn request(event: &Event, format: Format, site: &str) -> DeliveryRequest {
    // The key is derived, so that a restored database repeats it. Such a database uses ids again, but at other times.
    let identity = format!("{} {}", event.id, event.at.timestamp_micros());
    let mut message = Message::new(site);
    message.add(event);
    DeliveryRequest {
        key: Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()),
        method: HttpMethod::Post,
        path: String::new(),
        body: (format == Format::Json).then(|| serde_json::json!(event).to_string()),
        most_attempts: MAX_ATTEMPTS,
        message: (format != Format::Json).then_some(message),
    }
}

pub(super) fn new_signing_key() -> String {
    format!("{SIGNING_KEY_PREFIX}{}", BASE64.encode(secret::generate()))
}

/// The value of the `webhook-signature` header.
pub(super) fn signature(signing_key: &str, id: &str, timestamp: i64, body: &str) -> String {
    let key_bytes = BASE64.decode(signing_key.trim_start_matches(SIGNING_KEY_PREFIX)).unwrap_or_default();
    let key = hmac::Key::new(hmac::HMAC_SHA256, &key_bytes);
    let tag = hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", BASE64.encode(tag))
}
