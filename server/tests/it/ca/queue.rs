//! Tests the queue of certificate requests that wait for an operator's decision.

use reqwest::Method;
use serde_json::json;

use crate::harness::ca::{CsrOptions, request, request_for, with_token};
use crate::harness::compiler::report;
use crate::harness::{Site, column};

fn plain(name: &str) -> String {
    request(name, CsrOptions::default())
}

on_both_databases!(
    an_agent_waits_until_its_own_fingerprint_is_approved,
    a_second_key_never_replaces_the_first,
    a_rebuilt_machine_replaces_its_certificate_only_when_told_to,
    several_are_approved_at_once_but_none_that_needs_a_look,
);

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
    let machine = site.anonymous();
    let first = plain("db1");
    let second = plain("db1");
    assert_eq!((machine.ask("db1", &first).await.0, machine.ask("db1", &first).await.0), (200, 200));
    assert!(machine.ask("db1", &second).await.1.contains("reject that first"));
    assert_eq!(site.api.post("certificates/db1/reject", json!({})).await.0, 200);
    assert!(machine.ask("db1", &first).await.1.contains("This key was rejected"));
    assert_eq!(machine.ask("db1", &second).await.0, 200);
    assert_eq!(column(&site.api.get("certificates").await.1["items"], "state"), ["requested", "rejected"]);
}

async fn a_rebuilt_machine_replaces_its_certificate_only_when_told_to(site: Site) {
    let _old = site.node("db1").await;
    let token = site.api.enrolment_token(json!({})).await;
    site.compiler().submit(report("db1", 60, json!({}))).await;
    let (status, why) = site.anonymous().ask("db1", &request("db1", with_token(&token))).await;
    assert!(status == 400 && why.contains("waits for a person"), "{why}");
    assert_eq!(site.anonymous().page("/puppet-ca/v1/certificate/db1").await, site.read("db1/cert.pem"));
    assert!(site.api.page("/certificates").await.contains("The name is in use"));

    let mut approval = json!({ "fingerprint": site.api.request_of("db1").await["fingerprint"] });
    assert_eq!(site.api.post("certificates/db1/sign", approval.clone()).await.0, 409);
    approval["replace"] = json!(true);
    let signed = site.api.post("certificates/db1/sign", approval).await.1;
    site.until_presence("db1", "offline").await;
    assert_eq!(column(&site.api.ok("certificates?name=db1").await["items"], "state"), ["signed", "revoked"]);
    for page in ["/certificates?name=db1", "/nodes/db1"] {
        assert!(site.api.page(page).await.contains("below are from the previous machine"), "{page}");
    }
    let by_serial =
        site.api.ok(&format!("certificates?search={}", signed["serial"].as_str().unwrap().to_lowercase())).await;
    assert_eq!((&by_serial["total"], &site.api.ok("certificates?search=B1").await["total"]), (&json!(1), &json!(2)));
}

async fn several_are_approved_at_once_but_none_that_needs_a_look(site: Site) {
    let aliased = CsrOptions { alt_names: &["www"], ..CsrOptions::default() };
    for (name, csr_options) in [
        ("web1", CsrOptions::default()),
        ("web2", CsrOptions::default()),
        ("web3", aliased),
        ("bolt", CsrOptions::default()),
    ] {
        site.enrol(name, csr_options).await;
    }
    let mut requests = site.api.ok("certificates?state=requested").await["items"].take();
    requests[2]["fingerprint"] = json!("AB:CD");
    let decided = site.api.post("certificate-decisions", json!({ "decision": "sign", "requests": requests })).await.1;
    let refused: Vec<_> = decided["refused"].as_object().unwrap().keys().collect();
    assert_eq!(json!([decided["done"], refused]), json!([1, ["bolt", "web2", "web3"]]), "{decided:#}");

    assert_eq!(site.api.ok("request-sources").await["items"], json!([{ "address": "127.0.0.1", "waiting": 3 }]));
    assert!(site.api.page("/certificates").await.contains("3 requests waiting"));
    assert_eq!(site.api.post("request-sources/127.0.0.1/reject", json!({})).await.1["done"], 3);
}

