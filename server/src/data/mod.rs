//! The data folder: the CA's key, and the database unless that is elsewhere.

pub mod backup;
pub mod migrate_store;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use thenward_pki::{Authority, Key};
use thenward_services::{Application, Settings, recorded_key};
use thenward_store::{Location, Store};

use crate::ca::connections;
use crate::config::{Config, read_text};

/// Where the packages put the config file.
const DEFAULT_CONFIG_FILE: &str = "/etc/thenward/thenward.toml";
/// The variables that the packages' unit gives the server.
const ENVIRONMENT_FILE: &str = "/etc/thenward/environment";
pub const KEY_FILE: &str = "ca.key";
/// An imported key waits under this name until the database has switched to it.
const STAGED_KEY_FILE: &str = "ca.key.next";
pub const CHAIN_FILE: &str = "ca.pem";
const LOCK_FILE: &str = "serve.lock";
const WRONG_KEY_ADVICE: &str = "ca.key must be the one that this database belongs with";

#[derive(Clone, clap::Args)]
pub struct DataOptions {
    /// The folder for the CA and the SQLite database
    #[arg(long = "data", value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Use PostgreSQL, as postgres://USER@HOST/DATABASE
    #[arg(long, value_name = "URL", env = "THENWARD_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Encrypt the CA's key with the passphrase on the first line of this file
    #[arg(long, value_name = "FILE", env = "THENWARD_KEY_PASSPHRASE_FILE")]
    key_passphrase_file: Option<PathBuf>,
    /// A TOML file, as `thenward config` prints [default: without --data, /etc/thenward/thenward.toml]
    #[arg(long, value_name = "FILE", env = "THENWARD_CONFIG")]
    config: Option<PathBuf>,
}

/// Where a server keeps its state, and what is needed to open it.
#[derive(Clone)]
pub struct DataFolder {
    pub folder: PathBuf,
    pub database_url: Option<String>,
    pub key_passphrase_file: Option<PathBuf>,
}

/// Keeps other servers, and the commands that need the folder to themselves, out of a data folder until it is dropped.
pub struct FolderLock {
    _file: File,
}

impl DataOptions {
    /// Reads the config file, and finds the data folder by the flags or else by that file.
    pub fn read(self) -> anyhow::Result<(DataFolder, Config)> {
        let default_file = Some(Path::new(DEFAULT_CONFIG_FILE)).filter(|path| self.folder.is_none() && path.exists());
        let file = self.config.as_deref().or(default_file);
        let variables = variables_for(file);
        let [url, passphrase_file] =
            ["THENWARD_DATABASE_URL", "THENWARD_KEY_PASSPHRASE_FILE"].map(|name| variables.get(name).cloned());
        let mut config = Config::read(file, variables)?;
        let folder = self.folder.or(config.server.data.take());
        let data = DataFolder {
            folder: folder.ok_or(anyhow!(
                "Name the data folder with --data DIR, or a config file that has it with --config FILE"
            ))?,
            database_url: self.database_url.or(url).or(config.server.database_url.take()),
            key_passphrase_file: self
                .key_passphrase_file
                .or(passphrase_file.map(PathBuf::from))
                .or(config.server.key_passphrase_file.take()),
        };
        connections::add_to_config(&data.folder, &mut config)?;
        Ok((data, config))
    }

    /// Opens the services for a command. It refuses a folder that has a CA and no database.
    pub async fn open(self) -> anyhow::Result<Application> {
        let (data, config) = self.read()?;
        if data.folder.join(KEY_FILE).exists() {
            data.require_in_use()?;
        }
        let mut settings = Settings::default();
        settings.ca.lifetime = config.ca.lifetime.map_or(settings.ca.lifetime, Into::into);
        data.open_with(settings).await
    }
}

impl DataFolder {
    pub fn location(&self) -> anyhow::Result<Location> {
        match &self.database_url {
            Some(url) => Location::from_url(url).map_err(|why| anyhow!("The database URL is not valid: {why}")),
            None => Ok(Location::in_folder(&self.folder)),
        }
    }

    /// Opens the database, and migrates it no further than `schema`.
    pub async fn open_store(&self, schema: i64) -> anyhow::Result<Store> {
        let location = self.location()?;
        Store::open_at(&location, schema)
            .await
            .map_err(|error| anyhow!("Cannot open the database at {location}: {error}"))
    }

