//! `thenward backup` and `thenward restore`.

mod file;

use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use chrono::Utc;
use futures_util::TryStreamExt;
use thenward_model::core::text::count;
use thenward_services::{Actor, Restored, Services};
use thenward_store::Store;

use self::file::{Entry, Header, Reader, Writer};
use crate::config::read_text;
use crate::data::{Data, KEY, write_file};

const ROWS_AT_ONCE: usize = 32;
/// What an empty disk, or our own lock, leaves in a folder.
const HARMLESS: [&str; 2] = ["lost+found", "serve.lock"];

/// It migrates nothing, so it is safe between installing a release and starting it.
pub async fn make(data: &Data, path: &Path) -> anyhow::Result<()> {
    data.require_in_use()?;
    let store = data.open_store(0).await?;
    let made_at = Utc::now();
    let mut snapshot = store.snapshot().await?;
    let schema = snapshot.schema().await?;
    ensure!(schema > 0, "The database at {} is empty, so it is not this server's", data.location()?);
    let header =
        Header { schema, made_at, counters: snapshot.counters().await?, ca_key: read_text(&data.folder.join(KEY))? };
    let unwritable = |error: &dyn std::fmt::Display| anyhow!("Cannot write {}: {error}", path.display());
    let mut writer = Writer::create(path, &header).map_err(|error| unwritable(&error))?;
    for table in snapshot.tables().await? {
        writer.table(&table).map_err(|error| unwritable(&error))?;
        let mut rows = snapshot.rows(&table);
        while let Some(row) = rows.try_next().await? {
            writer.row(row).map_err(|error| unwritable(&error))?;
        }
    }
    drop(snapshot);
    let rows = writer.finish(path).map_err(|error| unwritable(&error))?;
    println!("Wrote {} and the CA's key to {}. Keep it as secret as that key", count(rows, "row"), path.display());
    if header.schema == Store::schema() {
        let noting = async {
            anyhow::Ok(data.open().await?.0.note_backup(&Actor::CommandLine, &path.to_string_lossy(), made_at).await?)
        };
        noting
            .await
            .unwrap_or_else(|error| eprintln!("The backup is good, but that it was made is not recorded: {error}"));
    }
    Ok(())
}

pub async fn restore(data: &Data, path: &Path) -> anyhow::Result<()> {
    let (reader, header) = Reader::open(path).map_err(|error| unusable(path, error))?;
    ensure!(header.schema <= Store::schema(), "{} is from a newer release of Thenward", path.display());
    let key = data.open_key(path, &header.ca_key)?;
    let _sole_user = data.lock()?;
    let present = || {
        fs::read_dir(&data.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| HARMLESS.iter().all(|name| it.file_name() != *name))
    };
    ensure!(
        present().next().is_none(),
        "{} is not empty. Restore into a new folder, and keep that one until you are sure",
        data.folder.display()
    );

    if let Err(error) = load(data, reader, &header).await {
        present().for_each(|ours| drop(fs::remove_file(ours.path())));
        return Err(unusable(path, error));
    }
    let store = data.open_store(Store::schema()).await?;
    let services = Services::open(store.clone(), key.into(), "").await?;
    let restored = services.hold_after_restore(&Actor::CommandLine, &path.to_string_lossy(), header.made_at).await?;
    store.close().await;
    // Last, so that no server can start on a restore that is not whole and held.
    data.publish_chain(&services.authority())?;
    write_file(&data.folder.join(KEY), &header.ca_key, 0o600)?;
    data.hand_over()?;
    report(&header, &restored);
    Ok(())
}

/// All or nothing.
async fn load(data: &Data, mut reader: Reader, header: &Header) -> anyhow::Result<()> {
    let store = data.open_store(header.schema).await?;
    let mut write = store.write().await?;
    let tables = write.load_begin().await?.context("the database has been used. Restore into an empty one")?;
    let mut next = reader.entry()?;
    while let Entry::Table(theirs) = next {
        let table = tables
            .iter()
            .find(|ours| **ours == theirs)
            .with_context(|| format!("its table “{}” is not ours", theirs.name))?;
        let mut rows = Vec::new();
        next = loop {
            match reader.entry()? {
                Entry::Row(cells) => rows.push(file::params(table, cells)?),
                other => break other,
            }
            if rows.len() == ROWS_AT_ONCE {
                write.rows_load(table, std::mem::take(&mut rows)).await?;
            }
        };
        write.rows_load(table, rows).await?;
    }
    let Entry::End { rows } = next else { bail!("it has a row of no table") };
    reader.finish(rows)?;
    write.load_end(&header.counters).await?;
    store.close().await;
    Ok(())
}

fn unusable(path: &Path, why: anyhow::Error) -> anyhow::Error {
    anyhow!("Cannot restore {}: {why}", path.display())
}

fn report(header: &Header, Restored { executions, can_resume }: &Restored) {
    let fate = if *can_resume { "paused" } else { "cancelled, since the nodes may have forgotten which jobs they ran" };
    println!(
        "Restored the backup of {}. Start the server, and agents will reconnect.",
        header.made_at.format("%F %T UTC")
    );
    println!(
        "Automation is paused, and everyone is signed out. {} under way: {fate}.",
        count(*executions, "execution")
    );
    eprintln!(
        "Warning: revocations since then are lost. Revoke those certificates and tokens again, and remove those users again."
    );
    eprintln!("Warning: enrolment tokens have the uses that they had then. Revoke any that has been spent.");
    eprintln!("Warning: machines that were created since then are not on record. Look for them at your providers.");
}
