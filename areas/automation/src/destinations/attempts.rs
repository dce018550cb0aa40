//! The two transactions of an attempt at a delivery: one before the request is sent, and one after.
//!
//! An attempt is counted before it is made, so a crash cannot repeat one for ever.

use std::time::Duration;

use chrono::{DateTime, Utc};
use thenward_core::{Core, Result};
use thenward_executions::{Driver, Executor, delivery_status, restraint};
use thenward_model::automation::destination::{Delivery, DeliveryState, Format};
use thenward_model::core::clock::is_ahead;
use thenward_model::executions::execution::ExecutionState;
use thenward_store::{Db, DeliveryRequest, DeliveryRow};

use super::sender::mail_addresses;
use super::{HttpOutcome, HttpRequest, Mail, MailFailure, Outbox, Secrets, webhook};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// After this, the server that began an attempt is taken to have died, and any server may make the next.
const LEASE: Duration = Duration::from_secs(25);
const MAX_BACKOFF: Duration = Duration::from_secs(600);

/// An attempt that has been counted, and whose request is to be sent.
pub(super) struct Attempt {
    /// The delivery as it was stored when the attempt was counted.
    pub row: DeliveryRow,
    pub request: Request,
}

pub(super) enum Request {
    Http(HttpRequest),
    Mail(Mail),
}

/// How an attempt ended.
pub(super) struct Outcome {
    verdict: Verdict,
    description: String,
}

impl Request {
    pub async fn send(self, outbox: &Outbox) -> Outcome {
        match self {
            Self::Http(request) => {
                let outcome = match outbox.sender() {
                    Ok(sender) => sender.send(request).await,
                    Err(error) => HttpOutcome::Unreached(error.to_string()),
                };
                Outcome { verdict: judge(&outcome), description: describe(&outcome) }
            }
            Self::Mail(mail) => {
                let sent = match outbox.mail_sender() {
                    Ok(sender) => sender.send(mail).await,
                    Err(why) => Err(MailFailure { why, is_permanent: false }),
                };
                let (verdict, description) = match sent {
                    Ok(()) => (Verdict::Delivered, "The SMTP server accepted the message".into()),
                    Err(MailFailure { why, is_permanent: true }) => (Verdict::Failed, why),
                    Err(MailFailure { why, .. }) => (Verdict::Retry(Duration::ZERO), why),
                };
                Outcome { verdict, description }
            }
        }
    }
}

/// What an attempt's outcome means for its delivery.
#[derive(Clone, Copy)]
enum Verdict {
    Delivered,
    Failed,
    /// Another attempt may succeed. The destination has asked for at least this long a wait.
    Retry(Duration),
}

/// Counts an attempt at a delivery. Gives `None` if the delivery is not due after all, or has ended unsent.
pub(super) async fn begin(core: &Core, executor: &Executor, id: i64) -> Result<Option<Attempt>> {
    let mut driver = executor.begin().await?;
    let now = driver.write.now();
    let is_due = |row: &DeliveryRow| time_until_due(&row.delivery, now).is_some_and(|wait| wait.is_zero());
    let Some(mut row) = driver.write.delivery(id).await?.filter(is_due) else { return Ok(None) };
    if is_held(&mut driver.write, &row.delivery).await? {
        return Ok(None);
    }
    if let Some(execution) = row.delivery.execution
        && !driver.owner_allows(execution).await?
    {
        driver.commit().await?;
        return Ok(None);
    }
    if !is_awaited(&mut driver, &row).await? {
        conclude(driver, row, DeliveryState::Cancelled, "The workflow step no longer waits for this request").await?;
        return Ok(None);
    }
    let Some(destination) = driver.write.destination(&row.delivery.destination).await? else {
        conclude(driver, row, DeliveryState::Failed, "The destination was deleted").await?;
        return Ok(None);
    };
    if row.delivery.attempts >= row.request.most_attempts {
        let why = "The server stopped while sending this request, so whether it arrived is not known";
        conclude(driver, row, DeliveryState::Failed, why).await?;
        return Ok(None);
    }
    let secrets = core.unseal_json(&destination.sealed)?;
    let Some(request) = request_for(secrets, destination.destination.format, &row.request, now) else {
        conclude(
            driver,
            row,
            DeliveryState::Failed,
            "The destination is a mail address, so it cannot receive an HTTP request",
        )
        .await?;
        return Ok(None);
    };
    row.delivery.attempts += 1;
    row.delivery.next_at = Some(now + LEASE);
    driver.write.delivery_save(&row.delivery).await?;
    driver.commit().await?;
    Ok(Some(Attempt { row, request }))
}

/// How long it is until a delivery's next attempt, or `None` if it has ended.
pub(super) fn time_until_due(delivery: &Delivery, now: DateTime<Utc>) -> Option<Duration> {
    let next_at = delivery.next_at?;
    // No wait is this long, so the time was set while the clock ran ahead.
    let wait = if is_ahead(next_at, now + MAX_BACKOFF) { None } else { (next_at - now).to_std().ok() };
    Some(wait.unwrap_or_default())
}

