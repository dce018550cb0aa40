//! One agent's connection, apart from the socket.

use std::collections::HashMap;
use std::sync::Arc;

use thenward_model::core::name::NameKind;
use thenward_model::core::text::shorten;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, FromServer, MAX_OUTPUT_BYTES, MAX_RESULT_BYTES, Order, Outcome};
use thenward_model::fleet::node::Disabled;
use thenward_pki::Peer;
use thenward_store::{OpenJob, Packed};
use tokio::sync::mpsc;

use super::conductor::{Conductor, Description, Input};
use super::links::{Link, Signal};
use crate::{Error, Result, Services};

const MAX_REASON_CHARS: usize = 2000;
const MAX_WORD_CHARS: usize = 200;
const MAX_TASKS: usize = 2000;
const MAX_TASK_BYTES: usize = 32 << 10;
/// Room for the line that says that the output was cut.
const OUTPUT_ALLOWANCE: u64 = MAX_OUTPUT_BYTES + 1024;

pub struct AgentSession {
    services: Services,
    conductor: Conductor,
    link: Arc<Link>,
    signals: mpsc::UnboundedReceiver<Signal>,
    /// The jobs that this connection has been told of, and whether it was told to stop each.
    told: HashMap<JobId, bool>,
}

/// Something for the session to act on.
pub struct Prompt(Signal);

impl Services {
    /// Admits the holder of a signed certificate as that certificate's node, or as one that shares it.
    pub async fn admit_agent(&self, conductor: &Conductor, peer: Option<Peer>, name: &str) -> Result<AgentSession> {
        let peer = peer.ok_or_else(|| Error::Forbidden("An agent needs a signed certificate".into()))?;
        if self.membership.is_draining() {
            return Err(Error::Draining);
        }
        self.check_agent(&mut self.store.read(), &peer, name).await?;
        NameKind::Node.check(name)?;
        Ok(self.session(conductor, Some(peer), name))
    }

    /// For a host that this server has signed in to. It is sent a job's order again after each `Follow`.
    pub fn admit_host(&self, conductor: &Conductor, name: &str) -> AgentSession {
        self.session(conductor, None, name)
    }

    fn session(&self, conductor: &Conductor, peer: Option<Peer>, name: &str) -> AgentSession {
        let (sender, signals) = mpsc::unbounded_channel();
        let link = Arc::new(Link { peer, node: name.to_owned(), signals: sender });
        self.vitals.forget_questions(name);
        AgentSession { services: self.clone(), conductor: conductor.clone(), link, signals, told: HashMap::new() }
    }
}

impl AgentSession {
    /// Bounds and compresses a message here, outside the writer lock, and passes it on.
    pub async fn hear(&self, message: FromAgent) -> Result<()> {
        let input = match message {
            FromAgent::Hello(mut hello) => {
                hello.tasks.truncate(MAX_TASKS);
                hello
                    .tasks
                    .retain(|task| NameKind::Task.check(&task.name).is_ok() && json_length(task) <= MAX_TASK_BYTES);
                let bound = |Disabled { reason, owner, until }| Disabled {
                    reason: shorten(&reason, MAX_REASON_CHARS),
                    owner: owner.as_deref().map(word),
                    until,
                };
                let facts = self.services.prepare_agent_facts(&self.link.node, hello.facts).await?;
                Input::Hello(Box::new(Description {
                    version: word(&hello.version),
                    facts,
                    tasks: hello.tasks,
                    disabled: hello.disabled.map(bound),
                }))
            }
            FromAgent::Started { job } => Input::Started(job),
            // A byte that is not UTF-8 becomes three.
            FromAgent::Output { job, from, to, text }
                if from < to && to <= OUTPUT_ALLOWANCE && text.len() as u64 <= 3 * (to - from) =>
            {
                Input::Output(job, (from, to), Packed::new(&text))
            }
            FromAgent::Output { .. } => return Ok(()),
            FromAgent::Probed { name, reading } => {
                self.services.hear_reading(&self.link.node, name, reading);
                return Ok(());
            }
            FromAgent::Finished { job, outcome } => Input::Finished(job, Box::new(bounded(outcome))),
        };
        self.conductor.submit(&self.link, input).await;
        Ok(())
    }

    /// Safe to drop before it ends, as in a `select!`.
    pub async fn next_prompt(&mut self) -> Prompt {
        Prompt(self.signals.recv().await.unwrap_or_else(|| Signal::Close("The server is stopping".into())))
    }

    /// What to tell the agent, or why to hang up.
    pub async fn answer(&mut self, Prompt(signal): Prompt) -> Result<Vec<FromServer>> {
        match signal {
            Signal::Orders(node) => {
                let open = self.services.store.read().jobs_open_on(node).await?;
                self.told.retain(|job, _| open.iter().any(|open| open.id == *job));
                let mut orders = Vec::new();
                for open in open {
                    orders.extend(self.orders_for(open).await?);
                }
                Ok(orders)
            }
            Signal::Recorded(job) => Ok(vec![FromServer::Recorded { job }]),
            Signal::Probe(name, check) => Ok(vec![FromServer::Probe { name, check }]),
            Signal::Close(why) => Err(Error::Conflict(why)),
        }
    }

    pub async fn end(self) {
        self.conductor.submit(&self.link, Input::Gone).await;
    }

    async fn orders_for(&mut self, OpenJob { job, place, output_length, .. }: OpenJob) -> Result<Vec<FromServer>> {
        let job = job?;
        let told_to_stop = self.told.insert(job.id, job.recalled);
        let mut orders = Vec::new();
        if job.recalled && told_to_stop != Some(true) {
            orders.push(FromServer::Cancel { job: job.id });
        }
        let is_new = told_to_stop.is_none();
        let has_started = job.started_at.is_some();
        let has_agent = self.link.peer.is_some();
        if is_new && has_started {
            orders.push(FromServer::Follow { job: job.id, output_from: output_length });
        }
        if is_new && !(has_started && has_agent) {
            let mut order = self.services.order(job, place, &self.link.node).await?;
            // Over SSH it may have started all the same, and its action says how to judge it.
            if has_agent && order.start_within.is_zero() {
                order.action = Err(Order::TOO_LATE.into());
            }
            orders.push(FromServer::Run(Box::new(order)));
        }
        Ok(orders)
    }
}

fn json_length(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

fn word(text: &str) -> String {
    shorten(text, MAX_WORD_CHARS)
}

fn bounded(mut outcome: Outcome) -> Outcome {
    let cut = |text: &mut Option<String>, limit| *text = text.as_deref().map(|text| shorten(text, limit));
    cut(&mut outcome.reason, MAX_REASON_CHARS);
    outcome.result.take_if(|result| json_length(result) > MAX_RESULT_BYTES);
    if let Some(report) = &mut outcome.report {
        cut(&mut report.message, MAX_REASON_CHARS);
    }
    outcome
}
