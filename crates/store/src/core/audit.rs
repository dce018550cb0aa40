//! The audit log.

use chrono::{DateTime, Utc};
use thenward_model::core::audit::{AuditEntry, AuditFilter, Change};
use thenward_model::core::list::List;

use crate::database::db::Filter;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

const SEARCHED: &str = "(target || ' ' || message || ' ' || coalesce(address, '') || ' ' || was || ' ' || became)";

impl Db {
    /// Newest first.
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
                &format!("length(replace(lower({SEARCHED}), lower(?), '')) < length(lower({SEARCHED}))"),
                wanted.search.as_ref().filter(|text| !text.is_empty()),
            );
        let total =
            self.value(format!("SELECT count(*) AS value FROM audit {}", filter.sql()), filter.params.clone()).await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let entries = self.all(format!("SELECT * FROM audit {page}"), params, read).await?;
        Ok(List::page(entries, size, total, |entry| entry.id.to_string()))
    }
}

impl Write {
    /// Records nothing unless the store has an author: see [`crate::Store::acting_for`].
    pub async fn audit_append(&mut self, action: &str, message: &str, change: &Change) -> Result<()> {
        let Some(author) = self.store.author.clone() else { return Ok(()) };
        let who = params![self.now(), author.name, author.kind, author.address.map(|address| address.to_string())];
        let what = params![action, message, change.target, Json(&change.before), Json(&change.after)];
        let head = "INSERT INTO audit (at, actor, actor_kind, address, action, message, target, was, became)";
        self.insert_many(head, vec![[who, what].concat()], "").await
    }

    /// Answers how many went, which is at most a thousand.
    pub async fn audit_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        self.execute("DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE at < $1 LIMIT 1000)", params![before])
            .await
    }
}

fn read(row: &Row) -> Result<AuditEntry> {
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
