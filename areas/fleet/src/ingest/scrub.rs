//! Takes out of the database what ingest would no longer let in: our own secrets, and the facts of the blocklist.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::Task;
use thenward_core::{Core, Result, run_blocking};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::{count, shorten};
use thenward_model::fleet::fact_blocklist::FactBlocklist;
use thenward_model::fleet::facts::FactChange;
use thenward_store::scrub::{ColumnContent, SCRUBBED_COLUMNS, ScrubbedColumn, StoredText};
use thenward_wire::mask;

/// The setting that holds the [`Progress`].
const PROGRESS_SETTING: &str = "scrubbed";
/// The name in the [`Progress`] of the `fact.changed` events.
const FACT_EVENTS: &str = "fact.changed";
const INTERVAL: Duration = Duration::from_secs(3600);

/// The columns that have been read to their end, each with the blocklist that was applied to it.
type Progress = BTreeMap<String, Vec<String>>;

/// Reads each column once, and the facts again whenever the blocklist has changed. It reads outside the writer lock.
pub(crate) struct ScrubTask {
    core: Arc<Core>,
    blocklist: Arc<FactBlocklist>,
}

struct Rewrite {
    old: StoredText,
    /// With `None`, the value's row is deleted.
    new: Option<String>,
    had_blocked_fact: bool,
}

/// How much the scrub of one column has done.
#[derive(Default)]
struct Tally {
    has_rows: bool,
    rewritten: usize,
    with_blocked_fact: usize,
}

/// How many stored things have lost a blocked fact.
#[derive(Default)]
struct Removed {
    fact_sets: usize,
    history_entries: usize,
    events: usize,
}

#[async_trait::async_trait]
impl Task for ScrubTask {
    fn name(&self) -> String {
        "scrub".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let stored: Progress = self.core.read().setting(PROGRESS_SETTING).await?.unwrap_or_default();
        let mut progress = stored.clone();
        let mut removed = Removed::default();
        for column in SCRUBBED_COLUMNS {
            let has_facts = matches!(column.content, ColumnContent::Facts | ColumnContent::FactChanges);
            let paths = if has_facts { self.blocklist.paths().to_vec() } else { Vec::new() };
            if progress.insert(column.name(), paths.clone()) == Some(paths) {
                continue;
            }
            let Tally { has_rows, rewritten, with_blocked_fact } = self.scrub_column(column).await?;
            if rewritten > 0 {
                tracing::info!(column = column.name(), rewritten, with_blocked_fact, "Scrubbed stored values");
            }
            match column.content {
                ColumnContent::Facts => removed.fact_sets += with_blocked_fact,
                _ => removed.history_entries += with_blocked_fact,
            }
            if has_rows {
                // A restart need not read a large table again.
                self.save(&progress).await?;
            }
        }
        let paths = self.blocklist.paths().to_vec();
        if progress.insert(FACT_EVENTS.into(), paths.clone()) != Some(paths) {
            removed.events = self.scrub_fact_events().await?;
        }
        self.report(removed).await?;
        if progress != stored {
            self.save(&progress).await?;
        }
        Ok(INTERVAL)
    }
}

impl ScrubTask {
    pub fn new(core: Arc<Core>, blocklist: Arc<FactBlocklist>) -> Self {
        Self { core, blocklist }
    }

    async fn save(&self, progress: &Progress) -> Result<()> {
        let mut write = self.core.write().await?;
        write.setting_put(PROGRESS_SETTING, progress).await?;
        Ok(write.commit().await?)
    }

    /// Says in the server's log and in an event what has been removed, if anything has.
    async fn report(&self, Removed { fact_sets, history_entries, events }: Removed) -> Result<()> {
        if fact_sets + history_entries + events == 0 {
            return Ok(());
        }
        let message = format!(
            "Blocked facts were removed from {} of facts, {} of history and {}. blocked_facts has {}",
            count(fact_sets, "set"),
            count(history_entries, "record"),
            count(events, "event"),
            shorten(&self.blocklist.paths().join(", "), 500),
        );
        tracing::info!("{message}");
        let mut write = self.core.write().await?;
        write.events_append(None, [NewEvent::new(EventKind::FactBlocked, message)]).await?;
        Ok(write.commit().await?)
    }

