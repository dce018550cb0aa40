//! `thenward serve`: starting both listeners, and stopping gracefully.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::anyhow;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use thenward_model::core::server::{Profile, shared_name};
use thenward_services::{Actor, CaSettings, Conductor, Services, Settings};
use thenward_store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::data::{Data, DataOptions, write_file};
use crate::listener::Lifetime;
use crate::remote_ca::PuppetCa;
use crate::ssh::Dialler;
use crate::{fleet, operator, providers, upkeep, upstream};

const LAST_START: &str = "serve.json";
const TIME_TO_FINISH: Duration = Duration::from_secs(10);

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
    /// A name that nodes reach this server by. Its host name and localhost are always covered
    #[arg(long = "server-name", value_name = "NAME")]
    server_names: Vec<String>,
    /// The name in a Puppet Server's certificate. It may send commands and reports for any node, query and classify
    #[arg(long = "compiler", value_name = "CERTNAME")]
    compilers: Vec<String>,
    /// The name in a certificate that may query, such as Bolt's or Puppetboard's
    #[arg(long = "reader", value_name = "CERTNAME")]
    readers: Vec<String>,
    /// The most Puppet runs that workflows may have under way at once [default: no cap]
    #[arg(long, value_name = "COUNT")]
    max_runs: Option<NonZeroU32>,
}

/// How this folder's server was last started, for the commands that are not given its flags.
#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct LastStart {
    pub url: String,
    pub listen: Option<SocketAddr>,
    pub fleet_listen: Option<SocketAddr>,
    /// The one to tell agents comes first.
    pub names: Vec<String>,
    pub compilers: Vec<String>,
}

impl LastStart {
    pub fn read(data: &Data) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(data.folder.join(LAST_START)).ok()?).ok()
    }

    fn record(&self, data: &Data) -> anyhow::Result<()> {
        write_file(&data.folder.join(LAST_START), &format!("{:#}\n", serde_json::json!(self)), 0o644)
    }
}

impl Options {
    /// The config file, with the flags laid over it.
    fn read(self) -> anyhow::Result<(Data, Config)> {
        let (data, mut config) = self.data.read()?;
        let server = &mut config.server;
        server.listen = self.listen.or(server.listen.take());
        server.fleet_listen = self.fleet_listen.or(server.fleet_listen.take());
        server.max_runs = self.max_runs.or(server.max_runs);
        for (set, given) in [
            (&mut server.names, self.server_names),
            (&mut server.compilers, self.compilers),
            (&mut server.readers, self.readers),
        ] {
            if !given.is_empty() {
                *set = given;
            }
        }
        Ok((data, config))
    }
}

pub struct Server {
    pub services: Services,
    pub url: String,
    pub fleet_url: String,
    store: Store,
    lifetime: Lifetime,
    /// Ends if this server must, with why.
    pulse: tokio::task::JoinHandle<thenward_store::Error>,
    _sole_user: std::fs::File,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let (data, config) = options.read()?;
    let mut server = Server::start(data, config, None).await?;
    tracing::info!(url = server.url, fleet_url = server.fleet_url, "Listening");
    if !operator::ASSETS.has_bundle {
        tracing::warn!("{}", operator::NO_BUNDLE);
    }
    // Not in the log, which is often shipped elsewhere.
    if let Some(secret) = server.services.open_setup(&Actor::CommandLine).await? {
        println!("Create the first admin at {}/setup?secret={secret}", server.url);
    }
    let ending = tokio::select! {
        () = stop => Ok(()),
        why = &mut server.pulse => Err(anyhow!("Cannot go on with the database: {}", why?)),
    };
    tracing::info!("Stopping");
    server.stop().await;
    ending
}

