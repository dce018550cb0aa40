//! What each of an agent's messages changes. All of this runs under the writer lock.

use std::sync::Arc;

use thenward_core::servers::Cluster;
use thenward_core::{Error, Result};
use thenward_fleet::{NewRun, NodeUpdate, NodeWriter, PreparedFacts, PreparedPackages};
use thenward_model::core::event::EventKind;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{JobEnding, Outcome};
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::Action;
use thenward_model::fleet::node::{Disabled, Presence};
use thenward_model::fleet::role::Choice;
use thenward_model::fleet::updates::{UpdateReport, UpdateSource};
use thenward_store::{ClusterMessage, Packed, Write};

use super::registry::{ISOLATED, Signal};
use super::{AgentRegistry, Connection};
use crate::Driver;
use crate::environments::{why_pin_was_missed, why_trial_was_refused};
use crate::hosts::host_event;

/// An agent's message after its session has bounded and compressed it.
pub(super) enum Message {
    Hello(Box<PreparedHello>),
    Started(JobId),
    /// The job's output from the first byte of `bytes` up to the second.
    Output {
        job: JobId,
        bytes: (u64, u64),
        text: Packed<String>,
    },
    Finished {
        job: JobId,
        outcome: Box<Outcome>,
        /// The outcome's `sensitive` value, encrypted.
        sealed_output: Option<Vec<u8>>,
    },
    Packages(PreparedPackages),
    Disconnected,
}

pub(super) struct PreparedHello {
    pub version: String,
    pub facts: PreparedFacts,
    pub tasks: Vec<Task>,
    pub disabled: Option<Disabled>,
    pub packages_digest: Option<String>,
    pub allows_commands: bool,
    pub updates: Option<UpdateReport>,
}

pub(super) struct MessageHandler<'a> {
    pub cluster: &'a Cluster,
    pub node_writer: &'a NodeWriter,
    pub registry: &'a AgentRegistry,
}

impl MessageHandler<'_> {
    /// Applies a message to the node that its connection was admitted as, whatever job the message names.
    pub async fn apply(&self, driver: &mut Driver<'_>, connection: &Arc<Connection>, message: &Message) -> Result<()> {
        let node = &connection.node;
        match message {
            // The connection has already ended, and its agent may be with another server by now.
            Message::Hello(_) if connection.signals.is_closed() => Ok(()),
            Message::Hello(hello) => self.hello(driver, connection, hello).await,
            Message::Started(job) => started(driver, node, *job).await,
            Message::Output { job, bytes, text } => {
                Ok(driver.write.job_append_output(*job, node, *bytes, text).await?)
            }
            Message::Finished { job, outcome, sealed_output } => {
                self.finished(driver, node, *job, outcome, sealed_output.clone()).await
            }
            Message::Packages(packages) => self.packages(&mut driver.write, node, packages).await,
            Message::Disconnected => self.disconnected(&mut driver.write, connection).await,
        }
    }

    /// Records what the agent says of its node, marks the node as online, and offers it the jobs that wait for it.
    async fn hello(&self, driver: &mut Driver<'_>, connection: &Arc<Connection>, hello: &PreparedHello) -> Result<()> {
        let server = match self.cluster.id() {
            Some(server) if driver.write.server_is_running(server).await? => server,
            _ => {
                connection.close(ISOLATED);
                return Ok(());
            }
        };
        // The certificate is checked again under the lock, since it may have been revoked after the admission.
        let image = match self.admit(&mut driver.write, connection).await {
            Err(Error::Forbidden(why)) => {
                connection.close(why);
                return Ok(());
            }
            checked => checked?,
        };
        let host_role = driver.write.host(&connection.node).await?.and_then(|host| host.role);
        let mut update = self.node_writer.open(&mut driver.write, &connection.node).await?;
        if !may_come_online(&mut update, connection).await? {
            return Ok(());
        }
        if host_role.is_some() && update.record.evidence.pin.role.is_none() {
            update.pin(Choice { role: host_role, ..update.record.evidence.pin.clone() });
        }
        update.set_image(image);
        record_hello(&mut update, hello).await?;
        if hello.packages_digest.is_some() && hello.packages_digest != update.record.packages.agent_digest {
            connection.signal(Signal::ListPackages);
        }
        let node = update.node.id;
        let seemed_online = update.node.presence == Presence::Online;
        let events = update.save().await?;
        driver.write.events_append(None, events).await?;

        let has_moved = driver.write.node_connect(node, server).await?;
        if has_moved && seemed_online {
            driver.write.broadcast(ClusterMessage::Moved(node));
        }
        driver.write.jobs_offer(node).await?;
        self.registry.register(node, connection);
        driver.wake_agent(node);
        Ok(())
    }

    /// Checks the connection, and gives its certificate's name if that is a shared one.
    ///
    /// An agent takes over from SSH for good, but not in the middle of a job, which only SSH could follow.
    async fn admit(&self, write: &mut Write, connection: &Connection) -> Result<Option<String>> {
        let image = self.registry.check(write, connection).await?;
        let name = &connection.node;
        if connection.peer.is_none() || write.host(name).await?.is_none() {
            return Ok(image);
        }
        if let Some(row) = write.node_named(name).await?
            && !write.jobs_open_on(row.node.id).await?.is_empty()
        {
            return Err(Error::Forbidden(
                "The agent cannot connect while a job is running on this node over SSH".into(),
            ));
        }
        write.host_delete(name).await?;
        let event = host_event(EventKind::HostDeleted, name, "is no longer reached by SSH: its agent has connected");
        write.events_append(None, [event]).await?;
        Ok(image)
    }

    /// Stores a job's outcome with the run that it made, and gives the outcome to the job's turn.
    async fn finished(
        &self,
        driver: &mut Driver<'_>,
        node: &str,
        job: JobId,
        outcome: &Outcome,
        sealed_output: Option<Vec<u8>>,
    ) -> Result<()> {
        let turn = driver.turn_of_job(job, node).await?;
        let execution = match &turn {
            Some(turn) => Some(turn.execution),
            None => driver.write.execution_of_job(job, node).await?,
        };
        let Some(execution) = execution else { return Ok(()) };
        let (mut ending, mut reason) = (outcome.ending, outcome.reason.clone());
        if let Some(report) = &outcome.report
            && let Some(row) = driver.write.node_named(node).await?.filter(|row| row.record.tombstone.is_none())
        {
            let is_trial = row.record.trial.as_ref().is_some_and(|trial| trial.job == job);
            let failure = match ending {
                JobEnding::Succeeded if !is_trial => why_pin_was_missed(&row.record, execution, report),
                JobEnding::Failed => why_trial_was_refused(&row.record, job).map(|advice| {
                    format!("{}. {advice}", reason.as_deref().unwrap_or("The job failed").trim_end_matches('.'))
                }),
                _ => None,
            };
            if failure.is_some() {
                (ending, reason) = (JobEnding::Failed, failure);
            }
            let run = NewRun::of_job(report.clone(), (execution, job), driver.write.now());
            let mut update = self.node_writer.edit(&mut driver.write, row);
            update.add_run(&run).await?;
            let events = update.save().await?;
            driver.write.events_append(None, events).await?;
        }
        if outcome.result.is_some() || outcome.exit_code.is_some() {
            driver.write.job_put_result(job, outcome.result.as_ref(), outcome.exit_code, sealed_output).await?;
        }
        if let Some(record) = &outcome.patched {
            driver.write.job_put_patched(job, record).await?;
        }
        match turn.filter(|turn| turn.state.holds_node()) {
            Some(turn) => {
                driver.input_turn(turn, |engine, turn| engine.handle_finished(turn, ending, reason)).await?;
            }
            // No turn waits for the job any more, or its execution is parked.
            None => driver.write.job_close(job, ending.into(), reason.as_deref()).await?,
        }
        Ok(())
    }

    async fn packages(&self, write: &mut Write, node: &str, packages: &PreparedPackages) -> Result<()> {
        let Some(row) = write.node_named(node).await?.filter(|row| row.record.tombstone.is_none()) else {
            return Ok(());
        };
        let mut update = self.node_writer.edit(write, row);
        update.put_agent_packages(packages).await?;
        let events = update.save().await?;
        write.events_append(None, events).await?;
        Ok(())
    }

    /// Marks the node as offline. The event for that comes only after the grace period.
    async fn disconnected(&self, write: &mut Write, connection: &Arc<Connection>) -> Result<()> {
        if let Some(row) = write.node_named(&connection.node).await?
            && self.registry.unregister(row.node.id, connection)
            && let Some(server) = self.cluster.id()
        {
            write.nodes_disconnect(server, Some(row.node.id)).await?;
        }
        Ok(())
    }
}

