//! Calls every route as every kind of caller, and compares the outcomes with `routes.txt`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use reqwest::{Certificate, Identity, Method};
use serde_json::json;

use crate::harness::access::PASSWORD;
use crate::harness::compiler::{COMPILER, PLAIN_REFUSALS};
use crate::harness::{BINARY, Site};

const METHODS: [Method; 5] = [Method::GET, Method::PUT, Method::POST, Method::PATCH, Method::DELETE];
/// A form with enough fields for any action to reach its authorization check. Nothing that it names exists.
const FORM: &str = "name=x&node=x&step=x&role=x&login=x&address=x&selector=name%3D'x'&source=x&yaml=x:&note=&key=k\
    &id=999&execution=999&job=00000000-0000-0000-0000-000000000000&from=0&version=1&based_on=0\
    &fingerprint=x&decision=reject&control=pause&approved=true&verdict=failed&remedy=skip\
    &to=y&discard=false&format=json\
    &subscriptions=on&access=viewer&secret=x&password=x&current=x&next=/&workflow=x&path=x&kind=x";

struct Expectation {
    allowed: Vec<&'static str>,
    body: &'static str,
}

struct Caller {
    kind: &'static str,
    http: reqwest::Client,
    token: Option<String>,
}

/// Reads the expected outcomes, keyed by "LISTENER METHOD PATH".
fn expectations() -> BTreeMap<String, Expectation> {
    let mut all = BTreeMap::new();
    let mut heading = ("", "");
    for line in include_str!("../../../src/listeners/routes.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if let Some(inside) = line.strip_prefix('[') {
            heading = inside.trim_end_matches(']').split_once(": ").unwrap();
            continue;
        }
        let mut words = line.splitn(3, ' ');
        let methods = words.next().unwrap();
        let path = words.next().unwrap();
        let body = words.next().unwrap_or_default();
        for method in methods.split(',') {
            let expectation = Expectation { allowed: heading.1.split(' ').collect(), body };
            assert!(all.insert(format!("{} {method} {path}", heading.0), expectation).is_none(), "twice: {line}");
        }
    }
    all
}

impl Caller {
    fn new(site: &Site, kind: &'static str, holder: Option<&str>, token: Option<String>) -> Self {
        let builder =
            reqwest::Client::builder().no_proxy().cookie_store(true).redirect(reqwest::redirect::Policy::none());
        let builder = builder
            .tls_built_in_root_certs(false)
            .add_root_certificate(Certificate::from_pem(site.read("data/ca.pem").as_bytes()).unwrap());
        let builder = holder.iter().fold(builder, |builder, name| {
            site.client_as(name);
            let pem = site.read(&format!("{name}/key.pem")) + &site.read(&format!("{name}/cert.pem"));
            builder.identity(Identity::from_pem(pem.as_bytes()).unwrap())
        });
        Self { kind, http: builder.build().unwrap(), token }
    }

    /// Sends a request, and returns its status and whether the caller was refused for who they are.
    async fn ask(&self, method: &Method, url: &str, body: &str) -> (u16, bool) {
        let is_form = url.contains("/actions/") && !body.starts_with('{');
        let body = if is_form && body.is_empty() { FORM } else { body };
        let media = if is_form { "application/x-www-form-urlencoded" } else { "application/json" };
        let mut request = self.http.request(method.clone(), url).header("content-type", media);
        if url.contains("/agent/v1/") {
            let upgrade = [
                // The server closes the connection after it has refused an upgrade, so it must not be used again.
                ("connection", "upgrade, close"),
                ("upgrade", "websocket"),
                ("sec-websocket-version", "13"),
                ("sec-websocket-key", "a2V5"),
                ("thenward-protocol", "1"),
            ];
            request = upgrade.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        }
        let request = if method == Method::GET { request } else { request.body(body.to_owned()) };
        let response = self.token.iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await.unwrap();
        let status = response.status().as_u16();
        let is_sent_away = response
            .headers()
            .get("location")
            .is_some_and(|to| status == 303 && to.as_bytes().starts_with(b"/sign-in"));
        let text = if status == 101 { String::new() } else { response.text().await.unwrap() };
        let is_about_what_was_typed = ["do not match", "This link has been used", "only your own workflows"]
            .iter()
            .any(|words| text.contains(words));
        (status, is_sent_away || ([401, 403].contains(&status) && !is_about_what_was_typed))
    }
}

