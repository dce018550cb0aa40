//! The tasks folder, laid out as Bolt lays out a module's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use thenward_model::core::name::NameKind;
use thenward_model::executions::task::Task;

const NEVER_TASKS: [&str; 3] = ["json", "md", "conf"];
/// What editors and package managers leave beside a file.
const LEFTOVERS: [&str; 5] = ["bak", "orig", "swp", "rpmsave", "dpkg-old"];

/// What `NAME.json` says.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub description: Option<String>,
    pub supports_noop: bool,
    pub input_method: Option<String>,
    pub parameters: Option<BTreeMap<String, thenward_model::executions::task::TaskParameter>>,
    private: bool,
}

/// As the server is told of them, without the defaults of sensitive parameters.
pub fn list(folder: &Path) -> Vec<Task> {
    let describe = |name: String| {
        let Metadata { description, supports_noop, parameters, private, .. } =
            metadata(folder, &name).unwrap_or_default();
        let mut parameters = parameters.unwrap_or_default();
        parameters.values_mut().filter(|parameter| parameter.sensitive).for_each(|parameter| parameter.default = None);
        (!private).then_some(Task { name, description, supports_noop, parameters })
    };
    scan(folder).into_keys().filter_map(describe).collect()
}

/// A broken file is an error, since it may be what says that a parameter is sensitive.
pub fn metadata(folder: &Path, name: &str) -> Result<Metadata, String> {
    let Ok(json) = fs::read(folder.join(format!("{name}.json"))) else { return Ok(Metadata::default()) };
    serde_json::from_str(&thenward_files::decode_lossy(&json))
        .map_err(|error| format!("{name}.json cannot be read: {error}"))
}

/// Only ever a file that is directly in the folder, whatever the name holds.
pub fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    scan(folder).remove(name)
}

/// Each task's file. Where a task has several, the first in the alphabet.
fn scan(folder: &Path) -> BTreeMap<String, PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files.into_iter().rev().filter(|path| path.is_file()).filter_map(|path| Some((task_name(&path)?, path))).collect()
}

fn task_name(path: &Path) -> Option<String> {
    let extension = path.extension().unwrap_or_default().to_str()?.to_ascii_lowercase();
    let is_other = NEVER_TASKS.iter().chain(&LEFTOVERS).any(|other| *other == extension) || extension.ends_with('~');
    let name = path.file_stem()?.to_str()?;
    (!is_other && NameKind::Task.check(name).is_ok()).then(|| name.to_owned())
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
