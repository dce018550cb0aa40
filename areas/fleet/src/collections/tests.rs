//! Compares the indexes of exports and collections with trying every pair, and counts what they read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use thenward_core::{Core, Result, secret};
use thenward_model::fleet::catalog::Resource;
use thenward_model::fleet::node::Node;
use thenward_model::fleet::role::Choice;
use thenward_pki::Sealer;
use thenward_query::Collector;
use thenward_store::{Db, Location, Store, TermSearch, Write};

use super::condition::CollectorCondition;
use super::export_index::ExportIndex;
use super::terms::{Requirement, type_term};
use super::{outdate_collections, record_collection};
use crate::{NodeWriter, WatchList, Watchers};

const KIND: &str = "Sshkey";
const WORDS: [&str; 5] = ["a", "b", "c", "A", "1"];

fn export(title: &str, tags: &[&str], parameters: Value) -> Resource {
    let resource = json!({ "type": KIND, "title": title, "exported": true, "tags": tags, "parameters": parameters });
    serde_json::from_value(resource).unwrap()
}

fn random_word(rng: &mut Rng) -> &'static str {
    rng.choice(WORDS).unwrap()
}

fn random_value(rng: &mut Rng) -> Value {
    let values = json!(["a", "b", "1", 1, 1.0, 0, -0.0, true, false, null, ["a", 1], ["a", 1.0], ["a", 2], { "a": 1 }]);
    rng.choice(values.as_array().unwrap()).unwrap().clone()
}

fn random_exports(rng: &mut Rng, most: usize) -> Vec<Resource> {
    let count = rng.usize(1..=most);
    let one = |_| {
        let tags: Vec<_> = (0..rng.usize(..5)).map(|_| random_word(rng)).collect();
        export(random_word(rng), &tags, json!({ random_word(rng): random_value(rng) }))
    };
    (0..count).map(one).collect()
}

fn random_condition(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 7 } else { 14 }) {
        0 | 1 => json!(["=", "tag", random_word(rng)]),
        2 | 3 => json!(["=", "title", random_word(rng)]),
        4 | 5 => json!(["=", ["parameter", random_word(rng)], random_value(rng)]),
        6 => json!([rng.choice(["=", "~"]), rng.choice(["certname", "tags"]), random_word(rng)]),
        7..=9 => json!(["not", random_condition(rng, depth - 1)]),
        _ => json!([rng.choice(["and", "or"]), random_condition(rng, depth - 1), random_condition(rng, depth - 1)]),
    }
}

fn try_every_export(condition: &Value, exports: &[Resource]) -> Vec<usize> {
    let mut condition = CollectorCondition::parse(condition).unwrap();
    (0..exports.len()).filter(|position| condition.takes(&exports[*position])).collect()
}

async fn collect(write: &mut Write, node: &Node, condition: &Value) {
    let digest = secret::digest(&condition.to_string());
    if !write.collection_reopen(&node.name, &digest).await.unwrap() {
        let collector = Collector { node: node.name.clone(), kind: KIND.into(), condition: condition.clone() };
        record_collection(write, node, &digest, &collector).await.unwrap();
    }
}

async fn create_nodes(write: &mut Write, count: usize) -> Vec<Node> {
    let mut nodes = Vec::new();
    for number in 0..count {
        nodes.push(write.node_create(&format!("n{number}")).await.unwrap().node);
    }
    nodes
}

#[test]
fn the_index_of_exports_agrees_with_trying_every_pair() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let exports = random_exports(&mut rng, 12);
        let listed = Vec::from_iter(&exports);
        let index = ExportIndex::new(KIND, &listed);
        for _ in 0..30 {
            let condition = random_condition(&mut rng, 3);
            assert_eq!(index.matches(&condition), try_every_export(&condition, &exports), "seed {seed}: {condition}");
        }
    }
}