/// A decommissioned node comes online only as a new machine under the same name.
async fn may_come_online(update: &mut NodeUpdate<'_>, connection: &Connection) -> Result<bool> {
    let Some(tombstone) = &update.record.tombstone else { return Ok(true) };
    // A node whose certificate could not be revoked never lost its connection, so this hello is no return.
    if update.node.presence == Presence::Online && !tombstone.is_revoked {
        return Ok(false);
    }
    update.admit_successor(connection.peer.is_some()).await
}

async fn record_hello(update: &mut NodeUpdate<'_>, hello: &PreparedHello) -> Result<()> {
    if hello.disabled != update.record.disabled {
        match &hello.disabled {
            Some(disabled) => update.add_event(EventKind::NodeDisabled, &format!("has Puppet disabled: {disabled}")),
            None => update.add_event(EventKind::NodeEnabled, "has Puppet enabled again"),
        }
    }
    update.record.agent_version = Some(hello.version.clone());
    update.record.allows_commands = hello.allows_commands;
    update.record.disabled = hello.disabled.clone();
    update.put_agent_facts(&hello.facts, &hello.tasks).await?;
    if let Some(report) = &hello.updates {
        update.put_updates(report, UpdateSource::Agent).await?;
    }

    // A node that returns within the grace period gets no `node.online`, yet its subscription may have skipped it.
    let is_back_within_grace = update.record.is_told_online && update.node.presence != Presence::Online;
    if is_back_within_grace && update.record.collects && update.write.collector_awaits_converge(update.node.id).await? {
        update.add_event(EventKind::NodeReturned, "is back, and exports that it collects have changed");
    }
    update.announce_online();
    Ok(())
}

async fn started(driver: &mut Driver<'_>, node: &str, job: JobId) -> Result<()> {
    let Some(turn) = driver.turn_of_job(job, node).await? else { return Ok(()) };
    if turn.job.as_ref().is_some_and(|job| job.started_at.is_none() && matches!(job.action, Action::Converge(_))) {
        driver.write.collections_mark_converge_started(turn.node.id).await?;
    }
    driver.input_turn(turn, |engine, turn| engine.handle_started(turn)).await?;
    Ok(())
}
