//! Tests importing an existing Puppet CA from its folder.

use rcgen::{CertificateRevocationListParams, KeyIdMethod, KeyPair};
use reqwest::Method;
use serde_json::json;
use time::{Duration, OffsetDateTime};

use crate::harness::ca::{CsrOptions, request, with_token};
use crate::harness::compiler::COMPILER;
use crate::harness::site_ca::{Ca, crl, crl_until, identity, params};
use crate::harness::{Client, Site, column, until};

on_both_databases!(a_ca_is_taken_over_with_its_history_and_again_with_what_is_new);

/// Writes a CA's folder, whose root's CRL expires in `days`. In that CA, web1 has been rebuilt, and certificate 7 is
/// known only by its serial.
fn write_folder(site: &Site, days: i64) -> (Ca, Ca) {
    let [root_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let saved = |text: String| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    site.write("old/root_key.pem", &root_key.serialize_pem());
    site.write("old/ca_key.pem", &saved(key.serialize_pem()));
    let root = Ca::self_signed(params("Root", 1, true), root_key).unwrap();
    let ca = Ca::signed_by(params("Puppet CA", 2, true), key, &root).unwrap();
    site.write("old/ca_crt.pem", &saved(root.pem() + &ca.pem()));
    let stale = crl_until(&root, &[], OffsetDateTime::now_utc() + Duration::days(days));
    site.write("old/ca_crl.pem", &saved(crl(&ca, &[5, 7]) + &stale));
    site.write(
        "old/inventory.txt",
        "0x0002 x x /CN=Puppet CA\n0x0005 2020-01-01T00:00:00UTC 2090-01-01T00:00:00UTC /CN=web1\n",
    );
    site.write("old/signed/web1.pem", &identity(&ca, "web1", 9));
    site.write("old/signed/notes.pem", "not a certificate");
    site.write("old/requests/web2.pem", &request("web2", CsrOptions::default()));
    (root, ca)
}

async fn a_ca_is_taken_over_with_its_history_and_again_with_what_is_new(mut site: Site) {
    let (root, ca) = write_folder(&site, 3650);
    site.issue("ours");
    site.enrol("db1", with_token("sealed under the first CA")).await;
    assert!(site.command_output(&["ca", "import", "old"]).1.contains("Stop that server first"));
    site.server.kill();
    // On PostgreSQL, a server that was killed counts as running for a few seconds more.
    let refusal = async || {
        Some(site.command_output(&["ca", "import", "old"]).1).filter(|said| !said.contains("Stop that server first"))
    };
    assert!(until("the server is missed", refusal).await.contains("1 valid certificate, such as that of ours"));
    let (is_done, said) = site.command_output(&["ca", "import", "old", "--replace"]);
    assert!(
        is_done
            && said.contains("Imported 3 certificates, 2 revocations and 1 waiting request")
            && said.contains("notes.pem"),
        "{said}"
    );
    site.start_again().await;

    let holder = |identity| Client::secure(site.fleet_url(), &root.pem(), Some(identity));
    let web1 = holder(site.read("old/signed/web1.pem"));
    assert_eq!(
        [web1.connect_as("web1").await.0, holder(identity(&ca, "web1", 5)).connect_as("web1").await.0],
        [101, 403]
    );
    let history = site.api.ok("certificates?name=web1").await["items"].take();
    assert_eq!((column(&history, "serial"), column(&history, "state")), (vec!["09", "05"], vec!["signed", "revoked"]));
    assert!(site.api.page("/certificates?name=web1").await.contains("below are from the previous machine"));
    for name in ["web2", "db1"] {
        site.api.approve(name).await;
    }
    assert_eq!(site.api.post("certificates/web1/revoke", json!({})).await.1["serial"], "09");

    site.write("old/signed/web3.pem", &identity(&ca, "web3", 10));
    assert!(
        site.command_output(&["ca", "import", "old"]).1.contains("Imported 1 certificate, 0 revocations and 0 waiting")
    );
    assert_eq!(
        [web1.connect_as("web1").await.0, holder(site.read("old/signed/web3.pem")).connect_as("web3").await.0],
        [403, 101]
    );
}

#[tokio::test]
async fn a_root_s_stale_crl_is_named_well_ahead_and_its_key_mends_it() {
    for (days, warning) in [(80, "The CRL of Root expires within 90 days"), (-1, "The CRL of Root expired")] {
        let mut site = Site::start().await;
        write_folder(&site, days);
        site.server.kill();
        assert!(site.command_output(&["ca", "import", "old"]).0);
        site.start_again().await;
        let told = until("it is announced", async || {
            Some(site.api.event_messages("ca.expir").await).filter(|told| !told.is_empty())
        })
        .await;
        assert!(told.len() == 1 && told[0].starts_with(warning), "{told:?}");
        assert!(site.api.page("/").await.contains("The CRL of Root"));

        assert_eq!(site.api.post("ca/extend", json!({})).await.0, 409);
        assert!(site.command_output(&["ca", "extend", "--root-key", "old/ca_key.pem"]).1.contains("signed by “Root”"));
        assert!(site.command_output(&["ca", "extend", "--root-key", "old/root_key.pem"]).0);
        assert_eq!(site.api.ok("overview").await["expiries"]["total"], 0);
    }
}

#[tokio::test]
async fn a_folder_that_is_not_a_whole_ca_changes_nothing() {
    let mut site = Site::start().await;
    let (root, ca) = write_folder(&site, 1);
    let before = site.read("data/ca.key");
    site.server.kill();
    for (file, text, cause) in [
        ("old/ca_crl.pem", crl(&root, &[]), "no CRL of the CA"),
        ("old/ca_crl.pem", crl(&ca, &[]), "no CRL of “Root”"),
        ("old/ca_key.pem", KeyPair::generate().unwrap().serialize_pem(), "does not belong"),
        ("old/ca_key.pem", String::new(), "no private key"),
    ] {
        site.write(file, &text);
        let (is_done, said) = site.command_output(&["ca", "import", "old"]);
        assert!(!is_done && said.contains(cause), "{said}");
    }
    for file in ["ca.pem", "thenward.db", "thenward.db-wal", "thenward.db-shm"] {
        std::fs::remove_file(site.path("data").join(file)).ok();
    }
    assert!(site.command_output(&["ca", "extend"]).1.contains("Restore those, or remove it"));
    assert_eq!(site.read("data/ca.key"), before);
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_is_refused_with_the_cause() {
    let mut site = Site::start().await;
    write_folder(&site, 3650);
    site.server.kill();
    // Permissions do not stop root, who may be running this test. A link to itself stops everyone.
    std::fs::remove_dir_all(site.path("old/signed")).unwrap();
    std::os::unix::fs::symlink("signed", site.path("old/signed")).unwrap();
    for (folder, cause) in [
        ("old/signed", "Cannot read old/signed/ca_crt.pem: "),
        ("old", "Cannot read old/signed: "),
        ("old/requests", "has no ca_crt.pem"),
    ] {
        let (is_done, said) = site.command_output(&["ca", "import", folder]);
        assert!(!is_done && said.contains(cause), "{said}");
    }
}

/// Imports a CA whose root's CRL has the number 1 and expires in 80 days, and returns that root.
async fn import_below_root(site: &mut Site) -> Ca {
    let (root, _) = write_folder(site, 80);
    site.server.kill();
    assert!(site.command_output(&["ca", "import", "old"]).0);
    site.start_again().await;
    root
}

/// Returns a CRL that revokes nothing, and expires at the start of `year`.
fn numbered_crl(ca: &Ca, number: u64, year: i32) -> String {
    let list = CertificateRevocationListParams {
        this_update: rcgen::date_time_ymd(2020, 1, 1),
        next_update: rcgen::date_time_ymd(year, 1, 1),
        crl_number: number.into(),
        issuing_distribution_point: None,
        revoked_certs: Vec::new(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    list.signed_by(ca).unwrap().pem().unwrap()
}

/// Returns the year in which the root's CRL, as it is served, expires.
async fn root_crl_year(site: &Site) -> String {
    let expirations = site.anonymous().ok("/puppet-ca/v1/expirations").await;
    expirations["crls"]["Root"].as_str().unwrap()[..4].to_owned()
}

#[tokio::test]
async fn a_compiler_gives_a_parent_s_newer_crl_and_another_import_keeps_it() {
    let mut site = Site::start().await;
    let root = import_below_root(&mut site).await;
    let compiler = site.compiler();
    for (pem, status) in [
        (numbered_crl(&root, 3, 2093), 200),
        (numbered_crl(&root, 2, 2092), 200),
        (numbered_crl(&root, 4, 2021), 400),
        ("no CRL".to_owned(), 400),
    ] {
        let answer = compiler.ca(Method::PUT, "certificate_revocation_list", &pem).await;
        assert_eq!(answer.0, status, "{answer:?}");
        assert_eq!(root_crl_year(&site).await, "2093");
    }
    let audit = site.api.ok("audit?action=ca.parent_crl_updated").await;
    assert!(audit["total"] == 1 && audit.to_string().contains(COMPILER), "{audit:#}");

    assert!(site.command_output(&["ca", "import", "old"]).0);
    assert_eq!(root_crl_year(&site).await, "2093");
}

#[tokio::test]
async fn an_admin_gives_a_parent_s_newer_crl_through_the_api_or_the_form() {
    let mut site = Site::start().await;
    assert!(!site.api.page("/certificates/expiry").await.contains("update-parent-crls"));
    let root = import_below_root(&mut site).await;
    assert!(site.api.page("/certificates/expiry").await.contains("update-parent-crls"));

    let request = site.api.request(Method::POST, "ca/parent-crls").body(numbered_crl(&root, 2, 2092));
    assert_eq!(site.api.send(request).await, (200, json!({ "updated": ["Root"] })));
    assert_eq!(site.api.ok("overview").await["expiries"]["total"], 0);

    let pasted = numbered_crl(&root, 3, 2093).replace('\n', "\r\n");
    assert_eq!(site.api.send(site.api.form("update-parent-crls", &[("crl", pasted.as_str())])).await.0, 303);
    assert_eq!(root_crl_year(&site).await, "2093");
    assert_eq!(site.api.ok("audit?action=ca.parent_crl_updated").await["total"], 2);
}
