//! Nodes and their runs.

mod index;

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::access::Permission;
use thenward_model::list::{List, Paging};
use thenward_model::node::{Node, NodeDetail};
use thenward_model::run::{Lane, Run, Timeline};
use thenward_model::selector::Selector;
use thenward_model::task::FleetTask;

pub use self::index::Index;
use crate::{Actor, Error, Result, Services, numbered_page};

const MAX_TIMELINE_RUNS: u32 = 5000;

impl Services {
    /// By name.
    pub async fn nodes(&self, actor: &Actor, selector: Option<&str>, paging: &Paging) -> Result<List<Node>> {
        actor.require(Permission::Read)?;
        let selector = parse(selector)?.unwrap_or_else(Selector::everything);
        let (after, size) = (paging.cursor.as_deref().unwrap_or_default(), paging.size());
        let (mut items, mut total) = (Vec::new(), 0);
        let collecting = self.index.each(&self.store, &selector, |node| {
            total += 1;
            if node.name.as_str() > after && items.len() <= size as usize {
                items.push(node.clone());
            }
        });
        collecting.await?;
        Ok(List::page(items, size, total, |node| node.name.clone()))
    }

    pub async fn node(&self, actor: &Actor, name: &str) -> Result<NodeDetail> {
        let node = self.find_node(actor, name).await?;
        let (facts, tasks) = self.store.read().node_facts(node.id).await?;
        Ok(NodeDetail { node, facts, tasks: tasks.into_iter().map(|task| task.name).collect() })
    }

    /// By name. Where nodes differ on a task, the commonest description wins.
    pub async fn tasks(&self, actor: &Actor) -> Result<Vec<FleetTask>> {
        actor.require(Permission::Read)?;
        let mut found = BTreeMap::new();
        for (tasks, nodes) in self.store.read().node_task_sets().await? {
            for task in tasks {
                found.entry(task.name.clone()).or_insert(FleetTask { task, nodes: 0 }).nodes += nodes;
            }
        }
        Ok(found.into_values().collect())
    }

    /// Newest first.
    pub async fn runs(&self, actor: &Actor, name: &str, paging: &Paging) -> Result<List<Run>> {
        let node = self.find_node(actor, name).await?;
        Ok(self.store.read().runs_of(node.id, numbered_page(paging)?).await?)
    }

    /// By default, the last hour.
    pub async fn timeline(
        &self,
        actor: &Actor,
        selector: Option<&str>,
        (from, to): (Option<DateTime<Utc>>, Option<DateTime<Utc>>),
    ) -> Result<Timeline> {
        actor.require(Permission::Read)?;
        let to = to.unwrap_or_else(Utc::now);
        let from = from.or(to.checked_sub_signed(TimeDelta::hours(1))).filter(|from| *from < to);
        let from = from.ok_or_else(|| Error::Invalid("“from” must be before “to”".into()))?;
        let selector = parse(selector)?;
        let (mut roles, mut ids) = (HashMap::new(), Vec::new());
        let matching = selector.clone().unwrap_or_else(Selector::everything);
        let collecting = self.index.each(&self.store, &matching, |node| {
            roles.insert(node.name.clone(), node.role.clone());
            ids.push(node.id);
        });
        collecting.await?;

        let runs = self.store.read().runs_between((from, to), selector.and(Some(&ids)), MAX_TIMELINE_RUNS).await?;
        let cut = runs.len() > MAX_TIMELINE_RUNS as usize;
        let mut lanes = BTreeMap::<_, Vec<Run>>::new();
        for run in runs.into_iter().take(MAX_TIMELINE_RUNS as usize).rev() {
            lanes.entry((roles.get(&run.node).cloned().flatten(), run.node.clone())).or_default().push(run);
        }
        let lanes = lanes.into_iter().map(|((role, node), runs)| Lane { node, role, runs }).collect();
        Ok(Timeline { from, to, lanes, cut })
    }

    pub(crate) async fn find_node(&self, actor: &Actor, name: &str) -> Result<Node> {
        actor.require(Permission::Read)?;
        self.store.read().node_named(&name.to_ascii_lowercase()).await?.ok_or_else(|| Error::no_such("node", name))
    }
}

/// A blank selector is none.
fn parse(selector: Option<&str>) -> Result<Option<Selector>> {
    Ok(selector.filter(|text| !text.trim().is_empty()).map(Selector::parse).transpose()?)
}
