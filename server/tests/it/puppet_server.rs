//! Tests the server with a real Puppet Server, its own CA, the stock terminus, real agents and the haproxy module.
//! There is no PuppetDB.

use serde_json::json;

use crate::harness::lab::Lab;
use crate::harness::{BINARY, Site, column, free_port};

const MANIFEST: &str = "lab/code/environments/production/manifests/more.pp";

#[tokio::test]
async fn a_load_balancer_collects_its_web_nodes_and_the_classifier_sets_class_and_environment() {
    let mut site = Site::start().await;
    let lab = Lab(site.path("lab"));
    let url = site.fleet_url();
    let ssl = site.path("lab/server/ssl");
    let ca = ssl.join("certs/ca.pem");
    let cert = ssl.join("certs/puppet.lab.test.pem");
    let key = ssl.join("private_keys/puppet.lab.test.pem");
    let enc = format!(
        "#!/bin/sh\nexec {BINARY} enc --server {url} --ca-file {ca:?} --cert {cert:?} --key {key:?} \
         --cache {:?} \"$1\"\n",
        site.path("cache")
    );
    std::fs::write(site.path("enc"), enc).unwrap();
    std::fs::set_permissions(site.path("enc"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let enc = site.path("enc");
    let options = [
        "--port",
        &free_port().to_string(),
        "--puppetdb-url",
        &url,
        "--report-url",
        &format!("{url}/reports/upload"),
        "--enc",
        enc.to_str().unwrap(),
    ];
    lab.expect(0, "up", &options);
    // The Puppet Server's own certificate covers localhost, so it will do for this server too.
    site.configure(&format!(
        "[site_ca]\nca_file = {ca:?}\ncrl_file = {:?}\ncert_file = {cert:?}\nkey_file = {key:?}\n",
        ssl.join("crl.pem")
    ))
    .await;
    let roles = concat!(
        "base: { environment: production }\n",
        "web: { classes: [lab_web], environments: [staging] }\n",
        "lb: { match: name ~ '^lb', classes: { lab_lb: { pool: web } } }",
    );
    assert_eq!(site.api.put("roles.yaml", roles).await.0, 200);

    lab.expect(2, "agent", &["web1.lab.test", "role=web", "ip=192.0.2.1"]);
    lab.expect(2, "agent", &["web2.lab.test", "role=web", "ip=192.0.2.2", "env=staging"]);
    lab.expect(2, "agent", &["lb1.lab.test"]);
    let pool = || site.read("lab/nodes/lb1.lab.test/root/haproxy.cfg");
    assert!(
        pool().contains("server web1.lab.test 192.0.2.1:8080")
            && pool().contains("server web2.lab.test 192.0.2.2:8080"),
        "{}",
        pool()
    );
    assert_eq!(site.read("lab/nodes/web2.lab.test/root/index.html"), "web2.lab.test in staging\n");
    let nodes = site.api.ok("nodes").await;
    assert_eq!(column(&nodes["items"], "role"), ["lb", "web", "web"]);
    assert_eq!(column(&nodes["items"], "state"), ["changed"; 3]);
    assert_eq!(
        site.api.ok("nodes/lb1.lab.test/exports").await["collections"][0]["exporters"]["items"],
        json!(["web1.lab.test", "web2.lab.test"])
    );

    // Our agent, with Puppet's certificate, is a third route for the same run.
    lab.expect(0, "puppet", &["puppet.lab.test", "node", "deactivate", "web1.lab.test"]);
    std::fs::copy(&ca, site.path("data/ca.pem")).unwrap();
    let _agent = lab.agent(&site, "lb1.lab.test", &[]);
    site.until_presence("lb1.lab.test", "online").await;
    let converge = async |wanted| {
        site.api.until_state(&site.api.start_saved("converge", json!({ "only": "role = 'lb'" })).await, wanted).await
    };
    converge("succeeded").await;
    assert!(!pool().contains("web1") && pool().contains("web2"), "{}", pool());
    let runs = site.api.ok("nodes/lb1.lab.test/runs").await;
    let run = site.api.ok(&format!("nodes/lb1.lab.test/runs/{}", runs["items"][0]["id"])).await;
    assert_eq!(
        (&runs["total"], &run["execution"], &run["content"]["events"][0]["property"]),
        (&json!(2), &json!(1), &json!("content"))
    );

    // A job fails and applies nothing if its environment is missing, or if the classifier overrules it.
    site.write(MANIFEST, &format!("file {{ {:?}: content => 'new' }}", site.path("applied")));
    for environment in ["cannary", "staging"] {
        let action = format!("{{ converge: {{ environment: {environment} }} }}");
        let (_, ended) =
            site.api.run(&format!("steps: {{ a: {{ nodes: role = 'lb', do: {action} }} }}"), "failed").await;
        assert!(ended["steps"][0]["reason"].as_str().unwrap().contains(environment), "{ended:#}");
        assert_eq!(site.read("applied"), "");
    }

    // A job gets a new catalog, even on a node that is set to use its cached one.
    let use_cache = |value| {
        let setting = ["lb1.lab.test", "config", "set", "use_cached_catalog", value, "--section", "agent"];
        lab.expect(0, "puppet", &setting);
    };
    use_cache("true");
    converge("succeeded").await;
    assert_eq!(site.read("applied"), "new");
    use_cache("false");

    // After a compile error, a run on Puppet's own schedule falls back to its cached catalog, and ours fails.
    std::fs::write(
        site.path(MANIFEST),
        "fail(\"a bad merge, seen by ${puppetdb_query('nodes[count()] {}')[0]['count']}\")",
    )
    .unwrap();
    lab.expect(0, "puppet", &["lb1.lab.test", "agent", "--onetime", "--no-daemonize"]);
    assert_eq!(site.api.ok("nodes/lb1.lab.test").await["state"], "stale_catalog");
    converge("failed").await;
    let cause = site.api.ok("overview").await["causes"]["items"][0].take();
    assert!(cause["message"].as_str().unwrap().contains("a bad merge, seen by 2"), "{cause:#}");
    assert!(!site.read("lab/server/log/server.log").contains("Unable to submit report"));
}
