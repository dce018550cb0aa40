//! Tests the REST API: its OpenAPI document, paging, and saving workflows.

use reqwest::Method;
use serde_json::json;

use crate::harness::{Site, column};

const FILE: &str = "# Kept as written\nname: w\nsteps:\n  a: { nodes: role = \"a\", do: converge }\n";

#[tokio::test]
async fn the_openapi_document_is_as_reviewed() {
    let site = Site::start().await;
    insta::assert_json_snapshot!(site.api.get("openapi.json").await.1);
}

#[tokio::test]
async fn no_answer_is_described_as_a_closed_object_with_more_beside_it() {
    let site = Site::start().await;
    let schemas = site.api.ok("openapi.json").await["components"]["schemas"].take();
    let parts: Vec<_> =
        schemas.as_object().unwrap().values().filter_map(|schema| schema["allOf"].as_array()).flatten().collect();
    let resolve = |part: &'_ serde_json::Value| {
        part["$ref"].as_str().map_or(part, |path| &schemas[path.rsplit('/').next().unwrap()]).clone()
    };
    assert!(!parts.is_empty() && parts.into_iter().map(resolve).all(|part| part["additionalProperties"] != false));
}

on_both_databases!(nodes_are_selected_and_paged, a_workflow_is_kept_as_written_and_versioned);

async fn nodes_are_selected_and_paged(site: Site) {
    let _agents = site.nodes(["web1", "web2", "db1"]).await;
    let first = site.api.get("nodes?limit=2").await.1;
    let rest = site.api.get(&format!("nodes?limit=2&cursor={}", first["next"].as_str().unwrap())).await.1;
    assert_eq!((column(&first["items"], "name"), &first["total"]), (vec!["db1", "web1"], &json!(3)));
    assert_eq!((column(&rest["items"], "name"), &rest["next"]), (vec!["web2"], &json!(null)));

    let found = site.api.get(r#"nodes?q=facts.kernel = "Linux" and role = "web" and not name ~ "2$""#).await.1;
    assert_eq!(column(&found["items"], "name"), ["web1"]);
    let (status, refusal) = site.api.get(r#"nodes?q=rol = "web""#).await;
    assert!(status == 400 && refusal["detail"].as_str().unwrap().contains("Did you mean “role”?"), "{refusal}");
    assert_eq!(site.api.get("nodes/db1").await.1["facts"]["role"], "db");
}

async fn a_workflow_is_kept_as_written_and_versioned(site: Site) {
    let api = &site.api;
    assert_eq!(api.put("workflows/w", FILE).await.0, 201);
    assert_eq!(api.put("workflows/w", format!("\u{feff}{}", FILE.replace('\n', "\r\n"))).await.0, 200);
    assert_eq!(api.send(api.request(Method::GET, "workflows/w").header("accept", "application/yaml")).await.1, FILE);
    assert_eq!(api.get("workflows").await.1["items"][0]["version"], 1);

    let document = api.get("workflows/w").await.1;
    assert_eq!(
        api.send(api.request(Method::PUT, "workflows/w").header("if-match", "\"1\"").json(&document)).await.0,
        200
    );
    assert_eq!(api.send(api.request(Method::PUT, "workflows/w").header("if-match", "\"1\"").body(FILE)).await.0, 409);
}

#[tokio::test]
async fn a_broken_workflow_is_refused_with_every_problem() {
    let site = Site::start().await;
    let broken = concat!(
        "steps:\n",
        "  a: { after: b, nodes: role = , do: converge }\n",
        "  b: { after: [a, aa], nodes: role = 'x', doo: converge }\n",
    );
    let (status, refusal) = site.api.put("workflows/w", broken).await;
    let lines: Vec<_> =
        refusal["problems"].as_array().unwrap().iter().map(|problem| problem["line"].as_u64().unwrap()).collect();
    assert_eq!((status, lines), (422, vec![2, 2, 3, 3]));
    assert_eq!(column(&refusal["problems"], "suggestion")[2..], ["Did you mean “a”?", "Did you mean “do”?"]);
    assert_eq!(site.api.get("workflows/w").await.0, 404);

    let (status, page) =
        site.api.send(site.api.form("save-workflow", &[("name", "w"), ("based_on", "0"), ("source", broken)])).await;
    assert!(status == 422 && page.as_str().unwrap().contains("Line 3: Unknown key “doo”"), "{page}");
}

#[tokio::test]
async fn every_refusal_is_a_problem_document() {
    let site = Site::start().await;
    for (method, path, body, status) in [
        (Method::GET, "nothing", String::new(), 404),
        (Method::GET, "executions/abc", String::new(), 404),
        (Method::GET, "nodes?limit=many", String::new(), 400),
        (Method::GET, "executions?cursor=x", String::new(), 400),
        (Method::DELETE, "nodes", String::new(), 405),
        (Method::POST, "certificates/a/sign", "{".into(), 400),
        (Method::PUT, "workflows/w", "#".repeat((1 << 20) + 1), 413),
    ] {
        let response = site.api.request(method, path).body(body).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["content-type"].as_bytes()),
            (status, &b"application/problem+json"[..]),
            "{path}"
        );
    }
}

