//! The diffs between a node's catalogs, and what a code version changed.

use serde_json::json;
use thenward_core::Error;
use thenward_model::changes::difference::ChangeKind::{Added, Changed, Removed};
use thenward_model::core::list::Paging;
use thenward_model::core::rights::Access;

use super::{file, resource, send_catalog, send_facts, send_report, user};
use crate::harness::{ADMIN, Site};

on_both_databases!(a_diff_has_what_changed_and_why, a_version_is_summed_up_within_the_reader_s_limit);

/// Runs version 1 and then version 2, which also moves every resource to another line.
async fn deploy_twice(site: &Site, node: &str) {
    let place = (node, "production");
    let first = [file("/etc/motd", "one\ntwo\n"), file("/old", "x"), file("/same", node)];
    let second = [file("/etc/motd", "one\n2\n"), resource("Class[Ntp]", json!({})), file("/same", node)];
    for (line, (version, mut resources)) in [("v1", first), ("v2", second)].into_iter().enumerate() {
        resources.iter_mut().for_each(|resource| resource["line"] = line.into());
        send_facts(site, place, json!({ "kernelrelease": version })).await;
        send_catalog(site, place, version, json!(resources)).await;
        send_report(site, place, json!({ "configuration_version": version })).await;
    }
}

async fn a_diff_has_what_changed_and_why(site: Site) {
    deploy_twice(&site, "web1").await;
    deploy_twice(&site, "web2").await;
    // This is what a compiler sends as it tells an agent to ask again in another environment.
    send_catalog(&site, ("web1", "branch"), "", json!([])).await;
    let history = &site.services.history;
    let catalogs = history.catalogs(ADMIN, "web1", &Paging::default()).await.unwrap().items;
    assert_eq!(Vec::from_iter(catalogs.iter().map(|it| it.version.as_deref().unwrap())), ["v2", "v1"]);

    let diff = history.catalog_diff(ADMIN, "web1", catalogs[0].id, None).await.unwrap();
    let changes = Vec::from_iter(diff.changes.iter().map(|change| (change.resource.as_str(), change.change)));
    assert_eq!(changes, [("Class[Ntp]", Added), ("File[/etc/motd]", Changed), ("File[/old]", Removed)]);
    assert_eq!(diff.changes[1].parameters[0].diff.as_deref(), Some("@@ -1,2 +1,2 @@\n one\n-two\n+2\n"));
    assert_eq!(diff.facts[0].changes[0].path, "kernelrelease");
    let backwards = history.catalog_diff(ADMIN, "web1", catalogs[1].id, Some(catalogs[0].id)).await.unwrap();
    assert_eq!(backwards.changes[0].change, Removed);
    assert_eq!(history.catalog_diff(ADMIN, "web1", catalogs[1].id, None).await.unwrap().from, None);

    let last_run = site.services.nodes.runs(ADMIN, "web1", &Paging::default()).await.unwrap().items[0].id;
    assert_eq!(history.catalog_of_run(ADMIN, "web1", last_run).await.unwrap(), Some((catalogs[0].clone(), true)));

    let viewer = user(Access::Viewer, None);
    assert!(matches!(history.catalog_diff(&viewer, "web1", catalogs[0].id, None).await, Err(Error::Forbidden(_))));
    let of_other_node = history.catalogs(ADMIN, "web2", &Paging::default()).await.unwrap().items[0].id;
    for (id, from) in [(of_other_node, None), (catalogs[0].id, Some(of_other_node))] {
        assert!(matches!(history.catalog_diff(ADMIN, "web1", id, from).await, Err(Error::NotFound(_))));
    }
}

async fn a_version_is_summed_up_within_the_reader_s_limit(site: Site) {
    deploy_twice(&site, "web1").await;
    deploy_twice(&site, "web2").await;
    for (actor, nodes) in [(user(Access::Viewer, None), 2), (user(Access::Viewer, Some("name = 'web2'")), 1)] {
        let paging = Paging::default();
        let summary = site.services.history.version_changes(&actor, ("production", "v2"), None, &paging).await.unwrap();
        let counts = summary.resources.items.iter().map(|it| (it.resource.as_str(), it.added, it.changed, it.removed));
        let expected = [("Class[Ntp]", nodes, 0, 0), ("File[/etc/motd]", 0, nodes, 0), ("File[/old]", 0, 0, nodes)];
        assert_eq!((summary.nodes.len() as u64, Vec::from_iter(counts)), (nodes, expected.into()));
    }
}
