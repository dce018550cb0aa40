//! Tests that the audit log records refusals under the right person, and within its bound.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::access::PASSWORD;
use crate::harness::{Client, Site, column};

on_both_databases!(
    a_refusal_is_recorded_under_the_person,
    a_token_s_entries_name_its_owner_even_once_both_are_gone,
    a_failed_sign_in_is_filed_under_a_name_only_if_that_was_a_user_s,
);

/// The entries that match a query, oldest first.
async fn entries(site: &Site, query: &str) -> Value {
    let mut entries = site.api.ok(&format!("audit?{query}")).await["items"].take();
    entries.as_array_mut().unwrap().reverse();
    entries
}

async fn token_of(site: &Site, maker: &Client, name: &str) -> Client {
    let (status, made) = maker.post("tokens", json!({ "name": name, "rights": { "access": "admin" } })).await;
    assert_eq!(status, 201, "{made}");
    Client::new(site.ports.0, made["token"].as_str().map(str::to_owned))
}

async fn a_refusal_is_recorded_under_the_person(site: Site) {
    site.api.save("w", "steps: { a: { wait: 1h } }").await;
    let execution = site.api.start_saved("w", json!({})).await;
    let ann = site.user("ann", json!({ "access": "operator", "nodes": "role = 'web'" })).await;
    assert_eq!(ann.put("users/ann", r#"{ "access": "admin" }"#).await.0, 403);
    assert_eq!(ann.post(&format!("{execution}/cancel"), json!({})).await.0, 404);
    assert_eq!(ann.get("/access/audit").await.0, 403);
    assert_eq!(ann.send(ann.form("revoke-certificate", &[("name", "db1"), ("fingerprint", "x")])).await.0, 403);
    let from_elsewhere = ann.request(Method::DELETE, "workflows/w").header("sec-fetch-site", "same-site");
    assert_eq!(ann.send(from_elsewhere).await.0, 403);
    let guess = [("current", "hunter2"), ("password", PASSWORD), ("repeat", PASSWORD)];
    assert_eq!(ann.send(ann.form("change-password", &guess)).await.0, 400);

    // None of these is a refusal: pages that leave out what she may not use, a read of nothing, and a visitor.
    for path in ["/", "/nodes", "/workflows", "/executions", "/executions/999"] {
        ann.get(path).await;
    }
    assert_eq!(Client::new(site.ports.0, None).get("events").await.0, 401);

    let refusals = entries(&site, "refused=true").await;
    let expected = [
        "PUT /api/v1/users/ann",
        "POST /api/v1/executions/1/cancel",
        "GET /access/audit",
        "POST /actions/revoke-certificate (name: db1)",
        "DELETE /api/v1/workflows/w",
        "ann",
    ];
    assert_eq!(column(&refusals, "target"), expected);
    assert_eq!(entries(&site, "refused=true&actor=ANN").await, refusals);
    assert_eq!(column(&entries(&site, "refused=false&actor=ann").await, "action"), ["session.started"]);
    assert!(refusals[0]["message"].as_str().unwrap().starts_with("With operator access you may not"));
    assert_eq!([&refusals[5]["action"], &refusals[5]["address"]], ["password.refused", "127.0.0.1"]);
    site.until_file_has("server.log", "Refused: With operator access you may not").await;
}

async fn a_token_s_entries_name_its_owner_even_once_both_are_gone(site: Site) {
    site.user("bob", json!({ "access": "admin" })).await;
    let ann = site.user("ann", json!({ "access": "admin" })).await;
    let outer = token_of(&site, &ann, "outer").await;
    let inner = token_of(&site, &outer, "inner").await;
    inner.put("roles/web", "classes: [nginx]").await;
    assert!(site.api.delete("users/ann").await.0 < 300);
    assert_eq!(inner.delete("users/bob").await.0, 401);
    assert_eq!(Client::new(site.ports.0, Some("hunter2".into())).get("nodes").await.0, 401);

    let by_inner = entries(&site, "actor=inner").await;
    assert_eq!(column(&by_inner, "action"), ["role.saved", "request.refused"]);
    assert_eq!(column(&by_inner, "owner"), ["ann", "ann"]);
    assert_eq!(column(&entries(&site, "actor=Ann").await, "actor"), ["ann", "ann", "outer", "inner", "inner"]);
    assert_eq!(column(&entries(&site, "refused=true").await, "actor"), ["inner", "(stranger)"]);

    let csv = site.api.page("audit.csv").await;
    assert!(csv.lines().next().unwrap().ends_with(",after,owner,refused"), "{csv}");
    assert!(csv.contains(",ann,true\n") && !csv.contains("hunter2"), "{csv}");
}

async fn a_failed_sign_in_is_filed_under_a_name_only_if_that_was_a_user_s(site: Site) {
    for name in ["ann", "gone"] {
        site.api.put(&format!("users/{name}"), r#"{ "access": "viewer" }"#).await;
    }
    site.api.delete("users/gone").await;
    let stranger = Client::new(site.ports.0, None);
    for name in ["Ann", "gone", "hunter2"] {
        stranger.send(stranger.form("sign-in", &[("name", name), ("password", "x"), ("next", "/")])).await;
    }
    let refusals = entries(&site, "refused=true").await;
    assert_eq!(column(&refusals, "actor"), ["ann", "gone", "(stranger)"]);
    assert_eq!(column(&refusals, "actor_kind"), ["stranger"; 3]);
    assert!(!(refusals.to_string() + &site.read("server.log")).contains("hunter2"));
}

#[tokio::test]
async fn the_fleet_listener_records_its_refusals() {
    let site = Site::start().await;
    assert_eq!(site.anonymous().ca(Method::GET, "certificate_status/db1", "").await.0, 403);
    assert_eq!(site.client_as("web1").ca(Method::DELETE, "certificate_status/db1", "").await.0, 403);
    let refusals = entries(&site, "refused=true").await;
    assert_eq!(column(&refusals, "actor"), ["(stranger)", "web1"]);
    assert_eq!(refusals[1]["target"], "DELETE /puppet-ca/v1/certificate_status/db1");
}

#[tokio::test]
async fn a_flood_is_counted_and_hides_nobody_else() {
    let mut site = Site::start().await;
    let (noisy, _) = site.token("noisy", json!({ "access": "viewer" })).await;
    let (quiet, _) = site.token("quiet", json!({ "access": "viewer" })).await;
    for number in 0..50 {
        noisy.delete(&format!("roles/role{number}")).await;
        noisy.get("users").await;
    }
    quiet.delete("roles/web").await;
    assert_eq!(site.api.ok("audit?actor=noisy").await["total"], 21);
    assert_eq!(site.api.ok("audit?actor=quiet").await["total"], 1);

    site.server.signal(rustix::process::Signal::TERM);
    site.server.0.wait().unwrap();
    site.start_again().await;
    let counted = entries(&site, "action=refusals.omitted&actor=noisy").await;
    let mut counts: Vec<_> = counted.as_array().unwrap().iter().map(|entry| entry["after"]["count"].as_u64()).collect();
    counts.sort();
    assert_eq!(counts, [Some(30), Some(49)]);
}

#[tokio::test]
async fn the_page_filters_by_day_and_by_refusals() {
    let site = Site::start().await;
    site.client("viewer").delete("roles/web").await;
    let page = site.api.page("/access/audit?refused=true&from=2020-01-01").await;
    assert!(page.contains("DELETE /api/v1/roles/web") && !page.contains("token.created"), "{page}");
    assert!(page.contains("audit.csv?from=2020-01-01T00%3A00%3A00Z&amp;refused=true"), "{page}");
    assert!(site.api.page("/access/audit?to=2020-01-01").await.contains("No entry matches"));
    assert_eq!(site.api.get("/access/audit?from=yesterday").await.0, 400);
}
