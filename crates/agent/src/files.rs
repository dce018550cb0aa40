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

/// Finds a program in one of the [`program_folders`].
pub fn find_program(name: &str) -> Option<PathBuf> {
    program_folders().into_iter().map(|folder| folder.join(name)).find(|file| file.is_absolute() && file.is_file())
}

/// Returns the PATH, followed by where Puppet's and Chef's own packages install, and by the system's folders.
pub fn program_folders() -> Vec<PathBuf> {
    let mut folders: Vec<_> = std::env::var_os("PATH").iter().flat_map(std::env::split_paths).collect();
    for folder in ["/opt/puppetlabs/bin", "/opt/chef/bin", "/opt/cinc/bin", "/usr/sbin", "/sbin", "/usr/bin", "/bin"] {
        if !folders.iter().any(|known| known == Path::new(folder)) {
            folders.push(folder.into());
        }
    }
    folders
}
