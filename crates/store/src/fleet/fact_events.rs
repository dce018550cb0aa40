//! Rewrites the stored events about facts, which may hold values that have since become secret.

use thenward_model::core::event::Event;

use crate::database::value::Json;
use crate::{Result, Write};

impl Write {
    /// Replaces the message and the details of the stored event that has this one's id.
    pub async fn event_rewrite(&mut self, event: &Event) -> Result<()> {
        let sql = "UPDATE events SET message = $1, details = $2 WHERE id = $3";
        self.execute(sql, params![event.what.message, Json(&event.what.details), event.id]).await?;
        Ok(())
    }
}
