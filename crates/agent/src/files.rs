//! Writes the agent's and Puppet's files, and finds programs.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;

/// Atomically creates or replaces a file that only its owner can read.
pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    thenward_files::replace(path, content, 0o600)
}

/// Atomically replaces one of Puppet's files. It keeps its owner and mode, since a Puppet Server does not run as root.
pub fn replace_for_puppet(path: &Path, content: &str, new_mode: u32) -> anyhow::Result<()> {
    let write = || {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        thenward_files::replace_keeping_access(path, content, new_mode)
    };
    write().with_context(|| format!("Cannot write {}", path.display()))
}

/// Returns the paths in a folder. A folder that cannot be read counts as empty.
pub fn list_folder(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Finds a program on the PATH, where Puppet's and Chef's own packages install, or among the system's programs.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path)
        .chain(["/opt/puppetlabs/bin", "/opt/chef/bin", "/opt/cinc/bin", "/usr/sbin", "/sbin"].map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|file| file.is_absolute() && file.is_file())
}
