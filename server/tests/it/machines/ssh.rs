//! Real sshd hosts, with nothing of ours installed.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::hosts::Hosts;
use crate::harness::{Process, Site, until};

const PLAIN: &str = "[ssh.default]\nkey_file = 'hosts/key'\nno_puppet = true\nno_patching = true\n";
/// A command that ends every SSH session, and leaves sshd itself and detached processes running.
const HANG_UP: &str = "pkill -KILL -f '^sshd(-session)?: (root|deploy)'";

fn task(site: &Site, name: &str, body: &str) {
    site.write(&format!("tasks/{name}.sh"), &format!("#!/bin/sh\n{body}\n"));
}

fn on_all(actions: &str) -> String {
    format!("steps: {{ it: {{ nodes: name is not null, {actions} }} }}")
}

async fn until_error(site: &Site, words: &str) -> Value {
    let failing = async || {
        site.api.ok("hosts").await["items"]
            .as_array()?
            .iter()
            .find(|it| it["error"].to_string().contains(words))
            .cloned()
    };
    until(words, failing).await
}

#[tokio::test]
async fn every_action_and_check_works_through_a_jump_host_with_sudo_and_an_ssh_agent() {
    let mut site = Site::start().await;
    let hosts = Hosts::up(&site, 1, 2);
    let socket = site.path("agent.socket");
    let _agent =
        Process(Command::new("ssh-agent").arg("-Da").arg(&socket).stdout(std::process::Stdio::null()).spawn().unwrap());
    let add_key = async || {
        Command::new("ssh-add")
            .arg(site.path("hosts/key"))
            .env("SSH_AUTH_SOCK", &socket)
            .output()
            .unwrap()
            .status
            .success()
            .then_some(())
    };
    until("the SSH agent has the key", add_key).await;
    // Only the jump host can reach host 2.
    hosts.run(2, &format!("ip route add unreachable {}; echo first >/run/boot", hosts.address(0)));
    let scripts = [
        ("converge", "echo converge >>/run/log; exit 2"),
        ("reboot", &format!("echo reboot >>/run/log; echo second >/run/boot; {HANG_UP}")),
        ("service", "echo $2 $1 >>/run/log"),
    ];
    for (name, body) in scripts {
        hosts.run(
            2,
            &format!(
                "cat >/usr/local/bin/lab-{name} <<'END'\n#!/bin/sh\n{body}\nEND\nchmod +x /usr/local/bin/lab-{name}"
            ),
        );
    }
    let commands = concat!(
        "converge_command = 'lab-converge'\n",
        "reboot_command = 'lab-reboot'\n",
        "service_command = 'lab-service'\n",
        "boot_id_file = '/run/boot'",
    );
    site.configure(&format!(
        "[ssh.far]\nuser = 'deploy'\nsudo = true\njump = 'root@{}'\nagent_socket = {socket:?}\n\
         no_puppet = true\nno_patching = true\n{commands}",
        hosts.address(1)
    ))
    .await;
    assert_eq!(site.client("operator").put("hosts/web1", "{}").await.0, 403);
    hosts.add(&site, 2, "web1", "far").await;
    site.until_presence("web1", "online").await;
    let node = site.api.ok("nodes/web1").await;
    assert_eq!(
        json!([node["role_source"], node["facts"]["networking"]["hostname"], node["facts"]["os"]["family"]]),
        json!(["pin", "host2", "Debian"])
    );

    let awkward = "'$(touch /run/pwned)' `x` \\n \\0101 %s \"é\"\nsecond line\n";
    task(
        &site,
        "echo",
        concat!(
            r#"printf %s "$PT_text" >/run/variable; cat >/run/input; "#,
            r#"echo "{\"user\": \"$(id -un)\", \"key\": \"$PT_key\"}""#,
        ),
    );
    task(&site, "load", "echo 'OK | load=1'");
    let actions = json!([
        { "task": "echo", "with": { "text": awkward, "key": "{{ parameters.key }}" } },
        "converge",
        { "service": "tomcat", "action": "restart" },
        { "disable": "Patching" },
        "reboot",
        "enable",
        { "ready": { "tcp": 22 } },
        { "gone": { "tcp": 23 } },
        { "ready": { "service": "tomcat" } },
        { "ready": { "nagios": "load" } },
        { "ready": { "task": "load" } },
        { "gone": { "http": "http://localhost:23/" } },
        "converge",
    ]);
    let file = json!({
        "parameters": { "key": { "type": "secret" } },
        "steps": { "it": { "nodes": "role = 'web'", "do": actions } },
    });
    site.api.save("w", &file.to_string()).await;
    let execution = site.api.start_saved("w", json!({ "parameters": { "key": "hunter2" } })).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(
        hosts.run(2, "cat /run/log; ls /run/pwned 2>&- || true"),
        "converge\nrestart tomcat\nreboot\nstatus tomcat\nconverge\n"
    );
    assert_eq!(hosts.run(2, "cat /run/variable"), awkward);
    assert_eq!(serde_json::from_str::<Value>(&hosts.run(2, "cat /run/input")).unwrap()["text"], awkward);
    assert_eq!(
        serde_json::from_str::<Value>(&site.api.output(&execution, 0).await).unwrap(),
        json!({ "user": "root", "key": "(hidden)" })
    );
    assert_eq!(site.api.ok("nodes/web1").await["state"], "changed");

    site.define("checks/ssh", "{ nodes: role = 'web', check: { nagios: load }, interval: 1s }").await;
    until("it passes", async || (site.api.ok("checks/ssh").await["states"]["passing"] == 1).then_some(())).await;
}