    /// Fails unless a server has used this folder. It keeps a command from starting a new CA in a mistyped folder, or a
    /// new database beside the real one.
    pub fn require_in_use(&self) -> anyhow::Result<()> {
        let folder = self.folder.display();
        File::open(self.folder.join(KEY_FILE)).map_err(|error| {
            anyhow!("{folder} is not a Thenward data folder, or this user cannot read it: {KEY_FILE}: {error}")
        })?;
        let has_database = !matches!(self.location()?, Location::Sqlite(path) if !path.exists());
        ensure!(
            has_database,
            "{folder} has a CA and no database. If the database is on PostgreSQL, add --database-url, or let this \
             user read {ENVIRONMENT_FILE}"
        );
        Ok(())
    }

    /// Gives the files that root has made here to the folder's owner, which is the user that the server runs as.
    pub fn chown_to_folder_owner(&self) -> anyhow::Result<()> {
        let folder = self.folder.metadata()?;
        if !rustix::process::geteuid().is_root() || folder.uid() == 0 {
            return Ok(());
        }
        let is_ours = |name: &str| ["ca.", "serve.", "thenward.db"].iter().any(|prefix| name.starts_with(prefix));
        // A link is left alone, since it could lead to any of root's files.
        let is_plain_file_of_root = |file: fs::Metadata| file.is_file() && file.nlink() == 1 && file.uid() == 0;
        for file in self.folder.read_dir()?.flatten() {
            if file.file_name().to_str().is_some_and(is_ours) && file.metadata().is_ok_and(is_plain_file_of_root) {
                lchown(file.path(), Some(folder.uid()), Some(folder.gid()))
                    .map_err(|error| unwritable(&file.path(), error))?;
            }
        }
        Ok(())
    }

    /// Opens the services with the default settings, which is enough for most commands.
    pub async fn open(&self) -> anyhow::Result<Application> {
        self.open_with(Settings::default()).await
    }

    /// Opens the services. It creates the folder, the database and the CA if they are missing, and migrates.
    pub async fn open_with(&self, settings: Settings) -> anyhow::Result<Application> {
        self.open_or_create(settings, None).await
    }

    /// Opens the services. If the folder has no CA yet, it gets `authority` in place of a newly generated one.
    pub async fn open_for_import(&self, authority: &Authority) -> anyhow::Result<Application> {
        self.open_or_create(Settings::default(), Some(authority)).await
    }

    async fn open_or_create(&self, settings: Settings, first_ca: Option<&Authority>) -> anyhow::Result<Application> {
        create_folder(&self.folder)?;
        let store = self.open_store(Store::schema()).await?;
        let (key, chain) = self.load_ca(&store, first_ca).await?;
        let application = Application::open(store, key, &chain, settings)
            .await
            .map_err(|error| anyhow!("Cannot use the CA in {}: {error}", self.folder.display()))?;
        self.chown_to_folder_owner()?;
        Ok(application)
    }

    /// Takes the folder for this process alone. A server holds the lock for as long as it runs.
    pub fn lock(&self) -> anyhow::Result<FolderLock> {
        create_folder(&self.folder)?;
        let file = File::create(self.folder.join(LOCK_FILE)).map_err(|error| unwritable(&self.folder, error))?;
        file.try_lock().map_err(|_| anyhow!("Another server is using {}", self.folder.display()))?;
        Ok(FolderLock { _file: file })
    }

    /// Writes `ca.pem`, for agents to copy.
    pub fn publish_chain(&self, authority: &Authority) -> anyhow::Result<()> {
        write_file(&self.folder.join(CHAIN_FILE), authority.chain(), 0o644)?;
        self.chown_to_folder_owner()
    }

    /// Stores a new key beside the present one. The next opening puts it in place, if the database has switched to it
    /// by then.
    pub fn stage_key(&self, key: &Key) -> anyhow::Result<()> {
        self.write_key(STAGED_KEY_FILE, key)
    }

    pub fn remove_staged_key(&self) {
        fs::remove_file(self.folder.join(STAGED_KEY_FILE)).ok();
    }

    /// Reads a key from a file, and decrypts it with the passphrase if it is encrypted.
    pub fn read_key(&self, path: &Path) -> anyhow::Result<Key> {
        self.open_key(path, &read_text(path)?)
    }

    /// Parses a key, and decrypts it if it is encrypted. `path` only names the key in errors.
    pub fn open_key(&self, path: &Path, pem: &str) -> anyhow::Result<Key> {
        Key::read(pem, self.passphrase()?.as_deref()).map_err(|error| {
            let hint =
                if matches!(error, thenward_pki::Error::NeedsPassphrase) { " (--key-passphrase-file)" } else { "" };
            anyhow!("Cannot use {}: {error}{hint}", path.display())
        })
    }

