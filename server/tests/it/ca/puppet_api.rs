//! Tests Puppet's CA API, as a compiler uses it.

use reqwest::Method;
use serde_json::json;

use crate::harness::ca::{CsrOptions, request};
use crate::harness::{Site, column, until};

const SIGN: &str = r#"{"desired_state": "signed"}"#;
const REVOKE: &str = r#"{"desired_state": "revoked"}"#;

on_both_databases!(a_compiler_lists_signs_revokes_and_cleans, deleting_does_not_revoke);

async fn a_compiler_lists_signs_revokes_and_cleans(site: Site) {
    let compiler = site.compiler();
    let put = async |name: &str, body| compiler.ca(Method::PUT, &format!("certificate_status/{name}"), body).await.0;
    for (name, alt_names) in [("web1", &[][..]), ("web2", &["www"]), ("bolt", &[])] {
        site.enrol(name, CsrOptions { alt_names, ..CsrOptions::default() }).await;
    }
    assert_eq!(site.client_as("db1").ca(Method::PUT, "certificate_status/web1", SIGN).await.0, 403);
    assert_eq!(site.anonymous().ca(Method::GET, "certificate_statuses/any", "").await.0, 403);
    assert_eq!([put("web1", REVOKE).await, put("web2", SIGN).await, put("bolt", SIGN).await], [409; 3]);
    assert_eq!([put("web9", SIGN).await, put("web1", "{}").await], [404, 400]);
    assert_eq!(put("web1", r#"{"desired_state": "signed", "cert_ttl": 86400}"#).await, 204);

    let waiting = compiler.ok("/puppet-ca/v1/certificate_statuses/any?state=requested").await;
    assert_eq!(
        (column(&waiting, "name"), &waiting[0]["subject_alt_names"]),
        (vec!["web2", "bolt"], &json!(["DNS:web2", "DNS:www"]))
    );
    assert_eq!(waiting[0]["fingerprints"]["SHA256"], waiting[0]["fingerprint"]);
    let status = compiler.ok("/puppet-ca/v1/certificate_status/web1").await;
    let ours = site.api.certificate("web1").await;
    assert_eq!(status["fingerprints"]["SHA256"], ours["fingerprint"]);
    assert_eq!(status["not_after"], ours["expires_at"].as_str().unwrap().replace('Z', "UTC"));
    assert_eq!(site.api.ok("overview").await["expiries"]["items"][0]["name"], "web1");

    assert_eq!([put("db1", REVOKE).await, put("db1", REVOKE).await], [204; 2]);
    let cleaned = compiler.ca(Method::PUT, "clean", r#"{"certnames": ["web1", "web9"]}"#).await;
    assert_eq!(cleaned, (200, json!("These have no certificate: web9")));
    assert_eq!(compiler.ca(Method::DELETE, "certificate_request/bolt", "").await.0, 204);
    let left = compiler.ok("/puppet-ca/v1/certificate_statuses/any").await;
    assert_eq!(
        (column(&left, "name"), column(&left, "state")),
        (vec!["puppet.lab.test", "web2", "db1"], vec!["signed", "requested", "revoked"])
    );
    assert_eq!(site.api.certificate("web1").await["state"], "revoked");
    assert_eq!(compiler.ok("/puppet-ca/v1/expirations").await["crls"].as_object().unwrap().len(), 1);
}

async fn deleting_does_not_revoke(site: Site) {
    let compiler = site.compiler();
    let old = site.client_as("web1");
    assert_eq!(compiler.ca(Method::DELETE, "certificate_status/web1", "").await.0, 204);
    assert_eq!(compiler.ca(Method::GET, "certificate_status/web1", "").await.0, 404);
    assert_eq!(old.connect_as("web1").await.0, 101);
    assert_eq!(old.ca(Method::POST, "certificate_renewal", "").await.0, 403);

    // Deleting left the old certificate working, but signing a successor revokes it.
    assert_eq!(site.anonymous().ask("web1", &request("web1", CsrOptions::default())).await.0, 200);
    assert_eq!(compiler.ca(Method::PUT, "certificate_status/web1", SIGN).await.0, 204);
    assert_eq!(old.connect_as("web1").await.0, 403);
}

#[tokio::test]
async fn the_crl_is_sent_again_only_once_it_has_changed() {
    let site = Site::start().await;
    let machine = site.client_as("web1");
    let fetch = async |since: &str| {
        let request = machine.request(Method::GET, "/puppet-ca/v1/certificate_revocation_list/ca");
        let answer = request.header("if-modified-since", since).send().await.unwrap();
        (answer.status().as_u16(), answer.headers().get("last-modified").map(|date| date.to_str().unwrap().to_owned()))
    };
    let settled = until("its second is over", async || {
        let date = fetch("never").await.1?;
        (fetch(&date).await.0 == 304).then_some(date)
    });
    let settled = settled.await;
    site.api.post("certificates/web1/revoke", json!({})).await;
    assert_eq!(fetch(&settled).await.0, 200);
}
