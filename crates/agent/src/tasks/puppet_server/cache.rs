//! Keeps what a Puppet Server said of each task in `details`, and each file under its SHA-256 in `files`.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::client::{Details, RemoteFile};
use crate::files::{list_folder, write_private};

/// A file that no task names is kept this long, since a job may be about to use it.
const UNUSED_FILE_GRACE: Duration = Duration::from_secs(3600);

pub struct Cache<'a>(pub &'a Path);

impl Cache<'_> {
    pub fn task_names(&self) -> Vec<String> {
        let name = |path: PathBuf| Some(path.file_name()?.to_str()?.strip_suffix(".json")?.to_owned());
        list_folder(&self.0.join("details")).filter_map(name).collect()
    }

    /// Gives a task's details, and how long ago they were stored.
    pub fn details(&self, name: &str) -> Option<(Details, Duration)> {
        let path = self.details_path(name);
        Some((serde_json::from_slice(&fs::read(&path).ok()?).ok()?, age(&path)?))
    }

    pub fn put_details(&self, name: &str, details: &Details) -> Result<(), String> {
        store(&self.details_path(name), &serde_json::to_vec(details).unwrap_or_default())
    }

    pub fn remove_details(&self, name: &str) {
        fs::remove_file(self.details_path(name)).ok();
    }

    /// Gives the path of the file with this digest, if it is cached and still has that digest.
    pub fn file(&self, sha256: &str) -> Option<PathBuf> {
        let path = self.0.join("files").join(sha256);
        let is_digest = sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_digest && digest(&fs::read(&path).ok()?) == sha256).then_some(path)
    }

    /// Stores a file, and fails unless it has the digest that the server gave for it.
    pub fn put_file(&self, file: &RemoteFile, content: &[u8]) -> Result<PathBuf, String> {
        if digest(content) != file.sha256 {
            let name = &file.filename;
            return Err(format!(
                "{name} does not have the SHA-256 that the Puppet Server gave. A code deployment may be under way"
            ));
        }
        let path = self.0.join("files").join(&file.sha256);
        store(&path, content).map(|()| path)
    }

    /// Removes every other task, and the files that only those had.
    pub fn keep_only(&self, names: &BTreeSet<String>) {
        for name in self.task_names().iter().filter(|name| !names.contains(*name)) {
            self.remove_details(name);
        }
        let kept = names.iter().filter_map(|name| self.details(name)).flat_map(|(details, _)| details.files);
        let used: BTreeSet<_> = kept.map(|file| self.0.join("files").join(file.sha256)).collect();
        for path in list_folder(&self.0.join("files")).filter(|path| !used.contains(path)) {
            if age(&path).is_some_and(|age| age > UNUSED_FILE_GRACE) {
                fs::remove_file(path).ok();
            }
        }
    }

    fn details_path(&self, name: &str) -> PathBuf {
        self.0.join("details").join(format!("{name}.json"))
    }
}

fn store(path: &Path, content: &[u8]) -> Result<(), String> {
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        write_private(path, content)
    };
    write().map_err(|error| format!("Cannot write {}: {error}", path.display()))
}

fn digest(content: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, content))
}

fn age(path: &Path) -> Option<Duration> {
    Some(path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_is_used_only_while_it_has_its_digest() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(folder.path());
        let sha256 = digest(b"true");
        let file = json!({ "filename": "a.sh", "sha256": sha256, "size_bytes": 4, "uri": { "path": "/" } });
        let file: RemoteFile = serde_json::from_value(file).unwrap();
        assert!(cache.put_file(&file, b"false").unwrap_err().contains("does not have the SHA-256"));
        assert_eq!(cache.file(&sha256), None);
        let path = cache.put_file(&file, b"true").unwrap();
        assert_eq!(cache.file(&sha256).as_ref(), Some(&path));
        fs::write(path, "changed").unwrap();
        assert_eq!(cache.file(&sha256), None);
    }
}
