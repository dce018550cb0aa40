//! Takes bare hosts to a stack that scales and heals, with real sshd, Puppet Server, agents, MariaDB, Tomcat and
//! HAProxy.

use std::collections::BTreeSet;
use std::net::TcpStream;

use serde_json::json;

use crate::harness::hosts::Hosts;
use crate::harness::lab::Lab;
use crate::harness::{Process, Site, column, free_port, until};

const GROUP: &str = "
role: tomcat
provider: own
min: 1
max: 2
drain: { service: tomcat, action: stop }
ready: { http: 'http://localhost:8080/' }
rules: [{ metric: 'connections:open', above: 8, below: 2, window: 3s, cooldown: 1s }]";
const HEALTH: &str = "
nodes: role = 'tomcat'
check: { http: 'http://localhost:8080/' }
interval: 1s
heal: { ladder: [{ restart: tomcat }, converge, replace] }";

struct Stack {
    hosts: Hosts,
    _lab: Lab,
    site: Site,
}

impl Stack {
    /// Starts the site and six hosts. Hosts 1 to 5 belong to a provider, and the sixth is spare.
    async fn start() -> Self {
        let mut site = Site::start().await;
        let hosts = Hosts::up(&site, 5, 6);
        let lab = Lab(site.path("lab"));
        let port = free_port();
        let url = site.fleet_url();
        let pool: Vec<_> = (1..=5).map(|host| hosts.address(host)).collect();
        site.write("wipe", "service tomcat stop; rm -rf /var/lib/lab");
        site.options.push("--server-name=thenward.lab.test");
        let bootstrap = format!("server = 'puppet.lab.test'\npuppet = {{ serverport = {port} }}");
        let provider = format!("kind = 'hosts'\nhosts = {pool:?}\nwipe = 'wipe'\nsettles_in = '10s'");
        let ssh = "[ssh.default]\nkey_file = 'hosts/key'\nno_patching = true";
        site.configure(&format!(
            "{ssh}\n[presence]\ngrace = '3s'\n[bootstrap]\n{bootstrap}\n[providers.own]\n{provider}"
        ))
        .await;

        site.write("lab/code/environments/production/manifests/site.pp", include_str!("../../fixtures/stack/site.pp"));
        let mut up = lab.command("up", &["--port", &port.to_string(), "--ca-url", &url, "--puppetdb-url", &url]);
        let mut starting = Process(up.env("PUPPET_LAB_MODULES", site.path("tasks")).spawn().unwrap());
        let fingerprint = site.api.request_of("puppet.lab.test").await["fingerprint"].take();
        site.api
            .post("certificates/puppet.lab.test/sign", json!({ "fingerprint": fingerprint, "allow_alt_names": true }))
            .await;
        assert!(starting.0.wait().unwrap().success());
        for port in [port, site.ports.1] {
            hosts.share(port).await;
        }
        Self { hosts, _lab: lab, site }
    }

    async fn host_of(&self, machine: &str) -> u8 {
        let address = self.site.api.ok(&format!("machines/{machine}")).await["address"].take();
        (1..=5).find(|host| address == self.hosts.address(*host)).unwrap()
    }

    /// Waits until the load balancer's answers come from these Tomcats, and each from MariaDB.
    async fn until_served_by(&self, tomcats: &[String]) {
        let lb = self.host_of(&self.site.until_machines("lb", 1).await[0]).await;
        until(&format!("{tomcats:?} answer"), async || {
            let pages =
                self.hosts.run(lb, "for _ in 1 2 3 4; do curl -fsS -m 5 http://localhost/ || echo failed; done");
            let servers: Option<BTreeSet<_>> = pages
                .lines()
                .map(|page| Some(page.split_once('\t').filter(|(_, version)| version.contains("MariaDB"))?.0))
                .collect();
            (servers? == tomcats.iter().map(String::as_str).collect()).then_some(())
        })
        .await;
    }

