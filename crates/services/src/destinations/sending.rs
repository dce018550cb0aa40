//! Sends what is queued. An attempt is counted before it is made, so a crash cannot repeat one for ever.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use thenward_engine::ServerStepStatus;
use thenward_model::automation::destination::{Delivery, DeliveryState};
use thenward_model::executions::workflow::HttpMethod;
use thenward_store::{DeliveryRow, Outgoing};
use tokio::task::JoinSet;

use super::{Secrets, webhook};
use crate::executions::Driver;
use crate::{Error, Result, Services};

const PATIENCE: Duration = Duration::from_secs(20);
/// After this, whoever began an attempt is taken to have died.
const LEASE: Duration = Duration::from_secs(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const GLANCE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 32;

pub struct Letter {
    pub url: String,
    /// Follows the URL's own, and may not leave it.
    pub path: String,
    pub method: HttpMethod,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<String>,
    pub patience: Duration,
}

/// Never the answer's body, which would let an operator read whatever the server can reach.
#[derive(Clone)]
pub enum Receipt {
    Answered {
        status: u16,
        retry_after: Option<Duration>,
    },
    Unreached(String),
    /// It was not sent, and never would be.
    Refused(String),
}

#[async_trait::async_trait]
pub trait Courier: Send + Sync {
    /// The part of a URL that may be shown, or why it is no destination.
    fn origin(&self, url: &str) -> Result<String, String>;
    async fn send(&self, letter: Letter) -> Receipt;
}

impl Services {
    pub async fn keep_delivering(&self) -> ! {
        let mut sending = JoinSet::new();
        let mut under_way = HashMap::new();
        loop {
            let mut next = self
                .store
                .read()
                .deliveries_next()
                .await
                .map_err(Error::from)
                .inspect_err(Error::log)
                .unwrap_or_default();
            next.retain(|delivery| under_way.values().all(|id| *id != delivery.id));
            let wait =
                |delivery: &Delivery| (delivery.next_at.unwrap_or_default() - thenward_store::now()).to_std().ok();
            for id in next.iter().filter(|it| wait(it).is_none()).map(|it| it.id).take(AT_ONCE - under_way.len()) {
                let services = self.clone();
                let task = sending.spawn(async move {
                    if services.deliver(id).await.inspect_err(Error::log).is_err() {
                        tokio::time::sleep(GLANCE).await;
                    }
                });
                under_way.insert(task.id(), id);
            }
            tokio::select! {
                Some(ended) = sending.join_next_with_id() => drop(under_way.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id))),
                () = self.outbox.notified() => {}
                () = tokio::time::sleep(next.iter().filter_map(wait).fold(GLANCE, Duration::min)) => {}
            }
        }
    }

    async fn deliver(&self, id: i64) -> Result<()> {
        let mut driver = Driver::begin(self, None).await?;
        let now = driver.write.now();
        let Some(mut row) =
            driver.write.delivery(id).await?.filter(|row| row.delivery.next_at.is_some_and(|at| at <= now))
        else {
            return Ok(());
        };
        let destination = driver.write.destination(&row.delivery.destination).await?;
        let (state, why) = match destination.map(|destination| self.open_secrets(&destination)).transpose()? {
            _ if !is_awaited(&mut driver, &row).await? => (DeliveryState::Cancelled, "Its step no longer waits for it"),
            None => (DeliveryState::Failed, "Its destination was deleted"),
            Some(_) if row.delivery.attempts >= row.request.most_attempts => {
                (DeliveryState::Failed, "The server stopped while sending it, so whether it arrived is not known")
            }
            Some(secrets) => {
                row.delivery.attempts += 1;
                row.delivery.next_at = Some(now + LEASE);
                driver.write.delivery_save(&row.delivery).await?;
                driver.commit().await?;
                let receipt = self.courier()?.send(letter(secrets, &row.request, now)).await;
                // Or it would be sent again, only because the database was away for a moment.
                loop {
                    match self.take_receipt(row.clone(), receipt.clone()).await {
                        Err(error @ Error::Store(_)) => error.log(),
                        taken => return taken,
                    }
                    tokio::time::sleep(GLANCE).await;
                }
            }
        };
        conclude(driver, row, state, why.into()).await
    }

    async fn take_receipt(&self, mut row: DeliveryRow, receipt: Receipt) -> Result<()> {
        let mut driver = Driver::begin(self, None).await?;
        if driver.write.delivery(row.delivery.id).await?.as_ref() != Some(&row) {
            return Ok(());
        }
        let (outcome, retry_after) = match receipt {
            Receipt::Answered { status: status @ 200..300, .. } => {
                return conclude(driver, row, DeliveryState::Delivered, format!("It answered {status}")).await;
            }
            Receipt::Answered { status: status @ (408 | 429 | 500..), retry_after } => {
                (format!("It answered {status}"), Some(retry_after.unwrap_or_default()))
            }
            Receipt::Answered { status: status @ 300..400, .. } => {
                (format!("It answered {status}, and no redirect is followed"), None)
            }
            Receipt::Answered { status, .. } => (format!("It answered {status}"), None),
            Receipt::Unreached(why) => (why, Some(Duration::ZERO)),
            Receipt::Refused(why) => (why, None),
        };
        let Some(asked) = retry_after.filter(|_| row.delivery.attempts < row.request.most_attempts) else {
            return conclude(driver, row, DeliveryState::Failed, outcome).await;
        };
        let pause = Duration::from_secs(1 << (row.delivery.attempts - 1).min(10)).max(asked).min(LONGEST_PAUSE);
        row.delivery.outcome = Some(outcome);
        row.delivery.next_at = Some(driver.write.now() + pause);
        driver.write.delivery_save(&row.delivery).await?;
        driver.commit().await
    }
}

async fn is_awaited(driver: &mut Driver<'_>, DeliveryRow { delivery, step, .. }: &DeliveryRow) -> Result<bool> {
    let Some((execution, step)) = delivery.execution.zip(*step) else { return Ok(true) };
    driver.input(execution, |machine| machine.awaits(step, delivery.id)).await
}

async fn conclude(
    mut driver: Driver<'_>,
    DeliveryRow { delivery, step, .. }: DeliveryRow,
    state: DeliveryState,
    outcome: String,
) -> Result<()> {
    if let Some((execution, step)) = delivery.execution.zip(step) {
        let words = format!("{}: {outcome}", delivery.destination);
        let deed = if state == DeliveryState::Delivered {
            ServerStepStatus::Done(words)
        } else {
            ServerStepStatus::Failed(words)
        };
        driver
            .input(execution, |machine| {
                machine.awaits(step, delivery.id).then(|| machine.handle_server_step(step, deed))
            })
            .await?;
    }
    driver.write.delivery_save(&Delivery { state, outcome: Some(outcome), next_at: None, ..delivery }).await?;
    driver.commit().await
}

fn letter(secrets: Secrets, request: &Outgoing, now: DateTime<Utc>) -> Letter {
    let id = request.key.to_string();
    let timestamp = now.timestamp();
    let signature =
        webhook::signature(&secrets.signing_key, &id, timestamp, request.body.as_deref().unwrap_or_default());
    let mut headers =
        vec![("webhook-id", id), ("webhook-timestamp", timestamp.to_string()), ("webhook-signature", signature)];
    headers.extend(request.body.as_ref().map(|_| ("content-type", "application/json".to_owned())));
    headers.extend(secrets.authorization.map(|value| ("authorization", value.trim().to_owned())));
    Letter {
        url: secrets.url,
        path: request.path.clone(),
        method: request.method,
        headers,
        body: request.body.clone(),
        patience: PATIENCE,
    }
}
