//! Probes that are out, and what has come back. None of it is stored: after a restart it is all simply stale.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use thenward_engine::scaling::Measure;
use thenward_model::group::ScalingRule;
use thenward_model::health::{Finding, MAX_METRICS, Metrics, Reading};
use thenward_model::node::{Node, Presence};
use thenward_model::protocol::PROBE_LIMIT;
use thenward_model::text::shorten;
use thenward_model::workflow::Check;
use tokio::time::Instant;

use crate::{Services, lock};

/// The probe for a node's own metrics. No check can have this name.
pub const STRAIN: &str = "";
/// A metric outlasts so many intervals.
const FRESH_FOR: u32 = 3;

#[derive(Default)]
pub struct Vitals(Mutex<State>);

#[derive(Default)]
struct State {
    /// By node and probe: when it was asked, and its interval.
    questions: HashMap<String, HashMap<String, (Instant, Duration)>>,
    /// By check.
    findings: HashMap<String, Vec<(String, Finding)>>,
    /// By node and probe, or by group and metric, with when they go stale.
    metrics: HashMap<(String, String), (Metrics, Instant)>,
    posted: HashMap<(String, String), (f64, Instant)>,
}

impl Services {
    /// Unless its last answer is still awaited.
    pub(crate) fn probe(&self, node: &Node, name: &str, check: Option<&Check>, interval: Duration) {
        let mut state = lock(&self.vitals.0);
        let open = state.questions.entry(node.name.clone()).or_default();
        if node.presence == Presence::Online && open.get(name).is_none_or(|(at, _)| at.elapsed() > PROBE_LIMIT * 2) {
            open.insert(name.to_owned(), (Instant::now(), interval));
            self.links.probe(node.id, name, check);
        }
    }
}

impl Vitals {
    /// Only what was asked for is taken.
    pub fn hear(&self, node: &str, name: String, Reading { finding, mut metrics }: Reading) {
        let mut state = lock(&self.0);
        let Some((_, interval)) = state.questions.get_mut(node).and_then(|open| open.remove(&name)) else { return };
        metrics = metrics.into_iter().filter(|(label, _)| label.len() <= 200).take(MAX_METRICS).collect();
        state.metrics.insert((node.to_owned(), name.clone()), (metrics, Instant::now() + interval * FRESH_FOR));
        let finding = match finding {
            _ if name == STRAIN => return,
            Finding::Up => Finding::Up,
            Finding::Down(why) => Finding::Down(shorten(&why, 300)),
            Finding::Unclear(why) => Finding::Unclear(shorten(&why, 300)),
        };
        state.findings.entry(name).or_default().push((node.to_owned(), finding));
    }

    /// A new connection knows nothing of them.
    pub fn forget_questions(&self, node: &str) {
        lock(&self.0).questions.remove(node);
    }

    pub fn take_findings(&self) -> HashMap<String, Vec<(String, Finding)>> {
        let (mut state, now) = (lock(&self.0), Instant::now());
        state.metrics.retain(|_, (_, stale_at)| *stale_at > now);
        std::mem::take(&mut state.findings)
    }

    pub fn post(&self, group: &str, metric: &str, value: f64, fresh_for: Duration) {
        lock(&self.0).posted.insert((group.to_owned(), metric.to_owned()), (value, Instant::now() + fresh_for));
    }

    /// Of each rule that has anything fresh.
    pub fn measures(&self, group: &str, rules: &[ScalingRule], members: &[String]) -> BTreeMap<String, Measure> {
        let (state, now) = (lock(&self.0), Instant::now());
        let measure = |rule: &ScalingRule| {
            if rule.is_posted() {
                let (mean, stale_at) = *state.posted.get(&(group.to_owned(), rule.metric.clone()))?;
                return (stale_at > now).then_some(Measure { mean, is_complete: true });
            }
            let (probe, label) = rule.metric.split_once(':').unwrap_or((STRAIN, &rule.metric));
            let value = |node: &String| {
                let (metrics, stale_at) = state.metrics.get(&(node.clone(), probe.to_owned()))?;
                metrics.get(label).filter(|_| *stale_at > now)
            };
            let values: Vec<_> = members.iter().filter_map(value).collect();
            let mean = values.iter().copied().sum::<f64>() / values.len() as f64;
            mean.is_finite().then_some(Measure { mean, is_complete: values.len() == members.len() })
        };
        rules.iter().filter_map(|rule| Some((rule.metric.clone(), measure(rule)?))).collect()
    }
}
