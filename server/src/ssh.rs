//! Keeps a connection to each SSH host, and passes messages between it and the services as an agent's socket would.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use thenward_agent::Backoff;
use thenward_model::executions::protocol::{FromAgent, FromServer};
use thenward_model::executions::ssh::{Address, Host};
use thenward_model::executions::workflow::Action;
use thenward_services::{AgentSession, Conductor, Error, Services};
use thenward_ssh::{Assignment, Connection, HostKeys, Login, Node};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::listener::Lifetime;

const GLANCE: Duration = Duration::from_secs(1);
/// OpenSSH starts to turn connections away at ten that have not signed in, and a jump host sees them all.
const THROUGH_A_JUMP_HOST: usize = 8;
const DIRECTLY: usize = 64;

/// The ways to sign in, and the host keys that are pinned.
#[derive(Clone)]
pub struct Dialler {
    services: Services,
    logins: Arc<BTreeMap<String, (Arc<Login>, Semaphore)>>,
}

impl Dialler {
    pub fn new(services: &Services, config: &Config) -> anyhow::Result<Self> {
        let prepare = |(name, login): (&String, &Login)| {
            login.check().map_err(|why| anyhow!("Under [ssh.{name}]: {why:#}"))?;
            let at_once = Semaphore::new(if login.jump.is_some() { THROUGH_A_JUMP_HOST } else { DIRECTLY });
            Ok((name.clone(), (Arc::new(login.clone()), at_once)))
        };
        Ok(Self {
            services: services.clone(),
            logins: Arc::new(config.ssh.iter().map(prepare).collect::<anyhow::Result<_>>()?),
        })
    }

    /// The same, for the server on duty.
    pub fn with(&self, services: &Services) -> Self {
        Self { services: services.clone(), ..self.clone() }
    }

    pub async fn dial(&self, login: &str, address: &Address) -> anyhow::Result<Arc<Connection>> {
        let (login, at_once) =
            self.logins.get(login).with_context(|| format!("The config file has no [ssh.{login}]"))?;
        let _turn = at_once.acquire().await?;
        Connection::open(login.clone(), address, self).await
    }
}

#[async_trait::async_trait]
impl HostKeys for Dialler {
    async fn pin(&self, address: &Address, fingerprint: &str) -> anyhow::Result<String> {
        Ok(self.services.pin_host_key(address, fingerprint).await?)
    }
}

pub async fn keep_hosts(dialler: Dialler, conductor: Conductor, lifetime: Lifetime) {
    let mut kept = HashMap::<String, (Host, tokio_util::sync::DropGuard)>::new();
    loop {
        if let Ok(hosts) = dialler.services.hosts_to_reach().await.inspect_err(Error::log) {
            let mut earlier = std::mem::take(&mut kept);
            for host in hosts {
                let same = earlier
                    .remove(&host.name)
                    .filter(|(old, _)| (&old.address, &old.login) == (&host.address, &host.login));
                let keeping = same.unwrap_or_else(|| {
                    let ending = lifetime.ending.child_token();
                    lifetime.tasks.spawn(keep_host(dialler.clone(), conductor.clone(), host.clone(), ending.clone()));
                    (host.clone(), ending.drop_guard())
                });
                kept.insert(host.name, keeping);
            }
        }
        tokio::time::sleep(GLANCE).await;
    }
}

async fn keep_host(dialler: Dialler, conductor: Conductor, host: Host, ending: CancellationToken) {
    let services = &dialler.services;
    let mut backoff = Backoff::default();
    loop {
        let mut session = services.admit_host(&conductor, &host.name);
        let visiting = async {
            let connection = dialler.dial(&host.login, &host.address).await?;
            let (node, messages) = connection.while_open(Node::meet(connection.clone(), &host.name)).await??;
            services.note_host(&host.name, None, false).await?;
            backoff.reset();
            connection.while_open(relay(services, &host.name, node, messages, &mut session)).await?
        };
        let ended = ending.run_until_cancelled(visiting).await;
        session.end().await;
        let Some(Err(error)) = ended else { return };
        let is_refusal = error.is::<thenward_ssh::WrongKey>();
        services.note_host(&host.name, Some(format!("{error:#}")), is_refusal).await.inspect_err(Error::log).ok();
        if ending.run_until_cancelled(backoff.wait()).await.is_none() {
            return;
        }
    }
}

async fn relay(
    services: &Services,
    name: &str,
    mut node: Node,
    mut messages: mpsc::UnboundedReceiver<FromAgent>,
    session: &mut AgentSession,
) -> anyhow::Result<Infallible> {
    let mut followed = HashMap::new();
    loop {
        let prompt = tokio::select! {
            Some(message) = messages.recv() => {
                session.hear(message).await?;
                continue;
            }
            prompt = session.next_prompt() => prompt,
        };
        for order in session.answer(prompt).await? {
            match order {
                FromServer::Follow { job, output_from } => drop(followed.insert(job, output_from)),
                FromServer::Run(mut order) => {
                    let mut bootstrap = None;
                    if order.action == Ok(Action::Bootstrap) {
                        let (script, token) = services.bootstrap_for(name).await?;
                        order.secrets.push(token);
                        bootstrap = Some(script);
                    }
                    node.start(Assignment { output_from: followed.remove(&order.job), order: *order, bootstrap });
                }
                FromServer::Cancel { job } => node.cancel(job),
                FromServer::Recorded { job } => node.forget(job),
                FromServer::Probe { name, check } => node.probe(name, check),
                FromServer::Pace(_) => {}
            }
        }
    }
}
