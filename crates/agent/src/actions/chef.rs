//! Runs Chef, whose exit codes are nothing like Puppet's, and whose last line says whether it changed anything.

use std::path::Path;

use chrono::Utc;
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::Outcome;
use thenward_model::executions::workflow::Converge;
use thenward_model::fleet::run::{Report, ResourceCounts, RunState};

use super::{Job, Program, Stop, process};

const TAIL_BYTES: usize = 32 << 10;

pub async fn run(job: &mut Job, program: &Path, converge: &Converge) -> Result<Outcome, Stop> {
    if !converge.tags.is_empty() {
        return Ok(Outcome::failed("Chef takes no tags"));
    }
    // A forked run turns every exit code into 1. It waits for Chef's own run, until the step's timeout.
    let program = Program::new(program)
        .with(["--once", "--no-fork", "--no-color", "--force-formatter", "--splay", "0"])
        .with(converge.noop.then_some("--why-run"))
        .with(converge.environment.as_ref().map(|environment| format!("--environment={environment}")));

    let started_at = Utc::now();
    let mut tail = Vec::new();
    let status = process::run(job, program, |output, _, bytes| {
        output.write(bytes);
        tail.extend(bytes);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    });
    let status = match status.await? {
        Ok(status) => status,
        Err(why) => return Ok(Outcome::failed(why)),
    };
    let (state, message, resources) = read(status.code(), &String::from_utf8_lossy(&tail), converge.noop);
    let message = message.map(|why| shorten(&format!("Chef {}{why}", process::describe(status)), 2000));
    let report = Report { noop: converge.noop, message, resources, ..Report::bare(state, started_at, Utc::now()) };
    Ok(super::converge::judge(report, converge))
}

fn read(code: Option<i32>, output: &str, is_noop: bool) -> (RunState, Option<String>, Option<ResourceCounts>) {
    let counts = |line: &str| {
        let before =
            line.split_once(" resources updated in").or(line.split_once(" resources would have been updated"))?.0;
        let (changed, total) = before.rsplit(' ').next()?.split_once('/')?;
        Some(ResourceCounts { changed: changed.parse().ok()?, total: total.parse().ok()?, ..ResourceCounts::default() })
    };
    let resources = output.lines().rev().find_map(counts);
    let why = match code {
        // 35 follows a run that got through, and has scheduled a reboot.
        Some(0 | 35) => {
            let state = match resources {
                Some(counts) if counts.changed == 0 => RunState::Unchanged,
                _ if is_noop => RunState::Pending,
                _ => RunState::Changed,
            };
            return (state, None, resources);
        }
        Some(2 | 3) => ": it was interrupted".to_owned(),
        Some(37) => ": it stopped, since the node must be rebooted first".to_owned(),
        Some(41) => ": the reboot failed".to_owned(),
        Some(43) => ": its configuration is wrong".to_owned(),
        Some(172..=174) => ": its licence is missing or not accepted".to_owned(),
        Some(213) => ": it upgraded itself, and must be run again".to_owned(),
        _ => output
            .lines()
            .rev()
            .find_map(|line| Some(format!(": {}", line.split_once("FATAL: ")?.1)))
            .unwrap_or_default(),
    };
    (RunState::Failed, Some(why), resources)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exit_codes_are_never_read_as_puppet_s() {
        let finished = |changed| format!("Infra Phase complete, {changed}/9 resources updated in 02 seconds\n");
        assert_eq!(read(Some(0), &finished(0), false).0, RunState::Unchanged);
        assert_eq!(read(Some(0), &finished(2), false).0, RunState::Changed);
        assert_eq!(read(Some(35), &finished(1), false).0, RunState::Changed);
        assert_eq!(read(Some(37), "Infra Phase failed. 1 resources updated in 02 seconds", false).0, RunState::Failed);
        assert_eq!(read(Some(2), &finished(2), false).0, RunState::Failed);
        assert_eq!(
            read(Some(0), "Infra Phase complete, 1/9 resources would have been updated", true).0,
            RunState::Pending
        );
        assert_eq!(
            read(Some(1), "[10:00] FATAL: Stacktrace dumped\n[10:00] FATAL: no mirror\n", false).1.as_deref(),
            Some(": no mirror")
        );
    }
}