    /// Waits for the workflow's next execution, and expects it to succeed.
    async fn until_run(&self, workflow: &str, number: usize) {
        let started =
            until(workflow, async || self.site.api.executions_of(workflow).await.get(number - 1).cloned()).await;
        self.site.api.until_state(&format!("executions/{}", started["id"]), "succeeded").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn bare_hosts_become_a_stack_that_scales_and_heals() {
    let stack = Stack::start().await;
    let Stack { site, hosts, .. } = &stack;
    site.api.save("stack-from-nothing", include_str!("../../../../examples/stack-from-nothing.yaml")).await;
    site.api.start_saved("stack-from-nothing", json!({ "parameters": { "provider": "own" } })).await;
    let first = site.until_machines("tomcat", 1).await;
    stack.until_run("stack-from-nothing", 1).await;
    stack.until_served_by(&first).await;

    site.define("checks/connections", "{ nodes: role = 'tomcat', check: { nagios: connections }, interval: 1s }").await;
    site.define("checks/tomcat", HEALTH).await;
    site.define("groups/tomcat", GROUP).await;
    let host = stack.host_of(&first[0]).await;
    let load: Vec<_> = (0..12).map(|_| TcpStream::connect((hosts.address(host), 8080)).unwrap()).collect();
    stack.until_run("scale-tomcat", 1).await;
    stack.until_served_by(&site.until_machines("tomcat", 2).await).await;
    drop(load);
    stack.until_run("scale-tomcat", 2).await;
    stack.until_served_by(&first).await;

    hosts.run(host, "kill -KILL $(cat /run/tomcat.pid)");
    stack.until_run("heal-tomcat", 1).await;
    stack.until_served_by(&first).await;

    hosts.kill(host);
    stack.until_run("heal-tomcat", 2).await;
    let second = site.until_machines("tomcat", 1).await;
    assert_ne!(second, first);
    stack.until_served_by(&second).await;
    let tried: Vec<_> = site
        .api
        .event_messages("healing")
        .await
        .iter()
        .map(|words| words.split('“').nth(1).unwrap().to_owned())
        .collect();
    assert_eq!(
        (tried, site.api.executions_of("scale-tomcat").await.len()),
        (vec!["restart tomcat”".to_owned(), "replace”".to_owned()], 2)
    );

    // A dead host that comes back is wiped.
    hosts.start(host);
    until("it has lost its mark", async || {
        hosts.run(host, "ls -d /var/lib/thenward-mark /var/lib/lab 2>&- || true").is_empty().then_some(())
    })
    .await;
    bootstrap_over_ssh(&stack).await;
}

/// Bootstraps a host that has no Puppet, and whose package manager is a stand-in.
async fn bootstrap_over_ssh(Stack { site, hosts, .. }: &Stack) {
    hosts.run(
        6,
        concat!(
            r"mv /usr/bin/puppet /usr/puppet; ",
            r"printf '#!/bin/sh\n[ $1 != install ] || mv /usr/puppet /usr/bin\n' >/usr/bin/apt-get",
        ),
    );
    hosts.add(site, 6, "lb9", "default").await;
    site.until_presence("lb9", "online").await;
    let run = async |actions| {
        site.api.run(&format!("steps: {{ it: {{ nodes: name = 'lb9', do: [{actions}] }} }}"), "succeeded").await.0
    };
    let execution = run("bootstrap").await;
    let said = site.api.output(&execution, 0).await;
    assert!(said.contains("Installing Puppet") && said.contains("Applied catalog") && !said.contains("thn-"), "{said}");
    until("its agent has taken over", async || (site.api.ok("hosts").await["total"] == 0).then_some(())).await;
    run("bootstrap, renew").await;

    // The bootstrap runs again from a token's user-data, on a host that needs none of it.
    let line = site.api.post("enrolment-tokens", json!({})).await.1["bootstrap"].take();
    let before = hosts.run(6, "cat /etc/puppet/puppet.conf /run/thenward-agent.pid");
    hosts.run(6, &format!("export THENWARD_NAME=lb9 PATH=$PATH:/usr/local/bin\n{}", line.as_str().unwrap()));
    assert_eq!(hosts.run(6, "cat /etc/puppet/puppet.conf /run/thenward-agent.pid"), before);
    assert_eq!(column(&site.api.ok("nodes/lb9/runs").await["items"], "state"), ["unchanged", "changed"]);

    // Puppet's certificate and CRL are also handled over SSH.
    hosts.run(6, "kill $(cat /run/thenward-agent.pid)");
    site.until_presence("lb9", "offline").await;
    hosts.add(site, 6, "lb9", "default").await;
    run("renew, refresh-crl, converge").await;
    assert_eq!(
        hosts.run(6, "cat $(puppet config print hostcert)").trim(),
        site.anonymous().page("/puppet-ca/v1/certificate/lb9").await.trim()
    );
}
