//! The limits on a node's facts, and the basic facts of a node that has no Facter.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use thenward_files::{key_value, read_text};
use thenward_model::JsonObject;
use thenward_model::executions::protocol::MAX_MESSAGE_BYTES;

/// How often facts are gathered when no job has changed them.
pub const REFRESH_INTERVAL: Duration = Duration::from_secs(30 * 60);
pub const MAX_FACTS_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// Returns the basic facts of this machine.
pub(crate) fn local_basic_facts() -> JsonObject {
    let system = rustix::system::uname();
    let uname = [system.sysname(), system.nodename(), system.release(), system.machine()];
    let uname = uname.map(|field| field.to_string_lossy());
    let cores = std::thread::available_parallelism().ok().map(usize::from);
    let os_release = read_text("/etc/os-release").unwrap_or_default();
    basic_facts(uname.each_ref().map(AsRef::as_ref), cores, &os_release)
}

/// Returns the most used of Facter's facts, under Facter's names, from `uname -snrm` and `/etc/os-release`.
pub fn basic_facts(uname: [&str; 4], cores: Option<usize>, os_release: &str) -> JsonObject {
    let [kernel, host, kernel_release, hardware] = uname;
    let release: HashMap<_, _> = key_value::assignments(os_release).map(|line| (line.key, line.value)).collect();
    let field = |key: &str| release.get(key).copied().unwrap_or_default();
    let related_ids = format!("{} {}", field("ID"), field("ID_LIKE"));
    let families =
        [("debian", "Debian"), ("rhel", "RedHat"), ("fedora", "RedHat"), ("suse", "Suse"), ("arch", "Archlinux")];
    let facts = json!({
        "kernel": kernel,
        "kernelrelease": kernel_release,
        "networking": { "hostname": host.split('.').next() },
        "os": {
            "name": field("NAME").split(' ').next(),
            "family": families.iter().find(|(id, _)| related_ids.contains(id)).map(|(_, family)| family),
            "hardware": hardware,
            "release": { "full": field("VERSION_ID"), "major": field("VERSION_ID").split('.').next() },
        },
        "processors": { "count": cores },
    });
    facts.as_object().cloned().unwrap_or_default()
}

/// Replaces the largest facts with a note until the rest fit.
pub fn cut_to_fit(facts: &mut JsonObject, limit: usize) {
    let mut sized: Vec<(usize, &mut Value)> =
        facts.values_mut().map(|value| (value.to_string().len(), value)).collect();
    sized.sort_by_key(|(size, _)| *size);
    let mut total: usize = sized.iter().map(|(size, _)| size).sum();
    while total > limit
        && let Some((size, value)) = sized.pop()
    {
        *value = format!("(omitted: this fact is too large, at {size} bytes)").into();
        total -= size;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_largest_facts_are_cut() {
        let mut facts = json!({ "role": "web", "users": "x".repeat(98) }).as_object().cloned().unwrap();
        cut_to_fit(&mut facts, 50);
        assert_eq!(
            Value::from(facts),
            json!({ "role": "web", "users": "(omitted: this fact is too large, at 100 bytes)" })
        );
    }
}
