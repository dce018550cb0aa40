//! The background task that runs each check at its interval.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use thenward_core::tasks::{RoundErrors, Task};
use thenward_core::{Core, Result};
use thenward_executions::{acting, claims};
use thenward_fleet::NodeIndex;
use thenward_model::fleet::node::Presence;
use thenward_model::fleet::selector::Selector;
use thenward_model::machines::health::Finding;
use thenward_store::{Acting, CheckRow, HealthRow};

use super::findings::record_findings;
use super::{Healer, secrets};
use crate::Probes;
use crate::probes::NodeFinding;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct HealthTask {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    probes: Arc<Probes>,
    healer: Arc<Healer>,
    memories: HashMap<String, CheckMemory>,
    /// The revision of the definitions at which `memories` were loaded.
    definitions_revision: i64,
}

/// What the task keeps in memory of one check.
struct CheckMemory {
    /// Each node's row as it is stored, together with its run of equal findings, which is not.
    nodes: BTreeMap<String, HealthRow>,
    next_probe_at: Instant,
}

impl HealthTask {
    pub fn new(core: Arc<Core>, index: Arc<NodeIndex>, probes: Arc<Probes>, healer: Arc<Healer>) -> Self {
        Self { core, index, probes, healer, memories: HashMap::new(), definitions_revision: 0 }
    }

    /// Does one round for a check. After an error its memory is lost, since that may no longer match the database.
    async fn run_check(
        &self,
        check: &CheckRow,
        memory: Option<CheckMemory>,
        mut findings: Vec<NodeFinding>,
    ) -> Result<CheckMemory> {
        let mut memory = match memory {
            Some(memory) => memory,
            None => self.load(check).await?,
        };
        let now = self.core.instant();
        if memory.next_probe_at <= now {
            memory.next_probe_at = now + check.definition.interval.0;
            findings.extend(self.probe_nodes(check, &mut memory.nodes).await?);
        }
        if !findings.is_empty() {
            record_findings(&self.core, check, &mut memory.nodes, findings).await?;
            self.healer.heal_one(check, &mut memory.nodes).await?;
        }
        Ok(memory)
    }

    async fn load(&self, check: &CheckRow) -> Result<CheckMemory> {
        let rows = self.core.read().health(Some(&check.name), None).await?;
        let nodes = rows.into_iter().map(|row| (row.node.clone(), row)).collect();
        Ok(CheckMemory { nodes, next_probe_at: self.core.instant() })
    }

    /// Makes `nodes` those that a check selects now, and probes them. Gives the findings that need no probe.
    async fn probe_nodes(&self, check: &CheckRow, nodes: &mut BTreeMap<String, HealthRow>) -> Result<Vec<NodeFinding>> {
        let selector = Selector::parse(&check.definition.nodes)?;
        let mut db = self.core.read();
        let held: HashSet<_> = db.nodes_held().await?.into_iter().collect();
        let being_set_up: HashSet<_> = db.machines_of_open_executions().await?.into_iter().collect();
        let needs_proof = secrets::needs_proof(&mut db, check).await?;
        let mut unselected = std::mem::take(nodes);
        let mut findings = Vec::new();
        {
            let snapshot = self.index.snapshot_with(&selector.needs()).await?;
            let mut doubts = HashMap::new();
            if needs_proof {
                let names: Vec<_> = snapshot.matching(&selector).map(|row| row.node.name.as_str()).collect();
                doubts.extend(claims::doubts_in(&snapshot, &selector, &names));
            }
            for row in snapshot.matching(&selector) {
                let node = &row.node;
                let mut health = unselected.remove(&node.name).unwrap_or_else(|| HealthRow {
                    check: check.name.clone(),
                    node: node.name.clone(),
                    ..HealthRow::default()
                });
                if held.contains(&node.id) || being_set_up.contains(&node.name) {
                    // A workflow may well have stopped the service, or not yet started it.
                    health.state.reset_streak();
                } else if let Some(doubt) = doubts.get(node.name.as_str()) {
                    // Healing runs the check too, so the node must not count as failing, even if it is offline.
                    health.state.reset_streak();
                    let finding = Finding::Unclear(doubt.refusal_by("check"));
                    findings.push(NodeFinding { node: node.name.clone(), finding });
                } else if node.presence == Presence::Online {
                    health.state.note_reachable();
                    self.probes.request(node, &check.name, Some(&check.probe), check.definition.interval.0);
                } else if node.presence == Presence::Unknown {
                    let finding = Finding::Unclear(Presence::UNREACHABLE.into());
                    findings.push(NodeFinding { node: node.name.clone(), finding });
                } else if row.record.is_told_online {
                    // The node is still in its grace period, or a partition may be hiding it.
                    health.state.reset_streak();
                    let finding = Finding::Unclear("The node is not connected".into());
                    findings.push(NodeFinding { node: node.name.clone(), finding });
                } else {
                    let finding = Finding::Down("The node is offline".into());
                    findings.push(NodeFinding { node: node.name.clone(), finding });
                }
                nodes.insert(node.name.clone(), health);
            }
        }
        if !unselected.is_empty() {
            let mut write = self.core.write().await?;
            for node in unselected.keys() {
                write.health_delete(&check.name, node).await?;
            }
            write.commit().await?;
        }
        Ok(findings)
    }
}

#[async_trait::async_trait]
impl Task for HealthTask {
    fn name(&self) -> String {
        "health-checks".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        // Only the checks whose round succeeds get their memory back.
        let mut memories = std::mem::take(&mut self.memories);
        let mut findings = self.probes.take_findings();
        let mut db = self.core.read();
        let revision = db.definitions_revision().await?;
        if revision != self.definitions_revision {
            self.definitions_revision = revision;
            memories.clear();
        }
        let mut errors = RoundErrors::default();
        for check in db.checks().await? {
            let may_act = acting::may_act_unlocked(&self.core, &Acting::Check(check.name.clone())).await;
            if errors.record(may_act) != Some(true) {
                continue;
            }
            let own_findings = findings.remove(&check.name).unwrap_or_default();
            let result = self.run_check(&check, memories.remove(&check.name), own_findings).await;
            if let Some(memory) = errors.record(result) {
                self.memories.insert(check.name, memory);
            }
        }
        errors.into_result()?;
        Ok(POLL_INTERVAL)
    }

    fn max_backoff(&self) -> Duration {
        POLL_INTERVAL
    }
}
