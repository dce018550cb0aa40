//! The command line as a client.

use serde_json::{Value, json};

use crate::harness::{Client, Site, column, free_port};

fn workflow(site: &Site, arguments: &[&str]) -> (i32, String) {
    site.ask(&site.api, &[&["workflow"], arguments].concat())
}

#[tokio::test]
async fn files_are_checked_applied_and_run() {
    let site = Site::start().await;
    site.task("leave", "exit $PT_code");
    let _agent = site.node("app1").await;
    let base = concat!(
        "parameters: { code: { default: 0 } }\n",
        "steps:\n",
        "  a: { nodes: role = 'app', do: { task: leave, with: { code: '{{ parameters.code }}' } } }\n",
    );
    for (file, text) in
        [("base.yaml", base), ("derived.yaml", "# Ours\nextends: base\n"), ("bad.yaml", "steps:\n  a: { wiat: 1m }\n")]
    {
        std::fs::write(site.path(file), text).unwrap();
    }
    let problem = (1, "bad.yaml:2:8: Unknown key “wiat”. Did you mean “wait”?\n".to_owned());
    assert_eq!(
        (workflow(&site, &["check", "bad.yaml"]), workflow(&site, &["apply", "bad.yaml"])),
        (problem.clone(), problem)
    );
    assert_eq!(workflow(&site, &["check", "derived.yaml", "base.yaml"]), (0, String::new()));
    for _ in 0..2 {
        assert_eq!(
            workflow(&site, &["apply", "derived.yaml", "base.yaml"]),
            (0, "base is at version 1\nderived is at version 1\n".into())
        );
    }
    assert_eq!(workflow(&site, &["export", "derived"]).1, "# Ours\nextends: base\n");

    assert_eq!(workflow(&site, &["run", "derived", "--wait"]).0, 0);
    let (code, said) = workflow(&site, &["run", "derived", "--wait", "--param", "code"]);
    assert!(
        code == 1 && said.starts_with("2\n") && said.contains("a: failed. app1: The task leave exited with 3"),
        "{said}"
    );
}

#[tokio::test]
async fn a_node_is_admitted_given_a_role_converged_and_decommissioned() {
    let site = Site::start().await;
    site.script("converge", "exit 2");
    let _agent = site.agent("web1", &["--fact", "rack=\u{1b}[2Ja"]);
    let ask = |words: &str| {
        let (code, said) = site.ask(&site.api, &words.split(' ').collect::<Vec<_>>());
        assert_eq!(code, 0, "{words}: {said}");
        said
    };
    let cells = |words: &str| {
        ask(words).lines().map(|line| line.split_whitespace().map(str::to_owned).collect()).collect::<Vec<Vec<_>>>()
    };
    site.api.request_of("web1").await;
    let fingerprint = cells("cert list --state requested").remove(1).remove(3);
    assert_eq!(cells(&format!("cert sign web1 --fingerprint {fingerprint}"))[1][..2], ["web1", "signed"]);
    site.until_presence("web1", "online").await;

    site.write("roles.yaml", "\u{feff}web:\r\n  match: name ~ '^web'\r\n");
    assert!(ask("role apply roles.yaml --preview").starts_with("Would change 1 role, moving 1 node"));
    assert_eq!(cells("role apply roles.yaml")[2], ["web1", "-", "web"]);
    assert_eq!(cells("role list")[2][..3], ["web", "1", "0"]);
    let warning = "Warning: The role db is not defined, so the node gets only what the role base gives\n";
    assert_eq!(ask("role pin web1 db"), format!("web1 has db\n{warning}"));
    assert_eq!(ask("role pin web1"), "web1 has web\n");

    assert_eq!(cells("run converge --nodes role='web' --preview")[1], ["converge", "converge", "web1", "-"]);
    assert!(ask("run converge --nodes role='web'").ends_with("#1: succeeded\n"));
    let listed = cells("nodes list --columns rack").remove(1);
    assert_eq!(
        (&listed[..4], listed.last().unwrap().as_str()),
        (&["web1", "changed", "online", "web"].map(String::from)[..], "[2Ja")
    );
    assert_eq!(column(&serde_json::from_str::<Value>(&ask("nodes list --json")).unwrap(), "name"), ["web1"]);
    assert_eq!(cells("nodes show web1").last().unwrap()[1], "changed");
    assert_eq!(cells("workflow executions")[1][..3], ["1", "converge", "succeeded"]);
    assert_eq!(cells("events --table --type node.joined")[0][2..4], ["node.joined", "web1"]);
    ask("nodes decommission web1 --reason Sold");
    assert_eq!(cells("cert list web1")[1][1], "revoked");
}

#[tokio::test]
async fn the_exit_code_says_what_kind_of_trouble_it_was() {
    let site = Site::start().await;
    let viewer = site.token("v", json!({ "access": "viewer" })).await.0;
    let nowhere = Client::new(free_port(), Some("x".into()));
    for (client, words, code) in [
        (&viewer, "nodes list rol=1", 1),
        (&viewer, "run converge", 2),
        (&nowhere, "nodes list", 3),
        (&viewer, "cert revoke web1", 4),
        (&viewer, "nodes show ../users", 5),
    ] {
        assert_eq!(site.ask(client, &words.split(' ').collect::<Vec<_>>()).0, code, "{words}");
    }
    assert!(site.ask(&viewer, &["completions", "bash"]).1.contains("--fingerprint"));
    site.ask(&viewer, &["man", "--out", "man"]);
    assert!(
        site.read("man/thenward.1").contains("Exit codes")
            && site.read("man/thenward-cert-sign.1").contains("fingerprint")
    );
}

#[tokio::test]
async fn a_config_file_can_stand_for_every_flag() {
    let mut site = Site::start().await;
    site.server.kill();
    let listeners = format!("listen = \"127.0.0.1:{}\"\nfleet_listen = \"127.0.0.1:{}\"", site.ports.0, site.ports.1);
    site.write(
        "etc/t.toml",
        &format!("[server]\ndata = \"../data\"\ncompilers = [\"one\"]\nreaders = [\"one\"]\n{listeners}\n"),
    );
    let mut serve = std::process::Command::new(crate::harness::BINARY);
    serve
        .args(["serve", "--reader=flag"])
        .env("THENWARD_CONFIG", site.path("etc/t.toml"))
        .env("THENWARD__SERVER__COMPILERS", "['variable']");
    site.server.0 = serve
        .stdout(std::process::Stdio::null())
        .stderr(crate::harness::append_to(&site.path("again.log")))
        .spawn()
        .unwrap();
    site.until_file_has("again.log", "Listening").await;
    let sources = site.api.ok("sources").await;
    assert_eq!([&sources["compilers"][0], &sources["readers"][0]], ["variable", "flag"]);
}
