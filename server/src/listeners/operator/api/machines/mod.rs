//! The routes for providers, machines, groups and health checks.

pub mod groups;
pub mod health;
pub mod providers;
