//! Machines, scaling groups and health checks.

pub mod groups;
pub mod health;
pub mod records;
