//! Tests automation with a real Puppet Server, real agents, the haproxy module and HAProxy itself.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use crate::harness::lab::Lab;
use crate::harness::{Client, Process, Site, append_to, free_port, receiver, until};

const MANIFESTS: &str = "lab/code/environments/production/manifests";

/// Gives a web node its first run, with a token and no operator's help. The node serves the page that the run writes.
async fn join(site: &Site, lab: &Lab, name: &str) {
    let made = site.api.post("enrolment-tokens", json!({ "role": "web" })).await.1;
    site.write(&format!("lab/nodes/{name}/conf/csr_attributes.yaml"), made["csr_attributes"].as_str().unwrap());
    let page = site.path(&format!("lab/nodes/{name}/root/index.html"));
    let port = receiver::serve(axum::Router::new().fallback(async move || std::fs::read(page).unwrap())).await;
    lab.expect(2, "agent", &[name, "ip=127.0.0.1", &format!("port={port}")]);
}

async fn until_served_by(port: u16, wanted: &[&str]) {
    let visitor = Client::new(port, None);
    until(&format!("{wanted:?} answer"), async || {
        let mut pages = BTreeSet::new();
        for _ in 0..6 {
            pages.insert(visitor.request(reqwest::Method::GET, "/").send().await.ok()?.text().await.ok()?);
        }
        pages.into_iter().eq(wanted.iter().map(|name| format!("{name} in production\n"))).then_some(())
    })
    .await;
}

#[tokio::test]
async fn it_serves_a_new_web_node_unasked_and_drops_a_decommissioned_one() {
    let site = Site::start().await;
    let port = free_port();
    let lab = Lab(site.path("lab"));
    let url = site.fleet_url();
    let options = ["--port", &free_port().to_string(), "--ca-url", &url, "--puppetdb-url", &url];
    let mut starting = Process(lab.command("up", &options).spawn().unwrap());
    let fingerprint = site.api.request_of("puppet.lab.test").await["fingerprint"].take();
    site.api
        .post("certificates/puppet.lab.test/sign", json!({ "fingerprint": fingerprint, "allow_alt_names": true }))
        .await;
    assert!(starting.0.wait().unwrap().success());
    let manifest = format!("{MANIFESTS}/site.pp");
    site.write(&manifest, &site.read(&manifest).replace("'8000'", &format!("'{port}'")));
    assert_eq!(site.api.put("roles/lb", "subscriptions: on").await.0, 200);

    join(&site, &lab, "web1").await;
    let _agent = lab.agent(&site, "lb1", &["--token", &site.api.enrolment_token(json!({ "role": "lb" })).await]);
    site.until_presence("lb1", "online").await;
    site.api.until_state(&site.api.start_saved("converge", json!({ "only": "name = 'lb1'" })).await, "succeeded").await;
    let pool = site.path("lab/nodes/lb1/root/haproxy.cfg");
    site.write("defaults.cfg", "defaults\n  timeout connect 5s\n  timeout client 5s\n  timeout server 5s\n");
    let mut command = Command::new("/usr/sbin/haproxy");
    command.args(["-W", "-db", "-f"]).arg(site.path("defaults.cfg")).arg("-f").arg(&pool);
    let haproxy = Process(command.stderr(append_to(&site.path("haproxy.log"))).spawn().unwrap());
    let reload =
        format!("exec {{ '/bin/kill -USR2 {}': refreshonly => true, subscribe => Concat[{pool:?}] }}", haproxy.0.id());
    site.write(&format!("{MANIFESTS}/reload.pp"), &format!("if $trusted['certname'] == 'lb1' {{ {reload} }}"));
    until_served_by(port, &["web1"]).await;

    join(&site, &lab, "web2").await;
    until_served_by(port, &["web1", "web2"]).await;
    site.api.until_settled().await;
    lab.expect(0, "agent", &["web2"]);
    site.api.until_settled().await;
    assert_eq!(site.api.until_runs("subscription", 1).await[0]["started_by"], "(automation)");

    assert_eq!(site.api.ok("nodes/web2/decommission").await["collectors"]["items"], json!(["lb1"]));
    assert_eq!(site.api.post("nodes/web2/decommission", json!({})).await.0, 200);
    until_served_by(port, &["web1"]).await;
    site.api.until_runs("subscription", 2).await;
    assert_eq!(site.api.certificate("web2").await["state"], "revoked");
}
