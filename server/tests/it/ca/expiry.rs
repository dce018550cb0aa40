//! Tests the expiry and renewal of certificates, the CA's own included.

use rcgen::{Attribute, CertificateParams, DistinguishedName, DnType, KeyPair};
use reqwest::Method;
use serde_json::json;

use crate::harness::compiler::{COMPILER, report};
use crate::harness::{Client, Site, column, until};

on_both_databases!(
    the_calendar_tells_who_renews_who_needs_a_person_and_who_is_gone,
    revoking_a_name_revokes_what_it_renewed_too
);

async fn the_calendar_tells_who_renews_who_needs_a_person_and_who_is_gone(mut site: Site) {
    for (name, lifetime) in [("agent", "20d"), ("old", "25d"), ("dead", "26d"), ("later", "80d"), ("fine", "400d")] {
        assert!(site.command_output(&["cert", "issue", name, "--lifetime", lifetime, "--out", name]).0);
    }
    let _agent = site.agent("agent", &[]);
    site.until_presence("agent", "online").await;
    site.compiler().submit(report("dead", 60 * 24 * 9, json!({}))).await;
    let expiries = site.api.ok("expiries?limit=5").await["items"].take();
    assert_eq!(column(&expiries, "renewal"), ["automatic", "manual", "unused", "manual", "manual"]);
    assert_eq!(column(&site.api.ok("expiries?renewal=unused").await["items"], "name"), ["dead"]);
    assert!(site.api.page("/certificates/expiry").await.contains("Renew the 1 due in 90 days"));

    // Expiring certificates are looked for at each start and each hour, and each is announced only once.
    site.start_again().await;
    until("they are announced", async || {
        (site.api.event_messages("certificate.expiring").await.len() == 2).then_some(())
    })
    .await;
    assert!(site.command_output(&["cert", "issue", "urgent", "--lifetime", "1d", "--out", "urgent"]).0);
    site.start_again().await;
    let told = until("the next is", async || {
        Some(site.api.event_messages("certificate.expiring").await).filter(|told| told.len() > 2)
    })
    .await;
    let told: Vec<_> = told.iter().map(|message| message.split(',').next().unwrap()).collect();
    let wanted = [("old", 30), ("later", 90), ("urgent", 7)]
        .map(|(name, days)| format!("The certificate of {name} expires within {days} days"));
    assert_eq!(told, wanted);
}

async fn revoking_a_name_revokes_what_it_renewed_too(site: Site) {
    let old = site.client_as("web1");
    let renew = async |client: &Client| client.ca(Method::POST, "certificate_renewal", "").await;
    let identity = site.read("web1/key.pem") + renew(&old).await.1.as_str().unwrap();
    let new = Client::secure(site.fleet_url(), &site.read("data/ca.pem"), Some(identity));
    assert_eq!([renew(&new).await.0, renew(&old).await.0, renew(&site.anonymous()).await.0], [200, 200, 403]);
    assert_eq!(site.api.ok("expiries").await["total"], 1);

    let first = site.api.ok("certificates").await["items"][3].take();
    site.api.post("certificates/web1/revoke", json!({ "serial": first["serial"] })).await;
    assert_eq!([old.connect_as("web1").await.0, new.connect_as("web1").await.0], [403, 101]);
    site.api.post("certificates/web1/revoke", json!({})).await;
    assert_eq!(column(&site.api.ok("certificates").await["items"], "state"), ["revoked"; 4]);
}

#[tokio::test]
async fn the_agent_and_the_server_outlive_their_first_certificates() {
    let mut site = Site::start().await;
    site.configure("[ca]\nlifetime = '9s'").await;
    let mut agent = site.agent("web1", &["--token", &site.api.enrolment_token(json!({})).await]);
    until("the first has expired", async || {
        (site.api.ok("certificates?state=expired").await["total"] != 0).then_some(())
    })
    .await;
    agent.start_again();
    site.task("nothing", "true");
    site.api.run("steps: { a: { nodes: name = 'web1', do: { task: nothing } } }", "succeeded").await;
    assert_eq!(site.api.event_messages("certificate.requested").await.len(), 0);
    assert_eq!(site.anonymous().get("/puppet-ca/v1/certificate/web1").await.0, 200);
}

#[tokio::test]
async fn a_workflow_renews_and_says_where_there_is_no_crl_to_refresh() {
    let site = Site::start().await;
    let _agent = site.node("web1").await;
    let before = site.read("web1/cert.pem");
    site.script("converge", "exit 0");
    site.api.until_state(&site.api.start_saved("renew", json!({})).await, "succeeded").await;
    let served = site.anonymous().page("/puppet-ca/v1/certificate/web1").await;
    assert!(served != before && served == site.read("web1/cert.pem"));
    let failed = site.api.until_state(&site.api.start_saved("refresh-crl", json!({})).await, "failed").await;
    assert!(failed["steps"][0]["reason"].as_str().unwrap().contains("has no Puppet"), "{failed:#}");
}

