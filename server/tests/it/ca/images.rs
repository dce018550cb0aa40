//! Tests certificates that are baked into a machine image and shared by its nodes.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::agent::Agent;
use crate::harness::compiler::facts;
use crate::harness::{Site, column, until};

async fn declare(site: &Site, image: &str, definition: Value) {
    site.client_as(image);
    assert_eq!(site.api.put(&format!("images/{image}"), definition.to_string()).await.0, 200);
}

fn boot(site: &Site, name: &str, image: &str) -> Agent {
    let file = |name: &str| site.path(image).join(name).display().to_string();
    site.agent(name, &["--image-cert", &file("cert.pem"), "--image-key", &file("key.pem")])
}

/// Waits until `wanted` matches each image's name, the nodes that share it, and how many it has enrolled.
async fn until_used(site: &Site, wanted: Value) {
    until(&format!("the images are used as {wanted}"), async || {
        let images = site.api.ok("images").await["items"].take();
        let used =
            images.as_array().unwrap().iter().map(|it| json!([it["name"], it["sharing"]["items"], it["enrolled"]]));
        (used.collect::<Value>() == wanted).then_some(())
    })
    .await;
}

on_both_databases!(three_agents_on_one_certificate_are_three_nodes_and_rotate_to_the_next);

async fn three_agents_on_one_certificate_are_three_nodes_and_rotate_to_the_next(site: Site) {
    declare(&site, "image1", json!({ "use": "shared" })).await;
    declare(&site, "image2", json!({ "use": "shared", "role": "web" })).await;
    let mut agents = Vec::from(["web1", "web2", "web3"].map(|name| boot(&site, name, "image1")));
    until_used(&site, json!([["image1", ["web1", "web2", "web3"], 0], ["image2", [], 0]])).await;
    site.task("hello", "echo $NODE >$NODE.said");
    site.api.run("steps: { a: { nodes: image = 'image1', do: { task: hello } } }", "succeeded").await;
    assert_eq!(["web1", "web2", "web3"].map(|name| site.read(&format!("{name}.said"))).concat(), "web1\nweb2\nweb3\n");

    agents.truncate(1);
    agents.extend(["web2", "web3"].map(|name| boot(&site, name, "image2")));
    until_used(&site, json!([["image1", ["web1"], 0], ["image2", ["web2", "web3"], 0]])).await;
    assert!(site.api.page("/nodes/web1").await.contains("Shares the certificate"));
    site.api.post("certificates/image1/revoke", json!({})).await;
    site.until_presence("web1", "offline").await;
    assert_eq!(
        site.api.request_of("web1").await["verdict"]["reason"],
        "The request's image certificate image1 is no longer valid"
    );

    let shared = facts("web1", 0, json!({ "trusted": { "authenticated": "remote", "certname": "image1" } }));
    assert_eq!(site.compiler().command("replace_facts", &shared).await.0, 503);

    // When sharing ends, the image's agents get certificates of their own, which outlive the image's.
    declare(&site, "image2", json!({ "use": "enrol", "role": "web" })).await;
    until_used(&site, json!([["image1", ["web1"], 0], ["image2", [], 2]])).await;
    site.api.post("certificates/image2/revoke", json!({})).await;
    site.api.run("steps: { a: { nodes: role = 'web', do: { task: hello } } }", "succeeded").await;
    assert_eq!(column(&site.api.ok("nodes").await["items"], "presence"), ["offline", "online", "online"]);
}

#[tokio::test]
async fn a_shared_certificate_never_takes_over_a_node_that_has_its_own() {
    let site = Site::start().await;
    declare(&site, "image", json!({ "use": "shared", "names": "*1" })).await;
    let image = site.client_as("image");
    let compiler = site.compiler();
    let _own = site.node("db1").await;
    let seen = |node, holder| facts(node, 0, json!({ "trusted": { "authenticated": "remote", "certname": holder } }));
    compiler.submit(seen("old1", "old1")).await;
    for (name, why) in
        [("db1", "of its own"), ("old1", "of its own"), ("web2", "only for *1"), ("127.0.0.1", "a server's name")]
    {
        for (status, said) in
            [image.connect_as(name).await, compiler.command("replace_facts", &seen(name, "image")).await]
        {
            assert!(status >= 400 && said.as_str().unwrap().contains(why), "{name}: {said}");
        }
    }
    assert_eq!(compiler.command("replace_facts", &seen("db1", "undeclared")).await.0, 503);
    assert!(site.api.page("/nodes/db1").await.contains("The certificate undeclared may not be used for db1"));

    site.api.put("roles/vault", "{ protected: true, match: name ~ '^vault' }").await;
    compiler.submit(seen("vault1", "undeclared")).await;
    let node = site.api.ok("nodes/vault1").await;
    assert_eq!(json!([node["image"], node["role"]]), json!(["undeclared", null]));

    let _sharer = boot(&site, "web1", "image");
    site.until_presence("web1", "online").await;
    site.command(&["cert", "issue", "web1", "--out", "elsewhere"]);
    site.until_presence("web1", "offline").await;
}

#[tokio::test]
async fn an_image_that_only_enrols_can_do_nothing_else() {
    let site = Site::start().await;
    declare(&site, "image", json!({ "use": "enrol" })).await;
    let image = site.client_as("image");
    let own_facts = json!({ "trusted": { "authenticated": "remote", "certname": "image" } });
    assert_eq!([image.connect_as("web1").await.0, image.connect_as("image").await.0], [403; 2]);
    assert_eq!(image.ca(Method::POST, "certificate_renewal", "").await.0, 403);
    assert_eq!(image.post("/data-collector/v0", json!({})).await.0, 401);
    assert_eq!(site.compiler().command("replace_facts", &facts("image", 0, own_facts)).await.0, 503);
    assert_eq!(site.api.put("images/puppet.lab.test", r#"{"use": "enrol"}"#).await.0, 409);
    assert_eq!([site.api.delete("images/image").await.0, site.api.delete("images/image").await.0], [204, 404]);
}
