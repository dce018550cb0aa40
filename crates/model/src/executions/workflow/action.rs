//! What a node can be asked to do.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Patch;
use crate::JsonObject;

/// One thing that a node does as one job. [`ActionKind::spec`] holds what is true of each kind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[strum_discriminants(name(ActionKind), derive(strum::VariantArray), doc = "An [`Action`] without its fields.")]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Runs Puppet or Chef.
    Converge(Converge),
    Task(TaskCall),
    Command(CommandCall),
    Service {
        name: String,
        action: ServiceAction,
    },
    /// Installs updates with apt or dnf.
    Patch(Patch),
    /// Disables Puppet's runs, and waits until any run that is under way has ended.
    Disable {
        reason: String,
        owner: Option<String>,
        lasting: Option<Duration>,
    },
    /// Enables Puppet again if `owner` disabled it or, with no owner, if this execution did.
    Enable {
        owner: Option<String>,
    },
    /// Gets a new certificate for the node's key.
    Renew,
    /// Gives Puppet the current chain and CRL of its CA.
    RefreshCrl,
    /// Installs and enrols the agent over SSH, sets Puppet up, and converges.
    Bootstrap,
    /// Makes the classifier give the node this environment, until the execution unpins it.
    Pin {
        environment: String,
    },
    /// Removes the pin that this execution has set, or that one which has ended has left.
    Unpin,
    /// Repeats a check until it passes.
    Ready(RepeatedCheck),
    /// Repeats a check until it fails.
    Gone(RepeatedCheck),
    /// Reboots the node. The action is done when the node is back with a new boot id.
    #[serde(untagged)]
    Reboot(Reboot),
}

/// When a node is rebooted. Its JSON is that of the whole action, which stored jobs and older agents know as a word.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Reboot {
    #[serde(rename = "reboot")]
    Always,
    /// The node is rebooted only if its updates need that.
    #[serde(rename = "reboot_if_needed")]
    IfNeeded,
}

/// The options of a Puppet or Chef run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Converge {
    pub noop: bool,
    pub tags: Vec<String>,
    pub environment: Option<String>,
}

/// A task to run, with its parameters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskCall {
    pub name: String,
    pub parameters: JsonObject,
    /// Whether to run the task as a noop. The task then runs only if its metadata says that it supports this.
    pub noop: bool,
}

/// A shell command to run, or a script that starts with a `#!` line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandCall {
    /// The command exactly as it was written. A template in it is never filled.
    pub text: String,
    /// The values that the command gets as environment variables.
    pub variables: JsonObject,
}

impl CommandCall {
    pub const MAX_BYTES: usize = 64 << 10;

    /// Fails unless `text` can be run as a command.
    pub fn check_text(text: &str) -> Result<(), String> {
        if text.trim().is_empty() {
            Err("The command is empty".into())
        } else if text.len() > Self::MAX_BYTES {
            Err(format!("A command may be at most {} KiB", Self::MAX_BYTES >> 10))
        } else if text.contains('\0') {
            Err("A command cannot hold a NUL character".into())
        } else {
            Ok(())
        }
    }
}

words! {
    /// What the `service` action does to a service.
    pub enum ServiceAction { Start, Stop, Restart, Reload }
}

/// A check that is repeated until it gives the wanted result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RepeatedCheck {
    pub check: Check,
    /// The time between attempts. Without one, attempts start quickly and then slow down.
    pub interval: Option<Duration>,
    /// How many attempts in a row must give the wanted result.
    pub passes: u32,
    /// How long to keep trying. The default is whatever is left of the step's timeout.
    pub within: Option<Duration>,
}