#[tokio::test]
async fn bad_requests_are_refused_with_the_cause() {
    let site = Site::start().await;
    for (name, pem, status, cause) in [
        ("db1", plain("db2"), 400, "The request is for “db2”"),
        ("DB1", plain("DB1"), 400, "lower-case"),
        ("ca", plain("ca"), 400, "reserved for the CA"),
        ("db1", "hello".into(), 400, "PEM"),
        ("db1", "x".repeat(20_000), 413, "16 KiB"),
    ] {
        let answer = site.anonymous().ask(name, &pem).await;
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn a_weak_key_or_digest_is_refused() {
    let site = Site::start().await;
    for (bits, digest, cause) in [
        ("rsa:1024", "-sha256", "1024 bits"),
        ("rsa:2047", "-sha256", "2047 bits"),
        ("rsa:2048", "-sha1", "SHA-256 or stronger"),
    ] {
        let arguments = ["req", "-new", "-nodes", "-keyout", "/dev/null", "-subj", "/CN=db1", "-newkey", bits, digest];
        let pem =
            String::from_utf8(std::process::Command::new("openssl").args(arguments).output().unwrap().stdout).unwrap();
        let answer = site.anonymous().ask("db1", &pem).await;
        assert!(answer.0 == 400 && answer.1.contains(cause), "{answer:?}");
    }
}

#[tokio::test]
async fn alternative_names_and_authorization_are_signed_only_when_allowed() {
    let site = Site::start().await;
    site.enrol("db1", CsrOptions { alt_names: &["puppet"], extensions: &[([3, 39], "true")], token: None }).await;
    let mut approval = json!({ "fingerprint": site.api.request_of("db1").await["fingerprint"] });
    for allowance in ["allow_alt_names", "allow_authorization"] {
        assert_eq!(site.api.post("certificates/db1/sign", approval.clone()).await.0, 409);
        approval[allowance] = json!(true);
    }
    let signed = site.api.post("certificates/db1/sign", approval).await.1;
    assert_eq!(json!([signed["alt_names"], signed["authorization"]]), json!([["puppet"], { "pp_cli_auth": "true" }]));
}

#[tokio::test]
async fn an_agent_connects_only_as_the_node_that_its_certificate_names() {
    let site = Site::start().await;
    for (client, name, status) in
        [(site.anonymous(), "web1", 403), (site.client_as("web1"), "db1", 403), (site.client_as("web1"), "web1", 101)]
    {
        assert_eq!(client.connect_as(name).await.0, status, "as {name}");
    }

    std::fs::rename(site.path("web1"), site.path("db1")).unwrap();
    let _impostor = site.agent("db1", &[]);
    site.until_file_has("db1.log", "403").await;
    assert_eq!(site.api.get("nodes").await.1["total"], 0);
}

#[tokio::test]
async fn revoking_disconnects_the_agent_and_is_honoured_on_every_route() {
    let site = Site::start().await;
    let _agent = site.node("db1").await;
    let compiler = site.compiler();
    assert_eq!(site.api.post("certificates/db1/revoke", json!({})).await.1["state"], "revoked");
    site.until_presence("db1", "offline").await;
    site.until_file_has("db1.log", "403").await;
    assert_eq!(compiler.get("/classifier/v1/db1").await, (403, json!("The certificate of db1 is revoked")));

    site.api.post("certificates/puppet.lab.test/revoke", json!({})).await;
    for (method, route) in [
        (Method::GET, "/classifier/v1/web1"),
        (Method::GET, "/pdb/query/v4/nodes"),
        (Method::POST, "/pdb/cmd/v1"),
        (Method::POST, "/reports/upload"),
        (Method::POST, "/data-collector/v0"),
        (Method::GET, "/image/v1"),
        (Method::GET, "/puppet-ca/v1/certificate_statuses/any"),
        (Method::PUT, "/puppet-ca/v1/clean"),
        (Method::POST, "/puppet-ca/v1/certificate_renewal"),
    ] {
        let answer = compiler.send(compiler.request(method, route)).await;
        let status = if route == "/pdb/cmd/v1" { 503 } else { 403 };
        assert_eq!(answer, (status, json!("The certificate of puppet.lab.test is revoked")), "{route}");
    }
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn openssl_accepts_a_certificate_until_the_crl_names_it() {
    let site = Site::start().await;
    site.issue("db1");
    assert!(site.openssl_accepts("db1/cert.pem").await);
    site.api.post("certificates/db1/revoke", json!({})).await;
    assert!(!site.openssl_accepts("db1/cert.pem").await);
}

#[tokio::test]
async fn a_waiting_key_may_correct_its_request() {
    let site = Site::start().await;
    let key = rcgen::KeyPair::generate().unwrap();
    for alt_names in [&[][..], &["www"], &["www"]] {
        let pem = request_for(&key, "web1", CsrOptions { alt_names, ..CsrOptions::default() });
        assert_eq!(site.anonymous().ask("web1", &pem).await.0, 200);
    }
    assert_eq!(site.api.request_of("web1").await["alt_names"], json!(["www"]));
    assert_eq!(site.api.event_messages("certificate.requested").await.len(), 2);
}
