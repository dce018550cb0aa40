//! Records refused requests in the audit log and in the server's log.
//!
//! A refusal is first noted in memory, so the refused request never waits for the writer lock. The [`ledger`] decides
//! which refusals get an entry, and the [`RefusalTask`] stores those in batches.

mod ledger;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use thenward_model::core::audit::{ActorKind, Author, RefusalKind, TokenId};
use thenward_model::core::own_secret;
use thenward_model::core::text::shorten;

use self::ledger::{Ledger, Refusal};
use crate::tasks::Task;
use crate::{Actor, Core, Result, lock};

const STORE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_ENTRIES_PER_TRANSACTION: usize = 200;
const MAX_TEXT_CHARS: usize = 300;

/// The refusals that this server has yet to store.
#[derive(Default)]
pub(crate) struct Refusals {
    ledger: Mutex<Ledger>,
    /// Held while entries are stored, so that none is stored twice.
    storing: tokio::sync::Mutex<()>,
}

/// The task that stores refusals. Every server runs it.
pub struct RefusalTask(pub Arc<Core>);

impl Core {
    /// Notes that `author` was refused. Neither text may hold a password.
    pub fn note_refusal(&self, author: Author, kind: RefusalKind, target: &str, reason: &str) {
        let is_node = match author.kind {
            ActorKind::Certificate => !self.names.contains(&author.name),
            _ => matches!(author.token, Some(TokenId::Chef(_))),
        };
        let author = Author { name: one_line(&author.name), ..author };
        let refusal = Refusal { author, is_node, kind, target: one_line(target), reason: one_line(reason) };
        lock(&self.refusals.ledger).note(refusal, self.now());
    }

    /// Like [`Self::note_refusal`], for a use case whose error is not one that a listener records.
    pub fn note_refusal_of(&self, actor: &Actor, kind: RefusalKind, target: &str, reason: &str) {
        if let Some(author) = actor.author() {
            self.note_refusal(author, kind, target, reason);
        }
    }

    /// Stores the refusals that have been noted so far. If that fails, they are kept for the next try.
    pub async fn store_refusals(&self) -> Result<()> {
        let _storing = self.refusals.storing.lock().await;
        let waiting = lock(&self.refusals.ledger).waiting().len();
        for _ in 0..waiting.div_ceil(MAX_ENTRIES_PER_TRANSACTION) {
            self.store_batch_of_refusals().await?;
        }
        Ok(())
    }

    async fn store_batch_of_refusals(&self) -> Result<()> {
        let batch: Vec<_> =
            lock(&self.refusals.ledger).waiting().iter().take(MAX_ENTRIES_PER_TRANSACTION).cloned().collect();
        let mut write = self.write().await?;
        for entry in &batch {
            write.audit_insert(entry).await?;
        }
        write.commit().await?;
        lock(&self.refusals.ledger).forget_stored(batch.len());
        Ok(())
    }
}

#[async_trait::async_trait]
impl Task for RefusalTask {
    fn name(&self) -> String {
        "refusals".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let core = &self.0;
        // No allowance is renewed while entries cannot be stored, so an outage cannot make them pile up in memory.
        core.store_refusals().await?;
        lock(&core.refusals.ledger).close_ended_windows(core.now());
        core.store_refusals().await?;
        Ok(STORE_INTERVAL)
    }

    async fn finish(&mut self) {
        let core = &self.0;
        lock(&core.refusals.ledger).close_all_windows(core.now());
        if let Err(error) = core.store_refusals().await {
            error.log();
        }
    }
}

/// Reduces an IPv6 address to its /64, since one machine may have a whole /64 to send from.
pub fn network_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => address,
    }
}

/// Makes text that a caller chose safe to keep: it is short, holds no token of ours, and has no control character.
fn one_line(text: &str) -> String {
    shorten(&own_secret::mask(text), MAX_TEXT_CHARS).replace(char::is_control, " ")
}
