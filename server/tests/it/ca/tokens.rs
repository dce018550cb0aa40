//! Tests enrolment tokens: their limits, their secrecy, and races for them.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use rcgen::KeyPair;
use reqwest::Method;
use serde_json::json;

use crate::harness::ca::{CsrOptions, ROLE, request, request_for, with_token};
use crate::harness::compiler::facts;
use crate::harness::{Site, column, until};

on_both_databases!(
    fifty_requests_racing_for_a_single_use_yield_one_certificate,
    a_token_is_good_only_within_its_limits
);

async fn fifty_requests_racing_for_a_single_use_yield_one_certificate(site: Site) {
    let token = site.api.enrolment_token(json!({ "uses": 1 })).await;
    let machine = site.anonymous();
    let requests: Vec<_> =
        (0..50).map(|number| format!("web{number}")).map(|name| (request(&name, with_token(&token)), name)).collect();
    let answers = join_all(requests.iter().map(|(pem, name)| machine.ask(name, pem))).await;
    assert!(answers.iter().all(|(status, _)| *status == 200), "{answers:?}");
    for (state, count) in [("signed", 1), ("requested", 49)] {
        assert_eq!(site.api.ok(&format!("certificates?state={state}")).await["total"], count);
    }
    let token = site.api.ok("enrolment-tokens").await["items"][0].take();
    assert_eq!(json!([token["used"], token["state"]]), json!([1, "used_up"]));
}

async fn a_token_is_good_only_within_its_limits(site: Site) {
    let token =
        site.api.enrolment_token(json!({ "role": "web", "environment": "staging", "names": "web?", "uses": 9 })).await;
    assert_eq!(site.enrol("web1", with_token(&token)).await, "signed: The request has the enrolment token 1");
    assert_eq!(
        site.api.certificate("web1").await["extensions"],
        json!({ "pp_role": "web", "pp_environment": "staging" })
    );
    assert_eq!(
        site.enrol("db1", with_token(&token)).await,
        "requested: The request's enrolment token 1 is only for web?"
    );
    let greedy = CsrOptions { extensions: &[(ROLE, "vault")], ..with_token(&token) };
    assert_eq!(
        site.enrol("web2", greedy).await,
        "requested: The request asks for the role “vault”, which it was not granted"
    );
    assert_eq!(site.enrol("web3", with_token("thn-0")).await, "requested: The request's enrolment token is not known");

    site.api.post("enrolment-tokens/1/revoke", json!({})).await;
    assert_eq!(site.enrol("web4", with_token(&token)).await, "requested: The request's enrolment token 1 was revoked");
    let brief = site.api.enrolment_token(json!({ "expires_in": "1ms" })).await;
    until("it expires", async || {
        (site.api.ok("enrolment-tokens").await["items"][0]["state"] == "expired").then_some(())
    })
    .await;
    assert_eq!(site.enrol("web5", with_token(&brief)).await, "requested: The request's enrolment token 2 has expired");
}

#[tokio::test]
async fn an_agent_takes_its_token_from_the_user_data_and_its_role_from_the_token() {
    let site = Site::start().await;
    site.api.put("roles/web", "protected: true").await;
    let made = site.client("signer").post("enrolment-tokens", json!({ "role": "web" })).await.1;
    site.write("web1.user-data", made["user_data"].as_str().unwrap());
    let _agent = site.agent("web1", &["--fact=role=vault"]);
    site.until_presence("web1", "online").await;
    let node = site.api.ok("nodes/web1").await;
    let token = made["token"].as_str().unwrap();
    assert_eq!(json!([node["role"], node["role_source"]]), json!(["web", "certificate"]));
    assert!(
        !node.to_string().contains(token)
            && !site.read("web1.log").contains(token)
            && !site.path("web1/web1.csr").exists()
    );
}

#[tokio::test]
async fn a_token_in_a_waiting_request_is_shown_to_nobody() {
    let site = Site::start().await;
    let token = site.api.enrolment_token(json!({ "role": "web" })).await;
    let pem = request("web1", CsrOptions { alt_names: &["www"], ..with_token(&token) });
    site.anonymous().ask("web1", &pem).await;
    assert!(!site.has_leaked(&token).await && !site.has_leaked(pem.lines().nth(2).unwrap()).await);
    assert_eq!(site.anonymous().ca(Method::GET, "certificate_request/web1", "").await.0, 403);
    assert_eq!(site.compiler().ca(Method::GET, "certificate_request/web1", "").await.0, 403);
    let with_password = request("web2", with_token("the site's own password"));
    site.anonymous().ask("web2", &with_password).await;
    assert_eq!(site.anonymous().ca(Method::GET, "certificate_request/web2", "").await.0, 403);
    assert_eq!(site.compiler().ca(Method::GET, "certificate_request/web2", "").await.1, with_password);

    let approval = json!({ "fingerprint": site.api.request_of("web1").await["fingerprint"], "allow_alt_names": true });
    assert_eq!(site.api.post("certificates/web1/sign", approval).await.1["extensions"]["pp_role"], "web");
    assert_eq!(site.api.ok("enrolment-tokens").await["items"][0]["used"], 1);
}

