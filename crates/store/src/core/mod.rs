//! The event log, the audit log, settings and servers.

pub mod audit;
pub mod cluster;
pub mod events;
pub mod servers;
pub mod settings;
pub mod visibility;
