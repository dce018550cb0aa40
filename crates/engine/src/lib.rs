//! The workflow engine: a state machine that knows no clock, database or network.
//!
//! A [`Machine`] is one execution's row and its steps' rows. It never holds all of a step's nodes:
//! a step keeps counters, and each node's part in it is a [`Turn`] that is handed in when something
//! happens to it. So the work for one job result does not grow with the number of nodes.
//!
//! A driver does this, all in one transaction:
//!
//! 1. Make a machine from the stored rows, telling it the time.
//! 2. Feed it inputs with the `handle_*` methods. One that comes twice, or late, is harmless.
//! 3. Store what [`Machine::take_changes`] gives, and answer [`Machine::poll_need`], until it has no need.
//! 4. Share out what executions compete for, and repeat 3: each free node to the oldest turn in line
//!    for it ([`Machine::handle_holds`]), and each free slot to the turn that has been capped longest
//!    ([`Machine::handle_slot`]).
//!
//! A turn's `wake_at` says when to call [`Machine::handle_wake`] for it, and a step's when to poll again.
//!
//! Smaller machines are as pure: [`burst`] says when a trigger starts, [`vigil`] which nodes are gone, [`scaling`] how
//! large a group should be, and [`healing`] what to try on a node that fails its check.

pub mod burst;
mod control;
mod deed;
pub mod healing;
mod hold;
mod machine;
mod plan;
mod rollout;
mod rows;
pub mod scaling;
mod step;
#[cfg(test)]
mod tests;
mod turn;
pub mod vigil;

pub use self::control::Refusal;
pub use self::deed::Deed;
pub use self::hold::Member;
pub use self::machine::{Changes, Machine, Need};
pub use self::plan::{Candidate, Planned, infeasibility, plan};
pub use self::rows::{ExecutionRow, Job, Memory, StepRow, Target, Time, Turn};
pub use self::step::Child;
pub use self::turn::GRACE;
