//! Where a resource has changed, where it fails, and which resources change on every run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::fleet::catalog::{MAX_TITLE_CHARS, reference};
use thenward_model::fleet::node::NodeState;
use thenward_model::fleet::report::{AlwaysChangingResource, EventStatus, ResourceEvent, ResourceHistory};
use thenward_model::fleet::timeline::{ResourceFailure, Window};

use super::Timeline;
use crate::parse_filter;

/// A resource is restless once this many of a node's runs in a row have changed it.
const MIN_RESTLESS_STREAK: u32 = 3;

/// One resource, or all of one type whose titles start alike.
struct ResourcePattern<'a> {
    kind: &'a str,
    title: String,
    is_prefix: bool,
}

/// How widely and for how long a resource keeps changing. The order of the fields is the order of importance.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Streaks {
    nodes: u64,
    longest: u32,
}

impl Timeline {
    /// Lists the nodes on which a resource changed, the latest first. A window with no span covers all that is kept.
    ///
    /// `resource` is `Type[title]`, where the title may end in `*`.
    pub async fn resource_history(
        &self,
        actor: &Actor,
        resource: &str,
        window: &Window,
        paging: &Paging,
    ) -> Result<List<ResourceHistory>> {
        actor.require(Permission::ReadWithinLimit)?;
        let ResourcePattern { kind, title, is_prefix } = ResourcePattern::parse(resource)?;
        let selector = parse_filter(window.q.as_deref())?;
        let nodes = {
            let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
            snapshot.set_of(snapshot.matching(&selector).map(|row| row.node.id).collect())
        };
        let page = sliced_page(paging)?;
        let span = (window.from, window.to);
        Ok(self.core.read().resource_history((kind, &title, is_prefix), span, &nodes, page).await?)
    }

    /// Lists by name the nodes whose last run failed at a resource, or skipped it because another had failed.
    pub async fn resource_failures(
        &self,
        actor: &Actor,
        resource: &str,
        among: Option<&str>,
        paging: &Paging,
    ) -> Result<List<ResourceFailure>> {
        actor.require(Permission::ReadWithinLimit)?;
        let ResourcePattern { kind, title, is_prefix } = ResourcePattern::parse(resource)?;
        let selector = parse_filter(among)?;
        let page = sliced_page(paging)?;
        let runs: Vec<_> = {
            let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
            let last_runs = snapshot.matching(&selector).filter_map(|row| row.record.last_run);
            last_runs.filter(|run| !run.state.is_good()).map(|run| run.id).collect()
        };
        let mut db = self.core.read();
        let mut failures = db.resources_not_applied((kind, &title, is_prefix), &runs, page).await?;
        for of_run in failures.items.chunk_by_mut(|one, next| one.run == next.run) {
            let Some(details) = db.run_details(of_run[0].run).await? else { continue };
            for failure in of_run {
                failure.status = status_of(&failure.resource, &details.content.events);
            }
        }
        Ok(failures)
    }

    /// Lists the resources that change on every run, with those on the most nodes first.
    pub async fn restless_resources(
        &self,
        actor: &Actor,
        among: Option<&str>,
        paging: &Paging,
    ) -> Result<List<AlwaysChangingResource>> {
        actor.require(Permission::ReadWithinLimit)?;
        let selector = parse_filter(among)?;
        let (start, size) = sliced_page(paging)?;
        let snapshot = self.index.snapshot_asked_by(actor, selector.needs()).await?;
        let mut by_resource = BTreeMap::<_, Streaks>::new();
        for row in snapshot.matching(&selector).filter(|row| row.node.state != NodeState::Silent) {
            for (resource, &runs) in &row.record.streaks {
                if runs >= MIN_RESTLESS_STREAK {
                    let streaks = by_resource.entry(resource).or_default();
                    streaks.nodes += 1;
                    streaks.longest = streaks.longest.max(runs);
                }
            }
        }
        let mut restless: Vec<_> = by_resource.into_iter().collect();
        restless.sort_by_key(|(_, streaks)| Reverse(*streaks));
        Ok(List::slice(restless, start, size).map(|(resource, streaks)| AlwaysChangingResource {
            resource: resource.clone(),
            nodes: streaks.nodes,
            runs: streaks.longest,
        }))
    }
}

/// The status of a resource in a run. A failure of any of its properties makes it a failure.
fn status_of(resource: &str, events: &[ResourceEvent]) -> Option<EventStatus> {
    let is_its_own = |event: &&ResourceEvent| {
        let [kind, title] = [&event.resource_type, &event.resource_title].map(|text| shorten(text, MAX_TITLE_CHARS));
        reference(&kind, &title) == resource
    };
    events.iter().filter(is_its_own).map(|event| event.status).min_by_key(|status| *status != EventStatus::Failure)
}

impl<'a> ResourcePattern<'a> {
    /// Parses `Type[title]`. The title may be in quotes, and may end in `*`.
    fn parse(text: &'a str) -> Result<Self> {
        let Some((kind, title)) = text.trim().strip_suffix(']').and_then(|rest| rest.split_once('[')) else {
            return Err(Error::Invalid("Write the resource as File[/etc/motd], or as File[/etc/*] for several".into()));
        };
        let unquoted = ['\'', '"'].into_iter().find_map(|quote| title.strip_prefix(quote)?.strip_suffix(quote));
        let title = unquoted.unwrap_or(title);
        let prefix = title.strip_suffix('*');
        Ok(Self {
            kind: kind.trim(),
            title: shorten(prefix.unwrap_or(title), MAX_TITLE_CHARS),
            is_prefix: prefix.is_some(),
        })
    }
}
