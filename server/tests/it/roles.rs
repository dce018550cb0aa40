//! Roles, the classifier, and what a node's own word is worth.

use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::harness::compiler::*;
use crate::harness::{BINARY, Site, column};

on_both_databases!(an_edit_previews_and_then_moves_its_nodes, a_role_comes_from_the_strongest_source);

async fn put(site: &Site, path: &str, yaml: &str) -> Value {
    let (status, change) = site.api.put(path, yaml).await;
    assert_eq!(status, 200, "{change:#}");
    change
}

async fn role_of(site: &Site, node: &str) -> Value {
    let node = site.api.ok(&format!("nodes/{node}")).await;
    json!([node["role"], node["role_source"], node["environment"]])
}

async fn an_edit_previews_and_then_moves_its_nodes(site: Site) {
    for (node, tier) in [("a", "front"), ("b", "back")] {
        site.compiler().submit(facts(node, 0, json!({ "tier": tier }))).await;
    }
    let web = concat!(
        r#"{"match": "facts.tier = 'front'", "classes": ["nginx"], "parameters": {"port": 80}, "#,
        r#""environment": "staging", "subscriptions": "on"}"#,
    );
    assert_eq!(column(&put(&site, "roles/web?preview=true", web).await["moves"]["items"], "node"), ["a"]);
    assert_eq!((site.api.get("roles/web").await.0, site.client("operator").put("roles/web", web).await.0), (404, 403));
    put(&site, "roles/web", web).await;
    put(&site, "roles/base", "classes: { ntp: { mode: 0644 } }").await;
    let given = json!({
        "classes": { "nginx": {}, "ntp": { "mode": "0644" } },
        "parameters": { "port": 80 },
        "environment": "staging",
    });
    assert_eq!(site.api.ok("nodes/a/classification").await, given);

    assert_eq!(site.api.delete("roles/base?preview=true").await.1["reclassified"], 2);

    let (status, refusal) = site.api.put("roles.yaml", "all: { match: name ~ '.' }").await;
    let why = "The rules of all and web would conflict, and fail the compiles of 1 node: a.";
    assert!(status == 409 && refusal["detail"].as_str().unwrap().starts_with(why), "{refusal}");
    let (code, said) = site.ask(&site.api, &["role", "delete", "web"]);
    assert!(code != 0 && said.contains("The role web would be removed from 1 node: a."), "{said}");
    assert_eq!(site.api.ok("nodes/a/classification").await, given);

    let change = put(&site, "roles/all?force=true", "match: name ~ '.'").await;
    assert_eq!(change["moves"]["items"][0]["to"]["conflict"], json!(["all", "web"]));
    assert_eq!(
        (site.api.get("nodes/a/classification").await.0, &site.api.ok("overview").await["conflicts"]["items"]),
        (409, &json!(["a"]))
    );
    assert!(
        site.api.page("/nodes/a").await.contains("all match this node")
            && site.api.page("/roles").await.contains("1 conflict")
    );

    let exported = site.api.page("roles.yaml").await;
    assert_eq!(site.api.put("roles.yaml?replace=true", "other:").await.0, 409);
    let replace = "roles.yaml?replace=true&force=true";
    assert_eq!(put(&site, replace, "other:").await["roles"], json!(["all", "base", "other", "web"]));
    assert_eq!(site.api.put("roles.yaml", format!("{exported}bad: {{ inherits: nobody }}")).await.0, 400);
    assert_eq!(role_of(&site, "b").await, json!([null, null, "production"]));
    put(&site, replace, &format!("\u{feff}{}", exported.replace('\n', "\r\n"))).await;
    assert_eq!(site.api.page("roles.yaml").await, exported);
    assert_eq!(site.api.delete("roles/all?force=true").await.0, 200);
    assert_eq!(site.api.ok("nodes/a/classification").await, given);
}

