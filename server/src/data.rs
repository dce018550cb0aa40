//! The data folder: the CA's files, and the database unless that is elsewhere.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use thenward_pki::{Authority, KeyAndCertificate};
use thenward_services::Services;
use thenward_store::{Location, Store};

const CA_FINGERPRINT: &str = "ca_fingerprint";

#[derive(Clone, clap::Args)]
pub struct Data {
    /// The folder for the CA and the SQLite database
    #[arg(long = "data", value_name = "DIR")]
    pub folder: PathBuf,
    /// Use PostgreSQL, as postgres://USER@HOST/DATABASE
    #[arg(long, value_name = "URL", env = "THENWARD_DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<String>,
}

impl Data {
    /// Creates whatever is missing, and migrates.
    pub async fn open(&self) -> anyhow::Result<(Services, Store)> {
        create_folder(&self.folder)?;
        let location = match &self.database_url {
            Some(url) => Location::from_url(url).map_err(|why| anyhow!("The database URL is not valid: {why}"))?,
            None => Location::in_folder(&self.folder),
        };
        let store =
            Store::open(&location).await.map_err(|error| anyhow!("Cannot open the database at {location}: {error}"))?;
        let authority = self.authority(&store).await?;
        Ok((Services::new(store.clone(), authority), store))
    }

    /// Held for as long as the server runs.
    pub fn lock(&self) -> anyhow::Result<File> {
        create_folder(&self.folder)?;
        let lock = File::create(self.folder.join("serve.lock")).map_err(|error| unwritable(&self.folder, error))?;
        lock.try_lock().map_err(|_| anyhow!("Another server is using {}", self.folder.display()))?;
        Ok(lock)
    }

    /// Under the writer lock, so that two commands on a new folder agree on one CA.
    async fn authority(&self, store: &Store) -> anyhow::Result<Authority> {
        let (key, certificate) = (self.folder.join("ca.key"), self.folder.join("ca.pem"));
        let mut write = store.write().await?;
        let known = write.setting(CA_FINGERPRINT).await?;
        if known.is_none() && !certificate.exists() {
            let new = Authority::generate(write.now())?;
            write_file(&key, &new.key, 0o600)?;
            write_file(&certificate, &new.certificate, 0o644)?;
        }
        let advice = "ca.pem and ca.key must be the ones that this database was first used with";
        let read = |path: &Path| {
            fs::read_to_string(path).map_err(|error| anyhow!("Cannot read {}: {error}. {advice}", path.display()))
        };
        let files = KeyAndCertificate { key: read(&key)?, certificate: read(&certificate)? };
        let authority = Authority::load(&files)
            .map_err(|error| anyhow!("Cannot use the CA in {}: {error}", self.folder.display()))?;
        match known {
            Some(known) if known != authority.fingerprint() => {
                bail!("{} holds another CA: {advice}", self.folder.display())
            }
            Some(_) => {}
            None => write.setting_put(CA_FINGERPRINT, authority.fingerprint()).await?,
        }
        write.commit().await?;
        Ok(authority)
    }
}

/// Others may pass through it, to read `ca.pem`. Every secret in it is a file of the owner's alone.
pub fn create_folder(folder: &Path) -> anyhow::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder).map_err(|error| unwritable(folder, error))
}

/// Replaces a file whole or not at all.
pub fn write_file(path: &Path, content: &str, mode: u32) -> anyhow::Result<()> {
    let draft = path.with_added_extension("new");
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
