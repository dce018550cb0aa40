//! Tests the life cycle of users and API tokens.

use reqwest::Method;
use serde_json::json;

use crate::harness::access::PASSWORD;
use crate::harness::{Client, Site, column, until};

on_both_databases!(a_user_is_invited_changed_reset_and_removed, a_token_expires_or_is_revoked);

async fn a_user_is_invited_changed_reset_and_removed(site: Site) {
    let (_, invited) = site.api.put("users/Ops", r#"{ "access": "viewer" }"#).await;
    let link = invited["link"].as_str().unwrap();
    let browser = site.follow_link(link).await;
    let secret = link.rsplit('=').next().unwrap();
    assert_eq!(
        browser.send(browser.form("choose-password", &[("secret", secret), ("password", PASSWORD)])).await.0,
        403
    );
    assert!(!site.has_leaked(secret).await && !site.has_leaked(PASSWORD).await);
    assert_eq!(browser.post("automation/pause", json!({})).await.0, 403);
    assert_eq!(site.api.put("users/ops", r#"{ "access": "operator" }"#).await.0, 200);
    assert_eq!(browser.post("automation/pause", json!({})).await.0, 200);

    let stream = browser.stream().await;
    let link = site.api.post("users/ops/reset", json!({})).await.1["link"].take();
    assert!(!stream.text().await.unwrap().contains("user.reset"));
    assert_eq!(
        browser.send(browser.form("sign-in", &[("name", "ops"), ("password", PASSWORD), ("next", "/")])).await.0,
        401
    );

    let browser = site.follow_link(link.as_str().unwrap()).await;
    let stream = browser.stream().await;
    assert_eq!(site.api.delete("users/ops").await.0, 204);
    assert!(!stream.text().await.unwrap().contains("user.removed"));
    // A new user with the same name is a different user.
    site.user("ops", json!({ "access": "admin" })).await;
    assert_eq!(browser.get("me").await.0, 401);
}

async fn a_token_expires_or_is_revoked(site: Site) {
    let (token, id) = site.token("ci", json!({ "access": "viewer" })).await;
    let stream = token.stream().await;
    until("its use is noted", async || site.api.ok("tokens").await["items"][0]["used_at"].as_str().map(drop)).await;
    assert_eq!(site.api.post(&format!("tokens/{id}/revoke"), json!({})).await.1["state"], "revoked");
    assert!(!stream.text().await.unwrap().contains("token.revoked"));
    assert_eq!(token.get("nodes").await.1["detail"], "That token has been revoked");

    let brief =
        site.command_output(&["token", "create", "--name", "brief", "--access", "viewer", "--expires-in", "1ms"]).1;
    assert_eq!(
        Client::new(site.ports.0, Some(brief.trim().into())).get("nodes").await.1["detail"],
        "That token has expired"
    );
    assert_eq!(column(&site.api.ok("tokens").await["items"], "state"), ["expired", "revoked", "active"]);
    assert!(!site.has_leaked(token.token.as_ref().unwrap()).await);
}

#[tokio::test]
async fn signing_out_or_changing_a_password_ends_what_was_open() {
    let site = Site::start().await;
    let here = site.user("ops", json!({ "access": "viewer" })).await;
    let elsewhere = Client::new(site.ports.0, None);
    elsewhere.send(elsewhere.form("sign-in", &[("name", "ops"), ("password", PASSWORD), ("next", "/")])).await;
    let change = async |current| {
        here.send(here.form("change-password", &[("current", current), ("password", "another one, longer")])).await.0
    };
    assert_eq!((change("not the password").await, elsewhere.get("me").await.0), (400, 200));
    assert_eq!((change(PASSWORD).await, here.get("me").await.0, elsewhere.get("me").await.0), (303, 200, 401));
    let stream = here.stream().await;
    here.send(here.form("sign-out", &[])).await;
    assert!(stream.text().await.is_ok());
}

#[tokio::test]
async fn the_last_admin_stays_and_one_can_be_recovered() {
    let site = Site::start().await;
    let old = site.user("ops", json!({ "access": "admin" })).await;
    assert_eq!(
        (site.api.delete("users/ops").await.0, site.api.put("users/ops", r#"{ "access": "viewer" }"#).await.0),
        (409, 409)
    );
    for name in ["ops", "other"] {
        let (_, said) = site.command_output(&["user", "recover", name]);
        assert!(said.contains(&format!("{}/welcome?secret=", site.api.url)), "{said}");
        assert_eq!(site.follow_link(&said).await.ok("me").await["rights"]["access"], "admin");
    }
    assert_eq!(old.get("me").await.0, 401);
}

#[tokio::test]
async fn a_mistyped_limit_is_never_taken_for_none() {
    let site = Site::start().await;
    for (rights, cause) in [
        (json!({ "access": "operator", "node": "role = 'web'" }), "unknown field `node`"),
        (json!({ "access": "operator", "nodes": "rol = 'web'" }), "Did you mean “role”?"),
        (json!({ "access": "operator", "nodes": " " }), "In the selector"),
        (json!({ "access": "operator", "nodes": "name = 'a') or (name ~ '.'" }), "In the selector"),
        (json!({ "access": "admin", "workflows": [] }), "can have a limit"),
    ] {
        let (status, refusal) = site.api.send(site.api.request(Method::PUT, "users/ops").json(&rights)).await;
        assert!(status == 400 && refusal["detail"].as_str().unwrap().contains(cause), "{refusal}");
    }
}
