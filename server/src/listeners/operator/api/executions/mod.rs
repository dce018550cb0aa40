//! The routes for workflows and their executions.

pub mod lifecycle;
pub mod steps;
pub mod versions;
pub mod workflows;
