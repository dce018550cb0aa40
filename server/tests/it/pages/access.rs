//! The pages for users, API tokens and signing in, and the API routes behind them.

use reqwest::Method;
use serde_json::{Value, json};
use thenward_store::{Location, Store};

use crate::harness::access::PASSWORD;
use crate::harness::{Client, Site, column};

/// Posts a form as the page's script does, and gives the status and the answer's HTML.
pub async fn submit(client: &Client, action: &str, fields: &[(&str, &str)]) -> (u16, String) {
    let (status, outcome) = client.send(client.request(Method::POST, &format!("/actions/{action}")).form(fields)).await;
    (status, outcome["html"].as_str().unwrap_or_else(|| panic!("{outcome}")).to_owned())
}

/// Gives the value of the first input or button with that name.
pub fn value_in(html: &str, name: &str) -> String {
    let (_, rest) = html.split_once(&format!(r#"name="{name}" value=""#)).unwrap_or_else(|| panic!("{name}: {html}"));
    rest.split('"').next().unwrap().to_owned()
}

pub async fn etag(client: &Client, path: &str) -> String {
    let response = client.request(Method::GET, path).send().await.unwrap();
    response.headers()["etag"].to_str().unwrap().to_owned()
}

/// Sends a request with one header, and gives its status.
pub async fn status_with(client: &Client, method: Method, path: &str, header: (&str, &str), body: &str) -> u16 {
    client.send(client.request(method, path).header(header.0, header.1).body(body.to_owned())).await.0
}

async fn rights_of(site: &Site, name: &str) -> Value {
    site.api.ok(&format!("users/{name}")).await["rights"].take()
}

#[tokio::test]
async fn a_new_user_never_replaces_one_and_an_edit_never_brings_one_back() {
    let site = Site::start().await;
    site.api.put("users/web-ops", r#"{ "access": "operator", "nodes": "role = 'web'" }"#).await;
    let (status, said) = submit(&site.api, "save-user", &[("name", "Web-Ops"), ("access", "operator")]).await;
    assert!(status == 409 && said.contains("The name “web-ops” is taken"), "{said}");
    assert_eq!(rights_of(&site, "web-ops").await["nodes"], "role = 'web'");

    let version = value_in(&site.api.page("/access?user=web-ops").await, "_version");
    let edit = [("name", "web-ops"), ("access", "viewer"), ("_version", &version)];
    assert_eq!(submit(&site.api, "save-user", &edit).await.0, 200);
    assert_eq!(rights_of(&site, "web-ops").await["access"], "viewer");
    assert_eq!(submit(&site.api, "save-user", &edit).await.0, 412);
    assert_eq!(submit(&site.api, "remove-user", &[("name", "web-ops"), ("seen", &version)]).await.0, 412);

    let version = value_in(&site.api.page("/access?user=web-ops").await, "_version");
    site.api.delete("users/web-ops").await;
    let edit = [("name", "web-ops"), ("access", "viewer"), ("_version", &version)];
    assert_eq!(submit(&site.api, "save-user", &edit).await.0, 412);
    assert_eq!(site.api.ok("users").await["total"], 0);
}

#[tokio::test]
async fn the_api_changes_a_user_only_at_the_expected_version() {
    let site = Site::start().await;
    let send = async |method, header, body| status_with(&site.api, method, "users/ann", header, body).await;
    let viewer = r#"{ "access": "viewer" }"#;
    assert_eq!(send(Method::PUT, ("if-none-match", "*"), viewer).await, 201);
    assert_eq!(send(Method::PUT, ("if-none-match", "*"), viewer).await, 412);
    let first = etag(&site.api, "users/ann").await;
    assert_eq!(send(Method::PUT, ("if-match", &first), r#"{ "access": "signer" }"#).await, 200);
    assert_eq!(send(Method::PUT, ("if-match", &first), viewer).await, 412);
    assert_eq!(send(Method::DELETE, ("if-match", &first), "").await, 412);
    let second = etag(&site.api, "users/ann").await;
    assert_eq!(send(Method::DELETE, ("if-match", &second), "").await, 204);
}

#[tokio::test]
async fn a_misspelt_limit_is_asked_about_on_the_page_and_warned_of_by_the_api() {
    let site = Site::start().await;
    site.api.put("roles/web", "classes: [nginx]").await;
    site.api.save("deploy", "steps: { a: { wait: 1s } }").await;
    let expected = [
        "The role “wbe” is not defined. Did you mean “web”?",
        "There is no workflow “deplooy”. Did you mean “deploy”?",
        "A node can put itself into this limit, because the limit's selector rests on what a node says about itself \
         (role). \
         Make the role wbe protected, or use the certificate: facts.trusted.extensions.pp_role = \"wbe\".",
    ];
    let typed =
        [("name", "ann"), ("access", "operator"), ("nodes", "role = 'wbe'"), ("workflows", "deplooy, converge")];
    let (_, question) = submit(&site.api, "save-user", &typed).await;
    assert!(expected.iter().all(|warning| question.contains(&warning.replace('"', "&quot;"))), "{question}");
    assert_eq!(site.api.get("users/ann").await.0, 404);
    let confirmed = value_in(&question, "confirmed");
    let (_, said) = submit(&site.api, "save-user", &[&typed[..], &[("confirmed", &confirmed)]].concat()).await;
    assert!(said.contains("/welcome?secret="), "{said}");

    let rights = rights_of(&site, "ann").await;
    assert_eq!(site.api.put("users/bob", rights.to_string()).await.1["warnings"], json!(expected));
    assert_eq!(site.api.post("tokens", json!({ "name": "ci", "rights": rights })).await.1["warnings"], json!(expected));
    let create = ["token", "create", "--name", "cli", "--access", "operator"];
    let (is_made, printed) =
        site.command_output(&[&create[..], &["--nodes", "role = 'wbe'", "--workflow", "deplooy"]].concat());
    assert!(is_made && expected.iter().all(|warning| printed.contains(warning)), "{printed}");
}

#[tokio::test]
async fn a_token_is_made_once_and_never_under_a_user_s_name() {
    let site = Site::start().await;
    site.api.put("users/ann", r#"{ "access": "viewer" }"#).await;
    assert_eq!(submit(&site.api, "make-token", &[("name", "Ann"), ("access", "viewer")]).await.0, 409);

    let typed = [("_once", "one rendering"), ("name", "ci"), ("access", "viewer")];
    let first = submit(&site.api, "make-token", &typed).await;
    assert!(first.1.contains("THENWARD_TOKEN=thw_"), "{first:?}");
    assert_eq!(submit(&site.api, "make-token", &typed).await, first);
    assert_eq!(column(&site.api.ok("tokens").await["items"], "name"), ["ci", "admin"]);
}

#[tokio::test]
async fn a_password_is_typed_twice_changed_once_and_audited_as_a_change() {
    let site = Site::start().await;
    let ann = site.user("ann", json!({ "access": "viewer" })).await;
    let typed = |repeat| {
        [("_once", "one rendering"), ("current", PASSWORD), ("password", "another one, longer"), ("repeat", repeat)]
    };
    let (status, said) = submit(&ann, "change-password", &typed("another one, langer")).await;
    assert!(status == 400 && said.contains("The two new passwords differ"), "{said}");
    for _ in 0..2 {
        let (status, said) = submit(&ann, "change-password", &typed("another one, longer")).await;
        assert!(status == 200 && said.contains("Your password is changed"), "{said}");
    }
    let entries = site.api.ok("audit?actor=ann").await;
    assert_eq!(column(&entries["items"], "action"), ["user.password_changed", "session.started"]);
}

#[tokio::test]
async fn an_invitation_that_has_expired_says_so() {
    let site = Site::start().await;
    site.api.put("users/ann", r#"{ "access": "viewer" }"#).await;
    assert!(site.api.page("/access").await.contains("has yet to use their link"));
    let store = Store::open(&Location::in_folder(&site.path("data"))).await.unwrap();
    store.execute_for_test("UPDATE users SET link_expires_at = 1").await.unwrap();
    let page = site.api.page("/access").await;
    assert!(page.contains("link expired") && !page.contains("has yet to use"), "{page}");
}

#[tokio::test]
async fn a_used_set_up_link_shows_no_form() {
    let site = Site::start().await;
    site.until_file_has("stdout", "secret=").await;
    let printed = site.read("stdout");
    let secret = printed.trim().rsplit('=').next().unwrap();
    let browser = Client::new(site.ports.0, None);
    let path = format!("/setup?secret={secret}");
    assert!(browser.page(&path).await.contains("Repeat the password"));

    let typed = [("secret", secret), ("name", "ops"), ("password", PASSWORD), ("repeat", PASSWORD)];
    assert_eq!(browser.send(browser.form("create-first-admin", &typed)).await.0, 303);
    let (status, page) = browser.get(&path).await;
    let page = page.as_str().unwrap();
    assert!(status == 403 && page.contains("This link has been used") && !page.contains("<form"), "{page}");
}

#[tokio::test]
async fn the_reference_says_which_access_a_route_needs() {
    let site = Site::start().await;
    let paths = site.api.ok("openapi.json").await["paths"].take();
    for (method, path, access) in [
        ("get", "nodes", "any access"),
        ("get", "certificates", "any access, with no limit"),
        ("put", "workflows/{name}", "operator or admin, unless limited to workflows alone"),
        ("post", "enrolment-tokens", "signer or admin"),
        ("delete", "users/{name}", "admin"),
    ] {
        assert_eq!(paths[format!("/api/v1/{path}")][method]["x-access"], access, "{path}");
    }
    assert!(site.api.page("/reference?subject=Certificates").await.contains("Needs signer or admin"));
}
