//! Pending updates, by package, by role and by node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use thenward_core::paging::sliced_page;
use thenward_core::pool::Lane;
use thenward_core::{Actor, Core, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::{Node, NodeId};
use thenward_model::fleet::updates::{
    FleetUpdates, NodeUpdates, PackageUpdates, RoleUpdates, UpdateCounts, UpdateList, UpdateState,
};
use thenward_store::NodeRow;

use super::Nodes;
use crate::parse_filter;

const LISTS_PER_BATCH: usize = 100;

impl Nodes {
    /// Sums up the updates of the nodes that the filter `among` matches. `paging` is for the packages.
    pub async fn updates(&self, actor: &Actor, among: Option<&str>, paging: &Paging) -> Result<FleetUpdates> {
        let rows = self.rows_matching(actor, among).await?;
        let (start, size) = sliced_page(paging)?;
        let mut all = UpdateCounts::default();
        let mut roles = BTreeMap::<_, UpdateCounts>::new();
        for row in &rows {
            all.add(row.node.updates.as_ref());
            roles.entry(row.node.role.clone()).or_default().add(row.node.updates.as_ref());
        }
        let packages = self.core.pool().run(Lane::Page, count_by_package(self.core.clone(), rows)).await?;
        let roles = roles.into_iter().map(|(role, counts)| RoleUpdates { role, counts }).collect();
        Ok(FleetUpdates { all, roles, packages: List::slice(packages, start, size) })
    }

    /// Lists the nodes that the filter `among` matches, those with the most security updates first.
    ///
    /// With a `package`, only the nodes on which that package is in the given state are listed.
    pub async fn nodes_by_updates(
        &self,
        actor: &Actor,
        among: Option<&str>,
        package: Option<(&str, UpdateState)>,
        paging: &Paging,
    ) -> Result<List<Node>> {
        let mut rows = self.rows_matching(actor, among).await?;
        let (start, size) = sliced_page(paging)?;
        if let Some((name, state)) = package {
            let search = having_package(self.core.clone(), rows, name.to_owned(), state);
            rows = self.core.pool().run(Lane::Page, search).await?;
        }
        let urgency = |row: &NodeRow| row.node.updates.as_ref().map(|it| (it.security, it.pending, it.needs_reboot));
        rows.sort_by(|one, other| urgency(other).cmp(&urgency(one)).then_with(|| one.node.name.cmp(&other.node.name)));
        Ok(List::slice(rows, start, size).map(|row| row.node.clone()))
    }

    pub async fn node_updates(&self, actor: &Actor, name: &str) -> Result<NodeUpdates> {
        let NodeRow { node, record } = self.index.find_node(actor, name).await?;
        let stored = self.core.read().updates_of_each(&[node.id]).await?.pop();
        let list = stored.filter(|_| record.updates_digest.is_some()).map(|(_, list)| list);
        Ok(NodeUpdates { summary: node.updates, list: list.unwrap_or_default() })
    }

    async fn rows_matching(&self, actor: &Actor, filter: Option<&str>) -> Result<Vec<Arc<NodeRow>>> {
        actor.require(Permission::ReadWithinLimit)?;
        let selector = parse_filter(filter)?;
        let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
        Ok(snapshot.matching(&selector).cloned().collect())
    }
}

async fn count_by_package(core: Arc<Core>, rows: Vec<Arc<NodeRow>>) -> Result<Vec<PackageUpdates>> {
    let mut by_name = HashMap::<String, PackageUpdates>::new();
    let count = |list: UpdateList, sharers: &[Arc<NodeRow>]| {
        let nodes = sharers.len() as u64;
        for update in list.pending {
            let package = by_name.entry(update.name).or_default();
            package.nodes += nodes;
            package.security += if update.is_security { nodes } else { 0 };
            package.versions.extend(update.version);
        }
        for name in list.held {
            by_name.entry(name).or_default().held += nodes;
        }
    };
    for_each_list(&core, rows, count).await?;
    let mut packages: Vec<_> = by_name.into_iter().map(|(name, package)| PackageUpdates { name, ..package }).collect();
    packages.sort_by_cached_key(|package| (Reverse((package.security, package.nodes)), package.name.clone()));
    Ok(packages)
}

async fn having_package(
    core: Arc<Core>,
    rows: Vec<Arc<NodeRow>>,
    package: String,
    state: UpdateState,
) -> Result<Vec<Arc<NodeRow>>> {
    let mut found = Vec::new();
    let collect = |list: UpdateList, sharers: &[Arc<NodeRow>]| {
        if list.has(&package, state) {
            found.extend_from_slice(sharers);
        }
    };
    for_each_list(&core, rows, collect).await?;
    Ok(found)
}

/// Reads each distinct list once, and gives it to `visit` with the nodes that share it.
async fn for_each_list(
    core: &Core,
    rows: Vec<Arc<NodeRow>>,
    mut visit: impl FnMut(UpdateList, &[Arc<NodeRow>]),
) -> Result<()> {
    let mut by_digest = HashMap::<String, Vec<_>>::new();
    for row in rows {
        if let Some(digest) = row.record.updates_digest.clone() {
            by_digest.entry(digest).or_default().push(row);
        }
    }
    let by_first: HashMap<NodeId, _> = by_digest.into_values().map(|sharers| (sharers[0].node.id, sharers)).collect();
    for batch in Vec::from_iter(by_first.keys().copied()).chunks(LISTS_PER_BATCH) {
        for (node, list) in core.read().updates_of_each(batch).await? {
            visit(list, &by_first[&node]);
        }
    }
    Ok(())
}
