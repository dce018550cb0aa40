//! `thenward serve`: starting both listeners, and stopping gracefully.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use thenward_services::{Actor, CaSettings, Conductor, Services, Settings};
use thenward_store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::data::Data;
use crate::listener::{self, Lifetime};
use crate::remote_ca::PuppetCa;
use crate::ssh::Dialler;
use crate::{fleet, operator, providers, upkeep, upstream};

const TIME_TO_FINISH: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub data: Data,
    /// The address for pages and the API
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8150")]
    pub listen: String,
    /// The address for agents and Puppet, with TLS
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8151")]
    pub fleet_listen: String,
    /// A name that nodes reach this server by. Its host name and localhost are always covered
    #[arg(long = "server-name", value_name = "NAME")]
    pub server_names: Vec<String>,
    /// The name in a Puppet Server's certificate. It may send commands and reports for any node, query and classify
    #[arg(long = "compiler", value_name = "CERTNAME")]
    pub compilers: Vec<String>,
    /// The name in a certificate that may query, such as Bolt's or Puppetboard's
    #[arg(long = "reader", value_name = "CERTNAME")]
    pub readers: Vec<String>,
    /// A TOML file, for retention, the CA, automation, SSH, providers, queues, and a PuppetDB to follow
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The most Puppet runs that workflows may have under way at once [default: no cap]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_runs: Option<u32>,
}

pub struct Server {
    pub services: Services,
    pub url: String,
    pub fleet_url: String,
    store: Store,
    lifetime: Lifetime,
    _sole_user: std::fs::File,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let server = Server::start(options, None).await?;
    tracing::info!(url = server.url, fleet_url = server.fleet_url, "Listening");
    if !operator::ASSETS.has_bundle {
        tracing::warn!("{}", operator::NO_BUNDLE);
    }
    // Not in the log, which is often shipped elsewhere.
    if let Some(secret) = server.services.open_setup(&Actor::CommandLine).await? {
        println!("Create the first admin at {}/setup?secret={secret}", server.url);
    }
    stop.await;
    tracing::info!("Stopping");
    server.stop().await;
    Ok(())
}

impl Server {
    pub async fn start(options: Options, demo: Option<operator::Demo>) -> anyhow::Result<Self> {
        let config = options.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();

        let (for_operators, for_fleet) =
            (bind(&options.listen, "--listen").await?, bind(&options.fleet_listen, "--fleet-listen").await?);
        let fleet_address = for_fleet.local_addr()?;
        let names = server_names(options.server_names.clone(), fleet_address);
        let fleet_url = format!("https://{}:{}", names[0], fleet_address.port());
        let (settings, queues) = (settings(&options, &config, &names, &fleet_url)?, crate::queues::open(&config)?);
        let sole_user = options.data.lock()?;
        let (services, store) = options.data.open().await?;
        // This one only keeps host keys, and so needs no settings.
        let (named, providers) = providers::open(&config, &Dialler::new(&services, &config)?)?;
        let services = services.with_settings(Settings { providers: named, ..settings });
        options.data.publish_chain(&services.authority())?;
        services.resume_following().await?;
        // Each agent keeps a socket open.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();

        let identities = fleet::tls::Identities::new(&services, config.site_ca.clone())?;
        let tls = identities.acceptor()?;
        let url = match for_operators.local_addr()? {
            address if address.ip().is_unspecified() => format!("http://{}:{}", names[0], address.port()),
            address => format!("http://{address}"),
        };

        let lifetime = Lifetime::default();
        let (conductor, conducting) = Conductor::start(&services).await?;
        let site = operator::Site {
            services: services.clone(),
            fleet_url: fleet_url.clone(),
            demo,
            lifetime: lifetime.clone(),
        };
        lifetime.tasks.spawn(conducting);
        upkeep::start(&services, &config, &lifetime);
        upkeep::start_automation(&services, queues, &lifetime);
        upkeep::start_for_machines(
            &services,
            providers,
            (Dialler::new(&services, &config)?, conductor.clone()),
            &lifetime,
        );
        upkeep::start_for_certificates(&services, &config, &lifetime, (options.data, identities));
        lifetime.tasks.spawn(listener::accept(
            for_operators,
            None,
            operator::router(site, store.clone()),
            lifetime.clone(),
        ));
        let fleet_routes = fleet::router(services.clone(), conductor, lifetime.clone(), &config);
        lifetime.tasks.spawn(listener::accept(for_fleet, Some(tls), fleet_routes, lifetime.clone()));
        Ok(Self { services, url, fleet_url, store, lifetime, _sole_user: sole_user })
    }

    /// Lets requests finish and stores what agents have said. Jobs run on, and report after the next start.
    pub async fn stop(self) {
        self.lifetime.ending.cancel();
        self.lifetime.tasks.close();
        let finishing = async {
            self.lifetime.tasks.wait().await;
            self.store.close().await;
        };
        if tokio::time::timeout(TIME_TO_FINISH, finishing).await.is_err() {
            tracing::warn!("Some requests did not finish in time");
        }
    }
}

/// Listens from now, so that a signal during start-up is not lost.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn settings(options: &Options, config: &Config, server_names: &[String], fleet_url: &str) -> anyhow::Result<Settings> {
    let remote = config.site_ca.as_ref().map(PuppetCa::new).transpose()?.flatten();
    let (default, upstream) = (Settings::default(), config.puppetdb.as_ref().map(upstream::PuppetDb::new).transpose()?);
    // A certname is in lower case, unless another CA wrote it.
    let spellings = |names: &[String]| {
        names.iter().flat_map(|name| [name.clone(), name.to_ascii_lowercase()]).collect::<BTreeSet<_>>()
    };
    Ok(Settings {
        cap: options.max_runs,
        compilers: spellings(&options.compilers).into_iter().collect(),
        readers: spellings(&options.readers).into_iter().collect(),
        retention: config.retention.runs.map_or(default.retention, Into::into),
        silent_after: config.nodes.silent_after.map_or(default.silent_after, Into::into),
        upstream: upstream.map(|upstream| Box::new(upstream) as _),
        automation: config.automation()?,
        courier: Some(Box::new(crate::courier::HttpCourier::new()?)),
        logins: config.ssh.keys().cloned().collect(),
        providers: default.providers,
        bootstrap: config.bootstrap(fleet_url)?,
        ca: CaSettings {
            lifetime: config.ca.lifetime.map_or(default.ca.lifetime, Into::into),
            renewing_lifetime: config.ca.renewing_lifetime.map(Into::into),
            allow_alt_names: config.ca.allow_subject_alt_names,
            programs: config.ca.programs.clone(),
            server_names: server_names.to_vec(),
            remote: remote.map(|remote| Box::new(remote) as _),
        },
    })
}

async fn bind(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| anyhow!("Cannot listen on {address} ({flag}): {error}"))
}

/// The one to tell agents comes first.
fn server_names(given: Vec<String>, address: SocketAddr) -> Vec<String> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let host = Some(host).filter(|host| host.is_ascii() && !address.ip().is_loopback());
    let own_address = Some(address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    let loopback = ["localhost", "127.0.0.1", "::1"].map(String::from);
    let mut names = Vec::new();
    for name in given.into_iter().chain(host).chain(loopback).chain(own_address).map(|name| name.to_ascii_lowercase()) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}
