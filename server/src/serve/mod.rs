//! `thenward serve`: its flags, and running a server until a signal or a fatal error stops it.

mod addresses;
mod last_start;
mod server;
mod settings;

use std::num::NonZeroU32;
use std::os::unix::process::CommandExt;
use std::process::Command;

use futures_util::FutureExt;
use thenward_services::Actor;
use tokio::signal::unix::{SignalKind, signal};

pub use self::addresses::Addresses;
pub use self::last_start::LastStart;
pub use self::server::Server;
pub(crate) use self::settings::fact_blocklist;
use crate::ca::connections;
use crate::config::Config;
use crate::data::{DataFolder, DataOptions};
use crate::listeners::operator;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    data: DataOptions,
    /// The address for pages and the API [default: 127.0.0.1:8150]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The address for agents and Puppet, with TLS [default: 0.0.0.0:8151]
    #[arg(long, value_name = "ADDR")]
    fleet_listen: Option<String>,
    /// A name that nodes reach this server by. The certificate always includes the host name and localhost
    #[arg(long = "server-name", value_name = "NAME")]
    server_names: Vec<String>,
    /// The certname of a Puppet Server, which may send commands and reports for any node, query and classify
    #[arg(long = "compiler", value_name = "CERTNAME")]
    compilers: Vec<String>,
    /// The certname of a client that may only query, such as Bolt or Puppetboard
    #[arg(long = "reader", value_name = "CERTNAME")]
    readers: Vec<String>,
    /// The maximum number of Puppet runs that workflows may have under way at once [default: no limit]
    #[arg(long, value_name = "COUNT")]
    max_runs: Option<NonZeroU32>,
}

impl Options {
    /// Reads the config file, and overrides it with the flags that were given.
    fn read(self) -> anyhow::Result<(DataFolder, Config)> {
        let (data, mut config) = self.data.read()?;
        let server = &mut config.server;
        server.listen = self.listen.or(server.listen.take());
        server.fleet_listen = self.fleet_listen.or(server.fleet_listen.take());
        server.max_runs = self.max_runs.or(server.max_runs);
        for (configured, given) in [
            (&mut server.names, self.server_names),
            (&mut server.compilers, self.compilers),
            (&mut server.readers, self.readers),
        ] {
            if !given.is_empty() {
                *configured = given;
            }
        }
        connections::add_to_config(&data.folder, &mut config)?;
        Ok((data, config))
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let signal = stop_signal()?;
    let (data, config) = options.read()?;
    let server = Server::start(data, config, None).await?;
    tracing::info!(url = server.url, fleet_url = server.fleet_url, "Listening");
    if !operator::ASSETS.has_bundle {
        tracing::warn!("{}", operator::NO_BUNDLE);
    }
    // The link is printed and not logged, since logs are often shipped elsewhere.
    if let Some(secret) = server.application.services.sessions.open_setup(&Actor::CommandLine).await? {
        println!("Create the first admin at {}/setup?secret={secret}", server.url);
    }
    // Without systemd, there is nobody to tell.
    sd_notify::notify(false, &[sd_notify::NotifyState::Ready]).ok();
    let restart = server.restart.clone();
    let outcome = server.run_until(restart.run_until_cancelled(signal).map(drop)).await;
    tracing::info!("Stopping");
    server.stop().await;
    if restart.is_cancelled() && outcome.is_ok() { start_again() } else { outcome }
}

/// Replaces this process with a new server that has the same arguments. It returns only if that fails.
fn start_again() -> anyhow::Result<()> {
    tracing::info!("Restarting, because a Puppet Server has been connected or disconnected");
    let mut arguments = std::env::args_os();
    let name = arguments.next().unwrap_or_default();
    Err(Command::new(std::env::current_exe()?).arg0(name).args(arguments).exec().into())
}

/// Gives a future that ends on SIGTERM or SIGINT. It listens at once, so that a signal during start-up is not lost.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
