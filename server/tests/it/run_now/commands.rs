use serde_json::json;

use super::{EVERY_NODE, node, on_all, preview, run};
use crate::harness::Site;

on_both_databases!(nodes_are_grouped_by_what_they_said);

async fn nodes_are_grouped_by_what_they_said(site: Site) {
    let mut agents = Vec::new();
    for name in ["db1", "web1", "web2", "web3"] {
        agents.push(node(&site, name, &["--allow-commands"]).await);
    }
    agents.push(node(&site, "vault1", &[]).await);
    let command = r#"case $NODE in db1) echo no >&2; exit 3 ;; *) printf '\033[31m=up\033[0m \377\n' ;; esac"#;
    let step = preview(&site.api, "command", json!({ "command": command })).await;
    assert_eq!(step["commands"], json!([command]));
    assert!(step["notes"][0].as_str().unwrap().ends_with("needs --allow-commands: vault1"), "{step:#}");

    let (execution, groups) = run(&site.api, "command", json!({ "command": command }), "failed").await;
    let brief: Vec<_> =
        groups.iter().map(|it| json!([it["state"], it["exit_code"], it["output"], it["nodes"]])).collect();
    assert_eq!(
        brief,
        [
            json!(["succeeded", 0, "=up \u{fffd}\n", ["web1", "web2", "web3"]]),
            json!(["failed", 3, "no\n", ["db1"]]),
            json!(["failed", null, "", ["vault1"]]),
        ]
    );
    assert!(groups[2]["reason"].as_str().unwrap().contains("does not allow commands"));
    assert_eq!(site.api.ok(&format!("{execution}/outcomes?state=failed&limit=1")).await["total"], 2);
    let csv = site.api.page(&format!("{execution}/outcomes.csv")).await;
    assert!(csv.contains("command,web2,succeeded,0,,\"'=up \u{fffd}\n\""), "{csv}");
    let page = site.api.page(&format!("/{execution}")).await;
    assert!(page.contains("Run again on 2 that failed") && !page.contains('\x1b'), "{page}");
}

#[tokio::test]
async fn values_reach_a_command_only_as_variables() {
    let site = Site::start().await;
    let _agent = node(&site, "web1", &["--allow-commands"]).await;
    let awkward = "$(touch \"$SITE/ran\") '\"; {{ node.name }}";
    let command = r#"printf '%s|%s|%s' "$text" "$PT_text" '{{ parameters.command }}'"#;
    let (execution, groups) =
        run(&site.api, "command", json!({ "command": command, "with": { "text": awkward } }), "succeeded").await;
    assert_eq!(groups[0]["output"], format!("{awkward}|{awkward}|{{{{ parameters.command }}}}"));
    assert!(!site.path("ran").exists());
    let audit = site.api.ok("audit?action=execution.started").await;
    assert_eq!(audit["items"][0]["after"]["commands"], json!([command]), "{audit:#}");
    let viewer = site.client("viewer");
    assert_eq!(viewer.ok(&execution).await["parameters"]["command"], "(hidden)");
    assert!(!viewer.page(&format!("/{execution}")).await.contains("printf"));

    let with_template = "steps: { a: { nodes: name = 'web1', do: { command: 'echo {{ node.name }}' } } }";
    let (status, refusal) = site.api.put("workflows/w", with_template).await;
    assert_eq!(
        (status, &refusal["problems"][0]["message"]),
        (422, &json!("A template is not expanded inside a command"))
    );
    let steps = r#"
        a: { nodes: name = 'web1', do: { command: 'echo {\"port\": 80}' } }
        b:
          after: a
          nodes: name = 'web1'
          do: { command: 'echo $who:$port', with: { who: "{{ node.name }}", port: "{{ steps.a.outputs.port }}" } }"#;
    let (execution, _) = site.api.run(&format!("steps:{steps}"), "succeeded").await;
    assert_eq!(site.api.output(&execution, 1).await, "web1:80\n");
}

