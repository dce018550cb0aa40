//! The workflow engine: a state machine that knows no clock, database or network.
//!
//! An [`Engine`] is one execution's row and its steps' rows. It never holds all of a step's nodes. A step keeps
//! counters, and each node's part in the step is a [`Turn`], which is handed in when something happens to it. So the
//! work for one job result does not grow with the number of nodes.
//!
//! The code that stores the rows and calls the engine is its *driver*. A driver does this, all in one transaction:
//!
//! 1. Build an engine from the stored rows and the current time.
//! 2. Feed it inputs with the `handle_*` methods. An input that comes twice, or late, is harmless.
//! 3. Store what [`Engine::take_changes`] returns and answer [`Engine::poll_need`], until there is no need left.
//! 4. Hand out what executions compete for, and repeat step 3. Each free node goes to the oldest turn that is queued
//!    for it ([`Engine::handle_holds`]). Each free slot under the cap on Puppet runs goes to the turn that has waited
//!    longest ([`Engine::handle_slot`]). A turn whose node is in a blackout gets neither ([`Engine::handle_blackout`]).
//!
//! A turn's `wake_at` says when to call [`Engine::handle_wake`] for it. A step's `wake_at` says when to poll again.
//!
//! The public modules hold smaller decisions that are just as free of I/O:
//!
//! - [`burst`] decides when a trigger starts its workflow.
//! - [`absence`] decides which absent nodes are gone.
//! - [`scaling`] decides how large a group of machines should be.
//! - [`healing`] decides what to try on a node that fails a health check.

pub mod absence;
mod blackout;
pub mod burst;
mod clock;
mod control;
mod engine;
pub mod healing;
mod hold;
mod merge;
mod plan;
mod rollout;
mod rows;
pub mod scaling;
mod server_step;
mod soak;
mod step;
#[cfg(test)]
mod tests;
mod timed_start;
mod turn;

pub use self::control::Refusal;
pub use self::engine::{Changes, Engine, Need};
pub use self::hold::Member;
pub use self::merge::{AWAITS_MERGE, MergeStatus};
pub use self::plan::{Candidate, Planned, peers_of, plan, why_infeasible};
pub use self::rows::{ExecutionRow, Job, Memory, Peers, StepRow, Target, Time, Turn};
pub use self::server_step::ServerStepStatus;
pub use self::step::Child;
pub use self::timed_start::LATEST_START;
pub use self::turn::JOB_REPORT_GRACE;
