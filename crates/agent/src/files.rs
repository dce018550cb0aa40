//! Files that must survive a power cut, and programs on the PATH.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

/// Replaces a file whole or not at all. Only its owner can read it.
pub fn write_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, content, |_| Ok(()))
}

/// The same, keeping its owner and mode, since a Puppet Server is not root. A new file gets `mode`.
pub fn replace_for_puppet(path: &Path, content: &str, mode: u32) -> anyhow::Result<()> {
    let like_the_old = |file: &File| match fs::metadata(path) {
        Ok(old) => {
            fchown(file, Some(old.uid()), Some(old.gid())).and_then(|()| file.set_permissions(old.permissions()))
        }
        Err(_) => file.set_permissions(fs::Permissions::from_mode(mode)),
    };
    let writing =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| replace(path, content.as_bytes(), like_the_old));
    anyhow::Context::with_context(writing, || format!("Cannot write {}", path.display()))
}

fn replace(path: &Path, content: &[u8], finish: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_extension(format!("{}.new", std::process::id()));
    // Anew, so that no link which the folder's owner has left there is followed.
    fs::remove_file(&draft).ok();
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(content)?;
    finish(&file)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    sync_folder_of(path)
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

/// Looks on the PATH, then where Puppet's and Chef's own packages install, and among the system's programs.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path)
        .chain(["/opt/puppetlabs/bin", "/opt/chef/bin", "/opt/cinc/bin", "/usr/sbin", "/sbin"].map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|file| file.is_absolute() && file.is_file())
}
