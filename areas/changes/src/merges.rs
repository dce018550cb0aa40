//! Finds out when the environments that pinned nodes came from have the changes of the one that they are pinned to.
//!
//! Commits cannot say that, since a merge may squash or rebase them. Catalogs can: a node's first catalog from its own
//! environment is the base, and the merge has arrived once all that the branch changes against that base is there too.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use thenward_core::{Result, secret};
use thenward_engine::MergeStatus;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::ExecutionId;

use crate::catalog::Catalog;
use crate::comparing::{Comparer, Comparison, Obstacle, Subject, parameters_under_name};
use crate::{CompileError, Compiler, Dependencies, sample};

/// What is known of the merge that one step waits for. It is kept in memory only, and a person can always approve.
pub(crate) struct MergeWatch {
    /// The environment that the nodes are pinned to.
    environment: Option<String>,
    /// The sampled nodes whose own environment is not yet known to have the merge.
    nodes: Vec<WatchedNode>,
    /// Without a difference that has gone away, equal catalogs prove nothing. The branch may only change a plugin.
    has_seen_difference: bool,
    /// Whether the pinned environment was deleted without a merge. A parked execution has to be told that again.
    is_deleted: bool,
}

struct WatchedNode {
    name: String,
    /// A digest of each resource in the node's own environment when it was first compared.
    base: Option<HashMap<String, String>>,
    /// The resources that the branch changes and the node's own environment lacks, with their digests in the branch.
    awaited: BTreeMap<String, Option<String>>,
}

enum Standing {
    Merged,
    /// With a text, it says why the node cannot be compared just now.
    Waiting(Option<String>),
    /// The environment that the node is pinned to is gone, and its changes have not arrived.
    Deleted,
}

impl MergeWatch {
    pub async fn new(area: &Dependencies, execution: ExecutionId) -> Result<Self> {
        let pinned = area.core.read().nodes_pinned_by(execution).await?;
        let environment = pinned.iter().find_map(|row| Some(row.record.evidence.execution_pin.clone()?.environment));
        let pinned: Vec<_> = pinned.into_iter().filter(|row| row.record.facts.is_some()).map(Arc::new).collect();
        let samples = sample::choose(area, &pinned).await?.into_iter().enumerate();
        let chosen = samples.filter(|(position, sample)| position == sample).map(|(position, _)| &pinned[position]);
        let watch = |name: &String| WatchedNode { name: name.clone(), base: None, awaited: BTreeMap::new() };
        Ok(Self {
            environment,
            nodes: chosen.map(|row| watch(&row.node.name)).collect(),
            has_seen_difference: false,
            is_deleted: false,
        })
    }

    /// The first call compares every sampled node. Later ones stop at the first that is still waiting.
    pub async fn check(&mut self, area: &Dependencies, compiler: &Arc<dyn Compiler>) -> Result<MergeStatus> {
        if self.is_deleted {
            return Ok(self.deleted());
        }
        let comparer = Comparer::new(compiler.clone());
        let mut waiting = Vec::new();
        let mut problem = None;
        for mut node in std::mem::take(&mut self.nodes) {
            let standing = match node.base.is_some() && !waiting.is_empty() {
                true => Standing::Waiting(None),
                false => node.check(area, &comparer).await?,
            };
            self.has_seen_difference |= !node.awaited.is_empty();
            match standing {
                Standing::Merged => {}
                Standing::Waiting(why) => {
                    waiting.push(node);
                    problem = problem.or(why);
                }
                Standing::Deleted => {
                    self.is_deleted = true;
                    return Ok(self.deleted());
                }
            }
        }
        self.nodes = waiting;
        if !self.nodes.is_empty() {
            return Ok(MergeStatus::Awaited(problem.map(|why| format!("The merge cannot be checked now. {why}"))));
        }
        if self.has_seen_difference {
            return Ok(MergeStatus::Arrived(
                "The nodes’ own environments now have every change of the pinned environment".into(),
            ));
        }
        Ok(match (compiler.environments().await, &self.environment) {
            (Ok(deployed), Some(environment)) if !deployed.contains(environment) => self.deleted(),
            _ => MergeStatus::Awaited(Some(
                "No sampled catalog differs, so the merge cannot be detected. Approve this step once the branch is \
                 merged"
                    .into(),
            )),
        })
    }

    fn deleted(&self) -> MergeStatus {
        let environment = self.environment.as_deref().unwrap_or_default();
        MergeStatus::Impossible(format!(
            "The environment {environment} was deleted before all its changes were seen in the nodes’ own environments"
        ))
    }
}

impl WatchedNode {
    async fn check(&mut self, area: &Dependencies, comparer: &Comparer) -> Result<Standing> {
        let names = [self.name.clone()];
        let standing = match Subject::begin(area, &names).await?.pop() {
            Some(subject) => self.compare(area, comparer, &subject).await?,
            None => Standing::Merged,
        };
        Subject::end(area, &names).await?;
        Ok(standing)
    }

    async fn compare(&mut self, area: &Dependencies, comparer: &Comparer, subject: &Subject) -> Result<Standing> {
        let Some(pin) = &subject.row.record.evidence.execution_pin else { return Ok(Standing::Merged) };
        Ok(match comparer.compare(subject, &pin.environment).await {
            Ok(comparison) => {
                self.note_differences(&comparison);
                if self.awaited.is_empty() { Standing::Merged } else { Standing::Waiting(None) }
            }
            // A Git host may delete the branch as it merges it, and r10k then removes its environment.
            Err(Obstacle::Other(CompileError::NoEnvironment)) => {
                self.unpin(area, pin.execution).await?;
                let own = comparer.compile(subject, &pin.own_environment).await.ok().filter(|_| self.base.is_some());
                let has_merge = |own| self.awaited.iter().all(|(name, awaited)| digest(&own, name, &own) == *awaited);
                if own.is_some_and(has_merge) { Standing::Merged } else { Standing::Deleted }
            }
            Err(Obstacle::Other(error) | Obstacle::Own(error)) => {
                Standing::Waiting(Some(shorten(&error.to_string(), 500)))
            }
        })
    }

    /// Puppet Server compiles nothing for a node while its classifier names an environment that is gone.
    async fn unpin(&self, area: &Dependencies, execution: ExecutionId) -> Result<()> {
        let mut write = area.core.write().await?;
        let mut update = area.node_writer.open(&mut write, &self.name).await?;
        update.unpin_for(execution);
        let events = update.save().await?;
        write.events_append(None, events).await?;
        Ok(write.commit().await?)
    }

    fn note_differences(&mut self, Comparison { own, other, changes }: &Comparison) {
        let digests =
            || own.resources.keys().filter_map(|name| Some((name.clone(), digest(own, name, own)?))).collect();
        let base = self.base.get_or_insert_with(digests);
        let differing = changes.iter().filter(|change| change.noise.is_none());
        let in_branch = differing.map(|change| (change.resource.clone(), digest(other, &change.resource, own)));
        // Where the branch still has the base's version, the difference is someone else's merge.
        self.awaited = in_branch.filter(|(name, digest)| base.get(name) != digest.as_ref()).collect();
    }
}

/// A digest of one resource, as it would be if its catalog had been compiled in the environment of `own`.
fn digest(catalog: &Catalog, resource: &str, own: &Catalog) -> Option<String> {
    let parameters = parameters_under_name(catalog.resources.get(resource)?, &catalog.environment, &own.environment);
    Some(secret::digest(&parameters))
}
