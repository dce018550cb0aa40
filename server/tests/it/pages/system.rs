//! What every page and form has in common.

use reqwest::Method;
use serde_json::json;

use crate::harness::Site;

#[tokio::test]
async fn a_form_that_is_sent_twice_acts_once_and_gets_the_same_answer() {
    let site = Site::start().await;
    let send = async |token: &str| {
        let form = site.api.form("make-chef-token", &[("_once", token), ("node", "web1")]);
        form.send().await.unwrap().text().await.unwrap()
    };
    let tokens = async || site.api.ok("sources").await["chef_tokens"].as_array().unwrap().len();

    let (first, second) = tokio::join!(send("a"), send("a"));
    assert!(first.contains("thc_"), "{first}");
    assert_eq!(first, second);
    assert_eq!(tokens().await, 1);

    assert_ne!(send("b").await, first);
    assert_eq!(tokens().await, 2);
}

#[tokio::test]
async fn times_are_in_the_zone_that_the_browser_names() {
    let site = Site::start().await;
    site.api.post("chef-tokens", json!({})).await;
    let page_in = async |zone: &str| {
        let request = site.api.request(Method::GET, "/sources").header("cookie", format!("a=b; thenward-zone={zone}"));
        request.send().await.unwrap().text().await.unwrap()
    };
    assert!(page_in("Asia/Tokyo").await.contains(r#" JST">"#));
    assert!(page_in("Nowhere/Known").await.contains(r#" UTC">"#));
}

#[tokio::test]
async fn an_address_may_end_in_a_slash_and_an_unknown_one_is_not_found() {
    let site = Site::start().await;
    let location = async |path: &str| {
        let response = site.api.request(Method::GET, path).send().await.unwrap();
        response.headers()["location"].to_str().unwrap().to_owned()
    };
    assert_eq!(location("/sources/?a=b").await, "/sources?a=b");
    assert_eq!(location("//other.test/").await, "/");
    assert_eq!(site.api.get("/nowhere").await.0, 404);
}
