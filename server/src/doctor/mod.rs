//! `thenward doctor`: what is wrong with an installation, and how to fix it. It changes nothing.

mod company;
mod puppet;
mod server;

use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use thenward_model::core::server::Severity as Verdict;
use thenward_services::Settings;
use thenward_store::Store;

use crate::cli::{print, printable};
use crate::data::{Data, DataOptions};
use crate::serve::LastStart;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    data: DataOptions,
    /// The confdir of a Puppet Server on this machine, or a copy of one's [default: the usual ones, if it has a Puppet Server]
    #[arg(long, value_name = "DIR")]
    puppet_confdir: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    verdict: Verdict,
    subject: &'static str,
    message: String,
    fix: Option<String>,
}

/// The findings so far.
#[derive(Default)]
struct Chart(Vec<Finding>);

impl Options {
    /// Exits with 1 if there is a problem.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (data, config) = self.data.read()?;
        let mut chart = Chart::default();
        if let Some((store, start)) = open(&data, &mut chart).await? {
            server::check_disk(&data, &mut chart)?;
            server::check_names(&data, &config, &start, &mut chart).await;
            server::check_clock(&store, &mut chart).await?;
            match data.open().await {
                Ok((services, _)) => {
                    let compilers = start.compilers.clone();
                    let dns = crate::dns::settings(&config)?;
                    let services = services.with_settings(Settings { compilers, dns, ..Settings::default() });
                    company::check_servers(&services, &mut chart).await?;
                    company::check_dns(&services, &mut chart).await?;
                    server::check_certificates(&services, &config, &mut chart).await?;
                    server::check_backup(&services, &mut chart).await?;
                    puppet::check_compilers(&services, &config, &start, &mut chart).await?;
                }
                Err(error) => chart.problem("certificates", error, "Put the CA's own key back, or restore a backup"),
            }
            puppet::check_files(self.puppet_confdir, &config, &start, &mut chart);
        }
        print(&if self.json {
            format!("{:#}\n", serde_json::json!(chart.0))
        } else {
            chart.0.iter().map(Finding::lines).collect()
        })?;
        Ok(if chart.0.iter().any(|it| it.verdict == Verdict::Problem) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// None if nothing more can be checked.
async fn open(data: &Data, chart: &mut Chart) -> anyhow::Result<Option<(Store, LastStart)>> {
    let first_start = "Start the server once with this folder, or name the right one with --data or --config";
    if let Err(error) = data.require_in_use() {
        chart.problem("database", error, first_start);
        return Ok(None);
    }
    let opening = async {
        let store = data.open_store(0).await?;
        let schema = store.snapshot().await?.schema().await?;
        anyhow::Ok((LastStart::read(data), schema, store))
    };
    match opening.await {
        Err(error) => chart.problem(
            "database",
            error,
            "Check that it is running, that its URL is right, and that it is this release's",
        ),
        Ok((Some(_), schema, _)) if schema < Store::schema() => {
            chart.problem("database", "It is an older release's", "Restart the server, which migrates it")
        }
        Ok((None, ..)) => chart.problem("database", "No server has been started on it", first_start),
        Ok((Some(start), _, store)) => {
            chart.ok("database", format!("{} answers", data.location()?));
            return Ok(Some((store, start)));
        }
    }
    Ok(None)
}

impl Chart {
    fn ok(&mut self, subject: &'static str, message: impl ToString) {
        self.0.push(Finding { verdict: Verdict::Ok, subject, message: message.to_string(), fix: None });
    }

    fn warning(&mut self, subject: &'static str, message: impl ToString, fix: impl ToString) {
        self.0.push(Finding {
            verdict: Verdict::Warning,
            subject,
            message: message.to_string(),
            fix: Some(fix.to_string()),
        });
    }

    fn problem(&mut self, subject: &'static str, message: impl ToString, fix: impl ToString) {
        self.0.push(Finding {
            verdict: Verdict::Problem,
            subject,
            message: message.to_string(),
            fix: Some(fix.to_string()),
        });
    }
}

impl Finding {
    fn lines(&self) -> String {
        let verdict = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "WARNING",
            Verdict::Problem => "PROBLEM",
        };
        let fix = self.fix.as_ref().map(|fix| format!("{:22}Fix: {}\n", "", printable(fix, false))).unwrap_or_default();
        format!("{verdict:8} {:12} {}\n{fix}", self.subject, printable(&self.message, false))
    }
}
