//! One's own hosts as a provider. To create is to claim a free one over SSH and bootstrap it, and its mark is a link on it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde::Deserialize;
use thenward_agent::actions::Program;
use thenward_cloud::provider::{Failure, Instance, Order, Provider, Templates};
use thenward_model::core::text::shorten;
use thenward_model::executions::ssh::Address;
use thenward_ssh::Remote;
use tokio::sync::Mutex;

use crate::ssh::Dialler;

const SCRIPT: &str = include_str!("hosts.sh");
/// The script's exit status for a host that has another's mark.
const TAKEN: i32 = 75;
const PATIENCE: Duration = Duration::from_secs(1800);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    hosts: Vec<Address>,
}

pub struct Hosts {
    dialler: Dialler,
    login: String,
    /// A script that undoes what a role did to a host.
    wipe: Option<PathBuf>,
    templates: Templates<Template>,
    /// When each was last claimed or released. The one that has rested longest is tried first, so no bad one blocks the rest.
    used_at: Mutex<HashMap<Address, Instant>>,
}

/// A script's exit code, and the last line that it printed on each stream.
struct Ran(Option<i32>, [String; 2]);

impl Hosts {
    pub fn new(dialler: Dialler, login: String, wipe: Option<PathBuf>, templates: Templates<Template>) -> Self {
        Self { dialler, login, wipe, templates, used_at: Mutex::default() }
    }

    /// The outer error is a host that cannot be reached, and the inner one a script whose end is not known.
    async fn run(&self, address: &Address, arguments: &[&str], input: Vec<u8>) -> anyhow::Result<Result<Ran, Failure>> {
        let connection = self.dialler.dial(&self.login, address).await?;
        let program = Program { input, ..Program::new("sh").with(["-c", SCRIPT, "sh"]).with(arguments) };
        let ran = connection.while_open(Remote::new(connection.clone(), PATIENCE).capture(program)).await.flatten();
        let last_line = |text: String| shorten(text.trim().lines().last().unwrap_or_default(), 300);
        Ok(ran
            .map(|(status, said)| Ran(status.code(), said.map(last_line)))
            .map_err(|why| Failure::Unknown(format!("{address}: {why:#}"))))
    }
}

#[async_trait::async_trait]
impl Provider for Hosts {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let mut unreached = String::new();
        let mut hosts = self.templates.of(&order.role).hosts.clone();
        let used_at = self.used_at.lock().await.clone();
        hosts.sort_by_key(|address| used_at.get(address).copied());
        for address in &hosts {
            self.used_at.lock().await.insert(address.clone(), Instant::now());
            match self.run(address, &["claim", &order.mark], order.user_data.clone().into()).await {
                Err(why) => unreached = format!(". {why:#}"),
                Ok(ran) => match ran? {
                    Ran(Some(TAKEN), _) => {}
                    Ran(code, [_, complaint]) => {
                        let fault =
                            (code != Some(0)).then(|| format!("The bootstrap of {address} failed. {complaint}"));
                        return Ok(Instance { fault, ..instance(address, order.mark.clone()) });
                    }
                },
            }
        }
        Err(Failure::Refused(format!("None of its hosts is free{unreached}")))
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let addresses: HashSet<_> = self.templates.all().flat_map(|template| &template.hosts).collect();
        let ask = async |address: &Address| match self.run(address, &["show"], Vec::new()).await {
            Ok(Ok(Ran(Some(0), [mark, _]))) => Some(instance(address, mark)),
            _ => None,
        };
        let asking: Vec<_> = addresses.into_iter().map(ask).collect();
        Ok(join_all(asking).await.into_iter().flatten().collect())
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        let wipe = self
            .wipe
            .as_deref()
            .map(crate::config::read_text)
            .transpose()
            .map_err(|why| Failure::Refused(why.to_string()))?;
        let address = instance.id.parse().map_err(Failure::Refused)?;
        let wipe = wipe.unwrap_or_default().replace("\r\n", "\n");
        self.used_at.lock().await.insert(Address::clone(&address), Instant::now());
        // One that is dead keeps its mark. If it comes back a list finds it, and it is destroyed then.
        let Ok(ran) = self.run(&address, &["release", &instance.mark], wipe.into()).await else { return Ok(()) };
        match ran? {
            Ran(Some(0), _) => Ok(()),
            Ran(_, [_, complaint]) => Err(Failure::Refused(format!("{address} cannot be wiped. {complaint}"))),
        }
    }

    fn sees_all(&self) -> bool {
        false
    }
}

fn instance(address: &Address, mark: String) -> Instance {
    Instance { id: address.to_string(), mark, address: Some(address.host.clone()), fault: None }
}
