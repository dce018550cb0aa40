//! Takes in facts, catalogs and runs.
//!
//! [`Ingest`] authorizes the sender. The [`Intake`] then does whatever is slow, outside the writer lock, and its queue
//! stores many nodes' inputs in one transaction.

mod chef;
mod intake;
mod queue;
mod scrub;

use std::sync::Arc;

use thenward_core::{Actor, Core, Error, Result};
use thenward_model::core::rights::Permission;
use thenward_model::departure::NoticeReceipt;
use thenward_model::fleet::node::Tool;
use thenward_wire::{Content, Submission};

pub use self::chef::ChefSender;
pub(crate) use self::intake::{ImportedRow, Intake};
pub use self::queue::IngestMetrics;
pub(crate) use self::scrub::ScrubTask;
use crate::CertificateChecks;
use crate::notices::Notices;
use crate::update::Route;

const MAX_NAME_BYTES: usize = 512;

/// The use cases by which Puppet, Chef and clouds send data.
pub struct Ingest {
    core: Arc<Core>,
    intake: Arc<Intake>,
    notices: Arc<Notices>,
    certificates: Arc<dyn CertificateChecks>,
}

impl Ingest {
    pub(crate) fn new(
        core: Arc<Core>,
        intake: Arc<Intake>,
        notices: Arc<Notices>,
        certificates: Arc<dyn CertificateChecks>,
    ) -> Arc<Self> {
        Arc::new(Self { core, intake, notices, certificates })
    }

    /// Stores what a compiler has sent, and returns once that is durable.
    pub async fn submit(&self, actor: &Actor, submission: Submission) -> Result<()> {
        if !(matches!(submission.content, Content::Deactivation) && self.is_deactivator(actor)) {
            actor.require(Permission::Submit)?;
        }
        self.intake.store(Route::Puppet, [submission]).await
    }

    /// Whether the config file lets the actor deactivate nodes, though it is no compiler.
    pub fn is_deactivator(&self, actor: &Actor) -> bool {
        matches!(actor, Actor::Reader(name) | Actor::Node(name) if self.core.names().deactivators.contains(name))
    }

    /// Stores what happened some time ago, without making any events.
    pub async fn submit_history(&self, actor: &Actor, tool: Tool, submissions: Vec<Submission>) -> Result<()> {
        actor.require(Permission::Submit)?;
        self.intake.store(Route::History(tool), submissions).await
    }

    /// Shows on a node's page that something sent for it was turned away. For an unknown node it is only counted.
    pub async fn note_refusal(&self, actor: &Actor, node: &str, reason: &str) -> Result<()> {
        actor.require(Permission::Submit)?;
        if self.core.read().node_named(node).await?.is_none() {
            self.intake.count_refusal();
            return Ok(());
        }
        self.intake.store_refusal(Route::Puppet, node, reason).await
    }

    /// Takes a cloud's notice that a machine was launched, parked or terminated.
    pub async fn submit_notice(&self, actor: &Actor, body: &[u8]) -> Result<NoticeReceipt> {
        actor.require(Permission::Operate)?;
        self.notices.take(Some(actor), body).await
    }

    /// What this server has taken in since it started.
    pub fn metrics(&self, actor: &Actor) -> Result<IngestMetrics> {
        actor.require(Permission::Read)?;
        Ok(self.intake.metrics())
    }
}

/// Refuses a node's name that is blank or too long. Puppet and Chef allow far more names than our own CA does.
pub fn check_node_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
        let message = format!("In “certname” or “node_name”: a name must have from 1 to {MAX_NAME_BYTES} bytes");
        return Err(Error::Invalid(message));
    }
    Ok(())
}
