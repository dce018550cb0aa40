//! One agent's conversation with the server, apart from the socket that carries it.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_core::{Error, Result};
use thenward_fleet::PreparedPackages;
use thenward_model::core::name::NameKind;
use thenward_model::core::text::{shorten, without_os_codes};
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{
    Capabilities, FromAgent, FromServer, Hello, MAX_OUTPUT_BYTES, MAX_RESULT_BYTES, Order, Outcome, PackageList,
};
use thenward_model::fleet::node::{Disabled, NodeId};
use thenward_pki::Peer;
use thenward_store::{Acting, OpenJob, Packed};
use tokio::sync::mpsc;

use super::masking::{OutputMask, masked};
use super::messages::{Message, PreparedHello};
use super::orders::make_order;
use super::registry::Signal;
use super::{AgentContext, Connection};
use crate::acting;
use crate::job_messages;

const MAX_REASON_CHARS: usize = 2000;
const MAX_NAME_CHARS: usize = 200;
const MAX_TASKS: usize = 2000;
const MAX_TASK_BYTES: usize = 32 << 10;
/// An agent cuts a job's output at the limit, and then adds a line that says so.
const MAX_OUTPUT_END: u64 = MAX_OUTPUT_BYTES + 1024;
/// An agent replaces a byte that is not UTF-8 with a character of three bytes.
const MAX_TEXT_BYTES_PER_BYTE: u64 = 3;

pub struct AgentSession {
    context: Arc<AgentContext>,
    connection: Arc<Connection>,
    signals: mpsc::UnboundedReceiver<Signal>,
    /// What this connection has been told of each open job.
    told: HashMap<JobId, Told>,
    /// What the agent said in its hello that it can do.
    capabilities: Capabilities,
    output_mask: OutputMask,
}

#[derive(Default, Clone, Copy)]
struct Told {
    to_run: bool,
    to_stop: bool,
}

/// Something that the server wants of a session. Pass it to [`AgentSession::answer`].
pub struct Prompt(Signal);

impl AgentSession {
    /// `peer` is the agent's certificate, which the caller has checked. An SSH host has none.
    pub(crate) fn new(context: Arc<AgentContext>, peer: Option<Peer>, name: &str) -> Self {
        let (sender, signals) = mpsc::unbounded_channel();
        let connection = Arc::new(Connection { node: name.to_owned(), peer, signals: sender });
        context.probes.on_connect(name);
        let capabilities = Capabilities::default();
        Self { context, connection, signals, told: HashMap::new(), capabilities, output_mask: OutputMask::default() }
    }

    /// Takes a message from the agent. It is masked, bounded and compressed here, outside the writer lock.
    pub async fn hear(&mut self, message: FromAgent) -> Result<()> {
        let message = match message {
            FromAgent::Hello(hello) => Message::Hello(Box::new(self.prepare_hello(masked(hello)?).await?)),
            FromAgent::Started { job } => Message::Started(job),
            FromAgent::Output { job, from, to, text } => {
                if from >= to || to > MAX_OUTPUT_END || text.len() as u64 > MAX_TEXT_BYTES_PER_BYTE * (to - from) {
                    return Ok(());
                }
                let text = self.output_mask.apply(job, &text);
                Message::Output { job, bytes: (from, to), text: Packed::new(&text) }
            }
            FromAgent::Finished { job, mut outcome } => {
                let sensitive = outcome.sensitive.take().filter(|value| json_length(value) <= MAX_RESULT_BYTES);
                let sealed_output = sensitive.map(|value| self.context.core.seal_json(&value)).transpose()?;
                Message::Finished { job, outcome: Box::new(bounded(masked(outcome)?)), sealed_output }
            }
            FromAgent::Packages(list) => {
                let PackageList { digest, packages } = masked(list)?;
                Message::Packages(PreparedPackages::from_agent(&digest, packages))
            }
            FromAgent::Probed { name, reading } => {
                self.context.probes.on_reading(&self.connection.node, name, masked(reading)?);
                return Ok(());
            }
        };
        self.context.inbox.submit(&self.connection, message).await;
        Ok(())
    }

    /// Waits until the server wants something of this session. It is cancel-safe, so it can be used in a `select!`.
    pub async fn next_prompt(&mut self) -> Prompt {
        Prompt(self.signals.recv().await.unwrap_or_else(|| Signal::Close("The server is stopping".into())))
    }

    /// Gives the messages to send to the agent. An error is the reason to hang up.
    pub async fn answer(&mut self, Prompt(signal): Prompt) -> Result<Vec<FromServer>> {
        match signal {
            Signal::Orders(node) => self.new_orders(node).await,
            Signal::Recorded(job) => Ok(vec![FromServer::Recorded { job }]),
            Signal::Probe(name, check) => Ok(vec![FromServer::Probe { name, check }]),
            Signal::ListPackages => Ok(vec![FromServer::ListPackages]),
            Signal::Close(why) => Err(Error::Conflict(why)),
        }
    }

