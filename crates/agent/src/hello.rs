//! Keeps the node's `Hello` up to date: its facts, tasks, packages and updates, and whether Puppet is disabled.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use thenward_model::JsonObject;
use thenward_model::executions::protocol::{Capabilities, Hello};
use tokio::process::Command;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::actions::Tools;
use crate::files::find_program;
use crate::local::Local;
use crate::options::Options;
use crate::tasks::PuppetServerTasks;
use crate::updates::{self, Patching};
use crate::{facter_config, facts, packages, user_data};

/// How often the tasks and the disabled lock are read again, which costs only a few file reads.
const FILE_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// A handle to the background task that updates the `Hello`. The task ends when the last handle is dropped.
#[derive(Clone)]
pub struct HelloUpdater {
    pub hello: watch::Receiver<Hello>,
    requests: mpsc::UnboundedSender<Refresh>,
}

/// How much of the `Hello` to read again.
#[derive(Clone, Copy, PartialEq)]
pub enum Refresh {
    /// The tasks and the disabled lock.
    Files,
    FilesAndFacts,
}

/// Where the content of the `Hello` comes from.
struct Sources {
    facter: Option<Facter>,
    /// The facts from the user-data and from `--fact`, which replace Facter's.
    given_facts: Vec<(String, String)>,
    tools: Tools,
}

struct Facter {
    program: PathBuf,
    has_puppet: bool,
    /// The folder for the config file that keeps Facter from metadata addresses. It is `None` with `--cloud-facts`.
    config_folder: Option<PathBuf>,
}

impl HelloUpdater {
    /// Gathers the first `Hello`, and starts the task that updates it.
    pub async fn start(options: &Options, tools: Tools, user_facts: user_data::Facts) -> Self {
        let sources = Sources {
            facter: Facter::find(options, tools.has_puppet),
            given_facts: user_facts.into_iter().chain(options.facts.clone()).collect(),
            tools,
        };
        let facts = sources.gather_facts(None).await;
        let (sender, hello) = watch::channel(sources.read_hello(facts).await);
        let database_time = packages::database_changed_at();
        update_packages_digest(&sender).await;
        let (requests, received) = mpsc::unbounded_channel();
        tokio::spawn(sources.update_until_dropped(sender, received, database_time));
        Self { hello, requests }
    }

    /// Asks for a refresh now, instead of at the next interval.
    pub fn request(&self, refresh: Refresh) {
        self.requests.send(refresh).ok();
    }
}

impl Sources {
    /// `database_time` is when the database of packages had last changed before the digest in `hello` was made.
    async fn update_until_dropped(
        self,
        hello: watch::Sender<Hello>,
        mut requests: mpsc::UnboundedReceiver<Refresh>,
        mut database_time: Option<SystemTime>,
    ) {
        let mut gathered_at = Instant::now();
        // The Puppet Server and the package manager may be slow, so they are asked by tasks that end with this set.
        let mut fetching = JoinSet::new();
        let facts_were_gathered = Arc::new(Notify::new());
        if let Some(server) = self.tools.tasks.puppet_server.clone() {
            fetching.spawn(refresh_tasks_forever(server, facts_were_gathered.clone()));
        }
        let updates_may_differ = Arc::new(Notify::new());
        let mut update_times = updates::file_times();
        fetching.spawn(list_updates_forever(self.tools.patching.clone(), hello.clone(), updates_may_differ.clone()));
        while let Some(refresh) = timeout(FILE_POLL_INTERVAL, requests.recv()).await.unwrap_or(Some(Refresh::Files)) {
            let mut new_facts = None;
            if refresh == Refresh::FilesAndFacts || gathered_at.elapsed() >= facts::REFRESH_INTERVAL {
                let previous = hello.borrow().facts.clone();
                new_facts = Some(self.gather_facts(Some(previous)).await);
                gathered_at = Instant::now();
                facts_were_gathered.notify_one();
            }
            let earlier_time = std::mem::replace(&mut database_time, packages::database_changed_at());
            if new_facts.is_some() || database_time != earlier_time {
                update_packages_digest(&hello).await;
            }
            let earlier_times = std::mem::replace(&mut update_times, updates::file_times());
            if new_facts.is_some() || update_times != earlier_times {
                updates_may_differ.notify_one();
            }
            let fresh = self.read_hello(JsonObject::new()).await;
            hello.send_if_modified(|hello| {
                let mut has_changed = hello.tasks != fresh.tasks || hello.disabled != fresh.disabled;
                hello.tasks = fresh.tasks;
                hello.disabled = fresh.disabled;
                if let Some(facts) = new_facts {
                    has_changed |= hello.facts != facts;
                    hello.facts = facts;
                }
                has_changed
            });
        }
    }

