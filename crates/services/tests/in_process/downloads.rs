//! A download is written as it is read, holds up nothing else, and stops with its client.

use futures_util::TryStreamExt;
use thenward_model::core::audit::{AuditFilter, Change};
use thenward_model::core::list::Paging;
use thenward_model::fleet::inventory::View;

use crate::harness::{ADMIN, Site};

on_both_databases!(unread_downloads_hold_up_no_page_and_end_with_their_clients);

const ENTRIES: usize = 250;

/// Fills the audit log with about 2.5 MB, which is more than the pool writes ahead of a client.
async fn fill_audit_log(site: &Site) {
    let mut write = site.store.acting_for(ADMIN.author()).write().await.unwrap();
    for number in 0..ENTRIES {
        let change = Change::new(format!("view{number}"), (), "x ".repeat(5000));
        write.audit_append("view.saved", "saved", &change).await.unwrap();
    }
    write.commit().await.unwrap();
}

async fn unread_downloads_hold_up_no_page_and_end_with_their_clients(mut site: Site) {
    fill_audit_log(&site).await;
    let services = site.services.clone();
    let from = Some(site.store.clock().now());
    let saved = || AuditFilter { action: Some("view.saved".into()), from, ..AuditFilter::default() };
    let kept = services.audit.audit_csv(ADMIN, saved()).await.unwrap();
    let abandoned = services.audit.audit_csv(ADMIN, saved()).await.unwrap();

    site.add_nodes(&["web1"]).await;
    let nodes = services.nodes.clone();
    let page = async move { nodes.nodes(ADMIN, &View::default(), &Paging::default()).await };
    assert_eq!(services.page_lane.run(page).await.unwrap().unwrap().total, 1);

    // Both threads for exports are taken, so this one runs only if dropping the other has freed one.
    drop(abandoned);
    let nodes = services.nodes.nodes_csv(ADMIN, &View::default()).await.unwrap().try_concat().await.unwrap();
    assert!(String::from_utf8(nodes).unwrap().contains("\nweb1,"));

    let chunks: Vec<_> = kept.try_collect().await.unwrap();
    assert!(chunks.iter().all(|chunk| chunk.len() <= 64 << 10));
    let text = String::from_utf8(chunks.concat()).unwrap();
    let targets: Vec<_> = text.lines().skip(1).map(|line| line.split(',').nth(6).unwrap()).collect();
    assert_eq!(targets, (0..ENTRIES).rev().map(|number| format!("view{number}")).collect::<Vec<_>>());
}
