//! The routes for workflows and their executions.

pub mod calendar;
pub mod evidence;
pub mod lifecycle;
pub mod outcomes;
pub mod steps;
pub mod versions;
pub mod workflows;
