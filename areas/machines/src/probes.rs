//! The probes that have been sent to agents, their readings, and the metrics that are posted for groups.
//!
//! None of this is stored: after a restart, everything is simply stale. The server on duty asks for a probe, the server
//! that has the node's connection sends it, and every server is told the reading.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use thenward_core::servers::ClusterListener;
use thenward_core::{Core, lock};
use thenward_engine::scaling::Measure;
use thenward_executions::{AgentRegistry, Connection, ProbeListener};
use thenward_model::core::text::{shorten, without_os_codes};
use thenward_model::executions::protocol::PROBE_TIMEOUT;
use thenward_model::executions::workflow::Check;
use thenward_model::fleet::node::{Node, Presence};
use thenward_model::machines::group::ScalingRule;
use thenward_model::machines::health::{Finding, MAX_METRICS, Metrics, Reading};
use thenward_store::ClusterMessage;

/// The name of the probe for a node's own metrics, such as its load. No check can have this name.
pub(crate) const NODE_METRICS_PROBE: &str = "";
/// The size of a metric's name, at most.
pub(crate) const MAX_METRIC_NAME_BYTES: usize = 200;
const MAX_MESSAGE_CHARS: usize = 300;
/// A reading stays fresh for this many of its probe's intervals.
const FRESH_INTERVALS: u32 = 3;

pub struct Probes {
    core: Arc<Core>,
    registry: Arc<AgentRegistry>,
    state: Mutex<State>,
}

/// What a check has found on one node.
pub(crate) struct NodeFinding {
    pub node: String,
    pub finding: Finding,
}

#[derive(Default)]
struct State {
    /// The probes that have no reading yet, by node and then by the probe's name.
    unanswered: HashMap<String, HashMap<String, SentProbe>>,
    /// The latest readings, by node and the probe's name.
    readings: HashMap<(String, String), LatestReading>,
    /// The latest posted values, by group and metric.
    posted: HashMap<(String, String), PostedValue>,
}

struct SentProbe {
    sent_at: Instant,
    interval: Duration,
}

struct LatestReading {
    /// The finding is `None` once the health task has taken it.
    finding: Option<Finding>,
    metrics: Metrics,
    stale_at: Instant,
}

struct PostedValue {
    value: f64,
    stale_at: Instant,
}

impl Probes {
    pub fn new(core: Arc<Core>, registry: Arc<AgentRegistry>) -> Arc<Self> {
        Arc::new(Self { core, registry, state: Mutex::default() })
    }

    /// Has a probe sent to a node that is online, by whichever server has its connection.
    pub(crate) fn request(&self, node: &Node, name: &str, check: Option<&Check>, interval: Duration) {
        if node.presence != Presence::Online {
            return;
        }
        if let Some(connection) = self.registry.connection(node.id) {
            self.send(&connection, name, check, interval);
        } else {
            let probe = ClusterMessage::Probe { node: node.id, name: name.to_owned(), check: check.cloned(), interval };
            self.core.cluster().broadcast(probe);
        }
    }

    /// Records a group's posted metric on every server.
    pub(crate) fn post_metric(&self, group: &str, metric: &str, value: f64, fresh_for: Duration) {
        self.record_posted(group, metric, value, fresh_for);
        let posted = ClusterMessage::Posted { group: group.to_owned(), metric: metric.to_owned(), value, fresh_for };
        self.core.cluster().broadcast(posted);
    }

    /// Takes the findings that have arrived since the last call, by check.
    ///
    /// A finding that has long been stale is dropped, since it is from before this server was on duty.
    pub(crate) fn take_findings(&self) -> HashMap<String, Vec<NodeFinding>> {
        let now = self.core.instant();
        let mut findings = HashMap::<_, Vec<_>>::new();
        for ((node, check), reading) in &mut lock(&self.state).readings {
            if let Some(finding) = reading.finding.take()
                && now < reading.stale_at + PROBE_TIMEOUT
            {
                findings.entry(check.clone()).or_default().push(NodeFinding { node: node.clone(), finding });
            }
        }
        findings
    }

    /// Measures the metric of each of a group's rules. A metric with no fresh value is left out.
    pub(crate) fn measures(&self, group: &str, rules: &[ScalingRule], members: &[String]) -> BTreeMap<String, Measure> {
        let state = lock(&self.state);
        let now = self.core.instant();
        let mut measures = BTreeMap::new();
        for rule in rules {
            let measure = if rule.is_posted() {
                state.measure_posted(group, &rule.metric, now)
            } else {
                state.measure_probed(members, &rule.metric, now)
            };
            if let Some(measure) = measure {
                measures.insert(rule.metric.clone(), measure);
            }
        }
        measures
    }

