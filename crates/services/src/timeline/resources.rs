//! Where a resource changed, and which resources never settle.

use std::collections::BTreeMap;

use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::MAX_TITLE_CHARS;
use thenward_model::fleet::node::NodeState;
use thenward_model::fleet::report::{ResourceHistory, RestlessResource};
use thenward_model::fleet::timeline::Window;

use crate::{Actor, Error, Result, Services, nodes, sliced_page};

/// A resource is restless once this many of a node's runs in a row have changed it.
const STREAK: u32 = 3;

impl Services {
    /// `resource` is `Type[title]`, where the title may end in `*`. With no span, all that is kept.
    pub async fn resource_history(
        &self,
        actor: &Actor,
        resource: &str,
        window: &Window,
        paging: &Paging,
    ) -> Result<List<ResourceHistory>> {
        actor.require(Permission::ReadOwn)?;
        let parts = resource.trim().strip_suffix(']').and_then(|rest| rest.split_once('['));
        let (kind, title) = parts.ok_or_else(|| {
            Error::Invalid("Write the resource as File[/etc/motd], or as File[/etc/*] for several".into())
        })?;
        let title =
            ['\'', '"'].into_iter().find_map(|quote| title.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(title);
        let (title, is_prefix) =
            (shorten(title.strip_suffix('*').unwrap_or(title), MAX_TITLE_CHARS), title.ends_with('*'));
        let selector = nodes::selector(window.q.as_deref())?;
        let among = {
            let fleet = self.fleet_for(actor, selector.fact_paths()).await?;
            fleet.set_of(fleet.matching(&selector).map(|row| row.node.id).collect())
        };
        Ok(self
            .store
            .read()
            .resource_history((kind.trim(), &title, is_prefix), (window.from, window.to), &among, sliced_page(paging)?)
            .await?)
    }

    /// Those on the most nodes first.
    pub async fn restless_resources(
        &self,
        actor: &Actor,
        among: Option<&str>,
        paging: &Paging,
    ) -> Result<List<RestlessResource>> {
        actor.require(Permission::ReadOwn)?;
        let selector = nodes::selector(among)?;
        let (start, size) = sliced_page(paging)?;
        let fleet = self.fleet_for(actor, selector.fact_paths()).await?;
        let mut found = BTreeMap::<_, (u64, u32)>::new();
        let streaks = fleet
            .matching(&selector)
            .filter(|row| row.node.state != NodeState::Silent)
            .flat_map(|row| &row.record.streaks);
        for (resource, runs) in streaks.filter(|(_, runs)| **runs >= STREAK) {
            let (nodes, longest) = found.entry(resource).or_default();
            *nodes += 1;
            *longest = *runs.max(longest);
        }
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|(_, counts)| std::cmp::Reverse(*counts));
        Ok(List::slice(found, start, size).map(|(resource, (nodes, runs))| RestlessResource {
            resource: resource.clone(),
            nodes,
            runs,
        }))
    }
}
