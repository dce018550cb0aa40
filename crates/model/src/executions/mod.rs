//! Workflows, their executions, and the agent's protocol.

pub mod blackout;
pub mod calendar;
mod capabilities;
#[cfg(feature = "check")]
pub mod checker;
pub mod evidence;
pub mod execution;
pub mod outcome;
pub mod protocol;
pub mod ssh;
pub mod start;
pub mod task;
pub mod workflow;
