//! A change goes from a branch to production, with Git, r10k, a real Puppet Server and real Puppet runs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::control_repository::ControlRepository;
use crate::harness::{Client, Site, column, until};

const MANIFEST: &str = r#"
class web {
  $root = $facts['lab_root']
  file { "${root}/web.conf": content => epp('web/web.conf.epp'), notify => Service['web'] }
  file { "${root}/mime.types": source => 'puppet:///modules/web/mime.types' }
  file { "${root}/password": content => Sensitive(lookup('password')) }
  service { 'web': ensure => running, provider => base, status => '/bin/true', restart => '/bin/true' }
  @@notify { "member ${trusted['certname']}": tag => 'web', message => lookup('port') }
}
class lb { Notify <<| tag == 'web' |>> }
"#;
const TEMPLATE: &str = "modules/web/templates/web.conf.epp";
const DATA: &str = "data/common.yaml";
const WEB: [&str; 3] = ["web1.lab.test", "web2.lab.test", "web3.lab.test"];
const LB: &str = "lb1.lab.test";

fn template(workers: u32) -> String {
    format!("name <%= $trusted['certname'] %>\nworkers {workers}\n")
}

fn workers(site: &Site) -> [String; 3] {
    WEB.map(|node| {
        site.read(&format!("lab/nodes/{node}/root/web.conf")).lines().last().unwrap().replace("workers ", "")
    })
}

fn impact(site: &Site, arguments: &[&str]) -> (i32, String) {
    site.ask(&site.api, &[&["impact"], arguments].concat())
}

/// The resources that octocatalog-diff finds to differ between the two catalogs that we compare for web1.
async fn octocatalog_diff(site: &Site, repository: &ControlRepository, environment: &str) -> BTreeSet<String> {
    let identity = ["private_keys", "certs"].map(|it| site.read(&format!("lab/server/ssl/{it}/puppet.lab.test.pem")));
    let puppet = Client::secure(repository.url.clone(), &site.read("data/ca.pem"), Some(identity.concat()));
    for (side, environment) in [("from", "production"), ("to", environment)] {
        let request = json!({
            "certname": WEB[0], "environment": environment, "persistence": { "facts": false, "catalog": false },
            "options": { "prefer_requested_environment": true },
        });
        let (status, answer) = puppet.post("/puppet/v4/catalog", request).await;
        assert_eq!(status, 200, "{answer}");
        site.write(&format!("{side}.json"), &answer["catalog"].to_string());
    }
    let mut command = std::process::Command::new("octocatalog-diff");
    command.current_dir(site.path("")).args(["-n", WEB[0], "--from-catalog", "from.json", "--to-catalog", "to.json"]);
    let output = command.args(["--output-format", "json", "--no-validate-references"]).output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let name = |it: &Value| format!("{}[{}]", it["type"].as_str().unwrap(), it["title"].as_str().unwrap());
    found["diff"].as_array().unwrap().iter().map(name).collect()
}

