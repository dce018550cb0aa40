//! The packages of one node, and the versions of each package across the fleet.

use std::collections::BTreeMap;

use thenward_core::paging::{numbered_page, sliced_page};
use thenward_core::{Actor, Error, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::suggest::did_you_mean;
use thenward_model::core::text::shorten;
use thenward_model::fleet::package::{FleetPackage, NodePackages, PackageChanges, VersionCount, scheme_of};

use super::Nodes;
use crate::packages::{FleetPackages, Installed, NodeIds};
use crate::parse_filter;

impl Nodes {
    /// Lists the packages whose names contain `search`, in order, on the nodes that the filter `among` matches.
    pub async fn packages(
        &self,
        actor: &Actor,
        search: &str,
        among: Option<&str>,
        paging: &Paging,
    ) -> Result<List<FleetPackage>> {
        let among = self.ids_matching(actor, among).await?;
        let (start, size) = sliced_page(paging)?;
        let packages = self.index.packages.current().await?;
        let search = search.trim().to_lowercase();
        let mut names = packages.names_among(&among);
        names.retain(|name| name.to_lowercase().contains(&search));
        Ok(List::slice(names, start, size).map(|name| count_versions(&packages, name, &among)))
    }

    /// Counts the versions of one package, on the nodes that the filter `among` matches.
    pub async fn package(&self, actor: &Actor, name: &str, among: Option<&str>) -> Result<FleetPackage> {
        let among = self.ids_matching(actor, among).await?;
        let packages = self.index.packages.current().await?;
        let found = count_versions(&packages, name, &among);
        if found.nodes == 0 {
            let hint = did_you_mean(name, packages.names_among(&among)).map(|hint| format!(". {hint}"));
            let name = shorten(name, 80);
            return Err(Error::NotFound(format!("No node has the package “{name}”{}", hint.unwrap_or_default())));
        }
        Ok(found)
    }

    /// Lists a node's packages whose names contain `search`, in order.
    pub async fn node_packages(
        &self,
        actor: &Actor,
        name: &str,
        search: &str,
        paging: &Paging,
    ) -> Result<NodePackages> {
        let row = self.index.find_node(actor, name).await?;
        let (start, size) = sliced_page(paging)?;
        let search = search.trim().to_lowercase();
        let mut packages = self.core.read().packages_of(row.node.id).await?;
        packages.retain(|package| package.name.to_lowercase().contains(&search));
        Ok(NodePackages { packages: List::slice(packages, start, size), problem: row.record.packages.problem })
    }

    /// Lists the changes to a node's packages, the newest first.
    pub async fn package_changes(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<PackageChanges>> {
        let node = self.index.find_node(actor, name).await?.node;
        Ok(self.core.read().package_changes(node.id, numbered_page(paging)?).await?)
    }

    /// The active nodes that the actor may see, and that the filter matches.
    pub(super) async fn ids_matching(&self, actor: &Actor, filter: Option<&str>) -> Result<NodeIds> {
        actor.require(Permission::ReadWithinLimit)?;
        let selector = parse_filter(filter)?;
        let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
        Ok(snapshot.matching(&selector).map(|row| row.node.id).collect())
    }
}

pub(super) fn count_versions(packages: &FleetPackages, name: &str, among: &NodeIds) -> FleetPackage {
    let mut installed = packages.versions_of(name);
    installed.retain(|it| it.nodes.overlaps(among));
    let mut by_version = BTreeMap::<&str, Vec<&Installed>>::new();
    for it in &installed {
        by_version.entry(&it.version).or_default().push(it);
    }
    let count = |(version, same): (&str, Vec<&Installed>)| VersionCount {
        version: version.to_owned(),
        providers: same.iter().map(|it| it.provider.to_string()).collect(),
        nodes: NodeIds::union(same).count_among(among),
    };
    let mut versions: Vec<_> = by_version.into_iter().map(count).collect();
    // A sort needs one order, although providers may differ in theirs.
    let scheme = scheme_of(installed.iter().map(|it| &*it.provider).min().unwrap_or_default());
    versions.sort_by(|one, other| scheme.compare(&other.version, &one.version));
    FleetPackage { name: name.to_owned(), nodes: NodeIds::union(&installed).count_among(among), versions }
}