#[test]
fn a_condition_is_tried_only_on_the_exports_that_have_what_it_requires() {
    let one = |number| export(&format!("t{number}"), &["backup", &format!("n{number}")], json!({ "port": number }));
    let exports: Vec<_> = (0..4000).map(one).collect();
    let listed = Vec::from_iter(&exports);
    let index = ExportIndex::new(KIND, &listed);
    let tried = |condition: Value| index.candidates(&Requirement::of(KIND, &condition)).concat().len();

    assert_eq!(tried(json!(["=", "tag", "N7"])), 1);
    assert_eq!(tried(json!(["and", ["=", "tag", "backup"], ["=", "title", "t7"]])), 1);
    assert_eq!(tried(json!(["or", ["=", "tag", "n7"], ["=", ["parameter", "port"], 8]])), 2);
    assert_eq!(tried(json!(["and", ["not", ["=", "title", "t7"]], ["not", ["=", "tag", "backup"]]])), 0);
}

/// Nodes compile, converge, change their roles and change their exports at random, beside a record of each pair.
async fn marking_agrees_with_trying_every_pair(store: Store) {
    let mut rng = Rng::with_seed(18);
    let mut write = store.write().await.unwrap();
    let mut nodes = create_nodes(&mut write, 12).await;
    let mut conditions: Vec<_> = (0..40).map(|_| random_condition(&mut rng, 2)).collect();
    conditions.push(Value::Null);
    let mut collected = BTreeMap::<usize, Vec<&Value>>::new();
    let mut untried = BTreeSet::new();
    for step in 0..500 {
        let chosen = rng.usize(..nodes.len());
        let id = nodes[chosen].id;
        match rng.u8(..10) {
            0..=5 => {
                let asked: Vec<_> = (0..rng.usize(..3)).map(|_| rng.choice(&conditions).unwrap()).collect();
                for condition in &asked {
                    collect(&mut write, &nodes[chosen], condition).await;
                }
                write.collections_close(id).await.unwrap();
                collected.insert(chosen, asked);
                untried.remove(&chosen);
            }
            6 => {
                write.collections_mark_converge_started(id).await.unwrap();
                untried.remove(&chosen);
            }
            7 => {
                nodes[chosen].role = rng.choice([None, Some("web"), Some("db")]).unwrap().map(str::to_owned);
                write.collections_set_role(id, nodes[chosen].role.as_deref()).await.unwrap();
            }
            _ => {
                let changed = random_exports(&mut rng, 2);
                let takes_any = |condition: &&Value| !try_every_export(condition, &changed).is_empty();
                let others = collected.iter().filter(|(node, asked)| **node != chosen && asked.iter().any(takes_any));
                let affected: Vec<_> = others.map(|(node, _)| *node).collect();
                let roles = outdate_collections(&mut write, id, KIND, &Vec::from_iter(&changed)).await.unwrap();
                assert_eq!(roles, affected.iter().map(|node| nodes[*node].role.clone()).collect(), "step {step}");
                untried.extend(affected);
            }
        }
        let watched = &nodes[rng.usize(..nodes.len())];
        let of_role = untried.iter().map(|node| &nodes[*node]).filter(|node| node.role == watched.role);
        let expected: BTreeSet<_> = of_role.map(|node| node.name.clone()).collect();
        let found = write.collectors_untried(watched.role.as_deref()).await.unwrap();
        assert_eq!(found, Vec::from_iter(expected.clone()), "step {step}");
        let is_untried = expected.contains(&watched.name);
        assert_eq!(write.collector_awaits_converge(watched.id).await.unwrap(), is_untried, "step {step}");
        let roles = write.collector_roles_untried(Some(&watched.name)).await.unwrap();
        assert_eq!(roles, Vec::from_iter(is_untried.then(|| watched.role.clone())), "step {step}");
    }
}

#[tokio::test]
async fn marking_agrees_with_trying_every_pair_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    marking_agrees_with_trying_every_pair(Store::open(&Location::in_folder(folder.path())).await.unwrap()).await;
}

#[cfg(feature = "lab")]
#[tokio::test]
async fn marking_agrees_with_trying_every_pair_on_postgres() {
    let location = Location::from_url(&thenward_store::testing::new_postgres_database().await).unwrap();
    marking_agrees_with_trying_every_pair(Store::open(&location).await.unwrap()).await;
}

