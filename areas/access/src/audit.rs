//! Reads and exports the audit log. The entry for a change was committed together with that change.

use std::sync::Arc;

use chrono::SecondsFormat;
use serde_json::Value;
use thenward_core::csv::Csv;
use thenward_core::paging::numbered_page;
use thenward_core::{Actor, Core, Error, Result};
use thenward_model::core::audit::{AuditEntry, AuditFilter};
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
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
const MAX_CSV_BYTES: usize = 256 << 20;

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
        // The list includes this server's latest refusals, but must also be readable while nothing can be stored.
        if let Err(error) = self.core.store_refusals().await {
            error.log();
        }
        Ok(self.core.read().audit(filter, numbered_page(paging)?).await?)
    }

    /// Exports all the matching entries as CSV, newest first.
    pub async fn audit_csv(&self, actor: &Actor, filter: &AuditFilter) -> Result<Vec<u8>> {
        let mut csv = Csv::new(COLUMNS)?;
        let mut paging = Paging::first(MAX_LIMIT);
        loop {
            let page = self.audit(actor, filter, &paging).await?;
            for entry in page.items {
                csv.row(csv_cells(entry))?;
            }
            if page.next.is_none() {
                return csv.finish();
            }
            if csv.size() > MAX_CSV_BYTES {
                let limit = MAX_CSV_BYTES >> 20;
                return Err(Error::Invalid(format!("An export may have {limit} MiB. Narrow it with “from” and “to”")));
            }
            paging.cursor = page.next;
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
