//! How long a code version took to reach the fleet, and how each node fared on it.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use thenward_core::paging::sliced_page;
use thenward_core::{Actor, Error, Result};
use thenward_model::core::list::{List, MAX_LIMIT, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::{Node, NodeId};
use thenward_model::fleet::timeline::{CodeNodes, CodeVersion, Convergence, ConvergenceQuery, Progress};
use thenward_store::record::Record;
use thenward_store::{CodeResult, NodeRow};

use super::Timeline;

const MAX_VERSIONS_LISTED: u32 = 10 * MAX_LIMIT;
const MAX_CURVE_POINTS: usize = 100;

impl Timeline {
    /// Lists the arrivals of code versions, the newest first.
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

    /// Describes how a code version spread through its environment. `paging` is for the lists of nodes.
    pub async fn convergence(
        &self,
        actor: &Actor,
        environment: &str,
        version: &str,
        query: ConvergenceQuery,
        paging: &Paging,
    ) -> Result<Convergence> {
        actor.require(Permission::ReadWithinLimit)?;
        let (start, size) = sliced_page(paging)?;
        let spread = self.read_spread(environment, version, query.arrival).await?;
        let snapshot = self.index.snapshot_for(actor).await?;
        let standings: Vec<_> = snapshot.all().map(|row| (&row.node, spread.standing_of(row))).collect();
        let nodes = |which: CodeNodes| {
            let members = standings.iter().filter(|(_, standing)| standing.is_among(which));
            members.map(|(node, _)| *node).collect::<Vec<_>>()
        };
        let count = |which| nodes(which).len() as u64;
        let page = |which| List::slice(nodes(which), start, size).map(Clone::clone);

        let mut times: Vec<_> = standings.iter().filter_map(|(_, standing)| standing.result?.reached_at).collect();
        times.sort_unstable();
        let expected = standings.iter().filter(|(_, standing)| standing.result.is_some() || standing.lags).count();
        let time_to_reach = |percent: usize| {
            let nodes = (expected * percent).div_ceil(100);
            times.get(nodes.checked_sub(1)?).copied()
        };
        Ok(Convergence {
            ran: count(CodeNodes::Ran),
            reached: times.len() as u64,
            failed: count(CodeNodes::Failed),
            current: count(CodeNodes::Current),
            passed: count(CodeNodes::Passed),
            expected: expected as u64,
            lagging: page(CodeNodes::Lagging),
            listed: query.list.map(page),
            half_at: time_to_reach(50),
            most_at: time_to_reach(90),
            all_at: time_to_reach(100),
            curve: progress_curve(&times),
            code: spread.code,
        })
    }

    async fn read_spread(&self, environment: &str, version: &str, arrival: Option<u32>) -> Result<Spread> {
        let mut db = self.core.read();
        let mut arrivals = db.code_arrivals(environment, version).await?.into_iter();
        let code = arrivals.find(|code| arrival.is_none_or(|wanted| wanted == code.arrival));
        let code = code.ok_or_else(|| Error::no_such("code version", version))?;
        let mut later = db.code_versions(Some(environment), (Some(code.first_seen_at), None), u32::MAX - 1).await?;
        later.retain(|other| *other != code);
        Ok(Spread {
            results: db.code_results(&code).await?.into_iter().collect(),
            replaced_at: later.last().map(|next| next.first_seen_at),
            later_versions: later.into_iter().map(|other| other.version).collect(),
            code,
        })
    }
}

/// What is stored of one arrival of a code version.
struct Spread {
    code: CodeVersion,
    results: HashMap<NodeId, CodeResult>,
    /// When the next version arrived, if one has.
    replaced_at: Option<DateTime<Utc>>,
    later_versions: HashSet<String>,
}

/// How one node stands with one arrival.
#[derive(Default)]
struct Standing {
    /// How the node fared, if it has run the version.
    result: Option<CodeResult>,
    is_current: bool,
    has_passed: bool,
    lags: bool,
}

impl Spread {
    fn standing_of(&self, NodeRow { node, record }: &NodeRow) -> Standing {
        let mut result = self.results.get(&node.id).copied();
        if record.deactivated_at.is_some() || record.code_scope.as_ref() != Some(&self.code.environment) {
            return Standing { result, ..Standing::default() };
        }
        // A version that has come back counts as a later one, so its nodes are on its latest arrival only.
        let has_later_version = record.last_code_version().is_some_and(|last| self.later_versions.contains(last));
        let is_current = record.last_code_version() == Some(&self.code.version) && !has_later_version;
        // After a rollback, a node that never left this version has had it from the start.
        if result.is_none() && is_current {
            let has_failed = record.failed_code_version.is_some();
            result = Some(CodeResult { reached_at: (!has_failed).then_some(self.code.first_seen_at), has_failed });
        }
        let came_later = result.is_none() && self.replaced_at.is_some_and(|at| first_heard_of(node, record) >= at);
        let has_reached = result.is_some_and(|result| result.reached_at.is_some());
        Standing {
            result,
            is_current,
            has_passed: result.is_none() && has_later_version && !came_later,
            lags: !has_reached && !has_later_version && !came_later,
        }
    }
}

impl Standing {
    fn is_among(&self, nodes: CodeNodes) -> bool {
        match nodes {
            CodeNodes::Ran => self.result.is_some(),
            CodeNodes::Reached => self.result.is_some_and(|result| result.reached_at.is_some()),
            CodeNodes::Failed => self.result.is_some_and(|result| result.has_failed),
            CodeNodes::Current => self.is_current,
            CodeNodes::Passed => self.has_passed,
            CodeNodes::Lagging => self.lags,
        }
    }
}

/// When a node is first known to have existed. An imported run can be older than the node's row.
fn first_heard_of(node: &Node, record: &Record) -> DateTime<Utc> {
    record.joined_at.map_or(node.first_seen_at, |joined_at| joined_at.min(node.first_seen_at))
}

/// Thins out the sorted times of arrival. The points are counted back from the end, so that the last is always kept.
fn progress_curve(times: &[DateTime<Utc>]) -> Vec<Progress> {
    let stride = times.len().div_ceil(MAX_CURVE_POINTS).max(1);
    let points = times.iter().enumerate().rev().step_by(stride).rev();
    points.map(|(position, at)| Progress { at: *at, nodes: position as u64 + 1 }).collect()
}
