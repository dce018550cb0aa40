//! Turns the user-data that cloud-init has cached into facts, so that one image serves every role and environment.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use thenward_model::ca::enrolment::USER_DATA_KEY;
pub use thenward_wire::user_data::Facts;

use crate::files::write_private;

const FACTS_FILE: &str = "thenward_user_data.json";

/// What the agent takes from a machine's user-data.
#[derive(Default)]
pub struct UserData {
    pub facts: Facts,
    /// The enrolment token, which is kept out of the facts.
    pub token: Option<String>,
}

/// Reads the user-data. Returns `None` if the machine has none, or the agent may not read it.
pub fn read(path: &Path) -> anyhow::Result<Option<UserData>> {
    let context = || format!("Cannot read the user-data in {}", path.display());
    let file = match File::open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            return Ok(None);
        }
        opened => opened.with_context(context)?,
    };
    let mut facts = thenward_wire::user_data::read(file).with_context(context)?;
    let token = facts.remove(USER_DATA_KEY);
    Ok(Some(UserData { facts, token }))
}

/// Writes the facts where Facter finds them, also in Puppet's scheduled runs.
///
/// This replaces or removes the facts of the machine that the image was made on.
pub fn publish(facts: &Facts, folder: &Path) -> io::Result<()> {
    let path = folder.join(FACTS_FILE);
    if facts.is_empty() {
        return if path.exists() { fs::remove_file(path) } else { Ok(()) };
    }
    fs::create_dir_all(folder)?;
    write_private(&path, serde_json::to_vec_pretty(facts)?)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o644))
}

/// Reads the instance id from cloud-init's `data/instance-id`, beside the `instance` folder that holds the user-data.
pub fn instance_id(user_data: &Path) -> Option<String> {
    let folder = user_data.parent().filter(|folder| folder.ends_with("instance"))?;
    let content = thenward_files::read_text(folder.with_file_name("data").join("instance-id")).ok()?;
    let id = content.trim();
    // Where there is no cloud, cloud-init writes a placeholder.
    let is_placeholder = id.is_empty() || id.starts_with("iid-") || id == "nocloud";
    (!is_placeholder).then(|| id.to_owned())
}
