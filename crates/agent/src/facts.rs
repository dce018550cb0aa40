//! What the node says about itself.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use thenward_files::{key_value, read_text};
use thenward_model::JsonObject;
use thenward_model::executions::protocol::{Capabilities, Hello, MAX_MESSAGE_BYTES};
use tokio::process::Command;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use crate::disabling::Switch;
use crate::files::find_program;
use crate::local::Local;
use crate::options::Options;

pub const REFRESH: Duration = Duration::from_secs(30 * 60);
/// For the tasks and the disabled lock, which cost only a few file reads.
const GLANCE: Duration = Duration::from_secs(5);
pub const MAX_FACTS_BYTES: usize = MAX_MESSAGE_BYTES / 2;
/// Every group of facts that makes Facter ask a cloud's metadata address.
pub const NO_CLOUD: &str = r#"facts: { blocklist: ["EC2", "GCE", "az_metadata", "cloud", "cloud.provider", "virtual", "is_virtual", "hypervisors", "xen"] }"#;

/// Keeps the node's `Hello` fresh.
#[derive(Clone)]
pub(crate) struct Gatherer {
    pub hello: watch::Receiver<Hello>,
    /// Carries whether facts may have changed too.
    nudges: mpsc::UnboundedSender<bool>,
}

struct Sources {
    facter: Option<(PathBuf, Vec<String>)>,
    given: Vec<(String, String)>,
    tasks: PathBuf,
    switch: Switch,
}

impl Gatherer {
    pub async fn start(
        options: &Options,
        has_puppet: bool,
        user_facts: crate::user_data::Facts,
        switch: Switch,
    ) -> anyhow::Result<Self> {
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
        let sources = Sources {
            facter,
            given: user_facts.into_iter().chain(options.facts.clone()).collect(),
            tasks: options.tasks_folder(),
            switch,
        };
        let (sender, hello) = watch::channel(sources.hello(sources.gather(None).await).await);
        let (nudges, nudged) = mpsc::unbounded_channel();
        tokio::spawn(sources.keep_fresh(sender, nudged));
        Ok(Self { hello, nudges })
    }

    /// Looks again soon, at the facts too after a converge.
    pub fn job_ended(&self, may_have_changed_facts: bool) {
        self.nudges.send(may_have_changed_facts).ok();
    }
}

impl Sources {
    async fn keep_fresh(self, hello: watch::Sender<Hello>, mut nudged: mpsc::UnboundedReceiver<bool>) {
        let mut gathered_at = Instant::now();
        while let Some(is_stale) = tokio::time::timeout(GLANCE, nudged.recv()).await.unwrap_or(Some(false)) {
            let mut facts = None;
            if is_stale || gathered_at.elapsed() >= REFRESH {
                let last = hello.borrow().facts.clone();
                facts = Some(self.gather(Some(last)).await);
                gathered_at = Instant::now();
            }
            let fresh = self.hello(JsonObject::new()).await;
            hello.send_if_modified(|hello| {
                let facts_differ = facts.is_some_and(|facts| std::mem::replace(&mut hello.facts, facts) != hello.facts);
                let rest_differs = (&hello.tasks, &hello.disabled) != (&fresh.tasks, &fresh.disabled);
                hello.tasks = fresh.tasks;
                hello.disabled = fresh.disabled;
                facts_differ || rest_differs
            });
        }
    }

    async fn hello(&self, facts: JsonObject) -> Hello {
        let tasks = crate::tasks::list(&self.tasks);
        let disabled = self.switch.read(&Local::default()).await.map(Into::into);
        Hello {
            version: env!("CARGO_PKG_VERSION").into(),
            facts,
            tasks,
            disabled,
            capabilities: Capabilities::current(),
        }
    }

    async fn gather(&self, last: Option<JsonObject>) -> JsonObject {
        let mut facts = match &self.facter {
            Some((program, arguments)) => {
                let mut command = Command::new(program);
                command.args(arguments);
                crate::puppet::json_from(command).await.unwrap_or_else(|error| {
                    tracing::warn!("Facter failed: {error:#}");
                    // One bad moment must not take the node out of its role.
                    last.unwrap_or_else(basics)
                })
            }
            None => basics(),
        };
        facts.extend(self.given.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        cut_to_fit(&mut facts, MAX_FACTS_BYTES);
        facts
    }
}

fn basics() -> JsonObject {
    let system = rustix::system::uname();
    let uname =
        [system.sysname(), system.nodename(), system.release(), system.machine()].map(|it| it.to_string_lossy());
    let cores = std::thread::available_parallelism().ok().map(usize::from);
    basics_of(uname.each_ref().map(AsRef::as_ref), cores, &read_text("/etc/os-release").unwrap_or_default())
}

/// The most used of Facter's facts, under Facter's names, from `uname -snrm` and `/etc/os-release`.
pub fn basics_of(
    [kernel, host, kernel_release, hardware]: [&str; 4],
    cores: Option<usize>,
    release: &str,
) -> JsonObject {
    let release: HashMap<_, _> = key_value::assignments(release).map(|line| (line.key, line.value)).collect();
    let field = |key: &str| release.get(key).copied().unwrap_or_default();
    let kin = format!("{} {}", field("ID"), field("ID_LIKE"));
    let families =
        [("debian", "Debian"), ("rhel", "RedHat"), ("fedora", "RedHat"), ("suse", "Suse"), ("arch", "Archlinux")];
    let facts = json!({
        "kernel": kernel,
        "kernelrelease": kernel_release,
        "networking": { "hostname": host.split('.').next() },
        "os": {
            "name": field("NAME").split(' ').next(),
            "family": families.iter().find(|(id, _)| kin.contains(id)).map(|(_, family)| family),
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