    /// Reads or creates the CA's key. It also gives the chain, which is empty unless the database is new and needs it.
    async fn load_ca(&self, store: &Store, first_ca: Option<&Authority>) -> anyhow::Result<(Arc<Key>, String)> {
        let key_file = self.folder.join(KEY_FILE);
        let staged_key_file = self.folder.join(STAGED_KEY_FILE);
        let chain_file = self.folder.join(CHAIN_FILE);
        // The writer lock makes two commands that find a new folder at once agree on one CA.
        let mut write = store.write().await?;
        let recorded_fingerprint = recorded_key(&mut write).await?;
        if recorded_fingerprint.is_none() && !chain_file.exists() {
            ensure!(
                !key_file.exists(),
                "{} is there, but its {CHAIN_FILE} and its database are not. Restore those, or remove it",
                key_file.display()
            );
            let generated = Authority::generate(write.now())?;
            let authority = first_ca.unwrap_or(&generated);
            self.write_key(KEY_FILE, authority.key())?;
            // The file also holds the CRLs of the CAs above this one, until the database has them.
            write_file(&chain_file, &[authority.chain(), authority.upper_lists()].concat(), 0o644)?;
            return Ok((authority.key().clone(), read_text(&chain_file)?));
        }
        // The lock is released now, because decrypting a key is slow.
        drop(write);

        if staged_key_file.exists() && Some(self.read_key(&staged_key_file)?.fingerprint()) == recorded_fingerprint {
            fs::copy(&key_file, key_file.with_added_extension("replaced"))
                .and_then(|_| fs::rename(&staged_key_file, &key_file))
                .map_err(|error| unwritable(&key_file, error))?;
        }
        ensure!(key_file.exists(), "There is no {}. {WRONG_KEY_ADVICE}", key_file.display());
        let key = self.read_key(&key_file)?;
        let is_new_database = recorded_fingerprint.is_none();
        ensure!(
            is_new_database || recorded_fingerprint == Some(key.fingerprint()),
            "{} holds another CA: {WRONG_KEY_ADVICE}",
            self.folder.display()
        );
        self.protect_key(&key_file, &key)?;
        let chain = if is_new_database { read_text(&chain_file)? } else { String::new() };
        Ok((Arc::new(key), chain))
    }

    /// Encrypts a key that is in the clear, if there is a passphrase, and keeps others from reading it.
    fn protect_key(&self, path: &Path, key: &Key) -> anyhow::Result<()> {
        if self.key_passphrase_file.is_some() && !Key::is_encrypted(&read_text(path)?) {
            self.write_key(KEY_FILE, key)?;
            tracing::warn!("{} is now encrypted, and useless without its passphrase", path.display());
        }
        if fs::metadata(path)?.permissions().mode() & 0o077 != 0 {
            let refusal = |error| {
                anyhow!("Other users can read {}, and its permissions cannot be changed: {error}", path.display())
            };
            fs::set_permissions(path, fs::Permissions::from_mode(0o600)).map_err(refusal)?;
            tracing::warn!("Other users could read {}. Now only its owner can", path.display());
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

/// This process's variables. With the packages' config file, a command also gets those that the server has.
fn variables_for(config_file: Option<&Path>) -> BTreeMap<String, String> {
    let is_packaged = config_file == Some(Path::new(DEFAULT_CONFIG_FILE));
    // The server may be unable to read the file, which systemd has read for it.
    let text = is_packaged.then(|| read_text(Path::new(ENVIRONMENT_FILE)).ok()).flatten().unwrap_or_default();
    let of_unit = thenward_files::key_value::assignments(&text).map(|it| (it.key.to_owned(), it.value.to_owned()));
    let own = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    of_unit.chain(own).collect()
}

/// Creates a folder that other users may enter, to read `ca.pem`. Each secret in it is a file that only its owner can
/// read.
pub fn create_folder(folder: &Path) -> anyhow::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder).map_err(|error| unwritable(folder, error))
}

/// Replaces a file whole or not at all, with an error that names the file.
pub fn write_file(path: &Path, content: &str, mode: u32) -> anyhow::Result<()> {
    thenward_files::replace(path, content, mode).map_err(|error| unwritable(path, error))
}

fn unwritable(path: &Path, error: std::io::Error) -> anyhow::Error {
    anyhow!("Cannot write to {}: {error}", path.display())
}
