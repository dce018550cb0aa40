//! The messages between an agent and the server, which are sent as JSON over one WebSocket.
//!
//! After every reconnection the server repeats its orders and the agent repeats its answers, so every message must be
//! harmless when it arrives twice. Times are sent as durations, because the two clocks may differ.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::JsonObject;
pub use crate::executions::capabilities::Capabilities;
use crate::executions::execution::{JobId, JobState};
use crate::executions::task::Task;
use crate::executions::workflow::{Action, Check, HIDDEN, PatchRecord};
use crate::fleet::node::Disabled;
use crate::fleet::package::PackageReport;
use crate::fleet::run::Report;
use crate::fleet::updates::UpdateReport;
use crate::machines::health::Reading;

/// The header in which the agent lists the protocol versions that it supports. The server answers in the same header
/// with the newest of them that it supports too.
pub const VERSION_HEADER: &str = "thenward-protocol";
/// The protocol versions that this release supports.
pub const VERSIONS: RangeInclusive<u32> = 1..=1;
/// The path of the agent's WebSocket. The node's name follows it.
pub const PATH: &str = "/agent/v1";
/// The path at which the holder of an image certificate learns how the certificate may be used.
pub const IMAGE_PATH: &str = "/image/v1";
/// The path from which a new machine downloads its bootstrap files. `script` or `agent` follows it.
pub const BOOTSTRAP_PATH: &str = "/bootstrap/v1";
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// The size at which a job's output is cut off, with a line that says so.
pub const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// The largest result of a task that is passed on to later steps.
pub const MAX_RESULT_BYTES: usize = 64 << 10;
/// The reason of a job that a noop passed over starts with this.
pub const NOT_TRIED_PREFIX: &str = "Not run: ";
/// The size of a connection's read and write buffers. It is small because the server has both for every node.
pub const SOCKET_BUFFER_BYTES: usize = 4096;
/// How long a probe may take before its check counts as failed.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// The usual interval between heartbeats on a connection.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
/// How long the server waits without hearing from an agent before it disconnects. An agent that has received no
/// [`Pace`] waits as long for the server.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(45);

/// A message from an agent to the server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromAgent {
    /// The agent's first message, which it sends again whenever the content changes.
    Hello(Hello),
    Started {
        job: JobId,
    },
    /// A job's output from byte `from` up to byte `to`. `text` may have another length, because bytes that are not
    /// UTF-8 are replaced.
    Output {
        job: JobId,
        from: u64,
        to: u64,
        text: String,
    },
    Finished {
        job: JobId,
        outcome: Outcome,
    },
    /// The answer to the [`FromServer::Probe`] with the same name.
    Probed {
        name: String,
        reading: Reading,
    },
    /// The answer to [`FromServer::ListPackages`].
    Packages(PackageList),
}

/// The packages of the node's operating system.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PackageList {
    /// What [`Hello::packages_digest`] is while the node has these packages.
    pub digest: String,
    pub packages: PackageReport,
}

/// An agent's description of itself and its node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The agent's release.
    pub version: String,
    pub facts: JsonObject,
    pub tasks: Vec<Task>,
    /// Why Puppet is disabled on the node, if it is.
    pub disabled: Option<Disabled>,
    #[serde(default)]
    pub capabilities: Capabilities,
    /// Changes whenever the node's packages do. The server asks for the list only if it has another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packages_digest: Option<String>,
    #[serde(default)]
    pub allows_commands: bool,
    /// The node's updates, once the agent has looked for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updates: Option<Box<UpdateReport>>,
}