    async fn read_hello(&self, facts: JsonObject) -> Hello {
        Hello {
            version: env!("CARGO_PKG_VERSION").into(),
            facts,
            tasks: self.tools.tasks.list(),
            disabled: self.tools.disabled_lock.read(&Local::default()).await.map(Into::into),
            capabilities: Capabilities::current(),
            packages_digest: None,
            allows_commands: self.tools.allows_commands,
            updates: None,
        }
    }

    async fn gather_facts(&self, previous: Option<JsonObject>) -> JsonObject {
        let mut facts = match &self.facter {
            Some(facter) => facter.run().await.unwrap_or_else(|error| {
                tracing::warn!("Facter failed: {error:#}");
                // The previous facts stay, so that one failure does not take the node out of its role.
                previous.unwrap_or_else(facts::local_basic_facts)
            }),
            None => facts::local_basic_facts(),
        };
        facts.extend(self.given_facts.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        facts::cut_to_fit(&mut facts, facts::MAX_FACTS_BYTES);
        facts
    }
}

/// Lists the Puppet Server's tasks whenever the facts are gathered, and sooner after a failure.
async fn refresh_tasks_forever(server: PuppetServerTasks, facts_were_gathered: Arc<Notify>) {
    let mut retry_after = FILE_POLL_INTERVAL;
    loop {
        match server.refresh().await {
            Ok(()) => {
                retry_after = FILE_POLL_INTERVAL;
                facts_were_gathered.notified().await;
            }
            Err(why) => {
                tracing::warn!("Cannot list the Puppet Server's tasks: {why}");
                timeout(retry_after, facts_were_gathered.notified()).await.ok();
                retry_after = facts::REFRESH_INTERVAL.min(retry_after * 2);
            }
        }
    }
}

/// Lists the node's updates now, and again whenever they may have changed.
async fn list_updates_forever(patching: Patching, hello: watch::Sender<Hello>, may_differ: Arc<Notify>) {
    loop {
        let report = patching.survey(&Local::default()).await;
        hello.send_if_modified(|hello| std::mem::replace(&mut hello.updates, report.clone()) != report);
        may_differ.notified().await;
    }
}

async fn update_packages_digest(hello: &watch::Sender<Hello>) {
    let digest = packages::list_local().await.map(|list| list.digest);
    hello.send_if_modified(|hello| std::mem::replace(&mut hello.packages_digest, digest.clone()) != digest);
}

impl Facter {
    fn find(options: &Options, has_puppet: bool) -> Option<Self> {
        let program = find_program("facter").filter(|_| !options.no_puppet)?;
        Some(Self { program, has_puppet, config_folder: (!options.cloud_facts).then(|| options.data.clone()) })
    }

    async fn run(&self) -> anyhow::Result<JsonObject> {
        let mut command = Command::new(&self.program);
        command.arg("--json").args(self.has_puppet.then_some("--puppet"));
        if let Some(folder) = &self.config_folder {
            // The config is chosen for each run, since Puppet may have changed the site's file.
            command.arg(facter_config::argument(&Local::default(), &self.program, folder, self.has_puppet).await?);
        }
        crate::puppet::run_for_json(command).await
    }
}
