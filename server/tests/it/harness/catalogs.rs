//! A stand-in for Puppet Server that compiles for many nodes in no time, through the routes that the real one uses.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};

use super::compiler::{catalog, export, facts, report, with};
use super::{Client, Site};

/// The rules for what each node collects and exports. A node's role is its name without the digits.
pub struct Manifest {
    pub collects: fn(role: &str) -> Option<&'static str>,
    pub exports: fn(node: &str, collected: &[String]) -> Option<PoolAndTitle>,
}

type PoolAndTitle = (&'static str, String);

/// A manifest in which each `web` node exports itself, and each `lb` node collects those exports.
pub const LOAD_BALANCING: Manifest = Manifest {
    collects: |role| (role == "lb").then_some("web"),
    exports: |node, _| node.starts_with("web").then(|| ("web", node.to_owned())),
};

/// A fake Puppet Server that submits facts, catalogs and reports according to a [`Manifest`].
pub struct Compiler<'a> {
    site: &'a Site,
    client: Client,
    manifest: Manifest,
    /// Each node that an agent has converged, with what it collected.
    converged: RefCell<Vec<(String, Vec<String>)>>,
}

impl<'a> Compiler<'a> {
    /// Creates the compiler, and makes every agent's converge wait until [`Compiler::serving`] has compiled for it.
    pub fn new(site: &'a Site, manifest: Manifest) -> Self {
        let waiting = "touch asking/$NODE; while [ -e asking/$NODE ]; do sleep 0.02; done";
        site.script("converge", &format!("date +%s%N >>stamps; {waiting}"));
        std::fs::create_dir_all(site.path("asking")).unwrap();
        Self { site, client: site.compiler(), manifest, converged: RefCell::default() }
    }

    /// Performs the first half of a run, by submitting facts and a catalog. Returns what the node collected.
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

    /// Performs the second half of a run, by submitting its report.
    pub async fn finish(&self, node: &str) {
        let at = Utc::now();
        let own = json!({ "start_time": at, "end_time": at, "transaction_uuid": format!("{node}-{at}") });
        self.client.submit(now(report(node, 0, own))).await;
    }

    /// Performs a whole run, as if Puppet's own schedule had started it.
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

    /// Returns what the node collected in each converge that its agent ran.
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

/// Sets a payload's `producer_timestamp` to the current time.
pub fn now(payload: Value) -> Value {
    with(payload, json!({ "producer_timestamp": Utc::now() }))
}
