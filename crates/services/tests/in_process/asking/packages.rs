//! The inventory of packages, from each of its sources.

use serde_json::json;
use thenward_model::core::list::Paging;
use thenward_model::core::rights::Access;
use thenward_model::executions::protocol::PackageList;
use thenward_model::fleet::package::{Package, PackageReport};

use super::{add_fleet, matching, send_facts, user};
use crate::harness::{ADMIN, Site};

on_both_databases!(
    an_agent_lists_its_packages_only_when_they_change,
    each_version_is_counted_over_the_callers_nodes,
    a_chef_run_gives_recipes_resources_and_packages,
);

/// Has the agent of `web1` connect again, with these packages.
async fn reconnect_with(site: &mut Site, digest: &str, packages: PackageReport) {
    let agent = site.agent("web1");
    agent.hello.packages_digest = Some(digest.into());
    agent.packages = Some(PackageList { digest: digest.into(), packages });
    site.disconnect("web1").await;
    site.connect("web1").await;
}

async fn history(site: &Site) -> Vec<String> {
    let sets = site.services.nodes.package_changes(ADMIN, "web1", &Paging::default()).await.unwrap();
    sets.items.iter().flat_map(|set| &set.changes).map(|change| format!("{} {}", change.action, change.name)).collect()
}

async fn an_agent_lists_its_packages_only_when_they_change(mut site: Site) {
    let vim = |version| Ok(vec![Package::new("vim", version, "dpkg")]);
    site.add_nodes(&["web1"]).await;
    reconnect_with(&mut site, "one", vim("1")).await;
    reconnect_with(&mut site, "one", vim("1")).await;
    assert_eq!(site.agent("web1").times_listed, 1);
    assert!(history(&site).await.is_empty());

    reconnect_with(&mut site, "two", vim("2")).await;
    // Puppet's facts are from before the upgrade.
    send_facts(&site, "web1", json!({}), "vim 1 apt  rake 13 gem").await;
    assert_eq!(matching(&site, ADMIN, "packages.vim = 2 and packages.rake = 13").await, "web1");
    send_facts(&site, "web1", json!({}), "").await;
    assert_eq!(matching(&site, ADMIN, "packages.vim = 2 and packages.rake is null").await, "web1");
    assert_eq!(history(&site).await, ["upgraded vim"]);

    reconnect_with(&mut site, "three", Err("The database is damaged".into())).await;
    let listed = site.services.nodes.node_packages(ADMIN, "web1", "", &Paging::default()).await.unwrap();
    assert_eq!((Ok(listed.packages.items), listed.problem), (vim("2"), Some("The database is damaged".into())));
}

async fn each_version_is_counted_over_the_callers_nodes(mut site: Site) {
    add_fleet(&site).await;
    site.restart().await;
    let versions = async |actor| {
        let package = site.services.nodes.package(actor, "openssl", None).await.unwrap();
        Vec::from_iter(package.versions.iter().map(|counted| format!("{} on {}", counted.version, counted.nodes)))
    };
    assert_eq!(versions(ADMIN).await, ["1:1.1.1k-9.el8 on 1", "3.0.11-1~deb12u2 on 1", "3.0.9-1 on 1"]);
    assert_eq!(versions(&user(Access::Viewer, Some("name = 'web1'"))).await, ["3.0.9-1 on 1"]);

    let of_gems = site.query("package_inventory[certname, package_name] { provider = 'gem' }").await;
    let row = |name| json!({ "certname": "web2", "package_name": name });
    assert_eq!(of_gems, [row("openssl"), row("rake")]);
    assert_eq!(site.query("packages[count()] { package_name = 'openssl' }").await, [json!({ "count": 4 })]);
}

async fn a_chef_run_gives_recipes_resources_and_packages(site: Site) {
    let ohai = json!({
        "platform_family": "debian",
        "recipes": ["nginx", "nginx::default"],
        "packages": { "nginx": { "version": "1.22.1-9" }, "old": { "version": "1", "status": "config-files" } },
    });
    let resource = json!({ "type": "template", "name": "/etc/motd", "status": "up-to-date" });
    let end = json!({
        "message_type": "run_converge", "node_name": "chef1", "status": "success",
        "node": { "automatic": ohai }, "resources": [resource, resource],
    });
    let message = thenward_wire::chef::read(end.to_string().as_bytes(), site.store.clock().now()).unwrap();
    let thenward_wire::chef::Message::End { submissions, .. } = message else { panic!("the run has not ended") };
    let chef = thenward_model::fleet::node::Tool::Chef;
    site.services.ingest.submit_history(ADMIN, chef, submissions).await.unwrap();

    let has_all = "class = 'nginx::default' and resource = 'template[/etc/motd]' and packages.nginx > '1.22.1-10~'";
    assert_eq!(matching(&site, ADMIN, has_all).await, "");
    assert_eq!(matching(&site, ADMIN, &has_all.replace('>', "<")).await, "chef1");
    assert_eq!(matching(&site, ADMIN, "packages.old is not null").await, "");
    assert!(site.query("resources {}").await.is_empty());
}
