//! Probes that are out, and what has come back. None of it is stored: after a restart it is all simply stale.
//!
//! The server on duty asks, the one that has the node passes that on, and every server hears the answer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use thenward_engine::scaling::Measure;
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::PROBE_LIMIT;
use thenward_model::executions::workflow::Check;
use thenward_model::fleet::node::{Node, Presence};
use thenward_model::machines::group::ScalingRule;
use thenward_model::machines::health::{Finding, MAX_METRICS, Metrics, Reading};
use thenward_store::ClusterMessage;
use tokio::time::Instant;

use crate::agents::{Link, Signal};
use crate::{Services, lock};

/// The probe for a node's own metrics. No check can have this name.
pub const STRAIN: &str = "";
/// A reading outlasts so many intervals.
const FRESH_FOR: u32 = 3;

#[derive(Default)]
pub struct Vitals(Mutex<State>);

#[derive(Default)]
struct State {
    /// By node and probe: when it was asked, and its interval.
    questions: HashMap<String, HashMap<String, (Instant, Duration)>>,
    /// By node and probe.
    answers: HashMap<(String, String), Answer>,
    /// By group and metric, with when they go stale.
    posted: HashMap<(String, String), (f64, Instant)>,
}

struct Answer {
    /// Until it is taken.
    finding: Option<Finding>,
    metrics: Metrics,
    stale_at: Instant,
}

impl Services {
    pub(crate) fn probe(&self, node: &Node, name: &str, check: Option<&Check>, interval: Duration) {
        let name = name.to_owned();
        let check = check.cloned();
        match self.links.of(node.id) {
            _ if node.presence != Presence::Online => {}
            Some(link) => self.vitals.ask(&link, name, check, interval),
            None => self.announce_aside(ClusterMessage::Probe { node: node.id, name, check, interval }),
        }
    }

    /// Only what was asked for is taken.
    pub(crate) fn hear_reading(&self, node: &str, name: String, Reading { finding, metrics }: Reading) {
        let question = lock(&self.vitals.0).questions.get_mut(node).and_then(|open| open.remove(&name));
        let Some((_, interval)) = question else { return };
        let finding = match finding {
            Finding::Up => Finding::Up,
            Finding::Down(why) => Finding::Down(shorten(&why, 300)),
            Finding::Unclear(why) => Finding::Unclear(shorten(&why, 300)),
        };
        let metrics = metrics.into_iter().filter(|(label, _)| label.len() <= 200).take(MAX_METRICS).collect();
        let node = node.to_owned();
        let reading = Reading { finding, metrics };
        let fresh_for = interval * FRESH_FOR;
        self.vitals.record(node.clone(), name.clone(), reading.clone(), fresh_for);
        self.announce_aside(ClusterMessage::Probed { node, name, reading, fresh_for });
    }

    pub(crate) fn post_metric(&self, group: &str, metric: &str, value: f64, fresh_for: Duration) {
        self.vitals.post(group.to_owned(), metric.to_owned(), value, fresh_for);
        self.announce_aside(ClusterMessage::Posted {
            group: group.to_owned(),
            metric: metric.to_owned(),
            value,
            fresh_for,
        });
    }
}

impl Vitals {
    /// Unless its last answer is still awaited.
    pub fn ask(&self, link: &Link, name: String, check: Option<Check>, interval: Duration) {
        let mut state = lock(&self.0);
        let open = state.questions.entry(link.node.clone()).or_default();
        if open.get(&name).is_none_or(|(at, _)| at.elapsed() > PROBE_LIMIT * 2) {
            open.insert(name.clone(), (Instant::now(), interval));
            link.signal(Signal::Probe(name, check));
        }
    }

    pub fn record(&self, node: String, name: String, Reading { finding, metrics }: Reading, fresh_for: Duration) {
        let answers = &mut lock(&self.0).answers;
        let now = Instant::now();
        if answers.len() == answers.capacity() {
            answers.retain(|_, answer| answer.stale_at > now);
            answers.reserve(answers.len());
        }
        let finding = Some(finding).filter(|_| name != STRAIN);
        answers.insert((node, name), Answer { finding, metrics, stale_at: now + fresh_for });
    }

    /// A new connection knows nothing of them.
    pub fn forget_questions(&self, node: &str) {
        lock(&self.0).questions.remove(node);
    }

    /// By check, with their nodes. One that is long stale is from before this server was on duty.
    pub fn take_findings(&self) -> HashMap<String, Vec<(String, Finding)>> {
        let mut findings = HashMap::<_, Vec<_>>::new();
        for ((node, check), answer) in &mut lock(&self.0).answers {
            if let Some(finding) = answer.finding.take().filter(|_| answer.stale_at.elapsed() < PROBE_LIMIT) {
                findings.entry(check.clone()).or_default().push((node.clone(), finding));
            }
        }
        findings
    }

    pub fn post(&self, group: String, metric: String, value: f64, fresh_for: Duration) {
        lock(&self.0).posted.insert((group, metric), (value, Instant::now() + fresh_for));
    }

    /// Of each rule that has anything fresh.
    pub fn measures(&self, group: &str, rules: &[ScalingRule], members: &[String]) -> BTreeMap<String, Measure> {
        let state = lock(&self.0);
        let now = Instant::now();
        let measure = |rule: &ScalingRule| {
            if rule.is_posted() {
                let (mean, stale_at) = *state.posted.get(&(group.to_owned(), rule.metric.clone()))?;
                return (stale_at > now).then_some(Measure { mean, is_complete: true });
            }
            let (probe, label) = rule.metric.split_once(':').unwrap_or((STRAIN, &rule.metric));
            let value = |node: &String| {
                let answer = state.answers.get(&(node.clone(), probe.to_owned()))?;
                answer.metrics.get(label).filter(|_| answer.stale_at > now)
            };
            let values: Vec<_> = members.iter().filter_map(value).collect();
            let mean = values.iter().copied().sum::<f64>() / values.len() as f64;
            mean.is_finite().then_some(Measure { mean, is_complete: values.len() == members.len() })
        };
        rules.iter().filter_map(|rule| Some((rule.metric.clone(), measure(rule)?))).collect()
    }
}
