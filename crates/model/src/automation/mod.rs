//! Triggers, and the destinations of notifications.

pub mod destination;
pub mod message;
pub mod trigger;
