//! Event streams share what is read, miss nothing, and follow their callers' rights.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use thenward_core::{Actor, Error};
use thenward_model::access::account::AccountId;
use thenward_model::core::event::{EventFilter, EventKind, NewEvent};
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::{Access, Identity, Rights};
use thenward_services::{Follower, SharedEvent};

use crate::harness::{ADMIN, Site};

on_both_databases!(
    streams_share_an_event_and_check_callers_only_when_access_changes,
    a_stream_that_falls_behind_or_resumes_misses_nothing,
    a_stream_gives_what_the_list_gives_for_each_filter_and_limit,
);

fn viewer_of(nodes: Option<&str>) -> Actor {
    let rights = Rights { nodes: nodes.map(str::to_owned), ..Access::Viewer.into() };
    let identity = Identity { name: "viewer".into(), rights };
    Actor::Known { account: AccountId::User(1), identity, address: [127, 0, 0, 1].into() }
}

fn joined(node: &str) -> NewEvent {
    NewEvent::new(EventKind::NodeJoined, format!("{node} Joined")).on_node(node)
}

async fn append(site: &Site, events: impl IntoIterator<Item = NewEvent>) {
    let mut write = site.store.write().await.unwrap();
    write.events_append(None, events).await.unwrap();
    write.commit().await.unwrap();
}

async fn last_id(site: &Site) -> i64 {
    site.services.events.last_event_id(ADMIN).await.unwrap()
}

async fn follow(site: &Site, actor: &Actor, after: i64) -> Follower {
    site.services.events.follow(actor, EventFilter::default(), after).await.unwrap()
}

async fn take(follower: &mut Follower, actor: &Actor) -> Vec<Arc<SharedEvent>> {
    follower.take(|| ready(actor.clone())).await.unwrap()
}

async fn take_all_ids(follower: &mut Follower) -> Vec<i64> {
    let mut ids = Vec::new();
    loop {
        let events = take(follower, ADMIN).await;
        if events.is_empty() {
            return ids;
        }
        ids.extend(events.iter().map(|shared| shared.event.id));
    }
}

async fn change_access(site: &Site) {
    let mut write = site.store.write().await.unwrap();
    write.session_delete("some session").await.unwrap();
    write.commit().await.unwrap();
}

async fn streams_share_an_event_and_check_callers_only_when_access_changes(mut site: Site) {
    site.add_nodes(&["web1", "db1"]).await;
    let viewer = viewer_of(None);
    let mut one = follow(&site, &viewer, last_id(&site).await).await;
    let mut other = follow(&site, ADMIN, last_id(&site).await).await;
    let checks = AtomicU32::new(0);
    let identify = || {
        checks.fetch_add(1, Relaxed);
        ready(viewer.clone())
    };
    for _ in 0..5 {
        append(&site, [joined("web1")]).await;
        let events = one.take(identify).await.unwrap();
        assert!(Arc::ptr_eq(&events[0], &take(&mut other, ADMIN).await[0]));
    }
    assert_eq!(checks.load(Relaxed), 1);

    site.store.clock().advance(Duration::from_secs(5));
    one.take(identify).await.unwrap();
    assert_eq!(checks.load(Relaxed), 2, "a credential may have expired");

    change_access(&site).await;
    append(&site, [joined("db1"), joined("web1")]).await;
    let narrowed = take(&mut one, &viewer_of(Some("name = 'web1'"))).await;
    assert_eq!(narrowed.iter().map(|shared| &*shared.event.what.message).collect::<Vec<_>>(), ["web1 Joined"]);

    change_access(&site).await;
    append(&site, [joined("web1")]).await;
    assert!(matches!(one.take(|| ready(Actor::Nobody)).await, Err(Error::Unauthenticated(_))));
}

async fn a_stream_that_falls_behind_or_resumes_misses_nothing(site: Site) {
    let start = last_id(&site).await;
    let mut quick = follow(&site, ADMIN, start).await;
    let mut slow = follow(&site, ADMIN, start).await;
    append(&site, [joined("web1")]).await;
    let oldest = Arc::downgrade(&take(&mut quick, ADMIN).await[0]);

    append(&site, (0..700).map(|_| NewEvent::new(EventKind::NodeJoined, "x".repeat(2000)))).await;
    let all: Vec<_> = (start + 1..=last_id(&site).await).collect();
    assert_eq!(take_all_ids(&mut quick).await, all[1..]);
    assert!(oldest.upgrade().is_none(), "no more than 1 MiB is kept for a slow stream");
    assert_eq!(take_all_ids(&mut slow).await, all);
    let mut resumed = follow(&site, ADMIN, all[99]).await;
    assert_eq!(take_all_ids(&mut resumed).await, all[100..]);

    append(&site, [joined("web1")]).await;
    let newest = take(&mut quick, ADMIN).await.remove(0);
    for follower in [&mut slow, &mut resumed] {
        assert!(Arc::ptr_eq(&take(follower, ADMIN).await[0], &newest));
    }
}

async fn a_stream_gives_what_the_list_gives_for_each_filter_and_limit(mut site: Site) {
    site.add_nodes(&["web1", "db1"]).await;
    let execution = site.start("steps: { a: { wait: 1h } }").await;
    let text = |text: &str| Some(text.to_owned());
    let none = EventFilter::default;
    let filters = [
        none(),
        EventFilter { kinds: text("exports.*, run.failed"), ..none() },
        EventFilter { node: text("web1"), ..none() },
        EventFilter { node_search: text("WEB"), ..none() },
        EventFilter { search: text("joined"), ..none() },
        EventFilter { detail: text("group=web"), ..none() },
    ];
    let exported = NewEvent::new(EventKind::ExportsChanged, "exported").on_node("web1").in_execution(execution);
    let events = [
        joined("web1").with("group", "web"),
        joined("db1").with("group", "webs"),
        exported.with("collected_by", "db"),
        NewEvent::new(EventKind::RunFailed, "about no node"),
    ];
    let mut cases = vec![(ADMIN.clone(), EventFilter { execution: Some(execution), ..none() })];
    for actor in [viewer_of(None), viewer_of(Some("name = 'web1'"))] {
        cases.extend(filters.iter().map(|filter| (actor.clone(), filter.clone())));
    }

    let log = &site.services.events;
    let after = last_id(&site).await;
    let mut followers = Vec::new();
    for (actor, filter) in &cases {
        followers.push(log.follow(actor, filter.clone(), after).await.unwrap());
    }
    append(&site, events).await;
    for ((actor, filter), follower) in cases.iter().zip(&mut followers) {
        let listed = log.events(actor, filter, after, &Paging::first(MAX_LIMIT)).await.unwrap().items;
        let streamed: Vec<_> = take(follower, actor).await.iter().map(|shared| shared.event.clone()).collect();
        assert!(!listed.is_empty(), "{filter:?}");
        assert_eq!(streamed, listed, "{filter:?}");
    }
}