async fn a_role_comes_from_the_strongest_source(site: Site) {
    let puppet = site.compiler();
    put(
        &site,
        "roles.yaml",
        "vault: { protected: true, classes: [secrets] }\nweb: { environment: production, environments: [staging] }",
    )
    .await;
    let trusted = |how| json!({ "authenticated": how, "extensions": { "pp_role": "vault" } });
    for (age, (values, expected)) in (1..9).rev().zip([
        (json!({ "role": "web", "env": "staging" }), json!(["web", "fact", "staging"])),
        (json!({ "role": "web", "env": "mine" }), json!(["web", "fact", "production"])),
        (json!({ "role": "vault" }), json!([null, null, "production"])),
        (json!({ "trusted": trusted("local") }), json!([null, null, "production"])),
        (json!({ "role": "web", "trusted": trusted("remote") }), json!(["vault", "certificate", "production"])),
    ]) {
        puppet.submit(facts("n", age, values)).await;
        assert_eq!(role_of(&site, "n").await, expected);
    }
    assert_eq!(site.client("operator").put("nodes/n/pin", "{}").await.0, 403);
    put(&site, "nodes/n/pin", r#"{"role": "db", "environment": "canary"}"#).await;
    assert_eq!(role_of(&site, "n").await, json!(["db", "pin", "canary"]));
    assert!(site.api.page("/nodes/n").await.contains("Its certificate says vault, which is overruled."));
    assert_eq!(site.api.delete("nodes/n/pin").await.0, 204);
    assert_eq!(site.api.ok("nodes/n/classification").await["classes"], json!({ "secrets": {} }));
}

#[tokio::test]
async fn a_secret_goes_only_to_a_node_whose_role_is_more_than_its_own_word() {
    let site = Site::start().await;
    site.task("use", "echo $PT_key >got");
    let _agent = site.node("db1").await;
    site.api
        .save(
            "w",
            concat!(
                "parameters: { key: { type: secret } }\n",
                "steps: { a: { nodes: role = 'db', do: { task: use, with: { key: '{{ parameters.key }}' } } } }",
            ),
        )
        .await;
    let start = async |wanted| {
        site.api
            .until_state(&site.api.start_saved("w", json!({ "parameters": { "key": "hunter2" } })).await, wanted)
            .await
    };
    assert!(
        start("failed").await["steps"][0]["reason"].as_str().unwrap().contains("own claim")
            && site.read("got").is_empty()
    );
    put(&site, "roles/db", "match: name ~ '^db'").await;
    start("succeeded").await;
    assert_eq!(site.read("got"), "hunter2\n");
}

#[tokio::test]
async fn a_class_parameter_reaches_puppet_as_it_was_typed_and_survives_an_export() {
    let site = Site::start().await;
    site.compiler().submit(facts("n", 0, json!({}))).await;
    let typed = "{ version: 1.20, commit: 4217e56, hash: 00e1234, phone: +4930123456, port: 80, share: 0.5 }";
    put(&site, "roles/base", &format!("classes: {{ app: {typed} }}")).await;
    put(&site, "roles/tiny", r#"{"parameters": {"small": 1e-9, "large": 1e+30}}"#).await;
    let expected = json!({
        "version": "1.20", "commit": "4217e56", "hash": "00e1234", "phone": "+4930123456", "port": 80, "share": 0.5,
    });
    assert_eq!(site.api.ok("nodes/n/classification").await["classes"]["app"], expected);
    assert_eq!(put(&site, "roles.yaml", &site.api.page("roles.yaml").await).await["roles"], json!([]));
}

#[tokio::test]
async fn user_data_gives_one_image_its_role_and_environment() {
    let site = Site::start().await;
    put(&site, "roles/web", "{ environment: production, environments: [staging] }").await;
    std::fs::write(site.path("n.user-data"), "role=web\nenv=staging\ntoken=hunter2\n").unwrap();
    site.issue("n");
    let _agent = site.agent("n", &[]);
    site.until_presence("n", "online").await;
    assert_eq!(role_of(&site, "n").await, json!(["web", "fact", "staging"]));
    assert!(!site.api.ok("nodes/n").await.to_string().contains("hunter2"));
}

#[tokio::test]
async fn the_classifier_answers_from_its_last_good_answer_or_fails() {
    let mut site = Site::start().await;
    put(
        &site,
        "roles.yaml",
        "base: { classes: [ntp] }\nweb: { match: name ~ '^web', parameters: { answer: 'no' }, environment: staging }",
    )
    .await;
    site.compiler();
    let enc = |site: &Site, node: &str| -> Output {
        let mut command = Command::new(BINARY);
        command.args([
            "enc",
            "--server",
            &site.fleet_url(),
            "--ca-file=ca.pem",
            "--cert=cert.pem",
            "--key=key.pem",
            "--cache=cache",
            node,
        ]);
        command.current_dir(site.path(COMPILER)).output().unwrap()
    };
    let expected = "---\nclasses:\n  ntp: {}\nenvironment: staging\nparameters:\n  answer: 'no'\n";
    assert_eq!(String::from_utf8_lossy(&enc(&site, "web1").stdout), expected);
    let mut with_token = Command::new(BINARY);
    with_token
        .args(["enc", "web1"])
        .env("THENWARD_SERVER", &site.api.url)
        .env("THENWARD_TOKEN", site.api.token.as_ref().unwrap());
    assert_eq!(
        String::from_utf8_lossy(&with_token.env("XDG_CACHE_HOME", site.path("caches")).output().unwrap().stdout),
        expected
    );

    put(&site, "roles/rival?force=true", "match: name = 'web1'").await;
    let refused = enc(&site, "web1");
    assert!(!refused.status.success() && refused.stdout.is_empty(), "a conflict is an answer: {refused:?}");

    site.server.kill();
    let known = enc(&site, "web1");
    let unknown = enc(&site, "web2");
    assert!(known.status.success() && known.stdout == expected.as_bytes(), "{known:?}");
    assert!(!unknown.status.success() && unknown.stdout.is_empty(), "{unknown:?}");
}

#[tokio::test]
async fn the_doctor_names_a_sign_in_group_whose_limit_a_node_can_claim() {
    let site = Site::start().await;
    put(&site, "roles/db", "protected: true").await;
    let url = format!("http://127.0.0.1:{}", site.ports.0);
    let config = format!(
        r#"
        [web]
        url = "{url}"
        [oidc]
        issuer = "{url}"
        client_id = "thenward"
        client_secret = "unused"
        groups = [
          {{ name = "web-team", access = "operator", nodes = "role = 'web'" }},
          {{ name = "db-team", access = "operator", nodes = "role = 'db'" }},
        ]"#
    );
    std::fs::write(site.path("config.toml"), config).unwrap();
    let (_, printed) = site.command_output(&["doctor", "--config=config.toml"]);
    assert!(printed.contains("the OIDC group web-team") && printed.contains(r#"pp_role = "web""#), "{printed}");
    assert!(!printed.contains("db-team"), "{printed}");
}