/// A message from the server to an agent.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromServer {
    /// Tells the agent to start a job unless its journal already has it, and to report on the job.
    Run(Box<Order>),
    /// Tells the agent to report on a job that has started, with its output from byte `output_from`. The agent never
    /// starts the job, even if its journal has lost it.
    Follow {
        job: JobId,
        output_from: u64,
    },
    Cancel {
        job: JobId,
    },
    /// Tells the agent that a job's outcome is stored, so its journal may drop the job's output.
    Recorded {
        job: JobId,
    },
    /// Tells the agent to run a check once or, if there is no check, to report the node's load. A probe is not a job,
    /// and is not repeated if it is lost.
    Probe {
        name: String,
        check: Option<Check>,
    },
    Pace(Pace),
    /// Asks for the packages of an agent whose hello had a digest of them.
    ListPackages,
}

/// The server's instructions on when an agent should reconnect.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// How long the agent waits without hearing from the server before it tries another server.
    pub patience: Duration,
    /// An agent with no job under way reconnects at a random moment within this time, so that not all agents reconnect
    /// at once.
    pub spread: Duration,
}

/// Everything that an agent needs to run one job. This type is not `Debug`, because it may hold secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub job: JobId,
    /// The action to run, or the reason why the job must fail unless it has already started.
    pub action: Result<Action, String>,
    /// The values that the agent must hide wherever they appear.
    pub secrets: Vec<String>,
    /// The UUID of the outermost execution that the job belongs to.
    pub execution: uuid::Uuid,
    /// Who started the outermost execution.
    pub started_by: String,
    /// The time after which the job must no longer be started.
    pub start_within: Duration,
    /// The time that the job has to finish.
    pub finish_within: Duration,
}

/// The result of a job, as its agent reports it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: JobEnding,
    pub reason: Option<String>,
    /// The report of the Puppet or Chef run that the job made, if it made one.
    pub report: Option<Report>,
    /// The result that a task returned, for later steps to use.
    pub result: Option<JsonObject>,
    /// The `_sensitive` value of the task's result, which `result` has only a placeholder for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sensitive: Option<SensitiveValue>,
    /// The code with which the job's task, command or service program exited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What a `patch` changed, even if it then failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patched: Option<Box<PatchRecord>>,
}

/// A secret that a task has returned. Its `Debug` form does not show it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SensitiveValue(pub serde_json::Value);

impl std::fmt::Debug for SensitiveValue {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(HIDDEN)
    }
}

/// How a job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobEnding {
    Succeeded,
    Failed,
    Cancelled,
    Unknown,
}

/// Returns the value of [`VERSION_HEADER`] that an agent sends.
pub fn offer() -> String {
    VERSIONS.map(|version| version.to_string()).collect::<Vec<_>>().join(", ")
}

/// Returns the newest version in `offered` that this release supports.
pub fn agree(offered: &str) -> Option<u32> {
    offered
        .split(',')
        .filter_map(|version| version.trim().parse().ok())
        .filter(|version| VERSIONS.contains(version))
        .max()
}

impl Order {
    /// The reason that is given for a job that arrived after its `start_within`.
    pub const TOO_LATE: &str = "The job reached the node too late, and did not start";
}

impl Outcome {
    pub fn succeeded() -> Self {
        Self {
            ending: JobEnding::Succeeded,
            reason: None,
            report: None,
            result: None,
            sensitive: None,
            exit_code: None,
            patched: None,
        }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::because(JobEnding::Failed, reason)
    }

    /// Makes the outcome of an action that a noop passes over, because it could not say what it would change.
    pub fn not_tried(why: &str) -> Self {
        Self::because(JobEnding::Succeeded, format!("{NOT_TRIED_PREFIX}{why}"))
    }

    /// Makes an outcome that has only an ending and the reason for it.
    pub fn because(ending: JobEnding, reason: impl Into<String>) -> Self {
        Self { ending, reason: Some(reason.into()), ..Self::succeeded() }
    }
}

impl From<JobEnding> for JobState {
    fn from(ending: JobEnding) -> Self {
        match ending {
            JobEnding::Succeeded => Self::Succeeded,
            JobEnding::Failed => Self::Failed,
            JobEnding::Cancelled => Self::Cancelled,
            JobEnding::Unknown => Self::Unknown,
        }
    }
}
