//! A site that keeps its own CA: a root and an intermediate, as Puppet Server makes them.

use rcgen::KeyPair;
use serde_json::json;

use crate::harness::compiler::{COMPILER, facts};
use crate::harness::site_ca::{CONFIG, Ca, authorities, crl, identity, params};
use crate::harness::{Client, Site, until};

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
