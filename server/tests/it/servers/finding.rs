//! Tests how agents find servers by SRV records, from a real DNS server.

use serde_json::json;

use super::pair;
use crate::harness::compiler::{catalog, facts, failing, report, with};
use crate::harness::dnsmasq::Dnsmasq;
use crate::harness::{Site, column, free_port};

const OWN: &str = "_thenward";

fn config(name: &str, dns: &Dnsmasq) -> String {
    format!(
        "[server]\nnames = ['{name}.lab.test']\ncompilers = []\n[dns]\nsrv_domain = 'Lab.Test.'\nserver = '{}'",
        dns.address
    )
}

#[tokio::test]
async fn an_agent_follows_priorities_and_changes_in_dns() {
    let (mut first, mut second) = pair().await;
    let mut dns = Dnsmasq::at(([127, 0, 0, 1], free_port()));
    let one = (OWN, "one", first.ports.1, 1);
    let two = (OWN, "two", second.ports.1, 2);
    dns.serve(&[two, one, (OWN, "nowhere", 1, 0)]).await;
    second.configure(&config("two", &dns)).await;
    // The server's certificate is from our CA and names the record's target, as any node's might.
    first.configure("[server]\nnames = ['one.lab.test']").await;
    let token = first.api.enrolment_token(json!({})).await;
    let _agent = first.agent_of("srv:lab.test", "db1", &["--token", &token, "--dns-server", &dns.address.to_string()]);
    second.until_sees(&second, "agents", 1).await;
    assert!(first.read("db1.log").contains("not valid for name \"thenward.lab.test\""));

    first.configure(&config("one", &dns)).await;
    second.until_sees(&first, "agents", 1).await;
    dns.serve(&[two, (OWN, "one", first.ports.1, 3)]).await;
    second.until_sees(&second, "agents", 1).await;

    dns.stop();
    second.server.kill();
    first.until_sees(&first, "agents", 1).await;
    first.task("hello", "echo hello");
    first.api.run("steps: { a: { nodes: name = 'db1', do: { task: hello } } }", "succeeded").await;
}

#[tokio::test]
async fn the_page_and_the_doctor_compare_dns_with_the_certificates() {
    let mut site = Site::start().await;
    let mut dns = Dnsmasq::at(([127, 0, 0, 1], free_port()));
    assert_eq!(site.api.ok("discovery").await["findings"], json!([]));
    site.options = vec!["--compiler=east"];
    site.configure(&config("one", &dns)).await;
    site.command(&["cert", "issue", "east", "--alt-name", "pool.lab.test", "--out", "east"]);
    for (node, producer, outcome) in
        [("a", "east", failing("No")), ("b", "east", json!({})), ("c", "puppet.lab.test", json!({}))]
    {
        for payload in [facts(node, 1, json!({})), catalog(node, 1, json!([])), report(node, 0, outcome)] {
            site.client_as(producer).submit(with(payload, json!({ "producer": producer }))).await;
        }
    }
    let east = site.api.ok("compilers").await["items"][0].take();
    assert_eq!(
        json!([east["name"], east["nodes"], east["failing"], east["code_versions"], east["certificate"]["alt_names"]]),
        json!(["east", 2, 1, { "production": "1" }, ["pool.lab.test"]])
    );
    assert_eq!(
        column(
            &site.api.ok(r#"nodes?q=compiler = "east" and state in ["failed", "stale_catalog"]"#).await["items"],
            "name"
        ),
        ["a"]
    );

    let port = site.ports.1;
    dns.serve(&[(OWN, "one", port, 0), ("_x-puppet", "pool", 8140, 0), ("_x-puppet", "nowhere", 8140, 0)]).await;
    let found = site.api.ok("discovery").await;
    let page = site.api.page("/servers").await;
    let (is_well, said) = site.command_output(&["doctor", "--config=config.toml"]);
    let mut messages = column(&found["findings"], "message");
    assert!(
        !is_well && messages.iter().all(|message| said.contains(message)) && page.contains("which has no address"),
        "{said}"
    );
    messages.retain(|message| !message.starts_with(OWN));
    assert_eq!(
        messages,
        [
            "_x-puppet-ca._tcp.lab.test has no SRV record",
            "_x-puppet._tcp.lab.test names nowhere.lab.test, which has no address",
            "_x-puppet._tcp.lab.test names nowhere.lab.test, which no compiler's certificate has",
            "_x-puppet._tcp.lab.test leaves out puppet.lab.test",
            "_x-puppet._tcp.lab.test names pool.lab.test, which the certificate of east has",
        ]
    );
    assert!(
        site.ask(&site.api, &["servers", "records"])
            .1
            .contains(&format!("_x-puppet-ca._tcp.lab.test. 300 IN SRV 0 10 {port} one.lab.test.\n"))
    );

    dns.serve(&[
        (OWN, "one", port, 0),
        ("_x-puppet-ca", "one", port, 0),
        ("_x-puppet", "pool", 8140, 0),
        ("_x-puppet", "puppet", 8140, 0),
    ])
    .await;
    assert_eq!(column(&site.api.ok("discovery").await["findings"], "severity"), ["ok"; 4]);
    dns.stop();
    assert!(site.api.page("/servers").await.contains("cannot be looked up"));
}
