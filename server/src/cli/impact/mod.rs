//! `thenward impact`.

mod markdown;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use thenward_model::changes::impact::{Impact, ImpactRequest, ImpactState};
use thenward_model::core::text::count;

use super::client::{Client, is_retryable};
use super::output::Format;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// An impact goes on after a restart of the server, so the command waits this many polls for that.
const MAX_FAILED_POLLS: u32 = 120;
const FAILS_TO_COMPILE: u8 = 6;
const TOUCHES_TOO_MANY: u8 = 7;
const EXIT_CODES: &str = "Exit codes, in addition to those of `thenward --help`:
  6  A node does not compile in the environment, or lacks a file there
  7  More nodes would change than --max-nodes";

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub struct Options {
    /// The environment to compile, which must be deployed
    environment: String,
    /// Only the nodes that this selector matches
    #[arg(long, value_name = "SELECTOR")]
    nodes: Option<String>,
    /// Compile every node, instead of one from each set of similar nodes
    #[arg(long)]
    all: bool,
    /// Exit with 7 if more nodes than this would change
    #[arg(long, value_name = "N")]
    max_nodes: Option<u64>,
    /// Also print parameter values and file diffs. Anyone who reads the Markdown can then see them
    #[arg(long)]
    diffs: bool,
    #[command(flatten)]
    client: Client,
    #[command(flatten)]
    format: Format,
}

impl Options {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        // A variable that is not set must not widen a pipeline's selector to every node.
        if self.nodes.as_ref().is_some_and(|selector| selector.trim().is_empty()) {
            bail!("--nodes is blank. Leave it out for every node");
        }
        let request = ImpactRequest { environment: self.environment.clone(), nodes: self.nodes.clone(), all: self.all };
        let started: Impact = self.client.post("impacts", &request).await?;
        let impact = tokio::select! {
            ended = self.wait_for(started.id) => ended?,
            _ = tokio::signal::ctrl_c() => self.client.post(&format!("impacts/{}/cancel", started.id), &()).await?,
        };
        if impact.state != ImpactState::Succeeded {
            bail!("Impact #{} has ended as {}. {}", impact.id, impact.state, impact.reason.unwrap_or_default());
        }
        let page = self.client.url(&format!("code/impacts/{}", impact.id));
        self.format.print(&impact, || markdown::write(&impact, &page, self.diffs))?;

        let counts = &impact.counts;
        if counts.failing > 0 {
            eprintln!("The environment fails on {}", count(counts.failing, "node"));
            return Ok(FAILS_TO_COMPILE.into());
        }
        // A node that cannot be compared may change in any way.
        let may_change = counts.touched + counts.not_compared;
        if let Some(limit) = self.max_nodes.filter(|limit| may_change > *limit) {
            eprintln!("{} would change, and --max-nodes is {limit}", count(may_change, "node"));
            return Ok(TOUCHES_TOO_MANY.into());
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn wait_for(&self, id: i64) -> anyhow::Result<Impact> {
        let mut failed_polls = 0;
        let mut shown = None;
        loop {
            match self.client.get::<Impact>(&format!("impacts/{id}")).await {
                Ok(impact) if impact.state != ImpactState::Running => return Ok(impact),
                Ok(Impact { counts, .. }) => {
                    failed_polls = 0;
                    if std::io::stderr().is_terminal() && shown.replace(counts.done) != Some(counts.done) {
                        eprintln!("{} of {} compared", counts.done, count(counts.nodes, "node"));
                    }
                }
                Err(error) if is_retryable(&error) && failed_polls < MAX_FAILED_POLLS => failed_polls += 1,
                Err(error) => return Err(error),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
