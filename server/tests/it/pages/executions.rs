//! The run page, the list of executions and an execution's page, and the API routes behind them.

use reqwest::Method;
use serde_json::json;

use crate::harness::{Client, Site, column};

const ON_WEB: &str = "steps: { a: { nodes: name ~ '^web', do: { task: quiet } } }";

on_both_databases!(executions_are_filtered_by_workflow_starter_and_time);

/// Gives the fields by which the run page at `path` identifies its preview.
async fn previewed(api: &Client, path: &str) -> Vec<(String, String)> {
    let page = api.page(path).await;
    let field = |rest: &str| {
        let (name, rest) = rest.split_once("\" value=\"").unwrap();
        (format!("previewed{name}"), rest.split('"').next().unwrap().replace("&amp;", "&"))
    };
    page.split("name=\"previewed").skip(1).map(field).collect()
}

/// Posts a form as the script does, and gives the status, the answer's markup and the address to go to.
async fn submit(api: &Client, action: &str, fields: &[(&str, &str)]) -> (u16, String, String) {
    let (status, outcome) = api.send(api.request(Method::POST, &format!("/actions/{action}")).form(fields)).await;
    let text = |field: &str| outcome[field].as_str().unwrap_or_default().to_owned();
    (status, text("html"), text("location"))
}

