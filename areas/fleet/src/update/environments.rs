//! Puts a node in another environment: for one job's trial, by an execution's pin, or for an impact's compile.

use chrono::{DateTime, Utc};
use thenward_core::{Error, Result};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::executions::execution::{ExecutionId, JobId};
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::role::ExecutionPin;
use thenward_model::fleet::run::Report;
use thenward_store::record::Trial;

use super::{Change, Input, NodeUpdate, Route};

/// Puppet sends this fact if its command line or its own settings name an environment.
const REQUESTED_ENVIRONMENT_FACT: &str = "agent_specified_environment";

impl NodeUpdate<'_> {
    /// Pins the node for an execution. That replaces another execution's pin, and keeps the way back.
    pub fn pin_for(&mut self, execution: ExecutionId, environment: &str) {
        let own_environment = self.record.own_environment().to_owned();
        let pin = ExecutionPin { execution, environment: environment.to_owned(), own_environment };
        self.record.evidence.execution_pin = Some(Box::new(pin));
        self.record.evidence.returns_to = None;
        self.announce_pin(EventKind::NodePinned, &format!("is pinned to {environment}"), execution);
    }

    /// Removes the pin that any execution has set. `execution` is the one that removes it.
    pub fn unpin_for(&mut self, execution: ExecutionId) {
        let Some(pin) = self.record.evidence.execution_pin.take() else { return };
        let predicate =
            format!("is no longer pinned to {}. Its next run is in {}", pin.environment, pin.own_environment);
        self.announce_pin(EventKind::NodeUnpinned, &predicate, execution);
        self.record.evidence.returns_to = Some(pin.own_environment);
    }

    /// Whether the node's role lets a job run it in this environment.
    pub async fn role_allows(&mut self, environment: &str) -> Result<bool> {
        let rules = self.writer.role_rules_in(self.write).await?;
        Ok(rules.allows_trial(self.record.placement.role.as_deref(), environment))
    }

    /// Records that a job is about to run the node in an environment, unless the node is in that one anyway.
    pub async fn begin_trial(&mut self, job: JobId, environment: &str, is_noop: bool) -> Result<()> {
        let present = self.node.environment.as_deref().unwrap_or(self.record.own_environment());
        if present != environment {
            let is_allowed = self.role_allows(environment).await?;
            let trial = Trial { job, environment: environment.to_owned(), is_noop, is_allowed, is_asking: false };
            self.record.trial = Some(Box::new(trial));
        }
        Ok(())
    }

    /// Notes which run an input belongs to, and says whether it must be dropped because it only previews other code.
    pub(super) async fn is_preview(&mut self, Input { route, change, .. }: &Input) -> Result<bool> {
        let (environment, produced_at) = match change {
            Change::Facts(stamp, ..) | Change::Catalog(stamp, _) => (stamp.environment.as_deref(), stamp.produced_at),
            Change::Collection { .. } => {
                let now = self.write.now();
                let trying = self.record.trial.as_ref().filter(|trial| trial.is_asking);
                let tried = trying.map(|trial| trial.environment.clone());
                return Ok(self.record.previewed_until > Some(now) || self.is_noop_trial(tried.as_deref(), now).await?);
            }
            Change::Run(_)
            | Change::Deactivation(_)
            | Change::CatalogInputs(_)
            | Change::Expiration(_)
            | Change::Refusal(_)
            | Change::HistoryImported => {
                return Ok(false);
            }
        };
        if let (Change::Facts(_, facts, _), Some(trial)) = (change, &mut self.record.trial) {
            let facts = Facts::parse_top_level(&facts.json).map_err(Error::internal)?;
            trial.is_asking = facts.get(REQUESTED_ENVIRONMENT_FACT).is_some_and(|name| name == *trial.environment);
        }
        // A compiler sends its commands during the run, and only an import can bring them after the job's end.
        self.is_noop_trial(environment, if *route == Route::Import { produced_at } else { self.write.now() }).await
    }

    /// Whether something from `environment` at this time belongs to a job that tries that environment as a noop.
    pub(super) async fn is_noop_trial(&mut self, environment: Option<&str>, time: DateTime<Utc>) -> Result<bool> {
        match self.record.trial.as_ref().filter(|trial| trial.is_noop && Some(&*trial.environment) == environment) {
            Some(trial) => Ok(self.write.job_was_open(trial.job, time).await?),
            None => Ok(false),
        }
    }

    /// Whether an impact has compiled the node since its run began, so that the run's collectors may be missing.
    pub(super) fn was_previewed_during_run(&self) -> bool {
        let run_began_at = self.record.facts.as_ref().map(|stamp| stamp.received_at);
        self.record.previewed_until.is_some() && self.record.previewed_until >= run_began_at
    }

    /// Stops steering an unpinned node, once it has run in its own environment again.
    pub(super) fn note_return(&mut self, report: &Report) {
        let is_back = |own: &mut String| report.state.is_good() && report.environment.as_ref() == Some(own);
        self.needs_placing |= self.record.evidence.returns_to.take_if(is_back).is_some();
    }

    fn announce_pin(&mut self, kind: EventKind, predicate: &str, execution: ExecutionId) {
        let name = &self.node.name;
        self.events.push(NewEvent::new(kind, format!("{name} {predicate}")).on_node(name).in_execution(execution));
        self.needs_placing = true;
    }
}
