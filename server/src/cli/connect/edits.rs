//! Changes to Puppet's files, and the journal from which they are undone.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::config::read_text;
use crate::data::write_file;

const JOURNAL_FILE: &str = "thenward-connect.json";
const COPY_EXTENSION: &str = "before-thenward";

/// One file's text before and after a change. `None` means that the file does not exist.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// All that `thenward connect` has changed on this machine.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    #[serde(skip)]
    path: PathBuf,
    url: Option<String>,
    edits: Vec<Edit>,
}

pub fn read_if_present(path: &Path) -> anyhow::Result<Option<String>> {
    path.exists().then(|| read_text(path)).transpose()
}

impl Edit {
    pub fn diff(&self) -> String {
        let name = self.path.display().to_string();
        let [before, after] = [&self.before, &self.after].map(|text| text.as_deref().unwrap_or_default());
        TextDiff::from_lines(before, after).unified_diff().header(&name, &name).to_string()
    }

    pub fn reversed(&self) -> Self {
        Self { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }

    pub fn apply(&self) -> anyhow::Result<()> {
        let outcome = match &self.after {
            Some(text) => thenward_files::replace_keeping_access(&self.path, text, 0o644),
            None if self.path.exists() => fs::remove_file(&self.path),
            None => Ok(()),
        };
        outcome.map_err(|error| anyhow!("Cannot change {}: {error}", self.path.display()))
    }
}

impl Journal {
    pub fn read(confdir: &Path) -> anyhow::Result<Self> {
        let path = confdir.join(JOURNAL_FILE);
        let stored = read_if_present(&path)?.map(|text| serde_json::from_str::<Self>(&text)).transpose();
        let stored = stored.map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))?;
        Ok(Self { path, ..stored.unwrap_or_default() })
    }

    /// The address of the Thenward that this machine has been connected to.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// Adds edits that are about to be made, and keeps a copy of each file beside it.
    pub fn record(&mut self, url: &str, edits: &[Edit]) -> anyhow::Result<()> {
        self.url = Some(url.to_owned());
        for edit in edits {
            ensure!(
                read_if_present(&edit.path)? == edit.before,
                "{} was changed while this command was running",
                edit.path.display()
            );
            match self.edits.iter_mut().find(|earlier| earlier.path == edit.path && earlier.after == edit.before) {
                Some(earlier) => earlier.after = edit.after.clone(),
                // An undo must keep what someone else has changed since an earlier edit, so it goes back only to here.
                None => {
                    self.edits.retain(|earlier| earlier.path != edit.path);
                    self.edits.push(edit.clone());
                    if let Some(text) = &edit.before {
                        write_file(&edit.path.with_added_extension(COPY_EXTENSION), text, 0o600)?;
                    }
                }
            }
        }
        self.save()
    }

    /// The edits that put each file back. It fails if someone else has changed one of the files.
    pub fn edits_to_undo(&self) -> anyhow::Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for edit in &self.edits {
            let current = read_if_present(&edit.path)?;
            if current != edit.before {
                let (path, undone) = (edit.path.display(), edit.reversed().diff());
                ensure!(
                    current == edit.after,
                    "{path} has changed since it was connected, so nothing was undone. Make these changes by \
                     hand:\n{undone}"
                );
                edits.push(edit.reversed());
            }
        }
        Ok(edits)
    }

    pub fn save(&self) -> anyhow::Result<()> {
        write_file(&self.path, &serde_json::to_string_pretty(self)?, 0o600)
    }

    pub fn remove(self) -> anyhow::Result<()> {
        Ok(fs::remove_file(self.path)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undo_goes_back_over_several_runs_and_loses_no_change_by_a_person() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("puppet.conf");
        fs::write(&path, "first\n").unwrap();
        for text in ["second\n", "third\n"] {
            let edit = Edit { path: path.clone(), before: read_if_present(&path).unwrap(), after: Some(text.into()) };
            Journal::read(folder.path()).unwrap().record("https://t.test", std::slice::from_ref(&edit)).unwrap();
            edit.apply().unwrap();
        }
        let journal = Journal::read(folder.path()).unwrap();
        assert_eq!(journal.edits_to_undo().unwrap()[0].after.as_deref(), Some("first\n"));
        assert_eq!(read_text(&path.with_added_extension(COPY_EXTENSION)).unwrap(), "first\n");

        fs::write(&path, "theirs\n").unwrap();
        assert!(journal.edits_to_undo().err().unwrap().to_string().contains("has changed since"));
    }
}
