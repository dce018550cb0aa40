//! Replaces files so that a crash or a power cut leaves either the old content or the new.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::NamedTempFile;

/// Creates or replaces a file atomically. The new file has `mode`, less the umask.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    let draft = write_draft(path, content.as_ref(), mode)?;
    persist(draft, path)
}

/// Replaces a file atomically, and keeps its owner and mode. If there is no such file, it gets exactly `new_mode`.
pub fn replace_keeping_access(path: &Path, content: impl AsRef<[u8]>, new_mode: u32) -> io::Result<()> {
    let draft = write_draft(path, content.as_ref(), 0o600)?;
    let permissions = match fs::metadata(path) {
        Ok(old) => {
            fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
            old.permissions()
        }
        Err(_) => Permissions::from_mode(new_mode),
    };
    draft.as_file().set_permissions(permissions)?;
    persist(draft, path)
}

/// Flushes the folder that holds `path`, so that the file's name survives a power cut.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// Writes a temporary file beside `path`, which is removed if it is dropped.
fn write_draft(path: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    // `create_new` follows no link that the folder's owner may have left. Opening and writing the file here also
    // keeps its random name out of error messages.
    let create = |draft: &Path| File::options().write(true).create_new(true).mode(mode).open(draft);
    let draft = tempfile::Builder::new().suffix(".new").make_in(parent(path), create)?;
    draft.as_file().write_all(content)?;
    Ok(draft)
}

/// Flushes `draft`, and moves it to `path`, which must be in the same folder. This is for content that is streamed.
pub fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_parent(path)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode_of(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_replaced_file_has_the_new_content_and_mode() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key.pem");
        replace(&path, "old", 0o644).unwrap();
        replace(&path, "new", 0o600).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(mode_of(&path), 0o600);
    }

    #[test]
    fn the_mode_can_be_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cert.pem");
        replace_keeping_access(&path, "old", 0o660).unwrap();
        replace_keeping_access(&path, "new", 0o644).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(mode_of(&path), 0o660);
    }

    #[test]
    fn a_failure_leaves_no_draft_behind() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("taken");
        fs::create_dir(&path).unwrap();
        assert!(replace(&path, "new", 0o600).is_err());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_bare_name_is_in_the_working_folder() {
        assert_eq!(parent(Path::new("ca.pem")), Path::new("."));
    }
}