    /// Sends a probe on a connection of this server, unless the reading of the last one may still come.
    fn send(&self, connection: &Connection, name: &str, check: Option<&Check>, interval: Duration) {
        let now = self.core.instant();
        let mut state = lock(&self.state);
        let unanswered = state.unanswered.entry(connection.node.clone()).or_default();
        if unanswered.get(name).is_none_or(|last| now > last.sent_at + PROBE_TIMEOUT * 2) {
            unanswered.insert(name.to_owned(), SentProbe { sent_at: now, interval });
            connection.send_probe(name.to_owned(), check.cloned());
        }
    }

    fn record_reading(&self, node: &str, name: &str, reading: Reading, fresh_for: Duration) {
        let now = self.core.instant();
        let readings = &mut lock(&self.state).readings;
        // Stale readings are swept only when the map is full, and room is then made so that sweeps stay rare.
        if readings.len() == readings.capacity() {
            readings.retain(|_, reading| reading.stale_at > now);
            readings.reserve(readings.len());
        }
        let finding = (name != NODE_METRICS_PROBE).then_some(reading.finding);
        let latest = LatestReading { finding, metrics: reading.metrics, stale_at: now + fresh_for };
        readings.insert((node.to_owned(), name.to_owned()), latest);
    }

    fn record_posted(&self, group: &str, metric: &str, value: f64, fresh_for: Duration) {
        let posted = PostedValue { value, stale_at: self.core.instant() + fresh_for };
        lock(&self.state).posted.insert((group.to_owned(), metric.to_owned()), posted);
    }
}

impl State {
    fn measure_posted(&self, group: &str, metric: &str, now: Instant) -> Option<Measure> {
        let posted = self.posted.get(&(group.to_owned(), metric.to_owned()))?;
        (posted.stale_at > now).then_some(Measure { mean: posted.value, is_complete: true })
    }

    /// The mean over the members of a metric, which is either `CHECK:LABEL` or one of a node's own.
    fn measure_probed(&self, members: &[String], metric: &str, now: Instant) -> Option<Measure> {
        let (probe, label) = metric.split_once(':').unwrap_or((NODE_METRICS_PROBE, metric));
        let fresh_value = |node: &String| {
            let reading = self.readings.get(&(node.clone(), probe.to_owned()))?;
            reading.metrics.get(label).copied().filter(|_| reading.stale_at > now)
        };
        let values: Vec<_> = members.iter().filter_map(fresh_value).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        mean.is_finite().then_some(Measure { mean, is_complete: values.len() == members.len() })
    }
}

impl ProbeListener for Probes {
    fn on_connect(&self, node: &str) {
        lock(&self.state).unanswered.remove(node);
    }

    /// A reading that was not asked for is ignored.
    fn on_reading(&self, node: &str, name: String, reading: Reading) {
        let sent = lock(&self.state).unanswered.get_mut(node).and_then(|unanswered| unanswered.remove(&name));
        let Some(sent) = sent else { return };
        let reading = within_limits(reading);
        let fresh_for = sent.interval * FRESH_INTERVALS;
        self.record_reading(node, &name, reading.clone(), fresh_for);
        self.core.cluster().broadcast(ClusterMessage::Probed { node: node.to_owned(), name, reading, fresh_for });
    }
}

impl ClusterListener for Probes {
    fn on_message(&self, message: &ClusterMessage) {
        match message {
            ClusterMessage::Probe { node, name, check, interval } => {
                if let Some(connection) = self.registry.connection(*node) {
                    self.send(&connection, name, check.as_ref(), *interval);
                }
            }
            ClusterMessage::Probed { node, name, reading, fresh_for } => {
                self.record_reading(node, name, reading.clone(), *fresh_for);
            }
            ClusterMessage::Posted { group, metric, value, fresh_for } => {
                self.record_posted(group, metric, *value, *fresh_for);
            }
            _ => {}
        }
    }
}

/// Cuts an agent's reading down to the size that is kept.
fn within_limits(reading: Reading) -> Reading {
    let finding = match reading.finding {
        Finding::Up => Finding::Up,
        Finding::Down(why) => Finding::Down(shorten(&without_os_codes(&why), MAX_MESSAGE_CHARS)),
        Finding::Unclear(why) => Finding::Unclear(shorten(&without_os_codes(&why), MAX_MESSAGE_CHARS)),
    };
    let metrics = reading.metrics.into_iter().filter(|(label, _)| label.len() <= MAX_METRIC_NAME_BYTES);
    Reading { finding, metrics: metrics.take(MAX_METRICS).collect() }
}