async fn run(api: &Client, shown: &[(String, String)], fields: &[(&str, &str)]) -> (u16, String, String) {
    let shown = shown.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    submit(api, "run-workflow", &shown.chain([("name", "w")]).chain(fields.iter().copied()).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn a_start_is_refused_unless_it_is_what_was_previewed() {
    let site = Site::start().await;
    let api = &site.api;
    site.task("quiet", "true");
    let _first = site.node("web1").await;
    api.save("inner", ON_WEB).await;
    api.save("w", "steps: { call: { workflow: inner } }").await;
    let expect_refusal = async |shown: &[(String, String)], words: &str| {
        for intent in ["start", "freeze"] {
            let (status, html, location) = run(api, shown, &[("intent", intent)]).await;
            assert_eq!((status, location.as_str()), (409, "/workflows/w/run"));
            assert!(html.contains(words), "{html}");
        }
    };

    expect_refusal(&previewed(api, "/workflows/w/run?noop=true").await, "The form has changed since the preview").await;
    let shown = previewed(api, "/workflows/w/run").await;
    api.save("w", "steps: { call: { workflow: inner } } # again").await;
    expect_refusal(&shown, "Another version").await;
    let shown = previewed(api, "/workflows/w/run").await;
    api.save("inner", &format!("{ON_WEB} # again")).await;
    expect_refusal(&shown, "one that it uses").await;
    let shown = previewed(api, "/workflows/w/run").await;
    let _second = site.node("web2").await;
    expect_refusal(&shown, "The nodes have changed").await;
    assert_eq!(api.ok("executions").await["total"], 0);

    let shown = previewed(api, "/workflows/w/run").await;
    for _ in 0..2 {
        assert_eq!(run(api, &shown, &[("intent", "freeze"), ("_once", "one")]).await.2, "/executions/1");
    }
    assert_eq!(api.ok("executions/1/frozen").await, json!({ "call/a": [["web1", "web2"]] }));
}

#[tokio::test]
async fn an_execution_runs_again_with_its_choices_and_no_secret_reaches_an_address() {
    let site = Site::start().await;
    let api = &site.api;
    api.save("w", "parameters: { pin: { type: secret }, names: { type: list } }\nsteps: { a: { wait: 1ms } }").await;
    let typed = [("intent", "preview"), ("secret[pin]", "hunter2"), ("open[pin]", "hunter2"), ("open[names]", "a")];
    assert_eq!(run(api, &[], &typed).await.2, "/workflows/w/run?p.names=a");

    let parameters = json!({ "pin": "hunter2", "names": ["a,b", "c"] });
    let first = api.start_saved("w", json!({ "parameters": parameters, "only": "name ~ 'web'", "noop": true })).await;
    api.until_state(&first, "succeeded").await;
    let page = api.page("/executions/1").await;
    assert!(page.contains("/workflows/w/history?version=1") && !page.contains("hunter2"));
    let again = page.split("\" data-key=\"again\"").next().unwrap().rsplit('"').next().unwrap().replace("&amp;", "&");
    let choices = [
        ("intent", "start"),
        ("secret[pin]", "another"),
        ("open[names]", r#"["a,b","c"]"#),
        ("mode[noop]", "true"),
        ("only", "name ~ 'web'"),
    ];
    assert_eq!(run(api, &previewed(api, &again).await, &choices).await.2, "/executions/2");
    let start = api.ok("executions/2/start").await;
    assert_eq!(start, api.ok("executions/1/start").await);
    assert_eq!(start["parameters"], json!({ "names": ["a,b", "c"] }));
    assert_eq!(start["only"], "name ~ 'web'");
}

async fn executions_are_filtered_by_workflow_starter_and_time(site: Site) {
    let (other, _) = site.token("deployer", json!({ "access": "operator" })).await;
    site.api.start("steps: { a: { wait: 1h } }").await;
    site.api.save("second", "steps: { a: { wait: 1h } }").await;
    let second = site.api.ok(&other.start_saved("second", json!({})).await).await;
    let starter = second["started_by"].as_str().unwrap().to_uppercase();
    let at = second["started_at"].as_str().unwrap();

    let filters =
        [(format!("started_by={starter}"), "second"), (format!("from={at}"), "second"), (format!("to={at}"), "w")];
    for (query, workflow) in filters {
        assert_eq!(column(&site.api.ok(&format!("executions?{query}")).await["items"], "workflow"), [workflow]);
    }
    let day = &at[..10];
    let page = site.api.page(&format!("/executions?from={day}&to={day}&workflow=second")).await;
    assert!(page.contains("/executions/2") && !page.contains("/executions/1"));
    assert!(site.api.page("/executions?to=2001-01-01").await.contains("No execution matches"));
    assert_eq!(site.api.get("/executions?from=yesterday").await.0, 400);
}

#[tokio::test]
async fn a_built_in_workflow_has_no_editor_and_only_a_writer_chooses_its_environment() {
    let site = Site::start().await;
    let page = site.api.page("/workflows/converge/run").await;
    assert!(page.contains("would run on 0 nodes") && page.contains("open[environment]"));
    assert!(!page.contains("Open the editor"));

    let (limited, _) = site.token("limited", json!({ "access": "operator", "workflows": ["converge"] })).await;
    assert!(!limited.page("/workflows/converge/run").await.contains("open[environment]"));
    let start = json!({ "parameters": { "environment": "other" } });
    assert_eq!(limited.post("workflows/converge/executions", start).await.0, 403);
}

#[tokio::test]
async fn approvals_are_listed_before_what_they_gate_and_the_starter_is_not_offered_a_second_person_s() {
    let site = Site::start().await;
    let source = "steps:
      deploy: { after: gate, wait: 1ms }
      gate: { approval: Go?, second_person: true }";
    let execution = site.api.start(source).await;
    let page = site.api.page("/executions/1").await;
    assert!(page.contains(">Refuse<") && !page.contains(">Approve<"));
    assert!(page.find("<tr data-key=\"gate\"").unwrap() < page.find("<tr data-key=\"deploy\"").unwrap());

    let (other, _) = site.token("lead", json!({ "access": "operator" })).await;
    assert!(other.page("/executions/1").await.contains(">Approve<"));
    let refusal = [("id", "1"), ("step", "gate"), ("approved", "false"), ("note", "Not today")];
    assert_eq!(submit(&other, "answer-step", &refusal).await.0, 200);
    site.api.until_state(&execution, "failed").await;
    let csv = site.api.page("executions/1/results.csv").await;
    assert!(csv.lines().any(|row| row.starts_with("gate,,,failed,") && row.contains("Not today")), "{csv}");
}

#[tokio::test]
async fn a_resume_or_a_retry_applies_only_to_what_was_shown() {
    let site = Site::start().await;
    site.task("quiet", "echo broken; exit 1");
    let _agent = site.node("web1").await;
    let (execution, _) = site.api.run(ON_WEB, "failed").await;
    let resume = [("id", "1"), ("control", "resume"), ("state", "paused")];
    assert_eq!(submit(&site.api, "control-execution", &resume).await.0, 409);

    site.api.post(&format!("{execution}/resume"), json!({})).await;
    site.api.until_state(&execution, "failed").await;
    let skip = |jobs| [("id", "1"), ("step", "a"), ("node", "web1"), ("remedy", "skip"), ("jobs", jobs)];
    assert_eq!(submit(&site.api, "remedy-node", &skip("1")).await.0, 409);
    assert_eq!(submit(&site.api, "remedy-node", &skip("2")).await.0, 200);

    let job = site.api.ok("executions/1/jobs").await["items"][0]["id"].clone();
    let page = site.api.page(&format!("/executions/1?job={}", job.as_str().unwrap())).await;
    assert!(page.contains("Output of task quiet on web1") && page.contains("\nbroken\n"));
}

#[tokio::test]
async fn a_preview_names_the_nodes_that_would_be_refused_a_secret() {
    let site = Site::start().await;
    site.task("quiet", "true");
    let _agent = site.node("web1").await;
    let source = "parameters: { pin: { type: secret } }
steps: { a: { nodes: name = 'web1', do: { task: quiet, with: { pin: '{{ parameters.pin }}' } } } }";
    site.api.save("w", source).await;
    let page = site.api.page("/workflows/w/run").await;
    assert!(page.contains("it would fail on 1 node whose role rests only on the node's own claim: web1"));
}

#[tokio::test]
async fn a_parked_execution_s_page_quotes_no_parser() {
    let site = Site::start().await;
    let execution = site.api.start("steps: { a: { wait: 1h } }").await;
    let store = thenward_store::Store::open(&thenward_store::Location::in_folder(&site.path("data"))).await.unwrap();
    store.execute_for_test("UPDATE steps SET tally = '{', wake_at = 0").await.unwrap();
    site.api.until_state(&execution, "paused").await;

    let page = site.api.page("/executions/1").await;
    assert!(page.contains("The stored “tally” cannot be read, and the server’s log has the details"));
    let (status, html, _) = submit(&site.api, "control-execution", &[("id", "1"), ("control", "resume")]).await;
    assert_eq!(status, 409);
    assert!(!page.contains("while parsing") && !html.contains("while parsing"), "{html}");
}
