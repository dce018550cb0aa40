//! The pages and commands list what an account owns before they end it, and can hand it over.

use serde_json::json;

use super::access::{submit, value_in};
use crate::harness::{Client, Site, column};

/// Adds the admins `bob` and `ann`. Gives Ann's client, and that of an admin token that she has made.
async fn ann_with_a_token(site: &Site) -> (Client, Client) {
    site.user("bob", json!({ "access": "admin" })).await;
    let ann = site.user("ann", json!({ "access": "admin" })).await;
    let (_, made) = ann.post("tokens", json!({ "name": "ci", "rights": { "access": "admin" } })).await;
    assert_eq!(made["owner"], "ann");
    (ann, Client::new(site.ports.0, made["token"].as_str().map(str::to_owned)))
}

#[tokio::test]
async fn a_removal_applies_to_the_list_that_was_on_screen() {
    let site = Site::start().await;
    let (_ann, token) = ann_with_a_token(&site).await;
    assert!(site.api.page("/access").await.contains(r#"href="/access/owners?user=ann">Remove…"#));
    let remove_from = async |page: &str| {
        let (seen, owned) = (value_in(page, "seen"), value_in(page, "owned"));
        submit(&site.api, "remove-user", &[("name", "ann"), ("seen", &seen), ("owned", &owned)]).await
    };
    let earlier = site.api.page("/access/owners?user=ann").await;
    assert_eq!(token.post("enrolment-tokens", json!({})).await.0, 201);
    assert_eq!(remove_from(&earlier).await.0, 412);

    let page = site.api.page("/access/owners?user=ann").await;
    assert!(page.contains("This ends 1 API token, 1 enrolment token."), "{page}");
    let (_, answer) = remove_from(&page).await;
    assert!(answer.contains("ann was removed. This ended 1 API token, 1 enrolment token."), "{answer}");
    assert_eq!(token.get("me").await.0, 401);
    assert_eq!(column(&site.api.ok("enrolment-tokens").await["items"], "state"), ["revoked"]);
}

#[tokio::test]
async fn a_demotion_asks_first_and_can_hand_over() {
    let site = Site::start().await;
    let (_ann, token) = ann_with_a_token(&site).await;
    assert_eq!(column(&site.api.ok("users/ann/owned?access=operator").await["items"], "effect"), ["ends"]);
    let service = [("name", "platform"), ("access", "admin"), ("service", "true")];
    assert_eq!(submit(&site.api, "save-user", &service).await.0, 200);

    let version = value_in(&site.api.page("/access?user=ann").await, "_version");
    let mut edit = vec![("name", "ann"), ("access", "viewer"), ("_version", &version)];
    let (_, question) = submit(&site.api, "save-user", &edit).await;
    assert!(question.contains("This ends 1 API token."), "{question}");
    assert_eq!(site.api.ok("users/ann").await["rights"]["access"], "admin");

    let (_, again) = submit(&site.api, "save-user", &[edit.as_slice(), &[("accepted", "earlier")]].concat()).await;
    assert!(again.contains("because this list is not the one that you confirmed"), "{again}");

    let accepted = value_in(&question, "accepted");
    edit.extend([("accepted", accepted.as_str()), ("hand_to", "platform")]);
    assert_eq!(submit(&site.api, "save-user", &edit).await.0, 200);
    assert_eq!(site.api.ok("users/ann").await["rights"]["access"], "viewer");
    assert_eq!(token.ok("tokens").await["items"][0]["owner"], "platform");
}

#[tokio::test]
async fn a_service_account_owns_tokens_up_to_its_own_rights() {
    let site = Site::start().await;
    let (ann, _) = ann_with_a_token(&site).await;
    assert_eq!(ann.put("service-accounts/deploy", r#"{ "access": "operator" }"#).await.0, 201);
    assert_eq!(ann.put("service-accounts/bob", r#"{ "access": "operator" }"#).await.0, 409);
    let make = async |access: &str, owner: &str| {
        ann.post("tokens", json!({ "name": "deploy", "rights": { "access": access }, "owner": owner })).await
    };
    assert_eq!((make("admin", "deploy").await.0, make("viewer", "bob").await.0), (409, 400));
    let (_, made) = make("operator", "deploy").await;
    let token = Client::new(site.ports.0, made["token"].as_str().map(str::to_owned));

    assert_eq!(site.api.delete("users/ann?hand_to=deploy").await.0, 409);
    let kept = json!({ "to": "deploy", "items": [{ "kind": "api_token", "id": made["id"].to_string() }] });
    assert!(site.api.page("/access/owners?user=ann").await.contains("To keep one, hand it to its service account"));
    assert!(site.api.post("owned/hand-over", kept).await.0 < 300);
    assert_eq!(site.api.delete("users/ann").await.0, 204);
    assert_eq!(token.get("me").await.0, 200);
    assert!(site.command(&["user", "remove", "deploy"]).status.success());
    assert_eq!(token.get("me").await.0, 401);
}

#[tokio::test]
async fn the_command_line_lists_and_hands_over() {
    let site = Site::start().await;
    let (_ann, token) = ann_with_a_token(&site).await;
    let (_, listed) = site.command_output(&["owned", "list", "--user", "ann"]);
    assert!(listed.contains("api_token:2"), "{listed}");
    assert!(site.command(&["user", "add-service", "platform", "--access", "admin"]).status.success());
    assert!(site.command(&["owned", "hand-over", "--to", "platform", "api_token:2"]).status.success());
    assert!(site.command(&["user", "remove", "ann"]).status.success());
    assert_eq!(column(&token.ok("users/platform/owned").await["items"], "name"), ["ci"]);
}

#[tokio::test]
async fn an_admin_who_has_never_signed_in_does_not_let_the_last_one_leave() {
    let site = Site::start().await;
    site.user("ann", json!({ "access": "admin" })).await;
    site.api.put("service-accounts/platform", r#"{ "access": "admin" }"#).await;
    let (_, invited) = site.api.put("users/bob", r#"{ "access": "admin" }"#).await;
    assert_eq!(site.api.delete("users/ann").await.0, 409);
    assert_eq!(site.api.put("users/ann", r#"{ "access": "viewer" }"#).await.0, 409);
    assert!(!site.command_output(&["doctor"]).1.contains("No admin can sign in"));
    assert_eq!(site.api.post("users/ann/reset", json!({})).await.0, 200);
    assert_eq!(site.api.delete("users/ann").await.0, 409);
    assert!(site.command_output(&["doctor"]).1.contains("No admin can sign in"));

    site.follow_link(invited["link"].as_str().unwrap()).await;
    assert_eq!(site.api.delete("users/ann").await.0, 204);
}

#[tokio::test]
async fn the_maker_of_a_service_account_s_token_is_no_second_person() {
    let site = Site::start().await;
    let (ann, _) = ann_with_a_token(&site).await;
    ann.put("service-accounts/deploy", r#"{ "access": "operator" }"#).await;
    let request = json!({ "name": "deploy", "rights": { "access": "operator" }, "owner": "deploy" });
    let token = Client::new(site.ports.0, ann.post("tokens", request).await.1["token"].as_str().map(str::to_owned));
    ann.save("w", "steps: { gate: { approval: Go?, second_person: true } }").await;
    let approve = async |approver: &Client, id: &str| {
        submit(approver, "answer-step", &[("id", id), ("step", "gate"), ("approved", "true")]).await.0
    };
    for (id, starter, approver) in [("1", &token, &ann), ("2", &ann, &token)] {
        starter.post("workflows/w/executions", json!({})).await;
        assert!(site.api.page(&format!("/executions/{id}")).await.contains("answer-step"));
        assert_ne!(approve(approver, id).await, 200);
        assert_eq!(approve(&site.api, id).await, 200);
    }
}

#[tokio::test]
async fn an_approval_that_is_paused_for_its_owner_says_why_it_cannot_be_answered() {
    let site = Site::start().await;
    let (ann, _) = ann_with_a_token(&site).await;
    ann.save("w", "steps: { gate: { approval: Go? } }").await;
    ann.post("workflows/w/executions", json!({})).await;
    site.api.delete("users/ann").await;
    let page = site.api.page("/executions/1").await;
    assert!(page.contains("Its owner, ann, was removed, so nobody can answer"), "{page}");
    assert!(!page.contains("answer-step"));
    assert_eq!(site.api.ok("executions/1").await["owner"], "ann (removed)");
}
