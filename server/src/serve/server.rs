//! A running server: the services, their background tasks and both listeners.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use thenward_cloud::provider::Provider;
use thenward_cloud::sqs::Queue;
use thenward_services::tasks::{Runner, Task};
use thenward_services::{Application, Membership, Services};
use tokio::net::TcpListener;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::addresses::Addresses;
use super::{LastStart, settings};
use crate::ca::chain_publisher::ChainPublisher;
use crate::ca::connections::Connections;
use crate::ca::site_files::SiteFileReader;
use crate::config::Config;
use crate::data::{DataFolder, FolderLock};
use crate::executions::dialer::SshDialer;
use crate::executions::ssh::SshConnections;
use crate::fleet::puppet_server::PuppetServerClient;
use crate::listeners::fleet::tls::ServerCertificates;
use crate::listeners::operator::{Demo, Site};
use crate::listeners::{Shutdown, fleet, operator};
use crate::machines::providers::{self, PendingClients};
use crate::machines::queues::{self, QueueReader};
use crate::outbound::dns;

const DEFAULT_LISTEN: &str = "127.0.0.1:8150";
const DEFAULT_FLEET_LISTEN: &str = "0.0.0.0:8151";
/// How long a stop waits for requests and tasks to finish.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    pub application: Arc<Application>,
    /// Where people reach the pages.
    pub url: String,
    /// Where nodes reach the fleet listener.
    pub fleet_url: String,
    /// Cancelled when the server must start again with other settings.
    pub restart: CancellationToken,
    shutdown: Shutdown,
    runner: Runner,
    membership: Membership,
    heartbeat: AbortHandle,
    _folder_lock: FolderLock,
}

/// The work that only the server on duty does.
struct Duties {
    application: Arc<Application>,
    dialer: Arc<SshDialer>,
    providers: BTreeMap<String, Arc<dyn Provider>>,
    queues: BTreeMap<String, Arc<Queue>>,
}

impl Server {
    /// Starts a server. It joins the others only once everything that the config file can get wrong has been checked.
    pub async fn start(data: DataFolder, config: Config, demo: Option<Demo>) -> anyhow::Result<Self> {
        let operator_socket = bind(config.server.listen.as_deref().unwrap_or(DEFAULT_LISTEN), "--listen").await?;
        let fleet_listen = config.server.fleet_listen.as_deref().unwrap_or(DEFAULT_FLEET_LISTEN);
        let fleet_socket = bind(fleet_listen, "--fleet-listen").await?;
        let dns = dns::settings(&config)?;
        let srv_domain = dns.as_ref().map(|dns| dns.srv_domain.as_str());
        let addresses = Addresses::new(&config, operator_socket.local_addr()?, fleet_socket.local_addr()?, srv_domain);
        let (provider_settings, provider_clients) = providers::read(&config)?;
        let mut settings = settings::for_services(&config, &addresses, provider_settings, dns)?;
        let puppet_server = config.puppet_server.as_ref().map(PuppetServerClient::new).transpose()?;
        settings.fleet.puppet_server = puppet_server.clone().map(|server| server as _);
        let stand_in = demo.as_ref().map(|demo| demo.compiler.clone());
        settings.changes.compiler = puppet_server.clone().map(|server| server as _).or(stand_in);

        let folder_lock = data.lock()?;
        let application = Arc::new(data.open_with(settings).await?);
        if let Some(server) = puppet_server {
            server.set_own_identity(&application.tls);
        }
        last_start(&config, &addresses).write(&data)?;
        let duties = Duties::new(application.clone(), &config, provider_clients)?;
        let mut tasks = application.tasks();
        let connections = Connections::new(application.clone(), &data.folder, &config)?;
        let restart = connections.restart.clone();
        tasks.extend(connections.crl_fetcher(&config).await);
        tasks.push(Box::new(ChainPublisher::start(&application, data)?));
        let certificates = ServerCertificates::new(&application, config.site_ca.clone())?;
        if config.site_ca.is_some() {
            tasks.push(Box::new(SiteFileReader::new(certificates.clone())));
        }

        raise_open_file_limit();
        let shutdown = Shutdown::default();
        let fleet_listener =
            fleet::listener(&application, &config, connections, certificates.acceptor()?, shutdown.clone()).await?;
        let site = Site::new(application.services.clone(), &config, &addresses, demo, shutdown.clone())?;
        let operator_listener = operator::listener(site, application.core.store().clone(), &config.web)?;

        let membership = application.membership(settings::profile(&config, &addresses));
        membership.join().await?;
        let runner = Runner::new(application.core.clone(), shutdown.requested.clone(), shutdown.tasks.clone());
        let heartbeat = runner.spawn_essential("heartbeat", application.heartbeat().run());
        runner.spawn(Box::new(membership.clone()));
        for task in tasks {
            runner.spawn(task);
        }
        runner.spawn_on_duty(move |on_duty| duties.tasks(on_duty));
        runner.spawn_future("operator-listener", operator_listener.serve(operator_socket, shutdown.clone()));
        runner.spawn_future("fleet-listener", fleet_listener.serve(fleet_socket, shutdown.clone()));

        let Addresses { url, fleet_url, .. } = addresses;
        Ok(Self {
            application,
            url,
            fleet_url,
            restart,
            shutdown,
            runner,
            membership,
            heartbeat,
            _folder_lock: folder_lock,
        })
    }

