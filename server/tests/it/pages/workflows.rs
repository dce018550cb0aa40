//! The pages for workflows, the editor's saves, and renaming and duplicating.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Client, Site, column};

on_both_databases!(what_names_a_workflow_follows_its_renaming, a_renaming_that_something_cannot_follow_is_refused);

const TWO_STEPS: &str = "steps:\n  a:\n    wait: 1ms # first\n  b:\n    wait: 2ms\n";

async fn source_of(api: &Client, name: &str) -> String {
    api.page(&format!("workflows/{name}?format=yaml")).await
}

async fn rename(api: &Client, name: &str, to: &str) -> (u16, Value) {
    api.post(&format!("workflows/{name}/rename"), json!({ "to": to })).await
}

/// Saves the workflow `w` as the editor does, and gives the outcome.
async fn store(api: &Client, source: &str, based_on: u32, layout: Value) -> Value {
    let request = json!({ "name": "w", "source": source, "based_on": based_on, "layout": layout });
    let (status, outcome) = api.post("/actions/store-workflow", request).await;
    assert_eq!(status, 200, "{outcome}");
    outcome
}

async fn what_names_a_workflow_follows_its_renaming(site: Site) {
    let api = &site.api;
    let watcher = "triggers: { event: execution.succeeded, where: { workflow: old }, debounce: 1ms }\n";
    api.save("old", &format!("name: old # ours\n{TWO_STEPS}triggers: {{ cron: 0 2 1 1 * }}\n")).await;
    api.put("workflows/old/layout", r#"{ "a": { "x": 8, "y": 16 } }"#).await;
    api.save("caller", "steps:\n  old:\n    workflow: old # the stack\n").await;
    api.save("heir", "extends: old\n").await;
    let execution = api.start_saved("old", json!({})).await;
    api.until_state(&execution, "succeeded").await;
    api.save("watcher", &format!("{watcher}{TWO_STEPS}")).await;
    let (limited, _) = site.token("ci", json!({ "access": "operator", "workflows": ["old"] })).await;
    let user = site.user("ann", json!({ "access": "viewer", "workflows": ["heir", "old"] })).await;
    let mut trigger = api.ok("triggers").await["items"][0].take();

    assert_eq!(rename(&limited, "old", "new").await.0, 403);
    let (status, file) = rename(api, "old", "new").await;
    assert_eq!((status, &file["version"]), (200, &json!(2)), "{file}");

    assert!(source_of(api, "new").await.starts_with("name: new # ours\n"));
    assert_eq!(source_of(api, "caller").await, "steps:\n  old:\n    workflow: new # the stack\n");
    assert_eq!(source_of(api, "heir").await, "extends: new\n");
    assert!(source_of(api, "watcher").await.starts_with(&watcher.replace("old", "new")));
    assert_eq!(api.ok("workflows/new/layout").await, json!({ "a": { "x": 8, "y": 16 } }));
    assert_eq!(api.get("workflows/old/versions").await.0, 404);
    assert_eq!(limited.ok(&execution).await["workflow"], "new");
    assert_eq!(user.ok("me").await["rights"]["workflows"], json!(["heir", "new"]));
    let followed = api.ok("triggers").await["items"][0].take();
    assert_eq!((&followed["name"], &followed["workflow"]), (&json!("workflow:new:1"), &json!("new")));
    for changed in ["name", "workflow", "version"] {
        trigger[changed] = followed[changed].clone();
    }
    assert_eq!(followed, trigger);
    assert!(api.ok("audit").await.to_string().contains("old was renamed to new"));

    // The first version still says `name: old`.
    assert_eq!(api.post("workflows/new/versions/1/restore", json!({})).await.0, 200);
    api.start_saved("new", json!({})).await;
    api.until_runs("watcher", 1).await;
}

async fn a_renaming_that_something_cannot_follow_is_refused(site: Site) {
    let api = &site.api;
    for name in ["app", "taken", "deleted"] {
        api.save(name, "steps: { ask: { approval: Go? } }").await;
    }
    api.delete("workflows/deleted").await;
    api.save("watcher", &format!("triggers: {{ event: execution.failed, where: {{ workflow: ap* }} }}\n{TWO_STEPS}"))
        .await;
    site.token("ci", json!({ "access": "operator", "workflows": ["app-theirs"] })).await;
    let refusal = async |to: &str| {
        let (status, problem) = rename(api, "app", to).await;
        assert_eq!(status, 409, "{problem}");
        problem["detail"].as_str().unwrap().to_owned()
    };
    assert!(refusal("taken").await.contains("already a workflow"));
    assert!(refusal("deleted").await.contains("whose history is kept"));
    assert!(refusal("converge").await.contains("built-in"));
    assert!(refusal("web").await.contains("A trigger of watcher waits for “ap*”"));
    assert!(refusal("app-theirs").await.contains("would gain this workflow"));

    api.save("caller", "steps: { ask: { approval: First? }, call: { after: ask, workflow: app } }").await;
    api.start_saved("caller", json!({})).await;
    assert!(refusal("app2").await.contains("Execution #1 uses app"));
}

#[tokio::test]
async fn a_caller_that_follows_a_renaming_stays_within_its_saver_s_limit() {
    let site = Site::start().await;
    let rights = json!({ "access": "operator", "nodes": "role = 'web'" });
    let (limited, _) = site.token("web", rights).await;
    limited.save("old", TWO_STEPS).await;
    limited.save("caller", "steps: { call: { workflow: old } }").await;
    assert_eq!(rename(&site.api, "old", "new").await.0, 200);
    // A limited operator may save only over a version that has their own limit.
    limited.save("caller", "steps: { again: { workflow: new } }").await;
}

#[tokio::test]
async fn a_duplicate_has_the_layout_and_no_triggers_and_replaces_nothing() {
    let site = Site::start().await;
    let api = &site.api;
    api.save("w", &format!("name: w\n{TWO_STEPS}triggers:\n  - cron: 0 2 1 1 *\n")).await;
    api.put("workflows/w/layout", r#"{ "a": { "x": 8, "y": 16 } }"#).await;
    assert_eq!(api.post("workflows/w/duplicate", json!({ "to": "copy" })).await.0, 201);
    assert_eq!(source_of(api, "copy").await, format!("name: copy\n{TWO_STEPS}"));
    assert_eq!(api.ok("workflows/copy/layout").await["a"]["y"], 16);
    assert_eq!(column(&api.ok("triggers").await["items"], "workflow"), ["w"]);
    assert_eq!(api.post("workflows/w/duplicate", json!({ "to": "copy" })).await.0, 409);
    assert_eq!(api.post("workflows/converge/duplicate", json!({ "to": "mine" })).await.0, 201);
    assert_eq!(api.ok("workflows/mine").await["parameters"], Value::Null, "they would do nothing in a copy");
}

#[tokio::test]
async fn two_people_s_saves_are_merged_unless_they_overlap() {
    let site = Site::start().await;
    let api = &site.api;
    store(api, TWO_STEPS, 0, json!({})).await;
    let theirs = TWO_STEPS.replace("1ms", "5ms");
    store(api, &theirs, 1, json!({ "moved": { "a": { "x": 8, "y": 8 } } })).await;

    let merged = store(api, &format!("{TWO_STEPS}  c:\n    wait: 3ms\n"), 1, json!({})).await;
    assert_eq!(merged["saved"]["stored"]["version"], 3);
    assert_eq!(source_of(api, "w").await, format!("{theirs}  c:\n    wait: 3ms\n"));
    assert_eq!(api.ok("workflows/w/layout").await, json!({ "a": { "x": 8, "y": 8 } }));

    let overlap = store(api, &TWO_STEPS.replace("1ms", "9ms"), 1, json!({})).await;
    assert_eq!(overlap["refused"]["overlaps"]["theirs"]["version"], 3);

    api.delete("workflows/w").await;
    assert_eq!(store(api, &theirs, 3, json!({})).await, json!({ "refused": "gone" }));
    assert_eq!(api.get("workflows/w").await.0, 404);
}

#[tokio::test]
async fn a_condition_keeps_a_workflow_from_being_replaced() {
    let site = Site::start().await;
    let api = &site.api;
    let send = async |method: Method, header: &str, value: &str| {
        api.send(api.request(method, "workflows/w").header(header, value).body(TWO_STEPS)).await.0
    };
    assert_eq!(send(Method::PUT, "if-none-match", "*").await, 201);
    assert_eq!(send(Method::PUT, "if-none-match", "*").await, 412);
    assert_eq!(send(Method::DELETE, "if-match", "\"2\"").await, 412);
    assert_eq!(send(Method::DELETE, "if-match", "\"1\"").await, 204);
    assert_eq!(send(Method::PUT, "if-match", "\"1\"").await, 409);
}

#[tokio::test]
async fn only_an_unused_name_opens_an_empty_editor() {
    let site = Site::start().await;
    let api = &site.api;
    api.save("w", TWO_STEPS).await;
    api.save("heir", "extends: w").await;
    assert!(api.page("/workflows/w").await.contains("href=\"/executions?workflow=w\""));
    assert_eq!(api.send(api.form("name-workflow", &[("name", "w")])).await.0, 409);
    assert!(!api.page("/workflows").await.contains("cannot run"));

    api.delete("workflows/w?force=true").await;
    assert!(api.page("/workflows").await.contains("cannot run"));
    let deleted = api.page("/workflows/w").await;
    assert!(deleted.contains("href=\"/workflows/w/history\"") && !deleted.contains("id=\"editor\""));

    let built_in = api.page("/workflows/converge").await;
    assert!(built_in.contains("do:") && built_in.contains("duplicate-workflow") && !built_in.contains("save-workflow"));
    for name in ["fresh", "w?new=true"] {
        assert!(api.page(&format!("/workflows/{name}")).await.contains("save-workflow"));
    }
}
