//! Compares the answers to random queries with those from trying every resource of every node.

use fastrand::Rng;
use serde_json::{Value, json};
use thenward_query::{Answer, Entity, Query, Row};
use thenward_wire::puppetdb_hash;

use super::submit;
use crate::harness::{Site, run};

/// Some of these are also tags that any node's resources may have.
const NODES: [&str; 6] = ["web.a.test", "web.b.test", "db", "base.a.test", "lb.test", "q\"uote.test"];
const TAGS: [&str; 6] = ["web", "base", "db", "lb.test", "other", "\u{1}"];
const KINDS: [&str; 3] = ["File", "Class", "Sshkey"];
const PARAMETERS: [&str; 3] = ["owner", "port", "0"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn value(rng: &mut Rng) -> Value {
    let values =
        json!(["root", "tab\tand \"é\"\n", "80", 80, 80.0, 0, true, false, null, ["root"], { "owner": "root" }]);
    values[rng.usize(..11)].clone()
}

fn title(rng: &mut Rng) -> String {
    format!("/é{}", rng.u8(..40))
}

/// A resource that is the same on every node for one seed, apart from the node's names in its tags.
fn resource(seed: u64, node: &str) -> Value {
    let rng = &mut Rng::with_seed(seed);
    let mut tags = vec![pick(rng, &TAGS), pick(rng, &TAGS)];
    tags.extend(rng.bool().then_some(node));
    tags.extend(node.split('.').next().filter(|_| rng.bool()));
    let parameters = serde_json::Map::from_iter((0..rng.u8(..3)).map(|_| (pick(rng, &PARAMETERS).into(), value(rng))));
    json!({
        "type": pick(rng, &KINDS), "title": title(rng), "exported": rng.u8(..5) == 0, "tags": tags,
        "file": rng.bool().then_some("init.pp"), "line": seed, "parameters": parameters,
    })
}

fn condition(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(if depth == 0 { 3..15 } else { 0..15 }) {
        0 => json!(["not", condition(rng, depth - 1)]),
        1 | 2 => json!([pick(rng, &["and", "or"]), condition(rng, depth - 1), condition(rng, depth - 1)]),
        3 => json!(["=", "type", pick(rng, &KINDS)]),
        4 => json!([pick(rng, &["=", "~"]), "title", title(rng)]),
        5 => json!(["in", "title", ["array", [title(rng), title(rng)]]]),
        6 => json!(["=", "exported", rng.bool()]),
        7 => json!([pick(rng, &["=", "~"]), "tag", pick(rng, &TAGS)]),
        8 => json!(["=", pick(rng, &["tag", "certname"]), pick(rng, &NODES)]),
        9 => json!(["=", ["parameter", pick(rng, &PARAMETERS)], value(rng)]),
        10 => json!(["=", format!("parameters.{}", pick(rng, &PARAMETERS)), value(rng)]),
        11 => json!([pick(rng, &["=", "~"]), pick(rng, &["parameters.owner", "parameters.port.owner"]), "root"]),
        12 => json!(["null?", pick(rng, &["file", "parameters.owner"]), rng.bool()]),
        13 => json!([">", "line", rng.u8(..)]),
        _ => json!(["=", "environment", "production"]),
    }
}

fn random_query(rng: &mut Rng) -> Value {
    let filter = json!([pick(rng, &["and", "or"]), condition(rng, 2), condition(rng, 2)]);
    match rng.u8(..4) {
        0 => json!(["extract", ["certname", "title"], filter]),
        1 => json!(["extract", ["tags", ["function", "count"]], filter, ["group_by", "tags"]]),
        _ => filter,
    }
}

fn answer_row_by_row(query: &Query, fleet: &[(&str, Vec<Value>)]) -> Vec<Value> {
    let mut answer = Answer::new(query);
    let mut row = Row::for_query(query);
    for (node, resources) in fleet {
        row.set_text("certname", node);
        row.set_text("environment", "production");
        for resource in resources {
            for (field, value) in resource.as_object().unwrap() {
                row.set(field, || value.clone());
            }
            row.set("resource", || {
                puppetdb_hash(&json!([resource["type"], resource["title"], resource["parameters"]]))
            });
            answer.offer(&row).unwrap();
        }
    }
    answer.finish().into_values().collect()
}

fn sorted(rows: Vec<Value>) -> Vec<String> {
    let mut texts: Vec<_> = rows.iter().map(Value::to_string).collect();
    texts.sort();
    texts
}

#[test]
fn shared_and_screened_resources_give_the_answers_of_trying_each() {
    run(async {
        let site = Site::on_sqlite().await;
        let mut rng = Rng::with_seed(1);
        let mut fleet = Vec::new();
        // Each node's second catalog replaces its first.
        for node in [NODES, NODES].concat() {
            let resources: Vec<_> = (0..150).filter(|_| rng.u8(..3) == 0).map(|seed| resource(seed, node)).collect();
            submit(&site, node, &resources, &[]).await;
            fleet.retain(|(other, _)| *other != node);
            fleet.push((node, resources));
        }

        let mut with_rows = 0;
        for _ in 0..300 {
            let ast = random_query(&mut rng);
            let Ok(query) = Query::read(Some(Entity::Resources), Some(&ast)) else { continue };
            let expected = sorted(answer_row_by_row(&query, &fleet));
            assert_eq!(sorted(site.rows_of(query).await), expected, "{ast}");
            with_rows += usize::from(!expected.is_empty());
        }
        assert!(with_rows > 150, "only {with_rows} queries had rows");
    });
}
