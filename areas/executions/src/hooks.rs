//! What this area needs from the areas above it. Each method that takes a `Write` runs under the writer lock.

use thenward_core::Result;
use thenward_engine::ServerStepStatus;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::executions::workflow::{Overlap, Provision, Trigger};
use thenward_model::machines::health::Reading;
use thenward_store::{Db, Initiator, Write};

/// An execution, and the position of one of its steps.
pub type StepRef = (ExecutionId, usize);

#[async_trait::async_trait]
pub trait Decommission: Send + Sync {
    /// Revokes a node, withdraws its exports and hides it. A node that is already decommissioned is left as it is.
    ///
    /// After committing, the caller must have the registry review that node's connection.
    async fn decommission(
        &self,
        write: &mut Write,
        name: &str,
        who: &str,
        reason: Option<&str>,
        execution: Option<ExecutionId>,
    ) -> Result<()>;
}

/// The steps `provision` and `destroy`. The driver asks about such a step repeatedly, until it has ended.
#[async_trait::async_trait]
pub trait MachineSteps: Send + Sync {
    /// Records the machines that the step still lacks, and says how far it has come.
    async fn provision(
        &self,
        write: &mut Write,
        step: StepRef,
        provision: &Provision,
        count: u32,
    ) -> Result<ServerStepStatus>;

    /// Decommissions the named nodes and marks their machines to be destroyed, or else says why it touched none.
    async fn start_destroying(
        &self,
        write: &mut Write,
        step: StepRef,
        names: &[String],
        who: &str,
        initiator: Option<&Initiator>,
    ) -> Result<Option<ServerStepStatus>>;

    /// Says how far the step has come with the machines that it marked.
    async fn destroy_progress(&self, write: &mut Write, step: StepRef) -> Result<ServerStepStatus>;

    /// The warning for the preview of a `provision` step, if it needs one.
    fn why_cannot_provision(&self, provider: &str) -> Option<String>;

    /// The warning for the preview of a `destroy` step, if it needs one.
    async fn why_cannot_destroy(&self, db: &mut Db, names: &[String]) -> Result<Option<String>>;
}

/// Receives the answers to probes, which are not jobs and are never stored.
pub trait ProbeListener: Send + Sync {
    /// The node has a new connection, which knows nothing of earlier probes.
    fn on_connect(&self, node: &str);

    fn on_reading(&self, node: &str, name: String, reading: Reading);
}

#[async_trait::async_trait]
pub trait WorkflowTriggers: Send + Sync {
    /// Makes `triggers` the only ones of a workflow that is being saved. `own_nodes` is the saver's limit.
    async fn replace(
        &self,
        write: &mut Write,
        workflow: &str,
        triggers: Vec<Trigger>,
        overlap: Overlap,
        own_nodes: Option<&str>,
    ) -> Result<()>;
}