    pub fn services(&self) -> &Services {
        &self.application.services
    }

    /// Adds a background task, which runs until the server stops.
    pub fn spawn(&self, task: Box<dyn Task>) {
        self.runner.spawn(task);
    }

    /// Waits for `signal`. It fails sooner if the server cannot go on, as when a background task has panicked.
    pub async fn run_until(&self, signal: impl Future<Output = ()>) -> anyhow::Result<()> {
        tokio::select! {
            () = signal => Ok(()),
            why = self.runner.fatal_error() => Err(anyhow!(why)),
        }
    }

    /// Lets requests finish, and stores what agents have sent. Jobs go on running, and report to the next server.
    pub async fn stop(self) {
        self.shutdown.requested.cancel();
        self.shutdown.tasks.close();
        let finish = async {
            if let Err(error) = self.membership.leave().await {
                error.log();
            }
            self.shutdown.tasks.wait().await;
            self.heartbeat.abort();
            self.application.core.store().close().await;
        };
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, finish).await.is_err() {
            tracing::warn!("Some requests did not finish in time");
        }
    }
}

impl Duties {
    fn new(application: Arc<Application>, config: &Config, providers: PendingClients) -> anyhow::Result<Self> {
        let dialer = SshDialer::new(application.ssh_hosts.clone(), config)?;
        let providers = providers.finish(&dialer);
        Ok(Self { application, dialer, providers, queues: queues::open(config)? })
    }

    /// Makes the tasks for one period of duty. `runner` stops when that period ends.
    fn tasks(&self, runner: &Runner) -> Vec<Box<dyn Task>> {
        let application = &self.application;
        let mut tasks = application.duty_tasks();
        tasks.push(Box::new(SshConnections::new(application.ssh_hosts.clone(), self.dialer.clone(), runner.clone())));
        for (name, provider) in &self.providers {
            tasks.push(application.provider_task(name, provider.clone()));
        }
        for (name, queue) in &self.queues {
            tasks.push(Box::new(QueueReader::new(application.notice_queues.clone(), name.clone(), queue.clone())));
        }
        tasks
    }
}

async fn bind(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| anyhow!("Cannot listen on {address} ({flag}): {error}"))
}

fn last_start(config: &Config, addresses: &Addresses) -> LastStart {
    LastStart {
        url: addresses.url.clone(),
        listen: Some(addresses.operator),
        listen_has_tls: config.web.cert_file.is_some(),
        fleet_listen: Some(addresses.fleet),
        names: addresses.names.clone(),
        compilers: config.server.compilers.clone(),
    }
}

/// Allows as many open files as the system does, because each agent keeps a socket open.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}
