//! Measures what an impact costs this server beside what it costs a real Puppet Server, and the compiles of a sample.
#![allow(clippy::unwrap_used, dead_code, unused_imports, unused_macros, reason = "shares the tests' harness")]

#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::harness::compiler::{catalog, facts};
use self::harness::control_repository::ControlRepository;
use self::harness::{Client, Site};

const NODES: usize = 3000;
const ROLES: usize = 20;
/// Each node gets 2,000 resources, among them 487 templates and 50 files from Puppet Server.
const MANIFEST: &str = r#"
define part (Integer $number = Integer($title)) {
  file { "/etc/${facts['role']}/${number}.conf": content => epp('site/part.epp', { number => $number }) }
  package { "package-${number}": ensure => installed, before => File["/etc/${facts['role']}/${number}.conf"] }
  service { "service-${number}": ensure => running, subscribe => File["/etc/${facts['role']}/${number}.conf"] }
}
Integer[1, 487].each |$number| { part { String($number): } }
Integer[1, 50].each |$number| { file { "/srv/${number}": source => "puppet:///modules/site/${number}" } }
"#;
const TEMPLATE: &str = "modules/site/templates/part.epp";

fn template(workers: u32) -> String {
    let settings = "<% Integer[1, 20].each |$line| { -%>\nsetting_<%= $line %> = <%= $number * $line %>\n<% } -%>\n";
    format!("name = <%= $trusted['certname'] %>\n{settings}<% if $number < 6 {{ %>workers = {workers}<% }} %>\n")
}

/// The CPU time that a process has used, in seconds.
fn cpu_seconds(pid: &str) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

async fn measure(site: &Site, what: &str, request: Value) {
    let pids = [site.server.0.id().to_string(), site.read("lab/server/run/server.pid")];
    let (before, start) = (pids.each_ref().map(|pid| cpu_seconds(pid)), Instant::now());
    let (_, mut impact) = site.api.post("impacts", request).await;
    while impact["state"] == "running" {
        tokio::time::sleep(Duration::from_secs(2)).await;
        impact = site.api.ok(&format!("impacts/{}", impact["id"])).await;
    }
    assert_eq!((&impact["state"], &impact["counts"]["touched"]), (&json!("succeeded"), &impact["counts"]["nodes"]));
    let [ours, theirs] = [0, 1].map(|process| cpu_seconds(&pids[process]) - before[process]);
    let (nodes, compiles) = (&impact["counts"]["nodes"], &impact["counts"]["compiles"]);
    println!(
        "{what}: {nodes} nodes, {compiles} compiles, {:.0?}. CPU {ours:.2} s here and {theirs:.1} s there, 1 to {:.0}",
        start.elapsed(),
        theirs / ours
    );
}

#[tokio::main]
async fn main() {
    let mut site = Site::start().await;
    let sources: Vec<_> = (1..=50).map(|number| format!("modules/site/files/{number}")).collect();
    let first = template(1);
    let mut files = vec![("manifests/site.pp", MANIFEST), (TEMPLATE, &first)];
    files.extend(sources.iter().map(|path| (path.as_str(), "text")));
    let repository = ControlRepository::start(&mut site, &files).await;
    repository.branch("branch", &[(TEMPLATE, &template(2))]);

    let identity = ["private_keys", "certs"].map(|it| site.read(&format!("lab/server/ssl/{it}/puppet.lab.test.pem")));
    let compiler = Client::secure(site.fleet_url(), &site.read("data/ca.pem"), Some(identity.concat()));
    for number in 0..NODES {
        let (name, role) = (format!("node{number}.lab.test"), format!("role{}", number % ROLES));
        let family = if (number / ROLES).is_multiple_of(2) { "Debian" } else { "RedHat" };
        let mut values = json!({ "role": role, "os": { "family": family }, "trusted": { "certname": name } });
        (0..400).for_each(|fact| values[format!("fact_{fact}")] = format!("value {fact} of {name}").into());
        compiler.submit(facts(&name, 0, values)).await;
        let resources = json!([{ "type": "Class", "title": role }, { "type": "Host", "title": name }]);
        compiler.submit(catalog(&name, 0, resources)).await;
    }
    measure(&site, "A sample", json!({ "environment": "branch" })).await;
    measure(&site, "Every node", json!({ "environment": "branch", "nodes": "name ~ '^node1?[0-9][.]'", "all": true }))
        .await;
}
