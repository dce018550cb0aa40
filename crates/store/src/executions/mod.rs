//! Workflows, executions, jobs and SSH hosts.

pub mod family;
pub mod hosts;
pub mod jobs;
pub mod origin;
pub mod parking;
pub mod steps;
pub mod turns;
pub mod workflows;