#[tokio::test]
async fn a_branch_is_previewed_tried_rolled_out_and_a_bad_one_is_rolled_back() {
    let mut site = Site::start().await;
    let files = [
        ("manifests/site.pp", MANIFEST),
        (TEMPLATE, &template(1)),
        ("modules/web/files/mime.types", "text/plain\n"),
        ("hiera.yaml", "version: 5\n"),
        (DATA, "password: hunter2\nport: 80\n"),
    ];
    let repository = ControlRepository::start(&mut site, &files).await;
    let lab = &repository.lab;
    let roles = "base: { environment: production, trial_environments: ['more_*'] }\n\
        web: { match: name ~ '^web', classes: [web] }\nlb: { match: name ~ '^lb', classes: [lb] }";
    assert_eq!(site.api.put("roles.yaml", roles).await.0, 200);
    for node in WEB.into_iter().chain([LB]) {
        lab.expect(2, "agent", &[node]);
    }
    // The third node has no agent of ours.
    let _agents = [lab.agent(&site, WEB[0], &[]), lab.agent(&site, WEB[1], &[])];
    site.until_presence(WEB[0], "online").await;
    site.until_presence(WEB[1], "online").await;
    let root = site.path("lab/nodes/web1.lab.test/root").display().to_string();
    let stored = async |site: &Site| {
        let paths =
            [format!("nodes/{}/catalogs", WEB[0]), format!("nodes/{}/exports", WEB[0]), format!("nodes/{LB}/exports")];
        [site.api.ok(&paths[0]).await, site.api.ok(&paths[1]).await, site.api.ok(&paths[2]).await]
    };
    let before = stored(&site).await;

    repository.branch("more_workers", &[(TEMPLATE, &template(2))]);
    let (code, said) = impact(&site, &["more_workers", "--json"]);
    let found: Value = serde_json::from_str(&said).unwrap_or_else(|_| panic!("{said}"));
    let [changed, same] = &found["groups"].as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!((code, &changed["nodes"], &changed["restarts"]), (0, &json!(WEB), &json!(["Service[web]"])));
    assert_eq!(column(&changed["changes"], "resource"), [format!("File[{root}/web.conf]")]);
    assert_eq!((&same["nodes"], &same["changes"]), (&json!([LB]), &json!([])));
    let (code, said) = impact(&site, &["more_workers", "--max-nodes", "2", "--diffs"]);
    assert!(code == 7 && said.contains("### 3 nodes: the catalog changes") && said.contains("+workers 2"), "{said}");

    let more = MANIFEST.replace("class web {", "class web {\n  notify { 'new': }\n  Notify <<| tag == 'other' |>>");
    let data = "password: hunter3\nport: 443\n";
    let mime = ("modules/web/files/mime.types", "text/html\n");
    repository.branch("more_things", &[("manifests/site.pp", &more), (TEMPLATE, &template(3)), (DATA, data), mime]);
    let (_, said) = impact(&site, &["more_things", "--json"]);
    let group = serde_json::from_str::<Value>(&said).unwrap()["groups"][0].clone();
    assert!(!said.contains("hunter") && group["collectors"] == json!([LB]), "{said}");
    let start =
        json!({ "only": "name = 'web1.lab.test'", "noop": true, "parameters": { "environment": "more_things" } });
    let trial = site.api.start_saved("rollout", start).await;
    site.api.until_state(&trial, "succeeded").await;
    let tried = site.api.ok(&format!("{trial}/resources")).await;
    assert!(column(&tried["items"], "resource").contains(&"Notify[new]"), "{tried:#}");
    assert_eq!((stored(&site).await, workers(&site)), (before, ["1", "1", "1"].map(String::from)));

    // octocatalog-diff leaves out exports, and sees a sourced file only if it compiles the catalogs itself.
    let ours: BTreeSet<_> = column(&group["changes"], "resource").into_iter().map(str::to_owned).collect();
    let mut theirs = octocatalog_diff(&site, &repository, "more_things").await;
    theirs.extend([format!("File[{root}/mime.types]"), "@@Notify[member web1.lab.test]".into()]);
    assert_eq!(ours, theirs);

    let (_, unwanted) = site.api.post("impacts", json!({ "environment": "more_things" })).await;
    site.api.form("cancel-impact", &[("id", &unwanted["id"].to_string())]).send().await.unwrap();
    assert_eq!(site.api.ok(&format!("impacts/{}", unwanted["id"])).await["state"], "cancelled");

    repository.branch("broken", &[(DATA, "port: 80\n")]);
    let (code, said) = impact(&site, &["broken"]);
    assert!(code == 6 && said.contains("### 3 nodes: the compile fails"), "{said}");
    assert!(said.contains("did not find a value for the name 'password'") && !said.contains("jruby"), "{said}");

    let rollout = |environment: &str| {
        let parameters = json!({ "environment": environment, "batch": "1", "soak": "1s" });
        json!({ "only": "role = 'web'", "parameters": parameters })
    };
    let failing = MANIFEST.replace("class web {", "class web {\n  exec { '/bin/false': }");
    repository.branch("bad", &[("manifests/site.pp", &failing), (TEMPLATE, &template(0))]);
    let bad = site.api.start_saved("rollout", rollout("bad")).await;
    lab.expect(0, "agent", &[WEB[2]]);
    let ended = site.api.until_state(&bad, "failed").await;
    assert_eq!(column(&ended["steps"], "state"), ["failed", "skipped", "succeeded", "succeeded"]);
    assert_eq!(
        (&ended["steps"][0]["nodes"]["not_started"], workers(&site)),
        (&json!(2), ["1", "1", "1"].map(String::from))
    );

    let good = site.api.start_saved("rollout", rollout("more_workers")).await;
    site.api.until_events("node.pinned", 3).await;
    site.server.kill();
    site.start_again().await;
    ControlRepository::give_agents_its_ca(&site);
    site.api.until_events("node.pinned", 4).await;
    lab.expect(2, "agent", &[WEB[2]]);
    until("it waits for the merge", async || {
        site.api.ok(&good).await["steps"][1]["awaits_approval"].as_bool()?.then_some(())
    })
    .await;
    assert_eq!(workers(&site), ["2", "2", "2"]);
    let catalogs = site.api.ok("nodes/web1.lab.test/catalogs").await;
    assert_eq!(column(&catalogs["items"], "environment"), ["more_workers", "production", "bad", "production"]);
    let runs = site.api.ok("nodes/web1.lab.test/runs").await;
    let run = site.api.ok(&format!("nodes/web1.lab.test/runs/{}", runs["items"][0]["id"])).await;
    let events = run["content"]["events"].as_array().unwrap();
    assert!(
        events.iter().any(|event| event["diff"].as_str().is_some_and(|diff| diff.contains("+workers 2"))),
        "{run:#}"
    );

    // The step must have compared the branch once, to know its changes after it is deleted.
    tokio::time::sleep(Duration::from_secs(20)).await;
    repository.merge("more_workers");
    site.api.until_state(&good, "succeeded").await;
    assert_eq!(site.api.ok("pins").await["total"], 0);
    lab.expect(0, "agent", &[WEB[2]]);
    assert_eq!(site.api.ok("nodes/web3.lab.test").await["reported_environment"], "production");
}
