//! Tests the agent with Debian's Puppet, confined to the scratch folder and kept away from cloud metadata.

use std::process::{Command, Stdio};

use crate::harness::agent::Agent;
use crate::harness::{BINARY, Site, column, until};

const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/lab");

fn confine(site: &Site, command: &mut Command) {
    command.env("LAB_NODE_HOME", site.path("puppet")).env("RUBYLIB", format!("{LAB}/facter"));
}

fn puppet(site: &Site, arguments: &[&str]) -> Command {
    let mut command = Command::new(format!("{LAB}/puppet"));
    confine(site, command.args(arguments));
    command
}

fn agent(site: &Site, arguments: &[&str]) -> Agent {
    let mut command = site.agent_command(BINARY, "db1");
    confine(site, command.args(["--puppet", &format!("{LAB}/puppet")]).args(arguments));
    Agent::start(command)
}

async fn applying_node(site: &Site) -> Agent {
    site.issue("db1");
    let agent = agent(site, &["--puppet-manifest", site.path("site.pp").to_str().unwrap()]);
    site.until_presence("db1", "online").await;
    agent
}

/// Runs `action` on db1, expects the execution to end as `wanted`, and returns the step's reason.
async fn converge(site: &Site, action: &str, wanted: &str) -> String {
    let (_, ended) = site.api.run(&format!("steps: {{ a: {{ nodes: name = 'db1', do: {action} }} }}"), wanted).await;
    ended["steps"][0]["reason"].as_str().unwrap_or_default().to_owned()
}

fn write_manifest(site: &Site, manifest: &str) {
    std::fs::write(site.path("site.pp"), manifest.replace("SITE", site.folder.path().to_str().unwrap())).unwrap();
}

#[tokio::test]
async fn stock_puppet_enrols_and_the_agent_uses_its_certificate() {
    let site = Site::start().await;
    std::fs::create_dir_all(site.path("puppet/conf")).unwrap();
    let attributes = "custom_attributes: { 1.2.840.113549.1.9.7: 'a_b@c!' }\nextension_requests: { pp_role: mysql }\n";
    std::fs::write(site.path("puppet/conf/csr_attributes.yaml"), attributes).unwrap();
    let port = site.ports.1.to_string();
    let server = [
        "--certname",
        "db1",
        "--server",
        "localhost",
        "--serverport",
        &port,
        "--waitforcert",
        "1",
        "--maxwaitforcert",
        "80",
    ];
    let mut enrolling = crate::harness::Process(puppet(&site, &["ssl", "bootstrap"]).args(server).spawn().unwrap());
    assert_eq!(site.api.request_of("db1").await["extensions"]["pp_role"], "mysql");
    site.api.approve("db1").await;
    assert!(enrolling.0.wait().unwrap().success());

    std::fs::write(site.path("puppet/conf/puppet.conf"), format!("[main]\nserver = localhost\nserverport = {port}\n"))
        .unwrap();
    let _agent = agent(&site, &[]);
    site.until_presence("db1", "online").await;
    assert_eq!(site.api.get("certificates").await.1["total"], 1);
    assert!(site.api.get("nodes/db1").await.1["facts"]["facterversion"].is_string());
    // This server compiles no catalogs, so `puppet agent` reaches it and fails.
    assert!(converge(&site, "converge", "failed").await.contains("Could not retrieve catalog"));
}

#[tokio::test]
async fn a_converge_is_judged_by_its_own_report() {
    let site = Site::start().await;
    let _agent = applying_node(&site).await;
    write_manifest(&site, "file { 'SITE/made': content => 'x' }");
    converge(&site, "{ converge: { noop: true } }", "succeeded").await;
    assert!(!site.path("made").exists());
    converge(&site, "converge", "succeeded").await;
    for (manifest, cause) in [
        ("exec { '/bin/false': }", "Exec[/bin/false]"),
        ("notify { 'a': before => Notify['b'] } notify { 'b': before => Notify['a'] }", "cycle"),
        ("file { 'a' content }", "Syntax error"),
    ] {
        write_manifest(&site, manifest);
        let reason = converge(&site, "converge", "failed").await;
        assert!(reason.contains(cause), "{reason}");
    }
    assert_eq!(
        column(&site.api.get("nodes/db1/runs").await.1["items"], "state"),
        ["failed", "failed", "failed", "changed", "pending"]
    );
}

