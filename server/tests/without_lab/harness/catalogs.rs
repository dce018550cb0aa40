//! A stand-in for Puppet Server that compiles for many nodes in no time, through the routes that the real one uses.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};

use super::compiler::{catalog, export, facts, report, with};
use super::{Client, Site};

/// What a role, which is a node's name without the digits, collects and exports.
pub struct Manifest {
    pub collects: fn(role: &str) -> Option<&'static str>,
    pub exports: fn(node: &str, collected: &[String]) -> Option<PoolAndTitle>,
}

type PoolAndTitle = (&'static str, String);

/// Each `web` exports itself, and each `lb` collects those.
pub const LOAD_BALANCING: Manifest = Manifest {
    collects: |role| (role == "lb").then_some("web"),
    exports: |node, _| node.starts_with("web").then(|| ("web", node.to_owned())),
};

pub struct Compiler<'a> {
    site: &'a Site,
    client: Client,
    manifest: Manifest,
    /// Each node that an agent has converged, with what it collected.
    converged: RefCell<Vec<(String, Vec<String>)>>,
}

impl<'a> Compiler<'a> {
    /// Makes every agent's converge wait for its compile.
    pub fn new(site: &'a Site, manifest: Manifest) -> Self {
        let waiting = "touch asking/$NODE; while [ -e asking/$NODE ]; do sleep 0.02; done";
        site.script("converge", &format!("date +%s%N >>stamps; {waiting}"));
        std::fs::create_dir_all(site.path("asking")).unwrap();
        Self { site, client: site.compiler(), manifest, converged: RefCell::default() }
    }

    /// The first half of a run. Gives what the node collected.
    pub async fn compile(&self, node: &str) -> Vec<String> {
        let role = node.trim_end_matches(char::is_numeric);
        self.client.submit(now(facts(node, 0, json!({ "role": role })))).await;
        let collected = match (self.manifest.collects)(role) {
            Some(pool) => self.client.collect(node, "Member", pool).await,
            None => Vec::new(),
        };
        let exports = (self.manifest.exports)(node, &collected).map(|(pool, title)| export(&title, pool));
        self.client.submit(now(catalog(node, 0, json!(Vec::from_iter(exports))))).await;
        collected
    }

    pub async fn finish(&self, node: &str) {
        let at = Utc::now();
        let own = json!({ "start_time": at, "end_time": at, "transaction_uuid": format!("{node}-{at}") });
        self.client.submit(now(report(node, 0, own))).await;
    }

    /// A run by Puppet's own schedule.
    pub async fn run(&self, node: &str) {
        self.compile(node).await;
        self.finish(node).await;
    }

    /// Compiles for agents' converges until `work` is done.
    pub async fn serving<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            done = work => done,
            never = self.serve() => match never {},
        }
    }

    /// What it collected in each of the converges that its agent ran.
    pub fn converges_of(&self, node: &str) -> Vec<Vec<String>> {
        self.converged.borrow().iter().filter(|(name, _)| name == node).map(|(_, got)| got.clone()).collect()
    }

    async fn serve(&self) -> Infallible {
        loop {
            for asking in std::fs::read_dir(self.site.path("asking")).unwrap().flatten() {
                let node = asking.file_name().into_string().unwrap();
                let collected = self.compile(&node).await;
                self.converged.borrow_mut().push((node, collected));
                std::fs::remove_file(asking.path()).unwrap();
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

pub fn now(payload: Value) -> Value {
    with(payload, json!({ "producer_timestamp": Utc::now() }))
}
