//! The command line.

mod ca;
mod check;
mod client;
mod enc;
mod events;
mod workflow;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use thenward_model::access::Access;
use thenward_services::Actor;
use tracing_subscriber::EnvFilter;

use crate::config::Length;
use crate::data::{Data, write_file};
use crate::{demo, serve};

/// Shows a Puppet and Chef fleet, admits its nodes, and runs workflows on them.
#[derive(clap::Parser)]
#[command(name = "thenward", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How logs are written to standard error. THENWARD_LOG sets their level
    #[arg(long, global = true, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Options),
    /// Run the server with a small fleet of real agents on this machine
    Demo(demo::Options),
    /// Check, save and run workflow files
    #[command(subcommand)]
    Workflow(workflow::Command),
    /// Print a node's classes, parameters and environment, as Puppet's external node classifier
    Enc(enc::Options),
    /// Print events, as lines of JSON
    Events(events::Options),
    /// Check the fleet, as a Nagios plugin
    Check(check::Options),
    /// Tokens for the API
    #[command(subcommand)]
    Token(TokenCommand),
    /// Certificates
    #[command(subcommand)]
    Cert(CertCommand),
    /// Import or extend the CA
    #[command(subcommand)]
    Ca(ca::Command),
}

#[derive(clap::Subcommand)]
enum TokenCommand {
    /// Make a token and print it
    Create {
        #[command(flatten)]
        data: Data,
        /// What the token's actions are recorded under
        #[arg(long)]
        name: String,
        #[arg(long, value_name = "viewer|operator|signer|admin", value_parser = access)]
        access: Access,
    },
}

#[derive(clap::Subcommand)]
enum CertCommand {
    /// Make a key and a certificate, and write them as key.pem, cert.pem and ca.pem
    Issue {
        name: String,
        #[command(flatten)]
        data: Data,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Another host name or address that the certificate is valid for
        #[arg(long = "alt-name", value_name = "NAME")]
        alt_names: Vec<String>,
        /// Such as 90d [default: five years]
        #[arg(long, value_name = "LENGTH")]
        lifetime: Option<Length>,
    },
}

impl Cli {
    /// Exits if the command line is wrong.
    pub fn read() -> Self {
        <Self as clap::Parser>::try_parse().unwrap_or_else(|error| {
            // To Nagios, the usual 2 would say that the fleet is in a critical state.
            if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|command| command == "check") {
                println!("THENWARD UNKNOWN - {error}");
                std::process::exit(check::UNKNOWN.into());
            }
            error.exit()
        })
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        start_logging(self.log_format, if matches!(self.command, Command::Serve(_)) { "info" } else { "warn" });
        match self.command {
            Command::Serve(options) => serve::run(options).await?,
            Command::Demo(options) => demo::run(options).await?,
            Command::Enc(options) => options.run().await?,
            Command::Events(options) => options.run().await?,
            Command::Check(options) => return Ok(options.run().await),
            Command::Ca(command) => command.run().await?,
            Command::Workflow(command) => return command.run().await,
            Command::Token(TokenCommand::Create { data, name, access }) => {
                let (services, _) = data.open().await?;
                println!("{}", services.create_token(&Actor::CommandLine, &name, access).await?);
            }
            Command::Cert(CertCommand::Issue { name, data, out, alt_names, lifetime }) => {
                issue_into(&data.open().await?.0, &name, &alt_names, lifetime, &out).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn issue_into(
    services: &thenward_services::Services,
    name: &str,
    alt_names: &[String],
    lifetime: Option<Length>,
    out: &Path,
) -> anyhow::Result<()> {
    // First, so that no certificate is issued whose key cannot be kept.
    crate::data::create_folder(out)?;
    if out.join("key.pem").exists() {
        return Err(anyhow!("{} already holds a key.pem. Choose another folder, or remove it", out.display()));
    }
    write_file(&out.join("ca.pem"), services.authority().chain(), 0o644)?;
    let issued = services
        .issue_certificate(&Actor::CommandLine, &name.to_ascii_lowercase(), alt_names, lifetime.map(Into::into))
        .await?;
    write_file(&out.join("key.pem"), &issued.key, 0o600)?;
    write_file(&out.join("cert.pem"), &issued.certificate, 0o644)
}

fn access(text: &str) -> Result<Access, &'static str> {
    text.to_ascii_lowercase().parse().map_err(|_| "use viewer, operator, signer or admin")
}

fn start_logging(format: LogFormat, level: &str) {
    let filter = EnvFilter::try_from_env("THENWARD_LOG").unwrap_or_else(|_| format!("{level},sqlx=warn").into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
