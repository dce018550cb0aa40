//! Destinations, and deliveries: the HTTP requests to them, from webhooks and from HTTP steps.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_model::automation::destination::{Delivery, DeliveryState, Destination};
use thenward_model::automation::message::Message;
use thenward_model::core::list::List;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::HttpMethod;
use uuid::Uuid;

use crate::database::db::{Filter, on_conflict_update};
use crate::database::value::{Json, Row};
use crate::{DamagedRow, Db, Result, Write};

/// A destination as stored.
pub struct DestinationRow {
    pub destination: Destination,
    /// The destination is sent only the events with a higher id than this.
    pub since: i64,
    /// The destination's address and secrets, encrypted.
    pub sealed: Vec<u8>,
}

/// The HTTP request that a delivery sends. It is stored as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeliveryRequest {
    /// A key that is the same for each attempt, so that the receiver can recognise a repeat.
    pub key: Uuid,
    pub method: HttpMethod,
    pub path: String,
    pub body: Option<String>,
    /// How many attempts are made before the delivery fails.
    pub most_attempts: u32,
    /// The message for people that is sent in place of `body`, in the form that the destination then has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
}

/// A delivery to be queued.
pub struct NewDelivery<'a> {
    pub destination: &'a str,
    /// The event that a webhook reports.
    pub event: Option<i64>,
    /// The execution and the position of the HTTP step that the request is for.
    pub step: Option<(ExecutionId, usize)>,
    pub request: DeliveryRequest,
}

/// A delivery as stored, with its request.
#[derive(Debug, Clone, PartialEq)]
pub struct DeliveryRow {
    pub delivery: Delivery,
    /// The position of the HTTP step that waits for the delivery. It is `None` for a webhook.
    pub step: Option<usize>,
    pub request: DeliveryRequest,
}

impl Db {
    /// The destinations whose rows cannot be read. They are sent nothing.
    pub async fn destinations_damaged(&mut self) -> Result<Vec<DamagedRow>> {
        self.damaged_rows("destinations", read_destination).await
    }

    /// Every destination whose row is not damaged.
    pub async fn destinations_readable(&mut self) -> Result<Vec<DestinationRow>> {
        self.all_readable("SELECT * FROM destinations ORDER BY name", params![], read_destination).await
    }

    /// The destination of that name, unless its row is missing or damaged.
    pub async fn destination_if_readable(&mut self, name: &str) -> Result<Option<DestinationRow>> {
        let sql = "SELECT * FROM destinations WHERE name = $1";
        Ok(self.all_readable(sql, params![name], read_destination).await?.pop())
    }

    pub async fn destination(&mut self, name: &str) -> Result<Option<DestinationRow>> {
        self.optional("SELECT * FROM destinations WHERE name = $1", params![name], read_destination).await
    }

    /// One page of the deliveries to one destination or to all, newest first.
    pub async fn deliveries(
        &mut self,
        destination: Option<&str>,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Delivery>> {
        let filter = Filter::default().and("destination = ?", destination);
        let total = self.count_rows("deliveries", &filter).await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let sql = format!("SELECT * FROM deliveries {page}");
        let items = self.all(sql, params, |row| Ok(read_delivery(row)?.delivery)).await?;
        Ok(List::page(items, size, total, |delivery| delivery.id.to_string()))
    }

    pub async fn delivery(&mut self, id: i64) -> Result<Option<DeliveryRow>> {
        self.optional("SELECT * FROM deliveries WHERE id = $1", params![id], read_delivery).await
    }

    /// Counts the deliveries that an HTTP step has made to its destination.
    pub async fn deliveries_count_of_step(
        &mut self,
        destination: &str,
        (execution, step): (ExecutionId, usize),
    ) -> Result<u64> {
        let sql = "SELECT count(*) AS value FROM deliveries WHERE destination = $1 AND execution_id = $2 AND step = $3";
        self.value(sql, params![destination, execution, step]).await
    }

    /// The oldest pending delivery of each *lane*, which is a queue whose deliveries are sent in order.
    ///
    /// A destination's webhooks share one lane. Each HTTP step and each test has a lane of its own.
    pub async fn deliveries_first_in_lanes(&mut self) -> Result<Vec<Delivery>> {
        let sql = "SELECT * FROM deliveries
                   WHERE id IN (SELECT min(id) FROM deliveries WHERE state = 'pending' GROUP BY lane)";
        self.all(sql, params![], |row| Ok(read_delivery(row)?.delivery)).await
    }

    /// The newest of a destination's webhooks that are pending.
    pub async fn delivery_last_pending(&mut self, destination: &str) -> Result<Option<DeliveryRow>> {
        let sql = "SELECT * FROM deliveries WHERE state = 'pending' AND lane = $1 ORDER BY id DESC LIMIT 1";
        self.optional(sql, params![destination], read_delivery).await
    }

    /// The names of the destinations at which a webhook is being tried again, or whose last webhook or test has failed.
    pub async fn destinations_failing(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM destinations d
                   WHERE EXISTS (SELECT 1 FROM deliveries
                                 WHERE state = 'pending' AND lane = d.name AND outcome IS NOT NULL)
                   OR 'failed' = (SELECT state FROM deliveries WHERE destination = d.name AND execution_id IS NULL
                                  AND state IN ('delivered', 'failed') ORDER BY id DESC LIMIT 1)
                   ORDER BY name";
        self.all(sql, params![], |row| row.get("name")).await
    }
}

impl Write {
    pub async fn destination_put(
        &mut self,
        DestinationRow { destination, since, sealed }: &DestinationRow,
    ) -> Result<()> {
        let row = params![destination.name, Json(destination), since, sealed];
        let tail = on_conflict_update("name", "definition, since, sealed");
        self.definitions_changed().await?;
        self.insert_many("INSERT INTO destinations (name, definition, since, sealed)", vec![row], &tail).await
    }

