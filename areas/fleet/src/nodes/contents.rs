//! Finds the classes, resources and packages that nodes have, by a part of their names.

use std::sync::Arc;

use thenward_core::{Actor, Result};
use thenward_model::fleet::selector::Content;
use thenward_model::search::FindKind;
use thenward_store::NodeRow;

use super::Nodes;
use super::packages::count_versions;

/// A shorter text would be part of nearly every title.
const MIN_TITLE_CHARS: usize = 3;
const MAX_RESOURCES_FOUND: usize = 50;

impl Nodes {
    /// Lists the classes, the packages and some of the resources whose names contain `text`, in any case.
    pub async fn find_contents(&self, actor: &Actor, text: &str) -> Result<Vec<(FindKind, String)>> {
        let nodes = self.visible_nodes(actor).await?;
        let text = text.to_lowercase();
        let classes = self.catalogs.class_names(&nodes).await?.into_iter().map(|name| (FindKind::Class, name));
        let packages = self.package_names(actor).await?.into_iter().map(|name| (FindKind::Package, name));
        let mut found: Vec<_> = classes.chain(packages).filter(|it| it.1.to_lowercase().contains(&text)).collect();
        if text.chars().count() >= MIN_TITLE_CHARS {
            let resources = self.catalogs.find_resources(&nodes, &text, MAX_RESOURCES_FOUND).await?;
            found.extend(resources.into_iter().map(|name| (FindKind::Resource, name)));
        }
        Ok(found)
    }

    /// The names of the packages that the actor's nodes have, in order.
    pub(super) async fn package_names(&self, actor: &Actor) -> Result<Vec<String>> {
        let among = self.ids_matching(actor, None).await?;
        Ok(self.index.packages.current().await?.names_among(&among).into_iter().map(str::to_owned).collect())
    }

    /// The classes, resources or versions that the actor's nodes have. Only resources are narrowed by `partial`.
    pub(super) async fn values_of(&self, actor: &Actor, content: &Content, partial: &str) -> Result<Vec<String>> {
        let nodes = self.visible_nodes(actor).await?;
        Ok(match content {
            Content::Class => Vec::from_iter(self.catalogs.class_names(&nodes).await?),
            Content::Resource if partial.chars().count() < MIN_TITLE_CHARS => Vec::new(),
            Content::Resource => {
                Vec::from_iter(self.catalogs.find_resources(&nodes, partial, MAX_RESOURCES_FOUND).await?)
            }
            Content::Package(name) => {
                let among = nodes.iter().map(|row| row.node.id).collect();
                let package = count_versions(&*self.index.packages.current().await?, name, &among);
                package.versions.into_iter().map(|counted| counted.version).collect()
            }
        })
    }

    async fn visible_nodes(&self, actor: &Actor) -> Result<Vec<Arc<NodeRow>>> {
        Ok(self.index.snapshot_for(actor).await?.active().cloned().collect())
    }
}
