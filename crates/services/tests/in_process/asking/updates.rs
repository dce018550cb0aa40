use serde_json::json;
use thenward_model::core::list::Paging;
use thenward_model::core::rights::Access;
use thenward_model::fleet::updates::{PendingUpdate, UpdateCounts, UpdateList, UpdateReport};

use super::{matching, send_facts, user};
use crate::harness::{ADMIN, Site};

on_both_databases!(updates_come_from_agents_or_else_from_the_fact);

async fn updates_come_from_agents_or_else_from_the_fact(mut site: Site) {
    site.add_nodes(&["web1", "web2"]).await;
    let update = PendingUpdate { name: "openssl".into(), version: Some("3".into()), is_security: true };
    let list = Some(UpdateList { pending: vec![update], held: Vec::new() });
    let report = UpdateReport { list, needs_reboot: Some(true), ..UpdateReport::default() };
    site.agent("web1").hello.updates = Some(report.into());
    site.connect("web1").await;
    for node in ["web1", "db1"] {
        send_facts(&site, node, json!({ "os_patching": { "package_updates": ["vim", "curl"] } }), "").await;
    }
    assert_eq!(matching(&site, ADMIN, "updates > 0").await, "db1 web1");
    assert_eq!(matching(&site, ADMIN, "security_updates = 1 and needs_reboot = true").await, "web1");
    // A node that has said nothing is not up to date.
    assert_eq!(matching(&site, ADMIN, "updates = 0").await, "");
    let all = site.services.nodes.updates(ADMIN, None, &Paging::first(9)).await.unwrap();
    let counts = UpdateCounts { nodes: 3, with_updates: 2, with_security_updates: 1, needing_reboot: 1, unknown: 1 };
    assert_eq!((all.all, all.packages.items[0].name.as_str()), (counts, "openssl"));

    let limited = user(Access::Viewer, Some("name = 'db1'"));
    let own = site.services.nodes.updates(&limited, None, &Paging::first(9)).await.unwrap();
    assert_eq!(Vec::from_iter(own.packages.items.into_iter().map(|package| package.name)), ["curl", "vim"]);
    site.services.nodes.node_updates(&limited, "web1").await.unwrap_err();

    let broken = UpdateReport { problem: Some("No lists".into()), ..UpdateReport::default() };
    site.agent("web1").hello.updates = Some(broken.into());
    site.connect("web1").await;
    let known = site.services.nodes.node_updates(ADMIN, "web1").await.unwrap();
    assert_eq!((known.list.pending.len(), known.summary.unwrap().problem.as_deref()), (1, Some("No lists")));
}
