//! `thenward run`: starts a workflow, and shows how it goes.

use std::collections::{BTreeSet, HashMap};
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use chrono::{DateTime, Utc};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use thenward_model::core::text::{shorten, some_of};
use thenward_model::executions::execution::{Execution, ExecutionState, StepProgress};
use thenward_model::executions::start::{Preview, Start, StepPreview};
use thenward_model::fleet::node::Presence;

use super::client::{Client, is_retryable, path_segment};
use super::outcomes;
use super::output::{Format, print, printable, printable_lines, table, table_with_headings, warn};

/// An execution is polled often at first, so that a short one is reported at once.
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long to go on polling a server that does not answer. An execution outlives a restart of the server, so waiting
/// for one does too.
const MAX_OUTAGE: Duration = Duration::from_secs(300);

/// These built-in workflows require `--nodes`, so that nobody runs one on the whole fleet by leaving a flag out.
const NEED_A_SELECTOR: [&str; 8] =
    ["converge", "command", "task", "service", "patch", "disable", "renew", "decommission"];

#[derive(clap::Args)]
pub struct Options {
    /// A saved workflow, or a built-in one such as converge, service, patch, rollout, disable, renew or decommission
    workflow: String,
    /// Run only on the nodes that this selector matches
    #[arg(long, value_name = "SELECTOR", required_if_eq_any(NEED_A_SELECTOR.map(|name| ("workflow", name))))]
    nodes: Option<String>,
    /// A workflow parameter. NAME alone reads the environment variable of that name, which suits a secret
    #[arg(long = "param", value_name = "NAME[=VALUE]")]
    parameters: Vec<String>,
    /// Change nothing: run only the actions that support noop, and report what they would change
    #[arg(long)]
    noop: bool,
    /// Run each step's stop actions, dependants first
    #[arg(long)]
    reverse: bool,
    /// Start only if it would decommission or destroy exactly this many nodes
    #[arg(long, value_name = "COUNT")]
    removes: Option<u32>,
    /// Start at this time, such as 2030-01-05T22:00:00+01:00. The list of nodes is fixed now, and the command does not
    /// wait
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<DateTime<Utc>>,
    /// As an admin, do not wait for blackouts
    #[arg(long, value_name = "REASON")]
    override_blackouts: Option<String>,
    /// Only print each step's nodes
    #[arg(long)]
    preview: bool,
    /// At the end, print the nodes' output, grouping nodes whose output is the same
    #[arg(long)]
    output: bool,
    /// Repeating the command with the same key returns the first execution and starts no other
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
pub struct Progress {
    /// The last line about each step, and about the execution itself.
    lines: HashMap<String, String>,
    /// The height of the table on the terminal, which the next table replaces.
    drawn_rows: usize,
    /// Whether the results are printed afterwards, so that the lines need not say how each step ended.
    is_brief: bool,
}

impl Options {
    /// Starts or previews the workflow. The exit code is a failure if it waited and the execution did not succeed.
    pub async fn run(self, wait: Wait, client: &Client, format: Format) -> anyhow::Result<ExitCode> {
        let parameters = self.parameters.iter().map(|given| read_parameter(given)).collect::<anyhow::Result<_>>()?;
        let Self { noop, reverse, nodes: only, removes, at, override_blackouts, .. } = self;
        let start = Start { parameters, noop, reverse, only, removes, at, override_blackouts, ..Start::default() };
        let preview = preview(client, &self.workflow, &start).await?;
        if self.preview {
            return print_preview(&preview, format);
        }
        let mut execution = launch(client, &self.workflow, &start, self.idempotency_key).await?;
        if !format.json {
            print(&format!("{}\n", execution.id))?;
        }
        if (wait == Wait::No || execution.is_scheduled) && !self.output {
            format.print(&execution, String::new)?;
            return Ok(ExitCode::SUCCESS);
        }
        execution = follow(execution, client, Progress::default()).await?;
        if self.output {
            outcomes::print_all(client, execution.id, format).await?;
        } else {
            format.print(&execution, String::new)?;
        }
        Ok(if execution.state == ExecutionState::Succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn parse_time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    text.parse().map_err(|_| "write the time with seconds and a UTC offset, as in 2030-01-05T22:00:00+01:00")
}

/// Reads `NAME=VALUE`, or `NAME` alone, which takes its value from the environment.
pub fn read_parameter(given: &str) -> anyhow::Result<(String, Value)> {
    match given.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.into())),
        None => std::env::var(given)
            .map(|value| (given.to_owned(), value.into()))
            .map_err(|_| anyhow!("The parameter {given} has no value, and no environment variable has that name")),
    }
}

