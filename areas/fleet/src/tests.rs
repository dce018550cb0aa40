//! Tests of the work that is done on a snapshot and then corrected under the writer lock.

use std::sync::Arc;

use serde_json::{Value, json};
use thenward_core::{Actor, Core, Result};
use thenward_model::fleet::role::Choice;
use thenward_model::fleet::selector::{FactPath, Selector};
use thenward_pki::{Peer, Sealer};
use thenward_store::{Db, Location, Store};
use thenward_wire::{Content, Envelope, Submission};

use crate::{CertificateChecks, FleetArea, FleetSettings, NodeWriter, RoleEdit, SelectedNode, WatchList, Watchers};

/// Stands in for the higher areas. It watches nothing, and accepts every certificate.
struct HigherAreas;

#[async_trait::async_trait]
impl Watchers for HigherAreas {
    async fn watch_list(&self, _: &mut Db, _: i64) -> Result<Arc<WatchList>> {
        Ok(Arc::default())
    }
}

#[async_trait::async_trait]
impl CertificateChecks for HigherAreas {
    async fn check_certificate(&self, _: &mut Db, _: &Peer) -> Result<()> {
        Ok(())
    }

    async fn check_compile(&self, _: &mut Db, _: &str, _: &str) -> Result<()> {
        Ok(())
    }

    async fn check_not_revoked(&self, _: &mut Db, _: &str) -> Result<()> {
        Ok(())
    }

    async fn may_be_shared(&self, _: &mut Db, _: &str) -> Result<bool> {
        Ok(false)
    }
}

struct Fixture {
    core: Arc<Core>,
    node_writer: Arc<NodeWriter>,
    fleet: FleetArea,
    _folder: tempfile::TempDir,
}

impl Fixture {
    async fn open() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Location::in_folder(folder.path())).await.unwrap();
        let core = Core::new(store, Sealer::derived_from(b"test"), Default::default(), Default::default());
        let node_writer = NodeWriter::new(core.clone(), Arc::new(HigherAreas), Default::default());
        let settings = FleetSettings::default();
        let fleet = FleetArea::open(core.clone(), settings, node_writer.clone(), Arc::new(HigherAreas)).await.unwrap();
        Self { core, node_writer, fleet, _folder: folder }
    }

    async fn submit(&self, node: &str, content: Content) {
        let submission = Submission { node: node.into(), envelope: Envelope::default(), content };
        self.fleet.ingest.submit(&Actor::CommandLine, submission).await.unwrap();
    }

    async fn submit_facts(&self, node: &str, facts: Value) {
        self.submit(node, Content::Facts { json: facts.to_string(), packages: None }).await;
    }
}

fn names(nodes: &[SelectedNode]) -> Vec<&str> {
    nodes.iter().map(|selected| selected.node.name.as_str()).collect()
}

#[tokio::test]
async fn a_snapshot_keeps_its_moment_and_holds_up_no_later_one() {
    let fixture = Fixture::open().await;
    let selector = Selector::parse("facts.tier = 'web'").unwrap();
    let snapshot = async || fixture.fleet.index.snapshot_with(&selector.needs()).await.unwrap();
    fixture.submit_facts("moved", json!({ "tier": "web" })).await;
    let earlier = snapshot().await;

    fixture.submit_facts("moved", json!({ "tier": "db" })).await;
    fixture.submit_facts("new", json!({ "tier": "web" })).await;
    let later = snapshot().await;
    for (snapshot, name) in [(earlier, "moved"), (later, "new")] {
        assert_eq!(snapshot.matching(&selector).map(|row| &row.node.name).collect::<Vec<_>>(), [name]);
    }
}

#[tokio::test]
async fn a_confirmed_selection_includes_what_was_committed_since_it_was_made() {
    let fixture = Fixture::open().await;
    for node in ["deactivated", "moved", "unchanged"] {
        fixture.submit_facts(node, json!({ "tier": "web", "zone": "east" })).await;
    }
    let selector = Selector::parse(r#"facts.tier = "web""#).unwrap();
    let selection = fixture.fleet.index.select(selector, vec![FactPath::top("zone")]).await.unwrap();
    assert_eq!(names(selection.nodes()), ["deactivated", "moved", "unchanged"]);

    fixture.submit("deactivated", Content::Deactivation).await;
    fixture.submit_facts("moved", json!({ "tier": "db" })).await;
    fixture.submit_facts("added", json!({ "tier": "web", "zone": "west" })).await;
    let mut write = fixture.core.write().await.unwrap();
    let confirmed = selection.confirm(&mut write).await.unwrap();

    assert_eq!(names(&confirmed), ["added", "unchanged"]);
    assert_eq!(confirmed[0].facts, [Some(json!("west"))]);
    assert_eq!(confirmed[1].facts, [Some(json!("east"))]);
}

#[tokio::test]
async fn a_confirmed_selection_includes_the_writes_of_its_own_transaction() {
    let fixture = Fixture::open().await;
    fixture.submit_facts("one", json!({})).await;
    let selector = Selector::parse(r#"role = "web""#).unwrap();
    let selection = fixture.fleet.index.select(selector, Vec::new()).await.unwrap();
    assert!(selection.nodes().is_empty());

    let mut write = fixture.core.write().await.unwrap();
    let mut update = fixture.node_writer.open(&mut write, "one").await.unwrap();
    update.pin(Choice { role: Some("web".into()), environment: None });
    update.save().await.unwrap();

    assert_eq!(names(&selection.confirm(&mut write).await.unwrap()), ["one"]);
}

#[tokio::test]
async fn editing_a_role_moves_the_nodes_that_its_rule_matches() {
    let fixture = Fixture::open().await;
    fixture.submit_facts("one", json!({ "tier": "web" })).await;
    fixture.submit_facts("two", json!({ "tier": "db" })).await;
    let actor = Actor::CommandLine;
    let roles = RoleEdit::read_all(&actor, r#"{ "web": { "match": "facts.tier = \"web\"" } }"#).unwrap();

    let change = fixture.fleet.roles.edit_roles(&actor, &RoleEdit::Put(roles), false).await.unwrap();

    assert_eq!(change.roles, ["web"]);
    assert_eq!(change.moves.total, 1);
    assert_eq!(fixture.fleet.nodes.node(&actor, "one").await.unwrap().node.role.as_deref(), Some("web"));
    assert_eq!(fixture.fleet.nodes.node(&actor, "two").await.unwrap().node.role, None);
}
