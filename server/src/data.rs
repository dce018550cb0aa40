//! The data folder: the CA's key, and the database unless that is elsewhere.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use thenward_pki::{Authority, Key};
use thenward_services::{Services, recorded_key};
use thenward_store::{Location, Store};

use crate::config::{Config, read_text};

/// Where the packages put it.
const USUAL_CONFIG: &str = "/etc/thenward/thenward.toml";
pub const KEY: &str = "ca.key";
/// An imported key, until the database has taken it up.
const NEXT_KEY: &str = "ca.key.next";
pub const CHAIN: &str = "ca.pem";
const ADVICE: &str = "ca.key must be the one that this database belongs with";

#[derive(clap::Args)]
pub struct DataOptions {
    /// The folder for the CA and the SQLite database
    #[arg(long = "data", value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Use PostgreSQL, as postgres://USER@HOST/DATABASE
    #[arg(long, value_name = "URL", env = "THENWARD_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Keep the CA's key encrypted, under the first line of this file
    #[arg(long, value_name = "FILE", env = "THENWARD_KEY_PASSPHRASE_FILE")]
    key_passphrase_file: Option<PathBuf>,
    /// A TOML file, as `thenward config` prints [default: without --data, /etc/thenward/thenward.toml]
    #[arg(long, value_name = "FILE", env = "THENWARD_CONFIG")]
    config: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Data {
    pub folder: PathBuf,
    pub database_url: Option<String>,
    pub key_passphrase_file: Option<PathBuf>,
}

impl DataOptions {
    pub fn read(self) -> anyhow::Result<(Data, Config)> {
        let usual = Some(Path::new(USUAL_CONFIG)).filter(|path| self.folder.is_none() && path.exists());
        let mut config = Config::read(self.config.as_deref().or(usual))?;
        let folder = self.folder.or(config.server.data.take());
        let data = Data {
            folder: folder.ok_or(anyhow!(
                "Name the data folder with --data DIR, or a config file that has it with --config FILE"
            ))?,
            database_url: self.database_url.or(config.server.database_url.take()),
            key_passphrase_file: self.key_passphrase_file.or(config.server.key_passphrase_file.take()),
        };
        Ok((data, config))
    }

    pub async fn open(self) -> anyhow::Result<(Services, Store)> {
        let (data, _) = self.read()?;
        if data.folder.join(KEY).exists() {
            data.require_in_use()?;
        }
        data.open().await
    }
}

impl Data {
    pub fn location(&self) -> anyhow::Result<Location> {
        match &self.database_url {
            Some(url) => Location::from_url(url).map_err(|why| anyhow!("The database URL is not valid: {why}")),
            None => Ok(Location::in_folder(&self.folder)),
        }
    }

    /// Migrates no further than `schema`.
    pub async fn open_store(&self, schema: i64) -> anyhow::Result<Store> {
        let location = self.location()?;
        Store::open_at(&location, schema)
            .await
            .map_err(|error| anyhow!("Cannot open the database at {location}: {error}"))
    }

    /// For the commands that must not start a new CA in a mistyped folder, nor a new database beside the real one.
    pub fn require_in_use(&self) -> anyhow::Result<()> {
        let folder = self.folder.display();
        File::open(self.folder.join(KEY))
            .map_err(|error| anyhow!("{folder} is no server's data folder, or not yours to read: {KEY}: {error}"))?;
        let has_database = !matches!(self.location()?, Location::Sqlite(path) if !path.exists());
        ensure!(has_database, "{folder} has a CA and no database. If that is on PostgreSQL, add --database-url");
        Ok(())
    }

    /// Gives what root has made here to the folder's owner, whom the server runs as.
    pub fn hand_over(&self) -> anyhow::Result<()> {
        let folder = self.folder.metadata()?;
        let is_ours = |name: &str| ["ca.", "serve.", "thenward.db"].iter().any(|start| name.starts_with(start));
        for file in self.folder.read_dir()?.flatten().filter(|file| file.file_name().to_str().is_some_and(is_ours)) {
            let is_stray = |it: fs::Metadata| it.is_file() && it.nlink() == 1 && it.uid() == 0 && folder.uid() != 0;
            if rustix::process::geteuid().is_root() && file.metadata().is_ok_and(is_stray) {
                lchown(file.path(), Some(folder.uid()), Some(folder.gid()))
                    .map_err(|error| unwritable(&file.path(), error))?;
            }
        }
        Ok(())
    }
    /// Creates whatever is missing, and migrates.
    pub async fn open(&self) -> anyhow::Result<(Services, Store)> {
        self.open_or_start_with(None).await
    }

    /// A new folder gets `first` as its CA, in place of a new one.
    pub async fn open_or_start_with(&self, first: Option<&Authority>) -> anyhow::Result<(Services, Store)> {
        create_folder(&self.folder)?;
        let store = self.open_store(Store::schema()).await?;
        let (key, chain) = self.ca_files(&store, first).await?;
        let services = Services::open(store.clone(), key, &chain).await;
        let services = services.map_err(|error| anyhow!("Cannot use the CA in {}: {error}", self.folder.display()))?;
        self.hand_over()?;
        Ok((services, store))
    }

