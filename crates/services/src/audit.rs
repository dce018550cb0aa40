//! The audit log. An entry commits with the change that it records.

use chrono::SecondsFormat;
use serde_json::Value;
use thenward_model::core::audit::{AuditEntry, AuditFilter};
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_store::Write;

use crate::csv::Csv;
use crate::{Actor, Error, Result, Services, numbered_page};

const COLUMNS: [&str; 10] =
    ["id", "at", "actor", "actor_kind", "address", "action", "target", "message", "before", "after"];
const MAX_CSV_BYTES: usize = 256 << 20;

impl Services {
    /// Newest first.
    pub async fn audit(&self, actor: &Actor, filter: &AuditFilter, paging: &Paging) -> Result<List<AuditEntry>> {
        actor.require(Permission::Administer)?;
        Ok(self.store.read().audit(filter, numbered_page(paging)?).await?)
    }

    pub async fn audit_csv(&self, actor: &Actor, filter: &AuditFilter) -> Result<Vec<u8>> {
        let mut csv = Csv::new(COLUMNS)?;
        let mut paging = Paging::first(MAX_LIMIT);
        loop {
            let page = self.audit(actor, filter, &paging).await?;
            page.items.into_iter().try_for_each(|entry| csv.row(row(entry)))?;
            paging.cursor = page.next;
            match paging.cursor {
                None => return csv.finish(),
                Some(_) if csv.size() > MAX_CSV_BYTES => {
                    let limit = MAX_CSV_BYTES >> 20;
                    return Err(Error::Invalid(format!(
                        "An export may have {limit} MiB. Narrow it with “from” and “to”"
                    )));
                }
                Some(_) => {}
            }
        }
    }

    /// These services, with every change that they make audited as the actor's.
    pub(crate) fn acting_for(&self, actor: &Actor) -> Self {
        Self { store: self.store.acting_for(actor.author()), ..self.clone() }
    }

    /// The writer lock, for a change that is audited as the actor's.
    pub(crate) async fn write_for(&self, actor: &Actor) -> Result<Write> {
        Ok(self.store.acting_for(actor.author()).write().await?)
    }
}

fn row(
    AuditEntry { id, at, actor, actor_kind, address, action, message, target, before, after }: AuditEntry,
) -> [String; COLUMNS.len()] {
    let json = |value: Value| if value.is_null() { String::new() } else { value.to_string() };
    let at = at.to_rfc3339_opts(SecondsFormat::Millis, true);
    [
        id.to_string(),
        at,
        actor,
        actor_kind.to_string(),
        address.unwrap_or_default(),
        action,
        target,
        message,
        json(before),
        json(after),
    ]
}
