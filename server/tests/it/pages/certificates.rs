//! The pages for certificates, enrolment and the signing policy, and the API routes behind them.

use reqwest::Method;
use serde_json::json;

use super::access::{etag, status_with, submit, value_in};
use crate::harness::ca::{CsrOptions, with_token};
use crate::harness::{Site, column};

const POLICY: &str = "# Ask Ann before you change this.
rules:
  # The guests' Wi-Fi.
  - name: guests
    action: reject
    networks: [192.0.2.0/24]   # See the network plan.

  # Each is looked at.
  - name: databases
    action: hold
    names: ['pg*']
";

/// The fields that the policy's form sends for [`POLICY`] if nothing is typed.
const POLICY_FIELDS: [(&str, &str); 12] = [
    ("rule.0.was", "guests"),
    ("rule.0.name", "guests"),
    ("rule.0.action", "reject"),
    ("rule.0.position", "1"),
    ("rule.0.networks", "192.0.2.0/24"),
    ("rule.1.was", "databases"),
    ("rule.1.name", "databases"),
    ("rule.1.action", "hold"),
    ("rule.1.position", "2"),
    ("rule.1.names", "pg*"),
    ("rule.2.action", "hold"),
    ("rule.2.position", "3"),
];

async fn identity_of(site: &Site, name: &str) -> String {
    format!("{} {name}", site.api.request_of(name).await["fingerprint"].as_str().unwrap())
}

