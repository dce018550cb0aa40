//! `thenward run`: starts a workflow, and shows how it goes.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use reqwest::Method;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::{Execution, ExecutionState, StepProgress};
use thenward_model::executions::start::{Preview, Start, StepPreview};

use super::client::{Client, is_passing, part};
use super::output::{Format, headed, print, printable, table};

const POLL: Duration = Duration::from_millis(500);
/// An execution outlives a restart of the server, so waiting for one does too.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

/// The built-in workflows that nobody means to run on a whole fleet by leaving a flag out.
const AIMED: [&str; 4] = ["converge", "disable", "renew", "decommission"];

#[derive(clap::Args)]
pub struct Options {
    /// A saved workflow, or a built-in one: converge, disable, enable, renew, refresh-crl, decommission
    workflow: String,
    /// A selector: touch no other node
    #[arg(long, value_name = "SELECTOR", required_if_eq_any(AIMED.map(|name| ("workflow", name))))]
    nodes: Option<String>,
    /// A parameter. NAME alone takes the environment variable of that name, which suits a secret
    #[arg(long = "param", value_name = "NAME[=VALUE]")]
    parameters: Vec<String>,
    /// Run only what can say what it would change
    #[arg(long)]
    noop: bool,
    /// Run each step's stop actions, dependants first
    #[arg(long)]
    reverse: bool,
    /// Start only if it would decommission or destroy exactly this many nodes
    #[arg(long, value_name = "COUNT")]
    removes: Option<u32>,
    /// Only print each step's nodes
    #[arg(long)]
    preview: bool,
    /// A second run with the same key gives the first one's execution
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

/// What has been said on standard error so far.
#[derive(Default)]
struct Progress {
    lines: HashMap<String, String>,
    /// On a terminal, how many rows to draw over.
    drawn: usize,
}

impl Options {
    /// Answers false if it waited, and the execution did not succeed.
    pub async fn run(self, wait: bool, client: &Client, format: Format) -> anyhow::Result<bool> {
        let parameter = |given: &String| match given.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.into())),
            None => std::env::var(given)
                .map(|value| (given.clone(), value.into()))
                .map_err(|_| anyhow!("--param {given} has no value, and no variable has that name")),
        };
        let parameters = self.parameters.iter().map(parameter).collect::<anyhow::Result<_>>()?;
        let Self { noop, reverse, nodes: only, removes, .. } = self;
        let start = Start { parameters, noop, reverse, only, removes, ..Start::default() };
        let workflow = format!("workflows/{}", part(&self.workflow));
        if self.preview {
            let preview: Preview = client.post(&format!("{workflow}/preview"), &start).await?;
            return format
                .print(&preview, || headed(&["STEP", "DOES", "NODES", "WARNING"], &preview.steps, planned))
                .map(|()| true);
        }
        let prepare = |request: reqwest::RequestBuilder| {
            self.idempotency_key
                .into_iter()
                .fold(request.json(&start), |request, key| request.header("idempotency-key", key))
        };
        let mut execution: Execution =
            client.read(client.send(Method::POST, &format!("{workflow}/executions"), prepare).await?).await?;
        if !format.json {
            print(&format!("{}\n", execution.id))?;
        }
        eprintln!("{}", client.url(&format!("executions/{}", execution.id)));
        if wait {
            execution = follow(execution, client).await?;
        }
        format.print(&execution, String::new)?;
        Ok(!wait || execution.state == ExecutionState::Succeeded)
    }
}

fn planned(step: &StepPreview) -> Vec<String> {
    let waves = step.waves.iter().map(|wave| wave.iter().map(|node| node.name.as_str()).collect::<Vec<_>>().join(","));
    vec![
        step.name.clone(),
        step.work.clone(),
        waves.collect::<Vec<_>>().join(" then "),
        step.warning.clone().unwrap_or_default(),
    ]
}

async fn follow(mut execution: Execution, client: &Client) -> anyhow::Result<Execution> {
    let mut progress = Progress::default();
    let mut heard_at = Instant::now();
    loop {
        progress.show(&execution);
        if execution.state.has_ended() {
            return Ok(execution);
        }
        tokio::time::sleep(POLL).await;
        match client.get(&format!("executions/{}", execution.id)).await {
            Ok(newer) => (execution, heard_at) = (newer, Instant::now()),
            Err(error) if heard_at.elapsed() > LONGEST_OUTAGE || !is_passing(&error) => return Err(error),
            Err(_) => {}
        }
    }
}

impl Progress {
    /// A table that is drawn over, where it fits a terminal. Otherwise, and at the end, a line for each change.
    fn show(&mut self, execution: &Execution) {
        if self.drawn > 0 {
            eprint!("\x1b[{}F\x1b[J", std::mem::take(&mut self.drawn));
        }
        let screen = rustix::termios::tcgetwinsize(std::io::stderr()).ok().filter(|_| std::io::stderr().is_terminal());
        let screen =
            screen.filter(|screen| execution.steps.len() + 1 < screen.ws_row.into() && !execution.state.has_ended());
        if let Some(screen) = screen {
            let row = |step: &StepProgress| {
                vec![step.name.clone(), step.state.to_string(), counts(step), step.reason.clone().unwrap_or_default()]
            };
            for line in table(execution.steps.iter().map(row)).lines() {
                eprintln!("{}", shorten(line, usize::from(screen.ws_col).max(3) - 2));
                self.drawn += 1;
            }
            return;
        }
        let steps = execution.steps.iter().map(|step| (step.name.clone(), step.state.to_string(), &step.reason));
        for (subject, state, reason) in
            steps.chain([(format!("#{}", execution.id), execution.state.to_string(), &execution.reason)])
        {
            let line = format!(
                "{subject}: {state}{}",
                reason.as_ref().map(|reason| format!(". {reason}")).unwrap_or_default()
            );
            if self.lines.insert(subject, line.clone()).as_ref() != Some(&line) {
                eprintln!("{}", printable(&line, false));
            }
        }
    }
}

fn counts(StepProgress { nodes, .. }: &StepProgress) -> String {
    let failed = if nodes.failed > 0 { format!(", {} failed", nodes.failed) } else { String::new() };
    if nodes.total() == 0 { String::new() } else { format!("{} of {}{failed}", nodes.succeeded, nodes.total()) }
}
