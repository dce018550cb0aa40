//! What Thenward does by itself when something happens: triggers, subscriptions and webhooks.
//!
//! One cursor follows the event log. `dispatch` gives each new event to the `listeners` that want it, and moves the
//! cursor in the same transaction, so that no event is lost or counted twice. `triggers` then starts the executions
//! that are due, and `destinations` sends the webhooks and the requests of HTTP steps.
//!
//! This crate knows nothing of machines, and has no client: the server gives it an [`HttpSender`] and a [`MailSender`].

mod destinations;
mod dispatch;
mod listeners;
mod triggers;

use std::sync::Arc;
use std::time::Duration;

use thenward_core::Core;
use thenward_core::tasks::Task;
use thenward_executions::{Executor, Planner};
use thenward_fleet::{Collections, NodeIndex, NodeWriter};
use thenward_model::executions::workflow::Trigger;

use self::destinations::{DeliveryTask, Outbox};
pub use self::destinations::{
    DestinationDraft, Destinations, HttpOutcome, HttpRequest, HttpSender, Mail, MailFailure, MailSender,
    destination_versions, remove_destination,
};
use self::dispatch::Dispatcher;
pub use self::listeners::ListenerCache;
use self::triggers::{Readiness, Starter, Subscriptions, TriggerTask};
pub use self::triggers::{TriggerTable, Triggers, begin_pause, discard_gathered, end_pause};

pub struct AutomationSettings {
    /// The debounce, longest wait and rate of every subscription.
    pub subscriptions: Trigger,
    /// What sends webhooks and the requests of HTTP steps. The command line has none.
    pub sender: Option<Box<dyn HttpSender>>,
    pub mail_sender: Option<Box<dyn MailSender>>,
    /// The address at which people reach the pages.
    pub url: String,
}

impl Default for AutomationSettings {
    fn default() -> Self {
        let subscriptions = Trigger { debounce: Duration::from_secs(3), ..Trigger::default() };
        Self { subscriptions, sender: None, mail_sender: None, url: String::new() }
    }
}

/// This area's use cases and background tasks.
pub struct AutomationArea {
    pub triggers: Arc<Triggers>,
    pub destinations: Arc<Destinations>,
    core: Arc<Core>,
    executor: Arc<Executor>,
    outbox: Arc<Outbox>,
    dispatcher: Arc<Dispatcher>,
    starter: Arc<Starter>,
}

impl AutomationArea {
    #[expect(clippy::too_many_arguments, reason = "each is a different type that the area depends on")]
    pub fn new(
        core: Arc<Core>,
        settings: AutomationSettings,
        listeners: Arc<ListenerCache>,
        index: Arc<NodeIndex>,
        node_writer: Arc<NodeWriter>,
        collections: Arc<Collections>,
        executor: Arc<Executor>,
        planner: Arc<Planner>,
    ) -> Self {
        let outbox = Outbox::new(settings.url, settings.sender, settings.mail_sender);
        let subscriptions = Subscriptions::new(core.clone(), index.clone(), node_writer, settings.subscriptions);
        let readiness = Readiness::new(core.clone(), index.clone(), subscriptions.clone());
        Self {
            triggers: Triggers::new(core.clone(), index.clone(), collections, planner.clone(), readiness.clone()),
            destinations: Destinations::new(core.clone(), outbox.clone()),
            dispatcher: Dispatcher::new(core.clone(), listeners, index.clone(), subscriptions.clone(), outbox.clone()),
            starter: Starter::new(core.clone(), index, executor.clone(), planner, readiness, subscriptions),
            core,
            executor,
            outbox,
        }
    }

    /// The tasks that every server runs.
    pub fn tasks(&self) -> Vec<Box<dyn Task>> {
        vec![Box::new(DeliveryTask::new(self.core.clone(), self.executor.clone(), self.outbox.clone()))]
    }

    /// The tasks that only the server on duty runs.
    pub fn duty_tasks(&self) -> Vec<Box<dyn Task>> {
        vec![Box::new(TriggerTask::new(self.core.clone(), self.dispatcher.clone(), self.starter.clone()))]
    }
}
