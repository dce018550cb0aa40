//! Lists the packages of a node's operating system, from dpkg or rpm.

use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use ring::digest::{SHA256, digest};
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::{MAX_MESSAGE_BYTES, PackageList};
use thenward_model::fleet::package::{self, Package, PackageReport};
use tokio::process::Command;
use tokio::time::timeout;

/// The shell script that lists the packages, on the agent's own machine or over SSH.
pub const SCRIPT: &str = include_str!("packages.sh");
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// The states in which dpkg remembers a package whose programs are gone.
const ABSENT_STATES: [&str; 2] = ["not-installed", "config-files"];
/// rpm lists each signing key as a package of this name.
const RPM_KEY: &str = "gpg-pubkey";
const RPM_DATABASES: [&str; 4] = [
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/usr/lib/sysimage/rpm/Packages.db",
];

/// Makes the list from the exit status of [`SCRIPT`], its standard output and its standard error.
///
/// The answer is `None` for a node that has neither dpkg nor rpm.
pub fn from_output(ended: anyhow::Result<(ExitStatus, [String; 2])>) -> Option<PackageList> {
    let mut packages = ended.map_err(|error| format!("{error:#}")).and_then(read_output);
    if packages.as_ref().is_ok_and(Vec::is_empty) {
        return None;
    }
    let json = serde_json::to_vec(&packages).expect("a list of texts is JSON");
    if json.len() > MAX_MESSAGE_BYTES / 2 {
        packages =
            Err(format!("The package list has {} bytes, and the limit is {}", json.len(), MAX_MESSAGE_BYTES / 2));
    }
    let hash = digest(&SHA256, &json);
    let digest = uuid::Uuid::from_slice(&hash.as_ref()[..16]).expect("a UUID has 16 bytes").simple().to_string();
    Some(PackageList { digest, packages })
}

/// Lists the packages of this machine.
pub(crate) async fn list_local() -> Option<PackageList> {
    let mut command = Command::new("sh");
    command.args(["-c", SCRIPT]).env_remove("THENWARD_TOKEN").stdin(Stdio::null()).kill_on_drop(true);
    let run = async {
        let output =
            timeout(TIMEOUT, command.output()).await.context("The package manager did not answer in time")??;
        let printed = [output.stdout, output.stderr].map(|bytes| thenward_files::decode_lossy(&bytes).into_owned());
        Ok((output.status, printed))
    };
    from_output(run.await)
}

/// When this machine's database of packages last changed.
pub(crate) fn database_changed_at() -> Option<SystemTime> {
    let dpkg = std::env::var_os("DPKG_ADMINDIR").map_or_else(|| PathBuf::from("/var/lib/dpkg"), PathBuf::from);
    let files = RPM_DATABASES.into_iter().map(PathBuf::from).chain([dpkg.join("status")]);
    files.filter_map(|file| file.metadata().ok()?.modified().ok()).max()
}

fn read_output((status, [stdout, stderr]): (ExitStatus, [String; 2])) -> PackageReport {
    // rpm may skip what it cannot read, and still exit with 0.
    if !status.success() || stderr.lines().any(|line| line.starts_with("error:")) {
        // Many warnings may come before the error.
        let error = stderr.lines().position(|line| line.contains("error:")).unwrap_or(0);
        let words: Vec<_> = stderr.lines().skip(error).flat_map(str::split_whitespace).collect();
        return Err(format!("The package manager failed: {}", shorten(&words.join(" "), 500)));
    }
    package::checked(stdout.lines().filter_map(read_line).collect())
}

/// Reads one line that [`SCRIPT`] has printed.
pub(crate) fn read_line(line: &str) -> Option<Package> {
    let fields: Vec<_> = line.split('\t').collect();
    let [provider, name, version, state] = fields[..] else { return None };
    let is_installed = !ABSENT_STATES.contains(&state) && name != RPM_KEY;
    is_installed.then(|| Package::new(name, version.strip_prefix("0:").unwrap_or(version), provider))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lists the packages in a database of dpkg's with this text.
    fn listed(database: &str) -> PackageReport {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("status"), database).unwrap();
        let mut command = std::process::Command::new("sh");
        let output = command.args(["-c", SCRIPT]).env("DPKG_ADMINDIR", folder.path()).output().unwrap();
        let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        from_output(Ok((output.status, printed))).unwrap().packages
    }

    fn entry(name: &str, status: &str) -> String {
        format!("Package: {name}\nStatus: {status}\nVersion: 1:2.0-1\nArchitecture: all\n\n")
    }

    #[test]
    fn a_package_that_left_only_its_config_files_is_not_installed() {
        let database = entry("kept", "hold ok installed") + &entry("gone", "deinstall ok config-files");
        assert_eq!(listed(&database), Ok(vec![Package::new("kept", "1:2.0-1", "dpkg")]));
    }

    #[test]
    fn a_damaged_database_gives_the_reason_and_no_list() {
        let problem = listed(&(entry("kept", "install ok installed") + "not a field\n")).unwrap_err();
        assert!(problem.starts_with("The package manager failed: dpkg-query: error"), "{problem}");
    }
}
