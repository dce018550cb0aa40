//! What an impact finds, and who may see it.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use thenward_model::changes::difference::Noise;
use thenward_model::changes::impact::{Impact, ImpactRequest, ImpactState};
use thenward_model::core::rights::Access;
use thenward_model::executions::start::Start;

use super::{collect_members, file, resource, send_catalog, send_facts, user};
use crate::harness::{ADMIN, Site};
use crate::owners::{add_ann, remove_ann};

on_both_databases!(
    nodes_are_grouped_by_their_difference_and_readers_see_only_theirs,
    restarts_follow_containers_aliases_and_sourced_files,
    noise_does_not_count_and_hides_no_real_change,
    a_sensitive_value_is_never_stored,
    a_sample_survives_a_restart_and_can_be_cancelled,
    an_impact_ends_when_its_owner_is_removed,
    an_impact_ends_when_a_restore_suspends_its_owner,
);

async fn add_nodes(site: &Site, names: &[&str]) {
    for name in names {
        send_facts(site, (name, "production"), json!({})).await;
    }
}

async fn start(site: &Site, all: bool) -> i64 {
    let request = ImpactRequest { environment: "branch".into(), nodes: None, all };
    site.services.impacts.start_impact(ADMIN, request).await.unwrap().id
}

async fn finish(site: &mut Site, id: i64) -> Impact {
    while site.run_task("compiles").await.unwrap().is_zero() {}
    site.services.impacts.impact(ADMIN, id).await.unwrap()
}

/// Works out the impact of a branch whose code is `code(node, true)`, where production's is `code(node, false)`.
async fn impact_of(site: &mut Site, code: fn(&str, bool) -> Value) -> Impact {
    site.compiler.deploy("production", move |node| code(node, false));
    site.compiler.deploy("branch", move |node| code(node, true));
    let id = start(site, false).await;
    finish(site, id).await
}

fn headlines(impact: &Impact) -> Vec<String> {
    impact.groups.iter().map(|group| format!("{}: {}", group.nodes.join(" "), group.effect.describe())).collect()
}

async fn nodes_are_grouped_by_their_difference_and_readers_see_only_theirs(mut site: Site) {
    add_nodes(&site, &["db1.test", "lb1.test", "new1.test", "web1.test", "web2.test"]).await;
    collect_members(&site, "lb1.test").await;
    let impact = impact_of(&mut site, |node, is_branch| match &node[..2] {
        "db" if is_branch => json!(format!("Unknown variable on node {node}")),
        "ne" if !is_branch => json!("No such class"),
        "we" => {
            let port = if is_branch { 443 } else { 80 };
            let content = format!("id {}\nlisten {node}:{port}\n", node.bytes().map(u32::from).sum::<u32>());
            json!([file("/etc/web.conf", &content), resource(&format!("@@Member[{node}]"), json!({ "port": port }))])
        }
        _ => json!([file("/same", node)]),
    })
    .await;
    let expected = [
        "db1.test: the compile fails",
        "new1.test: the new code compiles, and the current code does not",
        "web1.test web2.test: 2 changes",
        "lb1.test: no change",
    ];
    assert_eq!(headlines(&impact), expected);
    assert_eq!(impact.counts.describe(), "2 of 5 nodes would change, and it fails on 1, and 1 cannot be compared");
    assert_eq!(impact.groups[2].effect.collectors, ["lb1.test"]);
    assert!(json!(impact).to_string().contains("+listen web1.test:443"));

    for actor in [user(Access::Viewer, None), user(Access::Operator, Some("name = 'web2.test'"))] {
        let seen = json!(site.services.impacts.impact(&actor, impact.id).await.unwrap()).to_string();
        assert!(seen.contains("File[/etc/web.conf]") && !seen.contains("listen"), "{seen}");
        assert_eq!(["web1", "lb1", "db1"].map(|name| seen.contains(name)), [actor.limit().is_none(); 3]);
    }
    assert!(site.services.impacts.impact(&user(Access::Operator, Some("name = 'other'")), impact.id).await.is_err());
}

