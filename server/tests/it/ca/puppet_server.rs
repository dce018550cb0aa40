//! Tests the CA with a real Puppet Server, stock agents and `puppetserver ca`.

use serde_json::json;

use crate::harness::lab::Lab;
use crate::harness::{Process, Site, column, free_port, until};

const SERVER: &str = "puppet.lab.test";

/// Presses a button of the Certificates page.
async fn press(site: &Site, action: &str, fields: &[(&str, &str)]) {
    let (status, page) = site.api.send(site.api.form(action, fields)).await;
    assert_eq!(status, 303, "{page}");
}

async fn decide(site: &Site, action: &str, name: &str) {
    let waiting = site.api.request_of(name).await;
    let fingerprint = waiting["fingerprint"].as_str().unwrap();
    assert!(site.api.page("/certificates").await.contains(fingerprint));
    let fields = [("name", name), ("fingerprint", fingerprint), ("allow_alt_names", "true")];
    press(site, action, &fields).await;
}

async fn give_token(site: &Site, name: &str) {
    let made = site.api.post("enrolment-tokens", json!({ "role": "web" })).await.1;
    site.write(&format!("lab/nodes/{name}/conf/csr_attributes.yaml"), made["csr_attributes"].as_str().unwrap());
}

#[tokio::test]
async fn it_is_the_ca_of_a_puppet_server_whose_own_is_off() {
    let site = Site::start().await;
    let lab = Lab(site.path("lab"));
    let url = site.fleet_url();
    // A site must make this change to `auth.conf` wherever one certificate stands for other names.
    let rules = std::fs::read_to_string("/etc/puppet/puppetserver/conf.d/auth.conf").unwrap();
    site.write("lab/server/conf.d/auth.conf", &rules.replace(r#"allow: "$1""#, r#"allow: ["$1", "image"]"#));
    let mut starting = Process(
        lab.command("up", &["--port", &free_port().to_string(), "--ca-url", &url, "--puppetdb-url", &url])
            .spawn()
            .unwrap(),
    );
    decide(&site, "approve-request", SERVER).await;
    assert!(starting.0.wait().unwrap().success());

    // With a token and no operator, a node gets a certificate, the role in it, and that role's catalog.
    give_token(&site, "web1").await;
    lab.expect(2, "agent", &["web1"]);
    assert_eq!(site.read("lab/nodes/web1/root/index.html"), "web1 in production\n");
    let node = site.api.ok("nodes/web1").await;
    assert_eq!(
        json!([node["role_source"], node["facts"]["trusted"]["extensions"]]),
        json!(["certificate", { "pp_role": "web" }])
    );

    // Without a token, a node waits for approval.
    let mut waiting = Process(lab.command("agent", &["db1", "--", "--waitforcert", "1"]).spawn().unwrap());
    decide(&site, "approve-request", "db1").await;
    assert!(waiting.0.wait().unwrap().success());

    lab.expect(0, "puppet", &["db2", "ssl", "submit_request"]);
    assert!(lab.expect(0, "ca", &["list"]).contains(site.api.request_of("db2").await["fingerprint"].as_str().unwrap()));
    for (command, state) in [("sign", "signed"), ("revoke", "revoked"), ("clean", "revoked")] {
        lab.expect(0, "ca", &[command, "--certname", "db2"]);
        assert_eq!(site.api.certificate("db2").await["state"], state);
    }
    lab.expect(0, "ca", &["generate", "--certname", "image"]);
    assert!(!lab.expect(0, "ca", &["list", "--all"]).contains("db2"));

    // Three nodes share one image's certificate, and a fourth tries to be web1.
    for (name, code) in [("shared1", 0), ("shared2", 0), ("shared3", 0), ("web1", 1)] {
        for file in ["certs/image.pem", "private_keys/image.pem"] {
            site.write(&format!("lab/nodes/baked/ssl/{file}"), &site.read(&format!("lab/server/ssl/{file}")));
        }
        lab.expect(
            code,
            "agent",
            &["baked", &format!("machine={name}"), "--", "--certname=image", "--node_name_fact=machine"],
        );
    }
    assert_eq!(site.api.ok("images").await["items"][0]["sharing"]["items"], json!(["shared1", "shared2", "shared3"]));
    assert_eq!(site.api.ok("nodes/web1").await["facts"]["trusted"]["certname"], "web1");

    // Our agent enrols for Puppet too, and renews for it.
    let _first = lab.agent(&site, "web2", &["--token", &site.api.enrolment_token(json!({ "role": "web" })).await]);
    let _second = lab.agent(&site, SERVER, &[]);
    for name in ["web2", SERVER] {
        site.until_presence(name, "online").await;
    }
    let run = async |workflow, node| {
        site.api
            .until_state(
                &site.api.start_saved(workflow, json!({ "only": format!("name = '{node}'") })).await,
                "succeeded",
            )
            .await
    };
    run("renew", "web2").await;
    assert_eq!(
        site.read("lab/nodes/web2/ssl/certs/web2.pem"),
        site.anonymous().page("/puppet-ca/v1/certificate/web2").await
    );
    assert!(!site.path("lab/nodes/web2/root/index.html").exists(), "renewing ran Puppet");
    run("converge", "web2").await;
    assert_eq!(site.read("lab/nodes/web2/root/index.html"), "web2 in production\n");

    press(&site, "revoke-certificate", &[("name", "web1")]).await;
    run("refresh-crl", SERVER).await;
    let is_refused =
        async || (lab.command("agent", &["web1"]).output().unwrap().status.code() == Some(1)).then_some(());
    until("Puppet Server has read the CRL", is_refused).await;
    lab.expect(0, "agent", &["db1"]);
}

#[tokio::test]
async fn puppet_s_own_ca_is_driven_from_the_page_and_then_taken_over() {
    let mut site = Site::start().await;
    let lab = Lab(site.path("lab"));
    let port = free_port().to_string();
    let ssl = site.path("lab/server/ssl");
    lab.expect(0, "up", &["--port", &port, "--no-autosign"]);
    let [chain, lists, cert, key] =
        ["certs/ca.pem", "crl.pem", "certs/puppet.lab.test.pem", "private_keys/puppet.lab.test.pem"]
            .map(|file| ssl.join(file));
    let files = format!("ca_file = {chain:?}\ncrl_file = {lists:?}\ncert_file = {cert:?}\nkey_file = {key:?}");
    site.configure(&format!("[site_ca]\n{files}\nurl = 'https://localhost:{port}'\ninterval = '1s'")).await;

    site.write("lab/nodes/web1/conf/csr_attributes.yaml", "extension_requests: { pp_role: web }");
    for name in ["web1", "web2", "web3"] {
        lab.expect(0, "puppet", &[name, "ssl", "submit_request"]);
    }
    assert_eq!(site.api.request_of("web1").await["extensions"]["pp_role"], "web");
    for (action, name) in [("approve-request", "web1"), ("approve-request", "web2"), ("reject-request", "web3")] {
        decide(&site, action, name).await;
    }
    lab.expect(2, "agent", &["web1"]);
    lab.expect(0, "puppet", &["web2", "ssl", "download_cert"]);
    press(&site, "revoke-certificate", &[("name", "web2")]).await;
    let theirs: serde_json::Value =
        serde_json::from_str(&lab.expect(0, "ca", &["list", "--all", "--format", "json"])).unwrap();
    assert_eq!((column(&theirs["revoked"], "name"), &theirs["requested"]), (vec!["web2"], &json!([])));
    assert_eq!(site.api.certificate("web2").await["state"], "revoked");

    lab.expect(0, "down", &[]);
    site.server.kill();
    let (is_done, said) = site.command_output(&["ca", "import", "lab/server/ca"]);
    assert!(is_done && said == "Imported 3 certificates, 1 revocation and 0 waiting requests\n", "{said}");
    site.configure("").await;
    let url = site.fleet_url();
    let before = site.read("lab/nodes/web1/ssl/certs/web1.pem");
    site.write("lab/server/ssl/crl.pem", &site.anonymous().page("/puppet-ca/v1/certificate_revocation_list/ca").await);
    lab.expect(0, "up", &["--port", &port, "--ca-url", &url, "--puppetdb-url", &url]);
    lab.expect(0, "agent", &["web1"]);
    lab.expect(1, "agent", &["web2"]);
    assert_eq!(
        (site.read("lab/nodes/web1/ssl/certs/web1.pem"), &site.api.ok("nodes/web1").await["role"]),
        (before, &json!("web"))
    );

    // A new node enrols under the extended chain, while the Puppet Server still has the old chain.
    assert!(site.command_output(&["ca", "extend", "--root-key", "lab/server/ca/root_key.pem"]).0);
    for (name, is_valid) in [("web1", true), ("web2", false)] {
        assert_eq!(site.openssl_accepts(&format!("lab/nodes/{name}/ssl/certs/{name}.pem")).await, is_valid);
    }
    give_token(&site, "web4").await;
    lab.expect(2, "agent", &["web4"]);
    assert!(site.openssl_accepts("lab/nodes/web4/ssl/certs/web4.pem").await);
}
