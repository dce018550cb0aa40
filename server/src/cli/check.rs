//! `thenward check`: the fleet's health, as a Nagios plugin.

use std::process::ExitCode;

use reqwest::Method;
use serde::de::DeserializeOwned;
use thenward_model::automation::trigger::Automation;
use thenward_model::core::list::List;
use thenward_model::core::text::count;
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector_text::SelectorText;

use super::client::Client;

/// A Nagios plugin's status, whose number is its exit code.
#[derive(Clone, Copy)]
pub enum Status {
    Ok = 0,
    Warning = 1,
    Critical = 2,
    Unknown = 3,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    client: Client,
    /// Check only the nodes that this selector matches
    #[arg(long, value_name = "SELECTOR", default_value = "name is not null")]
    nodes: String,
    /// Count the nodes that this selector matches as unwell
    #[arg(long, value_name = "SELECTOR", default_value = r#"state in ["failed", "stale_catalog", "silent"]"#)]
    unwell: String,
    /// Warn when more than this many nodes are unwell, as a count or a percentage
    #[arg(long, short, value_name = "N|N%", default_value = "0", value_parser = threshold)]
    warning: Threshold,
    /// Report critical when more than this many nodes are unwell, as a count or a percentage
    #[arg(long, short, value_name = "N|N%", default_value = "10%", value_parser = threshold)]
    critical: Threshold,
}

#[derive(Clone, Copy)]
struct Threshold {
    number: u32,
    is_percentage: bool,
}

struct Outcome {
    status: Status,
    summary: String,
    /// The figures that Nagios graphs, with the bar that introduces them.
    performance_data: String,
}

impl Options {
    pub async fn run(self) -> ExitCode {
        let outcome = self.check().await.unwrap_or_else(|error| Outcome {
            status: Status::Unknown,
            summary: error.to_string(),
            performance_data: String::new(),
        });
        // In the summary, a bar would start the performance data, and a new line would start the long output.
        let summary = outcome.summary.replace(|character: char| character == '|' || character.is_control(), " ");
        println!("THENWARD {} - {summary}{}", outcome.status.name(), outcome.performance_data);
        ExitCode::from(outcome.status as u8)
    }

    async fn check(&self) -> anyhow::Result<Outcome> {
        let total = self.get::<List<Node>>("nodes", &self.nodes).await?.total;
        anyhow::ensure!(total > 0, "No node matches {}", self.nodes);
        let unwell_selector = SelectorText::written(&self.nodes).and(SelectorText::written(&self.unwell));
        let unwell: List<Node> = self.get("nodes", &unwell_selector.to_string()).await?;
        let automation: Automation = self.get("automation", "").await?;

        let mut sentences = vec![format!("{} of {} unwell", unwell.total, count(total, "node"))];
        if !unwell.items.is_empty() {
            let states: Vec<_> = unwell.items.iter().map(|node| format!("{} is {}", node.name, node.state)).collect();
            sentences.push(states.join(", "));
        }
        if let Some(partition) = &automation.partition {
            sentences.push(format!("A network partition is suspected: {}", partition.reason));
        }
        if !automation.stopped.is_empty() {
            sentences.push(format!("Stopped: {}", automation.stopped.join(", ")));
        }

        let warning = self.warning.among(total);
        let critical = self.critical.among(total);
        let status = if unwell.total > critical {
            Status::Critical
        } else if unwell.total > warning || automation.partition.is_some() || !automation.stopped.is_empty() {
            Status::Warning
        } else {
            Status::Ok
        };
        let performance_data = format!(" | unwell={};{warning};{critical};0;{total}", unwell.total);
        Ok(Outcome { status, summary: sentences.join(". "), performance_data })
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, selector: &str) -> anyhow::Result<T> {
        let query = [("q", selector), ("limit", "5")];
        let response = self.client.send(Method::GET, path, |request| request.query(&query)).await?;
        Ok(response.json().await?)
    }
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "OK",
            Self::Warning => "WARNING",
            Self::Critical => "CRITICAL",
            Self::Unknown => "UNKNOWN",
        }
    }
}

impl Threshold {
    /// The threshold as a count, for a fleet of this many nodes.
    fn among(self, nodes: u64) -> u64 {
        if self.is_percentage { nodes * u64::from(self.number) / 100 } else { self.number.into() }
    }
}

fn threshold(text: &str) -> Result<Threshold, &'static str> {
    let number = text.trim_end_matches('%').parse().map_err(|_| "write a count, or a percentage such as 10%")?;
    Ok(Threshold { number, is_percentage: text.ends_with('%') })
}
