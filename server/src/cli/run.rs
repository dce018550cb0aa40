//! `thenward run`: starts a workflow, and shows how it goes.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use reqwest::{Method, RequestBuilder};
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::{Execution, ExecutionState, StepProgress};
use thenward_model::executions::start::{Preview, Start, StepPreview};

use super::client::{Client, is_retryable, path_segment};
use super::output::{Format, print, printable, table, table_with_headings, warn};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long to go on polling a server that does not answer. An execution outlives a restart of the server, so waiting
/// for one does too.
const MAX_OUTAGE: Duration = Duration::from_secs(300);

/// These built-in workflows require `--nodes`, so that nobody runs one on the whole fleet by leaving a flag out.
const NEED_A_SELECTOR: [&str; 4] = ["converge", "disable", "renew", "decommission"];

#[derive(clap::Args)]
pub struct Options {
    /// A saved workflow, or a built-in one: converge, disable, enable, renew, refresh-crl, decommission
    workflow: String,
    /// A selector: touch no other node
    #[arg(long, value_name = "SELECTOR", required_if_eq_any(NEED_A_SELECTOR.map(|name| ("workflow", name))))]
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

/// Whether to follow an execution after starting it.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    No,
    UntilEnd,
}

/// What has been printed on standard error so far.
#[derive(Default)]
struct Progress {
    /// The last line about each step, and about the execution itself.
    lines: HashMap<String, String>,
    /// The height of the table on the terminal, which the next table replaces.
    drawn_rows: usize,
}

impl Options {
    /// Starts or previews the workflow. The exit code is a failure if it waited and the execution did not succeed.
    pub async fn run(self, wait: Wait, client: &Client, format: Format) -> anyhow::Result<ExitCode> {
        let parameter = |given: &String| match given.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.into())),
            None => std::env::var(given)
                .map(|value| (given.clone(), value.into()))
                .map_err(|_| anyhow!("--param {given} has no value, and no variable has that name")),
        };
        let parameters = self.parameters.iter().map(parameter).collect::<anyhow::Result<_>>()?;
        let Self { noop, reverse, nodes: only, removes, .. } = self;
        let start = Start { parameters, noop, reverse, only, removes, ..Start::default() };
        let workflow = format!("workflows/{}", path_segment(&self.workflow));
        let preview: Preview = client.post(&format!("{workflow}/preview"), &start).await?;
        warn(&preview.warnings);
        if self.preview {
            let headings = ["STEP", "DOES", "NODES", "WARNING"];
            format.print(&preview, || table_with_headings(&headings, &preview.steps, preview_row))?;
            return Ok(ExitCode::SUCCESS);
        }
        let prepare = |request: RequestBuilder| match self.idempotency_key {
            Some(key) => request.json(&start).header("idempotency-key", key),
            None => request.json(&start),
        };
        let mut execution: Execution = client.call(Method::POST, &format!("{workflow}/executions"), prepare).await?;
        if !format.json {
            print(&format!("{}\n", execution.id))?;
        }
        eprintln!("{}", client.url(&format!("executions/{}", execution.id)));
        if wait == Wait::UntilEnd {
            execution = follow(execution, client).await?;
        }
        format.print(&execution, String::new)?;
        let has_failed = wait == Wait::UntilEnd && execution.state != ExecutionState::Succeeded;
        Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn preview_row(step: &StepPreview) -> Vec<String> {
    let waves = step.waves.iter().map(|wave| wave.iter().map(|node| node.name.as_str()).collect::<Vec<_>>().join(","));
    vec![
        step.name.clone(),
        step.work.clone(),
        waves.collect::<Vec<_>>().join(" then "),
        step.warning.iter().chain(&step.notes).cloned().collect::<Vec<_>>().join(". "),
    ]
}

/// Shows an execution's progress until it ends.
async fn follow(mut execution: Execution, client: &Client) -> anyhow::Result<Execution> {
    let mut progress = Progress::default();
    let mut answered_at = Instant::now();
    loop {
        progress.show(&execution);
        if execution.state.has_ended() {
            return Ok(execution);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        match client.get(&format!("executions/{}", execution.id)).await {
            Ok(newer) => {
                execution = newer;
                answered_at = Instant::now();
            }
            Err(error) if answered_at.elapsed() > MAX_OUTAGE || !is_retryable(&error) => return Err(error),
            Err(_) => {}
        }
    }
}

impl Progress {
    /// Redraws a table, if that fits on the terminal. Otherwise, and at the end, it prints a line for each change.
    fn show(&mut self, execution: &Execution) {
        if self.drawn_rows > 0 {
            // This moves the cursor up to the start of the last table, and erases from there down.
            eprint!("\x1b[{}F\x1b[J", std::mem::take(&mut self.drawn_rows));
        }
        let screen = rustix::termios::tcgetwinsize(std::io::stderr()).ok().filter(|_| std::io::stderr().is_terminal());
        match screen {
            Some(screen) if execution.steps.len() + 1 < screen.ws_row.into() && !execution.state.has_ended() => {
                self.draw_table(execution, screen.ws_col.into());
            }
            _ => self.print_changes(execution),
        }
    }

    fn draw_table(&mut self, execution: &Execution, screen_width: usize) {
        let row = |step: &StepProgress| {
            vec![step.name.clone(), step.state.to_string(), node_counts(step), step.reason.clone().unwrap_or_default()]
        };
        for line in table(execution.steps.iter().map(row)).lines() {
            eprintln!("{}", shorten(line, screen_width.max(3) - 2));
            self.drawn_rows += 1;
        }
    }

    fn print_changes(&mut self, execution: &Execution) {
        for step in &execution.steps {
            self.print_if_changed(step.name.clone(), step.state, step.reason.as_deref());
        }
        self.print_if_changed(format!("#{}", execution.id), execution.state, execution.reason.as_deref());
    }

    fn print_if_changed(&mut self, subject: String, state: impl std::fmt::Display, reason: Option<&str>) {
        let reason = reason.map(|reason| format!(". {reason}")).unwrap_or_default();
        let line = format!("{subject}: {state}{reason}");
        if self.lines.get(&subject) != Some(&line) {
            eprintln!("{}", printable(&line));
            self.lines.insert(subject, line);
        }
    }
}

fn node_counts(StepProgress { nodes, .. }: &StepProgress) -> String {
    let failed = if nodes.failed > 0 { format!(", {} failed", nodes.failed) } else { String::new() };
    if nodes.total() == 0 { String::new() } else { format!("{} of {}{failed}", nodes.succeeded, nodes.total()) }
}
