//! Selectors over classes, resources and packages, and finding or comparing those.

use serde_json::json;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Access;
use thenward_model::fleet::comparison::NodeDifference;
use thenward_model::search::FindKind;

use super::{add_fleet, matching, send_catalog, send_facts, user};
use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_selector_finds_the_nodes_that_have_something_now,
    a_near_miss_is_named_only_from_the_callers_own_nodes,
    a_step_acts_on_the_nodes_with_a_class_and_an_old_package,
    two_nodes_are_compared_within_the_callers_rights,
);

async fn a_selector_finds_the_nodes_that_have_something_now(site: Site) {
    add_fleet(&site).await;
    for (selector, nodes) in [
        ("class = 'profile::web'", "web1 web2"),
        ("class = '::Profile::Web'", "web1 web2"),
        ("class != 'profile::web'", "db1"),
        ("class ~ '^profile::d'", "db1"),
        ("class in ['profile::db', 'unknown']", "db1"),
        ("resource = 'File[/srv/web1]'", "web1"),
        (r#"resource = "file['/srv/web1']""#, "web1"),
        ("resource = 'File[/SRV/web1]'", ""),
        (r"resource ~ '^File\[/srv/web'", "web1 web2"),
        ("resource = 'Sshkey[web1]'", ""),
        ("packages.openssl < '3.0.11'", "web1"),
        ("packages.openssl >= '1:1.1.1k'", "db1"),
        ("packages.openssl = '3.0.9-1'", "web1"),
        ("packages.rake > 12", "web2"),
        ("packages.'libstdc++6' is not null and packages.python3.11 ~ '^3'", "web1"),
        ("packages.only-on-db is null", "web1 web2"),
        ("packages.unknown < '1'", ""),
    ] {
        assert_eq!(matching(&site, ADMIN, selector).await, nodes, "{selector}");
    }

    send_catalog(&site, "web1", "Profile::Db", "").await;
    send_facts(&site, "web1", json!({}), "openssl 3.0.11-1 apt").await;
    assert_eq!(matching(&site, ADMIN, "class = 'profile::web'").await, "web2");
    assert_eq!(matching(&site, ADMIN, "packages.openssl < '3.0.11'").await, "");
    assert_eq!(matching(&site, &user(Access::Viewer, Some("class = 'profile::db'")), "").await, "db1 web1");
}

async fn a_near_miss_is_named_only_from_the_callers_own_nodes(site: Site) {
    add_fleet(&site).await;
    let nodes = &site.services.nodes;
    let of_web = user(Access::Viewer, Some("name ~ '^web'"));
    let warning = async |actor, selector| nodes.selector_warnings(actor, Some(selector)).await.unwrap().concat();
    assert!(warning(ADMIN, "class = 'profile::dbb'").await.ends_with("Did you mean “profile::db”?"));
    assert!(!warning(&of_web, "class = 'profile::dbb'").await.contains("“profile::db”"));
    assert!(warning(ADMIN, "packages.only-on-dv > 1").await.ends_with("Did you mean “only-on-db”?"));
    assert_eq!(warning(&of_web, "packages.only-on-db > 1").await, r#"No node has the package "only-on-db"."#);
    assert!(warning(ADMIN, "packages.openssl < '3'").await.contains("1:1.1.1k-9.el8, whose epoch"));
    assert!(warning(&of_web, "packages.openssl <= '3.0.11'").await.contains("3.0.11-1~deb12u2, which is newer"));
    assert_eq!(warning(&of_web, "class = 'profile::web' and packages.openssl < '3.0.11'").await, "");

    let completions = async |typed| nodes.complete_selector(&of_web, typed).await.unwrap();
    assert_eq!(completions("class = 'prof").await, [r#"class = "profile::web""#]);
    assert_eq!(completions("resource = 'File[/srv/").await.len(), 2);
    assert_eq!(completions("packages.o").await, ["packages.openssl "]);
    assert_eq!(completions("packages.openssl <").await[0], r#"packages.openssl < "3.0.11-1~deb12u2""#);

    let kinds = async |actor| {
        let found = site.services.search.search(actor, "db", &Paging::default()).await.unwrap();
        Vec::from_iter(found.items.into_iter().map(|result| result.kind))
    };
    assert_eq!(kinds(ADMIN).await, [FindKind::Role, FindKind::Node, FindKind::Class, FindKind::Package]);
    assert_eq!(kinds(&of_web).await, []);
}

async fn a_step_acts_on_the_nodes_with_a_class_and_an_old_package(mut site: Site) {
    site.add_nodes(&["db1", "web1", "web2"]).await;
    add_fleet(&site).await;
    let nodes = "class = 'profile::web' and packages.openssl < '3.0.11'";
    site.start(&json!({ "steps": { "patch": { "nodes": nodes, "do": "converge" } } }).to_string()).await;
    assert_eq!(site.busy_nodes(), ["web1"]);
}

async fn two_nodes_are_compared_within_the_callers_rights(site: Site) {
    add_fleet(&site).await;
    let names = |list: List<NodeDifference>| Vec::from_iter(list.items.into_iter().map(|difference| difference.name));
    let nodes = &site.services.nodes;

    let all = nodes.compare(ADMIN, "web1", "db1").await.unwrap();
    assert_eq!(names(all.classes), ["profile::db", "profile::web"]);
    assert_eq!(names(all.facts), ["db_password", "role"]);
    assert_eq!(names(all.packages), ["libstdc++6", "only-on-db", "openssl", "python3.11"]);
    let motd = all.resources.items.iter().find(|difference| difference.name == "File[/etc/motd]").unwrap();
    let shown = json!({ "name": motd.name, "parameter": "content", "node": "motd of web1", "other": "motd of db1" });
    assert_eq!(json!(motd), shown);

    let of_viewer = nodes.compare(&user(Access::Viewer, None), "web1", "db1").await.unwrap();
    assert_eq!(names(of_viewer.facts), ["role"]);
    assert_eq!(names(of_viewer.resources), ["@@Sshkey[db1]", "@@Sshkey[web1]", "File[/srv/db1]", "File[/srv/web1]"]);
    let outside = nodes.compare(&user(Access::Operator, Some("name ~ '^web'")), "web1", "db1").await;
    assert!(matches!(outside, Err(thenward_core::Error::NotFound(_))));
}
