//! The workflow engine: a state machine that knows no clock, database or network.
//!
//! A [`Engine`] is one execution's row and its steps' rows. It never holds all of a step's nodes:
//! a step keeps counters, and each node's part in it is a [`Turn`] that is handed in when something
//! happens to it. So the work for one job result does not grow with the number of nodes.
//!
//! A driver does this, all in one transaction:
//!
//! 1. Make a machine from the stored rows, telling it the time.
//! 2. Feed it inputs with the `handle_*` methods. One that comes twice, or late, is harmless.
//! 3. Store what [`Engine::take_changes`] gives, and answer [`Engine::poll_need`], until it has no need.
//! 4. Share out what executions compete for, and repeat 3: each free node to the oldest turn in line
//!    for it ([`Engine::handle_holds`]), and each free slot to the turn that has been capped longest
//!    ([`Engine::handle_slot`]).
//!
//! A turn's `wake_at` says when to call [`Engine::handle_wake`] for it, and a step's when to poll again.
//!
//! Smaller machines are as pure: [`burst`] says when a trigger starts, [`absence`] which nodes are gone, [`scaling`] how
//! large a group should be, and [`healing`] what to try on a node that fails its check.

pub mod absence;
pub mod burst;
mod control;
mod engine;
pub mod healing;
mod hold;
mod plan;
mod rollout;
mod rows;
pub mod scaling;
mod server_step;
mod step;
#[cfg(test)]
mod tests;
mod turn;

pub use self::control::Refusal;
pub use self::engine::{Changes, Engine, Need};
pub use self::hold::Member;
pub use self::plan::{Candidate, Planned, plan, why_infeasible};
pub use self::rows::{ExecutionRow, Job, Memory, StepRow, Target, Time, Turn};
pub use self::server_step::ServerStepStatus;
pub use self::step::Child;
pub use self::turn::GRACE;
