//! How long a code version took to reach the fleet, and which nodes do not have it yet.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::timeline::{CodeVersion, Convergence, Progress};

use super::Timeline;

const MAX_VERSIONS_LISTED: u32 = 10 * MAX_LIMIT;
const MAX_CURVE_POINTS: usize = 100;

impl Timeline {
    /// Lists the code versions that nodes have run, the newest first.
    pub async fn code_versions(
        &self,
        actor: &Actor,
        environment: Option<&str>,
        paging: &Paging,
    ) -> Result<List<CodeVersion>> {
        actor.require(Permission::ReadWithinLimit)?;
        let (start, size) = sliced_page(paging)?;
        let versions = self.core.read().code_versions(environment, (None, None), MAX_VERSIONS_LISTED).await?;
        Ok(List::slice(versions, start, size))
    }

    /// Describes how a code version spread through its environment. `paging` is for the nodes that lag.
    pub async fn convergence(
        &self,
        actor: &Actor,
        environment: &str,
        version: &str,
        paging: &Paging,
    ) -> Result<Convergence> {
        actor.require(Permission::ReadWithinLimit)?;
        let (start, size) = sliced_page(paging)?;
        let mut db = self.core.read();
        let code = db.code_version(environment, version).await?;
        let code = code.ok_or_else(|| Error::no_such("code version", version))?;
        let same_or_later = db.code_versions(Some(environment), (Some(code.first_seen_at), None), u32::MAX - 1).await?;
        let same_or_later: HashSet<_> = same_or_later.into_iter().map(|later| later.version).collect();
        let arrivals = self.visible_arrivals(actor, &code).await?;

        let snapshot = self.index.snapshot_for(actor, &[]).await?;
        let mut lagging = Vec::new();
        // A node that went straight to a later version has passed this one, and does not lag.
        let mut passed = 0;
        for row in snapshot.active() {
            if row.record.code_scope.as_deref() != Some(environment) || arrivals.contains_key(&row.node.id) {
                continue;
            }
            if row.record.code_version.as_ref().is_some_and(|version| same_or_later.contains(version)) {
                passed += 1;
            } else {
                lagging.push(&row.node);
            }
        }

        let mut times: Vec<_> = arrivals.into_values().collect();
        times.sort_unstable();
        let expected = times.len() + lagging.len();
        let time_to_reach = |percent: usize| {
            let nodes = (expected * percent).div_ceil(100);
            times.get(nodes.checked_sub(1)?).copied()
        };
        Ok(Convergence {
            reached: times.len() as u64,
            passed,
            half_at: time_to_reach(50),
            most_at: time_to_reach(90),
            all_at: time_to_reach(100),
            curve: progress_curve(&times),
            lagging: List::slice(lagging, start, size).map(Clone::clone),
            code,
        })
    }

    /// When the version reached each node that it has reached, among those that the actor may see.
    async fn visible_arrivals(&self, actor: &Actor, code: &CodeVersion) -> Result<HashMap<NodeId, DateTime<Utc>>> {
        let mut arrivals: HashMap<_, _> = self.core.read().arrivals(code).await?.into_iter().collect();
        if let Some(visibility) = self.index.visibility(actor).await? {
            let visible: HashSet<_> = visibility.nodes.into_iter().collect();
            arrivals.retain(|node, _| visible.contains(node));
        }
        Ok(arrivals)
    }
}

/// Thins out the sorted times of arrival. The points are counted back from the end, so that the last is always kept.
fn progress_curve(times: &[DateTime<Utc>]) -> Vec<Progress> {
    let stride = times.len().div_ceil(MAX_CURVE_POINTS).max(1);
    let points = times.iter().enumerate().rev().step_by(stride).rev();
    points.map(|(position, at)| Progress { at: *at, nodes: position as u64 + 1 }).collect()
}
