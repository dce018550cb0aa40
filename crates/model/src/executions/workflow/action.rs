//! What a node can be asked to do.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::JsonObject;

/// One thing that a node does as one job. [`ActionKind::spec`] holds what is true of each kind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[strum_discriminants(name(ActionKind), derive(strum::VariantArray), doc = "An [`Action`] without its fields.")]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Converge(Converge),
    Task(TaskCall),
    Service {
        name: String,
        action: ServiceAction,
    },
    /// Done when the node is back with a new boot id.
    Reboot,
    /// Stops Puppet's runs, and waits until the one under way has ended.
    Disable {
        reason: String,
        owner: Option<String>,
        lasting: Option<Duration>,
    },
    /// Lifts what this execution disabled, or else what `owner` did.
    Enable {
        owner: Option<String>,
    },
    /// Gets a new certificate for the node's key.
    Renew,
    /// Gives Puppet its CA's present chain and CRL.
    RefreshCrl,
    /// Over SSH: installs and enrols the agent, sets Puppet up, and converges.
    Bootstrap,
    /// Repeats a check until it passes.
    Ready(Watch),
    /// Repeats a check until it fails.
    Gone(Watch),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Converge {
    pub noop: bool,
    pub tags: Vec<String>,
    pub environment: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskCall {
    pub name: String,
    pub parameters: JsonObject,
    /// The task runs only if its metadata says that it supports this.
    pub noop: bool,
}

words! {
    pub enum ServiceAction { Start, Stop, Restart, Reload }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub check: Check,
    /// Without one, tries start quick and slow down.
    pub interval: Option<Duration>,
    /// How many tries in a row must agree.
    pub passes: u32,
    /// Without one, whatever is left of the step's timeout.
    pub within: Option<Duration>,
}

/// A probe that the node's agent makes, so `localhost` is the node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[strum_discriminants(name(CheckKind), derive(strum::VariantArray), doc = "A [`Check`] without its fields.")]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Tcp { host: String, port: u16 },
    Http { url: String, status: Option<u16>, body: Option<String> },
    Service { name: String },
    Task(TaskCall),
    Nagios { plugin: String, arguments: Vec<String> },
}

impl Action {
    pub fn kind(&self) -> ActionKind {
        self.into()
    }

    /// Returns the check that the action repeats, if it has one.
    pub fn check(&self) -> Option<&Check> {
        match self {
            Self::Ready(watch) | Self::Gone(watch) => Some(&watch.check),
            Self::Converge(_)
            | Self::Task(_)
            | Self::Service { .. }
            | Self::Reboot
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap => None,
        }
    }

    /// Returns the form of the action that only says what it would change, if it has one.
    pub fn into_noop(self) -> Option<Self> {
        match self {
            Self::Converge(converge) => Some(Self::Converge(Converge { noop: true, ..converge })),
            Self::Task(call) => Some(Self::Task(TaskCall { noop: true, ..call })),
            Self::Service { .. }
            | Self::Reboot
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Ready(_)
            | Self::Gone(_) => None,
        }
    }

    /// Returns what follows a step's `stop` actions in reverse, given that this action is the last of its `do`.
    pub fn into_reverse(self) -> Option<Self> {
        match self {
            // A service that was told to stop is not yet gone, just as one that was told to start is not yet ready.
            Self::Ready(watch) => Some(Self::Gone(watch)),
            Self::Converge(_)
            | Self::Task(_)
            | Self::Service { .. }
            | Self::Reboot
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Gone(_) => None,
        }
    }

    /// The parameters that go to a task, where a template keeps its type and may be a secret.
    pub fn parameters_mut(&mut self) -> Option<&mut JsonObject> {
        match self {
            Self::Task(call) => Some(&mut call.parameters),
            Self::Ready(watch) | Self::Gone(watch) => match &mut watch.check {
                Check::Task(call) => Some(&mut call.parameters),
                Check::Tcp { .. } | Check::Http { .. } | Check::Service { .. } | Check::Nagios { .. } => None,
            },
            Self::Converge(_)
            | Self::Service { .. }
            | Self::Reboot
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap => None,
        }
    }

    /// The other places where a template may stand.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Converge(converge) => converge.tags.iter_mut().chain(&mut converge.environment).collect(),
            Self::Service { name, .. } => vec![name],
            Self::Disable { reason, owner, .. } => std::iter::once(reason).chain(owner).collect(),
            Self::Enable { owner } => owner.iter_mut().collect(),
            Self::Task(_) | Self::Reboot | Self::Renew | Self::RefreshCrl | Self::Bootstrap => Vec::new(),
            Self::Ready(watch) | Self::Gone(watch) => match &mut watch.check {
                Check::Tcp { host: text, .. } | Check::Service { name: text } => vec![text],
                Check::Http { url, body, .. } => std::iter::once(url).chain(body).collect(),
                Check::Nagios { arguments, .. } => arguments.iter_mut().collect(),
                Check::Task(_) => Vec::new(),
            },
        }
    }
}

impl Check {
    pub fn kind(&self) -> CheckKind {
        self.into()
    }
}

/// Whether text can be given to a program as a service, a tag or an environment without passing for an option.
pub fn is_plain_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:@".contains(c))
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noop = |noop: bool| if noop { " (noop)" } else { "" };
        match self {
            Self::Converge(converge) => write!(formatter, "converge{}", noop(converge.noop)),
            Self::Task(call) => write!(formatter, "task {}{}", call.name, noop(call.noop)),
            Self::Service { name, action } => write!(formatter, "{action} {name}"),
            Self::Reboot
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Disable { .. }
            | Self::Enable { .. } => formatter.write_str(self.kind().name()),
            Self::Ready(watch) => write!(formatter, "ready: {}", watch.check),
            Self::Gone(watch) => write!(formatter, "gone: {}", watch.check),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host == "localhost" => write!(formatter, "tcp {port}"),
            Self::Tcp { host, port } => write!(formatter, "tcp {host}:{port}"),
            // A query may hold a key, and this text reaches events and logs.
            Self::Http { url, .. } => write!(formatter, "{}", url.split('?').next().unwrap_or(url)),
            Self::Service { name } => write!(formatter, "service {name}"),
            Self::Task(call) => write!(formatter, "task {}", call.name),
            Self::Nagios { plugin, .. } => write!(formatter, "{plugin}"),
        }
    }
}
