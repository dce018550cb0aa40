//! PuppetDB's commands: who may send them, their order, and what real nodes put in them.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::compiler::*;
use crate::harness::{Site, column};

on_both_databases!(
    late_and_repeated_commands_do_no_harm,
    a_deactivated_node_s_exports_go_until_it_reports_again,
    odd_names_keys_bytes_and_clocks_are_kept_and_shown_as_text,
    what_was_acknowledged_survives_a_kill,
);

async fn late_and_repeated_commands_do_no_harm(site: Site) {
    let puppet = site.compiler();
    for age in [10, 40, 10] {
        puppet.submit(facts("web1", age, json!({ "age": age }))).await;
        puppet.submit(catalog("web1", age, json!([export(&format!("at {age}"), "web")]))).await;
        puppet.submit(report("web1", age, if age == 40 { failing("old news") } else { json!({}) })).await;
    }
    puppet.submit(deactivation("web1", 20)).await;
    let node = site.api.ok("nodes/web1").await;
    assert_eq!(
        (&node["facts"], &node["state"], &node["deactivated_at"]),
        (&json!({ "age": 10 }), &json!("unchanged"), &Value::Null)
    );
    assert_eq!(column(&site.api.ok("nodes/web1/runs").await["items"], "state"), ["unchanged", "failed"]);
    assert_eq!(puppet.collect("lb", "Member", "web").await, ["at 10"]);
    let events = site.api.ok("events").await;
    let about_web1 =
        events["items"].as_array().unwrap().iter().filter(|event| event["node"] == "web1").cloned().collect();
    assert_eq!(column(&about_web1, "type"), ["node.seen", "exports.changed", "node.joined"]);
}

async fn a_deactivated_node_s_exports_go_until_it_reports_again(site: Site) {
    let puppet = site.compiler();
    puppet.submit(catalog("web1", 30, json!([export("web1", "web")]))).await;
    puppet.submit(deactivation("web1", 20)).await;
    puppet.submit(report("web1", 25, json!({}))).await;
    assert_eq!((puppet.pql("resources {}").await, &site.api.ok("nodes").await["total"]), (json!([]), &json!(0)));
    assert!(site.api.page("/nodes/web1").await.contains("Deactivated at"));
    puppet.submit(facts("web1", 5, json!({}))).await;
    assert_eq!(puppet.collect("lb", "Member", "web").await, ["web1"]);
}

async fn odd_names_keys_bytes_and_clocks_are_kept_and_shown_as_text(site: Site) {
    let puppet = site.compiler();
    let name = "Büro <b>/1?";
    let path = "B%C3%BCro%20%3Cb%3E%2F1%3F";
    let sent = facts(
        name,
        1,
        json!({ "a.b": "<script>x</script>", "nul": "a\0b", "latin": "caf@", "half": "HALF", "role": "=cmd|x" }),
    );
    let bytes: Vec<_> = sent
        .to_string()
        .replace("HALF", "\\ud83d")
        .bytes()
        .map(|byte| if byte == b'@' { 0xe9 } else { byte })
        .collect();
    assert_eq!(puppet.command_bytes("replace_facts", name, &bytes).await.0, 200);
    let years_out = json!({ "start_time": "2099-01-01T00:00:00Z", "end_time": "2099-01-01T00:00:09Z" });
    puppet.submit(report(name, 30, with(failing("<img src=x>\0"), years_out))).await;
    puppet
        .submit(report(name, 1, json!({ "start_time": "1970-01-01T00:00:00Z", "end_time": "1969-12-31T23:59:59Z" })))
        .await;

    let node = site.api.ok(&format!("nodes/{path}")).await;
    assert_eq!(
        [&node["facts"]["nul"], &node["facts"]["latin"], &node["facts"]["half"], &node["state"]],
        ["a\0b", "caf\u{fffd}", "\u{fffd}", "unchanged"]
    );
    let runs = site.api.ok(&format!("nodes/{path}/runs")).await;
    assert_eq!(column(&runs["items"], "started_at"), ["1970-01-01T00:00:00Z", "2099-01-01T00:00:00Z"]);
    assert_eq!(
        site.api.ok("timeline").await["lanes"][0]["slots"].as_array().unwrap().len(),
        2,
        "both are in the last day"
    );
    for page in [
        "/",
        "/nodes",
        "/roles",
        "/timeline?open=%3Dcmd%7Cx",
        &format!("/nodes/{path}"),
        &format!("/nodes/{path}?tab=facts"),
        &format!("/nodes/{path}/runs/1"),
    ] {
        let html = site.api.page(page).await;
        assert!(["<script>x", "<img src", "<b>/1"].iter().all(|markup| !html.contains(markup)), "{page}");
    }
    assert!(site.api.page("/nodes").await.contains(&format!("href=\"/nodes/{path}\"")));
    assert!(site.api.page("nodes.csv").await.contains(",'=cmd|x,"));
}

async fn what_was_acknowledged_survives_a_kill(mut site: Site) {
    let puppet = site.compiler();
    futures_util::future::join_all(
        (0..30).map(|number| puppet.submit(catalog(&format!("n{number}"), 1, json!([export("same", "web")])))),
    )
    .await;
    site.start_again().await;
    assert_eq!(puppet.collect("lb", "Member", "web").await.len(), 30);
}