    /// Held for as long as the server runs.
    pub fn lock(&self) -> anyhow::Result<File> {
        create_folder(&self.folder)?;
        let lock = File::create(self.folder.join("serve.lock")).map_err(|error| unwritable(&self.folder, error))?;
        lock.try_lock().map_err(|_| anyhow!("Another server is using {}", self.folder.display()))?;
        Ok(lock)
    }

    /// Writes `ca.pem`, for agents to copy.
    pub fn publish_chain(&self, authority: &Authority) -> anyhow::Result<()> {
        write_file(&self.folder.join(CHAIN), authority.chain(), 0o644)?;
        self.hand_over()
    }

    /// The next opening puts it in place, if the database belongs with it by then.
    pub fn offer_key(&self, key: &Key) -> anyhow::Result<()> {
        self.write_key(NEXT_KEY, key)
    }

    pub fn withdraw_offer(&self) {
        fs::remove_file(self.folder.join(NEXT_KEY)).ok();
    }

    /// With the passphrase, if it is encrypted.
    pub fn read_key(&self, path: &Path) -> anyhow::Result<Key> {
        self.open_key(path, &read_text(path)?)
    }

    /// `path` is only for the error.
    pub fn open_key(&self, path: &Path, pem: &str) -> anyhow::Result<Key> {
        Key::read(pem, self.passphrase()?.as_deref()).map_err(|error| {
            let hint =
                if matches!(error, thenward_pki::Error::NeedsPassphrase) { " (--key-passphrase-file)" } else { "" };
            anyhow!("Cannot use {}: {error}{hint}", path.display())
        })
    }

    /// The key, and for a new database the chain. Under the writer lock, so that two commands agree on one CA.
    async fn ca_files(&self, store: &Store, first: Option<&Authority>) -> anyhow::Result<(Arc<Key>, String)> {
        let [key, next, chain] = [KEY, NEXT_KEY, CHAIN].map(|name| self.folder.join(name));
        let mut write = store.write().await?;
        let recorded = recorded_key(&mut write).await?;
        if recorded.is_none() && !chain.exists() {
            ensure!(
                !key.exists(),
                "{} is there, but its {CHAIN} and its database are not. Restore those, or remove it",
                key.display()
            );
            let generated = Authority::generate(write.now())?;
            let authority = first.unwrap_or(&generated);
            self.write_key(KEY, authority.key())?;
            // With the CRLs above it, until the database has both.
            write_file(&chain, &[authority.chain(), authority.upper_lists()].concat(), 0o644)?;
            return Ok((authority.key().clone(), read_text(&chain)?));
        }
        // Opening an encrypted key takes long.
        drop(write);
        if next.exists() && Some(self.read_key(&next)?.fingerprint()) == recorded {
            fs::copy(&key, key.with_added_extension("replaced"))
                .and_then(|_| fs::rename(&next, &key))
                .map_err(|error| unwritable(&key, error))?;
        }
        ensure!(key.exists(), "There is no {}. {ADVICE}", key.display());
        let opened = self.read_key(&key)?;
        let is_new = recorded.is_none();
        ensure!(
            is_new || recorded == Some(opened.fingerprint()),
            "{} holds another CA: {ADVICE}",
            self.folder.display()
        );
        self.protect(&key, &opened)?;
        Ok((opened.into(), if is_new { read_text(&chain)? } else { String::new() }))
    }

    /// Encrypts a key that is in the clear, if there is a passphrase, and keeps others from reading it.
    fn protect(&self, path: &Path, key: &Key) -> anyhow::Result<()> {
        if self.key_passphrase_file.is_some() && !Key::is_encrypted(&read_text(path)?) {
            self.write_key(KEY, key)?;
            tracing::warn!("{} is now encrypted, and useless without its passphrase", path.display());
        }
        if fs::metadata(path)?.permissions().mode() & 0o077 != 0 {
            let refusal = |error| anyhow!("Others can read {}, and that cannot be changed: {error}", path.display());
            fs::set_permissions(path, fs::Permissions::from_mode(0o600)).map_err(refusal)?;
            tracing::warn!("Others could read {}. Now only its owner can", path.display());
        }
        Ok(())
    }

    fn write_key(&self, name: &str, key: &Key) -> anyhow::Result<()> {
        write_file(&self.folder.join(name), &key.to_pem(self.passphrase()?.as_deref())?, 0o600)
    }

    fn passphrase(&self) -> anyhow::Result<Option<String>> {
        let Some(path) = &self.key_passphrase_file else { return Ok(None) };
        let line = read_text(path)?.split(['\r', '\n']).find(|line| !line.is_empty()).map(str::to_owned);
        line.map(Some).ok_or_else(|| anyhow!("{} holds no passphrase", path.display()))
    }
}

/// Others may pass through it, to read `ca.pem`. Every secret in it is a file of the owner's alone.
pub fn create_folder(folder: &Path) -> anyhow::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder).map_err(|error| unwritable(folder, error))
}

/// Replaces a file whole or not at all.
pub fn write_file(path: &Path, content: &str, mode: u32) -> anyhow::Result<()> {
    let draft = path.with_added_extension(format!("{}.new", std::process::id()));
    let write = || {
        fs::remove_file(&draft).ok();
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
        file.write_all(content.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        std::path::absolute(path)?.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    };
    write().map_err(|error| unwritable(path, error))
}

fn unwritable(path: &Path, error: std::io::Error) -> anyhow::Error {
    anyhow!("Cannot write to {}: {error}", path.display())
}