fn sample(path: &str) -> String {
    let value = |part| match part {
        "{id}" => "999",
        "{version}" => "1",
        "{job}" => "00000000-0000-0000-0000-000000000000",
        "{ca}" => "ca",
        _ if str::starts_with(part, '{') => "x",
        _ => part,
    };
    path.split('/').map(value).collect::<Vec<_>>().join("/")
}

#[tokio::test]
async fn every_route_has_a_stated_audience_and_serves_no_other() {
    let mut site = Site::start().await;
    let limited = |limit: &str, value| json!({ "access": "operator", limit: value });
    let levels = ["viewer", "approver", "operator", "signer", "admin"];
    let users = levels.map(|access| (access, json!({ "access": access })));
    let users = [
        &users[..],
        &[("of-nodes", limited("nodes", json!("role = 'web'"))), ("of-workflows", limited("workflows", json!(["x"])))],
    ]
    .concat();
    for (name, rights) in &users {
        site.user(&format!("{name}-user"), rights.clone()).await;
    }
    site.api.put("images/image", r#"{ "use": "enrol" }"#).await;
    let token = site.api.token.clone();
    site.write("config.toml", PLAIN_REFUSALS);
    let web = site.secure_web().await;

    // The node's name is the one that stands in for every `{name}`.
    let strangers = || [Caller::new(&site, "nobody", None, None), Caller::new(&site, "node", Some("x"), None)];
    let mut operators = Vec::from(strangers());
    for (name, _) in users {
        let user = Caller::new(&site, name, None, None);
        let form = format!("name={name}-user&password={PASSWORD}&next=/");
        user.ask(&Method::POST, &format!("{web}/actions/sign-in"), &form).await;
        operators.push(user);
    }
    let mut fleets = Vec::from(strangers());
    fleets.extend(
        [("reader", "bolt"), ("compiler", COMPILER), ("image", "image")]
            .map(|(kind, name)| Caller::new(&site, kind, Some(name), None)),
    );
    fleets.push(Caller::new(&site, "admin", None, token.clone()));

    let listed = String::from_utf8(Command::new(BINARY).arg("routes").output().unwrap().stdout).unwrap();
    let mut routes: Vec<_> = listed.lines().map(|line| line.split_once(' ').unwrap()).collect();
    // The routes that change who a caller is go last.
    routes.sort_by_key(|(_, path)| {
        (path.ends_with("/sign-out"), path.contains("/certificate_status/") || path.ends_with("/clean"))
    });
    let mut expectations = expectations();
    let mut faults = BTreeSet::new();
    let prober = Caller::new(&site, "", None, None);
    for (listener, path) in routes {
        let (callers, base) = if listener == "fleet" { (&fleets, site.fleet_url()) } else { (&operators, web.clone()) };
        let url = base + &sample(path);
        for method in &METHODS {
            let route = format!("{listener} {method} {path}");
            let Some(Expectation { allowed, body }) = expectations.remove(&route) else {
                if prober.ask(method, &url, "").await.0 != 405 {
                    faults.insert(format!("{route}: routes.txt does not say who may use it"));
                }
                continue;
            };
            for caller in callers {
                let (status, is_refused) = caller.ask(method, &url, body).await;
                if status >= 500
                    || status == 405
                    || is_refused == allowed.iter().any(|kind| [caller.kind, "anyone"].contains(kind))
                {
                    faults.insert(format!("{route}: {} got {status}", caller.kind));
                }
            }
        }
    }
    faults.extend(expectations.into_keys().map(|route| format!("{route}: no router has it")));
    assert!(faults.is_empty(), "\n{}", Vec::from_iter(faults).join("\n"));
}
