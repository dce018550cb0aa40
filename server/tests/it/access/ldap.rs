//! Tests signing in through a real slapd, over TLS.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::access::PASSWORD;
use crate::harness::slapd::{SEARCH_DN, SEARCH_PASSWORD, Slapd, group_dn};
use crate::harness::{Client, Site, free_port, until};

const DIRECTORY_PASSWORD: &str = "known to the directory";

on_both_databases!(a_change_in_the_directory_holds_during_a_session);

/// Starts a directory in which each of `admins` is in the group `platform`, and gives their DNs.
async fn directory(site: &Site, admins: &[&str]) -> (Slapd, Vec<String>) {
    let mut slapd = Slapd::start(site).await;
    slapd.add_group("platform").await;
    slapd.add_group("readers").await;
    let mut dns = Vec::new();
    for uid in admins {
        let dn = slapd.add_person(uid, DIRECTORY_PASSWORD).await;
        slapd.join("platform", &dn).await;
        dns.push(dn);
    }
    (slapd, dns)
}

fn config(urls: &[&str], more: &str) -> String {
    format!(
        r#"
        [sign_in]
        recheck = "1s"
        [ldap]
        urls = {urls:?}
        ca_file = "ldap/ca.pem"
        bind_dn = "{SEARCH_DN}"
        bind_password = "{SEARCH_PASSWORD}"
        user_base = "ou=people,dc=test"
        group_base = "ou=groups,dc=test"
        groups = [{{ name = "platform", access = "admin" }}, {{ name = "{}", access = "viewer" }}]
        {more}"#,
        group_dn("readers")
    )
}

/// Submits the sign-in form in a new browser, and gives the browser or else the status and the page.
async fn sign_in(site: &Site, name: &str, password: &str) -> Result<Client, (u16, String)> {
    let browser = Client::new(site.ports.0, None);
    match browser.send(browser.form("sign-in", &[("name", name), ("password", password)])).await {
        (303, _) => Ok(browser),
        (status, page) => Err((status, page.to_string())),
    }
}

async fn assert_refused(site: &Site, name: &str, password: &str, status: u16, why: &str) {
    let (answered, page) = sign_in(site, name, password).await.err().unwrap_or_else(|| panic!("{name} got in"));
    assert!(answered == status && page.contains(why), "{name}: {answered} {page}");
}

async fn user_names(site: &Site) -> Vec<String> {
    let users = site.api.ok("users").await;
    users["items"].as_array().unwrap().iter().map(|user| user["name"].as_str().unwrap().to_owned()).collect()
}

async fn until_status(client: &Client, path: &str, status: u16) {
    until(&format!("{path} answers {status}"), async || (client.get(path).await.0 == status).then_some(())).await;
}

async fn until_doctor_says(site: &Site, text: &str) {
    until(text, async || site.command_output(&["doctor", "--config=config.toml"]).1.contains(text).then_some(())).await;
}

#[tokio::test]
async fn only_the_right_password_of_a_member_signs_in() {
    let mut site = Site::start().await;
    let (mut slapd, _) = directory(&site, &["ann", "local", "o'neil", "o+neil", "Zoë (ops)"]).await;
    slapd.add_person("outsider", DIRECTORY_PASSWORD).await;
    site.user("local", json!({ "access": "viewer" })).await;
    let down = format!("ldaps://localhost:{}", free_port());
    site.configure(&config(&[&down, &slapd.ldaps_url], "")).await;

    for (name, password) in [("ann", "wrong"), ("ann", ""), ("ann", "\0"), ("nobody", DIRECTORY_PASSWORD)] {
        assert_refused(&site, name, password, 401, "do not match").await;
    }
    for name in ["*", "an*", "ann)(uid=*", "ann\\", "", "local"] {
        assert_refused(&site, name, DIRECTORY_PASSWORD, 401, "do not match").await;
    }
    // The directory ignores the width of a letter, so this finds its own `local`.
    assert_refused(&site, "ｌocal", DIRECTORY_PASSWORD, 403, "belongs to another user").await;
    assert_refused(&site, "outsider", DIRECTORY_PASSWORD, 403, "No group of outsider has any access").await;
    assert_eq!(user_names(&site).await, ["local"]);

    let ann = sign_in(&site, " Ann ", DIRECTORY_PASSWORD).await.unwrap();
    let user = ann.ok("users/ann").await;
    assert_eq!([&user["sign_in"], &user["rights"]["access"]], ["ldap", "admin"]);
    assert!(ann.page("/account").await.contains("Change it in your directory"));
    for name in ["o'neil", "o+neil", "Zoë (ops)"] {
        sign_in(&site, name, DIRECTORY_PASSWORD).await.unwrap();
    }
    assert_eq!(user_names(&site).await.len(), 5);
    let records = site.read("server.log") + &site.api.ok("audit").await.to_string();
    assert!(!records.contains(DIRECTORY_PASSWORD) && !records.contains(SEARCH_PASSWORD));
}

