//! One metric, independent of the format in which it is served.

use std::collections::BTreeMap;

/// A metric with at most one label.
pub struct Metric {
    /// A name that ends in `_total` is a counter, which only grows while the process lives. Any other is a gauge.
    pub name: &'static str,
    pub help: &'static str,
    /// The name of the label, if there is one.
    pub label: Option<&'static str>,
    /// Each value of the label, with its number. The label's value is empty if there is no label.
    pub samples: Vec<(String, f64)>,
}

impl Metric {
    /// Starts a metric that has no samples yet.
    pub(super) fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, label: None, samples: Vec::new() }
    }

    /// Gives the metric one sample with no label, or none if `value` is `None`.
    pub(super) fn value(self, value: impl Into<Option<f64>>) -> Self {
        let sample = value.into().map(|value| (String::new(), value));
        Self { samples: sample.into_iter().collect(), ..self }
    }

    /// Gives the metric a sample for each value of `label`.
    pub(super) fn values_by(self, label: &'static str, values: impl IntoIterator<Item = (impl ToString, f64)>) -> Self {
        let samples = values.into_iter().map(|(key, value)| (key.to_string(), value)).collect();
        Self { label: Some(label), samples, ..self }
    }

    /// Sums `counts` for each value of `label`.
    ///
    /// Each key in `always` gets a sample even at 0, since a rate needs something to start from.
    pub(super) fn sums_by<K: ToString>(
        self,
        label: &'static str,
        always: &[K],
        counts: impl IntoIterator<Item = (K, u64)>,
    ) -> Self {
        let mut sums: BTreeMap<_, _> = always.iter().map(|key| (key.to_string(), 0.0)).collect();
        for (key, count) in counts {
            *sums.entry(key.to_string()).or_default() += count as f64;
        }
        self.values_by(label, sums)
    }
}
