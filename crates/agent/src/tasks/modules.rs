//! The modules on a modulepath, and the files that tasks take from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::MAX_FILES;
use super::metadata::ModulePath;
use crate::files::list_folder;

/// A symbolic link can make a folder hold itself, so the search for files stops at this depth.
const MAX_DEPTH: usize = 20;

/// The folders that hold modules. Of two modules with one name, that in the earlier folder counts.
pub struct Modules<'a>(pub Vec<&'a Path>);

impl Modules<'_> {
    /// Maps each module's name to its folder.
    pub fn all(&self) -> BTreeMap<String, PathBuf> {
        let named = |root: PathBuf| Some((root.file_name()?.to_str()?.to_owned(), root));
        let found = self.0.iter().rev().flat_map(|folder| list_folder(folder)).filter_map(named);
        found.filter(|(name, root)| is_module_name(name) && root.is_dir()).collect()
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.0.iter().map(|folder| folder.join(name)).find(|root| is_module_name(name) && root.is_dir())
    }

    /// Lists the file or the folder's files that an entry of `files` names, each with its path below `_installdir`.
    pub fn files_named(&self, named: &ModulePath<'_>) -> Result<Vec<(PathBuf, PathBuf)>, String> {
        let ModulePath { text, module, inner } = named;
        let root = self.find(module);
        let root = root.ok_or_else(|| format!("The task needs {text}, and the modulepath has no module {module}"))?;
        let mut files = Vec::new();
        let mut to_visit = vec![(PathBuf::from(text), root.join(inner), 0)];
        let mut visited = 0;
        while let Some((installed, source, depth)) = to_visit.pop() {
            if !source.exists() {
                return Err(format!("The task needs {}, and there is no {}", installed.display(), source.display()));
            }
            require_within(&root, &source)?;
            visited += 1;
            if depth > MAX_DEPTH || visited > 2 * MAX_FILES {
                return Err(format!(
                    "{text} has more than {MAX_FILES} files, or is more than {MAX_DEPTH} folders deep"
                ));
            }
            if source.is_file() {
                files.push((installed, source));
                continue;
            }
            for child in list_folder(&source) {
                to_visit.push((installed.join(child.file_name().unwrap_or_default()), child, depth + 1));
            }
        }
        Ok(files)
    }
}

/// Fails if `path` is a symbolic link that leads out of the module at `root`.
pub fn require_within(root: &Path, path: &Path) -> Result<(), String> {
    match (root.canonicalize(), path.canonicalize()) {
        (Ok(root), Ok(target)) if target.starts_with(&root) => Ok(()),
        _ => Err(format!("{} points outside its module, so the task was not run", path.display())),
    }
}

fn is_module_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}
