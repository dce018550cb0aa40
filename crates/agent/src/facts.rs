//! What the node says about itself.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::protocol::{Hello, MAX_MESSAGE_BYTES};
use tokio::process::Command;
use tokio::sync::{Notify, watch};

use crate::files::find_program;
use crate::options::Options;

const REFRESH: Duration = Duration::from_secs(30 * 60);
const MAX_FACTS_BYTES: usize = MAX_MESSAGE_BYTES / 2;
/// Every group of facts that makes Facter ask a cloud's metadata address.
const NO_CLOUD: &str = r#"facts: { blocklist: ["EC2", "GCE", "az_metadata", "cloud", "cloud.provider", "virtual", "is_virtual", "hypervisors", "xen"] }"#;

/// Keeps the node's `Hello` fresh.
#[derive(Clone)]
pub struct Gatherer {
    pub hello: watch::Receiver<Hello>,
    stale: Arc<Notify>,
}

struct Sources {
    facter: Option<(PathBuf, Vec<String>)>,
    given: Vec<(String, String)>,
    tasks: PathBuf,
}

impl Gatherer {
    pub async fn start(options: &Options, has_puppet: bool) -> anyhow::Result<Self> {
        let mut facter =
            find_program("facter").filter(|_| !options.no_puppet).map(|program| (program, vec!["--json".to_owned()]));
        if let Some((_, arguments)) = &mut facter {
            arguments.extend(has_puppet.then(|| "--puppet".to_owned()));
            if !options.cloud_facts {
                let config = options.data.join("facter.conf");
                fs::write(&config, NO_CLOUD)?;
                arguments.push(format!("--config={}", config.display()));
            }
        }
        let sources = Sources { facter, given: options.facts.clone(), tasks: options.tasks_folder() };
        let (sender, hello) = watch::channel(sources.gather(None).await);
        let gatherer = Self { hello, stale: Arc::default() };
        let stale = gatherer.stale.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::timeout(REFRESH, stale.notified()).await.ok();
                let last = sender.borrow().clone();
                let fresh = sources.gather(Some(&last)).await;
                if fresh != last {
                    sender.send_replace(fresh);
                }
            }
        });
        Ok(gatherer)
    }

    /// Gathers again soon: a converge may have changed facts and tasks.
    pub fn refresh(&self) {
        self.stale.notify_one();
    }
}

impl Sources {
    async fn gather(&self, last: Option<&Hello>) -> Hello {
        let mut facts = match &self.facter {
            Some((program, arguments)) => {
                let mut command = Command::new(program);
                command.args(arguments);
                crate::puppet::json_from(command).await.unwrap_or_else(|error| {
                    tracing::warn!("Facter failed: {error:#}");
                    // One bad moment must not take the node out of its role.
                    last.map_or_else(basics, |last| last.facts.clone())
                })
            }
            None => basics(),
        };
        facts.extend(self.given.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        cut_to_fit(&mut facts, MAX_FACTS_BYTES);
        Hello { version: env!("CARGO_PKG_VERSION").into(), facts, tasks: crate::tasks::list(&self.tasks) }
    }
}

/// The most used of Facter's facts, under Facter's names.
fn basics() -> JsonObject {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let release: HashMap<_, _> = release
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key, value.trim_matches('"')))
        .collect();
    let field = |key: &str| release.get(key).copied().unwrap_or_default();
    let kin = format!("{} {}", field("ID"), field("ID_LIKE"));
    let families =
        [("debian", "Debian"), ("rhel", "RedHat"), ("fedora", "RedHat"), ("suse", "Suse"), ("arch", "Archlinux")];
    let facts = json!({
        "kernel": system.sysname().to_string_lossy(),
        "kernelrelease": system.release().to_string_lossy(),
        "networking": { "hostname": host.split('.').next() },
        "os": {
            "name": field("NAME").split(' ').next(),
            "family": families.iter().find(|(id, _)| kin.contains(id)).map(|(_, family)| family),
            "hardware": system.machine().to_string_lossy(),
            "release": { "full": field("VERSION_ID"), "major": field("VERSION_ID").split('.').next() },
        },
        "processors": { "count": std::thread::available_parallelism().ok() },
    });
    facts.as_object().cloned().unwrap_or_default()
}

/// Replaces the largest facts with a note until the rest fit.
fn cut_to_fit(facts: &mut JsonObject, limit: usize) {
    let mut sized: Vec<(usize, &mut Value)> =
        facts.values_mut().map(|value| (value.to_string().len(), value)).collect();
    sized.sort_by_key(|(size, _)| *size);
    let mut total: usize = sized.iter().map(|(size, _)| size).sum();
    while total > limit
        && let Some((size, value)) = sized.pop()
    {
        *value = format!("(cut: this fact takes {size} bytes)").into();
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
        assert_eq!(Value::from(facts), json!({ "role": "web", "users": "(cut: this fact takes 100 bytes)" }));
    }
}
