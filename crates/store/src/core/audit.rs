//! The audit log.

use chrono::{DateTime, Utc};
use thenward_model::core::audit::{AuditEntry, AuditFilter, Change};
use thenward_model::core::list::List;

use crate::database::db::Filter;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// The SQL for the text of an entry that a search looks in.
const SEARCHED_TEXT: &str = "(target || ' ' || message || ' ' || coalesce(address, '') || ' ' || was || ' ' || became)";

impl Db {
    /// One page of the audit entries that match a filter, newest first. An action that ends in `*` is a prefix.
    pub async fn audit(
        &mut self,
        wanted: &AuditFilter,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<AuditEntry>> {
        let action = wanted.action.as_deref();
        let filter = Filter::default()
            .and("actor = ?", wanted.actor.as_ref())
            .and("action = ?", action.filter(|action| !action.ends_with('*')))
            .and("substr(action, 1, length(?)) = ?", action.and_then(|action| action.strip_suffix('*')))
            .and("at >= ?", wanted.from)
            .and("at < ?", wanted.to)
            .and(
                &format!("length(replace(lower({SEARCHED_TEXT}), lower(?), '')) < length(lower({SEARCHED_TEXT}))"),
                wanted.search.as_ref().filter(|text| !text.is_empty()),
            );
        let total = self.count_rows("audit", &filter).await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let entries = self.all(format!("SELECT * FROM audit {page}"), params, read_entry).await?;
        Ok(List::page(entries, size, total, |entry| entry.id.to_string()))
    }
}

impl Write {
    /// Adds an entry to the audit log, but only if the store has an author: see [`crate::Store::acting_for`].
    pub async fn audit_append(&mut self, action: &str, message: &str, change: &Change) -> Result<()> {
        let Some(author) = self.store.author.clone() else { return Ok(()) };
        let who = params![self.now(), author.name, author.kind, author.address.map(|address| address.to_string())];
        let what = params![action, message, change.target, Json(&change.before), Json(&change.after)];
        let head = "INSERT INTO audit (at, actor, actor_kind, address, action, message, target, was, became)";
        self.insert_many(head, vec![[who, what].concat()], "").await
    }

    /// Deletes up to a thousand audit entries from before `before`, and returns how many it deleted.
    pub async fn audit_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let sql = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE at < $1 LIMIT 1000)";
        self.execute(sql, params![before]).await
    }
}

fn read_entry(row: &Row) -> Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.get("id")?,
        at: row.get("at")?,
        actor: row.get("actor")?,
        actor_kind: row.get("actor_kind")?,
        address: row.get("address")?,
        action: row.get("action")?,
        message: row.get("message")?,
        target: row.get("target")?,
        before: row.json("was")?,
        after: row.json("became")?,
    })
}
