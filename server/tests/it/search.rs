//! Tests the ranking and the limit of search results.

use serde_json::json;

use crate::harness::compiler::facts;
use crate::harness::{Client, Site, column};

async fn names(client: &Client, text: &str) -> String {
    column(&client.ok(&format!("search?text={text}")).await["items"], "name").join(" ")
}

#[tokio::test]
async fn whole_names_come_first_and_a_limit_holds() {
    let site = Site::start().await;
    for (node, role) in [("aweb1", "edge"), ("web1", "web"), ("db1", "db")] {
        site.compiler().submit(facts(node, 0, json!({ "role": role }))).await;
    }
    site.api.save("web-pause", "steps: { pause: { wait: 1ms } }").await;
    site.api.start_saved("web-pause", json!({})).await;

    assert_eq!(names(&site.api, "%20WEB").await, "web web-pause web1 aweb1");
    assert_eq!(names(&site.api, "web-pause").await, "web-pause 1");
    assert_eq!(names(&site.api, "%231").await, "1");
    assert_eq!(names(&site.api, "").await, "");
    assert_eq!(site.api.get(&format!("search?text={}", "x".repeat(254))).await.0, 400);

    let rights = json!({ "access": "operator", "nodes": "role = 'db'", "workflows": ["other"] });
    let (limited, _) = site.token("dba", rights).await;
    assert_eq!([names(&limited, "web").await, names(&limited, "1").await], ["", "db1"]);
}
