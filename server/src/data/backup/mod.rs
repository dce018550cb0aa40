//! `thenward backup` and `thenward restore`.

mod file;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::TryStreamExt;
use thenward_model::ca::recovery::Recovered;
use thenward_model::core::text::count;
use thenward_pki::{Key, OwnCrl};
use thenward_services::{Actor, Application, Restored, Settings};
use thenward_store::Store;

use self::file::{Entry, Header, Reader, Writer};
use super::{DataFolder, KEY_FILE, LOCK_FILE, write_file};
use crate::config::{Config, read_text};
use crate::serve::LastStart;

const ROWS_PER_BATCH: usize = 32;
/// A folder with only these files counts as empty. A new disk has the first, and our own lock makes the second.
const IGNORED_FILES: [&str; 2] = ["lost+found", LOCK_FILE];

/// Writes a backup. It migrates nothing, so it is safe between installing a release and starting it.
pub async fn make(data: &DataFolder, path: &Path) -> anyhow::Result<()> {
    data.require_in_use()?;
    let store = data.open_store(0).await?;
    let made_at = store.clock().now();
    let mut snapshot = store.snapshot().await?;
    let schema = snapshot.schema().await?;
    ensure!(schema > 0, "The database at {} is empty, so it is not this server's", data.location()?);
    let header = Header {
        schema,
        made_at,
        counters: snapshot.counters().await?,
        ca_key: read_text(&data.folder.join(KEY_FILE))?,
        url: LastStart::read(data).map(|start| start.url),
    };
    let unwritable = |error: std::io::Error| anyhow!("Cannot write {}: {error}", path.display());
    let mut writer = Writer::create(path, &header).map_err(unwritable)?;
    for table in snapshot.tables().await? {
        writer.table(&table).map_err(unwritable)?;
        let mut rows = snapshot.rows(&table);
        while let Some(row) = rows.try_next().await? {
            writer.row(row).map_err(unwritable)?;
        }
    }
    drop(snapshot);
    let rows = writer.finish(path).map_err(unwritable)?;
    println!("Wrote {} and the CA's key to {}. Keep it as secret as that key", count(rows, "row"), path.display());
    // Opening the services would migrate an older database, so its backup goes unrecorded.
    if header.schema == Store::schema()
        && let Err(error) = record_backup(data, path, &header).await
    {
        eprintln!("The backup was written, but could not be recorded in the database: {error}");
    }
    Ok(())
}

async fn record_backup(data: &DataFolder, path: &Path, header: &Header) -> anyhow::Result<()> {
    let application = data.open().await?;
    Ok(application.services.backups.note_backup(&Actor::CommandLine, &path.to_string_lossy(), header.made_at).await?)
}

/// Restores a backup, and revokes again whatever the CRLs in `crl_files` list.
pub async fn restore(data: &DataFolder, config: &Config, path: &Path, crl_files: &[PathBuf]) -> anyhow::Result<()> {
    let (reader, header) = Reader::open(path).map_err(|error| unusable(path, error))?;
    ensure!(header.schema <= Store::schema(), "{} is from a newer release of Thenward", path.display());
    let key = data.open_key(path, &header.ca_key)?;
    let crls = crl_files.iter().map(|file| read_crl(&key, file)).collect::<anyhow::Result<Vec<_>>>()?;
    let _folder_lock = data.lock()?;
    ensure!(
        files_in(&data.folder).is_empty(),
        "{} is not empty. Restore into a new folder, and keep the old folder until you have checked the result",
        data.folder.display()
    );

    if let Err(error) = load(data, reader, &header).await {
        // The folder was empty, so every file in it comes from this attempt.
        for file in files_in(&data.folder) {
            fs::remove_file(file).ok();
        }
        return Err(unusable(path, error));
    }
    let store = data.open_store(Store::schema()).await?;
    let application = Application::open(store.clone(), key.into(), "", Settings::default()).await?;
    let services = &application.services;
    let restored =
        services.backups.hold_after_restore(&Actor::CommandLine, &path.to_string_lossy(), header.made_at).await?;
    let mut recoveries = Vec::new();
    for pem in crls {
        recoveries.push(services.recovery.recover_revocations(&Actor::CommandLine, pem).await?);
    }
    let is_crl_missing = services.recovery.crl_missing_since(&Actor::CommandLine).await?.is_some();
    store.close().await;
    // The key is written last, so that no server can start before the restore is whole and its automation is paused.
    data.publish_chain(&application.tls.authority())?;
    write_file(&data.folder.join(KEY_FILE), &header.ca_key, 0o600)?;
    data.chown_to_folder_owner()?;
    print_summary(&header, &restored);
    print_revocations(crl_files, &recoveries, is_crl_missing);
    let configured_url = config.web.url.as_ref().map(|url| url.0.clone());
    print_link(&configured_url.or(header.url).unwrap_or(Settings::default().url), &restored);
    Ok(())
}

