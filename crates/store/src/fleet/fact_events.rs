//! Rewrites the stored events about facts, which may hold values that have since become secret.

use serde_json::{Value, json};
use thenward_model::automation::message::Message;
use thenward_model::core::event::Event;

use crate::database::value::{Json, Row};
use crate::{DeliveryRequest, Result, Write};

impl Write {
    /// Replaces the messages and the details of the stored events that have these ids, and of their webhooks.
    pub async fn events_rewrite(&mut self, events: &[Event]) -> Result<()> {
        for event in events {
            let sql = "UPDATE events SET message = $1, details = $2 WHERE id = $3";
            self.execute(sql, params![event.what.message, Json(&event.what.details), event.id]).await?;
        }
        self.webhooks_rewrite(events).await
    }

    /// Words each delivery about one of the events again.
    async fn webhooks_rewrite(&mut self, events: &[Event]) -> Result<()> {
        let ids = || events.iter().map(|event| event.id);
        let (Some(first), Some(last)) = (ids().min(), ids().max()) else { return Ok(()) };
        // No index has `event_id`, so the table is read once for all of the events. A message has its first event's id.
        let sql = r#"SELECT id, event_id FROM deliveries
            WHERE event_id <= $2 AND (event_id >= $1 OR request LIKE '%"kind":"fact.changed"%')"#;
        let read_ids = |row: &Row| Ok((row.get::<i64>("id")?, row.get::<i64>("event_id")?));
        for (id, event_id) in self.all(sql, params![first, last], read_ids).await? {
            let sql = "SELECT request FROM deliveries WHERE id = $1";
            for stored in self.all_readable(sql, params![id], |row| row.json::<DeliveryRequest>("request")).await? {
                let request = reworded(stored.clone(), event_id, events);
                if request != stored {
                    let sql = "UPDATE deliveries SET request = $2 WHERE id = $1";
                    self.execute(sql, params![id, Json(request)]).await?;
                }
            }
        }
        Ok(())
    }
}

fn reworded(mut request: DeliveryRequest, event_id: i64, events: &[Event]) -> DeliveryRequest {
    if let Some(message) = &mut request.message {
        events.iter().for_each(|event| message.reword(event));
    } else if let Some(event) = events.iter().find(|event| event.id == event_id) {
        request.body = request.body.map(|body| body_like(&body, event));
    }
    request
}

/// The body for an event, in the form of a stored body. Before schema 15, a chat's text was stored as a body.
fn body_like(stored: &str, event: &Event) -> String {
    if serde_json::from_str::<Value>(stored).is_ok_and(|body| body.get("text").is_some()) {
        let mut message = Message::default();
        message.add(event);
        return message.for_chat().to_string();
    }
    json!(event).to_string()
}