#[tokio::test]
async fn an_extended_ca_keeps_its_key_and_its_certificates() {
    let mut site = Site::start().await;
    let node = site.client_as("web1");
    let before = site.read("data/ca.pem");
    assert_eq!(site.client("signer").post("ca/extend", json!({})).await.0, 403);
    assert_eq!(site.api.post("ca/extend", json!({})).await.0, 200);
    until("ca.pem is written", async || (site.read("data/ca.pem") != before).then_some(())).await;
    assert!(site.command_output(&["ca", "extend"]).0);
    until("the server sees it", async || {
        (node.page("/puppet-ca/v1/certificate/ca").await == site.read("data/ca.pem")).then_some(())
    })
    .await;
    site.start_again().await;
    assert_eq!(node.connect_as("web1").await.0, 101);
    #[cfg(feature = "lab")]
    assert!(site.openssl_accepts("web1/cert.pem").await);
}

#[tokio::test]
async fn the_key_can_be_encrypted_at_rest() {
    let mut site = Site::start().await;
    let node = site.client_as("web1");
    site.write("passphrase", "\u{feff}open sesame\r\n");
    site.write("wrong", "open barley");
    site.options.push("--key-passphrase-file=passphrase");
    site.start_again().await;
    assert!(site.read("data/ca.key").contains("ENCRYPTED") && !site.has_leaked("open sesame").await);
    assert_eq!(node.ca(Method::POST, "certificate_renewal", "").await.0, 200);
    assert!(site.command_output(&["ca", "extend"]).1.contains("needs its passphrase (--key-passphrase-file)"));
    assert!(site.command_output(&["ca", "extend", "--key-passphrase-file=wrong"]).1.contains("does not decrypt"));
    #[cfg(feature = "lab")]
    {
        let arguments = ["pkey", "-noout", "-in", "data/ca.key", "-passin", "pass:open sesame"];
        assert!(
            std::process::Command::new("openssl")
                .args(arguments)
                .current_dir(site.path(""))
                .status()
                .unwrap()
                .success()
        );
    }
}

#[tokio::test]
async fn a_certificate_from_the_command_line_has_the_configured_lifetime() {
    let site = Site::start().await;
    site.write("short.toml", "[ca]\nlifetime = \"30d\"");
    assert!(site.command(&["cert", "issue", "web1", "--out", "web1", "--config", "short.toml"]).status.success());
    let expires_at = site.api.certificate("web1").await["expires_at"].take();
    let expires_at: chrono::DateTime<chrono::Utc> = serde_json::from_value(expires_at).unwrap();
    assert_eq!((expires_at - chrono::Utc::now()).num_days(), 29);
}

/// Builds a request with the attribute `pp_auth_auto_renew`, as Puppet 8 sends it.
fn renewing_request(key: &KeyPair, name: &str) -> String {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // The value is a SET that holds one UTF8String.
    let renews = Attribute { oid: &[1, 3, 6, 1, 4, 1, 34380, 1, 3, 2], values: b"\x31\x06\x0c\x04true".to_vec() };
    params.serialize_request_with_attributes(key, vec![renews]).unwrap().pem().unwrap()
}

async fn whole_days_left(site: &Site, name: &str) -> i64 {
    let expires_at = site.api.certificate(name).await["expires_at"].take();
    let expires_at: chrono::DateTime<chrono::Utc> = serde_json::from_value(expires_at).unwrap();
    (expires_at - chrono::Utc::now()).num_days()
}

#[tokio::test]
async fn a_server_gets_the_long_lifetime_even_if_it_renews() {
    let mut site = Site::start().await;
    site.configure("[ca]\nlifetime = '1000d'\nrenewing_lifetime = '90d'").await;
    for (name, days) in [("web1", 89), (COMPILER, 999)] {
        let key = KeyPair::generate().unwrap();
        assert_eq!(site.anonymous().ask(name, &renewing_request(&key, name)).await.0, 200);
        site.api.approve(name).await;
        assert_eq!(whole_days_left(&site, name).await, days, "{name}, when signed");

        let certificate = site.anonymous().page(&format!("/puppet-ca/v1/certificate/{name}")).await;
        let holder =
            Client::secure(site.fleet_url(), &site.read("data/ca.pem"), Some(key.serialize_pem() + &certificate));
        assert_eq!(holder.ca(Method::POST, "certificate_renewal", "").await.0, 200);
        assert_eq!(whole_days_left(&site, name).await, days, "{name}, when renewed");
    }
}