    /// Reports that the connection has ended.
    pub async fn end(self) {
        self.context.inbox.submit(&self.connection, Message::Disconnected).await;
    }

    async fn prepare_hello(&mut self, hello: Hello) -> Result<PreparedHello> {
        self.capabilities = hello.capabilities;
        let mut tasks = hello.tasks;
        tasks.truncate(MAX_TASKS);
        tasks.retain(|task| NameKind::Task.check(&task.name).is_ok() && json_length(task) <= MAX_TASK_BYTES);
        let disabled = hello.disabled.map(|Disabled { reason, owner, until }| Disabled {
            reason: shorten(&reason, MAX_REASON_CHARS),
            owner: owner.map(|owner| shorten(&owner, MAX_NAME_CHARS)),
            until,
        });
        let facts = self.context.node_writer.prepare_agent_facts(&self.connection.node, hello.facts).await?;
        let version = shorten(&hello.version, MAX_NAME_CHARS);
        let Hello { packages_digest, allows_commands, .. } = hello;
        let updates = hello.updates.map(|report| report.checked());
        Ok(PreparedHello { version, facts, tasks, disabled, packages_digest, allows_commands, updates })
    }

    /// Reads the node's open jobs, and gives whatever this connection has not yet been told of them.
    async fn new_orders(&mut self, node: NodeId) -> Result<Vec<FromServer>> {
        let open_jobs = self.context.core.read().jobs_open_on(node).await?;
        self.told.retain(|job, _| open_jobs.iter().any(|open| open.id == *job));
        let mut messages = Vec::new();
        for open in open_jobs {
            let id = open.id;
            let execution = open.place.execution;
            let told = self.told.get(&id).copied().unwrap_or_default();
            let mut now_told = Told { to_run: true, to_stop: open.is_recalled };
            if open.is_recalled && !told.to_stop {
                messages.push(FromServer::Cancel { job: id });
            }
            if !told.to_run && open.has_started {
                messages.push(FromServer::Follow { job: id, output_from: open.output_length });
            }
            // An agent has a started job in its journal. SSH needs the action again, which says how to judge the job.
            let is_journalled = open.has_started && self.is_agent();
            if !told.to_run && !is_journalled {
                match self.order_for(open).await {
                    Ok(Some(order)) => messages.push(FromServer::Run(Box::new(order))),
                    Ok(None) => now_told.to_run = false,
                    // One damaged execution must not cut the node off from the others.
                    Err(error) if error.is_permanent_fault() => {
                        self.context.executor.context().damaged.report(execution, &error);
                        now_told.to_run = false;
                    }
                    Err(error) => return Err(error),
                }
            }
            self.told.insert(id, now_told);
        }
        Ok(messages)
    }

    /// The order for a job, or `None` while its execution is parked.
    async fn order_for(&self, open: OpenJob) -> Result<Option<Order>> {
        if open.is_parked {
            return Ok(open.is_recalled.then(|| cancelled_order(open.id)));
        }
        if !acting::may_act_unlocked(&self.context.core, &Acting::Execution(open.place.execution)).await? {
            return Ok(None);
        }
        let mut order = make_order(&self.context, open.job?, open.place, &self.connection.node).await?;
        // An older agent would ignore an order that it cannot read, and the job would end as unknown.
        if let Some(missing) = order.action.as_ref().ok().and_then(|action| self.capabilities.missing_for(action)) {
            order.action = Err(format!("This node's agent cannot do “{missing}”. Upgrade the agent"));
        }
        // Over SSH a late job may have started all the same, so it keeps its action.
        if self.is_agent() && order.start_within.is_zero() {
            order.action = Err(Order::TOO_LATE.into());
        }
        Ok(Some(order))
    }

    fn is_agent(&self) -> bool {
        self.connection.peer.is_some()
    }
}

/// An order that starts nothing, so that the node reports the end of a job whose own rows may be unreadable.
fn cancelled_order(job: JobId) -> Order {
    Order {
        job,
        action: Err("The job's execution was cancelled".into()),
        secrets: Vec::new(),
        execution: Default::default(),
        started_by: String::new(),
        start_within: Default::default(),
        finish_within: Default::default(),
    }
}

fn json_length(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

/// Cuts an outcome's texts to their limits, and drops a result that is too large.
fn bounded(mut outcome: Outcome) -> Outcome {
    outcome.reason = outcome.reason.map(|reason| shorten(&without_os_codes(&reason), MAX_REASON_CHARS));
    job_messages::withhold(&mut outcome);
    outcome.result = outcome.result.filter(|result| json_length(result) <= MAX_RESULT_BYTES);
    if let Some(report) = &mut outcome.report {
        report.message = report.message.take().map(|message| shorten(&message, MAX_REASON_CHARS));
    }
    outcome
}
