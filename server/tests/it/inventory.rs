//! The list of nodes, the fact explorer, and acting on a selection.

use serde_json::json;

use crate::harness::compiler::*;
use crate::harness::{Site, column};

on_both_databases!(facts_are_columns_to_sort_count_and_export, a_node_s_fact_changes_are_kept);

async fn facts_are_columns_to_sort_count_and_export(site: Site) {
    let puppet = site.compiler();
    for (node, release) in [("a", json!("12")), ("b", json!("9")), ("c", json!("12")), ("d", json!(null))] {
        puppet.submit(facts(node, 0, json!({ "os": { "major": release }, "a,b": node, "role": "web" }))).await;
    }
    for (sort, order) in [
        ("facts.os.major", ["b", "a", "c", "d"]),
        ("-facts.os.major", ["a", "c", "b", "d"]),
        ("-name", ["d", "c", "b", "a"]),
    ] {
        let first = site.api.ok(&format!("nodes?sort={sort}&limit=3")).await;
        let second = site.api.ok(&format!("nodes?sort={sort}&cursor={}", first["next"].as_str().unwrap())).await;
        assert_eq!([column(&first["items"], "name"), column(&second["items"], "name")].concat(), order);
    }
    let csv = site.api.page("nodes.csv?q=name%3D'b'&columns=os.major,%22a,b%22").await;
    assert_eq!(
        csv,
        concat!(
            "name,state,role,environment,presence,code_version,last_run,facts.os.major,\"facts.\"\"a,b\"\"\"\n",
            "b,new,web,production,unknown,,,9,b\n",
        )
    );
    let spread = site.api.ok("facts/os.major?q=name!%3D'c'").await;
    assert_eq!(
        (&spread["missing"], column(&spread["values"], "selector")),
        (&json!(1), vec!["facts.os.major = \"9\"", "facts.os.major = \"12\""])
    );
    assert_eq!(site.api.ok("facts?search=MAJ").await["items"], json!(["os.major"]));
    for (typed, offered) in [
        ("role%3D'w", "role= \"web\""),
        ("name~'a' and facts.o", "name~'a' and facts.os.major = "),
        ("state %3D stal", "state = \"stale_catalog\""),
    ] {
        assert_eq!(site.api.ok(&format!("completions?q={typed}")).await["items"], json!([offered]));
    }

    let view = r#"{"q": "role = 'web'", "sort": "-state"}"#;
    assert_eq!(site.client("viewer").put("views/Web tier", view).await.0, 403);
    assert_eq!(site.api.put("views/Web tier", r#"{"sort": "colour"}"#).await.0, 400);
    assert_eq!(site.api.put("views/Web tier", view).await.0, 200);
    assert!(site.api.page("/nodes").await.contains("Web tier"));
    assert_eq!([site.api.delete("views/Web tier").await.0, site.api.delete("views/Web tier").await.0], [204, 404]);
}

async fn a_node_s_fact_changes_are_kept(site: Site) {
    for (age, kernel) in [(3, "6.1"), (2, "6.1"), (1, "6.2")] {
        site.compiler().submit(facts("a", age, json!({ "kernel": kernel, "uptime_seconds": age }))).await;
    }
    let changes = site.api.ok("nodes/a/fact-changes").await;
    assert_eq!(
        (&changes["total"], &changes["items"][0]["changes"]),
        (&json!(1), &json!([{ "path": "kernel", "before": "6.1", "after": "6.2" }]))
    );
}

#[tokio::test]
async fn a_selection_is_converged_or_limits_a_workflow() {
    let site = Site::start().await;
    site.script("converge", "exit 0");
    let _agents = site.nodes(["db1", "web1", "web2"]).await;
    let execution = site.api.start_saved("converge", json!({ "only": "role = 'web'" })).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.api.jobs(&execution).await, ["converge web1 succeeded", "converge web2 succeeded"]);

    site.api
        .save(
            "stack",
            "steps: { db: { nodes: role = 'db', do: converge }, \
             web: { after: [db], nodes: role = 'web' or role = 'x', do: converge } }",
        )
        .await;
    let execution = site.api.start_saved("stack", json!({ "only": "name = 'web2'" })).await;
    site.api.until_state(&execution, "succeeded").await;
    assert_eq!(site.api.jobs(&execution).await, ["web web2 succeeded"]);
    assert_eq!(
        site.api.post("workflows/stack/executions", json!({ "only": "name = 'a') or (name ~ '.'" })).await.0,
        400
    );
}
