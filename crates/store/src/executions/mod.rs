//! Workflows, executions, jobs and SSH hosts.

pub mod acting;
mod calendar;
pub(crate) mod evidence;
pub mod family;
pub mod hosts;
pub mod jobs;
mod members;
pub mod origin;
pub mod outcomes;
pub mod parking;
pub mod renaming;
mod rollouts;
pub(crate) mod secrets;
pub mod steps;
pub mod turns;
pub mod workflows;
