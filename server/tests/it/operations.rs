//! Metrics and the doctor.

use serde_json::{Value, json};

use crate::harness::Site;
use crate::harness::compiler::{COMPILER, report};

/// Runs the doctor. Returns whether it succeeded, and each finding that is not ok as "SUBJECT: MESSAGE".
pub fn diagnosis(site: &Site, confdir: &str) -> (bool, Vec<String>) {
    let output = site.command(&["doctor", "--json", "--puppet-confdir", confdir]);
    let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let complaints = findings.iter().filter(|it| it["verdict"] != "ok").inspect(|it| assert!(it["fix"].is_string()));
    (
        output.status.success(),
        complaints
            .map(|it| format!("{}: {}", it["subject"].as_str().unwrap(), it["message"].as_str().unwrap()))
            .collect(),
    )
}

on_both_databases!(
    metrics_count_what_happens_and_the_alerts_name_only_those,
    the_doctor_finds_each_fault_and_says_how_to_fix_it
);

async fn metrics_count_what_happens_and_the_alerts_name_only_those(site: Site) {
    site.script("converge", "exit 1");
    let _agent = site.node("web1").await;
    let compiler = site.compiler();
    compiler.submit(report("web2", 1, json!({}))).await;
    compiler.command_bytes("store_report", "web3", b"{").await;
    site.api.run("steps: { a: { nodes: name = 'web1', do: converge } }", "failed").await;
    site.api.start("steps: { a: { wait: 1h } }\ntriggers: [{ event: ca.extended }]").await;

    let text = site.client("viewer").page("/metrics").await;
    for line in [
        "agents{presence=\"online\"} 1",
        "nodes{state=\"failed\"} 1",
        "ingest_inputs_total{outcome=\"stored\"} 1",
        "ingest_inputs_total{outcome=\"refused\"} 1",
        "events_total{type=\"job.failed\"} 1",
        "events_total{type=\"job.unknown\"} 0",
        "executions{state=\"running\"} 1",
        "triggers{state=\"idle\"} 1",
        "last_backup_timestamp_seconds 0",
    ] {
        assert!(text.contains(&format!("\nthenward_{line}\n")), "{line}\n{text}");
    }
    let words =
        include_str!("../../../packaging/prometheus-alerts.yml").split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for name in words.filter(|word| word.starts_with("thenward_")) {
        assert!(text.contains(&format!("# TYPE {name} ")), "{name}");
    }
}

async fn the_doctor_finds_each_fault_and_says_how_to_fix_it(mut site: Site) {
    let finds = |site: &Site, start: &str| {
        let (is_content, complaints) = diagnosis(site, "puppet");
        assert!(!is_content && complaints.iter().any(|it| it.starts_with(start)), "{start}: {complaints:#?}");
    };
    site.write(
        "puppet/puppet.conf",
        &format!(
            "\u{feff}[main]\r\n  certname = {COMPILER}\r\n\r\n# Ours\r\n[master]\r\nstoreconfigs=true\r\n\
             reports = store\r\n"
        ),
    );
    finds(&site, "puppet: Nothing in puppet names https://localhost:");
    finds(&site, "puppet: puppet.lab.test has no certificate from this CA");
    site.write(
        "puppet/puppetdb.conf",
        &format!("[main]\nserver_urls = https://other.test:8081\nsubmit_only_server_urls = {}\n", site.fleet_url()),
    );
    let complaints = diagnosis(&site, "puppet").1.join("\n");
    for words in
        ["Reports are not sent", "Facts are not sent", "go only to the other", "backup: No backup has been made"]
    {
        assert!(complaints.contains(words) && !complaints.contains("Catalogs"), "{words}: {complaints}");
    }
    assert!(!complaints.contains("would fail a compile"), "{complaints}");

    site.write(
        "puppet/puppet.conf",
        "[server]\nreports = store, http\nreporturl = URL/reports/upload\n".replace("URL", &site.fleet_url()).as_str(),
    );
    site.write("puppet/puppetdb.conf", "");
    site.compiler().submit(report("web1", 0, json!({ "producer_timestamp": chrono::Utc::now() }))).await;
    site.command(&["backup", "backup"]);
    let (is_content, complaints) = diagnosis(&site, "puppet");
    assert!(
        is_content && complaints.iter().all(|it| it.contains("on loopback") || it.starts_with("disk")),
        "{complaints:#?}"
    );

    let ahead = chrono::Utc::now() + chrono::TimeDelta::minutes(10);
    site.compiler().submit(report("web2", 0, json!({ "producer_timestamp": ahead }))).await;
    finds(&site, "clock: Puppet Server's clock, by its last reports, is ");
    site.server.kill();
    finds(&site, "names: The fleet listener at 127.0.0.1:");
    std::fs::remove_dir_all(site.path("data")).unwrap();
    finds(&site, "database: ");
    assert!(!site.path("data").exists());
}
