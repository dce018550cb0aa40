//! The webhooks of GitHub and GitLab. The bodies follow those hosts' documentation, and neither host is run.

use reqwest::Method;
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::{Client, Site, until};

const SECRET: &str = "a secret of some length";

fn push(branch: &str, digit: &str) -> Value {
    let repository = json!({ "full_name": "ops/control" });
    json!({ "ref": format!("refs/heads/{branch}"), "after": digit.repeat(40), "repository": repository })
}

fn signature(secret: &str, body: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
    format!("sha256={}", hex::encode(tag))
}

async fn deliver(site: &Site, (header, proof): (&str, &str), body: &str) -> u16 {
    let host = Client::new(site.ports.0, None);
    host.send(host.request(Method::POST, "git/webhook").header(header, proof).body(body.to_owned())).await.0
}

async fn deliver_signed(site: &Site, body: &str) -> u16 {
    deliver(site, ("x-hub-signature-256", &signature(SECRET, body)), body).await
}

#[tokio::test]
async fn each_proven_push_starts_the_workflow_for_its_environment() {
    let mut site = Site::start().await;
    let first = push("feature/tls-1.3", "a").to_string();
    assert_eq!(deliver(&site, ("x-gitlab-token", ""), &first).await, 404);
    site.write("secret", &format!("\u{feff}{SECRET}\r\n"));
    site.configure("[git]\nwebhook_secret_file = 'secret'\n").await;
    let workflow = "parameters: { environment: { default: none } }\n\
        triggers: [{ event: code.pushed, debounce: 1s }]\nsteps: { s: { wait: 1ms } }";
    site.api.save("deploy", workflow).await;

    assert_eq!(deliver(&site, ("x-hub-signature-256", &signature("another", &first)), &first).await, 401);
    assert_eq!(deliver(&site, ("x-gitlab-token", "another"), &first).await, 401);
    assert_eq!(deliver(&site, ("x-other", SECRET), &first).await, 401);
    assert_eq!(deliver_signed(&site, &first).await, 202);
    assert_eq!(deliver(&site, ("x-gitlab-token", SECRET), &push("production", "b").to_string()).await, 202);
    let form =
        form_urlencoded::Serializer::new(String::new()).append_pair("payload", &push("old", "0").to_string()).finish();
    assert_eq!(deliver_signed(&site, &form).await, 202);
    let tag = json!({ "ref": "refs/tags/v1", "after": "c".repeat(40) }).to_string();
    for ignored in [&first, &tag, r#"{ "zen": "A ping" }"#] {
        assert_eq!(deliver_signed(&site, ignored).await, 204);
    }
    for malformed in ["{", &push("a", "z").to_string()] {
        assert_eq!(deliver_signed(&site, malformed).await, 400);
    }

    let started = async || Some(site.api.executions_of("deploy").await).filter(|executions| executions.len() == 2);
    let executions = until("both branches are deployed", started).await;
    let mut environments =
        Vec::from_iter(executions.iter().map(|it| it["parameters"]["environment"].as_str().unwrap()));
    environments.sort_unstable();
    assert_eq!(environments, ["feature_tls_1_3", "production"]);
    assert_eq!(site.api.until_events("code.deleted", 1).await.len(), 1);
}

#[tokio::test]
async fn the_example_for_a_push_is_a_sound_workflow() {
    let site = Site::start().await;
    site.api.save("impact-on-push", include_str!("../../../../examples/impact-on-push.yaml")).await;
    assert_eq!(site.api.ok("triggers").await["items"][0]["workflow"], "impact-on-push");
}
