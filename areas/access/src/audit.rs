//! Reads and exports the audit log. The entry for a change was committed together with that change.

use std::sync::Arc;

use chrono::SecondsFormat;
use serde_json::Value;
use thenward_core::csv::Csv;
use thenward_core::paging::numbered_page;
use thenward_core::pool::{Chunks, Lane};
use thenward_core::{Actor, Core, Result};
use thenward_model::core::audit::{AuditEntry, AuditFilter};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;

const COLUMNS: [&str; 12] = [
    "id",
    "at",
    "actor",
    "actor_kind",
    "address",
    "action",
    "target",
    "message",
    "before",
    "after",
    "owner",
    "refused",
];
/// An export reads this many entries at once. One entry may hold two whole workflows.
const BATCH_SIZE: u32 = 100;

/// The use cases for the audit log.
pub struct Audit {
    pub(crate) core: Arc<Core>,
}

impl Audit {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core })
    }

    /// Lists the matching entries, newest first.
    pub async fn audit(&self, actor: &Actor, filter: &AuditFilter, paging: &Paging) -> Result<List<AuditEntry>> {
        actor.require(Permission::Administer)?;
        self.store_refusals().await;
        Ok(self.core.read().audit(filter, numbered_page(paging)?).await?)
    }

    /// Streams all the matching entries as CSV, newest first.
    pub async fn audit_csv(&self, actor: &Actor, filter: AuditFilter) -> Result<Chunks> {
        actor.require(Permission::Administer)?;
        self.store_refusals().await;
        let core = self.core.clone();
        let export = |sink| async move {
            let mut csv = Csv::new(sink, COLUMNS)?;
            let mut before = None;
            loop {
                let entries = core.read().audit_before(&filter, before, BATCH_SIZE).await?;
                let Some(oldest) = entries.last() else { return csv.finish() };
                before = Some(oldest.id);
                for entry in entries {
                    csv.row(csv_cells(entry))?;
                }
            }
        };
        self.core.pool().stream(Lane::Export, export).await
    }

    /// Adds this server's latest refusals to the log, which must also be readable while nothing can be stored.
    async fn store_refusals(&self) {
        if let Err(error) = self.core.store_refusals().await {
            error.log();
        }
    }
}

/// Gives an entry's cells in the order of [`COLUMNS`].
fn csv_cells(entry: AuditEntry) -> [String; COLUMNS.len()] {
    let json_cell = |value: Value| if value.is_null() { String::new() } else { value.to_string() };
    [
        entry.id.to_string(),
        entry.at.to_rfc3339_opts(SecondsFormat::Millis, true),
        entry.actor,
        entry.actor_kind.to_string(),
        entry.address.unwrap_or_default(),
        entry.action,
        entry.target,
        entry.message,
        json_cell(entry.before),
        json_cell(entry.after),
        entry.owner.unwrap_or_default(),
        entry.refused.to_string(),
    ]
}
