//! Helpers for benchmarks: a chain of jobs that each record the time, and a process's memory and CPU use.
#![allow(dead_code, reason = "only benchmarks measure")]

use std::time::Duration;

use super::agent::Agent;
use super::{BINARY, Process, Site};

/// Builds a workflow whose steps run the task `stamp` on `n0` and `n1` in turn.
pub fn chain(steps: usize) -> String {
    let step = |number: usize| {
        let after = number.checked_sub(1).map(|earlier| format!("s{earlier}")).unwrap_or_default();
        format!("  s{number}: {{ after: [{after}], nodes: name = 'n{}', do: {{ task: stamp }} }}\n", number % 2)
    };
    format!("steps:\n{}", (0..steps).map(step).collect::<String>())
}

impl Site {
    /// Returns the intervals between the times in the file `stamps`, shortest first.
    pub fn gaps(&self) -> Vec<Duration> {
        let stamps: Vec<u64> = self.read("stamps").lines().map(|line| line.parse().unwrap()).collect();
        let mut gaps: Vec<_> = stamps.windows(2).map(|pair| Duration::from_nanos(pair[1] - pair[0])).collect();
        gaps.sort();
        gaps
    }

    /// Starts an agent from the agent's own binary, which is far smaller than the server's.
    pub fn standalone_agent(&self, name: &str, token: &str) -> Agent {
        self.standalone_agent_of(&self.fleet_url(), name, token)
    }

    pub fn standalone_agent_of(&self, servers: &str, name: &str, token: &str) -> Agent {
        let program = std::path::Path::new(BINARY).with_file_name("thenward-agent");
        let mut command = self.agent_command_for(servers, program.to_str().unwrap(), name);
        command.args(["--no-puppet", "--token", token]);
        Agent::start(command)
    }
}

impl Process {
    pub fn resident_kib(&self) -> usize {
        self.read("status").split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn cpu_time(&self) -> Duration {
        let ticks: u64 = self.read("stat").split(' ').skip(13).take(2).map(|it| it.parse::<u64>().unwrap()).sum();
        Duration::from_millis(10 * ticks)
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).unwrap()
    }
}