#[tokio::test]
async fn tags_and_an_environment_reach_puppet_and_puppet_heeds_our_disabling() {
    let site = Site::start().await;
    let _agent = applying_node(&site).await;
    std::fs::create_dir_all(site.path("puppet/code/environments/staging")).unwrap();
    write_manifest(
        &site,
        "file { 'SITE/in': content => $environment, tag => 'wanted' } file { 'SITE/out': content => 'x' }",
    );
    converge(&site, "[{ converge: { tags: wanted, environment: staging } }, { disable: resting }]", "succeeded").await;
    assert_eq!((site.read("in").as_str(), site.path("out").exists()), ("staging", false));
    let refused =
        puppet(&site, &["agent", "--test", "--server", "localhost", "--serverport", &site.ports.1.to_string()])
            .output()
            .unwrap();
    assert!(String::from_utf8_lossy(&refused.stdout).contains("Reason: 'resting'"), "{refused:?}");
}

#[tokio::test]
async fn puppet_s_lock_noop_setting_and_disabling_are_honoured() {
    let site = Site::start().await;
    let _agent = applying_node(&site).await;
    write_manifest(&site, "file { 'SITE/made': content => 'x' }");
    let lock =
        String::from_utf8(puppet(&site, &["config", "print", "agent_catalog_run_lockfile"]).output().unwrap().stdout)
            .unwrap();
    // Each process lives until its input is closed.
    let [mut holder, mut bystander] = ["puppet", "cron"]
        .map(|name| Command::new("sh").args(["-c", "read line", name]).stdin(Stdio::piped()).spawn().unwrap());
    std::fs::write(lock.trim(), holder.id().to_string()).unwrap();
    let (_, impatient) =
        site.api.run("steps: { a: { nodes: name = 'db1', timeout: 3s, do: converge } }", "failed").await;
    assert_eq!(
        impatient["steps"][0]["reason"],
        "db1: The step's timeout ran out. Another Puppet run still held the lock"
    );
    let execution = site.api.start("steps: { a: { nodes: name = 'db1', do: converge } }").await;
    until("it waits", async || {
        site.api.output(&execution, 0).await.contains("Waiting for another Puppet run").then_some(())
    })
    .await;
    assert!(!site.path("made").exists());
    // The lock is now stale: its process id belongs to another program.
    std::fs::write(site.path("stale.lock"), bystander.id().to_string()).unwrap();
    std::fs::rename(site.path("stale.lock"), lock.trim()).unwrap();
    site.api.until_state(&execution, "succeeded").await;
    holder.wait().unwrap();
    bystander.wait().unwrap();

    std::fs::write(site.path("puppet/conf/puppet.conf"), "[main]\nnoop = true\n").unwrap();
    assert!(converge(&site, "converge", "failed").await.contains("enforced nothing"));
    assert!(puppet(&site, &["agent", "--disable", "migrating"]).status().unwrap().success());
    assert_eq!(converge(&site, "converge", "failed").await, "db1: Puppet is disabled on this node: migrating");
}

#[tokio::test]
async fn a_converge_updates_the_files_that_monitors_read() {
    let site = Site::start().await;
    let _agent = applying_node(&site).await;
    for title in ["first", "second"] {
        write_manifest(&site, &format!("notify {{ '{title}': }}"));
        converge(&site, "converge", "succeeded").await;
        assert!(site.read("puppet/var/state/last_run_report.yaml").contains(&format!("Notify[{title}]")));
    }
    assert!(site.read("puppet/public/last_run_summary.yaml").contains("last_run:"));
}
