//! A provider, `lab`, whose machines are real agents on the local host.

use serde_json::Value;

use super::{BINARY, Site, until};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cloud.sh");

impl Site {
    /// Restarts the server with the provider `lab`, and with `more` appended to the config file. Converges, service
    /// commands and the provider's destroy command all append to `log`.
    pub async fn with_cloud(&mut self, more: &str) {
        self.system();
        self.script("converge", "echo $NODE converge >>log");
        self.write("fleet-url", &self.fleet_url());
        std::os::unix::fs::symlink(BINARY, self.path("thenward-agent")).unwrap();
        self.configure(&format!(
            "[providers.lab]\nkind = \"program\"\nprogram = {PROGRAM:?}\nsettles_in = \"1s\"\n{more}"
        ))
        .await;
    }

    /// Waits until the role has exactly `count` machines, all ready. Returns their names, oldest first.
    pub async fn until_machines(&self, role: &str, count: usize) -> Vec<String> {
        until(&format!("{count} machines are {role}"), async || {
            let all = self.api.ok(&format!("machines?role={role}")).await["items"].take();
            let names = super::column(&all, "name").into_iter().rev().map(str::to_owned).collect();
            (super::column(&all, "state") == vec!["ready"; count]).then_some(names)
        })
        .await
    }

    /// Counts the machines that exist at the provider.
    pub fn instances(&self) -> usize {
        std::fs::read_dir(self.path("cloud")).map_or(0, Iterator::count)
    }

    /// Puts a YAML definition at an API path, and asserts that the server accepts it.
    pub async fn define(&self, path: &str, yaml: &str) -> Value {
        let (status, body) = self.api.put(path, yaml).await;
        assert_eq!(status, 200, "{body:#}");
        body
    }

    /// Waits until the group's status contains `words`.
    pub async fn until_status(&self, group: &str, words: &str) {
        let says_so = async || {
            self.api.ok(&format!("groups/{group}")).await["status"].as_str().unwrap().contains(words).then_some(())
        };
        until(&format!("{group} says {words:?}"), says_so).await;
    }
}
