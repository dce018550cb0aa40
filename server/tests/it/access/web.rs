//! Tests the operator listener: TLS, trusted proxies, the content security policy and slow clients.

use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::access::PASSWORD;
use crate::harness::{Client, Site, until};

async fn sign_in(browser: &Client, forwarded_for: &str) -> reqwest::header::HeaderMap {
    let form = browser.form("sign-in", &[("name", "ops"), ("password", PASSWORD), ("next", "/")]);
    form.header("x-forwarded-for", forwarded_for).send().await.unwrap().headers().clone()
}

#[tokio::test]
async fn with_tls_cookies_are_secure_and_a_renewed_certificate_is_taken_up() {
    let mut site = Site::start().await;
    site.user("ops", json!({ "access": "viewer" })).await;
    let url = site.secure_web().await;
    let mut browser = Client::secure(url.clone(), &site.read("data/ca.pem"), None);
    browser.token.clone_from(&site.api.token);
    assert!(site.ask(&browser, &["nodes", "list", "--ca-file", "data/ca.pem"]).1.starts_with("NAME"));
    assert!(
        browser
            .request(Method::GET, "/healthz")
            .send()
            .await
            .unwrap()
            .headers()
            .contains_key("strict-transport-security")
    );

    let renewed = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    site.write("web/key.pem", &renewed.signing_key.serialize_pem());
    site.write("web/cert.pem", &renewed.cert.pem());
    let trusting = Client::secure(url, &renewed.cert.pem(), None);
    until("the new one is shown", async || trusting.request(Method::GET, "/healthz").send().await.ok()).await;
}

#[tokio::test]
async fn a_proxy_is_believed_only_if_it_is_named() {
    let mut site = Site::start().await;
    let browser = site.user("ops", json!({ "access": "viewer" })).await;
    let newest = async |site: &Site| site.api.ok("audit").await["items"][0]["address"].take();
    assert!(!sign_in(&browser, "192.0.2.7").await["set-cookie"].to_str().unwrap().contains("Secure"));
    assert_eq!(newest(&site).await, "127.0.0.1");

    site.configure("[web]\nurl = \"https://thenward.test/\"\nproxies = [\"127.0.0.1\", \"10.0.0.0/8\"]").await;
    let headers = sign_in(&browser, "198.51.100.1, 192.0.2.7:4711, 10.1.2.3").await;
    let cookie = headers["set-cookie"].to_str().unwrap();
    assert!(
        cookie.starts_with("__Host-")
            && ["Secure", "HttpOnly", "SameSite=Lax"].iter().all(|word| cookie.contains(word)),
        "{cookie}"
    );
    assert_eq!(newest(&site).await, "192.0.2.7");
}

#[tokio::test]
async fn only_a_page_s_own_scripts_may_run() {
    let site = Site::start().await;
    let policy = async |path: &str| {
        let response = site.api.request(Method::GET, path).send().await.unwrap();
        (response.headers()["content-security-policy"].to_str().unwrap().to_owned(), response.text().await.unwrap())
    };
    let (for_page, page) = policy("/nodes").await;
    assert!(for_page.starts_with("default-src 'none'"), "{for_page}");
    assert!(for_page.ends_with("script-src 'self' 'wasm-unsafe-eval'"), "{for_page}");
    assert_eq!(page.matches("<script").count(), page.matches(r#"<script type="module" src="/assets/"#).count());
    assert!(!policy("nodes").await.0.contains("script-src"));
}

#[tokio::test]
async fn slow_clients_are_hung_up_on_and_make_room() {
    let mut site = Site::start().await;
    site.configure("[web]\npatience = \"1s\"\nmax_connections = 2").await;
    let authorization = format!("authorization: Bearer {}", site.api.token.as_ref().unwrap());
    let mut dawdlers = Vec::new();
    for start in [
        "GET /healthz HTTP/1.1\r\nhost".into(),
        format!("PUT /api/v1/workflows/w HTTP/1.1\r\n{authorization}\r\ncontent-length: 9\r\n\r\nste"),
    ] {
        let mut stream = TcpStream::connect(("127.0.0.1", site.ports.0)).await.unwrap();
        stream.write_all(String::as_bytes(&start)).await.unwrap();
        dawdlers.push(stream);
    }
    site.api.ok("nodes").await;
    let mut told = String::new();
    for mut stream in dawdlers {
        stream.read_to_string(&mut told).await.unwrap();
    }
    assert!(told.contains("it took over 1 s to arrive"), "{told}");
}

#[tokio::test]
async fn a_download_over_http_1_0_states_its_length() {
    let site = Site::start().await;
    let token = site.api.token.as_ref().unwrap();
    for (path, content_type) in [("nodes.csv", "text/csv"), ("prometheus-targets", "application/json")] {
        let mut stream = TcpStream::connect(("127.0.0.1", site.ports.0)).await.unwrap();
        let request = format!("GET /api/v1/{path} HTTP/1.0\r\nauthorization: Bearer {token}\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(&format!("content-type: {content_type}")), "{response}");
        assert!(head.lines().any(|line| line == format!("content-length: {}", body.len())), "{response}");
        assert!(head.starts_with("HTTP/1.0 200"), "{response}");
        assert_eq!(body, site.api.request(Method::GET, path).send().await.unwrap().text().await.unwrap());
    }
}
