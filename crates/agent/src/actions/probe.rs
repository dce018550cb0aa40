//! Measures a node's health or load once, outside any job.

use std::path::Path;
use std::sync::Arc;

use thenward_model::executions::protocol::PROBE_TIMEOUT;
use thenward_model::executions::workflow::Check;
use thenward_model::machines::health::{Finding, Metrics, Reading};
use tokio::time::Instant;

use super::{Host, Job, Output, Tools, check};

/// Runs `check` once. With no check, it reads the metrics `load` and `memory` instead.
pub async fn probe(host: Arc<dyn Host>, tools: Tools, check: Option<Check>) -> Reading {
    let Some(check) = check else {
        let loadavg = read_or_empty(&*host, "/proc/loadavg").await;
        let stat = read_or_empty(&*host, "/proc/stat").await;
        let meminfo = read_or_empty(&*host, "/proc/meminfo").await;
        return Reading { finding: Finding::Up, metrics: load_metrics(&loadavg, &stat, &meminfo) };
    };
    let mut job = Job::new(host, tools, Output::new(std::io::sink()), Instant::now() + PROBE_TIMEOUT);
    match check::run_once(&mut job, &check, check::Goal::Ready).await {
        Ok(reading) => reading,
        Err(_) => Finding::Down(format!("The check took over {} s", PROBE_TIMEOUT.as_secs())).into(),
    }
}

async fn read_or_empty(host: &dyn Host, path: &str) -> String {
    let bytes = host.read(Path::new(path)).await.unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns the last minute's load for each core, and the percentage of memory in use. An unknown one is left out.
fn load_metrics(loadavg: &str, stat: &str, meminfo: &str) -> Metrics {
    let first_number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
    let is_core = |line: &&str| line.strip_prefix("cpu").is_some_and(|rest| !rest.starts_with(' '));
    let cores = stat.lines().filter(is_core).count();
    let load = first_number(loadavg).map(|load| load / cores as f64);

    let kibibytes = |key| first_number(meminfo.lines().find_map(|line| line.strip_prefix(key))?);
    let available = kibibytes("MemAvailable:");
    let total = kibibytes("MemTotal:");
    let memory = available.zip(total).map(|(available, total)| 100.0 - available / total * 100.0);

    let mut metrics = Metrics::new();
    for (name, value) in [("load", load), ("memory", memory)] {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            metrics.insert(name.to_owned(), value);
        }
    }
    metrics
}

#[cfg(test)]
mod tests {
    use super::load_metrics;

    #[test]
    fn load_is_for_each_core_and_what_cannot_be_read_is_not_zero() {
        let found =
            load_metrics("3.00 1.0 1.0", "cpu  1\ncpu0 1\ncpu1 1\nintr 5", "MemTotal: 400 kB\nMemAvailable:  100 kB");
        assert_eq!((found["load"], found["memory"]), (1.5, 75.0));
        assert!(load_metrics("3.00", "", "MemTotal: 400 kB").is_empty());
    }
}
