//! Tests that calls to destinations and to the OIDC provider go through the config file's proxy.

use serde_json::json;

use crate::harness::receiver::Receiver;
use crate::harness::{Client, Site};

#[tokio::test]
async fn webhooks_and_oidc_use_the_proxy_apart_from_the_hosts_that_are_exempt() {
    let mut site = Site::start().await;
    let proxy = Receiver::start(&[]).await;
    let far = Receiver::start(&[]).await;
    let near = Receiver::start(&[]).await;
    site.configure(&format!(
        "[outbound]\nproxy = '{}'\nno_proxy = ['localhost']\n[oidc]\nissuer = '{}'\nclient_id = 'x'\ngroups = []",
        proxy.url.replace("//", "//ann:the-proxy-s-password@"),
        far.url
    ))
    .await;

    for (name, url) in [("far", far.url.clone()), ("near", near.url.replace("127.0.0.1", "localhost"))] {
        let destination = json!({ "url": format!("{url}/hook") });
        assert_eq!(site.api.put(&format!("destinations/{name}"), destination.to_string()).await.0, 200);
        site.api.post(&format!("destinations/{name}/test"), json!({})).await;
    }
    near.until_it_has(1).await;
    proxy.until_it_has(1).await;
    Client::new(site.ports.0, None).get("/oidc/start").await;

    let passed = proxy.all();
    let lines: Vec<_> = passed.iter().map(|request| request.line.replace(&far.url, "FAR")).collect();
    assert_eq!(lines, ["POST FAR/hook", "GET FAR/.well-known/openid-configuration"]);
    assert!(passed.iter().all(|request| request.headers.contains_key("proxy-authorization")));
    assert!(far.all().is_empty());
    assert!(!site.read("server.log").contains("the-proxy-s-password"));
}
