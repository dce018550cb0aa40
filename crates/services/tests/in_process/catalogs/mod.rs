//! How catalogs are shared, kept and searched.

mod comparison;

use std::time::Duration;

use serde_json::{Value, json};
use thenward_model::fleet::node::NodeId;
use thenward_store::catalogs::{BlockId, CatalogRow, Contents};
use thenward_wire::command::Command;

use crate::harness::{ADMIN, Site};

on_both_databases!(
    nodes_share_what_differs_only_by_their_name_in_a_tag,
    an_earlier_catalog_lasts_as_long_as_runs_do,
    a_query_reads_only_the_blocks_that_may_match,
    a_catalog_is_stored_whole_if_a_block_that_it_would_share_is_gone,
    a_damaged_catalog_stops_no_collector_and_is_replaced_by_the_same_one,
);

async fn submit(site: &Site, node: &str, resources: &[Value], edges: &[Value]) {
    site.store.clock().advance(Duration::from_secs(1));
    let now = site.store.clock().now();
    let body = json!({
        "certname": node, "producer_timestamp": now, "version": now.timestamp(), "environment": "production",
        "resources": resources, "edges": edges,
    });
    let submission = Command::ReplaceCatalog.read(body.to_string().as_bytes()).unwrap();
    site.services.ingest.submit(ADMIN, submission).await.unwrap();
}

/// Submits a catalog of 640 files. Each tenth one has `own` for its content, and all are tagged with the node's names.
async fn submit_files(site: &Site, node: &str, own: &str) {
    let file = |number: usize| {
        let content = if number.is_multiple_of(10) { own.to_owned() } else { format!("shared {number}") };
        let tags = json!(["file", node, node.split('.').next(), format!("module{}", number / 64)]);
        json!({ "type": "File", "title": format!("/{number}"), "tags": tags, "parameters": { "content": content } })
    };
    let edge = |number: usize| {
        let target = json!({ "type": "File", "title": format!("/{number}") });
        json!({ "source": { "type": "Class", "title": "Main" }, "target": target, "relationship": "contains" })
    };
    submit(site, node, &Vec::from_iter((0..640).map(file)), &Vec::from_iter((0..640).map(edge))).await;
}

async fn id_of(site: &Site, node: &str) -> NodeId {
    site.store.read().node_named(node).await.unwrap().unwrap().node.id
}

async fn contents(site: &Site, node: &str) -> Contents {
    site.store.read().catalog_contents(id_of(site, node).await).await.unwrap().unwrap()
}

async fn history(site: &Site, node: &str) -> Vec<CatalogRow> {
    site.store.read().catalogs_of(id_of(site, node).await, 10).await.unwrap()
}

async fn count_blocks(site: &Site) -> u64 {
    site.store.execute_for_test("UPDATE catalog_blocks SET summary = summary").await.unwrap()
}

async fn nodes_share_what_differs_only_by_their_name_in_a_tag(mut site: Site) {
    submit_files(&site, "one.test", "first").await;
    assert_eq!(count_blocks(&site).await, 20);
    submit_files(&site, "two.test", "second").await;
    assert_eq!(count_blocks(&site).await, 21);
    site.restart().await;
    submit_files(&site, "three.test", "second").await;
    assert_eq!(count_blocks(&site).await, 21);

    let found = site.query("resources[certname, tags] { title = '/1' and tag = 'two.test' }").await;
    assert_eq!(found, [json!({ "certname": "two.test", "tags": ["file", "two.test", "two", "module0"] })]);
}

async fn an_earlier_catalog_lasts_as_long_as_runs_do(mut site: Site) {
    const WEEK: Duration = Duration::from_secs(7 * 86_400);
    for own in ["first", "second", "second"] {
        submit_files(&site, "one", own).await;
    }
    site.run_task("retention").await.unwrap();
    site.store.clock().advance(WEEK);
    submit_files(&site, "one", "third").await;
    let kept = history(&site, "one").await;
    assert_eq!(Vec::from_iter(kept.iter().map(|catalog| catalog.replaced_at.is_some())), [false, true, true]);
    assert_eq!(kept[2].header.version, Some(kept[2].produced_at.timestamp().to_string()));

    // The first catalog's blocks all have resources that the present one shares.
    for (catalogs, blocks) in [(2, 22), (1, 21), (1, 21)] {
        site.store.clock().advance(WEEK + Duration::from_secs(60));
        site.run_task("retention").await.unwrap();
        assert_eq!((history(&site, "one").await.len(), count_blocks(&site).await), (catalogs, blocks));
    }
    assert_eq!(
        site.query("resources[count()] { parameters.content ~ 'third|shared' }").await,
        [json!({ "count": 640 })]
    );
}

async fn a_query_reads_only_the_blocks_that_may_match(site: Site) {
    for node in 0..30 {
        submit_files(&site, &format!("node{node:02}"), &format!("own {node}")).await;
    }
    let BlockId(own) = contents(&site, "node29").await.resources.last().unwrap().0;
    let BlockId(first) = contents(&site, "node00").await.resources[0].0;
    // A query fails if it reads a block whose bodies have been overwritten.
    let damage = |condition| format!("UPDATE catalog_blocks SET bodies = substr(bodies, 1, 9) WHERE {condition}");

    site.sql(&damage(format!("id = {own}"))).await;
    assert_eq!(site.query("resources { limit 10 }").await.len(), 10);
    assert_eq!(site.query("catalogs { limit 10 }").await.len(), 10);
    assert_eq!(site.query("resources { parameters.content = 'own 28' }").await.len(), 64);

    site.sql(&damage(format!("id <> {first}"))).await;
    assert_eq!(site.query("resources { type = 'File' and title = '/1' }").await.len(), 30);
    assert_eq!(site.query("resources { parameters.content = 'shared 1' }").await.len(), 30);
    assert_eq!(site.query("resources { tag = 'module0' and certname = 'node00' }").await.len(), 64);
    assert_eq!(site.query("resources[certname, title] { title ~ '^/63.$' }").await.len(), 300);
}

async fn a_catalog_is_stored_whole_if_a_block_that_it_would_share_is_gone(site: Site) {
    submit_files(&site, "one", "own").await;
    site.query("resources { limit 1 }").await;
    site.sql("DELETE FROM catalog_block_uses").await;
    site.sql("DELETE FROM catalog_blocks").await;

    submit_files(&site, "two", "own").await;

    assert_eq!(site.query("resources { certname = 'two' }").await.len(), 640);
}

async fn a_damaged_catalog_stops_no_collector_and_is_replaced_by_the_same_one(mut site: Site) {
    let resources =
        [false, true].map(|exported| json!({ "type": "Host", "title": exported.to_string(), "exported": exported }));
    submit(&site, "one", &resources, &[]).await;
    let BlockId(block) = contents(&site, "one").await.resources[0].0;
    site.sql(&format!("UPDATE catalog_blocks SET summary = substr(summary, 1, 9) WHERE id = {block}")).await;
    site.restart().await;
    assert_eq!(site.query("resources { exported = true }").await.len(), 1);
    assert!(site.services.nodes.node_resources(ADMIN, "one", "", &Default::default()).await.is_err());

    submit(&site, "one", &resources, &[]).await;
    assert_eq!(site.query("resources {}").await.len(), 2);

    site.sql("UPDATE catalogs SET contents = substr(contents, 1, 9)").await;
    site.restart().await;
    submit(&site, "one", &resources, &[]).await;
    assert_eq!(site.query("resources {}").await.len(), 2);
}
