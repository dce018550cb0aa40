//! Parameters, secrets, outputs, versions, and workflows that use others.

use serde_json::json;

use crate::harness::{Site, column};

const SECRET: &str = "tr0ub4dor\"&3";

on_both_databases!(outputs_and_facts_reach_later_steps_and_other_workflows, versions_are_compared_and_restored);

async fn outputs_and_facts_reach_later_steps_and_other_workflows(site: Site) {
    site.task("listen", r#"echo '{"port": 3306}'"#);
    site.task("note", "cat >>log");
    let _agents = [site.node_with("db1", "address=10.0.0.7").await, site.node("app1").await];
    let inner = "parameters: { role: {}, port: { type: integer } }
steps:
  a:
    nodes: role = {{ parameters.role }}
    do: { task: note, with: { port: '{{ parameters.port }}', me: '{{ node.name }}' } }";
    site.api.save("inner", inner).await;
    let outer = "steps:
  db: { nodes: role = 'db', do: { task: listen } }
  app:
    after: db
    nodes: role = 'app'
    do: { task: note, with: { url: '{{ steps.db.facts.address }}:{{ steps.db.outputs.port }}', \
        all: '{{ steps.db.all_facts.address }}' } }
  rest: { after: app, workflow: inner, with: { role: app, port: '{{ steps.db.outputs.port }}' } }";
    let (_, ended) = site.api.run(outer, "succeeded").await;
    assert_eq!(
        site.read("log"),
        r#"{"_task":"note","all":["10.0.0.7"],"url":"10.0.0.7:3306"}{"_task":"note","me":"app1","port":3306}"#
    );
    assert_eq!((&ended["steps"][2]["child"], &site.api.get("executions/2").await.1["parent"]), (&json!(2), &json!(1)));
    assert_eq!(site.api.post("workflows/w/preview", json!({})).await.1["frozen"]["rest/a"], json!([["app1"]]));

    let (_, ended) = site.api.run(&outer.replace("facts.address", "facts.absent"), "failed").await;
    assert_eq!(ended["steps"][1]["reason"], "app1: db1 has no fact absent");
    assert_eq!(site.api.put("workflows/inner", "extends: w").await.0, 422);
}

async fn versions_are_compared_and_restored(site: Site) {
    for length in ["1m", "2m"] {
        site.api.save("w", &format!("steps:\n  a:\n    wait: {length}\n")).await;
    }
    assert!(
        site.api
            .get("workflows/w/versions/2/diff")
            .await
            .1
            .as_str()
            .unwrap()
            .ends_with("-    wait: 1m\n+    wait: 2m\n")
    );
    let restored = site.client("operator").post("workflows/w/versions/1/restore", json!({})).await.1;
    assert_eq!((&restored["version"], &restored["source"]), (&json!(3), &json!("steps:\n  a:\n    wait: 1m\n")));
    assert_eq!(site.api.put("workflows/w/layout", r#"{ "a": { "x": 8, "y": 16 } }"#).await.0, 204);
    assert_eq!(site.api.get("workflows/w/layout").await.1["a"]["y"], 16);
    assert_eq!(
        column(&site.api.get("workflows/w/versions").await.1["items"], "saved_by"),
        ["operator", "admin", "admin"]
    );
}

#[tokio::test]
async fn a_secret_reaches_its_task_and_nowhere_else() {
    let site = Site::start().await;
    let leak = concat!(
        r#"printf %s "$PT_password" >given; echo "login $PT_password refused" >&2; "#,
        r#"printf '{"_error": {"msg": "no"}, "input": %s}' "$(cat)""#,
    );
    site.task("leak", leak);
    site.api.put("roles/app", "match: name ~ '^app'").await;
    let _agent = site.node("app1").await;
    let file = concat!(
        "parameters: { key: { type: secret } }\n",
        "steps: { a: { nodes: role = 'app', do: { task: leak, ",
        "with: { password: '{{ parameters.key }}' } } } }",
    );
    site.api.save("w", file).await;
    assert_eq!(
        site.api.post("workflows/w/executions", json!({})).await.1["detail"],
        "The parameter “key” must be given"
    );
    let execution = site.api.start_saved("w", json!({ "parameters": { "key": SECRET } })).await;
    assert_eq!(site.api.until_state(&execution, "failed").await["parameters"]["key"], "(hidden)");

    let output = site.api.output(&execution, 0).await;
    assert!(
        site.read("given") == SECRET
            && output.contains("login (hidden) refused")
            && output.contains(r#""password": "(hidden)""#),
        "{output}"
    );
    let grep = std::process::Command::new("grep")
        .args(["-rlF", "tr0ub4dor", "."])
        .current_dir(site.path(""))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&grep.stdout), "./given\n");
}

#[tokio::test]
async fn a_parameter_that_a_task_calls_sensitive_is_hidden_too() {
    let site = Site::start().await;
    site.task("leak", "echo $PT_token");
    std::fs::write(
        site.path("tasks/leak.json"),
        r#"{ "parameters": { "token": { "sensitive": true, "default": "hunter2" } } }"#,
    )
    .unwrap();
    let _agent = site.node("app1").await;
    let (execution, _) = site.api.run("steps: { a: { nodes: role = 'app', do: { task: leak } } }", "succeeded").await;
    assert_eq!(site.api.output(&execution, 0).await, "(hidden)\n");
    assert!(!site.api.get("tasks").await.1.to_string().contains("hunter2"));
}