#[tokio::test]
async fn a_job_outlives_its_connection_and_the_server_and_is_never_run_twice() {
    let mut site = Site::start().await;
    let hosts = Hosts::up(&site, 2, 1);
    site.configure(PLAIN).await;
    hosts.add(&site, 1, "web1", "default").await;
    site.until_presence("web1", "online").await;
    task(
        &site,
        "gated",
        "echo run >>/var/runs; echo before; until [ -e /run/go ]; do sleep 0.05; done; rm /run/go; echo after",
    );
    let start = async |site: &Site, more: &str| {
        let execution = site.api.start(&on_all(&format!("do: {{ task: gated }}{more}"))).await;
        until("it has begun", async || site.api.output(&execution, 0).await.contains("before").then_some(())).await;
        execution
    };

    let execution = start(&site, "").await;
    hosts.run(1, HANG_UP);
    until("it is taken up again", async || {
        site.api.output(&execution, 0).await.contains("connection was lost").then_some(())
    })
    .await;
    site.server.kill();
    hosts.run(1, "touch /run/go");
    site.start_again().await;
    site.api.until_state(&execution, "succeeded").await;
    assert!(site.api.output(&execution, 0).await.ends_with("before\nafter\n"));
    assert_eq!(hosts.run(1, "cat /var/runs"), "run\n");

    let execution = start(&site, "").await;
    site.api.post(&format!("{execution}/cancel"), json!({})).await;
    site.api.until_state(&execution, "cancelled").await;
    let execution = start(&site, ", timeout: 3s").await;
    assert!(site.api.until_state(&execution, "failed").await["reason"].as_str().unwrap().contains("timeout ran out"));
    assert_eq!(hosts.run(1, "pgrep -cf 'task-gate[d]' || true"), "0\n");

    let execution = start(&site, "").await;
    hosts.kill(1);
    hosts.start(1);
    site.api.until_state(&execution, "paused").await;
    assert_eq!(
        (site.api.jobs(&execution).await, hosts.run(1, "wc -l </var/runs")),
        (vec!["it web1 unknown".to_owned()], "4\n".to_owned())
    );
}