/// Reads a CRL, and checks it before anything is restored.
fn read_crl(key: &Key, file: &Path) -> anyhow::Result<String> {
    let pem = read_text(file)?;
    OwnCrl::read(key, &pem).map_err(|error| anyhow!("Cannot use the CRL {}: {error}", file.display()))?;
    Ok(pem)
}

/// Lists a folder, apart from the files that even a new one may have.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| IGNORED_FILES.iter().all(|name| entry.file_name() != *name));
    entries.map(|entry| entry.path()).collect()
}

/// Loads every table in one transaction.
async fn load(data: &DataFolder, mut reader: Reader, header: &Header) -> anyhow::Result<()> {
    let store = data.open_store(header.schema).await?;
    let mut write = store.write().await?;
    let tables =
        write.load_begin().await?.context("the database has already been used. Restore into an empty database")?;
    let mut next = reader.entry()?;
    while let Entry::Table(saved) = next {
        let table = tables
            .iter()
            .find(|table| **table == saved)
            .with_context(|| format!("its table “{}” is not one of Thenward's", saved.name))?;
        let mut rows = Vec::new();
        next = loop {
            match reader.entry()? {
                Entry::Row(cells) => rows.push(file::params(table, cells)?),
                other => break other,
            }
            if rows.len() == ROWS_PER_BATCH {
                write.rows_load(table, std::mem::take(&mut rows)).await?;
            }
        };
        write.rows_load(table, rows).await?;
    }
    let Entry::End { rows } = next else { bail!("it has a row that belongs to no table") };
    reader.finish(rows)?;
    write.load_end(&header.counters).await?;
    store.close().await;
    Ok(())
}

fn unusable(path: &Path, why: anyhow::Error) -> anyhow::Error {
    anyhow!("Cannot restore {}: {why}", path.display())
}

fn print_summary(header: &Header, Restored { executions, can_resume, rollouts, .. }: &Restored) {
    let outcome =
        if *can_resume { "paused" } else { "cancelled, since the nodes may have forgotten which jobs they ran" };
    println!(
        "Restored the backup of {}. Start the server, and agents will reconnect.",
        header.made_at.format("%F %T UTC")
    );
    println!(
        "Automation is paused, and everyone is signed out. {} under way: {outcome}.",
        count(*executions - *rollouts, "execution")
    );
    if *rollouts > 0 {
        println!("{} with pinned nodes: cancelled, and the pins are removed.", count(*rollouts, "other execution"));
    }
}

fn print_revocations(files: &[PathBuf], recoveries: &[Recovered], is_crl_missing: bool) {
    for (file, recovered) in files.iter().zip(recoveries) {
        println!("{}: {recovered}.", file.display());
    }
    if is_crl_missing {
        eprintln!(
            "Warning: certificates that were revoked since the backup are valid again, until a newer CRL lists them. \
             Present one, such as a Puppet Server's crl.pem, on the page below or with `thenward cert recover`."
        );
    }
}

fn print_link(url: &str, Restored { suspended, link, .. }: &Restored) {
    println!(
        "Every user and token is suspended, {suspended} in all. An admin chooses which to reactivate, at this link. \
         It works once, until {}:",
        link.expires_at.format("%F %T UTC")
    );
    println!("{url}/restore?secret={}", link.secret);
}
