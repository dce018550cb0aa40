//! Patches hosts with their real package managers, over SSH, from repositories that the tests build on them.

mod apt;
mod dnf;

use serde_json::{Value, json};

use crate::harness::hosts::Hosts;
use crate::harness::{Site, until};

const PACKAGES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/lab/packages");

/// A site with the one SSH node `web1`, which it reaches as a user who may use sudo.
struct Lab {
    /// The hosts are dropped first, since their files are in the site's folder.
    hosts: Hosts,
    site: Site,
}

impl Lab {
    /// `setup` runs on the host first.
    async fn start(network: u8, setup: &str) -> Self {
        let mut site = Site::start().await;
        let hosts = Hosts::up(&site, network, 1);
        let login = "key_file = 'hosts/key'\nuser = 'deploy'\nsudo = true\nno_puppet = true";
        site.configure(&format!("[ssh.default]\n{login}\nreboot_command = '/bin/false'")).await;
        let lab = Self { hosts, site };
        lab.run(setup);
        lab.hosts.add(&lab.site, 1, "web1", "default").await;
        lab.site.until_presence("web1", "online").await;
        lab
    }

    /// Runs a script on the host, in which `deb` and `rpm_package` add to the repository in `/var/local/repository`.
    #[track_caller]
    fn run(&self, script: &str) -> String {
        let build = |kind| format!("{PACKAGES} {kind} /var/local/repository \"$@\"");
        self.hosts.run(1, &format!("deb() {{ {}; }}\nrpm_package() {{ {}; }}\n{script}", build("deb"), build("rpm")))
    }

    async fn start_patch(&self, options: Value, is_noop: bool) -> String {
        let actions = json!([{ "patch": options }, { "reboot": { "if_needed": true } }]);
        let workflow = json!({ "steps": { "patch": { "nodes": "name = 'web1'", "do": actions } } });
        self.site.api.save("w", &workflow.to_string()).await;
        self.site.api.start_saved("w", json!({ "noop": is_noop })).await
    }

    /// Waits for the end of a patch, and returns each change as "NAME BEFORE AFTER" and then the job's reason.
    async fn result(&self, execution: &str, state: &str) -> Vec<String> {
        self.site.api.until_state(execution, state).await;
        let node = &self.site.api.ok(&format!("{execution}/evidence")).await["nodes"][0];
        let text = |value: &Value| value.as_str().unwrap_or("none").to_owned();
        let describe = |change: &Value| ["name", "before", "after"].map(|field| text(&change[field])).join(" ");
        node["packages"].as_array().unwrap().iter().map(describe).chain([text(&node["jobs"][0]["reason"])]).collect()
    }

    async fn patch(&self, options: Value) -> Vec<String> {
        self.result(&self.start_patch(options, false).await, "succeeded").await
    }

    async fn noop(&self, options: Value) -> Vec<String> {
        self.result(&self.start_patch(options, true).await, "succeeded").await
    }

    #[track_caller]
    fn expect_reason(result: &[String], words: &[&str]) {
        assert!(words.iter().all(|words| result.last().unwrap().contains(words)), "{result:?}");
    }

    async fn expect_failure(&self, words: &[&str]) {
        Self::expect_reason(&self.result(&self.start_patch(json!({}), false).await, "failed").await, words);
    }

    /// Waits until the node's pending updates are these, each as "NAME VERSION IS_SECURITY". It returns all it knows.
    async fn until_pending(&self, wanted: &[&str]) -> Value {
        until(&format!("{wanted:?} are pending"), async || {
            let updates = self.site.api.ok("nodes/web1/updates").await;
            let describe = |it: &Value| format!("{} {} {}", it["name"], it["version"], it["is_security"]);
            let pending = updates["pending"].as_array().unwrap().iter().map(|it| describe(it).replace('"', ""));
            (pending.eq(wanted.iter().copied()) && updates["summary"]["pending"].is_number()).then_some(updates)
        })
        .await
    }
}