    /// Deletes a destination and cancels its pending webhooks. Returns whether it existed.
    pub async fn destination_delete(&mut self, name: &str) -> Result<bool> {
        self.definitions_changed().await?;
        self.deliveries_cancel_oldest(name, 0, "Its destination was deleted").await?;
        Ok(self.execute("DELETE FROM destinations WHERE name = $1", params![name]).await? > 0)
    }

    /// Queues a delivery, and returns its id.
    pub async fn delivery_add(
        &mut self,
        NewDelivery { destination, event, step, request }: NewDelivery<'_>,
    ) -> Result<i64> {
        let sql = "INSERT INTO deliveries
                   (destination, lane, state, event_id, execution_id, step, request, attempts, created_at, next_at)
                   VALUES ($1, $2, 'pending', $3, $4, $5, $6, 0, $7, $7) RETURNING id AS value";
        // A step's request or a test gets a lane of its own, so that it never waits for another delivery.
        let lane = if event.is_none() { format!("/{}", request.key) } else { destination.to_owned() };
        let (execution, step) = step.unzip();
        let params = params![destination, lane, event, execution, step, Json(request), self.now()];
        self.value(sql, params).await
    }

    /// Replaces the request of a delivery that has not been tried, and sets when it is due.
    pub async fn delivery_amend(&mut self, id: i64, request: &DeliveryRequest, due_at: DateTime<Utc>) -> Result<()> {
        let sql = "UPDATE deliveries SET request = $2, next_at = $3 WHERE id = $1";
        self.execute(sql, params![id, Json(request), due_at]).await?;
        Ok(())
    }

    /// Stores a delivery's progress: its state, attempts, outcome and next attempt.
    pub async fn delivery_save(&mut self, delivery: &Delivery) -> Result<()> {
        let sql = "UPDATE deliveries SET state = $2, attempts = $3, outcome = $4, next_at = $5 WHERE id = $1";
        let params = params![delivery.id, delivery.state, delivery.attempts, delivery.outcome, delivery.next_at];
        self.execute(sql, params).await?;
        Ok(())
    }

    /// Cancels all but the newest `kept` of a destination's pending webhooks.
    pub async fn deliveries_cancel_oldest(&mut self, destination: &str, kept: u32, why: &str) -> Result<()> {
        let sql = "UPDATE deliveries SET state = $4, outcome = $3, next_at = NULL
                   WHERE state = 'pending' AND lane = $1 AND id <= (
                       SELECT id FROM deliveries WHERE state = 'pending' AND lane = $1
                       ORDER BY id DESC LIMIT 1 OFFSET $2)";
        self.execute(sql, params![destination, kept, why, DeliveryState::Cancelled]).await?;
        Ok(())
    }

    /// Deletes a batch of the ended deliveries that were created before `before`, and returns how many it deleted.
    pub async fn deliveries_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let sql = "DELETE FROM deliveries
                   WHERE id IN (SELECT id FROM deliveries WHERE state <> 'pending' AND created_at < $1 LIMIT 200)";
        self.execute(sql, params![before]).await
    }
}

fn read_destination(row: &Row) -> Result<DestinationRow> {
    Ok(DestinationRow { destination: row.json("definition")?, since: row.get("since")?, sealed: row.get("sealed")? })
}

fn read_delivery(row: &Row) -> Result<DeliveryRow> {
    let request: DeliveryRequest = row.json("request")?;
    let delivery = Delivery {
        id: row.get("id")?,
        destination: row.get("destination")?,
        state: row.get("state")?,
        event: row.get("event_id")?,
        more_events: request.message.as_ref().map_or(0, |message| message.event_count().saturating_sub(1)),
        execution: row.get("execution_id")?,
        attempts: row.get("attempts")?,
        outcome: row.get("outcome")?,
        created_at: row.get("created_at")?,
        next_at: row.get("next_at")?,
    };
    Ok(DeliveryRow { delivery, step: row.get("step")?, request })
}
