//! Keeps a connection to each SSH host, and passes messages between it and the services as an agent's socket would.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use thenward_agent::Backoff;
use thenward_model::core::text::without_os_codes;
use thenward_model::executions::protocol::{FromAgent, FromServer, Order};
use thenward_model::executions::ssh::Host;
use thenward_model::executions::workflow::Action;
use thenward_services::tasks::{Runner, Task};
use thenward_services::{AgentSession, HostContact, Result, SshHosts};
use thenward_ssh::{Assignment, Node};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::dialer::SshDialer;

const HOST_LIST_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The task that starts a connection for each host on the list, and stops it when the host is changed or deleted.
pub struct SshConnections {
    hosts: Arc<SshHosts>,
    dialer: Arc<SshDialer>,
    runner: Runner,
    /// The connections that have been started, by the host's name.
    running: HashMap<String, RunningConnection>,
}

/// Stops its connection when it is dropped.
struct RunningConnection {
    host: Host,
    _stop: DropGuard,
}

/// Connects to one host, and again after each failure.
struct HostConnection {
    hosts: Arc<SshHosts>,
    dialer: Arc<SshDialer>,
    host: Host,
}

impl SshConnections {
    /// The connections run on `runner`, so they end with this server's duty.
    pub fn new(hosts: Arc<SshHosts>, dialer: Arc<SshDialer>, runner: Runner) -> Self {
        Self { hosts, dialer, runner, running: HashMap::new() }
    }

    fn start(&self, host: Host) -> RunningConnection {
        let stop = self.runner.stop_token().child_token();
        let connection = HostConnection { hosts: self.hosts.clone(), dialer: self.dialer.clone(), host: host.clone() };
        self.runner.spawn_future(&format!("ssh:{}", host.name), connection.run(stop.clone()));
        RunningConnection { host, _stop: stop.drop_guard() }
    }
}

#[async_trait::async_trait]
impl Task for SshConnections {
    fn name(&self) -> String {
        "ssh-hosts".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let hosts = self.hosts.hosts_to_reach().await?;
        let mut previous = std::mem::take(&mut self.running);
        for host in hosts {
            let name = host.name.clone();
            let unchanged = previous
                .remove(&name)
                .filter(|running| running.host.address == host.address && running.host.login == host.login);
            let running = unchanged.unwrap_or_else(|| self.start(host));
            self.running.insert(name, running);
        }
        Ok(HOST_LIST_POLL_INTERVAL)
    }

    fn max_backoff(&self) -> Duration {
        HOST_LIST_POLL_INTERVAL
    }
}

impl HostConnection {
    async fn run(self, stop: CancellationToken) {
        let mut backoff = Backoff::default();
        loop {
            let mut session = self.hosts.admit_host(&self.host.name);
            let outcome = stop.run_until_cancelled(self.connect(&mut session, &mut backoff)).await;
            session.end().await;
            let Some(Err(error)) = outcome else { return };
            self.record_failure(&error).await;
            if stop.run_until_cancelled(backoff.wait()).await.is_none() {
                return;
            }
        }
    }

    /// Opens one connection, and relays messages over it until it fails.
    async fn connect(&self, session: &mut AgentSession, backoff: &mut Backoff) -> anyhow::Result<Infallible> {
        let connection = self.dialer.dial(&self.host.login, &self.host.address).await?;
        let (node, messages) = connection.while_open(Node::meet(connection.clone(), &self.host.name)).await??;
        self.hosts.note_host(&self.host.name, HostContact::Reached).await?;
        backoff.reset();
        connection.while_open(self.relay(node, messages, session)).await?
    }

    async fn record_failure(&self, error: &anyhow::Error) {
        let why = without_os_codes(&thenward_wire::mask::text(&format!("{error:#}")));
        let is_refusal = error.is::<thenward_ssh::WrongKey>();
        let contact = if is_refusal { HostContact::Refused(why) } else { HostContact::Unreachable(why) };
        if let Err(error) = self.hosts.note_host(&self.host.name, contact).await {
            error.log();
        }
    }

    async fn relay(
        &self,
        mut node: Node,
        mut messages: mpsc::UnboundedReceiver<FromAgent>,
        session: &mut AgentSession,
    ) -> anyhow::Result<Infallible> {
        // For each job that was under way before this connection, how much of its output the server already has.
        let mut output_offsets = HashMap::new();
        loop {
            let prompt = tokio::select! {
                Some(message) = messages.recv() => {
                    session.hear(message).await?;
                    continue;
                }
                prompt = session.next_prompt() => prompt,
            };
            for message in session.answer(prompt).await? {
                match message {
                    FromServer::Follow { job, output_from } => {
                        output_offsets.insert(job, output_from);
                    }
                    FromServer::Run(order) => {
                        let output_from = output_offsets.remove(&order.job);
                        node.start(self.assignment(*order, output_from).await?);
                    }
                    FromServer::Cancel { job } => node.cancel(job),
                    FromServer::Recorded { job } => node.forget(job),
                    FromServer::Probe { name, check } => node.probe(name, check),
                    FromServer::ListPackages => node.send_packages(),
                    FromServer::Pace(_) => {}
                }
            }
        }
    }

    /// Adds the script to a bootstrap job, and has the script's token masked in the job's output.
    async fn assignment(&self, mut order: Order, output_from: Option<u64>) -> Result<Assignment> {
        if order.action != Ok(Action::Bootstrap) {
            return Ok(Assignment { output_from, order, bootstrap: None });
        }
        let bootstrap = self.hosts.bootstrap_for(&self.host.name).await?;
        order.secrets.push(bootstrap.token);
        Ok(Assignment { output_from, order, bootstrap: Some(bootstrap.script) })
    }
}
