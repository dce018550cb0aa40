//! A selector means what it says: the same as PQL, the same in every place, and with a warning if it cannot be meant.

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::compiler::{facts, with};
use crate::harness::{Site, column};

const WORDS: [&str; 7] = ["Debian", "debian", "RedHat", "8.10", "4", "true", "é b"];
const PATTERNS: [&str; 6] = ["^D", "ian$", "[Rr]ed", "^8.1", "^(4|true)$", "^. b"];
const NUMBERS: [&str; 7] = ["-1", "0", "0.5", "2", "8.1", "8.9", "16"];

async fn select(site: &Site, selector: &str) -> Vec<String> {
    let request = site.api.request(Method::GET, "nodes").query(&[("q", selector), ("limit", "1000")]);
    let (status, nodes) = site.api.send(request).await;
    assert_eq!(status, 200, "{selector}: {nodes}");
    column(&nodes["items"], "name").into_iter().map(str::to_owned).collect()
}

fn one_of<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Makes facts that each have one type on all nodes. The facts under `some` are missing on about half of them.
fn random_facts(rng: &mut Rng) -> Value {
    let mut typed = || {
        let number: Value = one_of(rng, &NUMBERS).parse().unwrap();
        json!({ "word": one_of(rng, &WORDS), "number": number, "flag": rng.bool() })
    };
    let facts = json!({ "all": typed() });
    let optional = json!({ "some": typed() });
    if rng.bool() { with(facts, optional) } else { facts }
}

/// Makes a condition that is both a selector and PQL, and whose literals have the types of their facts.
fn random_condition(rng: &mut Rng, depth: u32) -> String {
    if depth > 0 && rng.bool() {
        let joiner = one_of(rng, &["and", "or"]);
        let joined = format!("{} {joiner} {}", random_condition(rng, depth - 1), random_condition(rng, depth - 1));
        return if rng.bool() { format!("({joined})") } else { joined };
    }
    let parent = one_of(rng, &["facts.all", "facts.some"]);
    let equality = one_of(rng, &["=", "!="]);
    match rng.u8(..7) {
        0 => format!("{parent}.word {equality} \"{}\"", one_of(rng, &WORDS)),
        1 => format!("{parent}.word in ['{}', '{}']", one_of(rng, &WORDS), one_of(rng, &WORDS)),
        2 => format!("{parent}.word ~ \"{}\"", one_of(rng, &PATTERNS)),
        // PuppetDB has no answer for a pattern on a missing fact, so that neither `~` nor `!~` holds there.
        3 => format!("facts.all.word !~ \"{}\"", one_of(rng, &PATTERNS)),
        4 => format!("{parent}.number {equality} {}", one_of(rng, &NUMBERS)),
        5 => format!("{parent}.number {} {}", one_of(rng, &["<", "<=", ">", ">="]), one_of(rng, &NUMBERS)),
        _ => format!("{parent}.flag {equality} {}", rng.bool()),
    }
}

#[tokio::test]
async fn a_selector_and_the_same_pql_give_the_same_nodes() {
    let site = Site::start().await;
    let puppet = site.compiler();
    let mut rng = Rng::with_seed(1);
    for number in 10..40 {
        puppet.submit(facts(&format!("n{number}"), 0, random_facts(&mut rng))).await;
    }
    let mut telling_cases = 0;
    for _ in 0..200 {
        let condition = random_condition(&mut rng, 3);
        let selected = select(&site, &condition).await;
        let queried = puppet.pql(&format!("inventory[certname] {{ {condition} order by certname }}")).await;
        assert_eq!(selected, column(&queried, "certname"), "{condition}");
        telling_cases += usize::from((1..30).contains(&selected.len()));
    }
    assert!(telling_cases > 100, "only {telling_cases} conditions matched some nodes and not others");
}

/// Adds four nodes whose releases rise in the order `d`, `b`, `a`, `c`. Only `a` is tagged `nopatch`, after many tags.
async fn add_tagged_nodes(site: &Site) {
    let many_tags = (0..100).map(|number| format!("tag-{number}")).chain(["nopatch".to_owned()]);
    for (node, release, tags) in [
        ("a", "8.9", Value::from_iter(many_tags)),
        ("b", "8.1", json!(["web", "tag-0"])),
        ("c", "8.10", json!(["web"])),
        ("d", "7.9.2009", json!([])),
    ] {
        let motd = format!("{} {node}", "x".repeat(5000));
        site.compiler().submit(facts(node, 0, json!({ "release": release, "tags": tags, "motd": motd }))).await;
    }
}

