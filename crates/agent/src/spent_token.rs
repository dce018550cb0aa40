//! Removes the enrolment token from the node's disk once the node has a certificate, since it may have uses left.

use std::path::Path;
use std::{fs, io};

use thenward_files::{key_value, read_text, replace_keeping_access};

/// The file from which the package's unit takes the agent's variables.
const PACKAGE_ENVIRONMENT_FILE: &str = "/etc/thenward-agent/environment";
const TOKEN_VARIABLE: &str = "THENWARD_TOKEN";

/// Removes `token` from where the bootstrap script and the package keep one. Both keep `ca_file` in the same folder.
///
/// A file that does not hold this very token is left alone.
pub fn remove(token: &str, ca_file: &Path) {
    let warn = |path: &Path, outcome: io::Result<()>| {
        if let Err(error) = outcome {
            tracing::warn!("Cannot remove the enrolment token from {}: {error}", path.display());
        }
    };
    let token_file = ca_file.with_file_name("token");
    warn(&token_file, remove_file(token, &token_file));
    for path in [&ca_file.with_file_name("environment"), Path::new(PACKAGE_ENVIRONMENT_FILE)] {
        warn(path, remove_variable(token, path));
    }
}

fn remove_file(token: &str, path: &Path) -> io::Result<()> {
    let holds_token = read_text(path).is_ok_and(|text| text.trim() == token);
    if holds_token { fs::remove_file(path) } else { Ok(()) }
}

fn remove_variable(token: &str, path: &Path) -> io::Result<()> {
    let Ok(text) = read_text(path) else { return Ok(()) };
    let sets_token = |line: &str| {
        key_value::assignment(line.trim()).is_some_and(|found| found.key == TOKEN_VARIABLE && found.value == token)
    };
    let kept: String = text.split_inclusive('\n').filter(|line| !sets_token(line)).collect();
    if kept == text { Ok(()) } else { replace_keeping_access(path, &kept, 0o600) }
}
