use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::json;

use crate::harness::{Site, column};

/// A client of the fleet listener, with a node's certificate or with none.
fn fleet(site: &Site, holder: Option<&str>) -> reqwest::Client {
    let ca = reqwest::Certificate::from_pem(site.read("data/ca.pem").as_bytes()).unwrap();
    let pem = |name| site.read(&format!("{name}/key.pem")) + &site.read(&format!("{name}/cert.pem"));
    let identity = holder.map(|name| reqwest::Identity::from_pem(pem(name).as_bytes()).unwrap());
    identity
        .into_iter()
        .fold(reqwest::Client::builder().no_proxy().add_root_certificate(ca), reqwest::ClientBuilder::identity)
        .build()
        .unwrap()
}

fn request(name: &str, alt_names: &[&str]) -> String {
    let mut params = CertificateParams::new(alt_names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap()
}

async fn submit(site: &Site, name: &str, pem: &str) -> (u16, String) {
    let url = format!("{}/puppet-ca/v1/certificate_request/{name}", site.fleet_url());
    let response = fleet(site, None).put(url).body(pem.to_owned()).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

on_both_databases!(an_agent_waits_until_its_own_fingerprint_is_approved, a_second_key_never_replaces_the_first);

async fn an_agent_waits_until_its_own_fingerprint_is_approved(site: Site) {
    let _agent = site.agent("db1", &["--token", "pass_word@!"]);
    let waiting = site.api.request_of("db1").await;
    site.until_file_has("db1.log", waiting["fingerprint"].as_str().unwrap()).await;
    let (_, ended) = site.api.run("steps: { a: { nodes: name = 'db1', do: converge } }", "failed").await;
    assert_eq!(ended["steps"][0]["reason"], "No node matches name = 'db1'");

    assert_eq!(site.api.post("certificates/db1/sign", json!({ "fingerprint": "AB:CD" })).await.0, 409);
    site.api.approve("db1").await;
    site.until_presence("db1", "online").await;
    assert_eq!(site.api.post("certificates/db1/sign", json!({ "fingerprint": waiting["fingerprint"] })).await.0, 409);
}

async fn a_second_key_never_replaces_the_first(site: Site) {
    let (first, second) = (request("db1", &[]), request("db1", &[]));
    assert_eq!((submit(&site, "db1", &first).await.0, submit(&site, "db1", &first).await.0), (200, 200));
    assert!(submit(&site, "db1", &second).await.1.contains("reject that first"));
    assert_eq!(site.api.post("certificates/db1/reject", json!({})).await.0, 200);
    assert!(submit(&site, "db1", &first).await.1.contains("This key was rejected"));
    assert_eq!(submit(&site, "db1", &second).await.0, 200);
    assert_eq!(column(&site.api.get("certificates").await.1["items"], "state"), ["requested", "rejected"]);
}

#[tokio::test]
async fn bad_requests_are_refused_with_the_cause() {
    let site = Site::start().await;
    for (name, pem, status, cause) in [
        ("db1", request("db2", &[]), 400, "The request is for “db2”"),
        ("DB1", request("DB1", &[]), 400, "lower-case"),
        ("db1", "hello".into(), 400, "PEM"),
        ("db1", "x".repeat(20_000), 413, "16 KiB"),
    ] {
        let answer = submit(&site, name, &pem).await;
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
}

#[tokio::test]
async fn alternative_names_are_signed_only_when_allowed() {
    let site = Site::start().await;
    submit(&site, "db1", &request("db1", &["puppet"])).await;
    let fingerprint = site.api.request_of("db1").await["fingerprint"].clone();
    assert_eq!(site.api.post("certificates/db1/sign", json!({ "fingerprint": fingerprint })).await.0, 409);
    assert_eq!(
        site.api.post("certificates/db1/sign", json!({ "fingerprint": fingerprint, "allow_alt_names": true })).await.0,
        200
    );
}

#[tokio::test]
async fn an_agent_connects_only_as_the_node_that_its_certificate_names() {
    let site = Site::start().await;
    site.issue("web1");
    for (holder, name, status) in [(None, "web1", 403), (Some("web1"), "db1", 403), (Some("web1"), "web1", 101)] {
        let mut upgrade = fleet(&site, holder).get(format!("{}/agent/v1/{name}", site.fleet_url()));
        for (header, value) in [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "a2V5"),
        ] {
            upgrade = upgrade.header(header, value);
        }
        assert_eq!(upgrade.send().await.unwrap().status(), status, "{holder:?} as {name}");
    }

    std::fs::rename(site.path("web1"), site.path("db1")).unwrap();
    let _impostor = site.agent("db1", &[]);
    site.until_file_has("db1.log", "403").await;
    assert_eq!(site.api.get("nodes").await.1["total"], 0);
}

#[tokio::test]
async fn revoking_disconnects_the_agent_for_good() {
    let site = Site::start().await;
    let _agent = site.node("db1").await;
    assert_eq!(site.api.post("certificates/db1/revoke", json!({})).await.1["state"], "revoked");
    site.until_presence("db1", "offline").await;
    site.until_file_has("db1.log", "403").await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn openssl_accepts_a_certificate_until_the_crl_names_it() {
    let site = Site::start().await;
    site.issue("db1");
    for is_valid in [true, false] {
        let crl = fleet(&site, None)
            .get(format!("{}/puppet-ca/v1/certificate_revocation_list/ca", site.fleet_url()))
            .send()
            .await;
        std::fs::write(site.path("crl.pem"), crl.unwrap().text().await.unwrap()).unwrap();
        let arguments =
            ["verify", "-x509_strict", "-crl_check", "-CRLfile", "crl.pem", "-CAfile", "db1/ca.pem", "db1/cert.pem"];
        let verdict =
            std::process::Command::new("openssl").args(arguments).current_dir(site.path("")).output().unwrap();
        assert_eq!(verdict.status.success(), is_valid, "{verdict:?}");
        site.api.post("certificates/db1/revoke", json!({})).await;
    }
}
