//! Tests webhooks, and the workflow step that sends an HTTP request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::compiler::{failing, report};
use crate::harness::receiver::{Received, Receiver};
use crate::harness::{Site, until};

on_both_databases!(a_webhook_is_signed_and_tried_again_across_a_restart);

async fn add(site: &Site, name: &str, destination: Value) -> Value {
    let (status, made) = site.api.put(&format!("destinations/{name}"), destination.to_string()).await;
    assert_eq!(status, 200, "{made}");
    made
}

async fn until_last_delivery(site: &Site, field: &str, value: &str) -> Value {
    let last = async || site.api.ok("deliveries").await["items"].get(0).cloned().filter(|it| it[field] == value);
    until(&format!("its {field} is {value}"), last).await
}

fn is_signed(Received { headers, body, .. }: &Received, secret: &str) -> bool {
    let [id, at, signature] =
        ["id", "timestamp", "signature"].map(|name| headers[format!("webhook-{name}")].to_str().unwrap());
    let key = hmac::Key::new(hmac::HMAC_SHA256, &BASE64.decode(secret.strip_prefix("whsec_").unwrap()).unwrap());
    hmac::verify(
        &key,
        format!("{id}.{at}.{body}").as_bytes(),
        &BASE64.decode(signature.strip_prefix("v1,").unwrap()).unwrap(),
    )
    .is_ok()
}

async fn a_webhook_is_signed_and_tried_again_across_a_restart(mut site: Site) {
    let receiver = Receiver::start(&[503, 429]).await;
    let asked = json!({
        "url": format!("{}/hook/a-secret-path", receiver.url),
        "authorization": "Bearer a-secret-token",
        "events": ["run.failed"],
        "nodes": "name ~ '^web'",
    });
    assert_eq!(site.client("operator").put("destinations/pager", asked.to_string()).await.0, 403);
    let secret = add(&site, "pager", asked).await["secret"].as_str().unwrap().to_owned();
    for node in ["db1", "web1"] {
        site.compiler().submit(report(node, 0, failing("No space left"))).await;
    }
    until_last_delivery(&site, "outcome", "The destination answered 429").await;
    site.start_again().await;
    assert_eq!(until_last_delivery(&site, "state", "delivered").await["attempts"], 3);

    let all = receiver.all();
    assert!(
        all.len() == 3
            && all.iter().all(|it| is_signed(it, &secret) && it.headers["webhook-id"] == all[0].headers["webhook-id"])
    );
    assert_eq!(
        (&*all[2].line, all[2].headers["authorization"].to_str().unwrap()),
        ("POST /hook/a-secret-path", "Bearer a-secret-token")
    );
    assert_eq!(
        serde_json::from_str::<Value>(&all[2].body).unwrap(),
        site.api.ok("events?type=run.failed&node=web1").await["items"][0]
    );
    let shown = [
        site.api.ok("destinations").await,
        site.api.ok("deliveries").await,
        site.api.ok("/automation/destinations").await,
    ];
    for hidden in ["a-secret-path", "a-secret-token", &secret, "only the receiver"] {
        assert!(!site.has_leaked(hidden).await && !json!(shown).to_string().contains(hidden), "{hidden}");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_node_cannot_call_a_whole_channel() {
    let site = Site::start().await;
    let receiver = Receiver::start(&[307]).await;
    add(&site, "chat", json!({ "url": receiver.url, "events": ["run.*"], "format": "chat" })).await;
    site.compiler().submit(report("web1", 0, failing("<!channel> look"))).await;
    let failed = until_last_delivery(&site, "state", "failed").await;
    assert_eq!(
        (&failed["outcome"], receiver.all().len()),
        (&json!("The destination answered 307, and redirects are not followed"), 1)
    );

    site.api.post(&format!("deliveries/{}/retry", failed["id"]), json!({})).await;
    let link = format!("<{}/nodes/web1/runs/1|Open the run>", site.api.url);
    let text = format!("`run.failed` A run on web1 failed. &lt;!channel&gt; look {link}");
    assert_eq!(receiver.until_it_has(2).await[1].body, json!({ "text": text }).to_string());
    site.api.post("destinations/chat/test", json!({})).await;
    assert!(receiver.until_it_has(3).await[2].body.contains("A test from Thenward"));
    assert_eq!(
        [site.api.delete("destinations/chat").await.0, site.api.delete("destinations/chat").await.0],
        [204, 404]
    );
}

#[tokio::test]
async fn a_step_sends_its_values_as_text_and_fails_with_the_answer() {
    let site = Site::start().await;
    let receiver = Receiver::start(&[500, 200, 404]).await;
    let file = concat!(
        r#"
parameters: { host: { default: '../a b"?' } }
steps:
  tell: { http: cmdb, method: put, path: "/hosts/{{ parameters.host }}", "#,
        r#"body: { name: "{{ parameters.host }}" }, retries: 1 }"#,
    );
    assert!(site.api.run(file, "failed").await.1.to_string().contains("There is no destination “cmdb”"));
    add(&site, "cmdb", json!({ "url": format!("{}/api", receiver.url) })).await;
    site.api.run(file, "succeeded").await;
    let sent = &receiver.all()[1];
    assert_eq!((&*sent.line, &*sent.body), ("PUT /api/hosts/..%2Fa%20b%22%3F", r#"{"name":"../a b\"?"}"#));
    assert!(site.api.run(file, "failed").await.1.to_string().contains("cmdb: The destination answered 404"));
    site.api.until_state(&site.api.start_saved("w", json!({ "noop": true })).await, "succeeded").await;
    assert_eq!(receiver.all().len(), 3);
}
