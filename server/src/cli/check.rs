//! `thenward check`: the fleet's health, as a Nagios plugin.

use std::process::ExitCode;

use reqwest::Method;
use serde::de::DeserializeOwned;
use thenward_model::automation::trigger::Automation;
use thenward_model::core::list::List;
use thenward_model::core::text::count;
use thenward_model::fleet::node::Node;

use super::client::Client;

const STATUSES: [&str; 4] = ["OK", "WARNING", "CRITICAL", "UNKNOWN"];
pub const UNKNOWN: u8 = 3;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    client: Client,
    /// A selector: look only at these
    #[arg(long, value_name = "SELECTOR", default_value = "name is not null")]
    nodes: String,
    /// A selector: these are unwell
    #[arg(long, value_name = "SELECTOR", default_value = r#"state in ["failed", "stale_catalog", "silent"]"#)]
    unwell: String,
    /// Warn when more than so many are unwell, as a count or a percentage
    #[arg(long, short, value_name = "N|N%", default_value = "0", value_parser = threshold)]
    warning: Threshold,
    /// The same, for critical
    #[arg(long, short, value_name = "N|N%", default_value = "10%", value_parser = threshold)]
    critical: Threshold,
}

#[derive(Clone, Copy)]
struct Threshold {
    number: u32,
    is_percentage: bool,
}

impl Options {
    pub async fn run(self) -> ExitCode {
        let (status, summary, figures) =
            self.judge().await.unwrap_or_else(|error| (UNKNOWN, error.to_string(), String::new()));
        // A bar would start the performance data, and a new line the long output.
        println!(
            "THENWARD {} - {}{figures}",
            STATUSES[usize::from(status)],
            summary.replace(|c: char| c == '|' || c.is_control(), " ")
        );
        ExitCode::from(status)
    }

    async fn judge(&self) -> anyhow::Result<(u8, String, String)> {
        let all = self.get::<List<Node>>("nodes", &self.nodes).await?.total;
        anyhow::ensure!(all > 0, "No node matches {}", self.nodes);
        let unwell: List<Node> = self.get("nodes", &format!("({}) and ({})", self.nodes, self.unwell)).await?;
        let automation: Automation = self.get("automation", "").await?;
        let [warning, critical] = [self.warning, self.critical].map(|threshold| threshold.among(all));

        let names: Vec<_> = unwell.items.iter().map(|node| format!("{} is {}", node.name, node.state)).collect();
        let troubles = [
            automation.partition.map(|partition| format!("A partition is suspected: {}", partition.reason)),
            (!automation.stopped.is_empty()).then(|| format!("Stopped: {}", automation.stopped.join(", "))),
        ];
        let status = if unwell.total > critical {
            2
        } else {
            u8::from(unwell.total > warning || troubles.iter().any(Option::is_some))
        };
        let parts = [
            Some(format!("{} of {} unwell", unwell.total, count(all, "node"))),
            (!names.is_empty()).then(|| names.join(", ")),
        ];
        let summary = parts.into_iter().chain(troubles).flatten().collect::<Vec<_>>().join(". ");
        Ok((status, summary, format!(" | unwell={};{warning};{critical};0;{all}", unwell.total)))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, selector: &str) -> anyhow::Result<T> {
        Ok(self
            .client
            .send(Method::GET, path, |request| request.query(&[("q", selector), ("limit", "5")]))
            .await?
            .json()
            .await?)
    }
}

impl Threshold {
    fn among(self, nodes: u64) -> u64 {
        if self.is_percentage { nodes * u64::from(self.number) / 100 } else { self.number.into() }
    }
}

fn threshold(text: &str) -> Result<Threshold, &'static str> {
    let number = text.trim_end_matches('%').parse().map_err(|_| "write a count, or a percentage such as 10%")?;
    Ok(Threshold { number, is_percentage: text.ends_with('%') })
}
