//! Machines from providers, scaling groups and health checks.

pub mod group;
pub mod health;
pub mod machine;
#[cfg(feature = "check")]
pub mod source;
