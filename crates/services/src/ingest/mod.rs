//! Takes in facts, catalogs and runs.
//!
//! Whatever is slow happens in `prepare`, outside the writer lock. The [`queue`] then stores many
//! nodes' inputs in one transaction, each through that node's [`Entry`].

mod chef;
mod entry;
mod exports;
mod life;
mod prepare;
mod queue;
mod runs;
mod trouble;

use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::Tool;
use thenward_query::Collector;
use thenward_wire::{Malformed, Submission};

pub use self::chef::ChefSender;
pub(crate) use self::entry::{Entry, choice_in};
pub(crate) use self::prepare::PreparedFacts;
use self::prepare::{Change, Input};
pub use self::queue::Intake;
pub(crate) use self::runs::NewRun;
use crate::{Actor, Error, Result, Services, secret};

const MAX_NAME_BYTES: usize = 512;
const MAX_COLLECTOR_BYTES: usize = 16 << 10;

/// How a submission reached us.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Route {
    Puppet,
    Chef {
        is_name_claimed: bool,
    },
    /// From another PuppetDB.
    Import,
    /// What happened some time ago, and so makes no events.
    History(Tool),
}

impl Route {
    fn tool(self) -> Tool {
        match self {
            Self::Puppet | Self::Import => Tool::Puppet,
            Self::Chef { .. } => Tool::Chef,
            Self::History(tool) => tool,
        }
    }
}

impl Services {
    /// Returns once it is durable.
    pub async fn submit(&self, actor: &Actor, submission: Submission) -> Result<()> {
        actor.require(Permission::Submit)?;
        self.take_in(Route::Puppet, [submission]).await
    }

    /// For what happened some time ago, and so makes no events.
    pub async fn submit_history(&self, actor: &Actor, tool: Tool, submissions: Vec<Submission>) -> Result<()> {
        actor.require(Permission::Submit)?;
        self.take_in(Route::History(tool), submissions).await
    }

    /// Notes on a known node's page that something of its was turned away.
    pub async fn note_refusal(&self, actor: &Actor, node: &str, reason: &str) -> Result<()> {
        actor.require(Permission::Submit)?;
        if self.store.read().node_named(node).await?.is_none() {
            self.counters.count_input(true, false, std::time::Duration::ZERO);
            return Ok(());
        }
        self.enqueue(vec![Input { node: node.into(), route: Route::Puppet, change: Change::Refusal(reason.into()) }])
            .await
    }

    pub(crate) async fn note_history_imported(&self, nodes: &[String]) -> Result<()> {
        let route = Route::History(Tool::Puppet);
        self.enqueue(
            nodes.iter().map(|node| Input { node: node.clone(), route, change: Change::HistoryImported }).collect(),
        )
        .await
    }

    /// Remembers what a compile asked for.
    pub(crate) async fn note_collector(&self, collector: Collector) -> Result<()> {
        let text = format!("{}\n{}", collector.kind, collector.condition);
        let digest = secret::digest(&text);
        if text.len() > MAX_COLLECTOR_BYTES
            || check_name(&collector.node).is_err()
            || self.store.read().collection_is_open(&collector.node, &digest).await?
        {
            return Ok(());
        }
        self.enqueue(vec![Input {
            node: collector.node.clone(),
            route: Route::Puppet,
            change: Change::Collection(digest, collector),
        }])
        .await
    }

    /// One that is malformed is noted on its node's page, and holds up no other.
    pub(crate) async fn take_in_each(
        &self,
        route: Route,
        submissions: Vec<(String, Result<Submission, Malformed>)>,
    ) -> Result<()> {
        let mut inputs = Vec::new();
        for (node, submission) in submissions.into_iter().filter(|(node, _)| check_name(node).is_ok()) {
            inputs.push(match async { self.prepare(route, submission?, thenward_store::now()).await }.await {
                Err(Error::Invalid(why)) => {
                    Input { node, route: Route::History(Tool::Puppet), change: Change::Refusal(why) }
                }
                prepared => prepared?,
            });
        }
        self.enqueue(inputs).await
    }

    pub(crate) async fn take_in(&self, route: Route, submissions: impl IntoIterator<Item = Submission>) -> Result<()> {
        let mut inputs = Vec::new();
        for submission in submissions {
            check_name(&submission.node)?;
            inputs.push(self.prepare(route, submission, thenward_store::now()).await?);
        }
        self.enqueue(inputs).await
    }
}

/// Puppet and Chef allow far more than our own CA does.
pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(Error::Invalid(format!(
            "In “certname” or “node_name”: a name has from 1 to {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}