#[tokio::test]
async fn only_compilers_submit_and_only_they_and_readers_query() {
    let mut site = Site::start().await;
    site.configure(PLAIN_REFUSALS).await;
    let payload = facts("web1", 0, json!({}));
    for (who, submitting, querying) in [
        (site.anonymous(), 403, 403),
        (site.client_as("web1"), 403, 403),
        (site.client_as("bolt"), 403, 200),
        (site.compiler(), 200, 200),
    ] {
        assert_eq!(who.command("replace_facts", &payload).await.0, submitting);
        assert_eq!(who.get("/classifier/v1/web1").await.0, submitting);
        assert_eq!(who.post("/reports/upload", json!({})).await.0, if submitting == 200 { 400 } else { 403 });
        for path in ["/pdb/query/v4/nodes", "/pdb/meta/v1/version"] {
            assert_eq!(who.get(path).await.0, querying);
        }
    }
    assert_eq!(site.api.post(&format!("certificates/{COMPILER}/revoke"), json!({})).await.0, 200);
    assert_eq!(
        site.compiler().command("replace_facts", &payload).await,
        (403, json!("The certificate of puppet.lab.test is revoked"))
    );
}

#[tokio::test]
async fn a_malformed_command_is_refused_by_its_field_and_harms_nothing() {
    let mut site = Site::start().await;
    site.configure(PLAIN_REFUSALS).await;
    let puppet = site.compiler();
    puppet.submit(catalog("web1", 9, json!([export("web1", "web")]))).await;
    let deep = (0..130).fold(json!(1), |inner, _| json!({ "a": inner }));
    for (command, payload, expected) in [
        ("replace_facts", facts("web1", 0, json!([])), "“values”"),
        ("replace_facts", facts("web1", 0, deep), "127 levels"),
        ("replace_facts", facts(" ", 0, json!({})), "“certname”"),
        (
            "replace_facts",
            with(facts("web1", 0, json!({})), json!({ "producer_timestamp": "soon" })),
            "“producer_timestamp”",
        ),
        (
            "replace_catalog",
            catalog("web1", 0, json!([export("a", "b"), { "type": "File" }])),
            "“resources[1]”: missing field `title`",
        ),
        ("replace_catalog", with(catalog("web1", 0, json!([])), json!({ "edges": [1] })), "“edges[0]”"),
        ("store_report", report("web1", 0, json!({ "logs": [{ "line": "x" }] })), "“logs[0].line”"),
        ("replace_history", deactivation("web1", 0), "“replace_history” is not supported"),
    ] {
        let (status, why) = puppet.command(command, &payload).await;
        assert!(status == 400 && why.as_str().unwrap().contains(expected), "{status} {why}");
    }
    assert_eq!(
        puppet.command_bytes("replace_facts", "web1", facts("other", 0, json!({})).to_string().as_bytes()).await.0,
        400
    );
    let not_gzip = puppet
        .request(Method::POST, "/pdb/cmd/v1?command=replace_facts&version=5&certname=web1")
        .header("content-encoding", "gzip");
    assert_eq!(puppet.send(not_gzip.body("{}")).await.0, 400);
    assert!(
        puppet
            .post("/pdb/cmd/v1?command=replace_facts&version=5", json!({}))
            .await
            .1
            .as_str()
            .unwrap()
            .contains("certname")
    );

    let (status, why) = puppet.command_bytes("replace_facts", "web1", &vec![b' '; 65 << 20]).await;
    assert!(status == 413 && why.as_str().unwrap().contains("64 MiB"), "{why}");
    assert!(site.api.page("/nodes/web1").await.contains("Its replace_facts was refused"));
    assert_eq!(column(&site.api.ok("nodes").await["items"], "name"), ["web1"]);
    assert_eq!(puppet.collect("lb", "Member", "web").await, ["web1"]);
}

#[tokio::test]
async fn a_huge_fact_and_a_huge_title_are_kept_whole_and_shown_cut() {
    let site = Site::start().await;
    let puppet = site.compiler();
    let title = "x".repeat(1 << 20);
    let homes: serde_json::Map<_, _> =
        (0..20_000).map(|number| (format!("user{number}"), format!("/home/user{number}").into())).collect();
    puppet.submit(facts("big", 0, json!({ "homes": homes, "motd": title, "kernel": "Linux" }))).await;
    puppet.submit(catalog("big", 0, json!([export(&title, "web")]))).await;
    puppet.submit(report("big", 0, changing(&title))).await;
    puppet.submit(facts("small", 0, json!({ "kernel": "Linux" }))).await;

    assert_eq!(puppet.collect("lb", "Member", "web").await, [title.as_str()]);
    assert_eq!(
        puppet.pql("inventory[certname] { facts.homes.user19999 = '/home/user19999' }").await,
        json!([{ "certname": "big" }])
    );
    let listed = site.api.ok("nodes?q=facts.kernel%3D'Linux'&columns=homes,motd").await;
    assert!(
        listed["total"] == 2
            && listed.to_string().len() < 4000
            && listed["items"][0]["columns"]["motd"].as_str().unwrap().ends_with('…')
    );
    assert!(site.api.ok("facts").await["total"].as_u64().unwrap() < 400);
    for (page, mark) in [
        ("?tab=resources", "truncated: 1048576 bytes"),
        ("?tab=exports", "truncated: "),
        ("?tab=facts&search=motd", "truncated: "),
        ("?tab=facts", "300 of 20002"),
        ("/runs/1", "…"),
    ] {
        let html = site.api.page(&format!("/nodes/big{page}")).await;
        assert!(html.len() < 200_000 && html.contains(mark), "{page}: {}", html.len());
    }
}

#[tokio::test]
async fn beside_a_puppetdb_no_refusal_is_one_that_fails_the_compile() {
    let site = Site::start().await;
    for (who, values, status) in [
        (site.client_as("unnamed"), json!({}), 503),
        (site.compiler(), json!([]), 503),
        (site.compiler(), json!({}), 200),
    ] {
        assert_eq!(who.command("replace_facts", &facts("web1", 0, values)).await.0, status);
    }
}