#[tokio::test]
async fn events_are_listed_and_streamed_in_order() {
    let site = Site::start().await;
    let mut stream =
        site.api.request(Method::GET, "events?after=1").header("accept", "text/event-stream").send().await.unwrap();
    let _agent = site.node("db1").await;
    let mut heard = String::new();
    while !heard.contains("node.online") {
        heard += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
    }
    assert_eq!(heard.lines().filter_map(|line| line.strip_prefix("id: ")).collect::<Vec<_>>(), ["2", "3", "4"]);
    assert_eq!(
        column(&site.api.get("events?after=1").await.1["items"], "type"),
        ["certificate.signed", "node.seen", "node.online"]
    );
}

#[tokio::test]
async fn pages_are_rendered_on_the_server_with_a_node_s_text_as_text() {
    let site = Site::start().await;
    site.script("converge", "exit 2");
    site.issue("db1");
    let _agent = site.agent("db1", &["--fact", "role=<script>alert(1)</script>"]);
    site.until_presence("db1", "online").await;
    site.api.run("steps: { only: { nodes: name = 'db1', do: converge } }", "succeeded").await;
    for (path, expected) in [
        ("/", "&lt;script&gt;"),
        ("/nodes", "&lt;script&gt;"),
        ("/nodes/db1", "&lt;script&gt;"),
        ("/timeline", "&lt;script&gt;"),
        ("/certificates", "db1"),
        ("/workflows", "/workflows/w"),
        ("/workflows/w", "only"),
        ("/executions", "/executions/1"),
        ("/executions/1", "1 succeeded"),
    ] {
        let (status, page) = site.api.get(path).await;
        let page = page.as_str().unwrap();
        assert!(status == 200 && page.contains(expected) && !page.contains("<script>alert"), "{path}: {page}");
    }
    assert_eq!((site.api.get("/nodes/nobody").await.0, site.api.get("/nowhere").await.0), (404, 404));
}

#[tokio::test]
async fn a_title_and_a_text_area_cannot_be_closed_from_inside() {
    let site = Site::start().await;
    site.api.save("w", "# </textarea><script>x &amp;\nsteps: { a: { wait: 1s } }").await;
    site.api.put("roles/r", "parameters: { a: '</textarea><script>x &amp;' }").await;
    let in_a_title = "%3C%2Ftitle%3E%3Cscript%3Ex%20%26amp;";
    for path in [
        "/workflows/w".into(),
        "/roles/r".into(),
        format!("/roles/{in_a_title}"),
        format!("/workflows/{in_a_title}/run"),
    ] {
        let page = site.api.get(&path).await.1;
        let page = page.as_str().unwrap_or_default();
        assert!(!page.contains("<script>x") && page.contains("&gt;&lt;script&gt;x &amp;amp;"), "{path}: {page}");
    }
}