async fn a_change_in_the_directory_holds_during_a_session(mut site: Site) {
    let (mut slapd, dns) = directory(&site, &["ann", "bob", "cat"]).await;
    site.configure(&config(&[&slapd.ldap_url], "membership = 'member_of'")).await;
    let ann = sign_in(&site, "ann", DIRECTORY_PASSWORD).await.unwrap();
    let bob = sign_in(&site, "bob", DIRECTORY_PASSWORD).await.unwrap();
    sign_in(&site, "cat", DIRECTORY_PASSWORD).await.unwrap();
    let (status, made) = bob.post("tokens", json!({ "name": "bobs", "rights": { "access": "admin" } })).await;
    assert_eq!(status, 201, "{made}");
    let token = Client::new(site.ports.0, made["token"].as_str().map(str::to_owned));
    token.ok("nodes").await;

    slapd.rename(&dns[2], "uid=catherine").await;
    slapd.join("readers", &dns[0]).await;
    slapd.leave("platform", &dns[0]).await;
    slapd.delete(&dns[1]).await;
    until_status(&ann, "users", 403).await;
    ann.ok("nodes").await;
    until_status(&bob, "nodes", 401).await;
    assert_eq!(token.get("nodes").await.0, 401);

    slapd.leave("readers", &dns[0]).await;
    until_status(&ann, "nodes", 401).await;
    sign_in(&site, "catherine", DIRECTORY_PASSWORD).await.unwrap();
    assert_eq!(user_names(&site).await, ["cat"]);
    let removals = site.api.ok("audit?action=user.removed").await;
    let actors: Vec<&Value> = removals["items"].as_array().unwrap().iter().map(|entry| &entry["actor"]).collect();
    assert_eq!(actors, ["(LDAP)", "(LDAP)"]);
}

#[tokio::test]
async fn a_directory_that_does_not_answer_refuses_its_users_and_removes_nobody() {
    let mut site = Site::start().await;
    let (mut slapd, _) = directory(&site, &["ann"]).await;
    site.user("local", json!({ "access": "viewer" })).await;
    site.configure(&config(&[&slapd.ldaps_url], "")).await;
    let ann = sign_in(&site, "ann", DIRECTORY_PASSWORD).await.unwrap();
    until_doctor_says(&site, "returns users and every configured group").await;

    slapd.process.signal(Signal::STOP);
    site.configure(&config(&[&slapd.ldaps_url], "timeout = '1s'")).await;
    assert_refused(&site, "ann", DIRECTORY_PASSWORD, 502, "only local users can sign in").await;
    site.until_file_has("server.log", "did not answer within 1s").await;
    slapd.process.kill();
    until_doctor_says(&site, "The groups of ann cannot be confirmed").await;
    sign_in(&site, "local", PASSWORD).await.unwrap();
    assert_eq!(ann.ok("users/ann").await["rights"]["access"], "admin");
}

#[tokio::test]
async fn a_wrong_setting_is_named_and_removes_nobody() {
    let mut site = Site::start().await;
    let (mut slapd, dns) = directory(&site, &["ann"]).await;
    // While her first group is missing, the second must not demote her.
    slapd.join("readers", &dns[0]).await;
    let right = config(&[&slapd.ldap_url], "");
    site.configure(&right).await;
    sign_in(&site, "ann", DIRECTORY_PASSWORD).await.unwrap();

    for (setting, mistake, cause) in [
        (SEARCH_PASSWORD, "mistyped", "refuses the search account"),
        ("ldap/ca.pem", "data/ca.pem", "from a CA that is not trusted"),
        ("localhost", "127.0.0.1", "among its alternative names"),
        ("ou=people", "ou=staff", "shows no user under ou=staff"),
        ("platform", "plattform", "does not show plattform"),
    ] {
        site.configure(&right.replace(setting, mistake)).await;
        site.until_file_has("server.log", cause).await;
        assert!(sign_in(&site, "ann", DIRECTORY_PASSWORD).await.is_err(), "{mistake}");
        assert_eq!(user_names(&site).await, ["ann"], "{mistake}");
    }
    until_doctor_says(&site, "shows no group, or several, for plattform").await;
}
