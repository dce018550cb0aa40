//! Tests the signing policy: its rules, its external programs, and protected roles.

use reqwest::Method;
use serde_json::json;

use crate::harness::Site;
use crate::harness::ca::{CsrOptions, ROLE, request, with_token};

const POLICY: &str = concat!(
    "\u{feff}# Ours.\r\n",
    "rules:\r\n",
    "\r\n",
    "  - { name: guests, action: reject, names: ['guest*'] }\r\n",
    "  - { name: web, action: sign, names: ['web*'], networks: [127.0.0.0/8], role: web }\r\n",
);

on_both_databases!(rules_sign_hold_and_reject_and_can_be_tried_first);

async fn rules_sign_hold_and_reject_and_can_be_tried_first(site: Site) {
    let token = site.api.enrolment_token(json!({ "role": "db" })).await;
    for (name, csr_options) in
        [("web1", CsrOptions::default()), ("guest1", CsrOptions::default()), ("db1", with_token(&token))]
    {
        site.enrol(name, csr_options).await;
    }
    let viewer = site.client("viewer");
    let trial = viewer.send(viewer.request(Method::POST, "signing-policy/trial").body(POLICY)).await.1;
    assert_eq!(
        json!([trial["verdicts"], trial["changes"]["total"]]),
        json!([{ "sign": 2, "reject": 1 }, 2]),
        "{trial:#}"
    );
    assert_eq!(site.client("signer").put("signing-policy", POLICY).await.0, 403);
    let utf16: Vec<u8> = POLICY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (status, saved) = site.api.put("signing-policy", utf16).await;
    assert_eq!((status, &saved["rules"][1]["name"]), (200, &json!("web")), "{saved}");
    assert_eq!(site.api.put("signing-policy", POLICY).await.0, 200);
    assert!(site.api.page("/certificates/policy").await.contains("# Ours."));

    assert_eq!(site.enrol("web2", CsrOptions::default()).await, "signed: The request matches the rule “web”");
    assert_eq!(site.api.certificate("web2").await["extensions"]["pp_role"], "web");
    assert_eq!(site.api.certificate("web1").await["state"], "requested");
    let guest = request("guest2", CsrOptions::default());
    for _ in 0..2 {
        assert_eq!(
            site.anonymous().ask("guest2", &guest).await,
            (400, "The signing policy rejects this request".into())
        );
    }
    assert_eq!(
        site.api.event_messages("certificate.rejected").await,
        ["A certificate for guest2 was rejected. The request matches the rule “guests”"]
    );

    assert_eq!(site.api.put("signing-policy", "# nothing\n").await.0, 400);
    site.api.put("signing-policy", "rules: []").await;
    assert_eq!(site.anonymous().ask("guest2", &guest).await.0, 200);
}

#[tokio::test]
async fn a_program_gets_the_name_and_the_request_as_puppet_s_autosigner_does() {
    let mut site = Site::start().await;
    let body = format!(
        "SITE={:?}; cat >$SITE/$1.csr; echo hunter2; case $1 in yes*) exit 0;; no*) exit 1;; *) kill -9 $$;; esac",
        site.path("")
    );
    site.script("cmdb", &body);
    site.configure("[ca.programs]\ncmdb = 'cmdb'\nabsent = 'absent'").await;
    let policy =
        "rules: [{ name: a, action: sign, names: [lost], program: absent }, { name: b, action: sign, program: cmdb }]";
    assert_eq!(site.api.put("signing-policy", policy).await.0, 200);

    let pem = request("yes1", with_token("hunter2"));
    site.anonymous().ask("yes1", &pem).await;
    assert_eq!((site.read("yes1.csr"), &site.api.certificate("yes1").await["state"]), (pem, &json!("signed")));
    assert!(
        site.enrol("no1", CsrOptions::default()).await.starts_with("requested: The request has no enrolment token")
    );
    assert_eq!(site.enrol("crash1", CsrOptions::default()).await, "requested: The program “cmdb” gave no answer");
    assert_eq!(site.enrol("lost", CsrOptions::default()).await, "requested: The program “absent” gave no answer");
    assert!(!site.has_leaked("hunter2").await);
}

#[tokio::test]
async fn a_faulty_policy_is_refused_with_the_place() {
    let site = Site::start().await;
    for (policy, cause) in [
        ("rules: [{ name: a, action: sing }]", "Line 1: In “rules.action”: Unknown value “sing”. Did you mean “sign”?"),
        ("rules: [{ name: a, action: sign, network: [10.0.0.0/8] }]", "Unknown key “network”"),
        ("rules: [{ name: all, action: sign }]", "In the rule “all”: The rule would sign every request"),
        ("rules: [{ name: a, action: sign, program: /bin/true }]", "[ca.programs]"),
        (&"#".repeat(300_000), "256 KiB"),
    ] {
        let (status, problem) = site.api.put("signing-policy", policy).await;
        assert!(status == 400 && problem["detail"].as_str().unwrap().contains(cause), "{problem}");
    }
}

#[tokio::test]
async fn a_protected_role_is_neither_signed_by_a_pattern_nor_approved_among_others() {
    let site = Site::start().await;
    site.api.put("roles/vault", "{ protected: true, match: name ~ '^vault' }").await;
    site.api.put("signing-policy", "rules: [{ name: any role, action: sign, extensions: { pp_role: '*' } }]").await;
    for (name, extensions) in [("web1", &[(ROLE, "vault")][..]), ("vault1", &[(ROLE, "base")]), ("vault2", &[])] {
        assert!(
            site.enrol(name, CsrOptions { extensions, ..CsrOptions::default() }).await.starts_with("requested"),
            "{name}"
        );
    }
    let requests = site.api.ok("certificates?state=requested").await["items"].take();
    let decided = site.api.post("certificate-decisions", json!({ "decision": "sign", "requests": requests })).await.1;
    assert_eq!(decided["done"], 0);
}
