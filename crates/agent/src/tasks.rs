//! The tasks folder, laid out as Bolt lays out a module's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use thenward_model::core::name::NameKind;
use thenward_model::executions::task::{Task, TaskParameter};

use crate::files::list_folder;

/// The extensions of metadata and documentation, which Bolt never takes for a task.
const DATA_EXTENSIONS: [&str; 3] = ["json", "md", "conf"];
/// The extensions of the copies that editors and package managers leave beside a file.
const BACKUP_EXTENSIONS: [&str; 5] = ["bak", "orig", "swp", "rpmsave", "dpkg-old"];

/// The content of a task's `NAME.json`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub description: Option<String>,
    pub supports_noop: bool,
    pub input_method: Option<String>,
    pub parameters: Option<BTreeMap<String, TaskParameter>>,
    private: bool,
}

/// Lists the tasks for the server, without private tasks and without the defaults of sensitive parameters.
pub fn list(folder: &Path) -> Vec<Task> {
    let mut tasks = Vec::new();
    for name in files_by_task(folder).into_keys() {
        let Metadata { description, supports_noop, parameters, private, .. } =
            metadata(folder, &name).unwrap_or_default();
        if private {
            continue;
        }
        let mut parameters = parameters.unwrap_or_default();
        for parameter in parameters.values_mut().filter(|parameter| parameter.sensitive) {
            parameter.default = None;
        }
        tasks.push(Task { name, description, supports_noop, parameters });
    }
    tasks
}

/// Reads a task's metadata. A broken file is an error, since it may be what marks a parameter as sensitive.
pub fn metadata(folder: &Path, name: &str) -> Result<Metadata, String> {
    let Ok(json) = fs::read(folder.join(format!("{name}.json"))) else { return Ok(Metadata::default()) };
    serde_json::from_str(&thenward_files::decode_lossy(&json))
        .map_err(|error| format!("{name}.json cannot be read: {error}"))
}

/// Finds a task's file. The result is always directly in `folder`, whatever `name` holds.
pub fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    files_by_task(folder).remove(name)
}

/// Maps each task's name to its file. Where a task has several files, the first in the alphabet is used.
fn files_by_task(folder: &Path) -> BTreeMap<String, PathBuf> {
    let mut paths: Vec<_> = list_folder(folder).filter(|path| path.is_file()).collect();
    paths.sort();
    let mut files = BTreeMap::new();
    for path in paths {
        if let Some(name) = task_name(&path) {
            files.entry(name).or_insert(path);
        }
    }
    files
}

/// Returns the name of the task that a file holds, if it holds one.
fn task_name(path: &Path) -> Option<String> {
    let extension = path.extension().unwrap_or_default().to_str()?.to_ascii_lowercase();
    let is_data = DATA_EXTENSIONS.contains(&extension.as_str());
    let is_backup = BACKUP_EXTENSIONS.contains(&extension.as_str()) || extension.ends_with('~');
    let name = path.file_stem()?.to_str()?;
    (!is_data && !is_backup && NameKind::Task.check(name).is_ok()).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_and_leftovers_are_not_tasks() {
        let folder = tempfile::tempdir().unwrap();
        for file in ["drain.bak", "drain.json", "drain.sh", "drain.sh~", "README.MD", "ping", "old.sh.orig", ".hidden"]
        {
            fs::write(folder.path().join(file), "").unwrap();
        }
        assert_eq!(list(folder.path()).into_iter().map(|task| task.name).collect::<Vec<_>>(), ["drain", "ping"]);
        assert_eq!(find(folder.path(), "drain"), Some(folder.path().join("drain.sh")));
        assert_eq!(find(folder.path(), "../drain"), None);
    }
}
