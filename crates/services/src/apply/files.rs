//! Finds out which definition each file of a folder holds.

use std::collections::BTreeMap;

use serde_json::json;
use strum::VariantArray;
use thenward_core::{Actor, Error, Result};
use thenward_fleet::RoleEdit;
use thenward_model::core::apply::{Kind, MAX_FILES, POLICY_FILE, ROLES_FILE};
use thenward_model::core::text::shorten;

use super::{Id, POLICY_NAME, Problems};

pub(super) struct File {
    pub path: String,
    pub text: String,
}

/// Gives the file of each definition. A role of `roles.yaml` gets a text of its own.
pub(super) fn identify(actor: &Actor, files: &BTreeMap<String, String>) -> Result<BTreeMap<Id, File>> {
    if files.is_empty() || files.len() > MAX_FILES {
        return Err(Error::Invalid(format!("Give from 1 to {MAX_FILES} files to apply")));
    }
    let mut found = BTreeMap::new();
    let mut problems = Problems::default();
    for (path, text) in files {
        for (id, text) in problems.note(path, definitions_in(actor, path, text))?.into_iter().flatten() {
            if let Some(other) = found.insert(id.clone(), File { path: path.clone(), text }) {
                problems.add(path, &format!("The {id} is defined in {} too", other.path));
            }
        }
    }
    problems.refuse()?;
    Ok(found)
}

fn definitions_in(actor: &Actor, path: &str, text: &str) -> Result<Vec<(Id, String)>> {
    // An export that failed leaves an empty file, which would otherwise take every class from a role.
    if text.trim().is_empty() {
        return Err(Error::Invalid("The file is empty. For a definition with nothing in it, write {}".into()));
    }
    let path = path.strip_suffix(".yml").map_or(path.to_owned(), |stem| format!("{stem}.yaml"));
    if path == POLICY_FILE {
        return Ok(vec![(Id::new(Kind::Policy, POLICY_NAME), text.to_owned())]);
    }
    if path == ROLES_FILE {
        let roles = RoleEdit::read_all(actor, text)?;
        return Ok(roles.iter().map(|(name, role)| (Id::new(Kind::Role, name), json!(role).to_string())).collect());
    }
    let in_folder = |(folder, file): (&str, &str)| {
        let id = Id::new(Kind::of_folder(folder)?, &shorten(file.strip_suffix(".yaml")?, 300));
        Some(vec![(id, text.to_owned())])
    };
    path.split_once('/').and_then(in_folder).ok_or_else(|| {
        let folders: Vec<_> = Kind::VARIANTS.iter().filter_map(|kind| kind.folder()).collect();
        Error::Invalid(format!(
            "A file must be {ROLES_FILE}, {POLICY_FILE}, or NAME.yaml in one of {}",
            folders.join(", ")
        ))
    })
}
