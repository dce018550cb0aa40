//! Facts and parameters whose names say that they are secret are hidden from viewers, and cannot be probed.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::compiler::facts;
use crate::harness::{Client, Site, column, until};

on_both_databases!(events_hold_no_secret_even_if_they_were_stored_before_it_was_one);

/// Every secret in these tests contains this.
const MARK: &str = "hunter";
const ROLES: &str = "base: { parameters: { ntp: pool, apiKey: hunter-a } }
web: { match: name = 'a', classes: { mysql: { port: 3306, root_password: hunter-b } } }
keyed: { match: facts.db.password = 'hunter-none' }";

fn secret_facts(age: i64, suffix: &str) -> Value {
    let secret = format!("{MARK}-{suffix}");
    let values = json!({
        "db": { "host": "db1", "password": secret },
        "large": { "a_token": secret, "text": "x".repeat(300) },
        "users": [{ "name": "ann", "apiKey": secret }],
        "tokens": { &secret: true },
        "ec2_userdata": secret,
        format!("new_{suffix}"): { "password": secret },
        "ssh": { "rsa": { "key": "AAAA" } },
    });
    facts("a", age, values)
}

async fn site_with_secrets() -> Site {
    let site = Site::start().await;
    site.compiler().submit(secret_facts(2, "old")).await;
    site.compiler().submit(secret_facts(1, "new")).await;
    assert_eq!(site.api.put("roles.yaml", ROLES).await.0, 200);
    site
}

async fn text_of(client: &Client, path: &str) -> String {
    client.ok(path).await.to_string()
}

