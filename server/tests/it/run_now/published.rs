//! The tasks of Debian's `postgresql` and `apache` modules, unchanged, fetched from a real Puppet Server.
//!
//! The SQL reaches a real PostgreSQL. A script stands in for `service`, since no test may reload this machine's Apache.

use std::path::PathBuf;

use serde_json::json;

use super::{preview, run, write_module};
use crate::harness::agent::Agent;
use crate::harness::lab::Lab;
use crate::harness::{Site, column, free_port, until};

const NODE: &str = "web1.lab.test";
const MODULES: &str = "lab/code/environments/production/modules";

/// The folder into which `scripts/setup-tests` unpacks the modules.
fn debian_modules() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    cache.join("thenward/modules/usr/share/puppet/modules.available")
}

fn copy(from: PathBuf, to: PathBuf) {
    std::fs::create_dir_all(to.parent().unwrap()).unwrap();
    assert!(std::process::Command::new("cp").arg("-rT").args([from, to]).status().unwrap().success());
}

#[tokio::test]
async fn debian_s_tasks_are_fetched_checked_and_cached() {
    let mut site = Site::start().await;
    let lab = Lab(site.path("lab"));
    lab.expect(0, "up", &["--port", &free_port().to_string()]);
    let ssl = site.path("lab/server/ssl");
    let [ca, crl, cert, key] =
        ["certs/ca.pem", "crl.pem", "certs/puppet.lab.test.pem", "private_keys/puppet.lab.test.pem"]
            .map(|file| ssl.join(file));
    site.configure(&format!(
        "[site_ca]\nca_file = {ca:?}\ncrl_file = {crl:?}\ncert_file = {cert:?}\nkey_file = {key:?}\n"
    ))
    .await;
    std::fs::copy(&ca, site.path("data/ca.pem")).unwrap();
    lab.expect(0, "puppet", &[NODE, "ssl", "bootstrap"]);
    write_module(&site);
    copy(site.path("modules"), site.path(MODULES));
    for module in ["postgresql", "apache"] {
        copy(
            debian_modules().join(format!("puppetlabs-{module}/tasks")),
            site.path(&format!("{MODULES}/{module}/tasks")),
        );
    }
    site.write(&format!("{MODULES}/secret/tasks/init.sh"), "true");
    site.write("bin/.keep", "");
    site.script("bin/service", "echo $1 $2 >>log");
    let mut command = lab.agent_command(&site, NODE, &["--allow-task=postgresql::*,apache", "--allow-task=probe"]);
    command.env("PATH", format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap()));
    let _agent = Agent::start(command);
    let is_listed = async || {
        (column(&site.api.ok("tasks").await["items"], "name") == ["apache", "postgresql::sql", "probe"]).then_some(())
    };
    until("the tasks are listed", is_listed).await;

    let url: reqwest::Url = thenward_store::testing::new_postgres_database().await.parse().unwrap();
    let with = json!({
        "sql": "SELECT 6 * 7 AS answer",
        "host": url.host_str(),
        "port": url.port().unwrap().to_string(),
        "user": url.username(),
        "database": url.path().trim_start_matches('/'),
        "password": url.password().unwrap_or("not-needed"),
    });
    let (_, groups) = run(&site.api, "task", json!({ "task": "postgresql::sql", "with": with }), "succeeded").await;
    assert!(groups[0]["result"]["status"].as_str().unwrap().contains("42"), "{groups:#?}");
    let reload = json!({ "task": "apache", "with": { "action": "reload", "service_name": "apache2" } });
    let (_, groups) = run(&site.api, "task", reload, "succeeded").await;
    assert_eq!(
        (&groups[0]["result"]["status"], site.read("log").as_str()),
        (&json!("reload successful"), "apache2 reload\n")
    );
    let step = preview(&site.api, "task", json!({ "task": "apache", "with.action": "stop" })).await;
    assert!(step["refusal"].as_str().unwrap().contains("Enum[reload]"), "{step:#}");
    let (_, groups) = run(&site.api, "task", json!({ "task": "secret" }), "failed").await;
    assert!(groups[0]["reason"].as_str().unwrap().ends_with("--allow-task does not name it"), "{groups:#?}");

    // A deploy holds from the next job, and the cache serves only while no Puppet Server answers.
    let probe = json!({ "task": "probe", "with.word": "bye" });
    assert_eq!(run(&site.api, "task", probe.clone(), "succeeded").await.1[0]["result"]["said"], "bye");
    site.write(&format!("{MODULES}/helper/files/deep/say.sh"), "say() { echo deployed; }");
    assert_eq!(run(&site.api, "task", probe.clone(), "succeeded").await.1[0]["output"], "deployed\n");
    lab.expect(0, "down", &[]);
    let (_, groups) = run(&site.api, "task", probe, "succeeded").await;
    let output = groups[0]["output"].as_str().unwrap();
    assert!(output.starts_with("[Cannot reach https://") && output.ends_with("]\ndeployed\n"), "{output}");
}