#[tokio::test]
async fn a_host_that_takes_no_connection_says_so_in_words() {
    let mut site = Site::start().await;
    let keygen =
        Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(site.path("key")).status();
    assert!(keygen.unwrap().success());
    site.configure("[ssh.default]\nkey_file = 'key'").await;
    // A socket that is bound and does not listen keeps its port closed.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    site.api.put("hosts/db1", json!({ "address": address }).to_string()).await;
    let host = until_error(&site, "refused").await;
    assert_eq!(host["error"], format!("Cannot reach {address}: Connection refused"));
}

#[tokio::test]
async fn a_changed_host_key_is_refused_until_an_admin_accepts_it() {
    let mut site = Site::start().await;
    let hosts = Hosts::up(&site, 3, 1);
    let known = format!("{} {}", hosts.address(1), hosts.run(1, "cat /etc/ssh/lab_key.pub"));
    site.write("known_hosts", &known);
    assert!(
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(site.path("other"))
            .status()
            .unwrap()
            .success()
    );
    let others = concat!(
        "[ssh.listed]\n",
        "key_file = 'hosts/key'\n",
        "known_hosts = 'known_hosts'\n",
        "no_puppet = true\n",
        "no_patching = true\n",
        "[ssh.other]\n",
        "key_file = 'other'",
    );
    site.configure(&format!("{PLAIN}{others}")).await;
    for (name, login) in [("web1", "default"), ("web2", "listed"), ("web3", "other")] {
        hosts.add(&site, 1, name, login).await;
    }
    for name in ["web1", "web2"] {
        site.until_presence(name, "online").await;
    }
    assert_eq!(until_error(&site, "the host does not accept the key").await["name"], "web3");
    site.api.delete("hosts/web3").await;

    hosts.run(1, "rm /etc/ssh/lab_key*; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/lab_key");
    hosts.kill(1);
    hosts.start(1);
    let fingerprint = hosts.run(1, "ssh-keygen -lf /etc/ssh/lab_key | cut -d' ' -f2");
    assert_eq!(until_error(&site, &format!("and is now {}", fingerprint.trim())).await["presence"], "offline");
    assert_eq!(until_error(&site, "known_hosts does not list").await["name"], "web2");
    assert_eq!(site.api.until_events("host.refused", 2).await.len(), 2);
    assert!(!site.read("hosts/1/log").contains("Accepted"));
    assert_eq!(site.api.delete(&format!("host-keys/{}", hosts.address(1))).await.0, 204);
    site.until_presence("web1", "online").await;
}

#[tokio::test]
async fn tomcat_comes_after_mysql_over_ssh_alone() {
    let mut site = Site::start().await;
    let hosts = Hosts::up(&site, 4, 2);
    site.write("site.pp", include_str!("../../fixtures/stack/site.pp"));
    site.configure(&format!("[ssh.default]\nkey_file = 'hosts/key'\npuppet_manifest = {:?}", site.path("site.pp")))
        .await;
    // With no Puppet Server there are no exports.
    hosts.run(2, &format!("mkdir /var/lib/lab; echo {} >/var/lib/lab/database", hosts.address(1)));
    for (host, name) in [(1, "mysql1"), (2, "tomcat1")] {
        hosts.add(&site, host, name, "default").await;
    }
    for name in ["mysql1", "tomcat1"] {
        site.until_presence(name, "online").await;
    }
    site.api.save("tomcat-after-mysql", include_str!("../../../../examples/tomcat-after-mysql.yaml")).await;
    site.api.until_state(&site.api.start_saved("tomcat-after-mysql", json!({})).await, "succeeded").await;
    assert!(hosts.run(1, &format!("curl -fsS http://{}:8080/", hosts.address(2))).contains("MariaDB"));
    assert_eq!(site.api.ok("nodes/tomcat1/runs").await["items"][0]["state"], "changed");
    assert_eq!(
        hosts.run(2, "pgrep -cx thenward-agent || true; find /var/lib/thenward-ssh /usr/local -name 'thenward-agent*'"),
        "0\n"
    );
}
