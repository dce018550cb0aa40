//! The one table of actions and checks. The checker, the editor, the agent's capabilities and the SSH journal read it,
//! and a test holds the JSON Schema to it.
//!
//! No `match` here has a wildcard arm, so a new action does not compile until it has its row.

use strum::VariantArray;

use super::{ActionKind, CheckKind};

/// What is true of every action of one kind.
#[derive(Debug, Clone, Copy)]
pub struct ActionSpec {
    /// The action's keys in a workflow file. The first is its name.
    pub keys: &'static [&'static str],
    /// What the editor calls the action.
    pub label: &'static str,
    pub argument: Argument,
    /// Whether the action starts a program that must not run twice. Over SSH, that program is recorded on the host, and
    /// a new connection attaches to it. Such an action may start only one. Any other action is done again from its
    /// start after a reconnection, so it must only look, or be harmless to repeat.
    pub needs_ssh_journal: bool,
    /// Whether the action waits for a run that Puppet started by itself. It counts as started while it waits.
    pub waits_for_puppet: bool,
    /// Whether the server does the action itself, so that the node needs no agent and is never sent it.
    pub is_done_by_server: bool,
    /// The part of the node's description that the action may change.
    pub changes: NodeChange,
}

/// Whether a value follows an action's name in a workflow file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    None,
    Optional,
    Required,
}

/// The part of a node's description that is read again after an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeChange {
    Nothing,
    /// Whether Puppet is disabled, which is cheap to read.
    DisabledLock,
    /// The facts, which take a run of Facter.
    Facts,
}

/// What is true of every check of one kind.
#[derive(Debug, Clone, Copy)]
pub struct CheckSpec {
    /// The check's keys in a workflow file. The first is its name.
    pub keys: &'static [&'static str],
    /// What the editor calls the check.
    pub label: &'static str,
    /// The check's name among an agent's capabilities, where it must differ from every action's name.
    pub capability: &'static str,
}

impl ActionKind {
    pub const fn spec(self) -> ActionSpec {
        match self {
            Self::Converge => ActionSpec {
                keys: &["converge"],
                label: "Converge",
                argument: Argument::Optional,
                needs_ssh_journal: true,
                waits_for_puppet: true,
                is_done_by_server: false,
                changes: NodeChange::Facts,
            },
            Self::Task => ActionSpec {
                keys: &["task", "with"],
                label: "Task",
                argument: Argument::Required,
                needs_ssh_journal: true,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
            Self::Command => ActionSpec {
                keys: &["command", "with"],
                label: "Command",
                argument: Argument::Required,
                needs_ssh_journal: true,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
            Self::Service => ActionSpec {
                keys: &["service", "action"],
                label: "Service",
                argument: Argument::Required,
                needs_ssh_journal: true,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
            Self::Patch => ActionSpec {
                keys: &["patch"],
                label: "Install updates",
                argument: Argument::Optional,
                needs_ssh_journal: true,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Facts,
            },
            Self::Reboot => ActionSpec {
                keys: &["reboot"],
                label: "Reboot",
                argument: Argument::Optional,
                needs_ssh_journal: true,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Facts,
            },
            Self::Disable => ActionSpec {
                keys: &["disable", "owner", "for"],
                label: "Disable Puppet",
                argument: Argument::Required,
                needs_ssh_journal: false,
                waits_for_puppet: true,
                is_done_by_server: false,
                changes: NodeChange::DisabledLock,
            },
            Self::Enable => ActionSpec {
                keys: &["enable"],
                label: "Enable Puppet",
                argument: Argument::Optional,
                needs_ssh_journal: false,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::DisabledLock,
            },
            Self::Renew => ActionSpec {
                keys: &["renew"],
                label: "Renew the certificate",
                argument: Argument::None,
                needs_ssh_journal: false,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
            Self::RefreshCrl => ActionSpec {
                keys: &["refresh-crl"],
                label: "Refresh the CRL",
                argument: Argument::None,
                needs_ssh_journal: false,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
            Self::Bootstrap => ActionSpec {
                keys: &["bootstrap"],
                label: "Install the agent, over SSH",
                argument: Argument::None,
                needs_ssh_journal: true,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
            Self::Pin => ActionSpec {
                keys: &["pin"],
                label: "Pin to an environment",
                argument: Argument::Required,
                needs_ssh_journal: false,
                waits_for_puppet: false,
                is_done_by_server: true,
                changes: NodeChange::Nothing,
            },
            Self::Unpin => ActionSpec {
                keys: &["unpin"],
                label: "Unpin",
                argument: Argument::None,
                needs_ssh_journal: false,
                waits_for_puppet: false,
                is_done_by_server: true,
                changes: NodeChange::Nothing,
            },
            Self::Ready => ActionSpec {
                keys: &["ready"],
                label: "Wait until ready",
                argument: Argument::Required,
                needs_ssh_journal: false,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
            Self::Gone => ActionSpec {
                keys: &["gone"],
                label: "Wait until gone",
                argument: Argument::Required,
                needs_ssh_journal: false,
                waits_for_puppet: false,
                is_done_by_server: false,
                changes: NodeChange::Nothing,
            },
        }
    }

    /// Returns every kind, in the order in which the editor lists them.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    /// Returns the action's name in a workflow file and among an agent's capabilities.
    pub const fn name(self) -> &'static str {
        self.spec().keys[0]
    }

    /// Returns the action that has this name in a workflow file.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }
}

impl CheckKind {
    pub const fn spec(self) -> CheckSpec {
        match self {
            Self::Tcp => CheckSpec { keys: &["tcp"], label: "TCP port", capability: "check:tcp" },
            Self::Http => CheckSpec { keys: &["http", "status", "body"], label: "HTTP", capability: "check:http" },
            Self::Service => CheckSpec { keys: &["service"], label: "Service state", capability: "check:service" },
            Self::Task => CheckSpec { keys: &["task", "with"], label: "Task", capability: "check:task" },
            Self::Nagios => CheckSpec { keys: &["nagios", "args"], label: "Nagios plugin", capability: "check:nagios" },
        }
    }

    /// Returns every kind, in the order in which the editor lists them.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    /// Returns the check's name in a workflow file.
    pub const fn name(self) -> &'static str {
        self.spec().keys[0]
    }

    /// Returns the check that has this name in a workflow file.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }
}
