//! Searches `packages`, which has each distinct package once, and `package_inventory`, which has each node's.

use thenward_core::Result;

use super::search::{Search, describe_node, ids_of};
use crate::packages::{Installed, NodeIds};

impl Search<'_> {
    pub(super) async fn packages(&mut self) -> Result<()> {
        let packages = self.index.packages.current().await?;
        let among: NodeIds = ids_of(&self.nodes).into_iter().collect();
        for (name, installed) in self.candidate_packages(packages.all())? {
            if installed.nodes.overlaps(&among) {
                self.describe_package(name, installed);
                self.offer()?;
            }
        }
        Ok(())
    }

    pub(super) async fn package_inventory(&mut self) -> Result<()> {
        let packages = self.index.packages.current().await?;
        let candidates = self.candidate_packages(packages.all())?;
        for node in std::mem::take(&mut self.nodes) {
            if self.is_done() {
                break;
            }
            self.checkpoint()?;
            describe_node(&mut self.row, &node, None);
            for (name, installed) in candidates.iter().filter(|(_, it)| it.nodes.contains(node.node.id)) {
                self.describe_package(name, installed);
                self.offer()?;
            }
        }
        Ok(())
    }

    /// The packages that the query does not rule out whatever their node is, in order.
    fn candidate_packages<'p>(
        &mut self,
        all: impl Iterator<Item = (&'p str, &'p [Installed])>,
    ) -> Result<Vec<(&'p str, &'p Installed)>> {
        let mut candidates = Vec::new();
        for (name, versions) in all {
            self.checkpoint()?;
            for installed in versions {
                self.describe_package(name, installed);
                if self.may_hold() {
                    candidates.push((name, installed));
                }
            }
        }
        candidates.sort_unstable_by_key(|&(name, installed)| (name, &installed.version, &installed.provider));
        Ok(candidates)
    }

    fn describe_package(&mut self, name: &str, installed: &Installed) {
        self.row.set_text("package_name", name);
        self.row.set_text("version", &installed.version);
        self.row.set_text("provider", &installed.provider);
    }
}
