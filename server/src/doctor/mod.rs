//! `thenward doctor`: what is wrong with an installation, and how to fix it. It changes nothing.

mod cluster;
mod findings;
mod health;
mod limits;
mod puppet;
mod selectors;
mod server;
mod sign_in;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use thenward_services::{ServerNames, Settings};
use thenward_store::Store;

use self::findings::Findings;
use crate::cli::print;
use crate::config::Config;
use crate::data::{DataFolder, DataOptions};
use crate::outbound::dns;
use crate::serve::LastStart;

/// How long a listener or DNS has to answer.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    data: DataOptions,
    /// The confdir of a Puppet Server on this machine, or a copy of one's [default: the usual ones, if it has a
    /// Puppet Server]
    #[arg(long, value_name = "DIR")]
    puppet_confdir: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Options {
    /// Runs every check, and prints the findings. The exit code is 1 if any of them is a problem.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (data, config) = self.data.read()?;
        let mut findings = Findings::default();
        if let Some((store, start)) = check_database(&data, &mut findings).await? {
            server::check_disk(&data, &mut findings)?;
            server::check_names(&data, &config, &start, &mut findings).await;
            server::check_clock(&store, &mut findings).await?;
            health::check_tasks(&start, &mut findings).await;
            check_services(&data, &config, &start, &mut findings).await?;
            sign_in::check_directory(&config, &mut findings).await;
            puppet::check_files(self.puppet_confdir, &config, &start, &mut findings);
        }
        let text = if self.json { format!("{:#}\n", serde_json::json!(findings)) } else { findings.to_text() };
        print(&text)?;
        Ok(if findings.has_problem() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Opens the database without migrating it. It gives `None` after a problem that prevents all other checks.
async fn check_database(data: &DataFolder, findings: &mut Findings) -> anyhow::Result<Option<(Store, LastStart)>> {
    let first_start_fix = "Start the server once with this folder, or name the right one with --data or --config";
    if let Err(error) = data.require_in_use() {
        findings.problem("database", error, first_start_fix);
        return Ok(None);
    }
    let (store, schema) = match open_store(data).await {
        Ok(opened) => opened,
        Err(error) => {
            let fix = "Check that the database is running, that its URL is right, and that it is for this release of \
                       Thenward";
            findings.problem("database", error, fix);
            return Ok(None);
        }
    };
    let Some(start) = LastStart::read(data) else {
        findings.problem("database", "No server has been started with this data folder", first_start_fix);
        return Ok(None);
    };
    if schema < Store::schema() {
        findings.problem("database", "The database is from an older release", "Restart the server, which migrates it");
        return Ok(None);
    }
    let location = data.location()?;
    findings.ok("database", format!("{location} answers"));
    if location.is_unverified() {
        let fix = "Add sslmode=verify-full to its URL, and sslrootcert=FILE for a CA of your own";
        findings.warning(
            "database",
            "The database's certificate is not verified, so another host could pose as the database",
            fix,
        );
    }
    if store.can_be_shared() && !store.read().keeps_session_settings().await? {
        findings.problem(
            "database",
            "Database connections lose their session settings",
            "Set PgBouncer's pool_mode to session",
        );
    }
    Ok(Some((store, start)))
}

/// Gives the store, and the number of its last migration.
async fn open_store(data: &DataFolder) -> anyhow::Result<(Store, i64)> {
    let store = data.open_store(0).await?;
    let schema = store.snapshot().await?.schema().await?;
    Ok((store, schema))
}

/// Runs the checks that need the services, which cannot be opened without the CA's key.
async fn check_services(
    data: &DataFolder,
    config: &Config,
    start: &LastStart,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let names = ServerNames { compilers: start.compilers.clone(), ..ServerNames::default() };
    let mut settings = Settings { names, dns: dns::settings(config)?, ..Settings::default() };
    settings.fleet.silent_after = config.nodes.silent_after.map(Into::into);
    settings.fleet.fact_blocklist = crate::serve::fact_blocklist(config)?;
    let application = match data.open_with(settings).await {
        Ok(application) => application,
        Err(error) => {
            findings.problem("certificates", error, "Put the CA's own key back, or restore a backup");
            return Ok(());
        }
    };
    health::check_parked_executions(&application.services, findings).await?;
    cluster::check_servers(&application, findings).await?;
    cluster::check_dns(&application.services, findings).await?;
    server::check_certificates(&application, config, findings).await?;
    server::check_web_certificate(config, findings);
    server::check_backup(&application, findings).await?;
    server::check_admins(&application.services, findings).await?;
    server::check_former_users(&application.services, findings).await?;
    health::check_suspensions(&application.services, findings).await?;
    health::check_missing_crl(&application.services, findings).await?;
    server::check_automation(&application.services, findings).await?;
    health::check_paused_for_owners(&application.services, findings).await?;
    health::check_damaged_automation(&application.services, findings).await?;
    limits::check_groups(&application.services, config, findings).await?;
    sign_in::check_unconfirmed_users(&application.services, findings).await?;
    selectors::list_with_nodes(&application.services, findings).await?;
    puppet::check_compilers(&application, config, start, findings).await
}

/// The address at which this machine reaches a listener that is bound to `address`.
fn local_address(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}