#[tokio::test]
async fn no_token_signs_a_name_that_is_a_server_s_or_in_use_or_leads_to_a_protected_role() {
    let site = Site::start().await;
    let token = site.api.enrolment_token(json!({ "uses": 99 })).await;
    site.command(&["cert", "issue", "puppet.lab.test", "--alt-name", "compile.lab.test", "--out", "puppet.lab.test"]);
    site.compiler().submit(facts("old1", 0, json!({}))).await;
    let roles = concat!(
        "vault: { protected: true, match: name ~ '^vault' }\n",
        "keys: { protected: true, match: facts.trusted.extensions.pp_service = 'keys' }",
    );
    site.api.put("roles.yaml", roles).await;
    for (name, extensions, doubt) in [
        ("bolt", &[][..], "a server's name"),
        ("puppet", &[], "a server's name"),
        ("compile.lab.test", &[], "a server's name"),
        ("10.0.0.1", &[], "a server's name"),
        ("old1", &[], "a node already reports"),
        ("vault1", &[], "protected role vault"),
        ("web1", &[([1, 9], "keys")], "protected role keys"),
    ] {
        let verdict = site.enrol(name, CsrOptions { extensions, ..with_token(&token) }).await;
        assert!(verdict.starts_with("requested") && verdict.contains(doubt), "{name}: {verdict}");
    }
}

#[tokio::test]
async fn a_flood_neither_buries_the_queue_nor_blocks_a_token() {
    let site = Site::start().await;
    let ca = reqwest::Certificate::from_pem(site.read("data/ca.pem").as_bytes()).unwrap();
    let builder = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).add_root_certificate(ca);
    let flooder = builder.local_address(Some([127, 0, 0, 2].into())).build().unwrap();
    let ask = async |name: String, csr_options| {
        let url = format!("https://127.0.0.1:{}/puppet-ca/v1/certificate_request/{name}", site.ports.1);
        flooder.put(url).body(request(&name, csr_options)).send().await.unwrap().status().as_u16()
    };
    let answers: Vec<_> =
        stream::iter(0..2010).map(|n| ask(format!("n{n}"), CsrOptions::default())).buffered(4).collect().await;
    assert_eq!(answers.iter().filter(|status| **status == 429).count(), 10);

    site.enrol("honest", CsrOptions::default()).await;
    assert!(site.api.page("/certificates").await.contains("aria-label=\"honest\""));
    let token = site.api.enrolment_token(json!({ "uses": 2 })).await;
    for name in ["fresh", "n7"] {
        assert_eq!(ask(name.into(), with_token(&token)).await, 200);
    }
    assert_eq!(column(&site.api.ok("certificates?name=n7").await["items"], "state"), ["signed", "rejected"]);
    assert_eq!(site.api.post("request-sources/127.0.0.2/reject", json!({})).await.1["done"], 1999);
}

#[tokio::test]
async fn a_key_that_is_waiting_is_signed_once_it_brings_a_token() {
    let site = Site::start().await;
    let key = KeyPair::generate().unwrap();
    let token = site.api.enrolment_token(json!({})).await;
    for csr_options in [CsrOptions::default(), with_token(&token), with_token(&token)] {
        assert_eq!(site.anonymous().ask("web1", &request_for(&key, "web1", csr_options)).await.0, 200);
    }
    // Puppet sends such a request a moment after our agent on the same machine.
    assert!(site.anonymous().ask("web1", &request("web1", with_token(&token))).await.1.contains("from the same token"));
    assert_eq!(column(&site.api.ok("certificates").await["items"], "state"), ["signed"]);
}

#[tokio::test]
async fn only_a_signer_makes_one_and_a_faulty_one_is_refused() {
    let site = Site::start().await;
    assert_eq!(site.client("operator").post("enrolment-tokens", json!({})).await.0, 403);
    for (asked, cause) in [
        (json!({ "uses": 0 }), "“uses”"),
        (json!({ "expires_in": "soon" }), "“expires_in”"),
        (json!({ "role": "a b" }), "role name"),
        (json!({ "names": "^web.*$" }), "not a pattern"),
        (json!({ "name": "web1" }), "unknown field"),
    ] {
        let (status, problem) = site.api.post("enrolment-tokens", asked).await;
        assert!(status == 400 && problem["detail"].as_str().unwrap().contains(cause), "{problem}");
    }
}

#[tokio::test]
async fn a_token_that_goes_bad_while_its_request_waits_grants_nothing() {
    let site = Site::start().await;
    site.api.put("signing-policy", "rules: [{ name: all, action: hold }]").await;
    let token = site.api.enrolment_token(json!({ "role": "web" })).await;
    for name in ["web1", "web2"] {
        site.enrol(name, with_token(&token)).await;
    }
    site.api.approve("web2").await;
    let approval = json!({ "fingerprint": site.api.request_of("web1").await["fingerprint"] });
    let (status, problem) = site.api.post("certificates/web1/sign", approval).await;
    assert!(status == 409 && problem["detail"].as_str().unwrap().contains("grants it nothing"), "{problem}");
    site.api.approve("web1").await;
    assert_eq!(site.api.certificate("web1").await["extensions"], json!({}));
    assert_eq!(site.api.certificate("web2").await["extensions"], json!({ "pp_role": "web" }));
}

#[tokio::test]
async fn a_new_key_inherits_nothing_that_a_compiler_vouched_for() {
    let site = Site::start().await;
    site.issue("old1");
    let trusted = json!({ "authenticated": "remote", "certname": "old1", "extensions": { "pp_role": "vault" } });
    site.compiler().submit(facts("old1", 0, json!({ "trusted": trusted }))).await;
    site.api.post("certificates/old1/revoke", json!({})).await;
    assert!(site.enrol("old1", with_token(&site.api.enrolment_token(json!({})).await)).await.starts_with("signed"));
    assert_eq!(site.api.ok("nodes/old1").await["role"], json!(null));
}
