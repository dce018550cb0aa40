//! An event as a request, signed as Standard Webhooks has it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;
use serde_json::json;
use thenward_model::automation::destination::Format;
use thenward_model::core::event::Event;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::HttpMethod;
use thenward_store::{NewDelivery, Outgoing, Write};
use uuid::Uuid;

use crate::{Result, secret};

const SECRET_PREFIX: &str = "whsec_";
/// With the pauses between them, about a day.
const MOST_ATTEMPTS: u32 = 150;
const MAX_PENDING: u32 = 10_000;

/// Queues those of the events that are after `done`.
pub async fn announce(write: &mut Write, name: &str, events: &[&Event], done: i64) -> Result<()> {
    let Some(row) = write.destination(name).await? else { return Ok(()) };
    for event in events.iter().filter(|event| event.id > done.max(row.since)) {
        let request = request(event, row.destination.format);
        write.delivery_add(NewDelivery { destination: name, event: Some(event.id), step: None, request }).await?;
    }
    Ok(write.deliveries_cut(name, MAX_PENDING, &format!("{MAX_PENDING} newer ones were waiting")).await?)
}

pub fn request(event: &Event, format: Format) -> Outgoing {
    let body = match format {
        Format::Json => json!(event),
        Format::Chat => json!({ "text": chat_line(event) }),
    };
    Outgoing {
        key: Uuid::new_v4(),
        method: HttpMethod::Post,
        path: String::new(),
        body: Some(body.to_string()),
        most_attempts: MOST_ATTEMPTS,
    }
}

pub fn new_secret() -> String {
    format!("{SECRET_PREFIX}{}", BASE64.encode(secret::generate()))
}

pub fn signature(secret: &str, id: &str, timestamp: i64, body: &str) -> String {
    let key =
        hmac::Key::new(hmac::HMAC_SHA256, &BASE64.decode(secret.trim_start_matches(SECRET_PREFIX)).unwrap_or_default());
    format!("v1,{}", BASE64.encode(hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes())))
}

/// A node's words must not become a mention or a link.
fn chat_line(event: &Event) -> String {
    let who = event.actor.as_ref().map(|actor| format!(" · {actor}")).unwrap_or_default();
    let line = format!("{}{who}", shorten(&event.what.message, 2000));
    let swaps = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("@", "@\u{200b}"), ("](", "]\u{200b}(")];
    format!("`{}` {}", event.what.kind, swaps.into_iter().fold(line, |line, (from, to)| line.replace(from, to)))
}