async fn restarts_follow_containers_aliases_and_sourced_files(mut site: Site) {
    add_nodes(&site, &["web1"]).await;
    for (path, checksum) in [("production/modules/a/b", "1"), ("branch/modules/a/b", "2")] {
        site.compiler.files.lock().unwrap().insert(path.into(), checksum.into());
    }
    let impact = impact_of(&mut site, |_, is_branch| {
        let within = |class: &str, mut resource: Value| {
            resource["in"] = format!("Class[{class}]").into();
            resource
        };
        json!([
            resource("Class[Config]", json!({ "notify": "Class[Service]" })),
            resource("Class[Service]", json!({})),
            within(
                "Config",
                resource("File[sourced]", json!({ "source": ["puppet:///modules/a/x", "puppet:///modules/a/b"] }))
            ),
            within("Service", resource("Service[contained]", json!({ "notify": ["Exec[chained]"] }))),
            within("Service", resource("Service[stopped]", json!({ "ensure": "stopped" }))),
            resource("Exec[chained]", json!({})),
            resource("File[config]", json!({ "path": "/etc/a", "mode": is_branch })),
            resource("Service[by-path]", json!({ "subscribe": "File[/etc/a]" })),
            resource("Service[only-after]", json!({ "require": "File[config]" })),
            resource("File[reordered]", json!({ "before": is_branch, "notify": "Service[only-after]" })),
            resource("Concat_fragment[part]", json!({ "target": "/etc/whole", "content": is_branch })),
            resource("Concat_file[/etc/whole]", json!({ "notify": "Service[of-concat]" })),
            resource("Service[of-concat]", json!({})),
        ])
    })
    .await;
    let expected = ["Exec[chained]", "Service[by-path]", "Service[contained]", "Service[of-concat]"];
    assert_eq!((&impact.groups[0].effect.restarts, impact.counts.failing), (&expected.map(String::from).into(), 0));

    site.compiler.files.lock().unwrap().remove("branch/modules/a/b");
    let id = start(&site, false).await;
    let impact = finish(&mut site, id).await;
    assert_eq!(
        (&impact.groups[0].effect.missing_sources[..], impact.counts.failing),
        (&["File[sourced]".into()][..], 1)
    );
    let parameters = serde_json::from_value(json!({ "environment": "branch" })).unwrap();
    let preview = site.services.previews.preview(ADMIN, "rollout", &Start { parameters, ..Start::default() }).await;
    assert_eq!(preview.unwrap().warnings, ["Impact #2 found that branch fails on 1 node."]);
}

async fn noise_does_not_count_and_hides_no_real_change(mut site: Site) {
    static TIME: AtomicU32 = AtomicU32::new(0);
    add_nodes(&site, &["db1", "web1", "web2", "web3"]).await;
    let impact = impact_of(&mut site, |node, is_branch| {
        let setting = is_branch && node == "db1";
        let stamped = format!("# {}\n\nsetting {setting}\n", TIME.fetch_add(1, Ordering::Relaxed));
        json!([file("/motd", if is_branch { "in branch" } else { "in production" }), file("/stamped", &stamped)])
    })
    .await;
    assert_eq!(headlines(&impact), ["db1: File[/stamped] is changed", "web1 web2 web3: no change"]);
    let noise = Vec::from_iter(impact.groups[1].effect.changes.iter().map(|change| change.noise));
    assert_eq!(noise, [Some(Noise::EnvironmentName), Some(Noise::Unstable)]);
    assert_eq!((impact.counts.touched, impact.counts.compiles), (1, 10));
}