#[tokio::test]
async fn lists_and_versions_compare_alike_in_every_place_and_the_doctor_lists_their_selectors() {
    let site = Site::start().await;
    add_tagged_nodes(&site).await;
    assert_eq!(select(&site, "facts.tags != 'nopatch'").await, ["b", "c", "d"]);
    assert_eq!(select(&site, "facts.motd ~ ' c$'").await, ["c"]);
    assert_eq!(column(&site.api.ok("nodes?sort=facts.release").await["items"], "name"), ["d", "b", "a", "c"]);
    assert_eq!(column(&site.api.ok("facts/release").await["values"], "value"), ["7.9.2009", "8.1", "8.9", "8.10"]);
    assert_eq!(
        site.api.ok("facts/tags").await["values"][1],
        json!({ "value": "web", "nodes": 2, "selector": "facts.tags = \"web\"" })
    );

    site.api.put("roles/old", "match: facts.release < 8.6").await;
    assert_eq!(select(&site, "role = 'old'").await, ["b", "d"]);
    let (team, _) = site.token("team", json!({ "access": "viewer", "nodes": "facts.tags = 'web'" })).await;
    assert_eq!(column(&team.ok("nodes").await["items"], "name"), ["b", "c"]);
    site.api.put("checks/up", "{ nodes: facts.release = 8.10, check: { service: sshd } }").await;
    site.api
        .save("update", "steps: { a: { nodes: facts.tags != 'nopatch', order: facts.release, do: converge } }")
        .await;
    let preview = site.api.post("workflows/update/preview", json!({})).await.1;
    assert_eq!(column(&preview["steps"][0]["waves"][0], "name"), ["d", "b", "c"]);
    let (_, per_list) =
        site.api.run("steps: { a: { nodes: name ~ '.', per: facts.tags, do: converge } }", "failed").await;
    assert_eq!(per_list["steps"][0]["reason"], "“per” needs one value for each node, but a has a list of several");

    let findings: Value = serde_json::from_slice(&site.command(&["doctor", "--json"]).stdout).unwrap();
    let listed = column(&findings, "message").into_iter().filter(|message| message.contains("a list or a version"));
    assert_eq!(
        Vec::from_iter(listed),
        [
            "The role old tests a list or a version (facts.release), and matches 2 nodes: b, d",
            "The node limit of the token team tests a list or a version (facts.tags), and matches 2 nodes: b, c",
            "The check up tests a list or a version (facts.release), and matches 1 node: c",
            "The workflow update tests a list or a version (facts.tags), and matches 3 nodes: b, c, d",
        ]
    );
}

#[tokio::test]
async fn a_fact_that_no_node_has_is_warned_of_in_the_box_the_preview_and_the_command_line() {
    let site = Site::start().await;
    add_tagged_nodes(&site).await;
    let misspelt = "facts.tgas != 'nopatch'";
    site.api.save("w", &format!("steps: {{ a: {{ nodes: {misspelt}, do: converge }} }}")).await;
    site.api.save("ordered", "steps: { a: { nodes: name ~ '.', order: facts.tgas, do: converge } }").await;
    assert_eq!(select(&site, misspelt).await.len(), 4);

    for answer in [
        site.api.page(&format!("/nodes?q={misspelt}")).await,
        site.api.page("/workflows/w/run").await,
        site.api.put("roles/web?preview=true", format!("match: {misspelt}")).await.1["warnings"].to_string(),
        site.ask(&site.api, &["nodes", "list", misspelt]).1,
        site.ask(&site.api, &["workflow", "run", "w", "--preview"]).1,
        site.api.post("workflows/ordered/preview", json!({})).await.1["warnings"].to_string(),
        site.command_output(&["doctor"]).1,
    ] {
        assert!(answer.contains("No node has facts.tgas") && answer.contains("Did you mean “facts.tags”?"), "{answer}");
    }
}

#[tokio::test]
async fn a_node_with_no_agent_and_no_ssh_host_is_called_that_and_fails_at_once() {
    let site = Site::start().await;
    add_tagged_nodes(&site).await;
    let (_, ended) =
        site.api.run("steps: { a: { nodes: name = 'a', start_within: 1h, do: converge } }", "failed").await;
    assert_eq!(ended["steps"][0]["reason"], "a: The node has no agent and no SSH host");
    assert_eq!(
        site.api.post("workflows/w/preview", json!({})).await.1["steps"][0]["notes"],
        json!(["1 node with no agent and no SSH host would fail at once: a"])
    );
}
