//! The audit log.

use chrono::{DateTime, Utc};
use thenward_model::core::audit::{ActorKind, AuditEntry, AuditFilter, Change, NewAuditEntry, REFUSAL_ACTIONS};
use thenward_model::core::list::List;

use crate::database::db::Filter;
use crate::database::value::{Json, Masked, Row};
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
        let total = self.count_rows("audit", &audit_filter(wanted, "at")).await?;
        let entries = self.audit_before(wanted, before, size + 1).await?;
        Ok(List::page(entries, size, total, |entry| entry.id.to_string()))
    }

    /// Up to `limit` entries that match a filter and whose ids are below `before`, newest first.
    pub async fn audit_before(
        &mut self,
        wanted: &AuditFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>> {
        // With the index on times, each later page of an export would sort the whole span again.
        let time = if before.is_some() { "at + 0" } else { "at" };
        let (page, params) = audit_filter(wanted, time).and("id < ?", before).page("id DESC", limit - 1);
        self.all(format!("SELECT * FROM audit {page}"), params, read_entry).await
    }
}

impl Write {
    /// Adds an entry to the audit log, but only if the store has an author: see [`crate::Store::acting_for`].
    pub async fn audit_append(&mut self, action: &str, message: &str, change: &Change) -> Result<()> {
        let Some(author) = self.store.author.as_deref().cloned() else { return Ok(()) };
        let (action, message) = (action.to_owned(), message.to_owned());
        self.audit_insert(&NewAuditEntry { at: self.now(), author, action, message, change: change.clone() }).await
    }

    /// Adds an entry that has its own author. If that is a token, the entry names its owner.
    pub async fn audit_insert(&mut self, entry: &NewAuditEntry) -> Result<()> {
        let NewAuditEntry { at, author, action, message, change } = entry;
        let owner = self.owner_of_author(author).await?;
        let address = author.address.map(|address| address.to_string());
        let who = params![*at, Masked(&author.name), author.kind, owner, address];
        let (before, after) = (Masked(Json(&change.before)), Masked(Json(&change.after)));
        let what = params![action, Masked(message), Masked(&change.target), before, after];
        let head = "INSERT INTO audit (at, actor, actor_kind, person, address, action, message, target, was, became)";
        self.insert_many(head, vec![[who, what].concat()], "").await
    }

    /// Deletes up to a thousand audit entries from before `before`, and returns how many it deleted.
    pub async fn audit_forget(&mut self, before: DateTime<Utc>) -> Result<u64> {
        let sql = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE at < $1 LIMIT 1000)";
        self.execute(sql, params![before]).await
    }
}

/// Translates a filter into conditions. `time` is the SQL for an entry's time.
fn audit_filter(wanted: &AuditFilter, time: &str) -> Filter {
    let action = wanted.action.as_deref();
    let mut filter = Filter::default()
        .and("(lower(actor) = lower(?) OR lower(person) = lower(?))", wanted.actor.as_ref())
        .and("action = ?", action.filter(|action| !action.ends_with('*')))
        .and("substr(action, 1, length(?)) = ?", action.and_then(|action| action.strip_suffix('*')))
        .and(&format!("{time} >= ?"), wanted.from)
        .and(&format!("{time} < ?"), wanted.to)
        .and(
            &format!("length(replace(lower({SEARCHED_TEXT}), lower(?), '')) < length(lower({SEARCHED_TEXT}))"),
            wanted.search.as_ref().filter(|text| !text.is_empty()),
        );
    if let Some(refused) = wanted.refused {
        let operator = if refused { "IN" } else { "NOT IN" };
        filter = filter.and_sql(format!("action {operator} ('{}')", REFUSAL_ACTIONS.join("', '")));
    }
    filter
}

fn read_entry(row: &Row) -> Result<AuditEntry> {
    let actor_kind = row.get("actor_kind")?;
    let action: String = row.get("action")?;
    Ok(AuditEntry {
        id: row.get("id")?,
        at: row.get("at")?,
        actor: row.get("actor")?,
        actor_kind,
        owner: if actor_kind == ActorKind::Token { row.get("person")? } else { None },
        refused: REFUSAL_ACTIONS.contains(&action.as_str()),
        address: row.get("address")?,
        action,
        message: row.get("message")?,
        target: row.get("target")?,
        before: row.json("was")?,
        after: row.json("became")?,
    })
}