#[tokio::test]
async fn what_cannot_be_run_is_refused_or_stopped() {
    let site = Site::start().await;
    let _agent = node(&site, "web1", &["--allow-commands"]).await;
    for (parameters, why) in [
        (json!({}), "must be given"),
        (json!({ "command": " \n" }), "is empty"),
        (json!({ "command": "a\0b" }), "NUL"),
        (json!({ "command": "x".repeat(70_000) }), "64 KiB"),
        (json!({ "command": "true", "with": { "a-b": 1 } }), "is not a valid parameter name"),
        (json!({ "command": "true", "with": "[1]" }), "must be a JSON object"),
        (json!({ "command": "true", "timeout": "soon" }), "“timeout” takes"),
    ] {
        let (status, body) = site.api.post("workflows/command/executions", on_all(parameters)).await;
        assert!(status == 400 && body["detail"].as_str().unwrap().contains(why), "{body}");
    }
    let blank = json!({ "only": " ", "parameters": { "command": "true" } });
    assert_eq!(site.api.post("workflows/command/executions", blank).await.0, 400);
    assert_eq!(site.api.ok("executions").await["total"], 0);

    let (_, groups) =
        run(&site.api, "command", json!({ "command": "cat; sleep 600", "timeout": "1s" }), "failed").await;
    assert!(groups[0]["reason"].as_str().unwrap().contains("timeout ran out"), "{groups:#?}");
    let (_, groups) = run(&site.api, "command", json!({ "command": "yes | head -c 3000000" }), "succeeded").await;
    assert_eq!((&groups[0]["is_cut"], groups[0]["output"].as_str().unwrap().len()), (&json!(true), 64 << 10));
}

#[tokio::test]
async fn the_command_line_runs_a_script_prints_output_and_answers_an_approval() {
    let site = Site::start().await;
    let _agents = [node(&site, "web1", &["--allow-commands"]).await, node(&site, "web2", &["--allow-commands"]).await];
    site.write("check.sh", "\u{feff}#!/usr/bin/env bash\r\necho \"$greeting\"\r\nno-such-program\r\n");
    let (code, said) =
        site.ask(&site.api, &["command", "--script=check.sh", "--with=greeting=hi", "--nodes", EVERY_NODE]);
    assert!(
        code == 1 && said.contains("failed with exit code 127: web1\nhi\n") && said.contains("jobs/JOB/"),
        "{said}"
    );
    let (code, said) = site.ask(&site.api, &["command", "echo fine", "--nodes", EVERY_NODE]);
    assert!(code == 0 && said.contains("== 2 nodes succeeded: web1, web2\nfine\n"), "{said}");
    assert_eq!(site.ask(&site.api, &["command", "true"]).0, 2);
    assert_eq!(site.ask(&site.api, &["command", "true", "--nodes=name = 'web9'"]).0, 1);

    let steps =
        "steps: { ask: { approval: 'Go?' }, a: { after: ask, nodes: name = 'web1', do: { command: echo went } } }";
    let execution = site.api.start(steps).await;
    let id = execution.trim_start_matches("executions/");
    assert_eq!(site.ask(&site.api, &["workflow", "approve", id, "ask", "--note=fine"]).0, 0);
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.ask(&site.api, &["workflow", "output", id]), (0, "== 1 node succeeded: web1\nwent\n".into()));
}

#[tokio::test]
async fn what_was_run_becomes_a_workflow_that_does_the_same() {
    let site = Site::start().await;
    let _agent = node(&site, "web1", &["--allow-commands"]).await;
    let with = json!({ "version": "1.10", "password": "s3cret-one", "odd": "{{ node.name }}" });
    let parameters = json!({ "command": "echo $version $odd\necho $password", "with": with, "batch": "1, 50%" });
    let (execution, groups) = run(&site.api, "command", parameters, "succeeded").await;
    assert_eq!(groups[0]["output"], "1.10 {{ node.name }}\n(hidden)\n");
    let source = site.api.page(&format!("{execution}/workflow.yaml")).await;
    assert!(!source.contains("s3cret"), "{source}");
    site.api.save("again", &source).await;
    let again = site.api.start_saved("again", json!({ "parameters": { "password": "s3cret-two" } })).await;
    site.api.until_state(&again, "succeeded").await;
    assert_eq!(site.api.output(&again, 0).await, groups[0]["output"]);
    assert_eq!(site.api.get(&format!("{again}/workflow.yaml")).await.0, 409);
}