impl Server {
    pub async fn start(data: Data, config: Config, demo: Option<operator::Demo>) -> anyhow::Result<Self> {
        let for_operators = bind(config.server.listen.as_deref().unwrap_or("127.0.0.1:8150"), "--listen").await?;
        let for_fleet = bind(config.server.fleet_listen.as_deref().unwrap_or("0.0.0.0:8151"), "--fleet-listen").await?;
        let address = for_operators.local_addr()?;
        let fleet_address = for_fleet.local_addr()?;
        let dns = crate::dns::settings(&config)?;
        let mut names = server_names(config.server.names.clone(), fleet_address);
        names.extend(dns.as_ref().map(|dns| shared_name(&dns.srv_domain)).filter(|name| !names.contains(name)));
        let url = public_url(&config, address, &names[0]);
        let fleet_url = format!("https://{}:{}", names[0], fleet_address.port());
        let settings = settings(&config, &names, &url, &fleet_url)?;
        let profile = profile(&config, &names, fleet_address);
        let sole_user = data.lock()?;
        let (services, store) = data.open().await?;
        let listen = Some(address);
        let fleet_listen = Some(fleet_address);
        let compilers = config.server.compilers.clone();
        LastStart { url: url.clone(), listen, fleet_listen, names, compilers }.record(&data)?;
        let dialler = Dialler::new(&services, &config)?;
        let (named, providers) = providers::open(&config, &dialler)?;
        let duties = upkeep::Duties::new(&config, providers, dialler)?;
        let services = services.with_settings(Settings { providers: named, dns, ..settings });
        data.publish_chain(&services.authority())?;
        services.resume_following().await?;
        // Each agent keeps a socket open.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();

        let identities = fleet::tls::Identities::new(&services, config.site_ca.clone())?;
        let tls = identities.acceptor()?;
        let lifetime = Lifetime::default();
        let site = operator::Site::new(&services, &config, [&url, &fleet_url], demo, &lifetime)?;
        let operators_door = operator::door(site, store.clone(), &config.web)?;
        let (conductor, conducting) = Conductor::start(&services);
        let fleet_door =
            fleet::door(services.clone(), conductor.clone(), lifetime.clone(), &config, tls, store.can_be_shared())
                .await?;

        services.join(&profile).await?;
        let beating = services.clone();
        let pulse = tokio::spawn(async move { beating.keep_pulse().await });
        lifetime.tasks.spawn(conducting);
        upkeep::start_chores(&services, &config, &lifetime, (profile, data, identities));
        duties.take_turns(&services, conductor, &lifetime);
        lifetime.tasks.spawn(operators_door.accept(for_operators, lifetime.clone()));
        lifetime.tasks.spawn(fleet_door.accept(for_fleet, lifetime.clone()));
        Ok(Self { services, url, fleet_url, store, lifetime, pulse, _sole_user: sole_user })
    }

    /// Lets requests finish and stores what agents have said. Jobs run on, and report to the next server.
    pub async fn stop(self) {
        self.lifetime.ending.cancel();
        self.lifetime.tasks.close();
        let finishing = async {
            self.services.leave().await.inspect_err(thenward_services::Error::log).ok();
            self.lifetime.tasks.wait().await;
            self.pulse.abort();
            self.store.close().await;
        };
        if tokio::time::timeout(TIME_TO_FINISH, finishing).await.is_err() {
            tracing::warn!("Some requests did not finish in time");
        }
    }
}

/// Listens from now, so that a signal during start-up is not lost.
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

fn public_url(config: &Config, address: SocketAddr, name: &str) -> String {
    match (&config.web.url, config.web.cert_file.is_some()) {
        (Some(url), _) => url.0.clone(),
        (None, true) => format!("https://{name}:{}", address.port()),
        (None, false) if address.ip().is_unspecified() => format!("http://{name}:{}", address.port()),
        (None, false) => format!("http://{address}"),
    }
}

fn settings(config: &Config, server_names: &[String], url: &str, fleet_url: &str) -> anyhow::Result<Settings> {
    let remote = config.site_ca.as_ref().map(PuppetCa::new).transpose()?.flatten();
    let default = Settings::default();
    let upstream = config.puppetdb.as_ref().map(upstream::PuppetDb::new).transpose()?;
    // A certname is in lower case, unless another CA wrote it.
    let spellings = |names: &[String]| {
        names.iter().flat_map(|name| [name.clone(), name.to_ascii_lowercase()]).collect::<BTreeSet<_>>()
    };
    Ok(Settings {
        url: url.to_owned(),
        cap: config.server.max_runs.map(NonZeroU32::get),
        audit_retention: config.retention.audit.map(Into::into),
        compilers: spellings(&config.server.compilers).into_iter().collect(),
        readers: spellings(&config.server.readers).into_iter().collect(),
        retention: config.retention.runs.map_or(default.retention, Into::into),
        event_retention: config.retention.events.map_or(default.event_retention, Into::into),
        silent_after: config.nodes.silent_after.map_or(default.silent_after, Into::into),
        upstream: upstream.map(|upstream| Box::new(upstream) as _),
        automation: config.automation()?,
        courier: Some(Box::new(crate::courier::HttpCourier::new()?)),
        logins: config.ssh.keys().cloned().collect(),
        providers: default.providers,
        dns: default.dns,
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

fn profile(config: &Config, names: &[String], fleet_address: SocketAddr) -> Profile {
    let host = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
    let crate::config::Server { compilers, readers, max_runs, .. } = &config.server;
    let lists = [
        compilers.iter().collect(),
        readers.iter().collect(),
        config.ssh.keys().collect(),
        config.providers.keys().collect(),
        config.queues.keys().collect::<BTreeSet<_>>(),
    ];
    Profile {
        name: format!("{host}:{}", fleet_address.port()),
        version: env!("CARGO_PKG_VERSION").into(),
        names: names.to_vec(),
        fleet_port: fleet_address.port(),
        settings: thenward_services::secret::digest(&serde_json::json!([lists, max_runs]).to_string())[..12].to_owned(),
    }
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
