//! Triggers, and the destinations of notifications.

pub mod destination;
pub mod trigger;
mod webhook_body;
