//! `thenward migrate-store`: from SQLite to PostgreSQL, all or nothing.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use futures_util::TryStreamExt;
use thenward_model::core::text::count;
use thenward_store::dump::{Snapshot, Table};
use thenward_store::{Location, Param, Store, Write};

use super::DataFolder;

const ROWS_PER_BATCH: usize = 32;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// A checksum of a table's rows, which does not depend on their order.
#[derive(Default, PartialEq)]
struct Digest {
    rows: u64,
    sum: u64,
}

struct Progress {
    done: u64,
    total: u64,
    printed_at: Instant,
}

pub async fn run(data: &DataFolder, to: String) -> anyhow::Result<()> {
    let target = DataFolder { database_url: Some(to), ..data.clone() };
    let from = data.location()?;
    let to = target.location()?;
    ensure!(matches!(to, Location::Postgres(_)), "--to must start with postgres://");
    ensure!(
        matches!(from, Location::Sqlite(_)),
        "This server is on {from} already. Use backup and restore to move between PostgreSQL databases"
    );
    data.require_in_use()?;
    let _folder_lock = data.lock().map_err(|error| anyhow!("{error}. Stop that server first"))?;
    let source = data.open_store(Store::schema()).await?;
    // Holding the writer lock keeps other commands from writing during the copy.
    let _writer_lock = source.write().await?;
    let mut snapshot = source.snapshot().await?;

    let store = target.open_store(Store::schema()).await?;
    let mut write = store.write().await?;
    let target_tables =
        write.load_begin().await?.with_context(|| format!("{to} has already been used. Give an empty database"))?;
    let tables = snapshot.tables().await?;
    let mut progress = Progress { done: 0, total: 0, printed_at: Instant::now() };
    for table in &tables {
        ensure!(target_tables.contains(table), "The table “{}” of {from} is not one of Thenward's", table.name);
        progress.total += snapshot.count(table).await?;
    }
    for table in &tables {
        let copying = copy(table, &mut snapshot, &mut write, &mut progress);
        copying.await.map_err(|error| anyhow!("Cannot copy “{}”, so {to} is left empty: {error}", table.name))?;
    }
    write.load_end(&snapshot.counters().await?).await?;
    let mut write = store.write().await?;
    thenward_services::dismiss_all(&mut write).await?;
    write.commit().await?;
    store.close().await;
    data.chown_to_folder_owner()?;
    println!(
        "Copied {} in {} to {to}, and verified the copy.",
        count(progress.total, "row"),
        count(tables.len(), "table")
    );
    println!(
        "Start the server with that database_url. {from} is unchanged, and can be deleted once you have checked the \
         result."
    );
    Ok(())
}

/// Copies one table, and then reads the copy back to verify it.
async fn copy(table: &Table, from: &mut Snapshot, to: &mut Write, progress: &mut Progress) -> anyhow::Result<()> {
    let mut batches = from.rows(table).try_chunks(ROWS_PER_BATCH);
    let mut sent = Digest::default();
    let mut stored = Digest::default();
    while let Some(rows) = batches.try_next().await.map_err(|error| error.1)? {
        for row in &rows {
            sent.add(row);
        }
        progress.advance(table, rows.len());
        to.rows_load(table, rows).await?;
    }
    let mut rows = to.rows_loaded(table);
    while let Some(row) = rows.try_next().await? {
        stored.add(&row);
    }
    ensure!(
        stored == sent,
        "{} were written, but the {} that were read back differ",
        count(sent.rows, "row"),
        stored.rows
    );
    if sent.rows > 0 {
        eprintln!("{:3}%  {}: {} copied and verified", progress.percent(), table.name, count(sent.rows, "row"));
    }
    Ok(())
}

impl Digest {
    fn add(&mut self, row: &[Param]) {
        let mut hasher = DefaultHasher::new();
        row.hash(&mut hasher);
        self.rows += 1;
        self.sum = self.sum.wrapping_add(hasher.finish());
    }
}

impl Progress {
    fn advance(&mut self, table: &Table, rows: usize) {
        self.done += rows as u64;
        if self.printed_at.elapsed() > PROGRESS_INTERVAL {
            self.printed_at = Instant::now();
            eprintln!("{:3}%  {}", self.percent(), table.name);
        }
    }

    fn percent(&self) -> u64 {
        self.done * 100 / self.total.max(1)
    }
}
