//! The task that stores what agents say and wakes the turns that are due.

use std::sync::Arc;
use std::time::Duration;

use thenward_engine::GRACE;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::Outcome;
use thenward_model::executions::task::Task;
use thenward_model::executions::workflow::Action;
use thenward_model::fleet::node::{Disabled, Presence};
use thenward_model::fleet::role::Choice;
use thenward_store::{ClusterMessage, Packed, Write};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::links::{Link, Signal};
use crate::executions::Driver;
use crate::ingest::{Entry, NewRun, PreparedFacts};
use crate::{Error, Result, Services};

const BATCH: usize = 256;
const TICK: Duration = Duration::from_millis(250);
/// With no tick for this long, this server has been frozen.
const STALL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Conductor(mpsc::Sender<(Arc<Link>, Input)>);

pub(super) enum Input {
    Hello(Box<Description>),
    Started(JobId),
    Output(JobId, (u64, u64), Packed<String>),
    Finished(JobId, Box<Outcome>),
    Gone,
}

pub(super) struct Description {
    pub version: String,
    pub facts: PreparedFacts,
    pub tasks: Vec<Task>,
    pub disabled: Option<Disabled>,
}

impl Conductor {
    /// For a server that has joined. The future runs until every clone of the handle is dropped.
    pub fn start(services: &Services) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, inbox) = mpsc::channel(BATCH * 4);
        (Self(sender), conduct(services.clone(), inbox))
    }

    pub(super) async fn submit(&self, link: &Arc<Link>, input: Input) {
        self.0.send((link.clone(), input)).await.ok();
    }
}

async fn conduct(services: Services, mut inbox: mpsc::Receiver<(Arc<Link>, Input)>) {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut batch = Vec::new();
    let mut unstored = Vec::new();
    let mut was_away = false;
    let mut ticked_at = Instant::now();
    loop {
        tokio::select! {
            received = inbox.recv_many(&mut batch, BATCH) => match received {
                0 => return,
                _ => unstored.extend(store_or_hang_up(&services, std::mem::take(&mut batch)).await),
            },
            _ = ticks.tick() => {
                if !unstored.is_empty() {
                    unstored = store_or_hang_up(&services, unstored).await;
                }
                was_away |= std::mem::replace(&mut ticked_at, Instant::now()).elapsed() > STALL;
                was_away = wake_due(&services, was_away).await.inspect_err(Error::log).is_err();
                if was_away {
                    ticks.reset_after(TICK * 4);
                }
            }
        }
    }
}

/// An agent that is hung up on says everything again when it comes back. That one has gone is not
/// said again, so it is given back to be tried later.
async fn store_or_hang_up(services: &Services, mut batch: Vec<(Arc<Link>, Input)>) -> Vec<(Arc<Link>, Input)> {
    let stored = store(services, &batch).await.inspect_err(Error::log);
    for (link, input) in &batch {
        match (&stored, input) {
            (Err(_), _) => link.close("The server could not store a message"),
            (Ok(()), Input::Finished(job, _)) => link.signal(Signal::Recorded(*job)),
            (Ok(()), _) => {}
        }
    }
    batch.retain(|(_, input)| stored.is_err() && matches!(input, Input::Gone));
    batch
}

async fn store(services: &Services, batch: &[(Arc<Link>, Input)]) -> Result<()> {
    let mut driver = Driver::begin(services, None).await?;
    for (link, input) in batch {
        // Every message is tied to the node that was admitted, whatever it says itself.
        match input {
            // Its agent may be with another server by now.
            Input::Hello(_) if link.signals.is_closed() => {}
            Input::Hello(description) => hello(services, &mut driver, link, description).await?,
            Input::Started(job) => started(&mut driver, &link.node, *job).await?,
            Input::Output(job, bytes, text) => driver.write.job_append_output(*job, &link.node, *bytes, text).await?,
            Input::Finished(job, outcome) => finished(services, &mut driver, &link.node, *job, outcome).await?,
            Input::Gone => gone(services, &mut driver.write, link).await?,
        }
    }
    driver.commit().await
}

/// It is announced only after a grace.
async fn gone(services: &Services, write: &mut Write, link: &Arc<Link>) -> Result<()> {
    if let Some(row) = write.node_named(&link.node).await?
        && services.links.detach(row.node.id, link)
        && let Some(server) = services.membership.id()
    {
        write.nodes_disconnect(server, Some(row.node.id)).await?;
    }
    Ok(())
}

