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

/// Its facts, and apart from them any enrolment token. None if the machine has no user-data.
pub fn read(path: &Path) -> anyhow::Result<Option<(Facts, Option<String>)>> {
    let file = match File::open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            return Ok(None);
        }
        opened => opened,
    };
    let reading = file.map_err(anyhow::Error::from).and_then(|file| Ok(thenward_wire::user_data::read(file)?));
    let mut facts = reading.with_context(|| format!("Cannot read the user-data in {}", path.display()))?;
    let token = facts.remove(USER_DATA_KEY);
    Ok(Some((facts, token)))
}

/// Writes them where Facter finds them, in Puppet's own runs too. Those of the machine that the image was made on go.
pub fn publish(facts: &Facts, folder: &Path) -> io::Result<()> {
    let path = folder.join(FACTS_FILE);
    if facts.is_empty() {
        return if path.exists() { fs::remove_file(path) } else { Ok(()) };
    }
    fs::create_dir_all(folder)?;
    write_private(&path, serde_json::to_vec_pretty(facts)?)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o644))
}

/// From cloud-init's `data/instance-id`, beside the `instance` folder that holds the user-data.
pub fn instance_id(user_data: &std::path::Path) -> Option<String> {
    let folder = user_data.parent().filter(|folder| folder.ends_with("instance"))?;
    let id = thenward_files::read_text(folder.with_file_name("data").join("instance-id")).ok()?;
    // What cloud-init says where there is no cloud.
    Some(id.trim().to_owned()).filter(|id| !id.is_empty() && !id.starts_with("iid-") && id != "nocloud")
}
