//! Takes out of the database what ingest would no longer let in: our own secrets, and the facts of the blocklist.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use thenward_core::tasks::Task;
use thenward_core::{Core, Result, run_blocking};
use thenward_model::executions::workflow::HIDDEN;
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

/// A stored value and what replaces it. With `None`, its row is deleted.
type Rewrite = (StoredText, Option<String>);

#[async_trait::async_trait]
impl Task for ScrubTask {
    fn name(&self) -> String {
        "scrub".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let stored: Progress = self.core.read().setting(PROGRESS_SETTING).await?.unwrap_or_default();
        let mut progress = stored.clone();
        for column in SCRUBBED_COLUMNS {
            let has_facts = matches!(column.content, ColumnContent::Facts | ColumnContent::FactChanges);
            let paths = if has_facts { self.blocklist.paths().to_vec() } else { Vec::new() };
            if progress.insert(column.name(), paths.clone()) != Some(paths) && self.scrub_column(column).await? {
                // A restart need not read a large table again.
                self.save(&progress).await?;
            }
        }
        let paths = self.blocklist.paths().to_vec();
        if progress.insert(FACT_EVENTS.into(), paths.clone()) != Some(paths) {
            self.scrub_fact_events().await?;
        }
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

    /// Rewrites the values of one column, and says whether its table had any rows.
    async fn scrub_column(&self, column: ScrubbedColumn) -> Result<bool> {
        let mut after = None;
        loop {
            let Some(batch) = self.core.read().scrub_batch(&column, after.clone()).await? else {
                return Ok(after.is_some());
            };
            let blocklist = self.blocklist.clone();
            let rewrite_each = move || {
                batch.values.into_iter().filter_map(|value| rewrite(&blocklist, column.content, value)).collect()
            };
            // The batch is read again if one of its values has been changed meanwhile.
            if self.store(&column, run_blocking(rewrite_each).await?).await? {
                after = Some(batch.last_key);
            }
        }
    }

    /// Stores rewritten values, and says whether each was still as it had been read.
    async fn store(&self, column: &ScrubbedColumn, rewrites: Vec<Rewrite>) -> Result<bool> {
        if rewrites.is_empty() {
            return Ok(true);
        }
        let mut write = self.core.write().await?;
        let mut were_unchanged = true;
        for (old, new) in &rewrites {
            were_unchanged &= write.scrub_put(column, old, new.as_deref()).await?;
        }
        write.commit().await?;
        Ok(were_unchanged)
    }

    /// Takes the old and new values out of the events about blocked facts.
    async fn scrub_fact_events(&self) -> Result<()> {
        if self.blocklist.paths().is_empty() {
            return Ok(());
        }
        let mut after = 0;
        loop {
            let events = self.core.read().fact_events_after(after).await?;
            let Some(last) = events.last() else { return Ok(()) };
            after = last.id;
            let mut write = self.core.write().await?;
            for mut event in events {
                let what = &mut event.what;
                let path = what.details.get("fact").and_then(|path| path.as_str()).unwrap_or_default();
                if self.blocklist.touches(path.strip_prefix("facts.").unwrap_or(path)) {
                    what.message = format!("On {}, {path} changed", what.node.as_deref().unwrap_or_default());
                    what.details.extend(["from", "to"].map(|detail| (detail.to_owned(), HIDDEN.into())));
                    write.event_rewrite(&event).await?;
                }
            }
            write.commit().await?;
        }
    }
}

/// Gives `None` for a value that may stay as it is. One that cannot be parsed is only masked.
fn rewrite(blocklist: &FactBlocklist, content: ColumnContent, value: StoredText) -> Option<Rewrite> {
    let masked = if content == ColumnContent::Text { mask::text(&value.text) } else { mask::json(&value.text) };
    let allowed = match content {
        ColumnContent::Facts => blocklist.remove_from(&masked).ok(),
        ColumnContent::FactChanges => allowed_changes(blocklist, &masked).map(Cow::Owned),
        _ => None,
    };
    let new = allowed.as_deref().unwrap_or(&masked);
    if new == value.text {
        return None;
    }
    let has_no_changes = content == ColumnContent::FactChanges && new == "[]";
    let new = (!has_no_changes).then(|| new.to_owned());
    Some((value, new))
}

fn allowed_changes(blocklist: &FactBlocklist, json: &str) -> Option<String> {
    let mut changes: Vec<FactChange> = serde_json::from_str(json).ok()?;
    blocklist.remove_from_history(&mut changes);
    serde_json::to_string(&changes).ok()
}