async fn hello(services: &Services, driver: &mut Driver<'_>, link: &Arc<Link>, said: &Description) -> Result<()> {
    let server = match services.membership.id() {
        Some(server) if driver.write.server_is_running(server).await? => server,
        _ => {
            link.close("This server has lost touch with the others");
            return Ok(());
        }
    };
    // Again, under the lock: it may have been revoked since the connection was admitted.
    let image = match admit(services, &mut driver.write, link).await {
        Err(Error::Forbidden(why)) => {
            link.close(why);
            return Ok(());
        }
        checked => checked?,
    };
    let host = driver.write.host(&link.node).await?;
    let has_agent = link.peer.is_some();
    let mut entry = Entry::open(services, &mut driver.write, &link.node).await?;
    // One that could not be revoked is still connected, and has not come back.
    let was_cut_off = entry.record.tombstone.as_ref().is_some_and(|tombstone| tombstone.is_revoked);
    let is_same_connection = entry.node.presence == Presence::Online && !was_cut_off;
    if entry.record.tombstone.is_some() && (is_same_connection || !entry.admit_successor(has_agent).await?) {
        return Ok(());
    }
    if let Some(role) = host.and_then(|host| host.role).filter(|_| entry.record.evidence.pin.role.is_none()) {
        entry.pin(Choice { role: Some(role), ..entry.record.evidence.pin.clone() });
    }
    entry.set_image(image);
    match &said.disabled {
        same if *same == entry.record.disabled => {}
        Some(disabled) => entry.tell("disabled", &format!("has Puppet disabled: {disabled}")),
        None => entry.tell("enabled", "has Puppet enabled again"),
    }
    entry.record.agent_version = Some(said.version.clone());
    entry.record.disabled = said.disabled.clone();
    entry.put_agent_facts(&said.facts, &said.tasks).await?;
    // Within the grace there is no other event, and its subscription may have skipped it.
    let is_back = entry.record.is_told_online && entry.node.presence != Presence::Online;
    if is_back && entry.record.collects && entry.write.collector_awaits_converge(entry.node.id).await? {
        entry.tell("returned", "is back, and exports that it collects have changed");
    }
    entry.tell_presence(Presence::Online);
    let node = entry.node.clone();
    let events = entry.save().await?;
    driver.write.events_append(None, events).await?;
    if driver.write.node_connect(node.id, server).await? && node.presence == Presence::Online {
        driver.write.broadcast(ClusterMessage::Moved(node.id));
    }
    driver.write.jobs_offer(node.id).await?;
    services.links.attach(node.id, link);
    driver.wake_agent(node.id);
    Ok(())
}

/// An agent takes over from SSH for good, but not in the middle of a job, which only SSH could follow.
async fn admit(services: &Services, write: &mut Write, link: &Link) -> Result<Option<String>> {
    let image = services.check_link(write, link).await?;
    if link.peer.is_none() || write.host(&link.node).await?.is_none() {
        return Ok(image);
    }
    if let Some(row) = write.node_named(&link.node).await?
        && !write.jobs_open_on(row.node.id).await?.is_empty()
    {
        return Err(Error::Forbidden("A job is under way over SSH".into()));
    }
    write.host_delete(&link.node).await?;
    let event =
        crate::hosts::event("deleted", &link.node, "is no longer reached by SSH: its agent has connected".into());
    write.events_append(None, [event]).await?;
    Ok(image)
}

async fn started(driver: &mut Driver<'_>, node: &str, job: JobId) -> Result<()> {
    let Some(turn) = driver.write.turn_of_job(job, node).await? else { return Ok(()) };
    if turn.job.as_ref().is_some_and(|job| job.started_at.is_none() && matches!(job.action, Action::Converge(_))) {
        driver.write.collections_note_tried(turn.node.id).await?;
    }
    driver.input(turn.execution, |machine| machine.handle_started(turn)).await
}

async fn finished(
    services: &Services,
    driver: &mut Driver<'_>,
    node: &str,
    job: JobId,
    outcome: &Outcome,
) -> Result<()> {
    let turn = driver.write.turn_of_job(job, node).await?;
    let execution = match &turn {
        Some(turn) => Some(turn.execution),
        None => driver.write.execution_of_job(job, node).await?,
    };
    let Some(execution) = execution else { return Ok(()) };
    if let Some(report) = &outcome.report
        && let Some(row) = driver.write.node_named(node).await?.filter(|row| row.record.tombstone.is_none())
    {
        let run = NewRun::of_job(report.clone(), (execution, job), driver.write.now());
        let mut entry = Entry::of(services, &mut driver.write, row);
        entry.add_run(&run).await?;
        let events = entry.save().await?;
        driver.write.events_append(None, events).await?;
    }
    if let Some(result) = &outcome.result {
        driver.write.job_put_result(job, result).await?;
    }
    match turn.filter(|turn| turn.state.holds_node()) {
        Some(turn) => {
            driver
                .input(execution, |machine| machine.handle_finished(turn, outcome.ending, outcome.reason.clone()))
                .await
        }
        None => Ok(driver.write.job_close(job, outcome.ending.into(), outcome.reason.as_deref()).await?),
    }
}

/// After this server or the database `was_away`, agents need a moment to come back and report what happened meanwhile.
async fn wake_due(services: &Services, was_away: bool) -> Result<()> {
    if was_away {
        let mut write = services.store.write().await?;
        write.turns_postpone(write.now() + GRACE).await?;
        write.commit().await?;
    }
    let due = services.store.read().turns_due(thenward_store::now(), 4 * BATCH as u32).await?;
    let executions = services.store.read().executions_due(thenward_store::now()).await?;
    if due.is_empty() && executions.is_empty() {
        return Ok(());
    }
    let mut driver = Driver::begin(services, None).await?;
    for execution in executions {
        driver.input(execution, |_| ()).await?;
    }
    for place in due {
        // Read afresh each time: waking one turn can sweep the others.
        if let Some(turn) = driver.write.turn(place).await? {
            driver.input(place.execution, |machine| machine.handle_wake(turn)).await?;
        }
    }
    driver.commit().await
}
