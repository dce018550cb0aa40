//! Triggers, destinations and deliveries.

pub mod destinations;
pub mod triggers;
