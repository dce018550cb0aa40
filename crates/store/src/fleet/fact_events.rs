//! Rewrites the stored events about facts, which may hold values that have since become secret.

use serde_json::Value;
use thenward_model::automation::destination::Format;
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

    /// Writes the body of each webhook about one of the events again, in the format in which it was queued.
    async fn webhooks_rewrite(&mut self, events: &[Event]) -> Result<()> {
        let ids = || events.iter().map(|event| event.id);
        let (Some(first), Some(last)) = (ids().min(), ids().max()) else { return Ok(()) };
        // No index has `event_id`, so the table is read once for all of the events.
        let sql = "SELECT id, event_id FROM deliveries WHERE event_id BETWEEN $1 AND $2";
        let read_ids = |row: &Row| Ok((row.get::<i64>("id")?, row.get::<i64>("event_id")?));
        for (id, event_id) in self.all(sql, params![first, last], read_ids).await? {
            let Some(event) = events.iter().find(|event| event.id == event_id) else { continue };
            let sql = "SELECT request FROM deliveries WHERE id = $1";
            let stored = self.all_readable(sql, params![id], |row| row.json::<DeliveryRequest>("request")).await?;
            for mut request in stored {
                request.body = request.body.map(|body| format_of(&body).body(event));
                self.execute("UPDATE deliveries SET request = $2 WHERE id = $1", params![id, Json(request)]).await?;
            }
        }
        Ok(())
    }
}

fn format_of(body: &str) -> Format {
    let is_chat = serde_json::from_str::<Value>(body).is_ok_and(|body| body.get("text").is_some());
    if is_chat { Format::Chat } else { Format::Json }
}
