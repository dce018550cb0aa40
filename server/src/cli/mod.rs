//! The command line.

mod about;
mod accounts;
mod apply;
mod ca;
mod cert;
mod check;
mod client;
mod connect;
mod enc;
mod events;
mod impact;
mod inventory;
mod log_writer;
mod nodes;
mod outcomes;
mod output;
mod owners;
mod query;
mod role;
mod run;
mod run_now;
mod servers;
mod suspended;
mod workflow;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use tracing_subscriber::EnvFilter;

pub use self::cert::issue_into;
use self::client::Client;
pub use self::client::{exit_code, path_segment};
use self::log_writer::MaskedStderr;
use self::output::Format;
pub use self::output::{print, printable, printable_lines};
use crate::data::{DataOptions, backup, migrate_store};
use crate::{config, demo, doctor, serve};

/// Shows a Puppet and Chef fleet, admits its nodes, and runs workflows on them.
#[derive(clap::Parser)]
#[command(name = "thenward", version, after_long_help = client::EXIT_CODES)]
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

/// Commands that call a running server.
#[derive(clap::Args)]
struct Remote<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    client: Client,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Options),
    /// Run the server with a small fleet of real agents on this machine
    Demo(demo::Options),
    /// List, show and decommission nodes
    Nodes(Remote<nodes::Command>),
    /// Run a PQL query on the data that your token may read
    Query(query::Options),
    /// Print the nodes as a dynamic inventory for Ansible, grouped by role and trait
    Inventory(inventory::Options),
    /// List, sign, revoke and issue certificates
    Cert(Remote<cert::Command>),
    /// Run a workflow, show its progress, and exit with 0 only if it succeeded
    Run {
        #[command(flatten)]
        options: run::Options,
        #[command(flatten)]
        client: Client,
        #[command(flatten)]
        format: Format,
    },
    /// Run a shell command or a script on nodes, and print their output, grouped by result
    #[command(name = "command")]
    Shell(run_now::CommandOptions),
    /// Run a task on nodes and print their output, grouped by result, or list the tasks
    Task(run_now::TaskOptions),
    /// Print what another Puppet environment would change, for a merge request
    Impact(impact::Options),
    /// Check, save and start workflows, and control their executions
    Workflow(Remote<workflow::Command>),
    /// List and change roles
    Role(Remote<role::Command>),
    /// Apply a folder of files that define roles, traits, workflows, checks, groups, destinations and the signing
    /// policy
    Apply(apply::Options),
    /// List and drain servers, and print their SRV records
    Servers(Remote<servers::Command>),
    /// Print events
    Events(events::Options),
    /// Check the fleet, as a Nagios plugin
    Check(check::Options),
    /// On a Puppet Server: configure it to send data to Thenward. The Sources page shows the full command
    Connect(connect::Options),
    /// Print a node's classes, parameters and environment, as Puppet's external node classifier
    Enc(enc::Options),
    /// On the server: create, list and revoke API tokens
    #[command(subcommand)]
    Token(accounts::TokenCommand),
    /// On the server: list and remove users, add a service account, or recover admin access
    #[command(subcommand)]
    User(accounts::UserCommand),
    /// On the server: list what accounts own, or hand it over
    #[command(subcommand)]
    Owned(owners::OwnedCommand),
    /// On the server: import or extend the CA
    #[command(subcommand)]
    Ca(ca::Command),
    /// On the server: check for problems, and show how to fix them
    Doctor(doctor::Options),
    /// On the server, running or stopped: back up the database and the CA to one file
    Backup {
        file: PathBuf,
        #[command(flatten)]
        data: DataOptions,
    },
    /// On the server: restore a backup into an empty data folder and an empty database
    Restore {
        file: PathBuf,
        /// A newer CRL of this CA, such as a Puppet Server's crl.pem. The certificates that it lists are revoked again;
        /// repeatable
        #[arg(long = "crl", value_name = "FILE")]
        crls: Vec<PathBuf>,
        #[command(flatten)]
        data: DataOptions,
    },
    /// On the server: confirm or remove the users and tokens that a restore has suspended
    #[command(subcommand)]
    Suspended(suspended::Command),
    /// On the server, while it is stopped: copy the database into an empty PostgreSQL database, and verify the copy
    MigrateStore {
        /// The empty database, as postgres://USER@HOST/DATABASE
        #[arg(long, value_name = "URL", env = "THENWARD_MIGRATE_TO", hide_env_values = true)]
        to: String,
        #[command(flatten)]
        data: DataOptions,
    },
    /// Print a sample config file, with comments
    Config,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for every command into this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Print every path of both listeners, for a review or a proxy's rules
    #[command(hide = true)]
    Routes,
}

impl Cli {
    /// Parses the command line, and exits if it is wrong.
    pub fn read() -> Self {
        <Self as clap::Parser>::try_parse().unwrap_or_else(|error| {
            // To Nagios, the usual 2 would say that the fleet is in a critical state.
            if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|command| command == "check") {
                println!("THENWARD UNKNOWN - {error}");
                std::process::exit(check::Status::Unknown as i32);
            }
            error.exit()
        })
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let default_level = if matches!(self.command, Command::Serve(_)) { "info" } else { "warn" };
        start_logging(self.log_format, default_level);
        match self.command {
            Command::Run { options, client, format } => return options.run(run::Wait::UntilEnd, &client, format).await,
            Command::Workflow(Remote { command, client, format }) => {
                return command.run(&client, format).await;
            }
            Command::Shell(options) => return options.run().await,
            Command::Task(options) => return options.run().await,
            Command::Impact(options) => return options.run().await,
            Command::Check(options) => return Ok(options.run().await),
            Command::Doctor(options) => return options.run().await,
            Command::Serve(options) => serve::run(options).await?,
            Command::Demo(options) => demo::run(options).await?,
            Command::Nodes(Remote { command, client, format }) => command.run(&client, format).await?,
            Command::Cert(Remote { command, client, format }) => command.run(&client, format).await?,
            Command::Role(Remote { command, client, format }) => command.run(&client, format).await?,
            Command::Servers(Remote { command, client, format }) => command.run(&client, format).await?,
            Command::MigrateStore { to, data } => migrate_store::run(&data.read()?.0, to).await?,
            Command::Apply(options) => options.run().await?,
            Command::Query(options) => options.run().await?,
            Command::Inventory(options) => options.run().await?,
            Command::Events(options) => options.run().await?,
            Command::Connect(options) => options.run().await?,
            Command::Enc(options) => options.run().await?,
            Command::Token(command) => command.run().await?,
            Command::User(command) => command.run().await?,
            Command::Owned(command) => command.run().await?,
            Command::Ca(command) => command.run().await?,
            Command::Backup { file, data } => backup::make(&data.read()?.0, &file).await?,
            Command::Restore { file, crls, data } => {
                let (data, config) = data.read()?;
                backup::restore(&data, &config, &file, &crls).await?;
            }
            Command::Suspended(command) => command.run().await?,
            Command::Config => print(config::SAMPLE)?,
            Command::Completions { shell } => about::completions(shell)?,
            Command::Man { out } => about::manual(out.as_deref())?,
            Command::Routes => about::routes()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn start_logging(format: LogFormat, level: &str) {
    // Any command may be the first after an upgrade, and must then show why it takes long.
    let default = format!("{level},sqlx=warn,thenward_fleet::catalogs::conversion=info");
    let filter = EnvFilter::try_from_env("THENWARD_LOG").unwrap_or_else(|_| default.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| MaskedStderr).with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
