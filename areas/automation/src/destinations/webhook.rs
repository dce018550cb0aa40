//! Turns an event into a request, signed as the Standard Webhooks specification says.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;
use thenward_core::{Result, secret};
use thenward_model::automation::destination::Format;
use thenward_model::core::event::Event;
use thenward_model::core::own_secret::SIGNING_KEY_PREFIX;
use thenward_model::executions::workflow::HttpMethod;
use thenward_store::{DeliveryRequest, NewDelivery, Write};
use uuid::Uuid;

/// With the backoff between them, this many attempts take about a day.
const MAX_ATTEMPTS: u32 = 150;
/// When a destination has more webhooks waiting than this, the oldest are given up.
const MAX_PENDING: u32 = 10_000;

/// Queues a webhook to a destination for each of the events that is after `cursor`.
pub(crate) async fn queue_webhooks(write: &mut Write, destination: &str, events: &[&Event], cursor: i64) -> Result<()> {
    let Some(row) = write.destination_if_readable(destination).await? else { return Ok(()) };
    for event in events.iter().filter(|event| event.id > cursor.max(row.since)) {
        let request = request(event, row.destination.format);
        write.delivery_add(NewDelivery { destination, event: Some(event.id), step: None, request }).await?;
    }
    let why = format!("{MAX_PENDING} newer ones were waiting");
    Ok(write.deliveries_cancel_oldest(destination, MAX_PENDING, &why).await?)
}

pub(super) fn request(event: &Event, format: Format) -> DeliveryRequest {
    // The key is derived, so that a restored database repeats it. Such a database uses ids again, but at other times.
    let identity = format!("{} {}", event.id, event.at.timestamp_micros());
    DeliveryRequest {
        key: Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()),
        method: HttpMethod::Post,
        path: String::new(),
        body: Some(format.body(event)),
        most_attempts: MAX_ATTEMPTS,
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