/// A test of whether something is up. It runs on the node, so `localhost` is the node itself.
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

    /// Returns the text of the action, if it is a command.
    pub fn command(&self) -> Option<&str> {
        if let Self::Command(call) = self { Some(&call.text) } else { None }
    }

    /// Returns the check that the action repeats, if it has one.
    pub fn check(&self) -> Option<&Check> {
        match self {
            Self::Ready(watch) | Self::Gone(watch) => Some(&watch.check),
            Self::Converge(_)
            | Self::Task(_)
            | Self::Command(_)
            | Self::Service { .. }
            | Self::Patch(_)
            | Self::Reboot(_)
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Pin { .. }
            | Self::Unpin
            | Self::Bootstrap => None,
        }
    }

    /// Whether the action changes its node, as a blackout counts that.
    pub fn changes_node(&self) -> bool {
        match self {
            Self::Converge(Converge { noop, .. })
            | Self::Task(TaskCall { noop, .. })
            | Self::Patch(Patch { noop, .. }) => !noop,
            // Disabling Puppet prevents changes. With no owner, `enable` only lifts its own execution's lock.
            Self::Ready(_) | Self::Gone(_) | Self::Disable { .. } | Self::Enable { owner: None } => false,
            Self::Command(_)
            | Self::Service { .. }
            | Self::Reboot(_)
            | Self::Enable { owner: Some(_) }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Pin { .. }
            | Self::Unpin => true,
        }
    }

    /// Returns the form of the action that only says what it would change, if it has one.
    pub fn into_noop(self) -> Option<Self> {
        match self {
            Self::Converge(converge) => Some(Self::Converge(Converge { noop: true, ..converge })),
            Self::Task(call) => Some(Self::Task(TaskCall { noop: true, ..call })),
            Self::Patch(patch) => Some(Self::Patch(Patch { noop: true, ..patch })),
            Self::Command(_)
            | Self::Service { .. }
            | Self::Reboot(_)
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Pin { .. }
            | Self::Unpin
            | Self::Ready(_)
            | Self::Gone(_) => None,
        }
    }

    /// Returns the action that follows a step's `stop` actions in a reversed workflow, if this action is the last that
    /// the step normally runs.
    pub fn into_reverse(self) -> Option<Self> {
        match self {
            // A service that was told to stop is not yet gone, just as one that was told to start is not yet ready.
            Self::Ready(watch) => Some(Self::Gone(watch)),
            Self::Converge(_)
            | Self::Task(_)
            | Self::Command(_)
            | Self::Service { .. }
            | Self::Reboot(_)
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Pin { .. }
            | Self::Unpin
            | Self::Patch(_)
            | Self::Gone(_) => None,
        }
    }

    /// Returns the values of the action's `with`, if it takes one.
    pub fn parameters(&self) -> Option<&JsonObject> {
        match (self, self.check()) {
            (Self::Task(call), _) | (_, Some(Check::Task(call))) => Some(&call.parameters),
            (Self::Command(call), _) => Some(&call.variables),
            _ => None,
        }
    }

    /// Like [`Self::parameters`], to fill them. A template there keeps its value's type, and may name a secret.
    pub fn parameters_mut(&mut self) -> Option<&mut JsonObject> {
        match self {
            Self::Task(call) => Some(&mut call.parameters),
            Self::Command(call) => Some(&mut call.variables),
            Self::Ready(watch) | Self::Gone(watch) => match &mut watch.check {
                Check::Task(call) => Some(&mut call.parameters),
                Check::Tcp { .. } | Check::Http { .. } | Check::Service { .. } | Check::Nagios { .. } => None,
            },
            Self::Converge(_)
            | Self::Service { .. }
            | Self::Patch(_)
            | Self::Reboot(_)
            | Self::Disable { .. }
            | Self::Enable { .. }
            | Self::Renew
            | Self::RefreshCrl
            | Self::Pin { .. }
            | Self::Unpin
            | Self::Bootstrap => None,
        }
    }

    /// Returns every string that may hold a template, apart from a task's parameters.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Converge(converge) => converge.tags.iter_mut().chain(&mut converge.environment).collect(),
            Self::Service { name, .. } => vec![name],
            Self::Patch(patch) => patch.packages.iter_mut().chain(&mut patch.exclude).collect(),
            Self::Pin { environment } => vec![environment],
            Self::Disable { reason, owner, .. } => std::iter::once(reason).chain(owner).collect(),
            Self::Enable { owner } => owner.iter_mut().collect(),
            Self::Task(_)
            | Self::Command(_)
            | Self::Reboot(_)
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Unpin => Vec::new(),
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

/// Whether `text` is safe to pass to a program as a service, a tag or an environment. It must not look like an option.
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
            Self::Patch(patch) => write!(formatter, "{patch}{}", noop(patch.noop)),
            Self::Reboot(Reboot::IfNeeded) => formatter.write_str("reboot if needed"),
            // A command's text is left out, because it may hold a secret and this text reaches events and logs.
            Self::Command(_)
            | Self::Reboot(Reboot::Always)
            | Self::Renew
            | Self::RefreshCrl
            | Self::Bootstrap
            | Self::Pin { .. }
            | Self::Unpin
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
            // The query string is left out, because it may hold a secret and this text reaches events and logs.
            Self::Http { url, .. } => write!(formatter, "{}", url.split('?').next().unwrap_or(url)),
            Self::Service { name } => write!(formatter, "service {name}"),
            Self::Task(call) => write!(formatter, "task {}", call.name),
            Self::Nagios { plugin, .. } => write!(formatter, "{plugin}"),
        }
    }
}
