//! Random workflows, whose selectors often depend on what earlier steps did.

use fastrand::Rng;
use serde_json::{Value, json};

pub const FAILED_NODES: &str = "state = 'failed'";

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// The text of a workflow. Some of its steps may call the workflow named `callable`.
pub fn random_workflow(rng: &mut Rng, callable: Option<&str>) -> String {
    let mut steps = serde_json::Map::new();
    for number in 0..rng.usize(2..6) {
        let mut step = match (rng.u8(..12), callable) {
            (0, _) => json!({ "wait": "30s" }),
            (1, _) => json!({ "approval": "Go?", "timeout": "3m" }),
            (2, Some(name)) => json!({ "workflow": name }),
            (3..6, _) if number > 0 => json!({ "decommission": FAILED_NODES }),
            _ => random_rollout(rng),
        };
        let after: Vec<_> = (0..number).filter(|_| rng.u8(..4) > 0).map(|earlier| format!("s{earlier}")).collect();
        if !after.is_empty() {
            step["when"] = pick(rng, &["success", "success", "success", "failure", "always"]).into();
            step["after"] = after.into();
        }
        steps.insert(format!("s{number}"), step);
    }
    json!({ "overlap": pick(rng, &["allow", "allow", "queue"]), "steps": steps }).to_string()
}

fn random_rollout(rng: &mut Rng) -> Value {
    let actions: Vec<_> = (0..rng.usize(1..3)).map(|_| pick(rng, &["converge", "converge", "reboot"])).collect();
    let nodes = pick(rng, &["name ~ '^a'", "name ~ '^b'", FAILED_NODES, FAILED_NODES]);
    let mut step = json!({ "nodes": nodes, "allow_empty": true, "timeout": "5m", "do": actions });
    for (one_in, key, value) in [(2, "batch", 1), (2, "tolerate", 1), (4, "retries", 1), (6, "min_healthy", 1)] {
        if rng.u8(..one_in) == 0 {
            step[key] = value.into();
        }
    }
    step
}