#[tokio::test]
async fn only_an_operator_reads_secret_facts_and_parameters() {
    let site = site_with_secrets().await;
    let view = json!({ "q": "facts.db.password = 'hunter-new'" });
    assert!(site.api.put("views/v", view.to_string()).await.0 < 300);
    site.api.save("w", "parameters: { db_password: { type: string } }\nsteps: { a: { wait: 1h } }").await;
    site.api.start_saved("w", json!({ "parameters": { "db_password": "hunter-c" } })).await;
    let viewer = site.client("viewer");
    let operator = site.client("operator");
    for path in [
        "nodes/a",
        "nodes/a/fact-changes",
        "nodes?columns=db,db.password,users,tokens",
        "nodes.csv?columns=db,users,ec2_userdata",
        "nodes.csv?columns=large",
        "facts",
        "facts/db",
        "facts/users",
        "roles",
        "roles/web",
        "roles/keyed",
        "roles.yaml",
        "views",
        "overview",
        "executions",
        "executions/1",
        "executions/1/start",
        "/nodes/a",
        "/nodes/a?tab=facts",
        "/roles/web",
        "/executions/1",
    ] {
        assert!(text_of(&operator, path).await.contains(MARK), "an operator must read {path}");
        let seen = text_of(&viewer, path).await;
        assert!(!seen.contains(MARK), "{path}: {seen}");
    }
    let seen = &viewer.ok("nodes/a").await["facts"];
    assert_eq!(seen["db"], json!({ "host": "db1", "password": "(hidden)" }));
    assert_eq!(seen["ssh"]["rsa"]["key"], "AAAA");
    for page in ["/facts", "/nodes/a?tab=facts"] {
        let (shown, hidden) = ("path=db.host", "path=db.password");
        assert!(text_of(&operator, page).await.contains(hidden), "{page}");
        let seen = text_of(&viewer, page).await;
        assert!(seen.contains(shown) && seen.contains("db.password") && !seen.contains(hidden), "{page}");
    }
    let role = text_of(&viewer, "/roles/keyed").await;
    assert!(role.contains("Try a rule") && !role.contains(r#"value=\"(hidden)"#), "{role}");
    assert!(site.compiler().pql("facts { name = 'db' }").await.to_string().contains(MARK));
}

#[tokio::test]
async fn a_viewer_cannot_probe_a_secret() {
    let site = site_with_secrets().await;
    let viewer = site.client("viewer");
    let operator = site.client("operator");
    for path in [
        "nodes?q=facts.db.password~'^h'",
        "nodes?q=facts.users.0.apiKey~'^h'",
        "nodes?sort=facts.db.password",
        "nodes.csv?q=facts.db.password~'^h'",
        "facts/db.password",
        "facts/db.host?q=facts.db.password~'^h'",
        "timeline?q=facts.db.password~'^h'",
        "prometheus-targets?address=db.password",
    ] {
        assert_eq!((viewer.get(path).await.0, operator.get(path).await.0), (403, 200), "{path}");
    }

    let selector = "facts.db.password ~ '^h'";
    site.api.save("w", "steps: { a: { nodes: name = 'a', do: converge } }").await;
    assert_eq!(viewer.post("workflows/w/preview", json!({ "only": selector })).await.0, 403);
    assert_eq!(viewer.put("roles/new?preview=true", format!("match: {selector}")).await.0, 403);
    let draft = format!("triggers: [{{ event: node.seen, nodes: \"{selector}\" }}]\nsteps: {{ a: {{ wait: 1s }} }}");
    let (status, refusal) = viewer.send(viewer.request(Method::POST, "workflows/x/trial").body(draft)).await;
    assert_eq!(status, 403, "{refusal}");

    let guess = async |password: &str| {
        let role =
            format!("{{ match: name = 'a', classes: {{ mysql: {{ port: 3306, root_password: {password} }} }} }}");
        viewer.put("roles/web?preview=true", role).await
    };
    assert_eq!(guess("hunter-b").await, guess("wrong").await);

    // The two maps differ only in their secrets, by which b would come first.
    site.compiler().submit(facts("b", 0, json!({ "db": { "host": "db1", "password": "aaa" } }))).await;
    assert_eq!(column(&operator.ok("nodes?sort=facts.db").await["items"], "name"), ["b", "a"]);
    assert_eq!(column(&viewer.ok("nodes?sort=facts.db").await["items"], "name"), ["a", "b"]);
    assert_eq!(viewer.ok("facts/db").await["distinct"], 1);

    let (limited, _) = site.token("limited", json!({ "access": "viewer", "nodes": selector })).await;
    assert_eq!(column(&limited.ok("nodes").await["items"], "name"), ["a"]);
}

#[tokio::test]
async fn a_placeholder_is_never_saved_or_given_to_puppet() {
    let site = site_with_secrets().await;
    let viewer = site.client("viewer");
    let (status, refusal) = site.api.put("roles.yaml", viewer.page("roles.yaml").await).await;
    assert!(status == 400 && refusal.to_string().contains("“apiKey” holds “(hidden)”"), "{refusal}");

    site.api.save("w", "parameters: { db_password: { type: string } }\nsteps: { a: { wait: 1h } }").await;
    let start = json!({ "parameters": { "db_password": "(hidden)" } });
    assert_eq!(site.api.post("workflows/w/executions", start).await.0, 400);

    let (status, refusal) = viewer.get("nodes/a/classification").await;
    assert!(status == 403 && refusal.to_string().contains("has secret parameters"), "{refusal}");
    assert_eq!(site.compiler().get("/classifier/v1/a").await.1["parameters"]["apiKey"], "hunter-a");
    assert_eq!(site.api.put("roles/base", "parameters: { ntp: pool }").await.0, 200);
    assert_eq!(viewer.ok("nodes/b/classification").await["parameters"], json!({ "ntp": "pool" }));
}

async fn events_hold_no_secret_even_if_they_were_stored_before_it_was_one(mut site: Site) {
    let watched = "[events]\nfacts = ['db', 'db.password', 'ec2_userdata']\n";
    site.configure(&format!("{watched}[secrets]\nshown_paths = ['ec2_userdata']")).await;
    site.compiler().submit(secret_facts(2, "old")).await;
    site.compiler().submit(secret_facts(1, "new")).await;
    assert_eq!(site.api.ok("events?type=fact.changed").await["total"], 3);
    let found = site.api.ok(&format!("events?search={MARK}")).await;
    assert_eq!(column(&found["items"], "message"), ["On a, ec2_userdata changed from “hunter-old” to “hunter-new”"]);

    site.configure(watched).await;
    until("the stored event is rewritten", async || (!text_of(&site.api, "events").await.contains(MARK)).then_some(()))
        .await;
}