async fn a_sensitive_value_is_never_stored(mut site: Site) {
    add_nodes(&site, &["db1"]).await;
    let impact = impact_of(&mut site, |_, is_branch| {
        let nested = json!([{ "key": { "__ptype": "Sensitive", "__pvalue": format!("hunter{is_branch}") } }]);
        let parameters = json!({ "password": format!("hunter{is_branch}"), "same": "hunter", "options": nested });
        let mut user = resource("User[a]", parameters);
        // The branch is the first to mark the password, so the old one comes in the clear and unmarked.
        user["sensitive_parameters"] = if is_branch { json!(["password", "same"]) } else { json!(["same"]) };
        json!([user, resource("Zone[z]", json!({ "content": format!("hunter{is_branch}"), "show_diff": is_branch }))])
    })
    .await;
    let parameters = &impact.groups[0].effect.changes[0].parameters;
    assert_eq!(
        Vec::from_iter(parameters.iter().map(|it| (&*it.name, it.sensitive))),
        [("options", true), ("password", true)]
    );
    let (stored, _) = site.store.read().impact_groups(impact.id).await.unwrap();
    assert!(!stored[0].effect.json().unwrap().contains("hunter"));
}

async fn a_sample_survives_a_restart_and_can_be_cancelled(mut site: Site) {
    for number in 0..30 {
        let node = format!("node{number:02}");
        add_nodes(&site, &[&node]).await;
        let resources = json!([resource(&format!("Class[C{}]", number % 3), json!({})), file("/own", &node)]);
        send_catalog(&site, (&node, "production"), "1", resources).await;
    }
    site.compiler.deploy("production", |_| json!([]));
    site.compiler.deploy("branch", |node| if node == "node00" { json!([file("/new", "")]) } else { json!([]) });
    let id = start(&site, false).await;
    site.run_task("compiles").await.unwrap();
    site.restart().await;
    let sample = finish(&mut site, id).await;
    assert_eq!(
        (sample.is_sample, sample.counts.done, sample.counts.touched, sample.counts.compiles),
        (true, 30, 10, 7)
    );

    let id = start(&site, true).await;
    site.run_task("compiles").await.unwrap();
    site.services.impacts.cancel_impact(ADMIN, id).await.unwrap();
    let cancelled = finish(&mut site, id).await;
    assert_eq!((cancelled.state, cancelled.is_sample, cancelled.counts.done), (ImpactState::Cancelled, false, 2));

    let id = start(&site, true).await;
    site.compiler.remove("branch");
    assert!(finish(&mut site, id).await.reason.unwrap().contains("r10k deploy environment branch"));
}

/// Starts an impact of five nodes as the admin `ann`, and lets it compile the first two.
async fn start_as_ann(site: &mut Site) -> i64 {
    let ann = add_ann(site).await;
    add_nodes(site, &["a", "b", "c", "d", "e"]).await;
    site.compiler.deploy("production", |_| json!([]));
    site.compiler.deploy("branch", |_| json!([]));
    let request = ImpactRequest { environment: "branch".into(), nodes: None, all: true };
    let id = site.services.impacts.start_impact(&ann, request).await.unwrap().id;
    site.run_task("compiles").await.unwrap();
    id
}

async fn an_impact_ends_when_its_owner_is_removed(mut site: Site) {
    let id = start_as_ann(&mut site).await;
    remove_ann(&site, None).await.unwrap();
    let impact = finish(&mut site, id).await;
    assert_eq!((impact.state, impact.counts.done), (ImpactState::Cancelled, 2));
    assert_eq!(impact.reason.unwrap(), "Cancelled, because ann no longer has the right to start it");
}

async fn an_impact_ends_when_a_restore_suspends_its_owner(mut site: Site) {
    let id = start_as_ann(&mut site).await;
    site.services.backups.hold_after_restore(ADMIN, "backup", site.store.clock().now()).await.unwrap();
    site.restart().await;
    let impact = finish(&mut site, id).await;
    assert_eq!((impact.state, impact.counts.done), (ImpactState::Cancelled, 2));
}
