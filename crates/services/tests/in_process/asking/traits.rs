//! Traits add to a node's role, under the rules of trust that roles have.

use serde_json::json;
use thenward_core::Result;
use thenward_model::core::rights::Access;
use thenward_model::fleet::role::RoleChange;
use thenward_services::RoleEdit;

use super::{add_fleet, matching, send_facts, user};
use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_trait_adds_to_the_role_and_says_so,
    two_traits_that_disagree_are_refused_before_they_fail_a_compile,
    a_protected_trait_cannot_be_claimed,
);

async fn save(site: &Site, name: &str, text: &str) -> Result<RoleChange> {
    let edit = RoleEdit::PutTrait(name.into(), RoleEdit::read_trait(ADMIN, text)?);
    site.services.roles.edit_roles(ADMIN, &edit, false).await
}

async fn a_trait_adds_to_the_role_and_says_so(site: Site) {
    add_fleet(&site).await;
    let roles = &site.services.roles;
    let web = RoleEdit::read_all(ADMIN, "web: { classes: { nginx: { workers: 4, port: 80 } } }").unwrap();
    roles.edit_roles(ADMIN, &RoleEdit::Put(web), false).await.unwrap();
    let big = "{ match: role = 'web' and name ~ '1', classes: { nginx: { workers: 16 }, tuned: { password: x } } }";
    assert_eq!(save(&site, "big", big).await.unwrap().moves.total, 1);

    assert_eq!(matching(&site, ADMIN, "trait = 'big'").await, "web1");
    assert_eq!(matching(&site, ADMIN, "trait != 'big'").await, "db1 web2");
    let classes = json!({ "nginx": { "workers": 16, "port": 80 }, "tuned": { "password": "x" } });
    assert_eq!(json!(roles.classification(ADMIN, "web1").await.unwrap().classes), classes);

    let viewer = user(Access::Viewer, None);
    let settings = site.services.nodes.node_summary(&viewer, "web1").await.unwrap().settings.unwrap();
    let setting = |name| settings.iter().find(|setting| setting.name == name).unwrap();
    assert_eq!((&*setting("nginx::workers").from, &*setting("nginx::workers").overrides.concat()), ("big", "web"));
    assert_eq!(setting("nginx::port").from, "web");
    assert_eq!(setting("tuned::password").value, "(hidden)");
    assert_eq!(roles.find_trait(&viewer, "big").await.unwrap().definition.classes["tuned"]["password"], "(hidden)");

    let refusal = roles.edit_roles(ADMIN, &RoleEdit::DeleteTrait("big".into()), false).await.unwrap_err();
    assert!(refusal.to_string().starts_with("The trait big would be removed from 1 node: web1"), "{refusal}");
    roles.edit_roles(ADMIN, &RoleEdit::DeleteTrait("big".into()), true).await.unwrap();
    assert_eq!(matching(&site, ADMIN, "trait is not null").await, "");
}

async fn two_traits_that_disagree_are_refused_before_they_fail_a_compile(site: Site) {
    add_fleet(&site).await;
    save(&site, "ams", "{ match: name ~ '^web', parameters: { ntp: ams } }").await.unwrap();
    let refusal = save(&site, "fra", "{ match: name ~ '1', parameters: { ntp: fra } }").await.unwrap_err().to_string();
    let objection = "The traits ams and fra give ntp different values, which would fail the compiles of 1 node: web1";
    assert!(refusal.starts_with(objection), "{refusal}");

    // A node can still come to match both later.
    save(&site, "fra", "{ match: facts.site = 'fra', parameters: { ntp: fra } }").await.unwrap();
    send_facts(&site, "web1", json!({ "site": "fra" }), "").await;
    let conflict = site.services.roles.classification(ADMIN, "web1").await.unwrap_err().to_string();
    assert!(conflict.starts_with("The traits ams and fra give ntp different values"), "{conflict}");
    let traits = site.services.roles.traits(ADMIN).await.unwrap();
    assert_eq!(traits.iter().map(|it| it.conflicts).collect::<Vec<_>>(), [1, 1]);
    assert_eq!(site.services.nodes.node_summary(ADMIN, "web1").await.unwrap().detail.node.conflict, ["ams", "fra"]);
}

async fn a_protected_trait_cannot_be_claimed(site: Site) {
    add_fleet(&site).await;
    for (rule, nodes) in [("facts.role = 'db'", ""), ("role = 'db'", ""), ("name = 'db1'", "db1")] {
        save(&site, "pci", &json!({ "match": rule, "protected": true }).to_string()).await.unwrap();
        assert_eq!(matching(&site, ADMIN, "trait = 'pci'").await, nodes, "{rule}");
    }
    for rule in ["class = 'a'", "trait = 'a'", "state = 'failed'"] {
        let refusal = save(&site, "pci", &json!({ "match": rule }).to_string()).await.unwrap_err().to_string();
        assert!(refusal.contains("“match” may use only name, role and facts"), "{refusal}");
    }
}