/// Whether a delivery must wait for a person: a step's while its execution is paused, and a webhook after a restore.
pub(super) async fn is_held(db: &mut Db, delivery: &Delivery) -> Result<bool> {
    match delivery.execution {
        Some(id) => Ok(db.execution_status(id).await?.is_some_and(|status| status.state == ExecutionState::Paused)),
        None => Ok(delivery.event.is_some() && restraint::is_paused_by_restore(db).await?),
    }
}

/// Stores an attempt's outcome, unless the delivery has changed since the attempt began.
pub(super) async fn finish(executor: &Executor, row: &DeliveryRow, outcome: &Outcome) -> Result<()> {
    let mut driver = executor.begin().await?;
    let stored = driver.write.delivery(row.delivery.id).await?;
    let Some(mut row) = stored.filter(|stored| stored == row) else { return Ok(()) };
    let description = outcome.description.clone();
    match outcome.verdict {
        Verdict::Delivered => conclude(driver, row, DeliveryState::Delivered, &description).await,
        Verdict::Retry(requested_wait) if row.delivery.attempts < row.request.most_attempts => {
            let backoff = Duration::from_secs(1 << (row.delivery.attempts - 1).min(10));
            row.delivery.outcome = Some(description);
            row.delivery.next_at = Some(driver.write.now() + backoff.max(requested_wait).min(MAX_BACKOFF));
            driver.write.delivery_save(&row.delivery).await?;
            driver.commit().await
        }
        Verdict::Retry(_) | Verdict::Failed => conclude(driver, row, DeliveryState::Failed, &description).await,
    }
}

fn judge(outcome: &HttpOutcome) -> Verdict {
    match outcome {
        HttpOutcome::Answered { status: 200..300, .. } => Verdict::Delivered,
        HttpOutcome::Answered { status: 408 | 429 | 500.., retry_after } => {
            Verdict::Retry(retry_after.unwrap_or_default())
        }
        HttpOutcome::Unreached(_) => Verdict::Retry(Duration::ZERO),
        HttpOutcome::Answered { .. } | HttpOutcome::Refused(_) => Verdict::Failed,
    }
}

fn describe(outcome: &HttpOutcome) -> String {
    match outcome {
        HttpOutcome::Answered { status: status @ 300..400, .. } => {
            format!("The destination answered {status}, and redirects are not followed")
        }
        HttpOutcome::Answered { status, .. } => format!("The destination answered {status}"),
        HttpOutcome::Unreached(why) | HttpOutcome::Refused(why) => why.clone(),
    }
}

/// Whether a delivery is still wanted. A webhook always is.
async fn is_awaited(driver: &mut Driver<'_>, row: &DeliveryRow) -> Result<bool> {
    let Some((execution, step)) = row.delivery.execution.zip(row.step) else { return Ok(true) };
    let is_awaited = driver.input(execution, |engine| engine.awaits(step, row.delivery.id)).await?;
    Ok(is_awaited.unwrap_or(true))
}

/// Ends a delivery, and gives the result to the step that waits for it, if one does.
async fn conclude(mut driver: Driver<'_>, row: DeliveryRow, state: DeliveryState, outcome: &str) -> Result<()> {
    let delivery = Delivery { state, outcome: Some(outcome.to_owned()), next_at: None, ..row.delivery };
    driver.write.delivery_save(&delivery).await?;
    if let Some((execution, step)) = delivery.execution.zip(row.step)
        && let Some(status) = delivery_status(&delivery)
    {
        let input = driver.input(execution, |engine| {
            if engine.awaits(step, delivery.id) {
                engine.handle_server_step(step, status);
            }
        });
        input.await?;
    }
    driver.commit().await
}

/// Words a delivery in its destination's format. The answer is `None` if it has no form that can be mailed.
fn request_for(secrets: Secrets, format: Format, request: &DeliveryRequest, now: DateTime<Utc>) -> Option<Request> {
    let body = match (format, &request.message) {
        (Format::Mail, message) => {
            let (subject, text) = message.as_ref().map(|message| (message.subject(), message.for_mail()))?;
            let to = mail_addresses(&secrets.url)?;
            return Some(Request::Mail(Mail { key: request.key, to, subject, text, timeout: REQUEST_TIMEOUT }));
        }
        (_, None) => request.body.clone(),
        (Format::Teams, Some(message)) => Some(message.for_teams().to_string()),
        (Format::Chat | Format::Json, Some(message)) => Some(message.for_chat().to_string()),
    };
    Some(Request::Http(signed_request(secrets, &DeliveryRequest { body, ..request.clone() }, now)))
}

fn signed_request(secrets: Secrets, request: &DeliveryRequest, now: DateTime<Utc>) -> HttpRequest {
    let id = request.key.to_string();
    let timestamp = now.timestamp();
    let body = request.body.as_deref().unwrap_or_default();
    let signature = webhook::signature(&secrets.signing_key, &id, timestamp, body);
    let mut headers =
        vec![("webhook-id", id), ("webhook-timestamp", timestamp.to_string()), ("webhook-signature", signature)];
    if request.body.is_some() {
        headers.push(("content-type", "application/json".to_owned()));
    }
    if let Some(authorization) = secrets.authorization {
        headers.push(("authorization", authorization.trim().to_owned()));
    }
    HttpRequest {
        url: secrets.url,
        path: request.path.clone(),
        method: request.method,
        headers,
        body: request.body.clone(),
        timeout: REQUEST_TIMEOUT,
    }
}
