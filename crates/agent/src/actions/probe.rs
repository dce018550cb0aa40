//! One look at a node's health or load, outside any job.

use std::path::Path;
use std::sync::Arc;

use thenward_model::executions::protocol::PROBE_LIMIT;
use thenward_model::executions::workflow::Check;
use thenward_model::machines::health::{Finding, Metrics, Reading};
use tokio::time::Instant;

use super::{Host, Job, Output, Tools, check};

/// With no check, the metrics `load` and `memory`.
pub async fn probe(host: Arc<dyn Host>, tools: Tools, check: Option<Check>) -> Reading {
    let Some(check) = check else {
        let text =
            async |path| String::from_utf8_lossy(&host.read(Path::new(path)).await.unwrap_or_default()).into_owned();
        let metrics = strain(&text("/proc/loadavg").await, &text("/proc/stat").await, &text("/proc/meminfo").await);
        return Reading { finding: Finding::Up, metrics };
    };
    let mut job = Job::new(host, tools, Output::new(std::io::sink()), Instant::now() + PROBE_LIMIT);
    let slow = || Finding::Down(format!("It took over {} s", PROBE_LIMIT.as_secs())).into();
    check::look(&mut job, &check).await.unwrap_or_else(|_| slow())
}

/// The last minute's load for each core, and the percentage of memory in use.
fn strain(loadavg: &str, stat: &str, meminfo: &str) -> Metrics {
    let first_number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
    let cores = stat.lines().filter(|line| line.strip_prefix("cpu").is_some_and(|rest| !rest.starts_with(' '))).count();
    let memory = |key| first_number(meminfo.lines().find_map(|line| line.strip_prefix(key))?);
    let load = first_number(loadavg).map(|load| load / cores as f64);
    let used = memory("MemAvailable:").zip(memory("MemTotal:")).map(|(free, all)| 100.0 - free / all * 100.0);
    let known = [("load", load), ("memory", used)].into_iter();
    known.filter_map(|(name, value)| Some((name.to_owned(), value.filter(|value| value.is_finite())?))).collect()
}

#[cfg(test)]
mod tests {
    use super::strain;

    #[test]
    fn load_is_for_each_core_and_what_cannot_be_read_is_not_zero() {
        let found = strain("3.00 1.0 1.0", "cpu  1\ncpu0 1\ncpu1 1\nintr 5", "MemTotal: 400 kB\nMemAvailable:  100 kB");
        assert_eq!((found["load"], found["memory"]), (1.5, 75.0));
        assert!(strain("3.00", "", "MemTotal: 400 kB").is_empty());
    }
}