    async fn scrub_column(&self, column: ScrubbedColumn) -> Result<Tally> {
        let mut tally = Tally::default();
        let mut after = None;
        loop {
            let Some(batch) = self.core.read().scrub_batch(&column, after.clone()).await? else { return Ok(tally) };
            tally.has_rows = true;
            let blocklist = self.blocklist.clone();
            let rewrite_each =
                move || batch.values.into_iter().filter_map(|value| rewrite(&blocklist, &column, value)).collect();
            // The batch is read again if one of its values has been changed meanwhile.
            if self.store(&column, run_blocking(rewrite_each).await?, &mut tally).await? {
                after = Some(batch.last_key);
            }
        }
    }

    /// Stores and counts rewritten values, and says whether each was still as it had been read.
    async fn store(&self, column: &ScrubbedColumn, rewrites: Vec<Rewrite>, tally: &mut Tally) -> Result<bool> {
        if rewrites.is_empty() {
            return Ok(true);
        }
        let mut write = self.core.write().await?;
        let mut were_unchanged = true;
        for Rewrite { old, new, had_blocked_fact } in &rewrites {
            if write.scrub_put(column, old, new.as_deref()).await? {
                tally.rewritten += 1;
                tally.with_blocked_fact += usize::from(*had_blocked_fact);
            } else {
                were_unchanged = false;
            }
        }
        write.commit().await?;
        Ok(were_unchanged)
    }

    /// Takes the old and new values out of the events about blocked facts, and counts those events.
    async fn scrub_fact_events(&self) -> Result<usize> {
        if self.blocklist.paths().is_empty() {
            return Ok(0);
        }
        let mut rewritten = 0;
        let mut after = 0;
        loop {
            let mut events = self.core.read().fact_events_after(after).await?;
            let Some(last) = events.last() else { return Ok(rewritten) };
            after = last.id;
            events.retain_mut(|event| self.blocklist.hide_in_event(&mut event.what));
            rewritten += events.len();
            let mut write = self.core.write().await?;
            write.events_rewrite(&events).await?;
            write.commit().await?;
        }
    }
}

/// Gives `None` for a value that may stay as it is. One that cannot be parsed is only masked.
fn rewrite(blocklist: &FactBlocklist, column: &ScrubbedColumn, old: StoredText) -> Option<Rewrite> {
    let masked = match column.content {
        ColumnContent::Text => mask::text(&old.text),
        _ => mask::json(&old.text),
    };
    let allowed = match column.content {
        ColumnContent::Facts => allowed_facts(blocklist, &masked),
        ColumnContent::FactChanges => allowed_changes(blocklist, &masked),
        _ => None,
    };
    let new = allowed.as_deref().unwrap_or(&masked);
    if new == old.text {
        return None;
    }
    let has_no_changes = column.content == ColumnContent::FactChanges && new == "[]";
    let new = (!has_no_changes).then(|| new.to_owned());
    Some(Rewrite { old, new, had_blocked_fact: allowed.is_some() })
}

/// The facts without the blocked ones, or `None` if none is blocked.
fn allowed_facts(blocklist: &FactBlocklist, json: &str) -> Option<String> {
    match blocklist.remove_from(json).ok()? {
        Cow::Owned(allowed) => Some(allowed),
        Cow::Borrowed(_) => None,
    }
}

/// The changes without the blocked facts, or `None` if they hold none.
fn allowed_changes(blocklist: &FactBlocklist, json: &str) -> Option<String> {
    let stored: Vec<FactChange> = serde_json::from_str(json).ok()?;
    let mut allowed = stored.clone();
    blocklist.remove_from_history(&mut allowed);
    serde_json::to_string(&allowed).ok().filter(|_| allowed != stored)
}
