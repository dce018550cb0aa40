//! Every table is declared here, so that nothing new can act without an owner.

use std::collections::BTreeSet;

use strum::VariantArray;
use thenward_model::access::ownership::OwnedKind;

use crate::harness::Site;

/// What admins set for the whole fleet. It acts for the server, and stays when its author leaves.
const CONFIGURATION: &str = "blackouts destinations host_keys images queries roles settings ssh_hosts traits views";
/// What lasts only minutes, and checks its owner's rights as it goes. Nobody hands it over, so it has no `OwnedKind`.
const SHORT_LIVED: [&str; 1] = ["impacts"];
/// Parts of something that has an owner, which act only through it.
const PARTS: &str = "causes deliveries execution_inputs group_samples health job_output jobs machines sessions steps
    triggers turns workflow_versions";
/// Records of the fleet and of the past, which cannot act.
const RECORDS: &str = "audit catalog_block_uses catalog_blocks catalogs certificates code_arrivals code_nodes
    collection_terms collections current_catalogs events fact_changes impact_groups impact_nodes node_facts
    catalog_inputs node_packages node_updates nodes notices package_changes removed_users resource_events resource_lists
    run_counts run_details run_resources runs servers shared_details unconverted_catalogs unconverted_resources writer";

fn table_of(kind: OwnedKind) -> &'static str {
    match kind {
        OwnedKind::ApiToken => "tokens",
        OwnedKind::EnrolmentToken => "enrolment_tokens",
        OwnedKind::ChefToken => "chef_tokens",
        OwnedKind::Invitation => "users",
        OwnedKind::Trigger => "workflows",
        OwnedKind::Group => "machine_groups",
        OwnedKind::HealthCheck => "health_checks",
        OwnedKind::Execution => "executions",
    }
}

on_both_databases!(every_table_has_an_owner_or_is_declared_unable_to_act);

async fn every_table_has_an_owner_or_is_declared_unable_to_act(site: Site) {
    let tables = site.store.read().tables().await.unwrap();
    let owned: BTreeSet<_> = OwnedKind::VARIANTS.iter().copied().map(table_of).chain(SHORT_LIVED).collect();
    let unowned = [CONFIGURATION, PARTS, RECORDS].into_iter().flat_map(str::split_whitespace);
    let declared: BTreeSet<_> = unowned.chain(owned.iter().copied()).collect();
    let stored: BTreeSet<_> = tables.iter().map(|table| table.name.as_str()).collect();

    let differing: Vec<_> = stored.symmetric_difference(&declared).collect();
    assert!(differing.is_empty(), "Give {differing:?} an OwnedKind, or say here why it cannot act");
    for table in tables.iter().filter(|table| owned.contains(table.name.as_str())) {
        assert!(table.columns.iter().any(|(column, _)| column == "owner"), "{} has no owner", table.name);
    }
}
