//! The conversion of catalogs from the form in which schema 8 and earlier stored them.

use std::process::Stdio;

use serde_json::{Value, json};
use thenward_store::{Location, Store};

use crate::harness::compiler::catalog;
use crate::harness::{Site, append_to, until};

const NODES: usize = 40;
const SHARED_RESOURCES: i64 = 200;
/// The last node's catalog lists a resource that is not stored.
const DAMAGED: usize = NODES;
/// Earlier versions stored our own tokens as they were sent.
const TOKEN: &str = "thw_0123456789abcdef0123456789abcdef0123456789abcdef";

on_both_databases!(a_conversion_shows_its_progress_and_goes_on_after_a_kill);

/// A resource with the id that it had. Ids above the shared ones are the nodes' own exports.
fn resource(id: i64) -> Value {
    let parameters = json!({ "content": if id == 1 { TOKEN.to_owned() } else { format!("of {id}") } });
    json!({ "type": "File", "title": format!("/{id}"), "exported": id > SHARED_RESOURCES, "parameters": parameters })
}

/// Stores a catalog for each node as schema 8 did, in place of the empty one that the node has.
async fn store_as_schema_8(store: &Store) {
    let blob = |bytes: &[u8]| {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        if store.can_be_shared() { format!("decode('{digits}', 'hex')") } else { format!("X'{digits}'") }
    };
    let packed = |value: Value| blob(&zstd::bulk::compress(value.to_string().as_bytes(), 1).unwrap());
    let end = json!({ "type": "File", "title": TOKEN });
    let edges = packed(json!([{ "source": end, "target": end, "relationship": "before" }]));
    let resource_row = |id: i64| format!("({id}, 'File', '/{id}', {})", packed(resource(id)));
    let catalog_row = |node: usize| {
        let ids = (1..=SHARED_RESOURCES).chain([SHARED_RESOURCES + node as i64]);
        let ids = blob(&Vec::from_iter(ids.flat_map(i64::to_le_bytes)));
        format!("((SELECT id FROM nodes WHERE name = 'node{node}'), 1, {ids}, {edges})")
    };
    let resources = Vec::from_iter((1..SHARED_RESOURCES + DAMAGED as i64).map(resource_row)).join(", ");
    let catalogs = Vec::from_iter((1..=NODES).map(catalog_row)).join(", ");
    for sql in [
        "DELETE FROM current_catalogs",
        "DELETE FROM catalogs",
        &format!("INSERT INTO unconverted_resources VALUES {resources}"),
        &format!("INSERT INTO unconverted_catalogs VALUES {catalogs}"),
    ] {
        store.execute_for_test(sql).await.unwrap();
    }
}

async fn a_conversion_shows_its_progress_and_goes_on_after_a_kill(mut site: Site) {
    let compiler = site.compiler();
    for node in 1..=NODES {
        compiler.submit(catalog(&format!("node{node}"), 5, json!([]))).await;
    }
    let hashes = compiler.pql("catalogs[certname, hash] { certname = 'node1' }").await;
    site.server.kill();
    let location = match &site.database_url {
        Some(url) => Location::from_url(url).unwrap(),
        None => Location::in_folder(&site.path("data")),
    };
    let store = Store::open(&location).await.unwrap();
    store_as_schema_8(&store).await;

    let mut command = site.on_data(&["token", "create", "--name", "first", "--access", "viewer"]);
    let mut converting = command.stdout(Stdio::null()).stderr(append_to(&site.path("killed.log"))).spawn().unwrap();
    let left = until("a catalog is converted", async || {
        let mut write = store.write().await.unwrap();
        let left = write.unconverted_nodes().await.unwrap().expect("the conversion is not over").len();
        // The lock keeps the conversion from going on before it is killed.
        (left < NODES).then(|| converting.kill().unwrap()).map(|()| left)
    })
    .await;
    converting.wait().unwrap();
    assert!(site.read("killed.log").contains(&format!("Converting {NODES} stored catalogs")));

    site.start_again().await;
    assert!(site.read("server.log").contains(&format!("Converted {left} of {left} catalogs")));
    assert!(site.read("server.log").contains(&format!("The stored catalog of node{DAMAGED} is damaged")));
    assert_eq!(store.read().unconverted_nodes().await.unwrap(), None);
    let resources = NODES as i64 * (SHARED_RESOURCES + 1) - 1;
    assert_eq!(compiler.pql("resources[count()] {}").await, json!([{ "count": resources }]));
    assert_eq!(compiler.pql("edges[count()] {}").await, json!([{ "count": NODES }]));
    let export =
        compiler.pql("resources[type, title, exported, parameters] { certname = 'node7' and exported = true }");
    assert_eq!(export.await, json!([resource(SHARED_RESOURCES + 7)]));
    assert_eq!(compiler.pql("catalogs[certname, hash] { certname = 'node1' }").await, hashes);
    let stored = compiler.pql("catalogs { certname = 'node1' }").await.to_string();
    assert_eq!((stored.matches("thw_").count(), stored.matches(TOKEN).count()), (3, 0));
}
