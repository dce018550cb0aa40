//! `thenward ca`: taking over a Puppet CA, and extending ours.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use thenward_pki::{Authority, Issued, Request, Revocations};
use thenward_services::{Actor, CaImport};
use thenward_wire::puppet_ca::read_inventory;

use crate::config::read_text;
use crate::data::{DataFolder, DataOptions};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Import a Puppet CA, so that no node has to enrol again. Run it again to import that CA's later changes
    Import {
        /// Puppet's cadir, which holds ca_crt.pem. Nothing in it is changed
        #[arg(value_name = "FOLDER")]
        from: PathBuf,
        #[command(flatten)]
        data: DataOptions,
        /// Replace Thenward's current CA even though it has issued certificates that are still valid
        #[arg(long)]
        replace: bool,
    },
    /// Make the CA's certificate valid for 15 years from now, with the same key
    Extend {
        #[command(flatten)]
        data: DataOptions,
        /// For an imported CA, the key of the root CA that signed it: Puppet's root_key.pem. The key is not stored
        #[arg(long, value_name = "FILE")]
        root_key: Option<PathBuf>,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Import { from, data, replace } => import(&from, &data.read()?.0, replace).await,
            Self::Extend { data, root_key } => {
                let (data, _) = data.read()?;
                let root_key = root_key.map(|path| data.read_key(&path)).transpose()?;
                let application = data.open().await?;
                application.services.authorities.extend_ca(&Actor::CommandLine, root_key.as_ref()).await?;
                data.publish_chain(&application.tls.authority())?;
                println!("The CA is extended. Run the workflow refresh-crl to give its certificate to Puppet 7 nodes");
                Ok(())
            }
        }
    }
}

async fn import(from: &Path, data: &DataFolder, replace: bool) -> anyhow::Result<()> {
    let import = read_folder(from, data)?;
    let key = import.authority.key().clone();
    let application = data.open_for_import(&import.authority).await?;
    let replaces_key = application.tls.authority().key().fingerprint() != key.fingerprint();
    // A running server would go on signing with the old key, so none may run while the key is replaced.
    let mut _folder_lock = None;
    if replaces_key {
        _folder_lock = Some(data.lock().map_err(|error| anyhow!("{error}. Stop that server first"))?);
        data.stage_key(&key)?;
    }
    let imported = application.services.authorities.import_ca(&Actor::CommandLine, import, replace).await;
    application.core.store().close().await;
    // Opening again puts the staged key in place, if the import has switched the database to it.
    let application = data.open().await?;
    data.remove_staged_key();
    data.publish_chain(&application.tls.authority())?;
    println!("Imported {}", imported?);
    Ok(())
}

fn read_folder(from: &Path, data: &DataFolder) -> anyhow::Result<CaImport> {
    let chain_file = from.join("ca_crt.pem");
    let advice = "`puppet config print cadir` names the folder";
    ensure!(exists(&chain_file)?, "{} has no ca_crt.pem. {advice}", from.display());
    let chain = read_text(&chain_file)?;
    let lists = read_text(&from.join("ca_crl.pem"))?;
    let key = data.read_key(&from.join("ca_key.pem"))?;
    let unusable = |error| anyhow!("Cannot use the CA in {}: {error}", from.display());
    let authority = Authority::new(key.into(), &chain, &lists).map_err(unusable)?;
    let revoked = Revocations::read(authority.chain(), &lists).map_err(unusable)?.of_signing_ca().cloned();
    let revoked = revoked.ok_or_else(|| anyhow!("ca_crl.pem has no CRL of the CA that ca_key.pem belongs to"))?;
    let issued = read_each(&from.join("signed"), |pem| {
        let issued = Issued::read(&pem)?;
        ensure!(authority.is_issuer_of(&issued.peer), "another CA signed it");
        Ok(issued)
    })?;
    let requests = read_each(&from.join("requests"), |pem| Ok((Request::parse(pem.as_bytes())?, pem)))?;
    let inventory_file = from.join("inventory.txt");
    let inventory = if exists(&inventory_file)? { read_inventory(&read_text(&inventory_file)?) } else { Vec::new() };
    Ok(CaImport { authority, revoked, issued, inventory, requests })
}

/// Says whether a path exists. Unlike [`Path::exists`], it fails with the cause if that cannot be found out.
fn exists(path: &Path) -> anyhow::Result<bool> {
    path.try_exists().map_err(|error| {
        let is_denied = error.kind() == ErrorKind::PermissionDenied;
        let advice = if is_denied { ". Run this as root, or import a copy that this user can read" } else { "" };
        anyhow!("Cannot read {}: {error}{advice}", path.display())
    })
}

/// Reads each PEM file in a folder. A file that `read` refuses is named on standard error, and left out.
fn read_each<T>(folder: &Path, read: impl Fn(String) -> anyhow::Result<T>) -> anyhow::Result<Vec<T>> {
    if !exists(folder)? {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for file in fs::read_dir(folder).map_err(|error| anyhow!("Cannot read {}: {error}", folder.display()))? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pem")) {
            match read(read_text(&path)?) {
                Ok(item) => found.push(item),
                Err(why) => eprintln!("Left out {}: {why}", path.display()),
            }
        }
    }
    Ok(found)
}