/// Previews a start, and prints its warnings.
pub async fn preview(client: &Client, workflow: &str, start: &Start) -> anyhow::Result<Preview> {
    let preview: Preview = client.post(&format!("workflows/{}/preview", path_segment(workflow)), start).await?;
    warn(&preview.warnings);
    let nodes = preview.steps.iter().flat_map(|step| step.waves.iter().flatten());
    let offline: BTreeSet<_> = nodes.filter(|node| node.presence == Presence::Offline).map(|node| &node.name).collect();
    if !offline.is_empty() {
        warn(&[format!("These nodes are offline: {}", some_of(&Vec::from_iter(offline)))]);
    }
    Ok(preview)
}

/// Prints a preview. The exit code is a failure if the start would be refused.
pub fn print_preview(preview: &Preview, format: Format) -> anyhow::Result<ExitCode> {
    format.print(preview, || {
        let table = table_with_headings(&["STEP", "DOES", "NODES", "WARNING"], &preview.steps, preview_row);
        let commands = preview.steps.iter().flat_map(|step| step.commands.iter().map(move |text| (&step.name, text)));
        commands.fold(table, |all, (step, text)| format!("{all}\n{step} runs:\n{}\n", printable_lines(text.trim_end())))
    })?;
    Ok(if preview.steps.iter().any(|step| step.refusal.is_some()) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub async fn launch(client: &Client, workflow: &str, start: &Start, key: Option<String>) -> anyhow::Result<Execution> {
    let prepare = |request: RequestBuilder| match key {
        Some(key) => request.json(start).header("idempotency-key", key),
        None => request.json(start),
    };
    client.call(Method::POST, &format!("workflows/{}/executions", path_segment(workflow)), prepare).await
}

fn preview_row(step: &StepPreview) -> Vec<String> {
    let waves = step.waves.iter().map(|wave| wave.iter().map(|node| node.name.as_str()).collect::<Vec<_>>().join(","));
    vec![
        step.name.clone(),
        step.work.clone(),
        waves.collect::<Vec<_>>().join(" then "),
        step.refusal.iter().chain(&step.warning).chain(&step.notes).cloned().collect::<Vec<_>>().join(". "),
    ]
}

/// Shows an execution's progress until it ends. Ctrl-C ends only the watching.
pub async fn follow(execution: Execution, client: &Client, progress: Progress) -> anyhow::Result<Execution> {
    let id = execution.id;
    tokio::select! {
        ended = poll_until_ended(execution, client, progress) => ended,
        _ = tokio::signal::ctrl_c() => Err(anyhow!(
            "Execution #{id} continues. To stop it, run: thenward workflow cancel {id}"
        )),
    }
}

async fn poll_until_ended(
    mut execution: Execution,
    client: &Client,
    mut progress: Progress,
) -> anyhow::Result<Execution> {
    let followed_since = Instant::now();
    let mut answered_at = followed_since;
    loop {
        progress.show(&execution);
        if execution.state.has_ended() {
            return Ok(execution);
        }
        tokio::time::sleep((followed_since.elapsed() / 20).clamp(FIRST_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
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
    pub fn brief() -> Self {
        Self { is_brief: true, ..Self::default() }
    }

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
        if self.is_brief {
            let reason = execution.reason.as_deref().filter(|_| execution.state == ExecutionState::Paused);
            return self.print_if_changed(format!("#{}", execution.id), execution.state, reason);
        }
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
