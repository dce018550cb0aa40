//! How long a code version took to reach the fleet, and who lags.

use std::collections::{HashMap, HashSet};

use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::timeline::{CodeVersion, Convergence, Progress};

use crate::{Actor, Error, Result, Services, sliced_page};

const POINTS: usize = 100;

impl Services {
    /// Newest first.
    pub async fn code_versions(
        &self,
        actor: &Actor,
        environment: Option<&str>,
        paging: &Paging,
    ) -> Result<List<CodeVersion>> {
        actor.require(Permission::ReadOwn)?;
        let (start, size) = sliced_page(paging)?;
        Ok(List::slice(self.store.read().code_versions(environment, (None, None), 10 * MAX_LIMIT).await?, start, size))
    }

    /// `paging` is for the nodes that lag.
    pub async fn convergence(
        &self,
        actor: &Actor,
        environment: &str,
        version: &str,
        paging: &Paging,
    ) -> Result<Convergence> {
        actor.require(Permission::ReadOwn)?;
        let mut db = self.store.read();
        let (start, size) = sliced_page(paging)?;
        let code =
            db.code_version(environment, version).await?.ok_or_else(|| Error::no_such("code version", version))?;
        let since = db.code_versions(Some(environment), (Some(code.first_seen_at), None), u32::MAX - 1).await?;
        let since: HashSet<_> = since.into_iter().map(|later| later.version).collect();
        let mut arrivals: HashMap<_, _> = db.arrivals(&code).await?.into_iter().collect();
        if let Some(visibility) = self.visibility(actor).await? {
            arrivals = visibility.nodes.into_iter().filter_map(|node| Some((node, *arrivals.get(&node)?))).collect();
        }

        let fleet = self.fleet_for(actor, &[]).await?;
        let mut lagging = Vec::new();
        let mut passed = 0;
        let others = fleet.active().filter(|row| {
            row.record.code_scope.as_deref() == Some(environment) && !arrivals.contains_key(&row.node.id)
        });
        for row in others {
            match row.record.code_version.as_ref().is_some_and(|version| since.contains(version)) {
                true => passed += 1,
                false => lagging.push(&row.node),
            }
        }
        let mut times: Vec<_> = arrivals.into_values().collect();
        times.sort_unstable();
        let due = times.len() + lagging.len();
        let when = |tenths: usize| times.get((due * tenths).div_ceil(10).checked_sub(1)?).copied();
        let points = times.iter().enumerate().rev().step_by(times.len().div_ceil(POINTS).max(1)).rev();
        Ok(Convergence {
            reached: times.len() as u64,
            passed,
            half_at: when(5),
            most_at: when(9),
            all_at: when(10),
            curve: points.map(|(position, at)| Progress { at: *at, nodes: position as u64 + 1 }).collect(),
            lagging: List::slice(lagging, start, size).map(Clone::clone),
            code,
        })
    }
}
