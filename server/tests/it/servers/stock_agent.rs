//! Two real Puppet Servers around two of ours, and a stock agent that is told only a domain.

use std::process::Command;

use serde_json::json;

use super::pair;
use crate::harness::dnsmasq::Dnsmasq;
use crate::harness::lab::{LAB, Lab};
use crate::harness::{Process, Site, column, free_port};

const COMPILERS: [&str; 2] = ["east.lab.test", "west.lab.test"];

/// Enrols and converges a stock agent. Ruby asks only the name servers in `/etc/resolv.conf`, so the agent gets its own
/// copy of that file.
async fn enrol_and_converge(folder: &Site, server: &Site, name: &str) {
    let made = server.api.post("enrolment-tokens", json!({ "role": "web" })).await.1;
    folder.write(&format!("east/nodes/{name}/conf/csr_attributes.yaml"), made["csr_attributes"].as_str().unwrap());
    let mut agent = Command::new("unshare");
    agent
        .args(["--mount", "sh", "-c", r#"mount --bind "$0" /etc/resolv.conf && exec "$@""#])
        .arg(folder.path("resolv.conf"));
    let output = agent.args([LAB, "agent"]).arg(folder.path("east")).arg(name).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(!folder.read(&format!("east/nodes/{name}/conf/puppet.conf")).contains("server"));
    assert_eq!(folder.read(&format!("east/nodes/{name}/root/index.html")), format!("{name} in production\n"));
    assert_eq!(server.api.ok(&format!("nodes/{name}")).await["state"], "changed");
}

#[tokio::test]
async fn a_stock_agent_enrols_and_converges_with_one_server_and_one_compiler_stopped() {
    let (mut first, mut second) = pair().await;
    let mut dns = Dnsmasq::at(([127, 53, 9, 1], 53));
    let ports = [free_port(), free_port()];
    let own = ["_thenward", "_x-puppet-ca"]
        .map(|service| [(service, "one", first.ports.1, 0), (service, "two", second.ports.1, 1)]);
    dns.serve(&[own.concat(), vec![("_x-puppet", "east", ports[0], 0), ("_x-puppet", "west", ports[1], 1)]].concat())
        .await;
    for (site, name) in [(&mut first, "one"), (&mut second, "two")] {
        site.options = vec!["--compiler=east.lab.test", "--compiler=west.lab.test"];
        site.configure(&format!(
            "[server]\nnames = ['{name}.lab.test']\n[dns]\nsrv_domain = 'lab.test'\nserver = '127.53.9.1'"
        ))
        .await;
    }
    first.write("resolv.conf", "nameserver 127.53.9.1\n");

    let labs = ["east", "west"].map(|name| Lab(first.path(name)));
    let urls = crate::harness::cluster::urls([&first, &second]);
    for ((lab, name), port) in labs.iter().zip(COMPILERS).zip(ports) {
        let options = [
            "--port",
            &port.to_string(),
            "--ca-url",
            &first.fleet_url(),
            "--puppetdb-url",
            &urls,
            "--srv-domain",
            "lab.test",
        ];
        let mut starting = Process(lab.command("up", &options).env("PUPPET_LAB_SERVER", name).spawn().unwrap());
        let approval =
            json!({ "fingerprint": second.api.request_of(name).await["fingerprint"], "allow_alt_names": true });
        assert_eq!(second.api.post(&format!("certificates/{name}/sign"), approval).await.0, 200);
        assert!(starting.0.wait().unwrap().success());
    }
    assert!(!column(&second.api.ok("discovery").await["findings"], "severity").contains(&"problem"));
    enrol_and_converge(&first, &second, "web1").await;

    first.server.kill();
    labs[0].expect(0, "down", &[]);
    enrol_and_converge(&first, &second, "web2").await;
    let compilers = second.api.ok("compilers").await;
    assert_eq!(column(&compilers["items"], "name")[..2], COMPILERS);
    assert_eq!(column(&second.api.ok("nodes").await["items"], "compiler"), COMPILERS);
}
