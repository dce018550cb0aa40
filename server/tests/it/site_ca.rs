//! A site that keeps its own CA: a root and an intermediate, as Puppet Server makes them.

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa, KeyIdMethod,
    KeyPair, RevokedCertParams,
};
use serde_json::json;

use crate::harness::compiler::{COMPILER, facts};
use crate::harness::{Client, Site, until};

type Ca = CertifiedIssuer<'static, KeyPair>;

const CONFIG: &str = "\u{feff}[site_ca]\r\nca_file = 'chain.pem'\r\ncrl_file = 'crl.pem'\r\ncert_file = 'server.pem'\r\nkey_file = 'server.pem'\r\n";

fn params(name: &str, serial: u64, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(serial.into());
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    params
}

fn identity(ca: &Ca, name: &str, serial: u64) -> String {
    let key = KeyPair::generate().unwrap();
    key.serialize_pem() + &params(name, serial, false).signed_by(&key, ca).unwrap().pem()
}

fn crl(ca: &Ca, serials: &[u64]) -> String {
    let (this_update, next_update) = (rcgen::date_time_ymd(2026, 1, 1), rcgen::date_time_ymd(2099, 1, 1));
    let entry = |serial: &u64| RevokedCertParams {
        serial_number: (*serial).into(),
        revocation_time: this_update,
        reason_code: None,
        invalidity_date: None,
    };
    let revoked_certs = serials.iter().map(entry).collect();
    let list = CertificateRevocationListParams {
        this_update,
        next_update,
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs,
        key_identifier_method: KeyIdMethod::Sha256,
    };
    list.signed_by(ca).unwrap().pem().unwrap()
}

#[tokio::test]
async fn its_compilers_and_nodes_are_trusted_by_its_chain_and_its_crl() {
    let mut site = Site::start().await;
    let root = Ca::self_signed(params("Root", 1, true), KeyPair::generate().unwrap()).unwrap();
    let ca = Ca::signed_by(params("Puppet CA", 2, true), KeyPair::generate().unwrap(), &root).unwrap();
    let write = |name: &str, text: String| std::fs::write(site.folder.path().join(name), text).unwrap();
    write("chain.pem", (ca.pem() + &root.pem()).replace('\n', "\r\n"));
    write("server.pem", identity(&ca, "thenward", 3));
    // The root's serial 200 is another certificate than the intermediate's.
    write("crl.pem", crl(&ca, &[5]) + &crl(&root, &[200]));
    site.configure(CONFIG).await;

    let holder =
        |ca: &Ca, name, serial| Client::secure(site.fleet_url(), &root.pem(), Some(identity(ca, name, serial)));
    let (puppet, payload) = (holder(&ca, COMPILER, 200), facts("web1", 0, json!({})));
    puppet.submit(payload.clone()).await;
    assert_eq!(holder(&ca, COMPILER, 5).command("replace_facts", &payload).await.0, 403);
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

    std::fs::write(site.path("crl.pem"), crl(&ca, &[5, 200])).unwrap();
    until("the new CRL is read", async || (puppet.command("replace_facts", &payload).await.0 == 403).then_some(()))
        .await;
}

#[tokio::test]
async fn a_fault_in_the_config_is_named_with_its_line() {
    let site = Site::start().await;
    for (config, expected) in [
        ("[retention]\n\nrun = '1d'", "line 3: unknown field `run`, expected `runs`"),
        ("[retention]\nruns = 14", "line 2: expected a length of time"),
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
