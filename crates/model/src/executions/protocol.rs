//! What an agent and the server say to each other, as JSON over one WebSocket.
//!
//! The server repeats its orders after every reconnection, and the agent repeats its answers, so
//! every message is harmless when it comes twice. Times are relative: the two clocks may differ.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::JsonObject;
pub use crate::executions::capabilities::Capabilities;
use crate::executions::execution::{JobId, JobState};
use crate::executions::task::Task;
use crate::executions::workflow::{Action, Check};
use crate::fleet::node::Disabled;
use crate::fleet::run::Report;
use crate::machines::health::Reading;

/// The agent sends the versions that it speaks in this header, and the server answers with the newest of them that it does.
pub const VERSION_HEADER: &str = "thenward-protocol";
pub const VERSIONS: RangeInclusive<u32> = 1..=1;
/// Followed by the node's name.
pub const PATH: &str = "/agent/v1";
/// Tells the holder of an image certificate what that is good for.
pub const IMAGE_PATH: &str = "/image/v1";
/// Followed by `script` or `agent`.
pub const BOOTSTRAP_PATH: &str = "/bootstrap/v1";
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A job's output is cut here, with a line that says so.
pub const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// A task's result is passed on to later steps only up to this size.
pub const MAX_RESULT_BYTES: usize = 64 << 10;
/// Small, because the server has a pair of them for every node.
pub const SOCKET_BUFFER_BYTES: usize = 4096;
pub const PROBE_LIMIT: Duration = Duration::from_secs(30);
pub const HEARTBEAT: Duration = Duration::from_secs(15);
/// The server hangs up after hearing nothing for this long, and so does an agent that has been told no [`Pace`].
pub const SILENCE_LIMIT: Duration = Duration::from_secs(45);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromAgent {
    /// The first message, sent again whenever its content changes.
    Hello(Hello),
    Started {
        job: JobId,
    },
    /// The output from byte `from` up to `to`. `text` may differ in length, as bytes that are not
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
    Probed {
        name: String,
        reading: Reading,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub facts: JsonObject,
    pub tasks: Vec<Task>,
    pub disabled: Option<Disabled>,
    #[serde(default)]
    pub capabilities: Capabilities,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromServer {
    /// Start this job unless the journal already has it, and report on it.
    Run(Box<Order>),
    /// Report on a job that has started. Never starts it, even if the journal has lost it.
    Follow {
        job: JobId,
        output_from: u64,
    },
    Cancel {
        job: JobId,
    },
    /// The outcome is stored, so the journal may drop the job's output.
    Recorded {
        job: JobId,
    },
    /// Make a check once, or with none give the node's load. It is no job, and one that is lost is not repeated.
    Probe {
        name: String,
        check: Option<Check>,
    },
    Pace(Pace),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// After hearing nothing for this long, the agent tries another server.
    pub patience: Duration,
    /// With no job under way, it comes back at a random moment within this.
    pub spread: Duration,
}

/// Not `Debug`, since it may hold secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub job: JobId,
    /// What to do, or why the job must fail unless it has already started.
    pub action: Result<Action, String>,
    /// To be hidden wherever they turn up.
    pub secrets: Vec<String>,
    /// The outermost execution, and who started it.
    pub execution: uuid::Uuid,
    pub started_by: String,
    pub start_within: Duration,
    pub finish_within: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    pub reason: Option<String>,
    /// The report of the run that the job made, if it made one.
    pub report: Option<Report>,
    /// What a task gave, for later steps.
    pub result: Option<JsonObject>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Failed,
    Cancelled,
    Unknown,
}

/// The value of [`VERSION_HEADER`] that an agent sends.
pub fn offer() -> String {
    VERSIONS.map(|version| version.to_string()).collect::<Vec<_>>().join(", ")
}

/// The newest version in `offered` that this release speaks.
pub fn agree(offered: &str) -> Option<u32> {
    offered
        .split(',')
        .filter_map(|version| version.trim().parse().ok())
        .filter(|version| VERSIONS.contains(version))
        .max()
}

impl Order {
    pub const TOO_LATE: &str = "The job reached the node too late, and did not start";
}

impl Outcome {
    pub fn succeeded() -> Self {
        Self { ending: Ending::Succeeded, reason: None, report: None, result: None }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::because(Ending::Failed, reason)
    }

    pub fn because(ending: Ending, reason: impl Into<String>) -> Self {
        Self { ending, reason: Some(reason.into()), ..Self::succeeded() }
    }
}

impl From<Ending> for JobState {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Succeeded => Self::Succeeded,
            Ending::Failed => Self::Failed,
            Ending::Cancelled => Self::Cancelled,
            Ending::Unknown => Self::Unknown,
        }
    }
}
