//! Writes the config file that keeps Facter from a cloud's metadata address, and that includes the site's settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use futures_util::FutureExt;
use tokio::sync::mpsc;

use crate::actions::{Host, Program, Stop, Stream};

/// The facts for which Facter asks a cloud's metadata address. The members of the groups `EC2` and `GCE` are named
/// too, since a site can redefine a group.
const CLOUD_FACTS: &str = concat!(
    r#"["EC2", "ec2_metadata", "ec2_userdata", "GCE", "gce", "az_metadata", "cloud", "cloud.provider", "#,
    r#""virtual", "is_virtual", "hypervisors", "xen"]"#,
);
/// The config file that Puppet's own packages of Facter read.
const UPSTREAM_CONFIG: &str = "/etc/puppetlabs/facter/facter.conf";
/// The config file that Debian's package of Facter reads.
const DISTRIBUTION_CONFIG: &str = "/etc/facter/facter.conf";
/// The name of an empty group of facts, which Facter lists only if it has loaded the file that defines the group.
const MARKER_GROUP: &str = "thenward-config-is-loaded";
/// Facter refuses `--puppet` together with any of these settings. Puppet's own runs ignore them.
const SETTINGS_FOR_PUPPET: &str = "global { no-ruby: false, no-custom-facts: false, no-external-facts: false }\n";
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

/// Writes a config file into the `data` folder on `host`, and returns the argument that makes Facter use it.
pub async fn argument(host: &dyn Host, facter: &Path, data: &Path, has_puppet: bool) -> anyhow::Result<String> {
    let site_config = find_site_config(host, facter).await;
    let path = write_config(host, Program::new(facter), site_config, data, has_puppet).await?;
    Ok(format!("--config={}", path.display()))
}

/// Finds the file that `facter` would read if it had no `--config`.
async fn find_site_config(host: &dyn Host, facter: &Path) -> Option<&'static Path> {
    let is_from_distribution = facter.starts_with("/usr/bin") || facter.starts_with("/bin");
    let candidates = match is_from_distribution {
        true => [DISTRIBUTION_CONFIG, UPSTREAM_CONFIG],
        false => [UPSTREAM_CONFIG, DISTRIBUTION_CONFIG],
    };
    for candidate in candidates {
        let path = Path::new(candidate);
        if host.read(path).await.is_ok() {
            return Some(path);
        }
    }
    None
}

/// Writes a config file that blocks the cloud facts, and returns its path.
async fn write_config(
    host: &dyn Host,
    facter: Program,
    site_config: Option<&Path>,
    data: &Path,
    has_puppet: bool,
) -> anyhow::Result<PathBuf> {
    if let Some(site_config) = site_config {
        let path = data.join("facter-with-site.conf");
        write_if_changed(host, &path, &extend_site_config(site_config, has_puppet)).await?;
        // Facter ignores the whole of a file that it cannot parse, so an error in the site's would unblock every fact.
        if can_load(host, facter, &path).await {
            return Ok(path);
        }
        tracing::warn!("Facter runs without the settings in {}, since it could not load them", site_config.display());
    }
    let path = data.join("facter.conf");
    write_if_changed(host, &path, &format!("facts: {{ blocklist: {CLOUD_FACTS} }}\n")).await?;
    Ok(path)
}

/// Returns HOCON text that includes the site's file, and adds the cloud facts to that file's blocklist.
fn extend_site_config(site_config: &Path, has_puppet: bool) -> String {
    format!(
        "include file(\"{}\")\n\
         facts.blocklist = ${{?facts.blocklist}} {CLOUD_FACTS}\n\
         fact-groups.{MARKER_GROUP} = []\n{}",
        site_config.display(),
        if has_puppet { SETTINGS_FOR_PUPPET } else { "" },
    )
}

/// Leaves a file alone if it has this content already, so that Facter can still run when the disk is full.
async fn write_if_changed(host: &dyn Host, path: &Path, content: &str) -> anyhow::Result<()> {
    if host.read(path).await.is_ok_and(|present| present == content.as_bytes()) {
        return Ok(());
    }
    host.write(path, content.as_bytes()).await.with_context(|| format!("Cannot write {}", path.display()))
}

/// Whether Facter loads `config`. It is asked only for its groups of facts, for which it resolves no fact.
async fn can_load(host: &dyn Host, facter: Program, config: &Path) -> bool {
    let program = facter.with(["--list-block-groups"]).with([format!("--config={}", config.display())]);
    let (sender, mut chunks) = mpsc::channel::<(Stream, Vec<u8>)>(4);
    let timed_out = tokio::time::sleep(CHECK_TIMEOUT).map(|()| Stop::TimedOut);
    let mut running = host.run(program, sender, Box::pin(timed_out));
    let mut printed = Vec::new();
    let result = loop {
        tokio::select! {
            Some(chunk) = chunks.recv() => printed.push(chunk),
            result = &mut running => break result,
        }
    };
    printed.extend(std::iter::from_fn(|| chunks.try_recv().ok()));
    let stdout: Vec<u8> =
        printed.into_iter().filter(|(stream, _)| *stream == Stream::Out).flat_map(|(_, bytes)| bytes).collect();
    matches!(result, Ok(Ok(status)) if status.success()) && String::from_utf8_lossy(&stdout).contains(MARKER_GROUP)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::Local;

    /// Returns the config that is chosen when the shell script `facter` stands in for Facter.
    async fn chosen_config(facter: &str, site_config: Option<&str>) -> String {
        let data = tempfile::tempdir().unwrap();
        let facter = Program::new("sh").with(["-c", facter, "facter"]);
        let path = write_config(&Local::default(), facter, site_config.map(Path::new), data.path(), true).await;
        std::fs::read_to_string(path.unwrap()).unwrap()
    }

    #[tokio::test]
    async fn the_cloud_facts_are_added_to_the_site_s_blocklist() {
        let prints_config = r#"[ "$1" = --list-block-groups ] && cat "${2#--config=}""#;
        let config = chosen_config(prints_config, Some("/site/facter.conf")).await;
        let start = "include file(\"/site/facter.conf\")\nfacts.blocklist = ${?facts.blocklist} [\"EC2\", ";
        assert!(config.starts_with(start), "{config}");
    }

    #[tokio::test]
    async fn the_cloud_facts_stay_blocked_if_facter_cannot_load_the_site_s_file() {
        let only_warns = r#"echo EC2; cat "${2#--config=}" >&2"#;
        let config = chosen_config(only_warns, Some("/site/facter.conf")).await;
        assert!(config.starts_with("facts: { blocklist: [\"EC2\", "), "{config}");
    }

    #[tokio::test]
    async fn the_cloud_facts_are_blocked_where_the_site_has_no_file() {
        let config = chosen_config("exit 1", None).await;
        assert!(config.starts_with("facts: { blocklist: [\"EC2\", "), "{config}");
    }
}
