//! The forms that change roles.

use reqwest::Method;
use serde_json::json;

use super::{etag_of, status_if, submit, value_of};
use crate::harness::compiler::facts;
use crate::harness::{Site, column};

on_both_databases!(a_role_is_replaced_only_at_the_version_that_was_read);

async fn site_with(nodes: &[&str]) -> Site {
    let site = Site::start().await;
    for node in nodes {
        site.compiler().submit(facts(node, 0, json!({}))).await;
    }
    site
}

#[tokio::test]
async fn a_save_that_moves_nodes_asks_first_and_moves_only_those_that_it_showed() {
    let site = site_with(&["web1", "db1"]).await;
    let role = [
        ("name", "web"),
        ("fields[match]", "name ~ '^web'"),
        ("fields[protected]", "true"),
        ("fields[classes]", "- nginx"),
    ];
    let asked = submit(&site.api, "save-role", &role).await;
    assert!(!asked.is_done && asked.html.contains("Save and move 1 node"), "{}", asked.html);

    site.compiler().submit(facts("web2", 0, json!({}))).await;
    let digest = value_of(&asked.html, "confirmed");
    let outdated = submit(&site.api, "save-role", &[&role[..], &[("confirmed", &digest)]].concat()).await;
    assert!(!outdated.is_done && outdated.html.contains("web2"), "{}", outdated.html);
    assert_eq!(site.api.put(&format!("roles/web?digest={digest}"), "match: name ~ '^web'").await.0, 409);
    assert_eq!(site.api.get("roles/web").await.0, 404);

    let digest = value_of(&outdated.html, "confirmed");
    let saved = submit(&site.api, "save-role", &[&role[..], &[("confirmed", &digest)]].concat()).await;
    assert!(saved.html.contains("The role web is saved. This moved 2 nodes."), "{}", saved.html);
    let stored = json!({ "match": "name ~ '^web'", "protected": true, "classes": { "nginx": {} } });
    assert_eq!(site.api.ok("roles/web").await["definition"], stored);
}

#[tokio::test]
async fn a_list_of_environments_asks_first_and_shows_as_the_default() {
    let site = site_with(&["web1"]).await;
    site.define("roles/web", "match: name ~ '^web'").await;
    let version = value_of(&site.api.page("/roles/web").await, "_version");
    let role = [
        ("name", "web"),
        ("_version", &version),
        ("fields[match]", "name ~ '^web'"),
        ("fields[environments]", "staging, testing"),
    ];
    let asked = submit(&site.api, "save-role", &role).await;
    assert!(!asked.is_done && asked.html.contains("web in staging"), "{}", asked.html);
    let digest = value_of(&asked.html, "confirmed");
    assert!(submit(&site.api, "save-role", &[&role[..], &[("confirmed", &digest)]].concat()).await.is_done);
    assert!(site.api.page("/roles").await.contains("<td>staging</td>"));
    assert!(!site.api.page("/roles/web").await.contains("Nothing yet"));
}

async fn a_role_is_replaced_only_at_the_version_that_was_read(site: Site) {
    site.define("roles/web", "description: First").await;
    let version = value_of(&site.api.page("/roles/web").await, "_version");
    let tag = etag_of(&site.api, "roles/web").await;
    let tag_of_all = etag_of(&site.api, "roles.yaml").await;
    let with_class = json!({ "classes": ["nginx"] });
    assert_eq!(status_if(&site.api, Method::PUT, "roles/web", ("if-match", &tag), &with_class).await, 200);

    for version in [version.as_str(), ""] {
        let fields = [("name", "web"), ("_version", version), ("fields[description]", "Second")];
        assert_eq!(submit(&site.api, "save-role", &fields).await.status, 412);
    }
    assert_eq!(submit(&site.api, "delete-role", &[("name", "web"), ("version", &version)]).await.status, 412);
    let empty = json!({});
    assert_eq!(status_if(&site.api, Method::PUT, "roles/web", ("if-none-match", "*"), &empty).await, 412);
    assert_eq!(status_if(&site.api, Method::DELETE, "roles/web", ("if-match", &tag), &empty).await, 412);
    assert_eq!(status_if(&site.api, Method::PUT, "roles.yaml", ("if-match", &tag_of_all), &empty).await, 412);
    assert_eq!(site.api.ok("roles/web").await["definition"], json!({ "classes": { "nginx": {} } }));

    let tag_of_all = etag_of(&site.api, "roles.yaml").await;
    assert_eq!(status_if(&site.api, Method::PUT, "roles.yaml", ("if-match", &tag_of_all), &empty).await, 200);
}

#[tokio::test]
async fn only_a_role_that_exists_or_is_being_made_has_a_page() {
    let site = site_with(&["db1"]).await;
    site.compiler().submit(facts("web1", 0, json!({ "role": "web" }))).await;
    site.define("roles/db", "match: name ~ '^db'").await;
    assert_eq!(site.api.get("/roles/anything").await.0, 404);
    assert!(site.api.page("/roles/web").await.contains("This role is not defined"));
    assert_eq!(submit(&site.api, "name-role", &[("name", "db")]).await.status, 409);
    assert_eq!(submit(&site.api, "name-role", &[("name", "cache")]).await.location, "/roles/cache?new=1");
    assert!(site.api.page("/roles/cache?new=1").await.contains("/actions/save-role"));

    let trial = site.client("viewer").page("/roles/db?try=1&match=name+~+'1'").await;
    assert!(trial.contains("This rule would move 1 node") && !trial.contains("/actions/save-role"), "{trial}");

    let (limited, _) = site.token("limited", json!({ "access": "operator", "nodes": "role = 'web'" })).await;
    assert!(!limited.page("/roles").await.contains("Export YAML"));
    for path in ["/roles/db", "/roles/db?new=1", "/roles/db?try=1"] {
        assert_eq!(limited.get(path).await.0, 404, "{path}");
    }
}

#[tokio::test]
async fn an_import_asks_before_it_replaces_a_role_and_names_a_repeated_key() {
    let site = Site::start().await;
    assert!(submit(&site.api, "import-roles", &[("yaml", "web: { classes: [nginx] }")]).await.is_done);
    let asked = submit(&site.api, "import-roles", &[("yaml", "web:")]).await;
    assert!(!asked.is_done && asked.html.contains("The import replaces 1 role: web."), "{}", asked.html);
    let repeated = submit(&site.api, "import-roles", &[("yaml", "web:\nweb:")]).await;
    assert!(repeated.html.contains("“web” is given twice"), "{}", repeated.html);
}

#[tokio::test]
async fn a_count_of_conflicts_links_to_exactly_those_nodes() {
    let site = site_with(&["ab", "bc", "none"]).await;
    let roles = "a: { match: name ~ 'a' }\nb: { match: name ~ 'b' }\nc: { match: name ~ 'c' }";
    site.define("roles.yaml?force=true", roles).await;
    assert!(site.api.page("/roles/c").await.contains(r#"href="/nodes?q=conflict+%3D+%22c%22">1 node<"#));
    for (selector, names) in
        [("conflict = 'c'", &["bc"][..]), ("conflict = 'b'", &["ab", "bc"]), ("conflict is null", &["none"])]
    {
        assert_eq!(column(&site.api.ok(&format!("nodes?q={selector}")).await["items"], "name"), names);
    }
}
