//! One folder of tasks and their metadata.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use thenward_model::core::name::NameKind;
use thenward_model::core::text::shorten;

use super::metadata::Metadata;
use crate::files::list_folder;

const MAX_METADATA_BYTES: u64 = 1 << 20;
/// The extensions of documentation, which Bolt never takes for a task.
const DOCUMENT_EXTENSIONS: [&str; 2] = ["md", "conf"];
/// The extensions of the copies that people, editors and package managers leave beside a file.
const LEFTOVER_EXTENSIONS: [&str; 11] =
    ["bak", "backup", "new", "old", "orig", "rej", "swp", "tmp", "rpmnew", "rpmorig", "rpmsave"];
const LEFTOVER_EXTENSION_PREFIXES: [&str; 3] = ["dpkg-", "ucf-", "puppet-"];

pub struct TaskFolder {
    path: PathBuf,
    /// The files directly in the folder, sorted.
    files: Vec<PathBuf>,
}

impl TaskFolder {
    pub fn read(path: &Path) -> Self {
        let mut files: Vec<_> = list_folder(path).filter(|path| path.is_file()).collect();
        files.sort();
        Self { path: path.to_owned(), files }
    }

    /// Lists the names that a program or a metadata file has.
    pub fn task_names(&self) -> BTreeSet<String> {
        self.files.iter().filter_map(|file| task_name(file)).map(str::to_owned).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.iter().any(|file| task_name(file) == Some(name))
    }

    /// Reads a task's metadata. A broken file is an error, since it may be what marks a parameter as sensitive.
    pub fn metadata(&self, name: &str) -> Result<Metadata, String> {
        let is_own = |file: &&PathBuf| task_name(file) == Some(name) && extension(file) == "json";
        let Some(file) = self.files.iter().find(is_own) else { return Ok(Metadata::default()) };
        let unreadable = |why: &dyn std::fmt::Display| format!("{name}.json cannot be read: {why}");
        if file.metadata().is_ok_and(|file| file.len() > MAX_METADATA_BYTES) {
            return Err(unreadable(&format!("it is larger than {} MiB", MAX_METADATA_BYTES >> 20)));
        }
        let bytes = std::fs::read(file).map_err(|error| unreadable(&error))?;
        match thenward_files::decode_lossy(&bytes).trim() {
            "" => Ok(Metadata::default()),
            // Some published metadata has a key twice. A `Value` keeps the last, as Puppet does.
            json => serde_json::from_str(json).and_then(serde_json::from_value).map_err(|error| unreadable(&error)),
        }
    }

    /// Finds the file that the metadata names, or else the one program that has the task's name.
    pub fn implementation(&self, name: &str, named: Option<&str>) -> Result<PathBuf, String> {
        let folder = self.path.display();
        if let Some(named) = named {
            let file = self.files.iter().find(|file| file.file_name().is_some_and(|own| own == named));
            return file
                .cloned()
                .ok_or_else(|| format!("{name}.json names “{}”, which is not in {folder}", shorten(named, 200)));
        }
        let is_program = |file: &&PathBuf| task_name(file) == Some(name) && extension(file) != "json";
        let mut programs: Vec<_> = self.files.iter().filter(is_program).collect();
        if programs.len() > 1 {
            programs.retain(|file| extension(file) != "ps1");
        }
        match programs.as_slice() {
            [] => Err(format!("{folder} has {name}.json, and no program for it")),
            [file] => Ok(file.to_path_buf()),
            several => {
                let names: Vec<_> = several.iter().filter_map(|file| file.file_name()?.to_str()).collect();
                Err(format!(
                    "{folder} has {}. Remove all but one, or name one under “implementations” in {name}.json",
                    names.join(" and ")
                ))
            }
        }
    }
}

/// Returns the name of the task that a file belongs to, if it belongs to one.
fn task_name(path: &Path) -> Option<&str> {
    let extension = extension(path);
    let is_leftover = LEFTOVER_EXTENSIONS.contains(&extension.as_str())
        || LEFTOVER_EXTENSION_PREFIXES.iter().any(|prefix| extension.starts_with(prefix))
        || extension.ends_with('~');
    let name = path.file_stem()?.to_str()?;
    let is_valid = NameKind::Task.check(name).is_ok() && !name.contains(':');
    (is_valid && !is_leftover && !DOCUMENT_EXTENSIONS.contains(&extension.as_str())).then_some(name)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
