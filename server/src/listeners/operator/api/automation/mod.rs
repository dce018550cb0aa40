//! The routes for triggers and destinations.

pub mod destinations;
pub mod triggers;
