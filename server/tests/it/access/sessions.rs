//! Tests signing in and out, the throttling of password guesses, and the refusal of cross-site requests.

use reqwest::Method;

use crate::harness::access::PASSWORD;
use crate::harness::{Client, Site};

async fn create_admin(site: &Site) -> (Client, String) {
    site.until_file_has("stdout", "secret=").await;
    let secret = site.read("stdout").trim().rsplit('=').next().unwrap().to_owned();
    let browser = Client::new(site.ports.0, None);
    let created = browser
        .send(browser.form("create-first-admin", &[("secret", &secret), ("name", "Ops"), ("password", PASSWORD)]))
        .await;
    assert_eq!(created.0, 303, "{created:?}");
    (browser, secret)
}

async fn sign_in(browser: &Client, password: &str) -> u16 {
    browser.send(browser.form("sign-in", &[("name", "ops"), ("password", password), ("next", "/nodes")])).await.0
}

on_both_databases!(a_session_lasts_from_signing_in_to_signing_out);

async fn a_session_lasts_from_signing_in_to_signing_out(mut site: Site) {
    let (browser, _) = create_admin(&site).await;
    site.start_again().await;
    assert_eq!(browser.get("/nodes").await.0, 200);
    browser.send(browser.form("sign-out", &[])).await;
    assert_eq!((browser.get("/nodes").await.0, browser.get("nodes").await.0), (303, 401));
    assert_eq!(sign_in(&browser, "wrong password").await, 401);
    assert_eq!(sign_in(&browser, PASSWORD).await, 303);
    assert_eq!(browser.get("nodes").await.0, 200);
}

#[tokio::test]
async fn the_first_admin_s_link_works_once_and_no_secret_is_logged() {
    let site = Site::start().await;
    let stranger = Client::new(site.ports.0, None);
    let attempt = async |secret: &str| {
        stranger
            .send(stranger.form("create-first-admin", &[("secret", secret), ("name", "x"), ("password", PASSWORD)]))
            .await
            .0
    };
    assert_eq!(attempt("guess").await, 403);
    let (_, secret) = create_admin(&site).await;
    assert_eq!((attempt(&secret).await, attempt("").await), (403, 403));

    let told = site.read("server.log") + &site.api.get("events").await.1.to_string();
    assert!([&secret, PASSWORD, site.api.token.as_ref().unwrap()].iter().all(|secret| !told.contains(secret)));
}

#[tokio::test]
async fn guessing_passwords_is_slowed_down() {
    let site = Site::start().await;
    let (browser, _) = create_admin(&site).await;
    let statuses = futures_util::future::join_all([(); 16].map(|()| sign_in(&browser, "a wrong guess"))).await;
    assert!(statuses.contains(&429) && statuses.contains(&401), "{statuses:?}");
}

#[tokio::test]
async fn another_site_cannot_act_with_a_user_s_cookie() {
    let site = Site::start().await;
    let (browser, _) = create_admin(&site).await;
    let fields = [("name", "w"), ("based_on", "0"), ("source", "steps: { a: { nodes: role = 'a', do: converge } }")];
    for (header, value, status) in [
        ("origin", "http://other.test", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", browser.url.as_str(), 303),
    ] {
        assert_eq!(
            browser.send(browser.form("save-workflow", &fields).header(header, value)).await.0,
            status,
            "{value}"
        );
    }
    assert_eq!(
        browser.send(browser.request(Method::DELETE, "workflows/w").header("sec-fetch-site", "cross-site")).await.0,
        403
    );
}