#[tokio::test]
async fn a_change_reads_only_the_conditions_that_it_may_have_to_mark() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Location::in_folder(folder.path())).await.unwrap();
    let mut write = store.write().await.unwrap();
    let nodes = create_nodes(&mut write, 200).await;
    for node in &nodes {
        collect(&mut write, node, &Value::Null).await;
        collect(&mut write, node, &json!(["not", ["=", "title", node.name]])).await;
        collect(&mut write, node, &json!(["and", ["=", "tag", "backup"], ["=", "tag", node.name]])).await;
    }
    let changed = export("n1", &["backup", "n7"], json!({}));
    let terms = ExportIndex::new(KIND, &[&changed]).terms();
    let search = TermSearch { kind: KIND, terms: &terms, exporter: nodes[1].id };

    // One condition is shared, 199 leave out their own node, and the last kind is read for n0 and n7.
    assert_eq!(write.collector_queries_to_mark(&search).await.unwrap().len(), 1 + 199 + 2);
    outdate_collections(&mut write, nodes[1].id, KIND, &[&changed]).await.unwrap();
    assert_eq!(write.collectors_untried(None).await.unwrap().len(), 199);
    assert_eq!(write.collector_queries_to_mark(&search).await.unwrap().len(), 1, "only n0's, which does not match");
    let shared = [secret::digest("null")];
    assert_eq!(write.collections_mark_stale(&shared, nodes[2].id).await.unwrap(), 1, "only the first exporter's");
}

#[tokio::test]
async fn a_collection_from_before_there_were_terms_is_marked_and_gets_its_terms_at_the_next_compile() {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::in_folder(folder.path());
    let digest = secret::digest("null");
    let earlier = Store::open_at(&location, 8).await.unwrap();
    let sql = "INSERT INTO nodes (id, name, role, presence, presence_since, first_seen_at, changed, record)
               VALUES (1, 'lb1', 'lb', 'unknown', 0, 0, 1, '{}')";
    earlier.execute_for_test(sql).await.unwrap();
    let sql = format!("INSERT INTO collections VALUES (1, '{digest}', 0, 0, '{KIND}', 'null')");
    earlier.execute_for_test(&sql).await.unwrap();
    let store = Store::open(&location).await.unwrap();
    let mut write = store.write().await.unwrap();
    let exporter = create_nodes(&mut write, 1).await[0].id;
    let key = export("key", &[], json!({}));
    let host = Resource { kind: "Host".into(), ..key.clone() };

    assert_eq!(outdate_collections(&mut write, exporter, "Host", &[&host]).await.unwrap(), BTreeSet::new());
    assert_eq!(outdate_collections(&mut write, exporter, KIND, &[&key]).await.unwrap(), [Some("lb".into())].into());
    assert_eq!(write.collectors_untried(Some("lb")).await.unwrap(), ["lb1"]);
    let collector = write.node_named("lb1").await.unwrap().unwrap().node;
    collect(&mut write, &collector, &Value::Null).await;
    assert_eq!(write.collections_under_term(type_term(KIND)).await.unwrap(), 1);
    assert!(write.collectors_stale().await.unwrap().is_empty());
}

struct NoWatchers;

#[async_trait::async_trait]
impl Watchers for NoWatchers {
    async fn watch_list(&self, _: &mut Db, _: i64) -> Result<Arc<WatchList>> {
        Ok(Arc::default())
    }
}

#[tokio::test]
async fn collections_follow_their_node_to_another_role() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Location::in_folder(folder.path())).await.unwrap();
    let core = Core::new(store, Sealer::derived_from(b"test"), Default::default(), Default::default());
    let node_writer = NodeWriter::new(core.clone(), Arc::new(NoWatchers), Default::default());
    let mut write = core.write().await.unwrap();
    let nodes = create_nodes(&mut write, 2).await;
    collect(&mut write, &nodes[0], &Value::Null).await;

    let mut update = node_writer.open(&mut write, &nodes[0].name).await.unwrap();
    update.pin(Choice { role: Some("lb".into()), environment: None });
    update.save().await.unwrap();

    let roles = outdate_collections(&mut write, nodes[1].id, KIND, &[&export("key", &[], json!({}))]).await.unwrap();
    assert_eq!(roles, [Some("lb".into())].into());
}
