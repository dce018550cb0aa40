//! Nobody runs a command without the right, whichever way leads to it.

use serde_json::json;

use super::{node, on_all, run};
use crate::harness::{Site, until};

const WITH_COMMAND: &str = "steps: { a: { nodes: name = 'web1', do: { command: 'echo ran >>$SITE/log; exit 1' } } }";
const CALLER: &str = "steps: { call: { workflow: inner } }";

#[tokio::test]
async fn an_operator_cannot_borrow_the_right() {
    let site = Site::start().await;
    let _agent = node(&site, "web1", &["--allow-commands"]).await;
    let operator = site.client("operator");
    let start = async |name: &str| operator.post(&format!("workflows/{name}/executions"), json!({})).await.0;
    assert_eq!(operator.post("workflows/command/executions", on_all(json!({ "command": "true" }))).await.0, 403);
    assert_eq!(operator.put("workflows/own", WITH_COMMAND).await.0, 403);
    let in_stop = "steps: { a: { nodes: name = 'web1', do: converge, stop: { command: 'true' } } }";
    assert_eq!(operator.put("workflows/own", in_stop).await.0, 403);

    // The operator's workflow calls one that gains a command only later.
    site.api.save("inner", "steps: { a: { wait: 1ms } }").await;
    operator.save("outer", &format!("triggers: {{ event: workflow.deleted, debounce: 1ms }}\n{CALLER}")).await;
    site.api.save("inner", WITH_COMMAND).await;
    assert_eq!([start("inner").await, start("outer").await], [403, 422]);
    assert_eq!(operator.put("workflows/second", CALLER).await.0, 403);
    assert_eq!(operator.put("workflows/second", "extends: inner").await.0, 403);
    let (status, refusal) = site.api.post("workflows/outer/executions", json!({})).await;
    assert!(status == 422 && refusal.to_string().contains("may not run commands"), "{refusal}");
    site.api.save("spare", "steps: { a: { wait: 1ms } }").await;
    site.api.delete("workflows/spare").await;
    site.api.until_held("workflow:outer:1", "may not run commands").await;
    assert_eq!(site.read("log"), "");

    // Nor can the operator make an admin's command run once more.
    let execution = site.api.start_saved("inner", json!({})).await;
    site.api.until_state(&execution, "failed").await;
    for verb in ["resume", "steps/a/nodes/web1/retry"] {
        assert_eq!(operator.post(&format!("{execution}/{verb}"), json!({})).await.0, 403);
    }
    assert_eq!(site.read("log"), "ran\n");
}

#[tokio::test]
async fn the_right_keeps_to_its_holder_s_nodes_and_ends_with_it() {
    let site = Site::start().await;
    let _agents = [node(&site, "web1", &["--allow-commands"]).await, node(&site, "db1", &["--allow-commands"]).await];
    let viewer = json!({ "access": "viewer", "commands": true });
    assert_eq!(site.api.post("tokens", json!({ "name": "v", "rights": viewer })).await.0, 400);
    let (limited, _) =
        site.token("web", json!({ "access": "operator", "nodes": "name = 'web1'", "commands": true })).await;
    let (_, groups) = run(&limited, "command", json!({ "command": "echo $NODE" }), "succeeded").await;
    assert_eq!(json!([groups.len(), groups[0]["nodes"]]), json!([1, ["web1"]]));

    let account = |commands: bool| json!({ "access": "operator", "commands": commands }).to_string();
    assert!(site.api.put("service-accounts/deploy", account(true)).await.0 < 300);
    let request = json!({ "name": "ci", "owner": "deploy", "rights": { "access": "operator", "commands": true } });
    let (_, token) = site.api.post("tokens", request).await;
    let holder = crate::harness::Client::new(site.ports.0, token["token"].as_str().map(str::to_owned));
    let gated = "steps: { ask: { approval: 'Go?' }, a: { after: ask, nodes: name = 'web1', do: { command: 'true' } } }";
    let execution = holder.start(gated).await;
    assert!(site.api.put("service-accounts/deploy", account(false)).await.0 < 300);
    until("the execution is paused", async || site.api.ok(&execution).await["owner_pause"].is_string().then_some(()))
        .await;
    assert_eq!(holder.get("executions").await.0, 401);
}
