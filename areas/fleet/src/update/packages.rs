//! Stores a node's packages, and records what has changed in them.
//!
//! Our agent lists the system's packages as soon as they change. Puppet and Chef list them once a run, and Puppet adds
//! gems and the like. While the agent is online, only its list counts for the system's packages.

use thenward_core::{Result, version_of};
use thenward_model::core::text::shorten;
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::package::{self, Package, PackageReport};
use thenward_store::PackedPackages;

use super::NodeUpdate;

const MAX_PROBLEM_CHARS: usize = 1000;
const MAX_DIGEST_CHARS: usize = 64;

/// A list of packages that has been checked, with a digest that changes whenever the list does.
pub struct PreparedPackages {
    /// An empty list from Puppet or Chef has no digest.
    digest: Option<String>,
    packages: PackageReport,
}

impl PreparedPackages {
    /// `digest` is the agent's own, which it repeats in each hello.
    pub fn from_agent(digest: &str, packages: PackageReport) -> Self {
        let packages = packages.and_then(package::checked).map_err(|why| shorten(&why, MAX_PROBLEM_CHARS));
        Self { digest: Some(shorten(digest, MAX_DIGEST_CHARS)), packages }
    }

    pub(crate) fn reported(packages: PackageReport) -> Self {
        let is_empty = packages.as_ref().is_ok_and(Vec::is_empty);
        Self { digest: (!is_empty).then(|| version_of(&packages)), packages }
    }
}

impl NodeUpdate<'_> {
    /// Replaces the system's packages with those that our own agent has listed.
    pub async fn put_agent_packages(&mut self, prepared: &PreparedPackages) -> Result<()> {
        self.record.packages.agent_digest = prepared.digest.clone();
        self.record.packages.problem = prepared.packages.as_ref().err().cloned();
        let Ok(packages) = &prepared.packages else { return Ok(()) };
        self.replace_packages(packages, Package::is_system).await
    }

    pub(super) async fn put_reported_packages(&mut self, prepared: &PreparedPackages) -> Result<()> {
        let sources = &mut self.record.packages;
        if std::mem::replace(&mut sources.reported_digest, prepared.digest.clone()) == prepared.digest {
            return Ok(());
        }
        let is_agent_listing = self.node.presence == Presence::Online && sources.problem.is_none();
        let keeps_agent_list = sources.agent_digest.is_some() && (is_agent_listing || prepared.digest.is_none());
        if !keeps_agent_list {
            sources.agent_digest = None;
            sources.problem = prepared.packages.as_ref().err().cloned();
        }
        let Ok(packages) = &prepared.packages else { return Ok(()) };
        self.replace_packages(packages, |package| !keeps_agent_list || !package.is_system()).await
    }

    /// Replaces the stored packages that `is_covered` holds for with those of `listed` that it holds for.
    async fn replace_packages(&mut self, listed: &[Package], is_covered: impl Fn(&Package) -> bool) -> Result<()> {
        let stored = self.write.packages_of(self.node.id).await?;
        let (before, mut packages): (Vec<_>, Vec<_>) = stored.into_iter().partition(&is_covered);
        let after: Vec<_> = listed.iter().filter(|package| is_covered(package)).cloned().collect();
        if before == after {
            return Ok(());
        }
        // A source's first list installs nothing, and a source that stops listing removes nothing.
        let changes = package::changes_between(&before, &after);
        if !before.is_empty() && !listed.is_empty() && !changes.is_empty() && !self.is_history {
            self.write.package_changes_add(self.node.id, changes).await?;
        }
        packages.extend(after);
        packages.sort_unstable();
        Ok(self.write.packages_put(self.node.id, &PackedPackages::new(&packages)).await?)
    }
}