/// Stores [`POLICY`], saves its form with some changes, and gives the text that is then stored.
async fn policy_after(site: &Site, changes: &[(&str, &str)]) -> String {
    site.api.put("signing-policy", POLICY).await;
    let version = value_in(&site.api.page("/certificates/policy").await, "_version");
    let fields = [&POLICY_FIELDS[..], &[("_version", &version)], changes].concat();
    let (status, said) = submit(&site.api, "save-policy-rules", &fields).await;
    assert!(status == 200 && said.contains("Saved"), "{said}");
    site.api.ok("signing-policy").await["source"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn approving_all_leaves_out_every_request_that_is_in_doubt() {
    let mut site = Site::start().await;
    site.script("cmdb", "kill -9 $$");
    site.configure("[ca.programs]\ncmdb = 'cmdb'").await;
    let rules =
        "{ name: look, action: hold, names: [held] }, { name: ask, action: sign, names: [crash], program: cmdb }";
    let waits = "{ name: wait, action: hold, names: [late] }";
    site.api.put("signing-policy", format!("rules: [{rules}, {waits}]")).await;
    let revoked = site.api.enrolment_token(json!({})).await;
    let revoked_later = site.api.enrolment_token(json!({})).await;
    let for_others = site.api.enrolment_token(json!({ "names": "db*" })).await;
    let expired = site.api.enrolment_token(json!({ "expires_in": "1ms" })).await;
    site.api.post("enrolment-tokens/1/revoke", json!({})).await;
    let tokens = [
        ("revoked", revoked.as_str()),
        ("late", &revoked_later),
        ("other", &for_others),
        ("expired", &expired),
        ("unknown", "thn-unknown"),
    ];
    for (name, token) in tokens {
        site.enrol(name, with_token(token)).await;
    }
    for name in ["held", "crash", "guest", "plain"] {
        site.enrol(name, CsrOptions::default()).await;
    }
    site.api.post("enrolment-tokens/2/revoke", json!({})).await;
    site.api.put("signing-policy", format!("rules: [{rules}, {{ name: out, action: reject, names: [guest] }}]")).await;

    let page = site.api.page("/certificates").await;
    assert!(page.contains("approves the 1 request shown with no warning"), "{page}");
    assert_eq!(value_in(&page, "request"), identity_of(&site, "plain").await);
    assert!(page.contains("The policy would now reject this request. The request matches the rule “out”."), "{page}");
    assert!(page.contains("This request's enrolment token 2 was revoked."), "{page}");

    let requests = site.api.ok("certificates?state=requested").await["items"].take();
    let decided = site.api.post("certificate-decisions", json!({ "decision": "sign", "requests": requests })).await.1;
    assert_eq!(decided["refused"].as_object().unwrap().len(), 8, "{decided:#}");
    assert_eq!(column(&site.api.ok("certificates?state=signed").await["items"], "name"), ["plain"]);
}

#[tokio::test]
async fn ticked_requests_are_rejected_only_once_that_very_list_is_confirmed() {
    let site = Site::start().await;
    for name in ["web1", "web2"] {
        site.enrol(name, CsrOptions::default()).await;
    }
    let web1 = identity_of(&site, "web1").await;
    let web2 = identity_of(&site, "web2").await;
    assert_eq!(submit(&site.api, "decide-certificates", &[("decision", "sign")]).await.0, 400);
    let (_, question) = submit(&site.api, "decide-certificates", &[("decision", "reject"), ("ticked", &web1)]).await;
    let confirmed = value_in(&question, "confirmed");
    submit(&site.api, "decide-certificates", &[("confirmed", &confirmed), ("ticked", &web1), ("ticked", &web2)]).await;
    assert_eq!(site.api.ok("certificates?state=requested").await["total"], 2);

    let (_, said) = submit(&site.api, "decide-certificates", &[("confirmed", &confirmed), ("ticked", &web1)]).await;
    assert!(said.contains("Rejected 1 request."), "{said}");
    assert_eq!(column(&site.api.ok("certificates").await["items"], "state"), ["requested", "rejected"]);
}

#[tokio::test]
async fn a_limited_user_reads_the_history_of_their_own_nodes_alone() {
    let site = Site::start().await;
    let _agents = [site.node("web1").await, site.node("db1").await];
    let ann = site.user("ann", json!({ "access": "operator", "nodes": "name = 'web1'" })).await;
    let own = ann.page("/certificates?name=web1").await;
    assert!(own.contains(site.api.certificate("web1").await["serial"].as_str().unwrap()), "{own}");
    assert!(!own.contains("/certificates/policy"), "{own}");
    assert!(ann.page("/certificates?name=db1").await.contains("No certificate matches"));
    assert_eq!(ann.get("/certificates").await.0, 403);
}

#[tokio::test]
async fn the_policy_s_form_changes_only_what_was_typed() {
    let site = Site::start().await;
    assert_eq!(policy_after(&site, &[]).await, POLICY);
    assert_eq!(policy_after(&site, &[("rule.1.action", "reject")]).await, POLICY.replace("hold", "reject"));

    let (head, rules) = POLICY.split_once("rules:\n").unwrap();
    let (guests, databases) = rules.split_once("\n\n").unwrap();
    let moved = policy_after(&site, &[("rule.1.position", "1")]).await;
    assert!(moved.starts_with(&format!("{head}rules:\n{databases}")) && moved.contains(guests), "{moved}");
    let removed = policy_after(&site, &[("rule.0.remove", "true")]).await;
    assert!(removed.starts_with(head) && removed.ends_with(databases) && !removed.contains("guests"), "{removed}");

    let new_rule = [
        ("rule.2.name", "web"),
        ("rule.2.action", "sign"),
        ("rule.2.names", "*.web.test, www?"),
        ("rule.2.extensions", "pp_zone = 1"),
        ("rule.2.token", "false"),
    ];
    let added = policy_after(&site, &new_rule).await;
    assert!(added.starts_with(POLICY), "{added}");
    let rule = site.api.ok("signing-policy").await["rules"][2].take();
    assert_eq!(
        json!([rule["name"], rule["action"], rule["names"], rule["extensions"], rule["token"]]),
        json!(["web", "sign", ["*.web.test", "www?"], { "pp_zone": "1" }, false])
    );
}

#[tokio::test]
async fn a_policy_is_never_saved_over_one_that_its_author_has_not_seen() {
    let site = Site::start().await;
    let version = value_in(&site.api.page("/certificates/policy?view=yaml").await, "_version");
    let tag = etag(&site.api, "signing-policy").await;
    assert_eq!(status_with(&site.api, Method::PUT, "signing-policy", ("if-match", &tag), POLICY).await, 200);

    assert_eq!(status_with(&site.api, Method::PUT, "signing-policy", ("if-match", &tag), "rules: []").await, 412);
    assert_eq!(submit(&site.api, "save-policy", &[("_version", &version), ("source", "rules: []")]).await.0, 412);
    let blank_form = [("_version", version.as_str()), ("rule.0.action", "hold")];
    assert_eq!(submit(&site.api, "save-policy-rules", &blank_form).await.0, 412);
    assert_eq!(site.api.ok("signing-policy").await["source"], POLICY);
}

#[tokio::test]
async fn a_misspelt_grant_is_asked_about_on_the_page_and_warned_of_by_the_api() {
    let site = Site::start().await;
    site.api.put("roles/web", "classes: [nginx]").await;
    let of_role = "The role “wbe” is not defined, and no node has it. Did you mean “web”?";
    let of_environment = "No role or node has the environment “prodution”. Did you mean “production”?";
    let (_, question) = submit(&site.api, "make-enrolment-token", &[("role", "wbe")]).await;
    assert!(question.contains(of_role), "{question}");
    assert_eq!(site.api.ok("enrolment-tokens").await["total"], 0);
    let made = site.api.post("enrolment-tokens", json!({ "role": "wbe", "environment": "prodution" })).await.1;
    assert_eq!(made["warnings"], json!([of_role, of_environment]));
    assert_eq!(site.api.post("enrolment-tokens", json!({ "role": "web" })).await.1.get("warnings"), None);

    let policy = json!({ "rules": [{ "name": "a", "action": "sign", "names": ["web*"], "role": "wbe" }] });
    let of_rule = json!([format!("In the rule “a”: {of_role}")]);
    assert_eq!(site.api.post("signing-policy/trial", policy.clone()).await.1["warnings"], of_rule);
    let (_, question) = submit(&site.api, "save-policy", &[("source", &policy.to_string())]).await;
    assert!(question.contains(of_role) && question.contains("Save it anyway"), "{question}");
    assert_eq!(site.api.put("signing-policy", policy.to_string()).await.1["warnings"], of_rule);
}

#[tokio::test]
async fn a_node_s_name_becomes_an_image_s_only_on_purpose_and_that_can_be_undone() {
    let site = Site::start().await;
    let _agent = site.node("db1").await;
    let enrol = r#"{ "use": "enrol" }"#;
    assert_eq!(site.api.put("images/db1", enrol).await.0, 409);
    let typed = [("name", "db1"), ("usage", "enrol")];
    let (_, question) = submit(&site.api, "declare-image", &typed).await;
    assert!(question.contains("db1 is a node, which would lose access"), "{question}");
    assert_eq!(site.api.get("images/db1").await.0, 404);

    let confirmed = value_in(&question, "confirmed");
    submit(&site.api, "declare-image", &[&typed[..], &[("confirmed", &confirmed)]].concat()).await;
    site.until_presence("db1", "offline").await;
    let seen = value_in(&site.api.page("/certificates/images").await, "seen");
    assert_eq!(submit(&site.api, "remove-image", &[("name", "db1"), ("seen", &seen)]).await.0, 200);
    assert_eq!(site.client_as("db1").connect_as("db1").await.0, 101);

    assert_eq!(site.api.put("images/db1?force=true", enrol).await.0, 200);
    let warnings = site.api.put("images/nothing", enrol).await.1["warnings"].take();
    assert_eq!(warnings, json!(["No valid certificate for nothing is on record."]));
}

#[tokio::test]
async fn an_image_is_changed_only_at_the_expected_version() {
    let site = Site::start().await;
    site.issue("image");
    let send = async |method, header, body| status_with(&site.api, method, "images/image", header, body).await;
    assert_eq!(send(Method::PUT, ("if-none-match", "*"), r#"{ "use": "shared" }"#).await, 200);
    assert_eq!(submit(&site.api, "declare-image", &[("name", "image"), ("usage", "enrol")]).await.0, 412);
    let first = etag(&site.api, "images/image").await;
    assert_eq!(send(Method::PUT, ("if-match", &first), r#"{ "use": "shared", "names": "web*" }"#).await, 200);
    assert_eq!(send(Method::DELETE, ("if-match", &first), "").await, 412);
    let stale = [("name", "image"), ("seen", first.trim_matches('"'))];
    assert_eq!(submit(&site.api, "end-image-sharing", &stale).await.0, 412);
    assert_eq!(site.api.ok("images/image").await["use"], "shared");
}

#[tokio::test]
async fn the_expiry_page_offers_to_renew_only_what_is_due() {
    let site = Site::start().await;
    assert!(site.command(&["cert", "issue", "soon", "--out", "soon", "--lifetime", "132h"]).status.success());
    let _soon = site.agent("soon", &[]);
    let _far = site.node("far").await;
    site.until_presence("soon", "online").await;

    assert_eq!(column(&site.api.ok("expiries?within_days=90").await["items"], "name"), ["soon"]);
    let page = site.api.page("/certificates/expiry").await;
    assert!(page.contains("in 5 days") && page.contains("Renew the 1 due in 90 days"), "{page}");
    assert_eq!(page.matches(">Renew…<").count(), 2);
    assert!(!site.api.page("/certificates/expiry?within_days=90").await.contains(">far<"));
}
