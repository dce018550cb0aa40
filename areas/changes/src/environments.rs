//! Lists the environments, and the pins that keep nodes in them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use thenward_core::{Actor, Core, Result, lock};
use thenward_fleet::NodeIndex;
use thenward_model::changes::environment::{Environment, Environments, Pins};
use thenward_model::executions::execution::ExecutionState;
use thenward_model::fleet::node::Tool;

use crate::Compiler;

/// An open page asks again after every event, and Puppet Server is asked at most this often.
const CACHE_TIME: Duration = Duration::from_secs(10);

/// The environments that Puppet Server has, or why it did not say.
type Deployed = Result<Vec<String>, String>;

/// The use cases for environments.
pub struct EnvironmentList {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    compiler: Option<Arc<dyn Compiler>>,
    cached: Mutex<Option<(Instant, Deployed)>>,
}

impl EnvironmentList {
    pub(crate) fn new(core: Arc<Core>, index: Arc<NodeIndex>, compiler: Option<Arc<dyn Compiler>>) -> Arc<Self> {
        Arc::new(Self { core, index, compiler, cached: Mutex::default() })
    }

    /// Lists the environments that Puppet Server has or the actor's nodes are in, those with the most nodes first.
    pub async fn environments(&self, actor: &Actor) -> Result<Environments> {
        let mut nodes = BTreeMap::<String, u64>::new();
        for row in self.index.snapshot_for(actor).await?.active().filter(|row| row.node.tool != Some(Tool::Chef)) {
            if let Some(environment) = &row.node.environment {
                *nodes.entry(environment.clone()).or_default() += 1;
            }
        }
        let (deployed, problem) = match self.deployed().await {
            Some(Ok(names)) => (Some(names), None),
            other => (None, other.and_then(Result::err)),
        };
        for name in deployed.iter().flatten() {
            nodes.entry(name.clone()).or_default();
        }
        let mut items = Vec::new();
        for (name, nodes) in nodes {
            let code = self.core.read().code_versions(Some(&name), (None, None), 1).await?.into_iter().next();
            let is_deployed = deployed.as_ref().map(|names| names.contains(&name));
            items.push(Environment { name, nodes, is_deployed, code });
        }
        items.sort_by_key(|environment| std::cmp::Reverse(environment.nodes));
        Ok(Environments { items, problem })
    }

    /// Lists the pins that executions have on the actor's nodes, the oldest execution first.
    pub async fn pins(&self, actor: &Actor) -> Result<Vec<Pins>> {
        let mut pinned = BTreeMap::<_, Vec<_>>::new();
        for row in self.index.snapshot_for(actor).await?.active() {
            if let Some(pin) = &row.record.evidence.execution_pin {
                pinned.entry((pin.execution, pin.environment.clone())).or_default().push(row.node.name.clone());
            }
        }
        let mut pins = Vec::new();
        for ((execution, environment), nodes) in pinned {
            let state = self.core.read().execution(execution).await?.map_or(ExecutionState::Cancelled, |it| it.state);
            pins.push(Pins { execution, state, environment, nodes });
        }
        Ok(pins)
    }

    async fn deployed(&self) -> Option<Deployed> {
        let compiler = self.compiler.as_ref()?;
        if let Some((_, deployed)) =
            lock(&self.cached).as_ref().filter(|(at, _)| self.core.instant() - *at < CACHE_TIME)
        {
            return Some(deployed.clone());
        }
        let deployed = compiler.environments().await;
        *lock(&self.cached) = Some((self.core.instant(), deployed.clone()));
        Some(deployed)
    }
}
