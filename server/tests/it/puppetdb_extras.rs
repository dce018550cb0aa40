//! The less common parts of PuppetDB's API. `scripts/lab/differential` compares them with PuppetDB itself.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::compiler::{PLAIN_REFUSALS, facts, failing, minutes_ago, report};
use crate::harness::{Client, Site};

on_both_databases!(an_archive_is_imported_whole_or_not_at_all);

/// Sends a command with no parameters in its URL, as Foreman does.
async fn send_wrapped(client: &Client, command: &str, version: u8, payload: Value) -> u16 {
    client.post("/pdb/cmd/v1", json!({ "command": command, "version": version, "payload": payload })).await.0
}

async fn import(client: &Client, archive: &[u8]) -> (u16, Value) {
    let head = b"--b\r\nContent-Disposition: form-data; name=\"archive\"; filename=\"a.tgz\"\r\n\r\n";
    let request = client.request(Method::POST, "/pdb/admin/v1/archive");
    let body = [head, archive, b"\r\n--b--\r\n"].concat();
    client.send(request.header("content-type", "multipart/form-data; boundary=b").body(body)).await
}

async fn an_archive_is_imported_whole_or_not_at_all(site: Site) {
    let puppet = site.compiler();
    for node in ["db1", "web1"] {
        puppet.submit(facts(node, 9, json!({ "disks": [{ "role": node }] }))).await;
        puppet.submit(report(node, 5, failing("No space left"))).await;
    }
    let inputs = json!({ "certname": "db1", "catalog_uuid": "a", "inputs": [["hiera", "port"]] });
    assert_eq!(send_wrapped(&puppet, "replace catalog inputs", 1, inputs).await, 200);
    let expiration = json!({ "certname": "db1", "expire": { "facts": false }, "producer_timestamp": minutes_ago(1) });
    assert_eq!(send_wrapped(&puppet, "configure expiration", 1, expiration).await, 200);
    let archive = puppet.request(Method::GET, "/pdb/admin/v1/archive").send().await.unwrap().bytes().await.unwrap();

    let other = Site::start().await;
    let (status, why) = import(&other.compiler(), &archive[..archive.len() - 4]).await;
    assert!(status == 400 && why.as_str().unwrap().contains("puppetdb-bak/reports/web1-"), "{status} {why}");
    assert_eq!(other.compiler().pql("nodes {}").await, json!([]));

    let empty = thenward_wire::archive::Writer::new(chrono::Utc::now()).unwrap().finish().unwrap();
    let (status, why) = import(&other.compiler(), &empty).await;
    assert!(status == 400 && why.as_str().unwrap().contains("holds no data"), "{status} {why}");

    for _ in 0..2 {
        assert_eq!(import(&other.compiler(), &archive).await, (200, json!({ "ok": true, "commands": 6 })));
    }
    for (query, expected) in [
        (r#"inventory[certname] { facts.disks.match("\d+").role = "db1" }"#, json!([{ "certname": "db1" }])),
        (r#"inventory[certname] { !(facts.absent.match(".*") = "x") }"#, json!([])),
        ("catalog_input_contents[certname, name] {}", json!([{ "certname": "db1", "name": "port" }])),
        ("nodes[certname] { expires_facts = false }", json!([{ "certname": "db1" }])),
        ("reports[hash, logs] { order by certname }", puppet.pql("reports[hash, logs] { order by certname }").await),
    ] {
        assert_eq!(other.compiler().pql(query).await, expected, "{query}");
    }
}

#[tokio::test]
async fn a_deactivator_may_only_deactivate_and_a_refused_compiler_is_named_on_the_overview() {
    let mut site = Site::start().await;
    site.configure(&format!("{PLAIN_REFUSALS}[server]\ndeactivators = ['foreman']")).await;
    site.compiler().submit(facts("web1", 9, json!({}))).await;
    let (foreman, unnamed) = (site.client_as("foreman"), site.client_as("puppet2"));
    assert_eq!(send_wrapped(&foreman, "replace facts", 5, facts("web2", 1, json!({}))).await, 403);
    assert_eq!(foreman.get("/pdb/query/v4/nodes").await.0, 403);
    assert_eq!(send_wrapped(&unnamed, "deactivate node", 3, json!({ "certname": "web1" })).await, 403);
    assert_eq!(send_wrapped(&foreman, "deactivate node", 3, json!({ "certname": "web1" })).await, 200);
    assert_eq!(site.compiler().ok("/pdb/query/v4/nodes").await, json!([]));
    assert!(site.api.page("/").await.contains("puppet2 is refused, because it is not named as a compiler"));
}

#[tokio::test]
async fn a_token_connects_a_puppet_server_with_its_own_ca_until_it_disconnects() {
    use crate::harness::{site_ca, until};

    let site = Site::start().await;
    let (root, ca) = site_ca::authorities();
    let chain = ca.pem() + &root.pem();
    let own = site_ca::identity(&ca, "localhost", 3);
    let crl = site_ca::crl(&ca, &[]) + &site_ca::crl(&root, &[]);
    let mut request = json!({
        "compiler": "puppet9",
        "is_trial": false,
        "ca": { "url": site.fleet_url(), "chain": chain, "crl": crl, "certificate": own, "key": "" },
    });
    let mut client = site.anonymous();
    assert_eq!(client.post("/connect/v1", request.clone()).await.0, 401);
    client.token = site.api.post("connection-tokens", json!({})).await.1["token"].as_str().map(str::to_owned);
    assert_eq!(client.post("/connect/v1", request.clone()).await.0, 400);
    request["ca"]["key"] = own.into();
    assert_eq!(client.post("/connect/v1", request).await.0, 204);

    let puppet = Client::secure(site.fleet_url(), &chain, Some(site_ca::identity(&ca, "puppet9", 4) + &ca.pem()));
    let until_status = async |wanted: u16| {
        let answer = async || puppet.request(Method::GET, "/pdb/query/v4/nodes").send().await.ok();
        until("the server has restarted", async || answer().await.filter(|it| it.status() == wanted)).await
    };
    until_status(200).await;
    assert_eq!(puppet.delete("/connect/v1").await.0, 204);
    until_status(403).await;
    assert_eq!(site.api.ok("audit?search=puppet9%20disconnected").await["items"].as_array().unwrap().len(), 1);
}
