//! A site that keeps its own CA: a root and an intermediate, as Puppet Server makes them.

use rcgen::KeyPair;
use serde_json::json;

use crate::harness::compiler::{COMPILER, facts};
use crate::harness::site_ca::{CONFIG, Ca, authorities, crl, identity, params};
use crate::harness::{Client, Site, column, until};

on_both_databases!(
    the_certificates_that_agents_present_are_shown_read_only,
    a_presented_certificate_is_superseded_by_the_next_and_revoked_by_the_crl
);

/// Makes the server trust a new site CA, without its API. Returns the root and the intermediate.
async fn trust_by_files(site: &mut Site) -> (Ca, Ca) {
    let (root, ca) = authorities();
    site.write("chain.pem", &(ca.pem() + &root.pem()));
    site.write("server.pem", &identity(&ca, "thenward", 3));
    site.write("crl.pem", &(crl(&ca, &[]) + &crl(&root, &[])));
    site.configure(CONFIG).await;
    (root, ca)
}

/// Connects as the agent of `name`, with the key and the certificate in `identity`.
async fn present(site: &Site, root: &Ca, name: &str, identity: String) {
    let holder = Client::secure(site.fleet_url(), &root.pem(), Some(identity));
    assert_eq!(holder.connect_as(name).await.0, 101);
}

async fn the_certificates_that_agents_present_are_shown_read_only(mut site: Site) {
    let (root, ca) = trust_by_files(&mut site).await;
    let key = KeyPair::generate().unwrap();
    let mut expiring = params("web1", 6, false);
    expiring.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(20);
    let web1 = key.serialize_pem() + &expiring.signed_by(&key, &ca).unwrap().pem();
    present(&site, &root, "web1", web1.clone()).await;
    present(&site, &root, "web1", web1).await;

    let listed = site.api.ok("certificates?state=signed").await["items"].take();
    assert_eq!(column(&listed, "serial"), ["06"]);
    assert_eq!(listed[0]["ca"], "site");
    assert_eq!(site.api.ok("expiries").await["items"][0]["alarm"], 30);
    let page = site.api.page("/certificates").await;
    assert!(page.contains("web1") && !page.contains("revoke-certificate"), "{page}");
    let (status, refusal) = site.api.post("certificates/web1/revoke", json!({})).await;
    assert!(status == 409 && refusal.to_string().contains("Revoke it at the site's CA"), "{refusal:#}");
}

async fn a_presented_certificate_is_superseded_by_the_next_and_revoked_by_the_crl(mut site: Site) {
    let (root, ca) = trust_by_files(&mut site).await;
    for (name, serial) in [("web1", 6), ("web1", 7), ("web2", 8)] {
        present(&site, &root, name, identity(&ca, name, serial)).await;
    }
    assert_eq!(column(&site.api.ok("expiries").await["items"], "serial"), ["07", "08"]);

    // Serial 7 under the root is a different certificate from serial 7 under the intermediate.
    site.write("crl.pem", &(crl(&ca, &[8]) + &crl(&root, &[7])));
    until("web2's is revoked", async || (site.api.certificate("web2").await["state"] == "revoked").then_some(())).await;
    assert_eq!(column(&site.api.ok("expiries").await["items"], "serial"), ["07"]);
}

#[tokio::test]
async fn its_compilers_and_nodes_are_trusted_by_its_chain_and_its_crl() {
    let mut site = Site::start().await;
    let (root, ca) = authorities();
    let write = |name: &str, text: String| std::fs::write(site.folder.path().join(name), text).unwrap();
    write("chain.pem", (ca.pem() + &root.pem()).replace('\n', "\r\n"));
    write("server.pem", identity(&ca, "thenward", 3));
    // Serial 200 under the root is a different certificate from serial 200 under the intermediate.
    write("crl.pem", crl(&ca, &[5]) + &crl(&root, &[200]));
    site.configure(CONFIG).await;

    let holder =
        |ca: &Ca, name, serial| Client::secure(site.fleet_url(), &root.pem(), Some(identity(ca, name, serial)));
    let puppet = holder(&ca, COMPILER, 200);
    let payload = facts("web1", 0, json!({}));
    puppet.submit(payload.clone()).await;
    assert_eq!(holder(&ca, COMPILER, 5).command("replace_facts", &payload).await.0, 503);
    assert_eq!(holder(&ca, "web1", 6).get("/pdb/query/v4/nodes").await.0, 403);
    let impostor = Ca::self_signed(params("Puppet CA", 2, true), KeyPair::generate().unwrap()).unwrap();
    assert!(
        holder(&impostor, COMPILER, 200).request(reqwest::Method::GET, "/pdb/query/v4/nodes").send().await.is_err()
    );

    std::fs::create_dir(site.path("web1")).unwrap();
    let node = identity(&ca, "web1", 6);
    for (name, text) in [("web1/key.pem", &node), ("web1/cert.pem", &node), ("data/ca.pem", &root.pem())] {
        std::fs::write(site.path(name), text).unwrap();
    }
    let _agent = site.agent("web1", &[]);
    site.until_presence("web1", "online").await;

    std::fs::write(site.path("crl.pem"), crl(&ca, &[5, 6, 200])).unwrap();
    site.until_presence("web1", "offline").await;
    until("the new CRL is read", async || (puppet.command("replace_facts", &payload).await.0 == 503).then_some(()))
        .await;
}

#[tokio::test]
async fn a_fault_in_the_config_is_named_with_its_line() {
    let site = Site::start().await;
    for (config, expected) in [
        ("[retention]\n\nrun = '1d'", "line 3: In “retention.run”: unknown field `run`, expected one of `runs`"),
        ("[retention]\nruns = 14", "line 2: In “retention.runs”: expected a length of time"),
        ("[ca]\nlifetime = '5 ages'", "line 2: In “ca.lifetime”: expected a length of time"),
        ("[puppetdb]\nurl = 'puppetdb:8081'", "write url as https://HOST:8081"),
        ("[puppetdb]\nurl = 'https://me:hunter2@localhost:1\n", "line 2"),
        ("[puppetdb]\nurl = 'https://localhost:1'\nca_file = 'absent.pem'", "absent.pem"),
    ] {
        std::fs::write(site.path("bad.toml"), config).unwrap();
        let output = site.command(&[
            "serve",
            "--listen=127.0.0.1:0",
            "--fleet-listen=127.0.0.1:0",
            "--config",
            site.path("bad.toml").to_str().unwrap(),
        ]);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(expected) && !said.contains("hunter2"), "{said}");
    }
}
